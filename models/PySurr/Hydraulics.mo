within PySurr;
package Hydraulics "Lumped-fluid hydraulics. No component raises events, so any solver steps through them"
  connector Port "A hydraulic connection"
    Units.Pressure p "Pressure";
    flow Units.VolumeFlow q "Flow into the component";
  end Port;

  constant Units.Modulus rigid = 1e30 "The bulk modulus of a wall that does not yield";

  partial model Fluid "How stiff an oil is"
    input Units.Pressure p "Pressure";
    Units.Modulus modulus "Bulk modulus at p";
  end Fluid;

  model ConstantOil "Oil with a constant bulk modulus"
    extends Fluid;
    parameter Units.Modulus B "Bulk modulus";
  equation
    modulus = B;
  end ConstantOil;

  model QuadraticOil "Oil whose density is in proportion to 1 + a·p + b·p²"
    extends Fluid;
    parameter Real a(unit = "1/Pa") "Linear compressibility";
    parameter Real b(unit = "1/Pa2") "Quadratic compressibility";
  equation
    modulus = (1 + a*p + b*p^2)/(a + 2*b*p);
  end QuadraticOil;

  model Reservoir "A pump or tank at constant pressure"
    parameter Units.Pressure p "Pressure";
    Port port;
  equation
    port.p = p;
  end Reservoir;

  partial model Restriction "Passes oil from a to b"
    Port a, b;
    Units.Pressure drop = a.p - b.p "Pressure drop";
    Units.VolumeFlow q = a.q "Flow";
  equation
    a.q + b.q = 0;
  end Restriction;

  model Edge "A valve's metering edge, with turbulent flow"
    extends Restriction;
    input Real conductance "Flow for each root of the drop, in m³/(s·√Pa)";
    parameter Units.Pressure laminar = 1e4 "The drop below which the flow turns laminar";
    Real root = drop/sqrt(sqrt(drop^2 + laminar^2)) "sign(drop)·sqrt(|drop|), with a finite slope at zero";
  equation
    q = conductance*root;
  end Edge;

  model Relief "A relief valve"
    extends Restriction;
    parameter Units.Pressure opening "The drop at which it opens";
    parameter Real slope(unit = "m3/(s.Pa)") = 1e-9 "Flow for each pascal above that";
  equation
    q = slope*max(drop - opening, 0);
  end Relief;

  partial model FourWay "Four metering edges between pump, tank and two lines"
    Port P, T, A, B;
    Edge PA, AT, PB, BT;
  equation
    connect(P, PA.a);
    connect(P, PB.a);
    connect(PA.b, A);
    connect(PB.b, B);
    connect(A, AT.a);
    connect(B, BT.a);
    connect(AT.b, T);
    connect(BT.b, T);
  end FourWay;

  model Valve "Closed-centre 4/3 proportional valve with spool lag; a positive command feeds A"
    extends FourWay(PA(conductance = forward), BT(conductance = forward), PB(conductance = back), AT(conductance = back));
    input Units.Voltage command "Command";
    parameter Units.VolumeFlow ratedFlow "Flow over one edge at the rated drop and voltage";
    parameter Units.Pressure ratedDrop = 35e5 "Rated drop over one edge";
    parameter Units.Voltage ratedVoltage = 9.9 "Rated command";
    parameter Units.Voltage limit = 10 "The command beyond which the spool travels no further";
    parameter Units.Time lag = 0.0045 "Time constant of the spool";
    Units.Voltage spool(start = 0, fixed = true) "Spool position, as a voltage";
  protected
    parameter Real Cv = ratedFlow/(ratedVoltage*sqrt(ratedDrop));
    Real forward = Cv*max(spool, 0);
    Real back = Cv*max(-spool, 0);
  equation
    lag*der(spool) = max(-limit, min(limit, command)) - spool;
  end Valve;

  model OpenValve "Four-way valve whose edges are all open at once; a larger opening feeds B"
    extends FourWay(PA(conductance = C*(1 - kappa)), BT(conductance = C*(1 - kappa)),
      PB(conductance = C*kappa), AT(conductance = C*kappa));
    input Units.Ratio opening "Spool position, from 0 to 1";
    parameter Units.Area area "Area of a fully open edge";
    parameter Units.Ratio cd "Discharge coefficient";
    parameter Units.Density rho "Density of the oil";
  protected
    parameter Real C = area*cd*sqrt(2/rho);
    Units.Ratio kappa = max(0, min(1, opening));
  end OpenValve;

  model Chamber "One side of a cylinder, with its hose"
    replaceable model Oil = ConstantOil constrainedby Fluid;
    input Units.Volume swept "Volume in the barrel";
    input Units.VolumeFlow growth "Its rate";
    parameter Units.Volume hoseVolume "Volume in the hose";
    parameter Units.Modulus hoseModulus "Bulk modulus of the hose";
    parameter Units.Modulus barrelModulus "Bulk modulus of the barrel";
    Port port;
    Units.Pressure p = max(state, 0) "Pressure";
    Units.Pressure state(start = 1e6, stateSelect = StateSelect.always)
      "The pressure, or below zero a measure of the void that must fill before pressure returns";
    Oil oil(p = p);
  protected
    Units.Volume V = hoseVolume + swept;
    Real compliance = V/oil.modulus + swept/barrelModulus + hoseVolume/hoseModulus "V over the effective bulk modulus";
  equation
    port.p = p;
    compliance*der(state) = port.q - growth*(1 + min(state, 0)*(1/oil.modulus + 1/barrelModulus));
  end Chamber;

  model Cylinder "Double-acting cylinder with compressible oil, seal friction and end stops"
    extends Translational.Compliant;
    replaceable model Oil = ConstantOil constrainedby Fluid;
    parameter Units.Area pistonArea "Area on side A, which extends it";
    parameter Units.Area annulusArea "Area on side B, which retracts it";
    parameter Units.Length closedLength "From pin to pin, fully retracted";
    parameter Units.Length stroke "Stroke";
    parameter Units.Volume hoseVolume "Volume of each hose";
    parameter Units.Modulus hoseModulus = 7e8 "Bulk modulus of the hoses";
    parameter Units.Modulus barrelModulus = 2.1e11 "Bulk modulus of the barrel";
    parameter Units.Ratio friction = 1 "Scales all friction";
    parameter Units.Force coulomb = 210 "Sliding friction";
    parameter Units.Force breakaway = 300 "Static friction";
    parameter Units.Damping viscous = 330*tanh(4) "Viscous friction";
    parameter Units.Velocity stribeck = 0.005 "The speed at which friction peaks";
    parameter Units.Stiffness stopStiffness = 2e8 "Stiffness of the end stops";
    parameter Real stopDamping(unit = "s/m") = 10 "Their force grows by this share for each m/s of approach";

    Port A, B;
    Units.Length x = s - closedLength "Travel";
    Units.Velocity v = der(s) "Rate of extension";
    Chamber chamberA(redeclare model Oil = Oil, swept = pistonArea*x, growth = pistonArea*v,
      hoseVolume = hoseVolume, hoseModulus = hoseModulus, barrelModulus = barrelModulus);
    Chamber chamberB(redeclare model Oil = Oil, swept = annulusArea*(stroke - x), growth = -annulusArea*v,
      hoseVolume = hoseVolume, hoseModulus = hoseModulus, barrelModulus = barrelModulus);
  protected
    Units.Ratio w = v/stribeck;
    Units.Force seals = friction*(coulomb*tanh(4*w) + (breakaway - coulomb)*w/(w^2/4 + 3/4)^2 + viscous*v);
    Units.Force stops = stopStiffness*(max(x - stroke, 0)*max(1 + stopDamping*v, 0) - max(-x, 0)*max(1 - stopDamping*v, 0));
  initial equation
    assert(x >= -1e-9 and x <= stroke + 1e-9, "The start pose is outside the cylinder's stroke.");
  equation
    connect(A, chamberA.port);
    connect(B, chamberB.port);
    f = B.p*annulusArea - A.p*pistonArea + seals + stops;
  end Cylinder;
end Hydraulics;
