package Plant
  model Rig "A chain of lags"
    parameter Integer cells = 3;
    input Real u(start = 0);
    output Real y = cell[cells].y;
    Parts.Lag cell[cells];
  equation
    cell[1].u = u;
    cell[2:cells].u = cell[1:cells - 1].y;
  end Rig;
end Plant;
