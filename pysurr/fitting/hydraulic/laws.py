"""For each law: the trials that it learns from, and where its coefficients are searched."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cosim.fmu.description import Unit
from pysurr.fitting.hydraulic.rig import Rig, Trial
from pysurr.surrogates.definition import Port, Surrogate, family

ORIGINAL_PARAMETERS = "original's parameters"
"""In a law's provenance."""


@dataclass(frozen=True)
class Search:
    """One coefficient is `guess·exp(spread·z)`, or `guess + spread·z` if it is linear, for z of order one."""

    guess: float
    spread: float
    low: float = -math.inf
    high: float = math.inf
    linear: bool = False

    def value(self, z: np.ndarray) -> np.ndarray:
        return self.guess + self.spread * z if self.linear else self.guess * np.exp(self.spread * z)

    @property
    def bounds(self) -> tuple[float, float]:
        """Of z."""
        ends = np.array([self.low, self.high])
        with np.errstate(divide="ignore"):
            offsets = ends - self.guess if self.linear else np.log(np.maximum(ends / self.guess, 0))
        low, high = np.clip(np.sort(offsets) / self.spread, -20, 20)
        return float(low), float(high)


@dataclass(frozen=True)
class Law:
    trials: Callable[[Rig, np.random.Generator, float | None], list[Trial]]
    searches: Callable[[Rig, float], dict[str, Search]]
    """Given the law's step, within which nothing may relax."""
    step: float
    """By default."""
    extension: Callable[[dict[str, float], float], dict[str, Search]] | None = None
    """Given the coefficients found and the step: further ones, which are tried if the law falls short without."""


def _duration(rig: Rig, seconds: float, periods: float, most_rows: int) -> float:
    return min(max(seconds, periods * 2 * math.pi / rig.frequency), most_rows * rig.step)


def _hydraulic_trials(rig: Rig, random: np.random.Generator, duration: float | None) -> list[Trial]:
    """At the machine's own pose and load, then all along the stroke with loads on either side of that one."""
    force, original = rig.load.static_force, rig.original
    lighter, heavier = (force + 0.35 * (stall - force) for stall in rig.stall)
    near, middle, far = original.ends[0] + original.stroke * np.array([0.15, 0.5, 0.85])
    starts = [
        (rig.load.length, force),
        (near, heavier),
        (far, lighter),
        (middle, heavier),
        (near, lighter),
        (far, force),
    ]
    duration = duration or _duration(rig, 1.2, 8, 3000)
    return [rig.trial(random, length, load, duration) for length, load in starts]


def _hydraulic_searches(rig: Rig, step: float) -> dict[str, Search]:
    pull, push = -rig.stall[0], rig.stall[1]
    pull, push = (max(each, 0.05 * (push + pull)) for each in (pull, push))
    stroke, most_damping = rig.original.stroke, rig.load.mass / step / 2
    modulus = rig.stiffness * 0.65 * stroke / (push + pull)
    # Sliding friction and viscous friction may each be half as steep as the step allows.
    most_sliding = 0.1 * push
    return {
        "lag": Search(max(0.01, step), 0.7, low=step),
        "overlap": Search(0, 0.03, 0, 0.5, linear=True),
        "saturation": Search(1, 0.05, 0.1, 1, linear=True),
        "push": Search(push, 0.05),
        "pull": Search(pull, 0.05),
        "offset": Search(0, 0.01 * push, linear=True),
        "piston_speed": Search(rig.speed * math.sqrt(pull / push), 0.3),
        "rod_speed": Search(rig.speed * math.sqrt(push / pull), 0.3),
        "piston_modulus": Search(modulus * push, 0.15),
        "rod_modulus": Search(modulus * pull, 0.15),
        "hardening": Search(0, 0.1, 0, 2, linear=True),
        "piston_dead_length": Search(0.15 * stroke, 0.4, low=0.002 * stroke),
        "rod_dead_length": Search(0.15 * stroke, 0.4, low=0.002 * stroke),
        "preload": Search(0.3, 0.2, 0, 1, linear=True),
        "viscous": Search(0, 0.3 * rig.constants["damper"], 0, most_damping, linear=True),
        "coulomb": Search(0, 0.005 * push, 0, most_sliding, linear=True),
        "creep": Search(0.02 * rig.speed, 0.7, high=0.3 * rig.speed),
    }


