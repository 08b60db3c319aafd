"""Minimises the difference between a log and the FMU's free run: CMA-ES to find the valley, least squares within it."""

import warnings
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from scipy.optimize import least_squares

from cosim.errors import RunError
from cosim.fmu.batched.host import Points
from cosim.fmu.batched.model import BatchedModel
from cosim.progress import Progress
from pysurr.inverse.experiment import Experiment, Interpolation
from pysurr.validation.metrics import is_white

MAX_FREE_STATES = 12
_SEARCH_ROWS = 1000
_ROWS_TO_TELL = 100
"""Fewer do not show whether what is left is noise."""
_SEARCHES = 4
_GLANCES = 4
"""Places for each parameter."""
_LITTLE, _EXACT, _QUIETEST = 0.1, 1e-5, 1e-7
"""What is left of a signal, in its standard deviations."""
_WORST = 1e3
"""In standard deviations of the signal: what a run counts as once it fails or diverges."""
_CLEARLY = 10.0
"""A gain in log-likelihood, in independent rows, that chance does not give."""
_AS_LIKELY = 4.0


@dataclass(frozen=True)
class Box:
    """Maps places from 0 to 1 onto the parameters' ranges; by the logarithm where a range spans decades."""

    names: list[str]
    low: np.ndarray
    high: np.ndarray

    def values(self, place: np.ndarray) -> dict[str, float]:
        values = self.low + place * (self.high - self.low)
        wide = (self.low > 0) & (self.high > 20 * self.low)
        values[wide] = self.low[wide] * (self.high[wide] / self.low[wide]) ** place[wide]
        return dict(zip(self.names, np.clip(values, self.low, self.high).tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Fit:
    place: np.ndarray
    """In the box; then, if it is fitted, the start state."""
    rows: int
    interpolation: Interpolation


class OutputError:
    def __init__(self, model: BatchedModel, experiment: Experiment, box: Box, progress: Progress) -> None:
        self._model, self._experiment, self._box, self._progress = model, experiment, box, progress
        self.count, self._spread = len(box.names), experiment.spread
        self._points: dict[Interpolation, Points] = {}
        self._state_sizes = np.zeros(0)
        self._failure: RunError | None = None

    def _run(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        if fit.interpolation not in self._points:
            self._points[fit.interpolation] = self._experiment.points(interpolation=fit.interpolation)
        whole, rows = self._points[fit.interpolation], slice(fit.rows)
        points = Points(whole.time[rows], whole.pieces[rows], whole.held[rows])
        start = fit.place[self.count :] * self._state_sizes if len(fit.place) > self.count else None
        response = self._model.run(points, start, self._box.values(fit.place[: self.count]))
        return response.states, response.outputs

    def outputs(self, fit: Fit) -> np.ndarray:
        return self._run(fit)[1]

    def errors(self, fit: Fit) -> np.ndarray:
        """[row, sensor], in the signals' standard deviations; 0 where nothing was measured."""
        measured = self._experiment.measured[: fit.rows]
        try:
            errors = (self.outputs(fit) - measured) / self._spread
        except RunError as error:
            self._failure, errors = error, np.full_like(measured, _WORST)
        return np.where(np.isnan(measured), 0, np.clip(np.nan_to_num(errors, nan=_WORST), -_WORST, _WORST))

    def noise(self, errors: np.ndarray) -> np.ndarray:
        counts = np.isfinite(self._experiment.measured[: len(errors)]).sum(axis=0)
        return np.asarray(np.sqrt((errors**2).sum(axis=0) / np.maximum(counts, 1)) + _QUIETEST)

    def _cost(self, fit: Fit) -> float:
        """The negative log-likelihood of a row, with each sensor's noise unknown."""
        return float(np.log(self.noise(self.errors(fit))).sum())

    def _clearly_better(self, new: Fit, old: Fit) -> bool:
        gain = self._cost(old) - self._cost(new)
        return gain > max(0.02, (_CLEARLY + 2 * (len(new.place) - len(old.place))) / new.rows)

    def solve(self, interpolation: Interpolation | None, seed: int) -> list[Fit]:
        """The best fit, and those under other interpolations that the log cannot tell from it."""
        experiment, total = self._experiment, len(self._experiment.time)
        # The search needs only as much of the log as shows the model in motion.
        resting = [np.median(each[np.isfinite(each)][:50]) for each in experiment.measured.T]
        seen = np.nancumsum(np.abs(experiment.measured - resting), axis=0)
        moving = np.argmax(seen >= min(1, 0.5 * _SEARCH_ROWS / total) * seen[-1], axis=0).max()
        first = Fit(np.zeros(0), min(total, max(_SEARCH_ROWS, int(moving))), interpolation or "linear")
        fits = [self._evident(first, np.random.default_rng(seed)) or self._best_of_searches(first, seed)]
        if not interpolation and np.ptp(experiment.smooth_inputs, axis=0).any():
            others = get_args(Interpolation)[1 : 2 + experiment.has_distinct_times]
            fits += [self._polished(replace(fits[0], interpolation=other)) for other in others]
            costs = [fit.rows * self._cost(fit) for fit in fits]
            close = [fit for fit, cost in zip(fits, costs, strict=True) if cost < min(costs) + _AS_LIKELY]
            fits = [self._without_free_start(fit) for fit in close]
        while fits[0].rows < total:
            fits = [self._polished(replace(fit, rows=min(total, 8 * fit.rows))) for fit in fits]
        return fits

    def _evident(self, first: Fit, random: np.random.Generator) -> Fit | None:
        """Least squares from the best of a few places, if that leaves only a little noise."""
        self._progress("Searching the ranges", None)
        places = [np.full(self.count, 0.5), *random.uniform(size=(_GLANCES * self.count, self.count))]
        fit = self._polished(min((replace(first, place=place) for place in places), key=self._cost), most_steps=12)
        return self._with_free_start(self._polished(fit)) if self._leaves_only_noise(fit) else None

    def _leaves_only_noise(self, fit: Fit) -> bool:
        """A small misfit is not enough, since a faint part of the signal may be all that shows a parameter."""
        noise = self.noise(errors := self.errors(fit)).max()
        present = np.isfinite(self._experiment.measured[: fit.rows])
        left = [column[rows, None] for column, rows in zip(errors.T, present.T, strict=True)]
        return noise < _EXACT or (
            noise < _LITTLE and all(len(each) >= _ROWS_TO_TELL and is_white(each) for each in left)
        )

    def _best_of_searches(self, first: Fit, seed: int) -> Fit:
        found: list[tuple[float, Fit]] = []
        for attempt in range(_SEARCHES):
            fit = self._searched(first, attempt, np.random.default_rng([seed, attempt]))
            if self.noise(self.errors(fit)).min() >= _WORST:
                continue
            fit = self._with_free_start(self._polished(fit))
            found = sorted([*found, (self._cost(fit), fit)], key=lambda each: each[0])
            if self._leaves_only_noise(found[0][1]) or (len(found) > 1 and found[1][0] - found[0][0] < 0.01):
                break
        if not found:
            cause = self._failure or "Its outputs were nowhere near the log's. Check the ranges and the units."
            raise RunError(f"The FMU failed for all values that were tried. {cause}")
        return found[0][1]

    def _searched(self, first: Fit, attempt: int, random: np.random.Generator) -> Fit:
        with warnings.catch_warnings(action="ignore"):
            import cma

        # CMA-ES needs two dimensions; a spare one does no harm.
        size = max(self.count, 2)
        budget = (60 * self.count) * 2**attempt
        options = {"bounds": [0, 1], "popsize": (6 + 2 * size) * 2**attempt, "maxfevals": budget, "tolx": 3e-3}
        options |= {"verbose": -9, "seed": np.nan, "randn": lambda *shape: random.standard_normal(shape)}
        search = cma.CMAEvolutionStrategy(random.uniform(0.2, 0.8, size) if attempt else [0.5] * size, 0.3, options)
        while not search.stop():
            self._progress("Searching the ranges", min(1.0, search.countevals / budget))
            places = search.ask()
            search.tell(places, [self._cost(replace(first, place=place[: self.count])) for place in places])
        return replace(first, place=np.array(search.best.x[: self.count]))

    def _polished(self, fit: Fit, most_steps: int = 40) -> Fit:
        self._progress("Least squares", None)
        free = np.full(len(fit.place) - self.count, np.inf)
        bounds = np.append(np.ones(self.count), -free), np.append(np.full(self.count, 2), free)
        for _ in range(min(2, len(self._spread))):
            noise = self.noise(self.errors(fit))

            # Shifted by 1, since SciPy's difference step is relative.
            def residuals(shifted: np.ndarray, fit: Fit = fit, noise: np.ndarray = noise) -> np.ndarray:
                return np.ravel(self.errors(replace(fit, place=shifted - 1)) / noise)

            limits = {"ftol": 0.1 / fit.rows, "xtol": 1e-9, "max_nfev": most_steps}
            shifted = least_squares(residuals, fit.place + 1, bounds=bounds, diff_step=1e-6, **limits).x
            fit = replace(fit, place=shifted - 1)
        return fit

    def _with_free_start(self, fit: Fit) -> Fit:
        if not 0 < len(self._model.states) <= MAX_FREE_STATES:
            return fit
        states = self._run(fit)[0]
        if not len(self._state_sizes):
            self._state_sizes = np.where(np.ptp(states, axis=0) > 0, np.ptp(states, axis=0), 1.0)
        free = self._polished(replace(fit, place=np.append(fit.place, states[0] / self._state_sizes)))
        return free if self._clearly_better(free, fit) else fit

    def _without_free_start(self, fit: Fit) -> Fit:
        """A fitted start may only have made up for the wrong interpolation."""
        if len(fit.place) == self.count:
            return fit
        fixed = self._polished(replace(fit, place=fit.place[: self.count]))
        return fit if self._clearly_better(fit, fixed) else fixed
