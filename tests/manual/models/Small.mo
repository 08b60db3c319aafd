package Small "Quick stand-ins for a reader's own FMUs"
  model Plant "y settles at (f - 10·mass)/1000"
    input Real f(min = -2000, max = 2000, start = 0);
    output Real y(start = 0, fixed = true);
    parameter Real mass = 2;
  equation
    0.05*der(y) = (f - 10*mass)/1000 - y;
    annotation(experiment(StopTime = 1, Interval = 0.002));
  end Plant;

  model Beam "u settles at (F - r)/2e4"
    input Real F(start = 0), r(start = 0);
    output Real u(start = 0, fixed = true, nominal = 1e-3);
    parameter Real alpha = 0, beta = 0.4;
  equation
    (0.01 + alpha/100 + beta/40)*der(u) = (F - r)/2e4 - u;
    annotation(experiment(StopTime = 0.5, Interval = 1e-3));
  end Beam;

  model Spring
    input Real u(start = 0), k(start = 1e4), preload(start = 0);
    output Real f = k*u + preload;
  end Spring;
end Small;
