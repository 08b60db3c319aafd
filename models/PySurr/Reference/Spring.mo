within PySurr.Reference;
model Spring "The beam's nonlinear spring, as a specimen: r = k1·u + k3·u³"
  input Units.Length u(start = 0, nominal = 1e-3) "Elongation";
  output Units.Force r "Tension";

  parameter Units.Stiffness k1 = 150e3 "Linear stiffness";
  parameter Real k3(unit = "N/m3") = -50e9 "Cubic stiffness";
protected
  Translational.Fixed ground;
  Translational.Spring spring(k1 = k1, k3 = k3);
  Translational.Position actuator(s = u);
equation
  connect(ground.flange, spring.a);
  connect(spring.b, actuator.flange);
  r = spring.f;
  annotation(experiment(StopTime = 0.5, Interval = 1e-4));
end Spring;
