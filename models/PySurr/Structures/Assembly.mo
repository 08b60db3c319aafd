within PySurr.Structures;
package Assembly "From elements to matrices"
  function numberNodes "Numbers the motions {x, y, rotation} that an element resists and no support holds"
    input Integer nodes;
    input Kind kind[:];
    input Integer a[:], b[:];
    input Boolean hinged[:];
    input Integer support[:, 4];
    output Integer dof[nodes, 3];
  protected
    Integer count = 0;
  algorithm
    dof := fill(0, nodes, 3);
    for e in 1:size(kind, 1) loop
      for axis in (if kind[e] == Kind.Beam then 2 else 1):(if kind[e] == Kind.Rod then 2 else 3) loop
        if axis < 3 or not hinged[e] then
          dof[a[e], axis] := 1;
        end if;
        dof[b[e], axis] := 1;
      end for;
    end for;
    for i in 1:size(support, 1), axis in 1:3 loop
      if support[i, axis + 1] == 1 then
        dof[support[i, 1], axis] := 0;
      end if;
    end for;
    for i in 1:nodes loop
      for axis in 1:3 loop
        if dof[i, axis] > 0 then
          count := count + 1;
          dof[i, axis] := count;
        end if;
      end for;
    end for;
  end numberNodes;

  function numberElements "Each element's degrees of freedom: those of its nodes, and one more for a hinge"
    input Integer nodeDof[:, 3];
    input Integer a[:], b[:];
    input Boolean hinged[:];
    output Integer dof[size(a, 1), 6];
  protected
    Integer count = max(nodeDof);
  algorithm
    for e in 1:size(a, 1) loop
      for axis in 1:3 loop
        dof[e, axis] := nodeDof[a[e], axis];
        dof[e, axis + 3] := nodeDof[b[e], axis];
      end for;
      if hinged[e] then
        count := count + 1;
        dof[e, 3] := count;
      end if;
    end for;
  end numberElements;

  function firstColumns "For each degree of freedom, the lowest that shares an element with it"
    input Integer n;
    input Integer dof[:, 6];
    output Integer first[n] = 1:n;
  algorithm
    for e in 1:size(dof, 1), i in 1:6, j in 1:6 loop
      if dof[e, i] > 0 and dof[e, j] > 0 then
        first[dof[e, i]] := min(first[dof[e, i]], dof[e, j]);
      end if;
    end for;
  end firstColumns;

  function rowOffsets "Where each row's column 0 would be, with the rows laid end to end"
    input Integer first[:];
    output Integer row[size(first, 1)];
  algorithm
    row[1] := 0;
    for i in 2:size(first, 1) loop
      row[i] := row[i - 1] + i - first[i];
    end for;
  end rowOffsets;

  function elementMatrices "Euler-Bernoulli stiffness and consistent mass, for {x, y, rotation} at each end"
    input Kind kind;
    input Units.Length dx, dy "From the first node to the second";
    input Units.Area A;
    input Units.SecondMomentOfArea I;
    input Units.Modulus E;
    input Units.Density rho;
    output Real k[6, 6], m[6, 6];
  protected
    Units.Length L = sqrt(dx^2 + dy^2);
    Real c, s, along[2, 6], across[2, 6], bending[4, 6];
  algorithm
    assert(L > 0 and A > 0 and E > 0 and rho > 0, "An element needs a positive length, area, modulus and density.");
    assert(kind <> Kind.Beam or abs(dy) < 1e-9*L, "A Beam element must lie along x. Use a Frame element.");
    c := dx/L;
    s := dy/L;
    along := [c, s, 0, 0, 0, 0; 0, 0, 0, c, s, 0];
    across := [-s, c, 0, 0, 0, 0; 0, 0, 0, -s, c, 0];
    bending := [-s, c, 0, 0, 0, 0; 0, 0, L, 0, 0, 0; 0, 0, 0, -s, c, 0; 0, 0, 0, 0, 0, L];
    if kind == Kind.Rod then
      k := zeros(6, 6);
      m := congruent(across, [2, 1; 1, 2], rho*A*L/6);
    else
      k := congruent(bending, [12, 6, -12, 6; 6, 4, -6, 2; -12, -6, 12, -6; 6, 2, -6, 4], E*I/L^3);
      m := congruent(bending, [156, 22, 54, -13; 22, 4, 13, -3; 54, 13, 156, -22; -13, -3, -22, 4], rho*A*L/420);
    end if;
    if kind <> Kind.Beam then
      k := k + congruent(along, [1, -1; -1, 1], E*A/L);
      m := m + congruent(along, [2, 1; 1, 2], rho*A*L/6);
    end if;
  end elementMatrices;

  function congruent "Carries a matrix from an element's own coordinates T·q to q"
    input Real T[:, :], pattern[:, :], factor;
    output Real carried[size(T, 2), size(T, 2)];
  algorithm
    carried := factor*(transpose(T)*pattern*T);
  end congruent;

  function assemble "Sums the elements into K and M, and factorises M"
    input Units.Length position[:, 2];
    input Integer dof[:, 6], first[:], row[:];
    input Kind kind[:];
    input Integer a[:], b[:];
    input Real A[:], I[:], E[:], rho[:];
    output Real K[row[end] + size(row, 1)];
    output Real L[row[end] + size(row, 1)] "M = L·transpose(L); the diagonal is stored inverted";
  protected
    Real k[6, 6], m[6, 6], rest;
    Integer at;
  algorithm
    K := zeros(size(K, 1));
    L := zeros(size(L, 1));
    for e in 1:size(kind, 1) loop
      (k, m) := elementMatrices(kind[e], position[b[e], 1] - position[a[e], 1], position[b[e], 2] - position[a[e], 2],
        A[e], I[e], E[e], rho[e]);
      for i in 1:6, j in 1:6 loop
        if dof[e, j] > 0 and dof[e, j] <= dof[e, i] then
          at := row[dof[e, i]] + dof[e, j];
          K[at] := K[at] + k[i, j];
          L[at] := L[at] + m[i, j];
        end if;
      end for;
    end for;
    for i in 1:size(row, 1) loop
      for j in first[i]:i loop
        rest := L[row[i] + j];
        for c in max(first[i], first[j]):j - 1 loop
          rest := rest - L[row[i] + c]*L[row[j] + c];
        end for;
        L[row[i] + j] := if j < i then rest*L[row[j] + j] else 1/sqrt(rest);
      end for;
    end for;
  end assemble;
end Assembly;
