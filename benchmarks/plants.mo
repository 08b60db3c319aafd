package Plants "Nonlinear plants of different kinds, on which the default settings of fit are tried"
  model Oven "A heater that radiates, in a box that a fan cools"
    input Real voltage(unit = "V", start = 0) "Across the heater";
    input Real fan(start = 0) "Fan speed, from 0 to 1";
    output Real heater(unit = "K", start = ambient, fixed = true, nominal = 300);
    output Real box(unit = "K", start = ambient, fixed = true, nominal = 300);
    parameter Real leak(unit = "W/K") = 1 "Through the walls, with the fan off";
    constant Real ambient(unit = "K") = 293;
  protected
    Real passed(unit = "W") = 3*(heater - box) + 2e-8*(heater^4 - box^4);
  equation
    200*der(heater) = voltage^2/90 - passed;
    900*der(box) = passed - leak*(1 + 6*fan)*(box - ambient);
    annotation(experiment(StopTime = 3000, Interval = 2, Tolerance = 1e-7));
  end Oven;

  model Friction "A mass on a spring that sticks and slips"
    input Real force(unit = "N", start = 0);
    output Real x(unit = "m", start = 0, fixed = true, nominal = 0.01);
  protected
    Real v(unit = "m/s", start = 0, fixed = true, nominal = 0.1);
  equation
    der(x) = v;
    2*der(v) = force - 800*x - 6*v - (3 + 1.5*exp(-(v/0.02)^2))*tanh(v/0.002);
    annotation(experiment(StopTime = 5, Interval = 0.002, Tolerance = 1e-7));
  end Friction;

  model Saturation "A servo with limits on its rate and its travel, which drives a springy load"
    input Real command(start = 0);
    output Real angle(unit = "rad", start = 0, fixed = true);
  protected
    Real servo(unit = "rad", start = 0, fixed = true);
    Real rate(unit = "rad/s", start = 0, fixed = true);
  equation
    der(servo) = min(max(25*(command - servo), -4), 4);
    der(angle) = rate;
    der(rate) = 150*(min(max(servo, -0.6), 0.8) - angle) - 7*rate;
    annotation(experiment(StopTime = 10, Interval = 0.005, Tolerance = 1e-7));
  end Saturation;

  model Hysteresis "A mass on an isolator that yields as Bouc and Wen describe"
    input Real force(unit = "N", start = 0);
    output Real x(unit = "m", start = 0, fixed = true, nominal = 0.01);
    output Real restoring(unit = "N") = 3000*x + z;
  protected
    Real v(unit = "m/s", start = 0, fixed = true, nominal = 0.1);
    Real z(unit = "N", start = 0, fixed = true, nominal = 50);
  equation
    der(x) = v;
    10*der(v) = force - 40*v - restoring;
    der(z) = 9000*v - noEvent(130*abs(v)*z + 50*v*abs(z));
    annotation(experiment(StopTime = 4, Interval = 0.002, Tolerance = 1e-7));
  end Hysteresis;

  model Cylinder "A valve and a hydraulic cylinder that lifts a mass between two end stops"
    input Real command(unit = "V", start = 0);
    output Real s(unit = "m", start = stroke/2, fixed = true);
    output Real v(unit = "m/s", start = 0, fixed = true, nominal = 0.1);
    parameter Real mass(unit = "kg") = 400;
    constant Real stroke = 1, piston = 2e-3, annulus = 1.4e-3, pump = 1e7, tank = 1e5;
  protected
    Real spool(unit = "V", start = 0, fixed = true);
    Real below(unit = "Pa", start = (mass*9.81 + 3e6*annulus)/piston, fixed = true, nominal = 1e6);
    Real above(unit = "Pa", start = 3e6, fixed = true, nominal = 1e6);
    Real inside = min(max(s, 0), stroke);
    Real up = max(spool, 0), down = max(-spool, 0);
  equation
    0.005*der(spool) = command - spool;
    der(s) = v;
    mass*der(v) = below*piston - above*annulus - mass*9.81 - 150*tanh(v/0.003) - 1500*v - 1e7*(s - inside);
    (2e-4 + piston*inside)/1e9*der(below) = up*orifice(pump - below) - down*orifice(below - tank) - piston*v;
    (2e-4 + annulus*(stroke - inside))/1e9*der(above) = down*orifice(pump - above) - up*orifice(above - tank) + annulus*v;
    annotation(experiment(StopTime = 6, Interval = 0.001, Tolerance = 1e-7));
  end Cylinder;

  model Reactor "A stirred tank with an exothermic reaction, which does not start at rest"
    input Real coolant(unit = "K", start = 295);
    output Real concentration(start = 1, fixed = true);
    output Real temperature(unit = "K", start = 310, fixed = true, nominal = 300);
  protected
    Real reaction = 7.2e10*exp(-8750/temperature)*concentration;
  equation
    der(concentration) = 1 - concentration - reaction;
    der(temperature) = 350 - temperature + 150*reaction + 2.1*(coolant - temperature);
    annotation(experiment(StopTime = 30, Interval = 0.05, Tolerance = 1e-7));
  end Reactor;

  function orifice "Flow per volt of opening, smooth where the pressure drop changes sign"
    input Real drop;
    output Real q;
  algorithm
    q := 4e-9*drop/(drop^2 + 1e8)^0.25;
    annotation(Inline = true);
  end orifice;
end Plants;
