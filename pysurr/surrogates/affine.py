"""The universal hydraulic surrogate of Khadim et al.: a thrust that is affine in the spool, the length and its rate.

    F = F0 + a1·U + a2·(s - s0) + a3·ds        lag·dU/dt = command - U

`a1` has one value for each direction of the valve. The states are U, from -1 to 1, and the constant F0 - a2·s0.
The knowns and `m` are those of the `hydraulic` family.
"""

from types import SimpleNamespace
from typing import Any

COEFFICIENTS = {
    "lag": ("s", "Time constant of the spool"),
    "a1_extend": ("N", "Thrust gained with the valve fully open to extend"),
    "a1_retract": ("N", "Thrust lost with the valve fully open to retract"),
    "a2": ("N/m", "Thrust for each metre of extension"),
    "a3": ("N.s/m", "Thrust for each metre per second of extension"),
}


def _knowns(xp: Any, m: Any, u: Any, p: Any) -> SimpleNamespace:
    rows = xp.vstack([u, p])
    command = (rows[0:1, :] - m.neutral) * m.si[0:1, :]
    signals = {name: rows[at : at + 1, :] * m.si[at : at + 1, :] for at, name in enumerate(("s", "ds", "F0"), 1)}
    coefficients = {name: rows[at : at + 1, :] for at, name in enumerate(COEFFICIENTS, 4)}
    return SimpleNamespace(command=command, **signals, **coefficients)


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    k = _knowns(xp, m, u, p)
    return xp.vstack([xp.zeros_like(k.s), k.F0 - k.a2 * k.s])


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    k = _knowns(xp, m, u, p)
    spool = (xp.clip(k.command, -1.0, 1.0) - x[0:1, :]) / k.lag
    return xp.vstack([spool, xp.zeros_like(spool)])


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    k = _knowns(xp, m, u, p)
    valve = k.a1_extend * xp.maximum(x[0:1, :], 0.0) + k.a1_retract * xp.minimum(x[0:1, :], 0.0)
    return (x[1:2, :] + valve + k.a2 * k.s + k.a3 * k.ds) / m.newtons
