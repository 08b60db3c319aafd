"""Levenberg-Marquardt on the free-run error, over whole runs or over segments that are loosely tied together.

Short segments, each with a start state of its own, keep a poor model close to the data, where its error is smooth in
the weights. The same unknowns serve for the start states of logs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cho_factor, cho_solve, cho_solve_banded, cholesky_banded

from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.rollout import Rollout, Trajectory
from pysurr.fitting.learning.sensitivities import jacobian
from pysurr.fitting.learning.threads import gram, single_threaded_libraries

_TIE = 0.001
"""What jumps of one in all states cost per row of a segment, against the outputs' mean square error over range."""
_ERRORS_PER_WEIGHT = 32
_FEWEST_ERRORS = 6000
_CHEAP_PRODUCTS = 1_500_000_000
_KNEE = 1.5
"""In RMS errors."""
_CORRECTIONS = 3
_WILDEST = 300
_FROZEN = 1e9
_DAMPINGS = (1e-16, 1e3)


@dataclass(frozen=True, eq=False)
class _Point:
    model: Model
    starts: np.ndarray
    run: Trajectory
    residuals: np.ndarray
    cost: float


@dataclass(frozen=True, eq=False)
class Prior:
    """What is expected of the weights. It holds them back while errors are large and few, and fades as they shrink."""

    centre: np.ndarray
    spread: np.ndarray
    unseen_error: float = 0.0
    """The RMS error over range that is expected on new data, however small the errors in training become."""


