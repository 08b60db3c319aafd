model Tank
  output Real level(start = 1, fixed = true);
equation
  der(level) = -level;
end Tank;
