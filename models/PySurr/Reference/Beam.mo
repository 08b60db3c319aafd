within PySurr.Reference;
model Beam "Cantilever of square aluminium tube, loaded at mid-span and restrained at its tip"
  input Units.Force F(start = 0) "Load at mid-span";
  input Units.Force r(start = 0) "Restoring force at the tip; opposes u";
  output Units.Length u(nominal = 1e-3) "Tip displacement, positive along F";

  parameter Integer elements(min = 2) = 10 "Number of elements; even, so that a node lies at mid-span"
    annotation(Evaluate = true);
  parameter Units.Length length = 1 "Length";
  parameter Units.Length outerWidth = 0.048 "Outer width of the tube";
  parameter Units.Length innerWidth = 0.045 "Inner width of the tube";
  parameter Units.Modulus E = 69e9 "Young's modulus";
  parameter Units.Density rho = 2720 "Density";
  parameter Units.Rate alpha = 2 "Rayleigh damping in proportion to mass";
  parameter Units.Time beta = 0.4 "Rayleigh damping in proportion to stiffness";

  Structures.Structure beam(
    position = {{length*i/n, 0} for i in 0:n},
    redeclare Structures.Element element[n](
      each kind = Structures.Kind.Beam, a = 1:n, b = 2:n + 1,
      each A = outerWidth^2 - innerWidth^2, each I = (outerWidth^4 - innerWidth^4)/12, each E = E, each rho = rho),
    support = [1, 1, 1, 1],
    attached = {div(n, 2) + 1, n + 1},
    alpha = alpha,
    beta = beta);
protected
  parameter Integer n = max(elements, 2) "Lets a wrong count get as far as the assertion" annotation(Evaluate = true);
  Structures.Load load(f = {0, F});
  Structures.Load restraint(f = {0, -r});
equation
  assert(elements == 2*div(n, 2), "The beam needs a positive, even number of elements, since its load acts at mid-span.");
  connect(load.node, beam.node[1]);
  connect(restraint.node, beam.node[2]);
  u = beam.node[2].u[2];
  annotation(experiment(StopTime = 0.5, Interval = 1e-4, Tolerance = 1e-6));
end Beam;