class Training:
    """`states` has a guess of the state at each row, of which the segments' first rows are used."""

    def __init__(
        self, model: Model, records: Records, states: np.ndarray, prior: Prior, segment: int | None = None
    ) -> None:
        self.records, self._prior = records, prior
        weights = len(prior.centre)
        against_noise = 0 if records.simulated else _CHEAP_PRODUCTS // weights**2
        self._compared = records.thinned(max(_FEWEST_ERRORS, _ERRORS_PER_WEIGHT * weights, against_noise))
        self._counts = self._compared.emphasis != 0
        self._rollout = Rollout(model, records)
        self._bounds = _clear_of_limits(model, records, states, records.segments(segment))
        begins_run = np.isin(self._bounds[:-1], records.bounds)
        self._tied = np.flatnonzero(~begins_run)
        self._tie = np.sqrt(_TIE * (segment or 0) / len(begins_run) / model.order)
        self._open = ~(begins_run & records.known_start)
        self._decay = np.zeros(len(prior.centre))
        self.damping, self._knee = 1e-4, np.inf
        self._point = self._evaluated(
            model, np.where(self._open[:, None], states[self._bounds[:-1]], model.arrays["x0"].T)
        )

    @property
    def model(self) -> Model:
        return self._point.model

    @property
    def states(self) -> np.ndarray:
        return self._point.run.states

    @property
    def errors(self) -> np.ndarray:
        return self.records.errors(self._point.run.outputs)

    @property
    def error(self) -> float:
        """The RMS error over range, within the segments."""
        return float(np.linalg.norm(self.errors))

    def improve(self, steps: int, give_up: Callable[[], bool] = lambda: False, settled: float = 1e-3) -> bool:
        """Take up to `steps` steps. False if the last of them gained less than the share `settled` of the cost."""
        slow = 0
        for _ in range(steps):
            if give_up():
                break
            self._decay = self._cost_of_one_observation() / self._prior.spread**2
            self._knee = _KNEE * max(self.error, 1e-12) / np.sqrt(np.count_nonzero(self._counts))
            before = self._point = self._evaluated(self.model, self._point.starts, self._point.run)
            self._step()
            slow = slow + 1 if not self._point.cost < (1 - settled) * before.cost else 0
            if slow == 3 or self._point is before:
                return False
        return True

    def settle(self, steps: int) -> None:
        """Moves only the start states, so that their first guesses do no harm to the weights."""
        damping, self._decay = self.damping, np.full(len(self._decay), _FROZEN)
        prior, self._prior = self._prior, replace(self._prior, centre=self.model.weights)
        for _ in range(steps):
            self._point = self._evaluated(self.model, self._point.starts, self._point.run)
            self._step()
        self.damping, self._prior = damping, prior

    def _cost_of_one_observation(self) -> float:
        """Errors that persist over many rows tell no more than a single one."""
        errors = self.errors
        blocks = [np.add.reduceat(errors, np.arange(0, len(errors), length)) for length in (1, 4, 16, 64)]
        cost = max(float(np.sum(sums**2)) for sums in blocks) / errors.size
        return cost * max(1.0, self._prior.unseen_error / max(self.error, 1e-12)) ** 2

    def _evaluated(self, model: Model, starts: np.ndarray, run: Trajectory | None = None) -> _Point:
        run = run or self._rollout(model, self.records, self._bounds, starts)
        jumps = self._tie * (run.ends[self._tied - 1] - starts[self._tied])
        residuals = np.concatenate(
            [_softened(self._compared.errors(run.outputs)[self._counts], self._knee)[0], jumps.ravel()]
        )
        cost = residuals @ residuals + self._decay @ (model.weights - self._prior.centre) ** 2
        return _Point(model, starts, run, residuals, float(cost))

    def _linearised(self, slopes: np.ndarray) -> sparse.csr_array:
        """Fill `slopes` with the residuals' derivatives by the weights, and return those by the start states."""
        order, errors = self.model.order, np.count_nonzero(self._counts)
        trained = self._rollout.trained_states
        softening = _softened(self._compared.errors(self._point.run.outputs), self._knee)[1]
        compared = replace(self._compared, emphasis=self._compared.emphasis * softening)
        by_start, ends = jacobian(self.model, compared, self._bounds, self.states, trained, slopes[:errors])
        by_weights, by_own_start = np.hsplit(self._tie * ends[self._tied - 1].reshape(-1, ends.shape[2]), [-order])
        slopes[errors:] = by_weights
        _tame(slopes[:errors], by_start)
        _tame(slopes[errors:], by_own_start)
        segments = np.searchsorted(self._bounds, np.nonzero(self._counts)[0], side="right") - 1
        segments = np.r_[segments, np.repeat(self._tied - 1, order)]
        values = np.concatenate([by_start, by_own_start]) * self._open[segments, None]
        columns = segments[:, None] * order + np.arange(order)
        shape = (len(slopes), self._point.starts.size)
        within = sparse.csr_array((values.ravel(), columns.ravel(), np.arange(len(slopes) + 1) * order), shape)
        following = (self._tied[:, None] * order + np.arange(order)).ravel()
        return within - sparse.csr_array(
            (np.full(len(following), self._tie), (np.arange(errors, shape[0]), following)), shape
        )

    def _step(self) -> None:
        slopes = np.empty((len(self._point.residuals), len(self._decay)))
        here = self._point
        with np.errstate(all="ignore"), single_threaded_libraries():
            system = _NormalEquations(slopes, self._linearised(slopes), self.model.order, self._decay)
            while self.damping < _DAMPINGS[1]:
                best = self._tried(system) if system.factorise(self.damping) else here
                if best.cost < here.cost:
                    self._point, self.damping = best, max(self.damping / 3, _DAMPINGS[0])
                    return
                self.damping *= 5

    def _tried(self, system: "_NormalEquations") -> _Point:
        """A step, bent to follow the valley: what the linearisation missed is corrected with the same derivatives."""
        here, weights = self._point, self.model.weights
        step = system.solve(here.residuals, self._decay * (weights - self._prior.centre))
        expected = here.residuals + system.change(step)
        best = None
        for _ in range(1 + _CORRECTIONS):
            if best:
                step = step + system.solve(best.residuals - expected, 0.0)
            starts = here.starts + step[len(weights) :].reshape(here.starts.shape)
            trial = self._evaluated(here.model.with_weights(weights + step[: len(weights)]), starts)
            if not trial.cost < (best.cost if best else np.inf):
                break
            best = trial
            if here.cost - best.cost > 0.8 * (here.cost - expected @ expected):
                break
        return best or here


