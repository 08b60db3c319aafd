"""Tries the families from the cheapest on, and ranks what they find."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

import numpy as np

from cosim.errors import RunError
from cosim.progress import Progress
from pysurr.fitting.problem import SUMS_HEAD_START, Job, LinearFit
from pysurr.fitting.recipe import Recipe
from pysurr.fitting.subjects import Subject
from pysurr.surrogates.definition import Surrogate
from pysurr.validation.free_run import free_run, worst_nrmse
from pysurr.validation.metrics import depends_on, is_white

_GOOD_ENOUGH = 0.01
"""An NRMSE in percent at which a larger family is not worth its time, unless the user asks for less."""
_MARGIN = 0.6
"""The share of the tolerance that is aimed at, since the held-out signals are not those that choose."""
_NEARLY_EQUAL = 1.05
_LEAST_LINEAR_SECONDS = 15
_LEAST_NONLINEAR_SHARE = 0.15
_MOST_INTERPRETED_ROWS = 50_000
_NOISE_TEST_ROWS = 200_000
_SHARES = {"polynomial": 0.25, "neural": 1.0}
"""The families that follow the linear one by default, and how much of the remaining time each may take."""
_NEURAL_HANDICAP = 1.15
"""On logs a network must beat a polynomial by this much, since it extrapolates worse."""


@dataclass(frozen=True)
class Budget:
    seconds: float
    began: float = field(default_factory=time.monotonic)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.began

    def until(self, share: float) -> Callable[[], float]:
        """The seconds left until that share of the budget is spent."""
        return lambda: share * self.seconds - self.spent


@dataclass(frozen=True, eq=False)
class Candidate:
    surrogate: Surrogate
    family: str
    round: int
    error: float
    """The NRMSE by which it is chosen."""
    found_after: float

    @property
    def weights(self) -> int:
        return sum(int(np.count_nonzero(array)) for array in self.surrogate.arrays.values())


class Search:
    def __init__(
        self,
        subject: Subject,
        recipe: Recipe,
        budget: Budget,
        closed_loop_score: Callable[[Surrogate], float],
        progress: Progress,
    ) -> None:
        self.subject, self.recipe, self.budget, self.progress = subject, recipe, budget, progress
        self.closed_loop_score = cache(closed_loop_score) if subject.scenarios else None
        self.score = cache(self._score)
        self.target = recipe.tolerance and _MARGIN * recipe.tolerance
        self.candidates: list[Candidate] = []
        self.integrates = False
        # Exporting, testing and reporting come out of the same budget.
        self.end = max(1 - (10 + 0.03 * budget.seconds) / budget.seconds, 0.6)

    @property
    def chosen_in_scenarios(self) -> bool:
        """The paper's method picks its network by the closed-loop test."""
        return self.recipe.family == "narx" and self.closed_loop_score is not None

    def run(self) -> Candidate:
        """Fills `candidates`, and returns the linear baseline."""
        family = self.recipe.family
        linear = self._linear(self.end if family == "linear" else 0.5 * self.end)
        if (
            family in (None, "linear")
            and self._done()
            and self.subject.lengthen(linear.continuous, self.budget.until(0.5))
        ):
            self.score.cache_clear()
            linear = self._linear(0.7 * self.end)
        if family != "linear" and (family or not self._done()):
            if self.subject.widen(lambda: self.budget.until(0.3)() > 0):
                self.score.cache_clear()
                linear = self._linear(min(self.budget.spent / self.budget.seconds + 0.1, self.end))
            # A slow FMU may have used up the budget, and its runs are wasted unless they are learnt from.
            self.end = max(self.end, self.budget.spent / self.budget.seconds + _LEAST_NONLINEAR_SHARE)
            for name, share in ({family: 1.0} if family else _SHARES).items():
                pointless = name == "neural" and not family and self._only_noise_is_left()
                if family or not (self._done() or pointless or self.budget.until(self.end)() < 0):
                    now = self.budget.spent / self.budget.seconds
                    self._train(name, linear, self.budget.until(now + share * (self.end - now)))
        return self.candidates[0]

    def ranked(self) -> list[Candidate]:
        """The smallest that meets the tolerance or nearly equals the best comes first, then the others by error."""
        allowed = [each for each in self.candidates if self.recipe.family in (None, each.family)]
        if not allowed:
            raise RunError(
                f"The {self.recipe.family} family found no surrogate. Raise --budget, or leave out --family."
            )
        summing = [each for each in allowed if each.surrogate.settings.get("sums")]
        bearable = max(SUMS_HEAD_START * min(each.error for each in allowed), self.target or _GOOD_ENOUGH)
        if any(each.error <= bearable for each in summing):
            return self._smallest_first(summing) + [
                each for each in self._smallest_first(allowed) if each not in summing
            ]
        return self._smallest_first(allowed)

    def _smallest_first(self, allowed: list[Candidate]) -> list[Candidate]:
        lowest = min(each.error for each in allowed)
        good = max(_NEARLY_EQUAL * lowest, self.target or 0)
        if not self.subject.problem.known_start and not lowest <= (self.target or 0):
            polynomial = min((each.error for each in allowed if each.family == "polynomial"), default=np.inf)
            good = max(good, polynomial) if polynomial <= _NEURAL_HANDICAP * lowest else good
        return sorted(allowed, key=lambda each: (each.weights if each.error <= good else np.inf, each.error))

    def _best_so_far(self) -> Candidate:
        """A polynomial clips its state, so it does not end the search for a plant that integrates without limit."""
        fitting = (each for each in self.candidates if each.family != "polynomial" or not self.integrates)
        return min(fitting, key=lambda each: each.error)

    def _done(self) -> bool:
        return self._best_so_far().error <= (self.target or _GOOD_ENOUGH)

    def _only_noise_is_left(self) -> bool:
        problem, surrogate = self.subject.problem, self._best_so_far().surrogate
        if problem.known_start:
            return False
        first = problem.warm_up
        runs = [run.part(0, max(_NOISE_TEST_ROWS // len(problem.training), 10 * first)) for run in problem.training]
        errors = np.concatenate([(free_run(surrogate, run, problem.step, first) - run.outputs)[first:] for run in runs])
        return is_white(errors) and not depends_on(errors, np.concatenate([run.inputs[first:] for run in runs]))

    def _score(self, surrogate: Surrogate) -> float:
        problem = self.subject.problem
        if surrogate.family == "neural" and sum(map(len, problem.validation)) > _MOST_INTERPRETED_ROWS:
            from pysurr.fitting.learning.scoring import compiled_nrmse

            return compiled_nrmse(surrogate, problem)
        return worst_nrmse(surrogate, problem.validation, problem.step, problem.warm_up)

    def _linear(self, end: float) -> LinearFit:
        self.progress("Fitting the linear family", None)
        from pysurr.fitting.linear.identify import identify  # SciPy is slow to load, and bad input should not wait

        # What is good enough in open loop need not be in a scenario, and a few more states cost little.
        target = None if self.subject.scenarios or self.subject.problem.fed_back else self.target
        # However long the sampling took, it is wasted unless this cheap fit gets to its end.
        end = max(end, (self.budget.spent + _LEAST_LINEAR_SECONDS) / self.budget.seconds)
        linear = identify(self.subject.problem, target, self.budget.until(end))
        self.integrates = bool(self.subject.problem.integrating(np.linalg.eigvals(linear.core.a) - 1).any())
        self.candidates = [Candidate(linear.surrogate, "linear", 1, self.score(linear.surrogate), self.budget.spent)]
        return linear

    def _train(self, family: str, linear: LinearFit, seconds_left: Callable[[], float]) -> None:
        activity, allowed = f"Fitting the {family} family", max(seconds_left(), 1e-9)
        self.progress(activity, 0.0)
        sampling_ends = self.budget.until(0.7 * self.end)
        job = Job(
            problem=self.subject.problem,
            seed=self.recipe.seed,
            linear=linear.core,
            linear_by_order=linear.cores_by_order,
            score=self.score,
            seconds_left=seconds_left,
            target=self.target,
            more_runs=lambda worst, count: self.subject.more_runs(worst, count, lambda: sampling_ends() > 0),
            closed_loop_score=self.closed_loop_score,
        )
        judge = self.closed_loop_score if self.chosen_in_scenarios and self.closed_loop_score else self.score
        lowest = np.inf
        with closing(import_module(f"pysurr.fitting.{family}").candidates(job)) as found:
            for number, surrogate in enumerate(found, 1):
                if all(surrogate is not each.surrogate for each in self.candidates):
                    self.candidates.append(Candidate(surrogate, family, number, judge(surrogate), self.budget.spent))
                    lowest = min(lowest, self.candidates[-1].error)
                self.progress(f"{activity}: {lowest:.2g} % NRMSE", min(1 - seconds_left() / allowed, 1))
                if lowest <= (self.target or (0 if family == "narx" else _GOOD_ENOUGH)) or seconds_left() <= 0:
                    return
