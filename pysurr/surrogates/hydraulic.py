"""A valve and its cylinder as two oil springs that the valve winds up: the default law for a hydraulic actuator.

The states are the spool's opening, from -1 to 1, and how hard each side of the piston presses, from 0 at the return
pressure to 1 at the supply pressure. With the valve shut, the two springs hold any load for ever. With it open, flow
goes with the root of what pressure is left, so a load slows the cylinder. Nothing relaxes faster than `m.fastest`.

The knowns are the command, the length, its rate and the thrust to start with, followed by the `COEFFICIENTS`.
The last of those may be left out. With it the spool is of second order, and its speed is a fourth state.
`m.si` takes the first four to SI units and the command to an opening, measured from `m.neutral`. `m.ends` are the
lengths at the ends of the stroke, and `m.newtons` is the unit of the thrust.
"""

from types import SimpleNamespace
from typing import Any

COEFFICIENTS = {
    "lag": ("s", "Time constant of the spool"),
    "overlap": ("1", "Share of the command's range that opens nothing"),
    "saturation": ("1", "Share of the command's range at which the spool travels no further"),
    "push": ("N", "Force of the supply pressure on the piston side"),
    "pull": ("N", "Force of the supply pressure on the rod side"),
    "offset": ("N", "Thrust with both sides at the return pressure"),
    "piston_speed": ("m/s", "Speed at which the open valve fills the piston side under the whole pressure drop"),
    "rod_speed": ("m/s", "The same for the rod side"),
    "piston_modulus": ("N", "Stiffness of the piston side times the length of its oil column"),
    "rod_modulus": ("N", "The same for the rod side"),
    "hardening": ("1", "Share by which the oil is stiffer at the supply pressure than at the return pressure"),
    "piston_dead_length": ("m", "Length of the piston side's oil column when fully retracted"),
    "rod_dead_length": ("m", "Length of the rod side's oil column when fully extended"),
    "preload": ("1", "Share of the supply pressure on the rod side at the start"),
    "viscous": ("N.s/m", "Viscous friction"),
    "coulomb": ("N", "Sliding friction"),
    "creep": ("m/s", "Speed over which sliding friction builds up"),
    "inner_lag": ("s", "Time constant of the spool's speed"),
}
_VACUUM = -0.01
"""Oil cannot pull. The return pressure is taken as a hundredth of the supply's."""
_CUSHION = 0.002
"""The share of the stroke past each end over which the flow towards that end is cut off."""


def _knowns(xp: Any, m: Any, u: Any, p: Any) -> SimpleNamespace:
    rows = xp.vstack([u, p])
    command = (rows[0:1, :] - m.neutral) * m.si[0:1, :]
    signals = {name: rows[at : at + 1, :] * m.si[at : at + 1, :] for at, name in enumerate(("s", "ds", "F0"), 1)}
    coefficients = {name: rows[at : at + 1, :] for at, name in enumerate(COEFFICIENTS, 4) if at < rows.shape[0]}
    return SimpleNamespace(command=command, **signals, **coefficients)


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    k = _knowns(xp, m, u, p)
    rod = xp.maximum(k.preload, (k.offset - k.F0) / k.pull)
    piston, shut = (k.F0 - k.offset + rod * k.pull) / k.push, xp.zeros_like(rod)
    return xp.vstack([shut, piston, rod, shut] if hasattr(k, "inner_lag") else [shut, piston, rod])


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    k = _knowns(xp, m, u, p)
    spool, piston, rod = x[0:1, :], xp.maximum(x[1:2, :], _VACUUM), xp.maximum(x[2:3, :], _VACUUM)
    stroke = m.ends[1:2, :] - m.ends[0:1, :]
    out, left = k.s - m.ends[0:1, :], m.ends[1:2, :] - k.s
    extends = xp.maximum(xp.sign(spool), 0.0)
    room = xp.clip(1 + (out + extends * (left - out)) * (1 / (_CUSHION * stroke)), 0.0, 1.0)
    opening = room * xp.maximum(xp.abs(spool) - k.overlap, 0.0)

    def rate(drop: Any, speed: Any, stiffness: Any, growth: Any) -> Any:
        """The root of the drop turns linear where it would be steeper than the fastest rate allowed."""
        pace = stiffness * speed * opening
        return pace * drop / xp.maximum(xp.sqrt(xp.abs(drop) + 1e-12), pace * (1 / m.fastest)) - stiffness * growth

    piston_stiffness = k.piston_modulus / (k.push * (xp.maximum(out, 0.0) + k.piston_dead_length))
    rod_stiffness = k.rod_modulus / (k.pull * (xp.maximum(left, 0.0) + k.rod_dead_length))
    sides = [
        rate(extends - piston, k.piston_speed, piston_stiffness * (1 + k.hardening * piston), k.ds),
        rate(1 - extends - rod, k.rod_speed, rod_stiffness * (1 + k.hardening * rod), -k.ds),
    ]
    spool_speed = (xp.clip(k.command, -k.saturation, k.saturation) - spool) / k.lag
    if hasattr(k, "inner_lag"):
        return xp.vstack([x[3:4, :], *sides, (spool_speed - x[3:4, :]) / k.inner_lag])
    return xp.vstack([spool_speed, *sides])


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    k = _knowns(xp, m, u, p)
    oil = k.offset + k.push * xp.maximum(x[1:2, :], _VACUUM) - k.pull * xp.maximum(x[2:3, :], _VACUUM)
    friction = k.ds * (k.viscous + k.coulomb / xp.sqrt(k.ds**2 + k.creep**2))
    return (oil - friction) / m.newtons
