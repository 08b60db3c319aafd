"""For short logs: the mean of several small networks, whose guesses about what the log does not show cancel out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pysurr.fitting.learning.frame import Frame
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.training import Prior, Training, free_run
from pysurr.fitting.neural import network
from pysurr.fitting.neural.growth import SEGMENTS, promising_cores
from pysurr.fitting.problem import Job, Problem
from pysurr.surrogates.definition import Surrogate

_SCARCE_ROWS = 3000
_APPLICANTS = 24
_MEMBERS = 10
_UNITS = 8


@dataclass(frozen=True, eq=False)
class _Member:
    model: Model
    prior: Prior
    error: float
    score: float = np.inf


def is_scarce(problem: Problem) -> bool:
    return not problem.known_start and sum(map(len, problem.training)) <= _SCARCE_ROWS


def committee(job: Job) -> Iterator[Surrogate]:
    problem, random = job.problem, np.random.default_rng(job.seed)
    frame, records = Frame(problem), Records.of(problem, problem.training)
    cores = promising_cores(job)[:2]
    designs = [(cores[0], 0), (cores[0], 1), (cores[-1], 0)]
    applicants: list[_Member] = []

    def chosen() -> list[_Member]:
        """A few validation rows say less than the training rows do, but they show who goes astray."""
        ranked = sorted(applicants, key=lambda member: member.error * member.score)
        fit = [member for member in ranked if member.error * member.score <= 4 * ranked[0].error * ranked[0].score]
        return fit[: min(_MEMBERS, (len(ranked) + 1) // 2)]

    def joint(members: Sequence[_Member]) -> Surrogate:
        return frame.surrogate(network.averaged([member.model for member in members]))

    for index in range(_APPLICANTS):
        core, more_states = designs[index % len(designs)]
        model, states = network.from_linear(frame, core, records, 1)
        if more_states:
            model, states = network.with_lag(frame, model, records, states, random)
        model = network.with_units(frame, model, {"h1": _UNITS}, records, states, random)
        expected = np.median([member.score for member in chosen()]) if applicants else core.error / 3
        prior = network.prior(model, min(expected, core.error) / 100)
        member = _trained(_Member(model, prior, np.inf), records, states, job)
        applicants.append(replace(member, score=job.score(frame.surrogate(member.model))))
        if index % len(designs) == len(designs) - 1:
            yield joint(chosen())

    if problem.joined:
        records = Records.of(problem, problem.joined)
        refitted = []
        for member in chosen():
            starts = np.tile(member.model.arrays["x0"].T, (len(problem.joined), 1))
            refitted.append(_trained(member, records, free_run(member.model, records, starts).states, job))
        yield joint(refitted)


def _trained(member: _Member, records: Records, states: np.ndarray, job: Job) -> _Member:
    model = member.model
    for segment, steps in ((SEGMENTS[0], 15), (None, 25)):
        training = Training(model, records, states, member.prior, segment)
        training.improve(steps, lambda: job.seconds_left() < 0)
        model, states = network.confined(training.model, training.states), training.states
    return replace(member, model=network.starting_as_trained(model, records, states), error=training.error)
