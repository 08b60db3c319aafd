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
_UNSTRIDED_ROWS = 50_000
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
    steady: bool = False
    """Whether it follows whole runs about as well as segments."""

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
        loss = min(0.2, job.linear.error / 20, (job.target or np.inf) / 4) / 100
        self._stride = min(ceil(sum(map(len, self._runs)) / _UNSTRIDED_ROWS), widest_stride(problem, loss))
        self._records = Records.of(problem, self._runs, self._stride)
        self._validation = Records.of(problem, problem.validation, self._stride).at_most(_UNSTRIDED_ROWS)
        self._best: Surrogate | None = None
        self._lowest = np.inf

    def candidates(self) -> Iterator[Surrogate]:
        for _ in range(_ATTEMPTS):
            before = self._lowest
            yield from self._grown((yield from self._raced()))
            if self._lowest < 50 * _EXACT or self._lowest > 0.9 * before:
                return

    def _raced(self) -> _Lesson:
        records, cores = self._records.at_most(_RACE_ROWS), promising_cores(self._job)
        entrants = [(core, 0) for core in cores] + [(cores[0], 1), (cores[0], 2)][: max(1, 4 - len(cores))]
        results = []
        for core, more_states in entrants:
            model, states = network.from_linear(self._frame, core, records, self._stride)
            learner = self._enlarged(_Learner(model, records, states), more_states, {"h1": 6, "g": 1})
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
                results.append((yield from self._taught(larger, self._segment(learner), 10)))
            learner = yield from self._finished(min(results, key=lambda learner: learner.merit))
            setbacks = 0 if learner.error < self._worthwhile * before.error else setbacks + 1
            try_state = learner.model.order > count["x"] or (not try_state and learner.error > 0.8 * before.error)

    @property
    def _worthwhile(self) -> float:
        """Noise sets a floor under the error of a log, so there a small gain is a real one."""
        return 0.93 if self._records.simulated else 0.98

    @staticmethod
    def _segment(learner: _Learner) -> int | None:
        return None if learner.steady and learner.records.simulated else SEGMENTS[1]

    def _finished(self, learner: _Learner) -> _Lesson:
        """Trained while that pays, and last on whole runs, unless these are too sensitive to learn from."""
        segment = self._segment(learner)
        learner = yield from self._taught(learner, segment, 60, gain=0.04)
        if segment is None:
            return learner
        whole = yield from self._taught(learner, None, 20, gain=0.04)
        steady = whole.training_error < 1.5 * learner.training_error
        return replace(whole, steady=steady) if steady or whole.error < 0.8 * learner.error else learner

    def _enlarged(self, learner: _Learner, more_states: int, units: dict[str, int]) -> _Learner:
        model, records, states = learner.model, learner.records, learner.states
        for _ in range(more_states):
            model, states = network.with_state(self._frame, model, records, states, self._random)
        model = network.with_units(self._frame, model, units, records, states, self._random)
        return replace(learner, model=model, states=states)

    def _on_more_rows(self, learner: _Learner) -> _Learner:
        """As many rows as its size calls for, or twice as many if it has learnt them by heart."""
        by_heart = learner.error > 1.5 * learner.training_error
        rows = max(len(learner.records), _ROWS_PER_WEIGHT * len(learner.model.weights) * (1 + by_heart))
        if by_heart and rows > len(self._records) and self._best:
            self._runs += self._job.more_runs(self._best)
            self._records = Records.of(self._job.problem, self._runs, self._stride)
        if len(learner.records) == len(self._records):
            return learner
        errors = self._records.errors(self._free_run(learner, self._records).outputs)
        records = self._records.at_most(rows, errors)
        states = self._free_run(learner, records).states
        learner = replace(learner, model=network.confined(learner.model, states), records=records, states=states)
        return replace(learner, steady=learner.steady and np.linalg.norm(errors) < 3 * learner.training_error)

    @staticmethod
    def _free_run(learner: _Learner, records: Records) -> Trajectory:
        return free_run(learner.model, records, np.tile(learner.states.mean(axis=0), (len(records.bounds) - 1, 1)))

    def _taught(self, learner: _Learner, segment: int | None, steps: int, gain: float = 0.0) -> _Lesson:
        """Up to `steps` steps, while a round of them lowers the training error by the share `gain`."""
        training = Training(learner.model, learner.records, learner.states, network.prior(learner.model), segment)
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
