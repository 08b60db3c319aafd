"""Finds a law's coefficients by CMA-ES, from the rig's travel and speed alone."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import casadi
import numpy as np

from cosim.process import usable_cores
from cosim.progress import Progress
from pysurr.fitting.hydraulic.laws import LAWS, Search, coefficients_of, law_surrogate, tamed
from pysurr.fitting.hydraulic.rig import Rig, Trial, acceleration
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.rollout import Rollout
from pysurr.surrogates.backends import casadi_backend
from pysurr.surrogates.definition import Surrogate, names

_MOST_STAGES, _GENERATIONS = 14, 20
_ENOUGH_GAIN = 0.02
_WORTH_EXTENDING = 0.1
"""NRMSE in percent."""
_GOOD_ENOUGH = 5e-5
"""An RMS error, in ranges, at which the rig's own co-simulation is no better."""


@dataclass(frozen=True)
class Found:
    surrogate: Surrogate
    error: float
    """NRMSE in percent over travel and speed."""
    evaluations: int


class _OnTheRig:
    """A law and the rig as one discrete model, whose state is the law's followed by the travel and the speed.

    A row of the drive holds the command, the load, the start length, the start force, and 1 where a trial begins.
    """

    def __init__(self, law: Surrogate) -> None:
        xp, equations = casadi_backend(), law.equations
        shapes = {name: array.shape for name, array in law.arrays.items()}
        shapes |= {"coefficients": (len(coefficients_of(law)), 1), "rig": (4, 1)}
        arrays = {name: casadi.SX.sym(name, *shape) for name, shape in shapes.items()}
        m, drive = SimpleNamespace(**arrays), casadi.SX.sym("drive", 5)
        command, load, length, force, begins = casadi.vertsplit(drive)
        *constants, step = casadi.vertsplit(m.rig)

        def knowns(travel: Any, speed: Any) -> tuple[Any, Any]:
            return casadi.vertcat(command, casadi.vertcat(length + travel, speed, force) / m.si[1:]), m.coefficients

        def rates(state: Any) -> Any:
            own, travel, speed = state[:-2], state[-2], state[-1]
            thrust = m.newtons * equations.outputs(xp, m, own, *knowns(travel, speed))
            motion = speed, acceleration(thrust, load, travel, speed, *constants)
            return casadi.vertcat(equations.evolve(xp, m, own, *knowns(travel, speed)), *motion)

        start = casadi.vertcat(equations.start(xp, m, *knowns(0, 0)), 0, 0)
        x = casadi.SX.sym("x", start.numel())
        now = casadi.if_else(begins, start, x)
        slopes = [rates(now)]
        for share in (0.5, 0.5, 1):
            slopes.append(rates(now + share * step * slopes[-1]))
        following = now + step / 6 * (slopes[0] + 2 * (slopes[1] + slopes[2]) + slopes[3])
        self.order, self._names = x.numel(), list(arrays)
        self._tick = casadi.Function("rig", [x, drive, *arrays.values()], [following], {"cse": True})

    def evolve(self, xp: Any, m: Any, x: Any, u: Any, drive: Any) -> Any:
        return self._tick(x, drive, *(getattr(m, name) for name in self._names))

    def outputs(self, xp: Any, m: Any, x: Any, u: Any, drive: Any) -> Any:
        return (1 - drive[4]) * x[-2:]


def evolve_law(
    name: str,
    rig: Rig,
    runs: Sequence[tuple[Trial, np.ndarray]],
    random: np.random.Generator,
    in_time: Callable[[], bool],
    progress: Progress,
) -> Found:
    step = rig.law_step
    searches, records, extension = LAWS[name].searches(rig, step), _records(rig, runs), LAWS[name].extension
    plain = _evolve(name, rig, searches, records, random, in_time, progress)
    if not extension or plain.error < _WORTH_EXTENDING or not in_time():
        return plain
    found = {port.name: port.start for port in coefficients_of(plain.surrogate)}
    searches = {key: replace(search, guess=found[key]) for key, search in searches.items()} | extension(found, step)
    extended = _evolve(name, rig, searches, records, random, in_time, progress)
    better = extended if extended.error < 0.8 * plain.error else plain
    return replace(better, evaluations=plain.evaluations + extended.evaluations)


