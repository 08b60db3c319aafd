within PySurr;
package Planar "Rigid mechanisms in a vertical plane: x to the right, y up, angles counter-clockwise"
  connector Frame "A point and an orientation"
    Units.Length r[2] "Position";
    Units.Angle phi "Orientation";
    flow Units.Force f[2] "Force on the component, along the ground's axes";
    flow Units.Torque t "Torque on the component";
  end Frame;

  function rotated "A vector turned by an angle"
    input Real v[2];
    input Units.Angle phi;
    output Real turned[2];
  algorithm
    turned := {cos(phi)*v[1] - sin(phi)*v[2], sin(phi)*v[1] + cos(phi)*v[2]};
    annotation(Inline = true);
  end rotated;

  function moment "The cross product in the plane"
    input Real arm[2], f[2];
    output Real t;
  algorithm
    t := arm[1]*f[2] - arm[2]*f[1];
    annotation(Inline = true);
  end moment;

  model Fixed "A point of the ground"
    parameter Units.Length r[2] = {0, 0} "Position";
    Frame frame;
  equation
    frame.r = r;
    frame.phi = 0;
  end Fixed;

  model Offset "Another point of the same rigid part"
    parameter Units.Length r[2] "From a to b, along a's axes";
    Frame a, b;
  protected
    Units.Length arm[2] = rotated(r, a.phi);
  equation
    b.r = a.r + arm;
    b.phi = a.phi;
    a.f + b.f = {0, 0};
    a.t + b.t + moment(arm, b.f) = 0;
  end Offset;

  model Body "A rigid body under gravity"
    parameter Units.Mass m "Mass";
    parameter Units.Length centre[2] = {0, 0} "Centre of mass, along the frame's axes";
    parameter Units.Inertia J = 0 "Moment of inertia about the centre of mass";
    parameter Units.Acceleration g = 9.81 "Gravity";
    Frame frame;
    Units.Length r[2](each stateSelect = StateSelect.never) = frame.r + arm "Position of the centre of mass";
    Units.Velocity v[2](each stateSelect = StateSelect.never) = der(r) "Its velocity";
    Units.AngularVelocity w(stateSelect = StateSelect.never) = der(frame.phi) "Angular velocity";
    Real energy(unit = "J") = m*(v*v)/2 + J*w^2/2 + m*g*r[2] "Kinetic and potential";
  protected
    Units.Length arm[2] = rotated(centre, frame.phi);
  equation
    frame.f = m*(der(v) + {0, g});
    frame.t = J*der(w) + moment(arm, frame.f);
  end Body;

  model Rod "A uniform slender body along the frame's x axis"
    extends Body(final centre = {length/2, 0}, final J = m*length^2/12);
    parameter Units.Length length "Length";
  end Rod;

  model Revolute "A frictionless pin whose angle is a degree of freedom"
    Frame a, b;
    Units.Angle phi(stateSelect = StateSelect.always) "Angle of b from a";
    Units.AngularVelocity w(stateSelect = StateSelect.always, nominal = 0.1) = der(phi) "Its rate";
    Units.AngularAcceleration z = der(w) "Its acceleration";
  equation
    b.r = a.r;
    b.phi = a.phi + phi;
    a.f + b.f = {0, 0};
    a.t = 0;
    b.t = 0;
  end Revolute;

  model ThreePins "Closes a loop with two links, pinned to a, to each other and to b"
    // Solved in closed form: a solver that iterates on a cut joint can slip onto the mirrored assembly unnoticed.
    parameter Units.Length arm1[2] "From a to the middle pin, along link1's axes";
    parameter Units.Length arm2[2] "From the middle pin to b, along link2's axes";
    parameter Boolean left = true "The middle pin lies to the left of the line from a to b" annotation(Evaluate = true);
    Frame a, b;
    Frame link1 "At a";
    Frame link2 "At the middle pin";
  protected
    Units.Length span[2] = b.r - a.r;
    Units.Area squared = span*span;
    Units.Ratio along = (arm1*arm1 - arm2*arm2 + squared)/(2*squared);
    Units.Ratio across = (if left then 1 else -1)*sqrt(arm1*arm1/squared - along^2);
    Units.Length r1[2] = along*span + across*{-span[2], span[1]};
    Units.Length r2[2] = span - r1;
  equation
    link1.r = a.r;
    link2.r = a.r + r1;
    link1.phi = atan2(moment(arm1, r1), arm1*r1);
    link2.phi = atan2(moment(arm2, r2), arm2*r2);
    // The balance of moments on link 2 about the middle pin, and on link 1 about a, solved for the force at b.
    b.f = (link2.t*r1 - (link1.t + moment(r1, link2.f))*r2)/moment(r1, r2);
    a.f + b.f + link1.f + link2.f = {0, 0};
    a.t = 0;
    b.t = 0;
  end ThreePins;

  model Strut "The line between two pins, as an axis for translational components such as a cylinder"
    Frame a, b;
    Translational.Flange base "At a";
    Translational.Flange tip "At b; its position is the distance from a";
  protected
    Units.Length span[2] = b.r - a.r;
  equation
    base.s = 0;
    tip.s = sqrt(span*span);
    b.f = -tip.f*span/tip.s;
    a.f + b.f = {0, 0};
    a.t = 0;
    b.t = 0;
  end Strut;
end Planar;
