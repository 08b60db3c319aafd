within PySurr;
package Structures "Plane finite-element structures with small displacements"
  connector Node "A node's translation"
    Units.Length u[2] "Displacement along x and y";
    flow Units.Force f[2] "Force on the component";
  end Node;

  type Kind = enumeration(
    Frame "Stretches and bends",
    Beam "Only bends; lies along x",
    Rod "Only stretches; pinned at both ends");

  record Element "A straight prismatic member between two nodes"
    parameter Kind kind = Kind.Frame "What it resists" annotation(Evaluate = true);
    parameter Integer a "First node" annotation(Evaluate = true);
    parameter Integer b "Second node" annotation(Evaluate = true);
    parameter Boolean hinged = false "Its first end turns freely on node a" annotation(Evaluate = true);
    parameter Units.Area A "Cross-section";
    parameter Units.SecondMomentOfArea I = 0 "Second moment of area";
    parameter Units.Modulus E "Young's modulus";
    parameter Units.Density rho "Density";
  end Element;

  model Load "A force on a node"
    input Units.Force f[2] "Force along x and y";
    Node node;
  equation
    node.f = -f;
  end Load;

  model Displacement "Imposes a node's displacement"
    input Units.Length u[2] "Displacement along x and y";
    Node node;
  equation
    node.u = u;
  end Displacement;

  model Strut "The line between two nodes, as an axis for translational components"
    parameter Units.Length span[2] "From node a to node b";
    Node a, b;
    Translational.Flange base "At a";
    Translational.Flange tip "At b";
  protected
    parameter Units.Ratio axis[2] = span/sqrt(span*span) "Unit vector from a to b";
  equation
    base.s = axis*a.u;
    tip.s = axis*b.u;
    a.f = -axis*base.f;
    b.f = -axis*tip.f;
  end Strut;
end Structures;
