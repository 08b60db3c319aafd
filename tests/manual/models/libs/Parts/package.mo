package Parts
  model Lag
    Real u, y(start = 0, fixed = true);
  equation
    0.01*der(y) = u - y;
  end Lag;
end Parts;
