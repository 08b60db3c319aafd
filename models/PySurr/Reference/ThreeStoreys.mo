within PySurr.Reference;
package ThreeStoreys "The benchmark for real-time hybrid testing of Silva, Gomez, Maghareh, Dyke and Spencer (2020)"
  partial model SpecimenParameters "The part of the first storey that stands in the lab"
    parameter Units.Mass me = 29.13 "Mass of the specimen";
    parameter Units.Stiffness ke = 1.19e6 "Stiffness of the specimen";
    parameter Units.Ratio zetae = 0.0097 "Damping ratio of the specimen";
    final parameter Units.Damping ce = 2*zetae*sqrt(ke*me) "Damping of the specimen";
  end SpecimenParameters;

  partial model SpecimenParts "The specimen as a mass on a spring and a damper"
    extends SpecimenParameters;
    Translational.Mass mass(m = me, s(nominal = 1e-3), v(nominal = 1e-2));
  protected
    Translational.Fixed ground;
    Translational.Spring spring(k1 = ke);
    Translational.Damper damper(c1 = ce);
  equation
    connect(ground.flange, spring.a);
    connect(ground.flange, damper.a);
    connect(spring.b, mass.flange);
    connect(damper.b, mass.flange);
  end SpecimenParts;

  model Frame "Three-storey frame less its specimen; with me = ke = 0, the whole frame"
    extends SpecimenParameters;
    input Units.Acceleration ag(start = 0) "Acceleration of the ground";
    input Units.Force r(start = 0) "Restoring force of the specimen; opposes x1";
    output Units.Length x1(nominal = 1e-3) = building.x[1] "Displacement of the first floor from the ground";
    output Units.Length x2(nominal = 1e-3) = building.x[2] "Displacement of the second floor from the ground";
    output Units.Length x3(nominal = 1e-3) = building.x[3] "Displacement of the third floor from the ground";
    output Units.Velocity v1(nominal = 1e-2) = building.v[1] "Rate of x1";
    output Units.Acceleration a1 = der(building.v[1]) "Rate of v1";

    parameter Units.Mass m = 1000 "Mass of each floor";
    parameter Units.Ratio zeta = 0.05 "Damping ratio of each mode";

    Structures.Building building(m = m, zeta = zeta, ag = ag, removed = {me, 0, 0}, K = [
       26054883.88, -23133938.88,   5937035.46;
      -23133938.88,  32560774.19, -14419970.78;
        5937035.46, -14419970.78,   9267275.51]);
  protected
    // The specimen's stiffness and damping are taken out by attaching their negatives.
    Translational.Spring spring(k1 = -ke);
    Translational.Damper damper(c1 = -ce);
    Translational.Fixed ground;
    Translational.Force specimen(f = -r);
  equation
    connect(ground.flange, spring.a);
    connect(ground.flange, damper.a);
    connect(building.floor[1], spring.b);
    connect(building.floor[1], damper.b);
    connect(building.floor[1], specimen.flange);
    annotation(experiment(StopTime = 40, Interval = 0.000244140625, Tolerance = 1e-8));
  end Frame;

  model Specimen "The three-storey frame's specimen under imposed motion"
    extends SpecimenParts(mass(s(stateSelect = StateSelect.never), v(stateSelect = StateSelect.never)));
    input Units.Length x(start = 0, nominal = 1e-3) "Displacement";
    input Units.Velocity v(start = 0, nominal = 1e-2) "Velocity";
    input Units.Acceleration a(start = 0) "Acceleration";
    output Units.Force r = -motion.flange.f "Restoring force, inertia included";
  protected
    Translational.Motion motion(s = x, v = v, a = a);
  equation
    connect(motion.flange, mass.flange);
    annotation(experiment(StopTime = 40, Interval = 0.000244140625));
  end Specimen;

  model Servo "Servo-hydraulic actuator with the three-storey frame's specimen on it"
    extends SpecimenParts(mass(s(start = 0, fixed = true), v(start = 0, fixed = true)));
    input Units.Length u(start = 0, nominal = 1e-3) "Commanded displacement";
    input Units.Force load(start = 0) "Restoring force of a further specimen; opposes x";
    output Units.Length x(nominal = 1e-3) = mass.s "Displacement";
    output Units.Velocity v(nominal = 1e-2) = mass.v "Velocity";
    output Units.Acceleration a = mass.a "Acceleration";
    output Units.Force r(nominal = 1e3) = actuator.F "Force at the load cell";

    parameter Units.Ratio gain = 1.0261 "Gain on the command";
    parameter Real a1beta0(unit = "N/(m.s3)") = 2.1283e13 "Loop gain, from position error to the rate of force";
    parameter Units.Stiffness a2 = 4.2297e6 "Stiffness of the oil column";
    parameter Units.Rate a3 = 3.3 "Leakage";
    parameter Units.Rate beta1 = 425 "Damping of the servo valve";
    parameter Real beta2(unit = "1/s2") = 9.9976e4 "Squared natural frequency of the servo valve";

    Actuators.Servo actuator(u = u, gain = gain, a1beta0 = a1beta0, a2 = a2, a3 = a3, beta1 = beta1, beta2 = beta2);
  protected
    Translational.Force further(f = -load);
  equation
    connect(ground.flange, actuator.a);
    connect(actuator.b, mass.flange);
    connect(further.flange, mass.flange);
    annotation(experiment(StopTime = 40, Interval = 0.000244140625, Tolerance = 1e-8));
  end Servo;
end ThreeStoreys;
