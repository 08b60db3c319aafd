"""The training runs as the linear fit sees them: filtered through trial poles, and condensed to a triangular matrix.

Every quantity of the fit is a combination of a few filtered signals. The triangular factor of those signals has the
same inner products as they have, so it stands in for any number of rows, and is built a block at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.linalg.lapack import dtpqrt

from pysurr.fitting.linear import filters
from pysurr.fitting.problem import Problem, Run, Scale

_BLOCK_ROWS = 1024
_STATIC_WEIGHT = 30.0


def real_columns(values: np.ndarray, poles: np.ndarray) -> np.ndarray:
    """Along axis 1: every mode's real part, then the imaginary parts of the modes that oscillate."""
    return np.concatenate([values.real, values[:, poles.imag != 0].imag], axis=1)


def complex_columns(values: np.ndarray, poles: np.ndarray) -> np.ndarray:
    """The inverse of `real_columns`."""
    joined = values[:, : len(poles)].astype(complex)
    joined[:, poles.imag != 0] += 1j * values[:, len(poles) :]
    return joined


def order_of(poles: np.ndarray) -> int:
    return len(poles) + int(np.count_nonzero(poles.imag))


@dataclass(frozen=True, eq=False)
class Condensed:
    """Signals whose rows have been rotated into a few. The filtered ones are indexed by row, mode and channel."""

    filtered_drive: np.ndarray
    filtered_response: np.ndarray
    filtered_twice: np.ndarray
    drive: np.ndarray
    response: np.ndarray


