within PySurr.Structures;
model Building "Floors of equal mass that sway over moving ground, with one damping ratio for all modes"
  input Units.Acceleration ag "Acceleration of the ground";
  parameter Units.Stiffness K[:, :] "Stiffness matrix of the floors' sway";
  parameter Units.Mass m "Mass of each floor";
  parameter Units.Ratio zeta "Damping ratio of each mode";
  parameter Units.Mass removed[n] = zeros(n) "The part of each floor's mass whose inertia acts through its flange";

  Translational.Flange floor[n] "Moves with each floor, seen from the ground";
  Units.Length x[n](each start = 0, each fixed = true, each nominal = 1e-3, each stateSelect = StateSelect.always)
    "Displacements from the ground";
  Units.Velocity v[n](each start = 0, each fixed = true, each nominal = 1e-2, each stateSelect = StateSelect.always)
    "Their rates";
protected
  constant Integer n = size(K, 1);
  parameter Units.Damping C[n, n](each fixed = false) "Damping matrix";

  function squareRoot "Of a symmetric positive definite matrix, by the coupled Newton-Schulz iteration"
    input Real A[:, :];
    output Real root[size(A, 1), size(A, 1)];
  protected
    Real scale = sqrt(sum(A .* A)) "Bounds the eigenvalues, which the iteration needs below 1";
    Real inverse[size(A, 1), size(A, 1)] = identity(size(A, 1)), correction[size(A, 1), size(A, 1)];
  algorithm
    root := A/scale;
    for iteration in 1:50 loop
      correction := (3*identity(size(A, 1)) - inverse*root)/2;
      root := root*correction;
      inverse := correction*inverse;
    end for;
    root := sqrt(scale)*root;
  end squareRoot;
initial algorithm
  C := 2*zeta*squareRoot(m*K);
equation
  floor.s = x;
  der(x) = v;
  (fill(m, n) - removed) .* der(v) + C*v + K*x = floor.f - fill(m*ag, n);
end Building;
