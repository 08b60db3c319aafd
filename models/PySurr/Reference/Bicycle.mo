within PySurr.Reference;
package Bicycle "A full-suspension steel bicycle frame whose shock absorber is the specimen of a hybrid test"
  constant Units.Length node[25, 2] = [
    1.120, 0.000; 1.060, 0.160; 1.000, 0.320;                  // 1-3: the front axle and the fork
    0.940, 0.480; 0.895, 0.600; 0.865, 0.680;                  // 4-6: the head tube and the handlebar
    0.754, 0.555; 0.613, 0.510; 0.471, 0.465;                  // 7-9: the top tube
    0.720, 0.260; 0.580, 0.120; 0.440, -0.020;                 // 10-12: the down tube and the bottom bracket
    0.280, 0.620; 0.330, 0.420; 0.410, 0.100; 0.370, 0.260;    // 13-16: the saddle and the seat tube
    0.490, 0.100; 0.360, 0.030; 0.430, 0.160; 0.500, 0.290;    // 17-20: the pivot and the swing arm's upright
    0.240, 0.020; 0.120, 0.010; 0.000, 0.000;                  // 21-23: the chain stay and the rear axle
    0.167, 0.097; 0.333, 0.193]                                // 24-25: the seat stay
    "Each node's x and y, from the rear axle";
  constant Integer A = 10 "The shock's node on the down tube";
  constant Integer B = 20 "The shock's node on the swing arm";

  partial model Frame "Elements 1-16 and 18-27, the loads, and the damping of element 17, which is the shock"
    input Units.Force F(start = 0) "Load on the saddle, downwards";

    parameter Units.Modulus E = 200e9 "Young's modulus";
    parameter Units.Density rho = 7800 "Density";
    parameter Units.Rate alpha = 2 "Rayleigh damping in proportion to mass";
    parameter Units.Time beta = 0.1 "Rayleigh damping in proportion to stiffness";
    parameter Units.Stiffness nominalShock = 130e3 "The shock stiffness whose share of the Rayleigh damping stays here";
    parameter Units.Ratio handlebarShare = 0.4 "Load on the handlebar, over F";
    parameter Units.Stiffness k1 = 0 "Linear stiffness of a built-in shock, for a run with no specimen";
    parameter Real k3(unit = "N/m3") = 0 "Cubic stiffness of that shock";

    Structures.Structure frame(
      position = node,
      redeclare Structures.Element element[26](
        a = {1, 2, 3, 4, 5, 5, 7, 8,  4, 10, 11, 14,  9, 12, 15, 16, 15, 17, 18, 19, 18, 21, 22, 23, 24, 25},
        b = {2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 14, 17, 18, 19, 20, 21, 22, 23, 24, 25, 20},
        hinged = {i == 18 for i in 1:26},
        A = {287e-6, 287e-6, 287e-6, 158e-6, 158e-6, 221e-6, 221e-6, 221e-6, 231e-6, 231e-6, 231e-6, 130e-6, 221e-6,
          210e-6, 210e-6, 210e-6, 172e-6, 540e-6, 134e-6, 134e-6, 174e-6, 174e-6, 174e-6, 174e-6, 174e-6, 174e-6},
        I = {33507e-12, 33507e-12, 33507e-12, 22190e-12, 22190e-12, 92112e-12, 92112e-12, 92112e-12, 104925e-12,
          104925e-12, 104925e-12, 12287e-12, 92112e-12, 75663e-12, 36463e-12, 36463e-12, 35695e-12, 91125e-12,
          13674e-12, 13674e-12, 7508e-12, 7508e-12, 7508e-12, 7508e-12, 7508e-12, 7508e-12},
        each E = E,
        each rho = rho),
      support = [1, 0, 1, 0; 23, 1, 1, 0],
      attached = {13, 6, A, B},
      alpha = alpha,
      beta = beta,
      typicalDisplacement = 1e-2);
  protected
    Structures.Load saddle(f = {0, -F}), handlebar(f = {0, -handlebarShare*F});
    Structures.Strut shock(span = frame.position[B] - frame.position[A]);
    // Without its shock the frame is a mechanism, whose motion beta·K does not damp.
    Translational.Damper damper(c1 = beta*nominalShock);
    Translational.Spring builtIn(k1 = k1, k3 = k3);
  equation
    connect(saddle.node, frame.node[1]);
    connect(handlebar.node, frame.node[2]);
    connect(shock.a, frame.node[3]);
    connect(shock.b, frame.node[4]);
    connect(shock.base, damper.a);
    connect(shock.tip, damper.b);
    connect(shock.base, builtIn.a);
    connect(shock.tip, builtIn.b);
  end Frame;

  model OneAxis "Bicycle frame, with an interface along the shock's axis"
    extends Frame;
    input Units.Force r(start = 0) "Tension in the shock";
    output Units.Length u(nominal = 1e-2) = damper.s "Elongation of the shock";
  protected
    Translational.Force onBase(f = r), onTip(f = -r);
  equation
    connect(onBase.flange, shock.base);
    connect(onTip.flange, shock.tip);
    annotation(experiment(StopTime = 3, Interval = 1e-3, Tolerance = 1e-6));
  end OneAxis;

  model FourAxes "Bicycle frame, with an interface in x and y at both ends of the shock"
    extends Frame;
    input Units.Force rAx(start = 0) "Restoring force at A; opposes uAx";
    input Units.Force rAy(start = 0) "Restoring force at A; opposes uAy";
    input Units.Force rBx(start = 0) "Restoring force at B; opposes uBx";
    input Units.Force rBy(start = 0) "Restoring force at B; opposes uBy";
    output Units.Length uAx(nominal = 1e-2) = shock.a.u[1] "Forward displacement of A, on the down tube";
    output Units.Length uAy(nominal = 1e-2) = shock.a.u[2] "Upward displacement of A";
    output Units.Length uBx(nominal = 1e-2) = shock.b.u[1] "Forward displacement of B, on the swing arm";
    output Units.Length uBy(nominal = 1e-2) = shock.b.u[2] "Upward displacement of B";
  protected
    Structures.Load atA(f = -{rAx, rAy}), atB(f = -{rBx, rBy});
  equation
    connect(atA.node, shock.a);
    connect(atB.node, shock.b);
    annotation(experiment(StopTime = 3, Interval = 1e-3, Tolerance = 1e-6));
  end FourAxes;

  model Shock "The bicycle's shock absorber, as a specimen: r = k1·u + k3·u³"
    extends Spring(k1 = 100e3, k3 = 1e9, u(nominal = 1e-2));
    annotation(experiment(StopTime = 3, Interval = 1e-3));
  end Shock;

  model FourAxisShock "The bicycle's shock absorber, as a specimen held in x and y at both ends"
    input Units.Length uAx(start = 0, nominal = 1e-2) "Forward displacement of A";
    input Units.Length uAy(start = 0, nominal = 1e-2) "Upward displacement of A";
    input Units.Length uBx(start = 0, nominal = 1e-2) "Forward displacement of B";
    input Units.Length uBy(start = 0, nominal = 1e-2) "Upward displacement of B";
    output Units.Force rAx = shock.a.f[1] "Restoring force at A; opposes uAx";
    output Units.Force rAy = shock.a.f[2] "Restoring force at A; opposes uAy";
    output Units.Force rBx = shock.b.f[1] "Restoring force at B; opposes uBx";
    output Units.Force rBy = shock.b.f[2] "Restoring force at B; opposes uBy";

    parameter Units.Stiffness k1 = 100e3 "Linear stiffness";
    parameter Real k3(unit = "N/m3") = 1e9 "Cubic stiffness";
    parameter Units.Length span[2] = node[B] - node[A] "From A to B";
  protected
    Structures.Displacement atA(u = {uAx, uAy}), atB(u = {uBx, uBy});
    Structures.Strut shock(span = span);
    Translational.Spring spring(k1 = k1, k3 = k3);
  equation
    connect(atA.node, shock.a);
    connect(atB.node, shock.b);
    connect(shock.base, spring.a);
    connect(shock.tip, spring.b);
    annotation(experiment(StopTime = 3, Interval = 1e-3));
  end FourAxisShock;
end Bicycle;
