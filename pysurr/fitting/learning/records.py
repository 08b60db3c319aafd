"""Runs laid end to end, as coarse and as few as training can afford."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

import numpy as np

from pysurr.fitting.problem import Problem, Run

_GOLDEN = (5**0.5 - 1) / 2
_WINDOWS = 12
_FEWEST_ROWS_IN_A_RUN = 150


@dataclass(frozen=True, eq=False)
class Records:
    drive: np.ndarray
    """In each row: the mean inputs until the next row, the inputs at this instant, and the parameters."""
    targets: np.ndarray
    emphasis: np.ndarray
    """The factor on each error, or zero where it does not count. The results' squares add up to a mean square."""
    bounds: np.ndarray
    """The first row of each run, then the number of rows."""
    inputs: int
    simulated: bool
    known_start: bool
    """Whether all runs open in one state."""

    def __len__(self) -> int:
        return len(self.drive)

    @staticmethod
    def of(problem: Problem, runs: Sequence[Run], stride: int = 1) -> "Records":
        drives, targets = [], []
        for run in runs:
            firsts = np.arange(0, len(run), stride)
            held = np.add.reduceat(run.inputs, firsts) / np.diff(firsts, append=len(run))[:, None]
            drives.append(np.c_[held, run.inputs[firsts], np.tile(run.parameters, (len(firsts), 1))])
            targets.append(run.outputs[firsts])
        rows = np.concatenate(targets)
        emphasis = np.tile(1 / output_ranges(problem) / np.sqrt(rows.size), (len(rows), 1))
        bounds = np.cumsum([0, *map(len, targets)])
        return Records(
            drive=np.concatenate(drives),
            targets=rows,
            emphasis=emphasis,
            bounds=bounds,
            inputs=len(problem.inputs),
            simulated=problem.known_start,
            known_start=problem.known_start and not problem.start_follows_inputs,
        )

    def errors(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs - self.targets) * self.emphasis

    def thinned(self, count: int) -> "Records":
        """Run in full, but compared at about `count` places, which do not lock on to any period."""
        share = count / self.targets.size
        if share >= 1:
            return self
        place = np.arange(len(self))[:, None] + np.arange(self.targets.shape[1]) * 7
        return replace(self, emphasis=self.emphasis * (place * _GOLDEN % 1 < share) / np.sqrt(share))

    def at_most(self, rows: int, errors: np.ndarray | None = None) -> "Records":
        """Runs from all over the records; given `errors`, about every third is among the worst.

        Long logs are cut into windows first. Simulations stay whole as far as they fit, since windows with starts of
        their own would hide how a model drifts.
        """
        if len(self) <= rows:
            return self
        if self.simulated:
            pieces = [np.arange(first, min(end, first + rows // 3)) for first, end in pairwise(self.bounds)]
        else:
            pieces = [np.arange(*ends) for ends in pairwise(self.segments(rows // _WINDOWS))]
        turn = np.arange(len(pieces)) * _GOLDEN % 1
        if errors is not None:
            worst_first = np.argsort([-np.mean(errors[piece] ** 2) for piece in pieces])
            turn[worst_first] = np.minimum(turn[worst_first], 2 * np.arange(len(pieces)) / len(pieces))
        shuffled = np.argsort(turn)
        count = np.searchsorted(np.cumsum([len(pieces[index]) for index in shuffled]), rows, side="right")
        chosen = np.sort(shuffled[:count])
        kept = np.concatenate([pieces[index] for index in chosen])
        return replace(
            self,
            drive=self.drive[kept],
            targets=self.targets[kept],
            emphasis=self.emphasis[kept] * np.sqrt(len(self) / len(kept)),
            bounds=np.cumsum([0, *(len(pieces[index]) for index in chosen)]),
        )

    def segments(self, length: int | None) -> np.ndarray:
        """Bounds that cut each run into pieces of at most `length` rows."""
        cuts = [
            np.linspace(first, end, ceil((end - first) / length) if length else 1, endpoint=False).astype(np.int64)
            for first, end in pairwise(self.bounds)
        ]
        return np.concatenate([*cuts, self.bounds[-1:]])


def output_ranges(problem: Problem) -> np.ndarray:
    ranges = np.ptp([limit(run.outputs, axis=0) for run in problem.training for limit in (np.min, np.max)], axis=0)
    return np.where(ranges > 0, ranges, 1.0)


def widest_stride(problem: Problem, loss: float) -> int:
    """The most steps that straight lines can span, missing no output by more than `loss` of its range, noise aside."""
    runs = problem.training[:: ceil(len(problem.training) / 16)]
    ranges = output_ranges(problem)
    direct = problem.feedthrough.any(axis=1)

    def midpoint_errors(half: int) -> np.ndarray:
        """Mean squares by output. What follows the inputs at once needs no interpolation."""
        parts = [np.c_[run.outputs / ranges, run.inputs][:100_000] for run in runs if len(run) > 2 * half]
        bends = np.concatenate([part[half:-half] - (part[: -2 * half] + part[2 * half :]) / 2 for part in parts])
        errors, inputs = np.hsplit(bends, [len(ranges)])
        errors[:, direct] -= inputs @ np.linalg.lstsq(inputs, errors[:, direct])[0]
        return np.mean(errors**2, axis=0)

    limit = max(map(len, runs)) // _FEWEST_ROWS_IN_A_RUN
    if limit < 2:
        return 1
    noise = 0.0 if problem.known_start else midpoint_errors(1)
    stride = half = 1
    # The mean square along a chord is 8/15 of that at its middle.
    while 2 * half <= limit and np.all(8 / 15 * (midpoint_errors(half) - noise) <= loss**2 + noise / 50):
        stride, half = 2 * half, ceil(1.2 * half)
    if stride == 2 and not problem.known_start:
        return 1  # at this span, bends cannot be told from noise
    return stride