def _second_order_spool(found: dict[str, float], step: float) -> dict[str, Search]:
    return {"inner_lag": Search(max(found["lag"] / 3, step), 0.5, low=step)}


def _affine_trials(rig: Rig, random: np.random.Generator, duration: float | None) -> list[Trial]:
    """This law knows one load only, so all trials start as the machine does."""
    load, duration = rig.load, duration or _duration(rig, 12, 60, 24_000)
    return [rig.trial(random, load.length, load.static_force, duration, sweep) for sweep in (1, -1, 1, -1)]


def _affine_searches(rig: Rig, step: float) -> dict[str, Search]:
    """The damping is kept near the most that the step allows. Less of it can mimic the ringing on the rig a little
    better, but lets every load in the machine that the rig lacks drag the actuator along."""
    most_damping = rig.load.mass / step
    return {
        "lag": Search(max(0.01, step), 0.7, low=step),
        "a1_extend": Search(most_damping * rig.speeds[1], 0.5),
        "a1_retract": Search(most_damping * rig.speeds[0], 0.5),
        "a2": Search(rig.load.force_slope, 0.01 * most_damping, linear=True),
        "a3": Search(-0.9 * most_damping, 0.1, -most_damping, -0.8 * most_damping),
    }


LAWS = {
    "hydraulic": Law(_hydraulic_trials, _hydraulic_searches, 1e-3, _second_order_spool),
    "affine": Law(_affine_trials, _affine_searches, 2.5e-4),
}


def coefficients_of(law: Surrogate) -> tuple[Port, ...]:
    """The parameters, without the start force of a law that has no input for it."""
    return (law.inputs + law.parameters)[4:]


def tamed(coefficients: dict[str, np.ndarray], rig: Rig, step: float) -> dict[str, np.ndarray]:
    """With sliding friction building up gently enough for the step."""
    if "creep" not in coefficients:
        return coefficients
    gentlest = 2 * coefficients["coulomb"] * step / rig.load.mass
    return coefficients | {"creep": np.maximum(coefficients["creep"], gentlest)}


def law_surrogate(name: str, rig: Rig, step: float, coefficients: dict[str, float]) -> Surrogate:
    """With the original's ports, and the coefficients as parameters."""
    original = rig.original
    inputs = (original.command, original.length, original.speed, *filter(None, [original.start_force]))
    parameters = [
        Port(coefficient, Unit(unit), description, float(coefficients[coefficient]))
        for coefficient, (unit, description) in family(name).COEFFICIENTS.items()
        if coefficient in coefficients
    ]
    if not original.start_force:
        start = float(original.thrust(rig.load.length, 0, 1e-3)[0])
        parameters.insert(0, Port("F0", Unit("N"), "The thrust to start with", start))
    spool_speed = [1 / coefficients["lag"]] if "inner_lag" in coefficients else []
    nominals = (1.0, 0.5, 0.5, *spool_speed) if name == "hydraulic" else (1.0, max(map(abs, rig.stall)))
    return Surrogate(
        family=name,
        name=f"{original.name}_surrogate",
        description=f"The {name} law for {original.name}",
        arrays={
            "si": np.array([1 / original.full_command, *map(original.si, ("length", "speed", "start_force"))]),
            "neutral": np.array(original.command.start),
            "ends": original.ends,
            "newtons": np.array(original.si("force")),
            "fastest": np.array(1 / step),
        },
        inputs=inputs,
        parameters=tuple(parameters),
        outputs=(original.force,),
        envelope={original.command.name: original.command_range, original.length.name: original.length_range},
        state_nominals=nominals,
        step=step,
        continuous=True,
    )