class _NormalEquations:
    """Each start state meets only its neighbours, so the start states are eliminated through a banded matrix."""

    def __init__(self, slopes: np.ndarray, by_starts: sparse.csr_array, order: int, decay: np.ndarray) -> None:
        self._slopes, self._by_starts, self._order = slopes, by_starts, order
        self._weights = gram(slopes) + np.diag(decay)
        self._mixed = by_starts.T @ slopes
        starts = by_starts.T @ by_starts
        size = starts.shape[0]
        self._band = np.array([np.pad(starts.diagonal(k), (k, 0)) for k in reversed(range(min(2 * order, size)))])

    def factorise(self, damping: float) -> bool:
        band = self._band.copy()
        band[-1] += (damping + 1e-9) * self._order / band.shape[1]
        try:
            self._starts = (cholesky_banded(band), False)
            self._follow = cho_solve_banded(self._starts, self._mixed)
            self._reduced = cho_factor(
                self._weights - self._mixed.T @ self._follow + damping * np.eye(len(self._weights))
            )
        except (LinAlgError, ValueError):
            return False
        return True

    def solve(self, residuals: np.ndarray, pull: np.ndarray | float) -> np.ndarray:
        """The step in the weights and start states that best cancels `residuals` and a `pull` on the weights."""
        on_starts = self._by_starts.T @ residuals
        on_weights = self._slopes.T @ residuals + pull - self._follow.T @ on_starts
        weights = -cho_solve(self._reduced, on_weights, check_finite=False)
        starts = -cho_solve_banded(self._starts, on_starts, check_finite=False) - self._follow @ weights
        return np.concatenate([weights, starts])

    def change(self, step: np.ndarray) -> np.ndarray:
        return self._slopes @ step[: len(self._weights)] + self._by_starts @ step[len(self._weights) :]


def _clear_of_limits(model: Model, records: Records, states: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Without the cuts at which a state is at its limit, where the error has a kink that would block every step."""
    lowest, highest = model.arrays["lowest_state"].T, model.arrays["highest_state"].T
    at_cuts, margin = states[bounds[:-1], : lowest.size], 0.02 * np.ptp(states[:, : lowest.size], axis=0)
    clear = ((at_cuts > lowest + margin) & (at_cuts < highest - margin)).all(axis=1)
    return np.union1d(bounds[:-1][clear], records.bounds)


def _tame(by_weights: np.ndarray, by_start: np.ndarray) -> None:
    """Scales down the rows at which a model is chaotic, or one such place would block every step."""
    sizes = np.sqrt(np.einsum("ij,ij->i", by_weights, by_weights))
    usual = sizes[(sizes > 0) & np.isfinite(sizes)]
    limit = _WILDEST * np.percentile(usual, 75) if len(usual) else 0.0
    wild = ~(sizes <= limit)
    for block in (by_weights, by_start):
        block[wild] = np.nan_to_num(block[wild] * (limit / sizes[wild, None]), posinf=0, neginf=0)


def _softened(errors: np.ndarray, knee: float) -> tuple[np.ndarray, np.ndarray]:
    """Residuals whose squares grow only linearly beyond the knee, and their slopes.

    A spike in a log, or an impact that comes one step late, then cannot outweigh everything else.
    """
    root = np.sqrt(1 + (errors / knee) ** 2)
    factor = np.sqrt(2 / (1 + root))
    return errors * factor, 1 / (factor * root)


def free_run(model: Model, records: Records, starts: np.ndarray | float = 0.0) -> Trajectory:
    """Whole runs, from the model's start where that is known, and else from `starts`."""
    first = np.zeros((len(records.bounds) - 1, model.order)) + (model.arrays["x0"].T if records.known_start else starts)
    return Rollout(model, records)(model, records, records.bounds, first)


def likely_states(model: Model, records: Records, start: np.ndarray | float = 0.0) -> np.ndarray:
    """Those of a free run, moved to where they would explain the outputs that it missed."""
    run = free_run(model, records, start)
    scaled = (run.outputs - run.outputs.mean(axis=0)) * records.emphasis
    return run.states - records.errors(run.outputs) @ np.linalg.lstsq(scaled, run.states, rcond=0.03)[0]
