within PySurr;
package Translational "Motion along one axis"
  connector Flange "A point on the axis"
    Units.Length s "Position";
    flow Units.Force f "Force on the component, along the axis";
  end Flange;

  partial model Compliant "A massless element between two flanges"
    Flange a, b;
    Units.Length s "Elongation";
    Units.Force f "Tension";
  equation
    s = b.s - a.s;
    b.f = f;
    a.f = -f;
  end Compliant;

  model Spring "Cubic spring: hardening for k3 > 0, softening for k3 < 0"
    extends Compliant;
    parameter Units.Stiffness k1 "Linear stiffness";
    parameter Real k3(unit = "N/m3") = 0 "Cubic stiffness";
  equation
    f = k1*s + k3*s^3;
  end Spring;

  model Damper "Damper with a viscous and a cubic term"
    extends Compliant;
    parameter Units.Damping c1 "Viscous damping";
    parameter Real c3(unit = "N.s3/m3") = 0 "Cubic damping";
    Units.Velocity v = der(s) "Rate of elongation";
  equation
    f = c1*v + c3*v^3;
  end Damper;

  model Mass "Point mass"
    parameter Units.Mass m "Mass";
    Flange flange;
    Units.Length s(stateSelect = StateSelect.prefer) = flange.s "Position";
    Units.Velocity v(stateSelect = StateSelect.prefer) = der(s) "Velocity";
    Units.Acceleration a = der(v) "Acceleration";
  equation
    m*a = flange.f;
  end Mass;

  model Fixed "The ground"
    Flange flange;
  equation
    flange.s = 0;
  end Fixed;

  model Force "Pushes a flange along the axis"
    input Units.Force f "Force applied";
    Flange flange;
  equation
    flange.f = -f;
  end Force;

  model Position "Imposes a flange's position"
    input Units.Length s "Position imposed";
    Flange flange;
  equation
    flange.s = s;
  end Position;

  model Motion "Imposes a flange's position and its derivatives, which must agree with each other"
    input Units.Length s "Position imposed";
    input Units.Velocity v "Velocity imposed";
    input Units.Acceleration a = 0 "Acceleration imposed";
    Flange flange;
  protected
    // The annotations tell the compiler that v and a are the derivatives, so that it never differentiates an input.
    function position
      input Real motion[3], t;
      output Real s;
    algorithm
      s := motion[1];
      annotation(derivative(noDerivative = motion) = velocity, InlineAfterIndexReduction = true);
    end position;

    function velocity
      input Real motion[3], t, dt;
      output Real v;
    algorithm
      v := motion[2];
      annotation(derivative(noDerivative = motion, order = 2) = acceleration, InlineAfterIndexReduction = true);
    end velocity;

    function acceleration
      input Real motion[3], t, dt, ddt;
      output Real a;
    algorithm
      a := motion[3];
      annotation(Inline = true);
    end acceleration;
  equation
    flange.s = position({s, v, a}, time);
  end Motion;
end Translational;
