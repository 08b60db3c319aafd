"""Compensates an actuator's delay by commanding the target that a polynomial predicts. Discrete in time.

The polynomial of degree `order` goes through the present target and earlier ones, `spacing` steps apart, and is
evaluated `p[0]` seconds ahead. With a spacing equal to the delay this is Horiuchi's extrapolation; with order 1 and
spacing 1 it is Chen's inverse compensation. The state is the last `order·spacing` targets, newest first.
"""

from typing import Any


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    return xp.vstack([u] * (m.order * m.spacing))


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    return xp.vstack([u, x[: m.order * m.spacing - 1, :]])


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    ahead = p / (m.spacing * m.step)
    differences = [u, *(x[tap - 1 : tap, :] for tap in range(m.spacing, m.order * m.spacing + 1, m.spacing))]
    command, weight = u, 1
    for degree in range(m.order):  # Newton's backward formula
        differences = [differences[i] - differences[i + 1] for i in range(len(differences) - 1)]
        weight = weight * (ahead + degree) / (degree + 1)
        command = command + weight * differences[0]
    return command
