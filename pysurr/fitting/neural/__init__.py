"""The neural family: a linear core and gated units, trained together on the free-run error."""

from collections.abc import Iterator

from pysurr.fitting.neural import committee
from pysurr.fitting.neural.growth import Growth
from pysurr.fitting.problem import Job
from pysurr.surrogates.definition import Surrogate


def candidates(job: Job) -> Iterator[Surrogate]:
    return committee.candidates(job) if committee.is_scarce(job.problem) else Growth(job).candidates()