def _evolve(
    name: str,
    rig: Rig,
    searches: dict[str, Search],
    records: Records,
    random: np.random.Generator,
    in_time: Callable[[], bool],
    progress: Progress,
) -> Found:
    step = rig.law_step
    law = law_surrogate(name, rig, step, {key: search.guess for key, search in searches.items()})
    on_rig, order = _OnTheRig(law), names(coefficients_of(law))
    arrays = {"rig": np.c_[[*rig.constants.values(), rig.step]], "coefficients": np.zeros((len(searches), 1))}
    model = Model(on_rig, {}, law.arrays | arrays | {"x0": np.zeros((on_rig.order, 1))}, {})  # type: ignore[arg-type]
    rollout = Rollout(model, records)
    low, high = np.array([search.bounds for search in searches.values()]).T

    def coefficients(points: np.ndarray) -> np.ndarray:
        columns = np.clip(points, low, high).T
        values = {key: search.value(z) for (key, search), z in zip(searches.items(), columns, strict=True)}
        values = tamed(values, rig, step)
        return np.array([values[key] for key in order]).T

    def errors_of(values: np.ndarray) -> np.ndarray:
        candidate = model.with_arrays(coefficients=values[:, None])
        errors = records.errors(rollout(candidate, records, records.bounds, model.arrays["x0"].T).outputs).ravel()
        # Errors of more than the whole range all count alike, so that a diverging candidate is merely a bad one.
        return np.fmax(np.fmin(errors, errors.size**-0.5), -(errors.size**-0.5))

    with ThreadPoolExecutor(min(4, usable_cores())) as pool:

        def errors(points: np.ndarray) -> np.ndarray:
            return np.array(list(pool.map(errors_of, coefficients(points))))

        best, error, evaluations = _minimise(errors, low, high, random, in_time, progress)
    found = dict(zip(order, coefficients(best[None])[0].tolist(), strict=True))
    return Found(law_surrogate(name, rig, step, found), 100 * error, evaluations)


def _records(rig: Rig, runs: Sequence[tuple[Trial, np.ndarray]]) -> Records:
    drives = []
    for trial, motion in runs:
        starts = np.tile([trial.length, trial.start_force], (len(trial.loads), 1))
        begins = np.arange(len(trial.loads)) == 0
        drives.append(np.c_[rig.original.commands(trial.openings), trial.loads, starts, begins][: len(motion)])
    targets = np.concatenate([motion for _, motion in runs])
    emphasis = np.tile(1 / np.ptp(targets, axis=0) / np.sqrt(targets.size), (len(targets), 1))
    return Records(np.concatenate(drives), targets, emphasis, np.array([0, len(targets)]), 0, True, True)


def _minimise(
    errors: Callable[[np.ndarray], np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
    random: np.random.Generator,
    in_time: Callable[[], bool],
    progress: Progress,
) -> tuple[np.ndarray, float, int]:
    """CMA-ES in stages. Each begins with the covariance that the errors' slopes suggest, which the strategy would
    otherwise spend most of its generations learning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns if it cannot plot
        import cma

    count = len(low)
    best = np.clip(np.zeros(count), low, high)
    error, evaluations, stalled = float(np.linalg.norm(errors(best[None]))), 1, 0
    for stage in range(_MOST_STAGES):
        progress("Fitting the law by CMA-ES", stage / _MOST_STAGES)
        nudges = np.diag(np.where(best + 1e-4 < high, 1e-4, -1e-4))
        here, *nearby = errors(np.vstack([best, best + nudges]))
        slopes = (np.array(nearby) - here) / np.diag(nudges)[:, None] / error
        curvatures, directions = np.linalg.eigh(slopes @ slopes.T)
        shape = directions / np.sqrt(np.maximum(curvatures, 0) + 0.1)
        options = {"verbose": -9, "seed": np.nan, "randn": lambda *size: random.standard_normal(size)}
        strategy = cma.CMAEvolutionStrategy(np.zeros(count), 0.5 / np.sqrt(count), options)
        centre, before = best, error
        for _ in range(_GENERATIONS):
            asked = strategy.ask()
            points = centre + np.array(asked) @ shape.T
            inside = np.clip(points, low, high)
            costs = np.linalg.norm(errors(inside), axis=1)
            if costs.min() < error:
                best, error = inside[costs.argmin()], float(costs.min())
            beyond = np.sum(((points - inside) / np.linalg.norm(shape, axis=1)) ** 2, axis=1)
            strategy.tell(asked, (costs * (1 + 0.1 * beyond)).tolist())
        evaluations += count + 1 + strategy.countevals
        stalled = stalled + 1 if error > (1 - _ENOUGH_GAIN) * before else 0
        if stalled == 2 or error > (1 - _ENOUGH_GAIN / 10) * before or error < _GOOD_ENOUGH or not in_time():
            break
    return best, error, evaluations
