"""The one-dimensional rig: an actuator that pushes a mass against a load, a spring and a damper."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import Any

import casadi
import numpy as np

from cosim.errors import InputError, RunError, unknown_name
from cosim.files import cached
from cosim.master.run import run
from cosim.signals.table import Table
from cosim.system.system import Connection, System
from pysurr.exporters.export import export
from pysurr.fitting.hydraulic.graph import graph_settings
from pysurr.fitting.hydraulic.mechanism import Load, loads
from pysurr.fitting.hydraulic.original import Original
from pysurr.fitting.hydraulic.recipe import RigRecipe
from pysurr.surrogates import storage
from pysurr.surrogates.definition import Port, Surrogate

_DAMPING_RATIO = 0.05
_DEFAULT_FREQUENCY = 2 * math.pi * 10
_TURN_PER_ROW, _TURN_PER_EXCHANGE = 0.3, 0.03
"""Radians of the rig's fastest ringing between two recorded rows, and between two exchanges of the co-simulation."""


def acceleration(thrust: Any, load: Any, travel: Any, speed: Any, mass: Any, spring: Any, damper: Any) -> Any:
    return (thrust - load - spring * travel - damper * speed) / mass


@dataclass(frozen=True, eq=False)
class Trial:
    """One run from rest. The opening and the load of each row hold until the next."""

    length: float
    start_force: float
    openings: np.ndarray
    loads: np.ndarray


@dataclass(frozen=True, eq=False)
class Rig:
    original: Original
    load: Load
    sized_by: str
    stiffness: float
    """The actuator's, at the start length with the valve shut."""
    stall: tuple[float, float]
    """The thrusts at which it stalls, retracting and extending."""
    speeds: tuple[float, float]
    """Roughly, under the static force with the valve fully open: retracting and extending."""
    law_step: float

    @property
    def speed(self) -> float:
        return max(self.speeds)

    @property
    def step(self) -> float:
        """Between two recorded rows."""
        return float(f"{min(2 * self.law_step, _TURN_PER_ROW / self.frequency):.2g}")

    @property
    def frequency(self) -> float:
        return math.sqrt(self.stiffness / self.load.mass)

    @property
    def constants(self) -> dict[str, float]:
        damper = 2 * _DAMPING_RATIO * self.load.mass * self.frequency
        return {"mass": self.load.mass, "spring": self.load.force_slope, "damper": damper}

    def system(self, trial: Trial, substitute: Path | None = None) -> System:
        """Records the mass's travel and speed, driven by the original or by a substitute with its ports."""
        original = self.original
        system = original.system(trial.length, trial.start_force, substitute)
        for port in (original.command, original.length, original.speed):
            del system.values[f"actuator.{port.name}"]
        system.add("rig", _rig_fmu(), self.constants)
        metres, per_second = 1 / original.si("length"), 1 / original.si("speed")
        system.connections += [
            Connection("rig.travel", f"actuator.{original.length.name}", metres, metres * trial.length, False),
            Connection("rig.speed", f"actuator.{original.speed.name}", per_second, 0, False),
            Connection(f"actuator.{original.force.name}", "rig.thrust", original.si("force"), 0, False),
        ]
        time = self.step * np.arange(len(trial.openings) + 1)
        held = {f"actuator.{original.command.name}": original.commands(trial.openings), "rig.load": trial.loads}
        system.feed(Table(np.repeat(time, 2)[1:-1], {name: np.repeat(rows, 2) for name, rows in held.items()}))
        # A law may relax within its own step, and an explicit coupling must follow that.
        exchanges = math.ceil(self.step / min(self.law_step / 2, _TURN_PER_EXCHANGE / self.frequency))
        return system.configure(
            start=0.0,
            stop=time[-2],
            step=self.step / exchanges,
            interval=self.step,
            record=["rig.travel", "rig.speed"],
            scheme="gauss-seidel",
            extrapolation="linear",
            parallel=False,
            divergence_check=False,
        )

    def motion(self, trial: Trial) -> np.ndarray:
        """The original's travel and speed by row, up to where it comes close to an end of the stroke."""
        rows = run(self.system(trial)).matrix(["rig.travel", "rig.speed"])
        share = (trial.length + rows[:, 0] - self.original.ends[0]) / self.original.stroke
        inside = np.abs(share - 0.5) < max(0.49, abs(share[0] - 0.5) + 1e-3)
        return rows if inside.all() else rows[: np.argmin(inside)]

    def trial(self, random: np.random.Generator, length: float, load: float, duration: float, sweep: int = 0) -> Trial:
        """Quick changes and holds, well inside the stroke. They wander near the start, unless `sweep` gives a
        direction in which to set off for one end of the stroke, and from there for the other."""
        original = self.original
        low, high = original.ends + np.array([0.08, -0.08]) * original.stroke - length
        if not sweep:
            low, high = max(low, -0.2 * original.stroke), min(high, 0.2 * original.stroke)
        openings: list[float] = []
        travel, rows = 0.0, round(duration / self.step)
        direction = sweep or random.choice([-1.0, 1.0])
        while len(openings) < rows:
            hold = min(random.uniform(0.07, 0.16) * duration / (2 if sweep else 1), (high - low) / 2 / self.speed)
            level = random.choice([0.0, 1.0, random.uniform(0.05, 1)], p=[0.25, 0.2, 0.55] if openings else [0, 0, 1])
            direction *= 1 if sweep else random.choice([-1, 1], p=[0.4, 0.6])
            if not low < travel + direction * level * self.speeds[int(direction > 0)] * hold < high:
                direction = math.copysign(1, (low + high) / 2 - travel)
            travel += direction * level * self.speeds[int(direction > 0)] * hold
            openings += [direction * level] * max(1, round(hold / self.step))
        # The mass is spared jolts that would take over half the force to spare, and might open a relief valve.
        spare = min(load - self.stall[0], self.stall[1] - load)
        most = self.step * spare / 4 / self.load.mass / self.speed
        eased = accumulate(openings[:rows], lambda last, aim: min(max(aim, last - most), last + most), initial=0.0)
        return self.driven(length, load, np.array(list(eased))[1:])

    def driven(self, length: float, load: float, openings: np.ndarray) -> Trial:
        """An actuator that cannot be told what thrust to start with is led from its own to the load."""
        start = load if self.original.start_force else float(self.original.thrust(length, load, 1e-3)[0])
        ramp = np.minimum(np.arange(len(openings)) / (0.1 * len(openings)), 1)
        return Trial(length, start, openings, start + (load - start) * ramp)


