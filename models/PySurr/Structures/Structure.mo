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
  parameter Integer n = max(nodeDof) + sum(if element[e].hinged then 1 else 0 for e in 1:size(element, 1))
    "Number of degrees of freedom" annotation(Evaluate = true);
  // M is inverted once, at the start: solving with it at every evaluation would cost n times more.
  parameter Real stiffness[n, n](each fixed = false) "inv(M)·K";
  parameter Real mobility[n, 2*ports](each fixed = false) "The columns of inv(M) at the attached nodes";
  Real strained[n] = q + beta*v "The displacement that K acts on, damping included";
  Units.Force load[2*ports] = cat(1, node.f[1], node.f[2]);

initial algorithm
  (stiffness, mobility) := Assembly.assemble(n, position, nodeDof, element.kind, element.a, element.b, element.hinged,
    element.A, element.I, element.E, element.rho, cat(1, nodeDof[attached, 1], nodeDof[attached, 2]));

equation
  der(q) = v;
  der(v) = mobility*load - stiffness*strained - alpha*v;
  for i in 1:ports, axis in 1:2 loop
    if nodeDof[attached[i], axis] > 0 then
      node[i].u[axis] = q[nodeDof[attached[i], axis]];
    else
      node[i].u[axis] = 0;
    end if;
  end for;
end Structure;
