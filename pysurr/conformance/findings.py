"""What `check` reports."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from pysurr.conformance.info import printable

Status = Literal["pass", "warn", "fail", "skip"]
Verdict = tuple[Status, str]

EXACT = 1e-9, 1e-4
"""Two runs that do the same arithmetic pass below the first share of an output's range, and fail above the second."""
ROUNDED = 1e-5, 1e-3
"""The same for runs whose steps differ by rounding, which an adaptive solver amplifies."""
SOLVED = 1e-3, 1e-2
"""The same for runs in which a solver takes different steps."""

_PAST: dict[Status, str] = {"pass": "passed", "fail": "failed", "warn": "warned", "skip": "skipped"}


@dataclass(frozen=True)
class Finding:
    probe: str
    status: Status
    detail: str


@dataclass(frozen=True, repr=False)
class CheckReport:
    fmu: Path
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return all(finding.status != "fail" for finding in self.findings)

    def __getitem__(self, probe: str) -> Finding:
        return {finding.probe: finding for finding in self.findings}[probe]

    def text(self, styled: Callable[[Status], str] = str.upper) -> str:
        """A line for each probe, and their counts."""
        lines = [f"{each.probe:19}{styled(each.status)}  {printable(each.detail)}" for each in self.findings]
        counts = Counter(finding.status for finding in self.findings)
        summary = ", ".join(f"{counts[status]} {word}" for status, word in _PAST.items() if counts[status])
        return "\n".join([*lines, "", f"{self.fmu}: {summary}"])

    def __repr__(self) -> str:
        return self.text()


def spans(reference: np.ndarray) -> np.ndarray:
    """Each column's range, with a floor so that rounding in a constant signal does not count as a large error."""
    return np.maximum(np.ptp(reference, axis=0), np.maximum(1e-4 * np.abs(reference).max(axis=0), 1e-12))


def compare(
    runs: dict[str, np.ndarray],
    expected: np.ndarray,
    names: Sequence[str],
    limits: tuple[float, float],
    scale: np.ndarray,
) -> Verdict:
    """Judge the worst of several runs, each keyed by words that say what was different about it."""
    if not names:
        return "skip", "The FMU has no scalar outputs to compare."
    shares = {
        how: np.nan_to_num(np.abs(actual - expected) / scale, nan=np.inf).max(axis=0) for how, actual in runs.items()
    }
    how = max(shares, key=lambda key: shares[key].max())
    worst = float(shares[how].max())
    if worst <= limits[0]:
        return "pass", f"Within {worst:.0e} of the range." if worst else "Identical."
    name = names[int(shares[how].argmax())]
    return "warn" if worst <= limits[1] else "fail", f"'{name}' is off by {100 * worst:.2g} % of its range {how}."
