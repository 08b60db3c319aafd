model Digger "A weight on a cylinder"
  input Real u(start = 0);
  output Real height = load.s;
  replaceable PySurr.Reference.Crane.LiftCylinder boom constrainedby PySurr.Actuators.Actuator(u = u);
  PySurr.Translational.Fixed ground;
  PySurr.Translational.Mass load(m = 1000);
  PySurr.Translational.Force weight(f = -9810);
initial equation
  {load.s, load.v, load.a} = {1, 0, 0};
equation
  connect(ground.flange, boom.a);
  connect(boom.b, load.flange);
  connect(weight.flange, load.flange);
end Digger;
