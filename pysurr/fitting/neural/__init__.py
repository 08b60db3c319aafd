"""The neural family: a linear core and gated units, trained together on the free-run error."""

from collections.abc import Iterator

from pysurr.fitting.neural.committee import committee, is_scarce
from pysurr.fitting.neural.growth import Growth
from pysurr.fitting.problem import Job
from pysurr.surrogates.definition import Surrogate


def candidates(job: Job) -> Iterator[Surrogate]:
    return committee(job) if is_scarce(job.problem) else Growth(job).candidates()