@dataclass(frozen=True, eq=False)
class Records:
    """Scaled runs. The drive's channels are the inputs, the parameters, and ones if the system `moves` unforced.

    Where the start follows the inputs, a last group of channels holds the first inputs, in an extra row before the run.
    """

    drives: Sequence[np.ndarray]
    responses: Sequence[np.ndarray]
    direct: np.ndarray
    """Outputs by drive channels: where a direct term is allowed."""
    free_start: bool
    known_scale: Scale
    """Of the inputs and parameters."""
    output_scale: Scale
    moves: bool
    stride: int = 1
    noise: float = 0.3
    """The misfit to expect. It weighs the belief that unknown start states are of the size of the outputs."""
    static_gain: np.ndarray | None = None
    """If given, every fit is held to it."""

    @staticmethod
    def of(problem: Problem, runs: Sequence[Run]) -> "Records":
        """Measured from the original's own start where that is known, so that the surrogate starts there exactly."""
        idle, count = problem.idle, len(problem.inputs)
        knowns = Scale(
            np.r_[idle.inputs[0], idle.parameters]
            if idle
            else np.r_[problem.input_scale.centre, problem.parameter_scale.centre],
            np.r_[problem.input_scale.spread, problem.parameter_scale.spread],
        )
        outputs = Scale(idle.outputs[0], problem.output_scale.spread) if idle else problem.output_scale
        moves, follows = int(problem.rest_inputs is None), count * problem.start_follows_inputs
        drives, responses = [], []
        for run in runs:
            drive = np.zeros((len(run) + 1, len(knowns.centre) + moves + follows))
            drive[1:, : len(knowns.centre)] = knowns(np.c_[run.inputs, np.tile(run.parameters, (len(run), 1))])
            drive[1:, len(knowns.centre) :][:, :moves] = 1
            drive[0, len(knowns.centre) + moves :] = drive[1, :follows]
            response = np.pad(outputs(run.outputs), ((1, 0), (0, 0)))
            drives.append(drive if follows else drive[1:])
            responses.append(response if follows else response[1:])
        offsets = [True] * len(problem.parameters) + [idle is None] * moves + [False] * follows
        direct = np.c_[problem.feedthrough, np.tile(offsets, (len(problem.outputs), 1))].astype(bool)
        return Records(drives, responses, direct, not problem.known_start, knowns, outputs, bool(moves))

    @property
    def rows(self) -> int:
        return sum(ceil(len(drive) / self.stride) for drive in self.drives)

    @property
    def longest(self) -> int:
        return max(map(len, self.drives))

    def thinned(self, rows: int) -> "Records":
        """Filtered in full, but compared on about so many rows. An odd stride does not lock on to periodic signals."""
        count = max(int(np.searchsorted(np.cumsum([len(drive) for drive in self.drives]), 20 * rows)) + 1, 12)
        drives = self.drives[:count]
        return replace(self, drives=drives, responses=self.responses[:count], stride=sum(map(len, drives)) // rows | 1)

    def principal(self, count: int) -> "Records":
        """With the outputs mixed down to their `count` strongest combinations, which have the same poles."""
        if len(self.direct) <= count:
            return self
        mixes = np.linalg.eigh(sum(response.T @ response for response in self.responses))[1][:, -count:]
        direct = np.tile(self.direct.any(axis=0), (count, 1))
        return replace(self, responses=[response @ mixes for response in self.responses], direct=direct)

    def condense(self, poles: np.ndarray, mix: np.ndarray | None = None) -> Condensed:
        """With `mix` (modes by drive channels), its states are filtered twice; without, the response is filtered."""
        outputs, channels = self.direct.shape
        order = order_of(poles)
        weights = np.zeros((len(poles), channels + outputs), complex) if mix is None else mix.astype(complex)
        filtered = channels + (outputs if mix is None else 1)
        nuisance = order if self.free_start else 0

        def columns(states: np.ndarray, signals: np.ndarray) -> np.ndarray:
            parts = real_columns(states, poles)
            flat = parts[:, :, :filtered].transpose(0, 2, 1).reshape(len(signals), -1)
            return np.concatenate([parts[:, :nuisance, -1], flat, signals], axis=1)

        width = filtered * order + channels + outputs
        factor = np.zeros((nuisance + width, nuisance + width), order="F")
        # Without it, a huge offset and a huge start of a slow mode could cancel each other.
        swings = np.minimum(1, np.abs(poles.imag) / np.maximum(1 - np.abs(poles), 1 / self.longest))
        sizes = real_columns(1 + 1j * swings[None], poles).T[:nuisance]
        belief = 0.3 * self.noise * sizes * np.eye(nuisance, len(factor))
        for drive, response in zip(self.drives, self.responses, strict=True):
            # The leading rows take up what this run's own start state explains, and are dropped.
            factor[:nuisance] = belief
            state = np.zeros((len(poles), weights.shape[1] + 2), complex)
            state[:, -1] = 1
            span = _BLOCK_ROWS * self.stride
            for first in range(0, len(drive), span):
                signals = np.concatenate([drive[first : first + span], response[first : first + span]], axis=1)
                kept = filters.filtered(poles, weights, signals, state, self.stride)
                block = columns(kept, signals[:: self.stride])
                factor = dtpqrt(0, min(16, len(factor)), factor, block, overwrite_a=True, overwrite_b=True)[0]
        rows = factor[nuisance:, nuisance:] / np.sqrt(self.rows)
        if self.static_gain is not None:
            settled = np.c_[np.eye(channels), self.static_gain.T]
            gain = 1 / (1 + 1e-14 - poles)
            once = settled[:, None, : weights.shape[1]] * gain[:, None]
            twice = (once * weights).sum(axis=2) * gain
            steady = columns(np.dstack([once, twice, twice]), settled)[:, nuisance:]
            rows = np.concatenate([rows, _STATIC_WEIGHT * steady])
        states = rows[:, : filtered * order].reshape(len(rows), filtered, order).transpose(0, 2, 1)
        states = complex_columns(states, poles)
        signals = rows[:, filtered * order :]
        rest = states[:, :, channels:]
        return Condensed(states[:, :, :channels], rest, rest[:, :, 0], signals[:, :channels], signals[:, channels:])
