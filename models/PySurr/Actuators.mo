within PySurr;
package Actuators "What drives a machine"
  partial model Actuator "What a machine needs of its actuator"
    // A machine starts in equilibrium, so an actuator must leave one initial unknown that sets its thrust.
    input Real u "Command";
    Translational.Flange a, b;
    Units.Length s(stateSelect = StateSelect.never) = b.s - a.s "From pin to pin";
    Units.Velocity v = der(s) "Rate of extension";
    Units.Force F = -b.f "Thrust";
  end Actuator;

  partial model ForceLaw "An actuator given by one more equation, for F"
    extends Actuator;
  equation
    a.f + b.f = 0;
  end ForceLaw;

  model Remote "Stands in for an actuator that runs in another FMU: u is that actuator's thrust"
    extends ForceLaw(u(unit = "N"));
    parameter Units.Force F0(fixed = false) "The thrust that holds the start pose";
  equation
    F = if initial() then F0 else u;
  end Remote;

  model ValveCylinder "A cylinder on a closed-centre 4/3 valve, with a relief valve on each line"
    extends Actuator(u(unit = "V"));
    parameter Units.Length bore "Diameter of the piston";
    parameter Units.Length rod "Diameter of the rod";
    parameter Units.Length closedLength "From pin to pin, fully retracted";
    parameter Units.Length stroke "Stroke";
    parameter Units.Length hoseBore = 0.0127 "Inner diameter of the hoses";
    parameter Units.Length hoseLength = 1.5 "Length of each hose";
    parameter Units.Modulus oilModulus = 1.65e9 "Bulk modulus of the oil";
    parameter Units.VolumeFlow ratedFlow "Flow over one edge of the valve at its rated drop and voltage";
    parameter Units.Pressure pumpPressure "Supply pressure";
    parameter Units.Pressure tankPressure = 1e5 "Return pressure";
    parameter Units.Pressure reliefPressure = 250e5 "Pressure over the tank's at which the relief valves open";
    parameter Units.Pressure rodPressure0 "Pressure on the rod side at the start, unless the load needs more";
    parameter Units.Ratio friction = 1 "Scales the seals' friction";

    Hydraulics.Reservoir pump(p = pumpPressure), tank(p = tankPressure);
    Hydraulics.Valve valve(command = u, ratedFlow = ratedFlow);
    Hydraulics.Relief reliefA(opening = reliefPressure), reliefB(opening = reliefPressure);
    Hydraulics.Cylinder cylinder(
      redeclare model Oil = Hydraulics.ConstantOil(B = oilModulus),
      pistonArea = Units.pi/4*bore^2,
      annulusArea = Units.pi/4*(bore^2 - rod^2),
      closedLength = closedLength,
      stroke = stroke,
      hoseVolume = Units.pi/4*hoseBore^2*hoseLength,
      friction = friction);
  initial equation
    // Under a load that pulls hard, the piston side would otherwise start below the tank's pressure.
    cylinder.chamberB.state = max(rodPressure0, (tankPressure*cylinder.pistonArea - F)/cylinder.annulusArea);
  equation
    connect(pump.port, valve.P);
    connect(tank.port, valve.T);
    connect(valve.A, cylinder.A);
    connect(valve.B, cylinder.B);
    connect(reliefA.a, cylinder.A);
    connect(reliefB.a, cylinder.B);
    connect(reliefA.b, tank.port);
    connect(reliefB.b, tank.port);
    connect(a, cylinder.a);
    connect(b, cylinder.b);
  end ValveCylinder;

  model OpenValveCylinder "A symmetric cylinder on an open-centre valve; u moves the spool from where it holds the load"
    extends Actuator(u(unit = "1"));
    parameter Units.Area area "Area of the piston, on both sides";
    parameter Units.Length closedLength "From pin to pin, fully retracted";
    parameter Units.Length stroke "Stroke";
    parameter Units.Volume deadVolume "Volume left in a chamber at the end of the stroke";
    parameter Units.Damping viscous "Viscous friction";
    parameter Units.Area valveArea "Area of a fully open edge";
    parameter Units.Ratio cd "Discharge coefficient";
    parameter Units.Density rho "Density of the oil";
    parameter Real oilA(unit = "1/Pa") "Linear compressibility of the oil";
    parameter Real oilB(unit = "1/Pa2") "Quadratic compressibility of the oil";
    parameter Units.Pressure pumpPressure "Supply pressure";
    parameter Units.Pressure tankPressure "Return pressure";
    parameter Units.Ratio kappa0(fixed = false) "The spool position that holds the load";

    Hydraulics.Reservoir pump(p = pumpPressure), tank(p = tankPressure);
    Hydraulics.OpenValve valve(opening = kappa0 + u, area = valveArea, cd = cd, rho = rho);
    Hydraulics.Cylinder cylinder(
      redeclare model Oil = Hydraulics.QuadraticOil(a = oilA, b = oilB),
      pistonArea = area,
      annulusArea = area,
      closedLength = closedLength,
      stroke = stroke,
      hoseVolume = deadVolume,
      hoseModulus = Hydraulics.rigid,
      barrelModulus = Hydraulics.rigid,
      coulomb = 0,
      breakaway = 0,
      viscous = viscous);
  initial equation
    assert(abs(F) < area*(pumpPressure - tankPressure), "The load is more than the pump's pressure can hold.");
    // What flows into each chamber flows out again.
    cylinder.chamberB.state = (pumpPressure + tankPressure - F/area)/2;
    kappa0 = valve.BT.root/(valve.BT.root + valve.PB.root);
  equation
    connect(pump.port, valve.P);
    connect(tank.port, valve.T);
    connect(valve.A, cylinder.A);
    connect(valve.B, cylinder.B);
    connect(a, cylinder.a);
    connect(b, cylinder.b);
  end OpenValveCylinder;

  model Servo "A test lab's servo-hydraulic actuator under position control, linearised; u is the commanded extension"
    extends ForceLaw(u(unit = "m"), F(start = 0, fixed = true, nominal = 1e3, stateSelect = StateSelect.always));
    parameter Units.Ratio gain "Gain on the command";
    parameter Real a1beta0(unit = "N/(m.s3)") "Loop gain, from position error to the rate of force";
    parameter Units.Stiffness a2 "Stiffness of the oil column";
    parameter Units.Rate a3 "Leakage";
    parameter Units.Rate beta1 "Damping of the servo valve";
    parameter Real beta2(unit = "1/s2") "Squared natural frequency of the servo valve";
    Real drive(unit = "N/s", start = 0, fixed = true, nominal = 1e5) "The valve's flow, as a rate of force";
    Real driveRate(unit = "N/s2", start = 0, fixed = true, nominal = 1e7) = der(drive) "Its rate";
  equation
    der(driveRate) + beta1*driveRate + beta2*drive = a1beta0*(gain*u - s);
    der(F) = drive - a3*F - a2*v;
  end Servo;

  partial model Bench "An actuator by itself, to run as an FMU beside a mechanism"
    input Real u(start = 0) "Command";
    input Units.Length s "From pin to pin";
    input Units.Velocity ds(start = 0) "Rate of extension";
    input Units.Force F0 "The thrust to start with; read only at initialisation";
    output Units.Force F = actuator.F "Thrust";
    replaceable Actuator actuator constrainedby Actuator(u = u);
  protected
    Translational.Fixed ground;
    Translational.Motion mechanism(s = s, v = ds);
  initial equation
    F = F0;
  equation
    connect(ground.flange, actuator.a);
    connect(actuator.b, mechanism.flange);
  end Bench;
end Actuators;
