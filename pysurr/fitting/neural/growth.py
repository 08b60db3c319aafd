"""Races a few small networks from different linear cores, and grows the winner while its held-out error falls."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from pysurr.fitting.learning.frame import Frame
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records, widest_stride
from pysurr.fitting.learning.rollout import Trajectory
from pysurr.fitting.learning.training import Training, free_run
from pysurr.fitting.neural import network
from pysurr.fitting.problem import Job, LinearModel
from pysurr.surrogates.definition import Surrogate

SEGMENTS = (40, 160)
_HIGHEST_ORDER = 16
_MOST_WEIGHTS = 1000
_RACE_ROWS = 12_000
_ROWS_PER_WEIGHT = 70
_VALIDATION_ROWS = 50_000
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

    @property
    def by_heart(self) -> bool:
        return self.error > 2 * self.training_error

    @property
    def merit(self) -> float:
        """Lower is better. The training error counts too, since one bad run can decide the validation error."""
        return float(np.sqrt(self.error * self.training_error) * len(self.model.weights) ** 0.25)


_Lesson = Generator[Surrogate, None, _Learner]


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
        self._loss = min(0.2, job.linear.error / 20, (job.target or np.inf) / 4) / 100
        self._use_stride(min(ceil(sum(map(len, self._runs)) / _RACE_ROWS), widest_stride(problem, self._loss)))
        self._best: Surrogate | None = None
        self._lowest = np.inf

    def candidates(self) -> Iterator[Surrogate]:
        for _ in range(_ATTEMPTS):
            before = self._lowest
            yield from self._grown((yield from self._raced()))
            if self._lowest < 50 * _EXACT or self._lowest > 0.9 * before:
                return

    def _use_stride(self, stride: int) -> None:
        """Finely sampled runs teach little per row, so training begins on coarser ones, and on more of them."""
        problem, self._stride = self._job.problem, stride
        self._records = Records.of(problem, self._runs, stride)
        self._validation = Records.of(problem, problem.validation, stride).at_most(_VALIDATION_ROWS)

    def _finer(self, learner: _Learner) -> _Lesson:
        self._loss /= 4
        coarse = self._stride
        self._use_stride(min(ceil(coarse / 2), max(coarse // 4, widest_stride(self._job.problem, self._loss))))
        model = network.with_shorter_step(learner.model, learner.records, learner.states, self._stride / coarse)
        learner = replace(learner, model=model)
        records = self._records.at_most(2 * len(learner.records))
        learner = replace(learner, records=records, states=self._free_run(learner, records).states)
        return (yield from self._finished(learner))

    def _raced(self) -> _Lesson:
        records, cores = self._records.at_most(_RACE_ROWS), promising_cores(self._job)
        entrants = [(core, 0) for core in cores] + [(cores[0], 1), (cores[0], 2)][: max(1, 4 - len(cores))]
        direct = self._job.problem.feedthrough
        units = {"h1": 6, "g": 2 * len(direct) if direct.any() else 1}
        results = []
        for core, more_states in entrants:
            model, states = network.from_linear(self._frame, core, records, self._stride)
            learner = self._enlarged(_Learner(model, records, states), more_states, units)
            learner = yield from self._taught(learner, SEGMENTS[0], 15)
            results.append((yield from self._taught(learner, SEGMENTS[1], 5)))
            if results[-1].error < 5 * _EXACT:
                break
        return (yield from self._finished(min(results, key=lambda learner: learner.merit)))

    def _grown(self, learner: _Learner) -> Iterator[Surrogate]:
        setbacks, try_state = 0, True
        while setbacks < 3 and learner.error > _EXACT and len(learner.model.weights) < _MOST_WEIGHTS:
            before = learner
            learner = self._on_more_rows(learner)
            count = network.sizes(learner.model)
            units = {"h1": 2 + count["h1"] // 8, "h2": 2 + count["h2"] // 5, "g": ceil(count["y"] / 2)}
            results = []
            for more_states in range(1 + (try_state and count["x"] < _HIGHEST_ORDER)):
                larger = self._enlarged(learner, more_states, units)
                results.append((yield from self._taught(larger, SEGMENTS[1], 10)))
            learner = yield from self._finished(min(results, key=lambda learner: learner.merit))
            slowing = learner.error > 0.7 * before.error and not learner.by_heart
            if slowing and self._stride > 1 and learner.error < 2 * self._loss:
                learner = yield from self._finer(learner)
            setbacks = 0 if learner.error < self._worthwhile * before.error else setbacks + 1
            try_state = learner.model.order > count["x"] or (not try_state and learner.error > 0.8 * before.error)

    @property
    def _worthwhile(self) -> float:
        """Noise sets a floor under the error of a log, so there a small gain is a real one."""
        return 0.93 if self._records.simulated else 0.98

    def _finished(self, learner: _Learner) -> _Lesson:
        """Trained while that pays. Whole runs show slow drift best, but may be too sensitive to learn from."""
        learner = yield from self._taught(learner, SEGMENTS[1], 60, gain=0.04)
        whole = yield from self._taught(learner, None, 10, gain=0.1)
        return whole if whole.error < learner.error else learner

    def _enlarged(self, learner: _Learner, more_states: int, units: dict[str, int]) -> _Learner:
        model, records, states = learner.model, learner.records, learner.states
        for _ in range(more_states):
            model, states = network.with_state(self._frame, model, records, states, self._random)
        model = network.with_units(self._frame, model, units, records, states, self._random)
        return replace(learner, model=model, states=states)

    def _on_more_rows(self, learner: _Learner) -> _Learner:
        """As many rows as its size calls for, or twice as many if it has learnt them by heart."""
        rows = max(len(learner.records), _ROWS_PER_WEIGHT * len(learner.model.weights) * (1 + learner.by_heart))
        if learner.by_heart and rows > len(self._records) and self._best:
            self._runs += self._job.more_runs(self._best)
            self._records = Records.of(self._job.problem, self._runs, self._stride)
        if len(learner.records) == len(self._records):
            return learner
        errors = self._records.errors(self._free_run(learner, self._records).outputs)
        records = self._records.at_most(rows, errors)
        states = self._free_run(learner, records).states
        return replace(learner, model=network.confined(learner.model, states), records=records, states=states)

    @staticmethod
    def _free_run(learner: _Learner, records: Records) -> Trajectory:
        return free_run(learner.model, records, np.tile(learner.states.mean(axis=0), (len(records.bounds) - 1, 1)))

    def _taught(self, learner: _Learner, segment: int | None, steps: int, gain: float = 0.0) -> _Lesson:
        """Up to `steps` steps, while a round of them lowers the training error by the share `gain`."""
        unseen = min(np.sqrt(learner.error * learner.training_error), self._job.linear.error / 2000)
        training = Training(
            learner.model, learner.records, learner.states, network.prior(learner.model, unseen), segment
        )
        for _ in range(steps // _ROUND):
            before = training.error
            moving = training.improve(_ROUND, lambda: self._job.seconds_left() < 0)
            model = network.confined(training.model, training.states)
            error = self._judged(network.starting_as_trained(model, learner.records, training.states))
            learner = replace(learner, model=model, states=training.states, training_error=training.error, error=error)
            if self._best:
                yield self._best
            if not moving or (gain and training.error > (1 - gain) * before):
                break
        return learner

    def _judged(self, model: Model) -> float:
        surrogate = self._frame.surrogate(network.at_every_step(model, self._stride))
        if self._validation.known_start:
            outputs = free_run(model, self._validation, np.zeros(0)).outputs
            error = float(np.linalg.norm(self._validation.errors(outputs)))
        else:
            error = self._job.score(surrogate) / 100
        if error < self._lowest:
            self._best, self._lowest = surrogate, error
        return error
