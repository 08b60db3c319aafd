"""Races a few small networks from different linear cores, and grows the winner while its held-out error falls."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from math import ceil

import numpy as np

from pysurr.fitting.learning.frame import Frame
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records, widest_stride
from pysurr.fitting.learning.training import Training, free_run, likely_states
from pysurr.fitting.neural import network
from pysurr.fitting.problem import SUMS_HEAD_START, Job, LinearModel
from pysurr.surrogates.definition import Surrogate
from pysurr.validation.metrics import nrmse

SEGMENTS = (40, 160)
_HIGHEST_ORDER = 16
_MOST_WEIGHTS = 1000
_RACE_ROWS = 14_000
_RACE_RUNS = 16
_ROWS_PER_WEIGHT = 70
_MOST_ROWS = 120_000
_ROUND = 5
_ATTEMPTS = 3
_EXACT = 2e-5
"""An RMS error over range that is not worth a larger network."""


@dataclass(frozen=True, eq=False)
class _Learner:
    model: Model
    records: Records
    states: np.ndarray
    training_error: float = np.inf
    error: float = np.inf
    """RMS over range, running free on the validation runs."""
    errors: np.ndarray | None = None
    """At each row, within the segments that it was last trained on."""
    damping: float = 1e-5
    settled: bool = False
    """Whether `states` fit the records, or are only those of a free run."""

    @property
    def by_heart(self) -> bool:
        return self.error > 2 * self.training_error

    @property
    def mean_error(self) -> float:
        """The training error counts too, since one bad run can decide the validation error."""
        return float(np.sqrt(self.error * self.training_error))

    @property
    def merit(self) -> float:
        """Lower is better."""
        return float(self.mean_error * len(self.model.weights) ** 0.15)


_Lesson = Generator[Surrogate, None, _Learner]


def _head_start(model: Model) -> float:
    return SUMS_HEAD_START if model.settings["sums"] else 1.0


def _preferred(learners: list[_Learner]) -> _Learner:
    return min(learners, key=lambda each: each.merit / _head_start(each.model))


def promising_cores(job: Job) -> list[LinearModel]:
    """The smallest linear model that is nearly the best, then its neighbours, whose gain nonlinearity may hide."""
    cores = [core for order, core in job.linear_by_order.items() if 0 < order <= _HIGHEST_ORDER] or [job.linear]
    lowest = min(core.error for core in cores)
    order = min(len(core.a) for core in cores if core.error <= 1.1 * lowest)
    near = [core for core in cores if len(core.a) <= order + 3 and core.error <= 1.6 * lowest]
    return sorted(near, key=lambda core: abs(len(core.a) - order - 0.1))[:4]


class Growth:
    def __init__(self, job: Job) -> None:
        problem = job.problem
        self._job, self._frame, self._random = job, Frame(problem), np.random.default_rng(job.seed)
        self._runs = list(problem.training)
        if problem.idle and not self._frame.at_rest:
            self._runs.append(problem.idle)
        loss = min(0.2, job.linear.error / 20, (job.target or np.inf) / 4) / 100
        rows = sum(map(len, self._runs))
        self._fair_stride = widest_stride(problem, loss)
        stride = min(ceil(rows / _RACE_ROWS), self._fair_stride)
        if problem.known_start:
            # To see enough runs matters more at first than to see their detail.
            for_enough_runs = ceil(rows / len(self._runs) * _RACE_RUNS / _RACE_ROWS)
            stride = max(stride, min(for_enough_runs, widest_stride(problem, job.linear.error / 300)))
        self._first_stride = stride
        self._best: Surrogate | None = None
        self._lowest = np.inf

    def candidates(self) -> Iterator[Surrogate]:
        for _ in range(_ATTEMPTS):
            before = self._lowest
            self._use_stride(self._first_stride)
            yield from self._grown((yield from self._raced()))
            if self._lowest < 50 * _EXACT or self._lowest > 0.9 * before:
                return

    def _use_stride(self, stride: int) -> None:
        """Finely sampled runs teach little per row, so training begins on coarser ones, and on more of them."""
        problem, self._stride = self._job.problem, stride
        self._records = Records.of(problem, self._runs, stride)
        self._validation = Records.of(problem, problem.validation, stride)
        self._lowest_at_stride, self._too_coarse = np.inf, False

    def _finer(self, learner: _Learner) -> _Lesson:
        coarse = self._stride
        self._use_stride(ceil(coarse / 3))
        model = network.with_shorter_step(learner.model, learner.records, learner.states, self._stride / coarse)
        learner = self._on_rows(replace(learner, model=model, damping=1e-6), 2 * len(learner.records))
        return (yield from self._finished(learner))

    def _raced(self) -> _Lesson:
        records, cores = self._records.at_most(_RACE_ROWS), promising_cores(self._job)
        outputs = len(self._job.problem.outputs)
        # A linear model of a very nonlinear plant may have fewer states than even the outputs call for.
        entrants = [(core, max(0, min(outputs, 2) - len(core.a))) for core in cores]
        entrants += [(cores[0], entrants[0][1] + more) for more in range(1, max(2, 5 - len(cores)))]
        results = []
        for core, lags in entrants:
            model, states = network.from_linear(self._frame, core, records, self._stride)
            if self._frame.stops:
                model, states = network.with_stops(self._frame, model, records, states)
            else:
                model, states = network.with_sums(self._frame, model, records, states, self._stride)
            results.append((yield from self._entered(model, states, records, lags)))
            if results[-1].error < 5 * _EXACT:
                break
        winner = _preferred(results)
        # What looks like an end stop may be a sensor's limit, and a sum may act back, so one entrant goes without.
        far_ahead = winner.model.settings["sums"] and winner.error < self._job.linear.error / 1000
        if winner.model.settings["stops"] or (winner.model.settings["sums"] and not far_ahead):
            core, lags = entrants[results.index(winner)]
            plain = network.from_linear(self._frame, core, records, self._stride)
            winner = _preferred([winner, (yield from self._entered(*plain, records, lags))])
        return (yield from self._finished(winner))

    def _entered(self, model: Model, states: np.ndarray, records: Records, lags: int) -> _Lesson:
        direct = self._job.problem.feedthrough
        units = {"h1": 6, "g": 2 * len(direct) if direct.any() else 1}
        learner = _Learner(model, records, likely_states(model, records, states[records.bounds[:-1]]))
        for _ in range(lags):
            learner = self._with_states(learner, "lag")
        learner = yield from self._taught(self._with_units(learner, units), SEGMENTS[0], 15)
        return (yield from self._taught(learner, SEGMENTS[1], 5))

    def _grown(self, learner: _Learner) -> Iterator[Surrogate]:
        setbacks, kinds, try_states = 0, cycle(["resonance", "lag"]), True
        while setbacks < 3 and learner.error > _EXACT and len(learner.model.weights) < _MOST_WEIGHTS:
            before = learner
            learner = self._on_more_rows(learner)
            better_fed = len(learner.records) > 1.2 * len(before.records)
            count = network.sizes(learner.model)
            units = {"h1": 2 + count["h1"] // 8, "h2": 2 + count["h2"] // 5, "g": ceil(count["y"] / 2)}
            rivals = [learner]
            if try_states and count["x"] + 2 <= _HIGHEST_ORDER:
                rivals.append(self._with_states(learner, next(kinds)))
            if learner.model.settings["sums"]:
                rivals.append(replace(learner, model=network.without_sums(self._frame, learner.model, learner.states)))
            results = []
            for rival in rivals:
                results.append((yield from self._taught(self._with_units(rival, units), SEGMENTS[1], 10)))
            learner = yield from self._finished(_preferred(results))
            slowing = learner.error > 0.7 * before.error and not (learner.by_heart and better_fed)
            if self._stride > 1 and (slowing or self._too_coarse or self._stride > self._fair_stride):
                learner = yield from self._finer(learner)
            setbacks = 0 if learner.mean_error < self._worthwhile * before.mean_error else setbacks + 1
            try_states = learner.model.order > count["x"] or learner.training_error > 0.7 * before.training_error

    @property
    def _worthwhile(self) -> float:
        """Noise sets a floor under the error of a log, so there a small gain is a real one."""
        return 0.93 if self._records.simulated else 0.98

    def _finished(self, learner: _Learner) -> _Lesson:
        """Trained while that pays. Whole runs show slow drift best, but may be too sensitive to learn from."""
        learner = yield from self._taught(learner, SEGMENTS[1], 60, gain=0.04)
        whole = yield from self._taught(learner, None, 10, gain=0.1)
        return whole if whole.error < learner.error else learner

    def _with_units(self, learner: _Learner, units: dict[str, int]) -> _Learner:
        model = network.with_units(self._frame, learner.model, units, learner.records, learner.states, self._random)
        return replace(learner, model=model, damping=10 * learner.damping)

    def _with_states(self, learner: _Learner, kind: str) -> _Learner:
        present = (self._frame, learner.model, learner.records, learner.states)
        if kind == "resonance" and learner.errors is not None:
            model, states = network.with_resonance(*present, learner.errors, self._random)
        else:
            model, states = network.with_lag(*present, self._random)
        return replace(learner, model=model, states=states)

    def _on_more_rows(self, learner: _Learner) -> _Learner:
        """As many rows as its size calls for, or twice those that it has if it has learnt them by heart."""
        rows = max(len(learner.records) * (1 + learner.by_heart), _ROWS_PER_WEIGHT * len(learner.model.weights))
        missing = min(rows, _MOST_ROWS) - len(self._records)
        if learner.by_heart and missing > 0:
            squares = np.add.reduceat(np.sum(self._errors(learner) ** 2, axis=1), self._records.bounds[:-1])
            worst = [self._runs[at] for at in np.argsort(-squares / np.diff(self._records.bounds))]
            self._runs += self._job.more_runs(worst, ceil(missing / len(self._records) * len(self._runs)))
            self._records = Records.of(self._job.problem, self._runs, self._stride)
        return learner if len(learner.records) == len(self._records) else self._on_rows(learner, rows)

    def _on_rows(self, learner: _Learner, rows: int) -> _Learner:
        records = self._records.at_most(min(rows, _MOST_ROWS), self._errors(learner))
        states = likely_states(learner.model, records, learner.states.mean(axis=0))
        return replace(learner, records=records, states=states, settled=False)

    def _errors(self, learner: _Learner) -> np.ndarray:
        """Running free on all training runs."""
        return self._records.errors(free_run(learner.model, self._records, learner.states.mean(axis=0)).outputs)

    def _taught(self, learner: _Learner, segment: int | None, steps: int, gain: float = 0.0) -> _Lesson:
        """Up to `steps` steps, while a round of them lowers the training error by the share `gain`."""
        prior = network.prior(learner.model, min(learner.mean_error, self._job.linear.error / 2000))
        training = Training(learner.model, learner.records, learner.states, prior, segment)
        training.damping = min(learner.damping, 1e-4)
        if not learner.settled:
            training.settle(2)
        for _ in range(steps // _ROUND):
            before = training.error
            moving = training.improve(_ROUND, lambda: self._job.seconds_left() < 0)
            model = network.confined(training.model, training.states)
            learner = replace(
                learner,
                model=model,
                states=training.states,
                training_error=training.error,
                error=self._judged(network.starting_as_trained(model, learner.records, training.states)),
                errors=training.errors,
                damping=training.damping,
                settled=True,
            )
            if self._best:
                yield self._best
            if not moving or (gain and training.error > (1 - gain) * before):
                break
        return learner

    def _judged(self, model: Model) -> float:
        surrogate = self._frame.surrogate(network.at_every_step(model, self._stride))
        if self._validation.known_start:
            outputs, targets = free_run(model, self._validation).outputs, self._validation.targets
            error = float(np.linalg.norm(self._validation.errors(outputs)))
            worst = float(nrmse(outputs - targets, targets).max()) / 100
        else:
            error = worst = self._job.score(surrogate) / 100
        if (worst := worst / _head_start(model)) < self._lowest_at_stride:
            score = self._job.score(surrogate) / 100 / _head_start(model)
            self._lowest_at_stride, self._too_coarse = worst, score > 1.5 * worst
            if score < self._lowest:
                self._best, self._lowest = surrogate, score
        return error
