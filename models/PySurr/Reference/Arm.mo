within PySurr.Reference;
package Arm "The hydraulic arm of Naya, Cuadrado, Dopico and Lugrís (2011), a benchmark for co-simulation"
  model Cylinder "The cylinder and its valve"
    extends Actuators.OpenValveCylinder(area = 0.0065, closedLength = 0.279, stroke = 0.442, deadVolume = 0,
      viscous = 1e5, valveArea = 5e-4, cd = 0.67, rho = 850, oilA = 6.53e-10, oilB = -1.19e-18,
      pumpPressure = 76e5, tankPressure = 1e5);
  end Cylinder;

  partial model Linkage "A driven link with a pendulum at its tip, at rest in equilibrium at the start"
    output Units.Angle z1 = shoulder.phi "Angle of the driven link from the horizontal";
    output Units.Angle z2 = shoulder.phi + elbow.phi "Angle of the pendulum from the horizontal";
    output Units.Length s = actuator.s "Length of the cylinder";
    output Units.Velocity ds = actuator.v "Rate of s";

    parameter Units.Mass payload = 100 "Mass at the end of the pendulum; above zero";
    parameter Units.Angle z0 = 30*Units.degree "z1 at the start";
    parameter Units.Acceleration g = 9.81 "Gravity";

    replaceable Actuators.Actuator actuator "Extends to raise the link";

    Planar.Fixed pivot(r = {0, 0}), cylinderBase(r = {sqrt(3)/2, 0});
    Planar.Revolute shoulder, elbow;
    Planar.Rod link(length = 1, m = 200, g = g);
    Planar.Body tipMass(m = 250, g = g), pendulum(m = payload, centre = {0.5, 0}, g = g);
    Planar.Offset eye(r = {link.length/2, 0}), tip(r = {link.length, 0});
  protected
    Planar.Strut axis;
  initial equation
    assert(payload > 0, "The payload is all the mass that the pendulum has, so it must be above zero.");
    {shoulder.phi, shoulder.w, shoulder.z} = {z0, 0, 0};
    {elbow.phi, elbow.w} = {-Units.pi/2 - z0, 0};
  equation
    connect(pivot.frame, shoulder.a);
    connect(shoulder.b, link.frame);
    connect(link.frame, eye.a);
    connect(link.frame, tip.a);
    connect(tip.b, tipMass.frame);
    connect(tip.b, elbow.a);
    connect(elbow.b, pendulum.frame);

    connect(cylinderBase.frame, axis.a);
    connect(eye.b, axis.b);
    connect(axis.base, actuator.a);
    connect(axis.tip, actuator.b);
  end Linkage;

  model Machine "Hydraulic arm"
    extends Linkage(redeclare replaceable Cylinder actuator constrainedby Actuators.Actuator(u = u));
    input Units.Ratio u(start = 0) "Spool position, from where it holds the load; positive lowers the arm";
    annotation(experiment(StopTime = 10, Interval = 1e-4, Tolerance = 1e-8));
  end Machine;

  model Mechanism "Hydraulic arm without its hydraulics"
    extends Linkage(redeclare Actuators.Remote actuator(u = F));
    input Units.Force F(start = 8829) "Thrust of the cylinder";
    output Units.Force F0 = actuator.F0 "The F that holds the start pose";
    annotation(experiment(StopTime = 10, Interval = 1e-4, Tolerance = 1e-8));
  end Mechanism;

  model Actuator "The hydraulic arm's cylinder and valve"
    extends Actuators.Bench(redeclare Cylinder actuator, u(unit = "1"), s(start = 0.5), F0(start = 8829));
    annotation(experiment(StopTime = 10, Interval = 1e-4, Tolerance = 1e-8));
  end Actuator;
end Arm;
