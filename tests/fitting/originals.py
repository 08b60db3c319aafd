"""Small FMUs with known equations, to be fitted as black boxes."""

import numpy as np

from cosim.fmu.description import Unit
from pysurr.exporters.export import export
from pysurr.surrogates.definition import Port, Surrogate
from tests.modelica.support import built

FORCE = Port("f", Unit("N"), "Force", minimum=-10, maximum=10)
POSITION = Port("x", Unit("m"), "Position")


def linear_fmu(path, system, inputs=(FORCE,), outputs=(POSITION,), parameters=(), **arrays):
    a, b, c, d = (np.array(each, dtype=float) for each in system)
    zeros = {"c": np.zeros(len(a)), "d": np.zeros(len(c)), "x0": np.zeros(len(a))}
    definition = Surrogate(
        family="linear",
        arrays={"A": a, "B": b, "C": c, "D": d} | zeros | arrays,
        inputs=inputs,
        outputs=outputs,
        parameters=parameters,
        step=1e-3,
        continuous=True,
    )
    return export(definition, path, platforms=["host"])


def oscillator(path, omega=20.0, zeta=0.2, **options):
    """Of static gain 1."""
    return linear_fmu(path, ([[0, 1], [-(omega**2), -2 * zeta * omega]], [[0], [omega**2]], [[1, 0]], [[0]]), **options)


def cart():
    """Rolls at a speed that saturates with its command, and fails at the end of its rail."""
    return built("""
model Cart
  input Real command(min = -2, max = 2, start = 0);
  output Real position(unit = "m", start = 0, fixed = true);
  output Real speed(start = 0, fixed = true);
  parameter Real gain = 1;
  parameter Real rail = 1e9;
equation
  0.2*der(speed) = gain*tanh(command) - speed;
  der(position) = speed;
  assert(abs(position) < rail, "The cart left its rail");
end Cart;
""")
