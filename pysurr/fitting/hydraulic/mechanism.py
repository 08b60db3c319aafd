"""Measures what an actuator feels of a mechanism FMU that starts at rest, by pushing it a little."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.describe import describe
from cosim.fmu.description import Description, Variable
from cosim.hil.devices import refuse_adapters
from cosim.master.run import run
from cosim.system.system import System, Value
from pysurr.fitting.hydraulic.original import in_si, si_factor

_NUDGE, _GLIDE = 0.01, 0.2
"""Seconds of pushing: for accelerations at the start pose, and for how they change along the way."""
_ROUNDS = 3


@dataclass(frozen=True)
class Load:
    """At the start pose, in SI units."""

    length: float
    static_force: float
    """The thrust that holds the pose."""
    mass: float
    """Thrust over acceleration, with the other actuators' thrusts unchanged."""
    force_slope: float
    """How the static force grows with the length, with the other actuators standing still."""


def loads(
    fmu: Path, values: Mapping[str, Value] | None = None, axes: Mapping[str, str] | None = None
) -> dict[str, Load]:
    """By force input. `axes` pairs each with its length output; by default units and names decide."""
    refuse_adapters([fmu])
    description = describe(fmu)
    pairs = _axes(description, axes or {})
    newtons = np.array([si_factor(force, "N") for force, _ in pairs])
    metres = np.array([si_factor(length, "m") for _, length in pairs])
    recorded = [length.name for _, length in pairs]

    def lengths(forces: np.ndarray, duration: float) -> np.ndarray:
        pushes = {force.name: float(value) for (force, _), value in zip(pairs, forces / newtons, strict=True)}
        system = System().add("", fmu, {**(values or {}), **pushes}, solver_tolerance=1e-11)
        table = run(system, start=0, stop=duration, step=duration / 200, interval=duration / 20, record=recorded)
        return table.matrix(recorded) * metres

    def series(moves: np.ndarray, duration: float) -> np.ndarray:
        """The coefficients of t² to t⁶, by axis. That of t takes up a first-order solver's error."""
        powers = np.array([1, 2, 3, 4, 6])
        terms = np.linspace(0, 1, len(moves))[:, None] ** powers
        return (np.linalg.lstsq(terms, moves - moves[0])[0] / duration ** powers[:, None])[1:]

    def acceleration(forces: np.ndarray) -> np.ndarray:
        return 2 * series(lengths(forces, _NUDGE), _NUDGE)[0]

    static, probes = np.zeros(len(pairs)), np.full(len(pairs), 100.0)
    for _ in range(_ROUNDS):
        drift = acceleration(static)
        mobility = np.array([acceleration(static + push) - drift for push in np.diag(probes)]).T / probes
        if not (np.diag(mobility) > 0).all() or np.linalg.cond(mobility) > 1e9:
            raise InputError(
                f"In {fmu.name}, the forces do not each extend a length of their own ({_listed(pairs)}). Pair them "
                "under [rig.axes], or give mass, static_force and force_slope under [rig]."
            )
        static, probes = static - np.linalg.solve(mobility, drift), 1 / np.diag(mobility)

    inertia, start, found = np.linalg.inv(mobility), lengths(static, _NUDGE)[0], {}
    for at, (force, _) in enumerate(pairs):
        # This axis alone sets off at a = 0.05 m/s², so the lengths go as a·t²/2 - mobility·slope·a·t⁴/24.
        push = 0.05 * inertia[:, at]
        quartic = series(lengths(static + push, _GLIDE) - lengths(static - push, _GLIDE), _GLIDE)[2] / 2
        slope = -24 / 0.05 * inertia[at] @ quartic
        found[force.name] = Load(*map(float, (start[at], static[at], 1 / mobility[at, at], slope)))
    return found


def _axes(description: Description, given: Mapping[str, str]) -> list[tuple[Variable, Variable]]:
    where = description.path.name
    inputs, outputs = ({each.name: each for each in description.with_causality(kind)} for kind in ("input", "output"))
    for kind, known, listed in (("input", inputs, given.keys()), ("output", outputs, given.values())):
        for name in listed:
            if name not in known:
                raise unknown_name(kind, name, known, where)
    if given:
        return [(inputs[force], outputs[length]) for force, length in given.items()]
    forces = [each for each in inputs.values() if in_si(each, "N")]
    lengths = [each for each in outputs.values() if in_si(each, "m")]
    if not forces or len(forces) != len(lengths):
        raise InputError(
            f"{where} has {len(forces)} inputs in newtons and {len(lengths)} outputs in metres. Give the mechanism "
            'without its actuators, and pair each force with its length in a recipe: FORCE = "LENGTH" under [rig.axes].'
        )
    return [
        (force, max(lengths, key=lambda length: SequenceMatcher(None, force.name, length.name).ratio()))
        for force in forces
    ]


def _listed(pairs: list[tuple[Variable, Variable]]) -> str:
    return ", ".join(f"{force.name} with {length.name}" for force, length in pairs)
