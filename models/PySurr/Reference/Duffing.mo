within PySurr.Reference;
model Duffing "Duffing's oscillator, per unit mass: x'' + delta·x' + alpha·x + beta·x³ = gain·f"
  input Units.Force f(start = 0) "Force";
  output Units.Length x = mass.s "Displacement";
  output Units.Velocity v = mass.v "Velocity";
  output Units.Acceleration a = mass.a "Acceleration";

  parameter Units.Damping delta = 1 "Damping";
  parameter Units.Stiffness alpha = 1 "Linear stiffness";
  parameter Real beta(unit = "N/m3") = 0.5 "Cubic stiffness";
  parameter Units.Ratio gain = 1 "Gain on f";
  parameter Units.Length x0 = 0 "Displacement at the start";
  parameter Units.Velocity v0 = 0 "Velocity at the start";

  Translational.Mass mass(final m = 1);
protected
  Translational.Fixed ground;
  Translational.Spring spring(k1 = alpha, k3 = beta);
  Translational.Damper damper(c1 = delta);
  Translational.Force load(f = gain*f);
initial equation
  mass.s = x0;
  mass.v = v0;
equation
  connect(ground.flange, spring.a);
  connect(ground.flange, damper.a);
  connect(spring.b, mass.flange);
  connect(damper.b, mass.flange);
  connect(load.flange, mass.flange);
  annotation(experiment(StopTime = 50, Interval = 0.01, Tolerance = 1e-8));
end Duffing;
