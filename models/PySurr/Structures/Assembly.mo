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

  function assemble "Sums the elements into M and K, and divides by M"
    input Integer n "Number of degrees of freedom";
    input Units.Length position[:, 2];
    input Integer nodeDof[:, 3];
    input Kind kind[:];
    input Integer a[:], b[:];
    input Boolean hinged[:];
    input Real A[:], I[:], E[:], rho[:];
    input Integer loaded[:] "The degrees of freedom that take a load; 0 for a held one";
    output Real stiffness[n, n] "inv(M)·K";
    output Real mobility[n, size(loaded, 1)] "The loaded columns of inv(M)";
  protected
    Real M[n, n] = zeros(n, n), K[n, n] = zeros(n, n), B[n, size(loaded, 1)] = zeros(n, size(loaded, 1));
    Real k[6, 6], m[6, 6];
    Integer dof[6], lastHinge = max(nodeDof);
  algorithm
    for e in 1:size(kind, 1) loop
      dof := cat(1, nodeDof[a[e], :], nodeDof[b[e], :]);
      if hinged[e] then
        lastHinge := lastHinge + 1;
        dof[3] := lastHinge;
      end if;
      (k, m) := elementMatrices(kind[e], position[b[e], 1] - position[a[e], 1], position[b[e], 2] - position[a[e], 2],
        A[e], I[e], E[e], rho[e]);
      for i in 1:6, j in 1:6 loop
        if dof[i] > 0 and dof[j] > 0 then
          K[dof[i], dof[j]] := K[dof[i], dof[j]] + k[i, j];
          M[dof[i], dof[j]] := M[dof[i], dof[j]] + m[i, j];
        end if;
      end for;
    end for;
    for j in 1:size(loaded, 1) loop
      if loaded[j] > 0 then
        B[loaded[j], j] := 1;
      end if;
    end for;
    stiffness := solve(M, K);
    mobility := solve(M, B);
  end assemble;

  function solve "X with M·X = B, by elimination without pivoting, which is stable for a positive definite M"
    input Real M[:, :], B[:, :];
    output Real X[size(B, 1), size(B, 2)] = B;
  protected
    Integer n = size(M, 1);
    Real U[size(M, 1), size(M, 1)] = M, factor;
  algorithm
    for pivot in 1:n loop
      assert(U[pivot, pivot] > 0, "The mass matrix is singular: a degree of freedom has no mass.");
      for row in pivot + 1:n loop
        factor := U[row, pivot]/U[pivot, pivot];
        if abs(factor) > 0 then
          for j in pivot:n loop
            U[row, j] := U[row, j] - factor*U[pivot, j];
          end for;
          for j in 1:size(B, 2) loop
            X[row, j] := X[row, j] - factor*X[pivot, j];
          end for;
        end if;
      end for;
    end for;
    for row in n:-1:1 loop
      for known in row + 1:n loop
        if abs(U[row, known]) > 0 then
          for j in 1:size(B, 2) loop
            X[row, j] := X[row, j] - U[row, known]*X[known, j];
          end for;
        end if;
      end for;
      for j in 1:size(B, 2) loop
        X[row, j] := X[row, j]/U[row, row];
      end for;
    end for;
  end solve;
end Assembly;
