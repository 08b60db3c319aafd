"""For short logs: the mean of several small networks, whose guesses about what the log does not show cancel out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from pysurr.fitting.learning.frame import Frame
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records, output_ranges
from pysurr.fitting.learning.training import Training, free_run, likely_states
from pysurr.fitting.neural import network
from pysurr.fitting.neural.growth import SEGMENTS, promising_cores
from pysurr.fitting.problem import Job, LinearModel, Problem
from pysurr.surrogates.definition import Surrogate

_SCARCE_ROWS = 3000
_SCOUTS = 8
_APPLICANTS = 20
_MEMBERS = 10
_UNITS = 8


@dataclass(frozen=True)
class _Design:
    core: LinearModel
    extra_state: bool
    stops: bool

    @property
    def order(self) -> int:
        return len(self.core.a) + self.extra_state


@dataclass(frozen=True, eq=False)
class _Applicant:
    model: Model
    error: float
    guesses: np.ndarray
    """Its answers to inputs that it has not seen, weighted like errors."""


def is_scarce(problem: Problem) -> bool:
    return not problem.known_start and sum(map(len, problem.training)) <= _SCARCE_ROWS


def candidates(job: Job) -> Iterator[Surrogate]:
    """Scouts find the order, and what error to expect on new data.

    The members then learn from the validation rows as well.
    """
    problem, random, frame = job.problem, np.random.default_rng(job.seed), Frame(job.problem)
    first, *others = promising_cores(job)
    cores = [first, *(core for core in others[:1] if core.error < 1.2 * first.error)]
    kinds = {False, bool(frame.stops)}
    designs = [_Design(core, extra, stops) for core in cores for stops in sorted(kinds) for extra in (False, True)]

    records = Records.of(problem, problem.training)
    scored = np.concatenate([run.outputs for run in problem.validation])
    score_to_error = float(np.max(np.ptp(scored, axis=0) / output_ranges(problem))) / 100
    unseen, lowest = first.error * score_to_error / 3, np.inf
    scores = []
    for design in islice(cycle(designs), _SCOUTS):
        scout = frame.surrogate(_trained(job, frame, design, records, unseen, random).model)
        scores.append((score := job.score(scout), design.order))
        if score < lowest:
            lowest, unseen = score, min(unseen, score * score_to_error)
            yield scout
    # A state too many lets a network learn a short log by heart.
    order = min(order for score, order in scores if score <= 2 * lowest)
    designs = [design for design in designs if design.order == order]

    records = Records.of(problem, problem.joined or problem.training)
    applicants = []
    for design in islice(cycle(designs), _APPLICANTS):
        applicants.append(_trained(job, frame, design, records, unseen, random))
        if job.seconds_left() < 0:
            break
    yield frame.surrogate(network.averaged([member.model for member in _chosen(applicants)]))


def _chosen(applicants: Sequence[_Applicant]) -> list[_Applicant]:
    """Of those that fit the log, the ones that least often stand alone with their guesses."""
    usual = np.percentile([applicant.error for applicant in applicants], 25)
    fitting = [applicant for applicant in applicants if applicant.error <= 2 * usual]
    consensus = np.median([applicant.guesses for applicant in fitting], axis=0)
    fitting.sort(key=lambda applicant: float(np.linalg.norm(applicant.guesses - consensus)))
    return fitting[: min(_MEMBERS, (len(fitting) + 1) // 2)]


def _trained(
    job: Job, frame: Frame, design: _Design, records: Records, unseen: float, random: np.random.Generator
) -> _Applicant:
    model, states = network.from_linear(frame, design.core, records, 1)
    if design.stops:
        model, states = network.with_stops(frame, model, records, states)
    states = likely_states(model, records)
    if design.extra_state:
        model, states = network.with_lag(frame, model, records, states, random)
    model = network.with_units(frame, model, {"h1": _UNITS}, records, states, random)
    prior = network.prior(model, unseen)
    for segment, steps in ((SEGMENTS[0], 15), (None, 20)):
        training = Training(model, records, states, prior, segment)
        training.improve(steps, lambda: job.seconds_left() < 0)
        model, states = network.confined(training.model, training.states), training.states
    # The log's inputs played backwards are as likely as they were, but new.
    backwards = replace(records, drive=records.drive[::-1].copy(), bounds=records.bounds[[0, -1]])
    guesses = free_run(model, backwards, states[:1]).outputs * records.emphasis
    return _Applicant(network.starting_as_trained(model, records, states), training.error, guesses)
