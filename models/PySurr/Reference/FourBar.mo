within PySurr.Reference;
package FourBar "A four-bar linkage whose crank a hydraulic cylinder turns"
  model Cylinder "The cylinder and its valve"
    extends Actuators.ValveCylinder(bore = 0.08, rod = 0.035, closedLength = 1.1, stroke = 0.7, hoseLength = 1.5,
      ratedFlow = 24/60000, pumpPressure = 76e5, rodPressure0 = 3.97e5);
  end Cylinder;

  partial model Linkage "Crank, coupler and rocker, at rest in equilibrium at the start"
    output Units.Angle z = joint.phi "Angle of the crank from the horizontal";
    output Units.AngularVelocity dz = joint.w "Rate of z";

    parameter Units.Mass payload = 0 "Mass at the middle of the coupler";
    parameter Units.Angle z0 = 60*Units.degree "z at the start";
    parameter Units.Acceleration g = 9.81 "Gravity";

    replaceable Actuators.Actuator actuator "Extends to raise the crank";

    Planar.Fixed crankPivot(r = {0, 0}), rockerPivot(r = {10, 0}), cylinderBase(r = {sqrt(3), 0});
    Planar.Revolute joint;
    Planar.Rod crank(length = 2, m = 100, g = g), coupler(length = 8, m = 400, g = g), rocker(length = 5, m = 250, g = g);
    Planar.Body load(m = payload, centre = {coupler.length/2, 0}, g = g);
    Planar.Offset eye(r = {crank.length/2, 0}), crankEnd(r = {crank.length, 0});
    Planar.ThreePins pins(arm1 = {coupler.length, 0}, arm2 = {rocker.length, 0}, left = true);
  protected
    Planar.Strut axis;
  initial equation
    {joint.phi, joint.w, joint.z} = {z0, 0, 0};
  equation
    connect(crankPivot.frame, joint.a);
    connect(joint.b, crank.frame);
    connect(crank.frame, eye.a);
    connect(crank.frame, crankEnd.a);

    connect(crankEnd.b, pins.a);
    connect(rockerPivot.frame, pins.b);
    connect(pins.link1, coupler.frame);
    connect(pins.link1, load.frame);
    connect(pins.link2, rocker.frame);

    connect(cylinderBase.frame, axis.a);
    connect(eye.b, axis.b);
    connect(axis.base, actuator.a);
    connect(axis.tip, actuator.b);
  end Linkage;

  model Machine "Four-bar linkage with its hydraulics"
    extends Linkage(redeclare replaceable Cylinder actuator(friction = friction) constrainedby Actuators.Actuator(u = u));
    input Units.Voltage u(start = 0) "Command to the valve, from -10 to 10";
    parameter Units.Ratio friction = 1 "Scales the seals' friction; 0 turns it off";
    annotation(experiment(StopTime = 22, Interval = 1e-3, Tolerance = 1e-6));
  end Machine;

  model Mechanism "Four-bar linkage without its hydraulics"
    extends Linkage(redeclare Actuators.Remote actuator(u = F));
    input Units.Force F(start = 1211.1) "Thrust of the cylinder";
    output Units.Length s = actuator.s "Length of the cylinder";
    output Units.Velocity ds = actuator.v "Rate of s";
    output Units.Force F0 = actuator.F0 "The F that holds the start pose";
    annotation(experiment(StopTime = 22, Interval = 1e-4, Tolerance = 1e-8));
  end Mechanism;

  model Actuator "The four-bar linkage's cylinder and valve"
    extends Actuators.Bench(redeclare Cylinder actuator(friction = friction),
      u(unit = "V"), s(start = 1.50597), F0(start = 1211.1));
    parameter Units.Ratio friction = 1 "Scales the seals' friction; 0 turns it off";
    annotation(experiment(StopTime = 22, Interval = 1e-4, Tolerance = 1e-6));
  end Actuator;
end FourBar;
