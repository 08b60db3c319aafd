within PySurr.Structures;
model Structure "Elements assembled into M·q'' + (alpha·M + beta·K)·q' + K·q = f, starting at rest"
  parameter Units.Length position[:, 2] "Each node's x and y";
  parameter Element element[:] "The members";
  parameter Integer support[:, 4] "Rows {node, x, y, rotation}, with 1 for held and 0 for free" annotation(Evaluate = true);
  parameter Integer attached[:] "The nodes that have a connector" annotation(Evaluate = true);
  parameter Units.Rate alpha = 0 "Rayleigh damping in proportion to mass";
  parameter Units.Time beta = 0 "Rayleigh damping in proportion to stiffness";
  parameter Units.Length typicalDisplacement = 1e-3 "Scales the solver's tolerance" annotation(Evaluate = true);
  parameter Units.Velocity typicalVelocity = 0.1 "Scales the solver's tolerance" annotation(Evaluate = true);

  Node node[size(attached, 1)] "In the order of `attached`";
  Real q[n](each start = 0, each fixed = true, each nominal = typicalDisplacement, each stateSelect = StateSelect.always)
    "Degrees of freedom: x, y and rotation, node by node, then the hinges";
  Real v[n](each start = 0, each fixed = true, each nominal = typicalVelocity, each stateSelect = StateSelect.always)
    "Their rates";

protected
  constant Integer nodes = size(position, 1);
  constant Integer ports = size(attached, 1);
  parameter Integer nodeDof[nodes, 3] = Assembly.numberNodes(nodes, element.kind, element.a, element.b, element.hinged, support)
    "Each node's degrees of freedom; 0 where there is none" annotation(Evaluate = true);
  parameter Integer dof[size(element, 1), 6] = Assembly.numberElements(nodeDof, element.a, element.b, element.hinged)
    "Each element's degrees of freedom" annotation(Evaluate = true);
  parameter Integer n = max(dof) "Number of degrees of freedom" annotation(Evaluate = true);

  // Of each row i of a symmetric matrix, only columns first[i] to i are kept: entry (i, j) is at row[i] + j.
  parameter Integer first[n] = Assembly.firstColumns(n, dof) annotation(Evaluate = true);
  parameter Integer row[n] = Assembly.rowOffsets(first) annotation(Evaluate = true);
  parameter Real K[row[n] + n](each fixed = false) "Stiffness matrix";
  parameter Real L[row[n] + n](each fixed = false) "Cholesky factor of the mass matrix, with its diagonal inverted";

  Real strained[n] = q + beta*v "The displacement that K acts on, damping included";
  Real net[n] "f - K·strained";
  Real halfway[n] "inv(L)·net";
  Real driven[n] "inv(M)·net";

initial algorithm
  (K, L) := Assembly.assemble(position, dof, first, row, element.kind, element.a, element.b,
    element.A, element.I, element.E, element.rho);

equation
  der(q) = v;
  der(v) = driven - alpha*v;
  for i in 1:n loop
    net[i] = sum(if nodeDof[attached[k], axis] == i then node[k].f[axis] else 0 for k in 1:ports, axis in 1:2)
      - sum(K[row[i] + j]*strained[j] for j in first[i]:i)
      - sum(if first[j] <= i then K[row[j] + i]*strained[j] else 0 for j in i + 1:n);
    halfway[i] = L[row[i] + i]*(net[i] - sum(L[row[i] + j]*halfway[j] for j in first[i]:i - 1));
    driven[i] = L[row[i] + i]*(halfway[i] - sum(if first[j] <= i then L[row[j] + i]*driven[j] else 0 for j in i + 1:n));
  end for;
  for i in 1:ports, axis in 1:2 loop
    if nodeDof[attached[i], axis] > 0 then
      node[i].u[axis] = q[nodeDof[attached[i], axis]];
    else
      node[i].u[axis] = 0;
    end if;
  end for;
end Structure;
