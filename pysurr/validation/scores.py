"""What is known about a finished surrogate, as plain data. It is printed, reported and stored in the FMU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pysurr.surrogates.definition import Port
from pysurr.validation.cases import Case
from pysurr.validation.metrics import nrmse, rmse, span

DEFAULT_TOLERANCE = 1.0


@dataclass(frozen=True)
class Error:
    """Of one output: `rmse` and `largest` in its unit, the others in percent of the reference's range."""

    unit: str
    rmse: float
    largest: float
    nrmse: float
    worst_run: float
    linear: float | None = None
    """The NRMSE of the best linear surrogate on the same signals."""


@dataclass(frozen=True)
class Stability:
    verdict: Literal["proved", "tested", "failed"]
    evidence: str


@dataclass(frozen=True)
class Speed:
    """Seconds per communication step in the master, driven from a table."""

    step: float
    surrogate: float
    original: float | None = None

    @property
    def factor(self) -> float | None:
        return self.original and self.original / self.surrogate


@dataclass(frozen=True)
class Scores:
    held_out: dict[str, Error]
    """By output, on signals used neither to train nor to choose."""
    closed_loop: dict[str, dict[str, Error]]
    """By scenario and output."""
    stability: Stability
    speed: Speed
    tolerance: float
    doubts: tuple[str, ...] = ()

    @property
    def nrmse(self) -> float:
        """Of the worst output on the held-out signals."""
        return max(error.nrmse for error in self.held_out.values())

    @property
    def closed_loop_nrmse(self) -> float | None:
        return max((error.nrmse for errors in self.closed_loop.values() for error in errors.values()), default=None)

    @property
    def misses(self) -> list[str]:
        """Why the surrogate falls short, if it does."""
        places = {"on held-out signals": self.held_out} | {
            f"in {name}": each for name, each in self.closed_loop.items()
        }
        found = [
            f"'{output}' {f'is off by {error.nrmse:.3g} %' if np.isfinite(error.nrmse) else 'diverges'} {place}"
            for place, errors in places.items()
            for output, error in errors.items()
            if not error.nrmse <= self.tolerance
        ]
        return found + ["it is not stable"] * (self.stability.verdict == "failed") + list(self.doubts)

    @property
    def passed(self) -> bool:
        return not self.misses


@dataclass(frozen=True, eq=False)
class Comparison:
    """A case, with the surrogate's outputs and those of the linear baseline."""

    case: Case
    outputs: np.ndarray
    linear: np.ndarray | None = None

    @property
    def reference(self) -> np.ndarray:
        return self.case.reference.outputs[self.case.warm_up :]

    def errors(self, outputs: np.ndarray | None = None) -> np.ndarray:
        return (self.outputs if outputs is None else outputs)[self.case.warm_up :] - self.reference


def run_errors(comparisons: Sequence[Comparison]) -> np.ndarray:
    """Runs by outputs, in percent of the range over all runs: a run that barely moves has none of its own."""
    sizes = span(np.concatenate([each.reference for each in comparisons]))
    return np.array([100 * rmse(each.errors()) / sizes for each in comparisons])


def errors_by_output(comparisons: Sequence[Comparison], outputs: Sequence[Port]) -> dict[str, Error]:
    reference = np.concatenate([each.reference for each in comparisons])
    errors = np.concatenate([each.errors() for each in comparisons])
    largest = np.nan_to_num(np.abs(errors).max(axis=0), nan=np.inf, posinf=np.inf)
    columns = [rmse(errors), largest, nrmse(errors, reference), run_errors(comparisons).max(axis=0)]
    if comparisons[0].linear is not None:
        columns.append(nrmse(np.concatenate([each.errors(each.linear) for each in comparisons]), reference))
    return {
        port.name: Error(port.unit.name if port.unit else "", *row.tolist())
        for port, row in zip(outputs, np.array(columns).T, strict=True)
    }