def sized_rig(original: Original, wanted: RigRecipe, law_step: float) -> Rig:
    """The user's figures go first, then the mechanism's. What both leave open is chosen to suit the actuator."""
    length = original.length.start * original.si("length")
    figures = {"length": length, "force_slope": 0.0}
    sized_by = "the actuator alone"
    if wanted.mechanism:
        figures = vars(_load_on(original, wanted)).copy()
        sized_by = wanted.mechanism.name
    if given := wanted.model_dump(include=set(Load.__dataclass_fields__), exclude_none=True):
        figures |= given
        sized_by = f"{sized_by} and the given figures" if wanted.mechanism else "the given figures"
    length, (low, high) = figures["length"], original.ends
    if not low <= length <= high:
        raise InputError(
            f"The start length of {length:g} m, from {sized_by}, is outside the stroke of {low:g} to {high:g} m. "
            f"Check the range of '{original.length.name}', and that the actuator belongs to this machine."
        )
    own = original.start_force.start * original.si("start_force") if original.start_force else None
    force = figures.setdefault("static_force", float(original.thrust(length, 0, 1e-3)[0]) if own is None else own)

    # Probed in mid-stroke, where no end stop is in the way.
    middle = (low + high) / 2
    (first, first_rate), (second, second_rate) = (original.stall(middle, force, opening) for opening in (-1, 1))
    stiffness = original.stiffness(middle, force)
    if first == second or not stiffness > 0:
        raise RunError(
            f"{original.name} does not act like a cylinder on a valve: '{original.force.name}' should follow "
            f"'{original.command.name}' and fall as '{original.length.name}' grows. Check which port is which."
        )
    stall = min(first, second), max(first, second)
    if not stall[0] < force < stall[1]:
        raise InputError(
            f"{original.name} stalls at {stall[0]:.4g} and {stall[1]:.4g} N, so it cannot move the static force of "
            f"{force:.4g} N. Check that force, the supply pressure and the units."
        )
    figures.setdefault("mass", stiffness / _DEFAULT_FREQUENCY**2)
    rough = max(first_rate, second_rate) / stiffness
    rig = Rig(
        original=replace(original, polarity=math.copysign(1, second - first)),
        load=Load(**figures),
        sized_by=sized_by,
        stiffness=stiffness,
        stall=stall,
        speeds=(rough, rough),
        law_step=law_step,
    )
    return replace(rig, speeds=(_pilot_speed(rig, -1), _pilot_speed(rig, 1)))


def _pilot_speed(rig: Rig, direction: int) -> float:
    """From the second half of a move that opens the valve gently, then holds it half open."""
    duration = min(max(0.6, 30 / rig.frequency), 0.5 * rig.original.stroke / rig.speed)
    rows = max(20, min(round(duration / rig.step), 5000))
    openings = direction * np.minimum(1.5 * np.arange(rows) / rows, 0.5)
    speed = rig.motion(rig.driven(float(rig.original.ends.mean()), rig.load.static_force, openings))[:, 1]
    return max(2 * direction * float(speed[len(speed) // 2 :].mean()), rig.speed / 10)


def _load_on(original: Original, wanted: RigRecipe) -> Load:
    assert wanted.mechanism
    found = loads(wanted.mechanism, wanted.values, wanted.axes)
    if wanted.axis:
        if wanted.axis not in found:
            raise unknown_name("force input", wanted.axis, found, wanted.mechanism.name)
        return found[wanted.axis]
    low, high = original.ends
    fitting = [load for load in found.values() if low <= load.length <= high or len(found) == 1]
    if len(fitting) != 1:
        raise InputError(
            f"Cannot tell from the lengths which force of {wanted.mechanism.name} comes from {original.name}. "
            f'Choose one of {", ".join(found)} in a recipe, as axis = "NAME" under [rig].'
        )
    return fitting[0]


@cache
def _rig_surrogate() -> Surrogate:
    x, knowns = casadi.SX.sym("x", 2), casadi.SX.sym("knowns", 5)
    thrust, load, *constants = casadi.vertsplit(knowns)
    evolve = casadi.vertcat(x[1], acceleration(thrust, load, x[0], x[1], *constants))
    return Surrogate(
        family="graph",
        name="rig",
        arrays={},
        settings=graph_settings(x, knowns, start=casadi.SX.zeros(2), evolve=evolve, outputs=x),
        inputs=(Port("thrust"), Port("load")),
        parameters=(Port("mass", start=1), Port("spring"), Port("damper")),
        outputs=(Port("travel"), Port("speed")),
        step=1e-3,
        continuous=True,
        state_nominals=(0.1, 0.1),
    )


def _rig_fmu() -> Path:
    key = hashlib.sha256(storage.files(_rig_surrogate())[storage.DEFINITION] + version("pysurr").encode())
    name = f"{key.hexdigest()[:24]}.fmu"
    return cached("rigs", name, lambda draft: export(_rig_surrogate(), draft, platforms=["host"]))
