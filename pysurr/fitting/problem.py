"""What every family of surrogates is given, and what it gives back.

A family is a module `pysurr.fitting.NAME` with a generator `candidates(job: Job) -> Iterator[Surrogate]`. It works in
rounds whose content depends only on the job's data and seed, never on the clock, and yields its best surrogate after
each round (every few seconds at most). The search scores what is yielded, keeps the best, and stops asking when the
error has stopped falling, the tolerance is met or the time is up. A family returns when it has nothing more to try.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pysurr.runs import Run
from pysurr.surrogates.definition import Surrogate

SUMS_HEAD_START = 1.5
"""By this factor a surrogate with exact integrators may be worse on the data, since it holds beyond them."""


@dataclass(frozen=True, eq=False)
class Scale:
    """`scaled = (value - centre) / spread`, with the channels on the last axis."""

    centre: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(records: Sequence[np.ndarray]) -> "Scale":
        """To zero mean and unit variance; a constant channel is only centred."""
        rows = np.concatenate(records)
        varies = np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0)
        return Scale(rows.mean(axis=0), np.where(varies, rows.std(axis=0), 1.0))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.spread


@dataclass(frozen=True, eq=False)
class Problem:
    step: float
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    parameters: tuple[str, ...]
    training: Sequence[Run]
    validation: Sequence[Run]
    """For choosing among candidates, never for training. The test runs are kept from the families altogether."""
    known_start: bool
    """True for an FMU: every run begins in the same state (which may depend on the parameters, and need not be at
    rest), the data are free of noise, and the surrogate must start there. False for logs: each run begins in a state
    of its own, and a free run is scored after its state has been estimated from its first `warm_up` rows."""
    feedthrough: np.ndarray
    """Outputs by inputs, True where row k of the output may depend on row k of the input. Nowhere else may it."""
    warm_up: int = 0
    idle: Run | None = None
    """The original from its start with all inputs and parameters held at their start values. Logs have none."""
    rest_inputs: np.ndarray | None = None
    """The inputs under which the original stays at its start for every parameter value, if there are such."""
    fed_back: tuple[str, ...] = ()
    """The inputs that a scenario computes from the outputs, where the runs were sampled in closed loop."""
    start_follows_inputs: bool = False
    """Whether the start state depends on the inputs of row 0, as in an FMU that initialises in a steady state."""
    limited: bool = False
    """Whether the runs were kept within limits of the outputs, so that no integrator needs to go beyond them."""
    joined: Sequence[Run] = ()
    """Of logs: the training and validation rows in unbroken runs, for a last refit where rows are scarce."""

    def integrating(self, changes: np.ndarray) -> np.ndarray:
        """Which modes, given by the share that they change in a step, integrate with no limit in sight."""
        return (np.abs(changes) * max(map(len, self.training)) < 0.3) & (changes.imag == 0) & (not self.limited)

    @cached_property
    def input_scale(self) -> Scale:
        return Scale.of([run.inputs for run in self.training])

    @cached_property
    def output_scale(self) -> Scale:
        return Scale.of([run.outputs for run in self.training])

    @cached_property
    def parameter_scale(self) -> Scale:
        return Scale.of([run.parameters[None] for run in self.training])


@dataclass(frozen=True, eq=False)
class LinearModel:
    """`x' = a·x + b·u + drift` and `y = c·x + d·u + offset` over one step, in the problem's scaled inputs and outputs.

    No pole lies outside the unit circle. The states are of order one on the training runs. Parameters are ignored.
    """

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    drift: np.ndarray
    offset: np.ndarray
    start: np.ndarray
    """The state at row 0 (of the first training run, where the start is not known)."""
    error: float = np.inf
    """As `Job.score` would give it."""


@dataclass(frozen=True, eq=False)
class LinearFit:
    surrogate: Surrogate
    continuous: Surrogate
    """The same, or if that is discrete, one that equals it at the samples only."""
    core: LinearModel
    cores_by_order: dict[int, LinearModel]


@dataclass(frozen=True, eq=False)
class Job:
    problem: Problem
    seed: int
    linear: LinearModel
    """The best linear model."""
    linear_by_order: dict[int, LinearModel]
    """The best one of each order that was tried."""
    score: Callable[[Surrogate], float]
    """NRMSE in percent of the worst output, running free on the validation runs; infinite if it diverges."""
    seconds_left: Callable[[], float]
    """Only for giving up inside a long round: what a round computes must not depend on it."""
    target: float | None = None
    """The score that is good enough, where the user has named one."""
    more_runs: Callable[[Sequence[Run], int], Sequence[Run]] = lambda worst, count: ()
    """Simulates up to so many new training runs, some of them like the first of the `worst`. Logs give none."""
    closed_loop_score: Callable[[Surrogate], float] | None = None
    """As `score`, with the surrogate in the user's scenario in place of the original, where there is a scenario."""


Family = Callable[[Job], Iterator[Surrogate]]
