within PySurr.Reference;
package Crane "The PATU 655 forestry crane, rigid and planar"
  model LiftCylinder "The lift cylinder and its valve"
    extends Actuators.ValveCylinder(bore = 0.1, rod = 0.056, closedLength = 0.82, stroke = 0.535, hoseLength = 1.5,
      ratedFlow = 24/60000, pumpPressure = 100e5, rodPressure0 = 30e5);
  end LiftCylinder;

  model TiltCylinder "The tilt cylinder and its valve"
    extends Actuators.ValveCylinder(bore = 0.1, rod = 0.056, closedLength = 1.05, stroke = 0.78, hoseLength = 2,
      ratedFlow = 45/60000, pumpPressure = 100e5, rodPressure0 = 30e5);
  end TiltCylinder;

  partial model Linkage "Booms and brackets, at rest in equilibrium at the start"
    output Units.Angle z_lift = liftJoint.phi "Angle of the lift boom from the horizontal";
    output Units.Angle z_tilt = tiltJoint.phi "Angle of the tilt boom from the lift boom";
    output Units.AngularVelocity dz_lift = liftJoint.w "Rate of z_lift";
    output Units.AngularVelocity dz_tilt = tiltJoint.w "Rate of z_tilt";

    parameter Units.Mass payload = 0 "Mass at the tip";
    parameter Units.Angle z_lift0 = 0 "z_lift at the start";
    parameter Units.Angle z_tilt0 = -58.8*Units.degree "z_tilt at the start";
    parameter Units.Acceleration g = 9.8066 "Gravity";

    replaceable Actuators.Actuator lift "Extends to raise the lift boom";
    replaceable Actuators.Actuator tilt "Extends to fold the tilt boom down";

    Planar.Fixed pillarTop(r = {-0.09, 1.4261}), liftBase(r = {0.17, 0.386113249});
    Planar.Revolute liftJoint, tiltJoint;
    Planar.Body liftBoom(m = 143.66, centre = {1.229248, 0.055596}, J = 110.45281, g = g);
    Planar.Body tiltBoom(m = 157.871069, centre = {0.659935, 0.251085}, J = 67.053707, g = g);
    Planar.Body bracket1(m = 11.524039, centre = {0.257068, -0.004}, J = 0.268644, g = g);
    Planar.Body bracket2(m = 7.900191, centre = {0.212792, 0}, J = 0.216772, g = g);
    Planar.Body load(m = payload, centre = {2.113, 0.26}, g = g);
    Planar.Offset liftEye(r = {0.3025, -0.105}), tiltBase(r = {1.263, 0.206702194});
    Planar.Offset bracketPin(r = {2.69, -0.006592554}), boomEnd(r = {2.881080943, 0.021592554});
    Planar.Offset tiltLug(r = {-0.095, 0.24043237});
    Planar.ThreePins brackets(arm1 = {0.457227402, -0.0425}, arm2 = {0.475, 0}, left = true);
  protected
    Planar.Strut liftAxis, tiltAxis;
  initial equation
    {liftJoint.phi, liftJoint.w, liftJoint.z} = {z_lift0, 0, 0};
    {tiltJoint.phi, tiltJoint.w, tiltJoint.z} = {z_tilt0, 0, 0};
  equation
    connect(pillarTop.frame, liftJoint.a);
    connect(liftJoint.b, liftBoom.frame);
    connect(liftBoom.frame, liftEye.a);
    connect(liftBoom.frame, tiltBase.a);
    connect(liftBoom.frame, bracketPin.a);
    connect(liftBoom.frame, boomEnd.a);

    connect(boomEnd.b, tiltJoint.a);
    connect(tiltJoint.b, tiltBoom.frame);
    connect(tiltBoom.frame, load.frame);
    connect(tiltBoom.frame, tiltLug.a);

    connect(bracketPin.b, brackets.a);
    connect(tiltLug.b, brackets.b);
    connect(brackets.link1, bracket1.frame);
    connect(brackets.link2, bracket2.frame);

    connect(liftBase.frame, liftAxis.a);
    connect(liftEye.b, liftAxis.b);
    connect(liftAxis.base, lift.a);
    connect(liftAxis.tip, lift.b);

    connect(tiltBase.b, tiltAxis.a);
    connect(brackets.link2, tiltAxis.b);
    connect(tiltAxis.base, tilt.a);
    connect(tiltAxis.tip, tilt.b);
  end Linkage;

  model Machine "Forestry crane with its hydraulics"
    extends Linkage(
      redeclare replaceable LiftCylinder lift(friction = friction) constrainedby Actuators.Actuator(u = u_lift),
      redeclare replaceable TiltCylinder tilt(friction = friction) constrainedby Actuators.Actuator(u = u_tilt));
    input Units.Voltage u_lift(start = 0) "Command to the lift valve, from -10 to 10";
    input Units.Voltage u_tilt(start = 0) "Command to the tilt valve, from -10 to 10";
    parameter Units.Ratio friction = 1 "Scales the seals' friction; 0 turns it off";
    annotation(experiment(StopTime = 12, Interval = 1e-3, Tolerance = 1e-6));
  end Machine;

  model Mechanism "Forestry crane without its hydraulics"
    extends Linkage(redeclare Actuators.Remote lift(u = F_lift), redeclare Actuators.Remote tilt(u = F_tilt));
    input Units.Force F_lift(start = 24656.4) "Thrust of the lift cylinder";
    input Units.Force F_tilt(start = -2705.9) "Thrust of the tilt cylinder";
    output Units.Length s_lift = lift.s "Length of the lift cylinder";
    output Units.Length s_tilt = tilt.s "Length of the tilt cylinder";
    output Units.Velocity ds_lift = lift.v "Rate of s_lift";
    output Units.Velocity ds_tilt = tilt.v "Rate of s_tilt";
    output Units.Force F0_lift = lift.F0 "The F_lift that holds the start pose";
    output Units.Force F0_tilt = tilt.F0 "The F_tilt that holds the start pose";
    annotation(experiment(StopTime = 12, Interval = 1e-4, Tolerance = 1e-8));
  end Mechanism;

  model LiftActuator "The forestry crane's lift cylinder and valve"
    extends Actuators.Bench(redeclare LiftCylinder actuator(friction = friction),
      u(unit = "V"), s(start = 0.93595), F0(start = 24656.4));
    parameter Units.Ratio friction = 1 "Scales the seals' friction; 0 turns it off";
    annotation(experiment(StopTime = 12, Interval = 1e-4, Tolerance = 1e-6));
  end LiftActuator;

  model TiltActuator "The forestry crane's tilt cylinder and valve"
    extends Actuators.Bench(redeclare TiltCylinder actuator(friction = friction),
      u(unit = "V"), s(start = 1.37425), F0(start = -2705.9));
    parameter Units.Ratio friction = 1 "Scales the seals' friction; 0 turns it off";
    annotation(experiment(StopTime = 12, Interval = 1e-4, Tolerance = 1e-6));
  end TiltActuator;
end Crane;
