"""A hydraulic machine of the universal-surrogate paper: its manoeuvres, and how closely a surrogate follows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cosim import RunError, RunFailed, Table, run
from pysurr.validation.metrics import nrmse

STEP = 1e-3
PAYLOAD = 200.0
FRICTIONLESS = {"friction": 0.0}
_SETTLING = 0.1
"""Seconds after a valve is shut before its hold counts."""


@dataclass(frozen=True)
class Axis:
    component: str
    """The actuator in the Modelica machine."""
    model: str
    """The reference model that is this actuator alone."""
    command: str
    angle: str
    rate: str
    ends: tuple[float, float]
    """The actuator's shortest and longest length."""
    published: tuple[float, float]
    """The paper's errors in the angle and the rate, in percent."""


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    text: str
    examples: str
    axes: tuple[Axis, ...]
    manoeuvre: Table
    links: tuple[tuple[str, ...], ...]
    """For the animation: chains of the machine's points that are rigidly joined."""
    cylinders: tuple[tuple[str, str], ...]
    published_speed_up: float

    @property
    def angles(self) -> list[str]:
        return [axis.angle for axis in self.axes]

    @property
    def rates(self) -> list[str]:
        return [axis.rate for axis in self.axes]

    @property
    def forces(self) -> list[str]:
        return [f"{axis.component}.F" for axis in self.axes]


def commands(**corners: Sequence[tuple[float, float]]) -> Table:
    """Each input's (time, value) corners, joined by straight lines."""
    time = np.unique([at for each in corners.values() for at, _ in each]).astype(float)
    return Table(time, {name: np.interp(time, *np.array(each, dtype=float).T) for name, each in corners.items()})


def respond(fmu: Path, manoeuvre: Table, payload: float = 0.0, record: Sequence[str] = ()) -> Table:
    values = FRICTIONLESS | {"payload": payload}
    return run(fmu, input=manoeuvre, stop=manoeuvre.time[-1], step=STEP, values=values, record=record or None)


def random_manoeuvre(study: Study, full: Path, random: np.random.Generator) -> Table:
    """Ramps of 0.1 to 0.3 s between random openings and holds, drawn until the full model keeps inside its strokes."""
    duration = study.manoeuvre.time[-1]

    def corners() -> list[tuple[float, float]]:
        found, direction = [(0.0, 0.0)], 1
        while found[-1][0] < duration - 1.5:
            level = 0.0 if found[-1][1] and random.random() < 0.4 else direction * random.uniform(2, 10)
            direction *= -1 if level and random.random() < 0.7 else 1
            reached = found[-1][0] + random.uniform(0.1, 0.3)
            found += [(reached, level), (min(reached + random.uniform(0.6, 2.2), duration - 1), level)]
        return [*found, (found[-1][0] + 0.2, 0), (duration, 0)]

    for _ in range(100):
        manoeuvre = commands(**{axis.command: corners() for axis in study.axes})
        lengths = respond(full, manoeuvre, record=[f"{axis.component}.s" for axis in study.axes])
        shares = [np.interp(lengths[f"{axis.component}.s"], axis.ends, (0, 1)) for axis in study.axes]
        if np.abs(np.array(shares) - 0.5).max() < 0.47:
            return manoeuvre
    raise RunError(f"No random manoeuvre kept the {study.name} inside its strokes. Try another seed.")


def errors(reference: Table, result: Table, names: Sequence[str]) -> dict[str, float]:
    """NRMSE in percent, at the reference's times."""
    own = np.array([np.interp(reference.time, result.time, result[name]) for name in names]).T
    return dict(zip(names, nrmse(own - reference.matrix(names), reference.matrix(names)).tolist(), strict=True))


def drift(study: Study, manoeuvre: Table, reference: Table, result: Table) -> float:
    """In degrees: the most that any angle gains on the full model's while its own valve is shut.

    Both ring, so the gain is read from a straight line through their difference.
    """
    worst = 0.0
    for axis in study.axes:
        shut = np.interp(reference.time, manoeuvre.time, manoeuvre[axis.command]) == 0
        difference = np.interp(reference.time, result.time, result[axis.angle]) - reference[axis.angle]
        for first, end in np.flatnonzero(np.diff(np.r_[False, shut, False])).reshape(-1, 2):
            rows = np.arange(first, end)[reference.time[first:end] >= reference.time[first] + _SETTLING]
            if len(rows) > 1 and (length := np.ptp(reference.time[rows])) >= 0.3:
                worst = max(worst, abs(np.polyfit(reference.time[rows], difference[rows], 1)[0]) * length)
    return float(np.degrees(worst))


def scores(study: Study, manoeuvre: Table, reference: Table, fmu: Path, payload: float = 0.0) -> Mapping[str, float]:
    """The NRMSE of each angle and rate, and the drift. All are infinite if the run fails."""
    names = study.angles + study.rates
    try:
        result = respond(fmu, manoeuvre, payload)
    except RunFailed:
        return dict.fromkeys([*names, "drift"], np.inf)
    return errors(reference, result, names) | {"drift": drift(study, manoeuvre, reference, result)}
