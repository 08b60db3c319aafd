"""Samples that leap off an otherwise smooth signal and back, which least squares would follow at any cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from pysurr.inverse.experiment import Experiment
from pysurr.inverse.linearise import discretised

_REACH, _DEGREE = 8, 5
"""A spike is judged against a polynomial through this many samples on each side."""
_LONGEST, _LISTED = 3, 5
_SUSPECT, _ABRUPT = 7.5, 3.0
"""A spike's roughness over the median around it, and over the roughness right beside it."""
_STRAY, _CLEAR = 6.0, 4.0
"""In standard errors: a spike's height, and a pulse's trace."""
_FINEST, _SMALLEST_CAUSE = 1e-5, 1e-3
"""The least roughness that counts in a sensor and in a possible cause, as shares of the signal's range."""


@dataclass(frozen=True, eq=False)
class Spike:
    sensor: int
    rows: np.ndarray
    heights: np.ndarray


def spikes_of(experiment: Experiment) -> list[Spike]:
    """In the sensors, apart from those that a known input may have caused."""
    time, known = experiment.time, np.hstack([experiment.smooth_inputs, experiment.held_inputs])
    found = [
        Spike(sensor, *each) for sensor, column in enumerate(experiment.measured.T) for each in _spikes(time, column)
    ]
    return unexplained(found, time, known)


def unexplained(spikes: list[Spike], time: np.ndarray, causes: np.ndarray) -> list[Spike]:
    """Those near which no column of `causes` changes abruptly."""
    near = np.zeros(len(time), bool)
    for column in causes.T if spikes else ():
        if len(rows := _usable(time, column)):
            _, suspects = _suspects(time[rows], column[rows], _SMALLEST_CAUSE * np.ptp(column[rows]))
            near[rows[suspects[:, None] + np.arange(5)]] = True
    return [spike for spike in spikes if not near[spike.rows].any()]


def without(experiment: Experiment, spikes: list[Spike]) -> Experiment:
    measured = experiment.measured.copy()
    for spike in spikes:
        measured[spike.rows, spike.sensor] = np.nan
    return replace(experiment, measured=measured)


def notes(experiment: Experiment, dropped: Sequence[Spike], kept: Sequence[Spike] = ()) -> list[str]:
    def listed(spikes: Sequence[Spike]) -> str:
        places = [
            f"{experiment.sensors[spike.sensor].name} at t = {experiment.time[spike.rows[0]]:.9g} s"
            for spike in spikes[:_LISTED]
        ]
        return ", ".join(places) + f" and {len(spikes) - _LISTED} more" * (len(spikes) > _LISTED)

    texts = (
        f"Left out as glitches of a sensor: {listed(dropped)}.",
        f"Taken for pulses of force, which they may be: {listed(kept)}. If one is a glitch, empty its cell.",
    )
    return [text for text, spikes in zip(texts, (dropped, kept), strict=True) if spikes]


def _usable(time: np.ndarray, column: np.ndarray) -> np.ndarray:
    """The rows with a value and a time of their own; none if they are too few or all alike."""
    rows = np.flatnonzero(np.isfinite(column) & (np.diff(time, prepend=-np.inf) > 0))
    return rows if len(rows) >= _DEGREE + 7 and np.ptp(column[rows]) else rows[:0]


def _suspects(time: np.ndarray, values: np.ndarray, quietest: float) -> tuple[np.ndarray, np.ndarray]:
    """The roughness of each five samples in a row, and where it stands out."""
    roughness = _roughness(time, values)
    usual = np.maximum(median_filter(roughness, 8 * _REACH + 1, mode="mirror"), quietest)
    return roughness, np.flatnonzero(roughness > _SUSPECT * usual)


def _spikes(time: np.ndarray, column: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows and heights of each."""
    if not len(rows := _usable(time, column)):
        return []
    time, values = time[rows], column[rows]
    changes = np.abs(np.diff(values))
    # A coarse converter flickers by its smallest change.
    quietest = max(changes[changes > 0].min() / 2, _FINEST * np.ptp(np.quantile(values, [0.05, 0.95])), 1e-300)
    roughness, suspects = _suspects(time, values, quietest)
    found, judged = [], np.zeros(len(rows), bool)
    for suspect in suspects[np.argsort(-roughness[suspects])]:
        if judged[suspect]:
            continue
        if spike := _spike_near(time, values, suspect + 2, quietest):
            first, end = max(0, spike[0][0] - 4), spike[0][-1] + 1
            beside = np.r_[roughness[max(0, first - 2) : first], roughness[end : end + 2]]
            if not judged[first:end].all() and roughness[first:end].max() > _ABRUPT * beside.max(initial=0):
                found.append((rows[spike[0]], spike[1]))
            judged[first:end] = True
        judged[max(0, suspect - 2) : suspect + 3] = True
    return sorted(found, key=lambda each: each[0][0])


def _roughness(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The fourth divided differences, scaled so that white noise keeps its size."""
    times = sliding_window_view(time, 5)
    weights = np.array([1 / np.prod(times[:, [at]] - np.delete(times, at, axis=1), axis=1) for at in range(5)])
    return np.abs((weights.T * sliding_window_view(values, 5)).sum(axis=1)) / np.linalg.norm(weights, axis=0)


def _spike_near(
    time: np.ndarray, values: np.ndarray, centre: int, quietest: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The shortest run of samples that all lie far off the curve through the others."""
    first = max(0, min(centre - _REACH, len(time) - 2 * _REACH - 1))
    near = np.arange(first, min(len(time), first + 2 * _REACH + 1))
    remainder = _remainder(time[near])
    left = remainder @ values[near]
    for length in range(1, min(_LONGEST, len(near) - _DEGREE - 6) + 1):
        runs = sliding_window_view(np.flatnonzero(np.abs(near - centre) <= _LONGEST), length)
        inverses = np.linalg.pinv(remainder[runs[:, :, None], runs[:, None, :]])
        heights = np.einsum("rij,rj->ri", inverses, left[runs])
        best = np.argmax((heights * left[runs]).sum(axis=1))
        rest = left - remainder[:, runs[best]] @ heights[best]
        noise = max(np.sqrt(rest @ rest / (len(near) - _DEGREE - 1 - length)), quietest)
        if (np.abs(heights[best]) > _STRAY * noise * np.sqrt(np.diag(inverses[best]))).all():
            return near[runs[best]], heights[best]
    return None


def _remainder(time: np.ndarray) -> np.ndarray:
    """The matrix that takes the best polynomial off samples at these times."""
    basis = np.linalg.qr(np.vander((time - time.mean()) / (np.ptp(time) or 1), _DEGREE + 1))[0]
    return np.asarray(np.eye(len(time)) - basis @ basis.T)


def pulse_responses(experiment: Experiment, jacobian: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[force, row, sensor] from the row at which a force is 1, and falls to 0 at the rows beside it."""
    n, m = len(jacobian) - len(experiment.sensors), len(experiment.unknowns)
    step = np.array([experiment.step])
    (transition,), (response,) = discretised(jacobian[None, :n, : n + m], step, sizes[: n + m], terms=2)
    rising, falling = response[:, :, 1], response[:, :, 0] - response[:, :, 1]
    states = [rising, transition @ rising + falling]
    while len(states) <= _REACH + _LONGEST:
        states.append(transition @ states[-1])
    sensed = jacobian[n:, :n] @ np.array(states)
    sensed[0] += jacobian[n:, n : n + m]
    return np.asarray(sensed.transpose(2, 0, 1))


def may_be_a_pulse(cleaned: Experiment, spike: Spike, responses: np.ndarray) -> bool:
    """A pulse of force leaves a trace in the later rows or in other sensors. A glitch is known by lacking it."""
    if spike.rows[0] == 0 or spike.rows[-1] == len(cleaned.time) - 1:
        return False  # no trace could show, and such a sample says next to nothing of the other rows
    near = np.arange(max(0, spike.rows[0] - _REACH), min(len(cleaned.time), spike.rows[-1] + _REACH + 1))
    lags = near[:, None] - spike.rows
    for response in responses:
        if not (peak := response[0, spike.sensor]):
            continue
        pulses = (lags >= 0)[:, :, None] * response[np.clip(lags, 0, len(response) - 1)]
        traces = np.einsum("krs,r->sk", pulses, spike.heights / peak)
        expected = seen = 0.0
        for trace, values in zip(traces, cleaned.measured[near].T, strict=True):
            if (freedom := (present := np.isfinite(values)).sum() - _DEGREE - 2) < 2:
                continue
            trace, left = (_remainder(cleaned.time[near][present]) @ np.c_[trace, values][present]).T
            rest = left - trace * (trace @ left) / (trace @ trace + 1e-300)
            variance = rest @ rest / freedom + (_FINEST * np.ptp(values[present])) ** 2 + 1e-200
            expected, seen = expected + trace @ trace / variance, seen + trace @ left / variance
        # `seen / expected` is the share of the trace that the log has. A very short pulse leaves only a part.
        margin = _CLEAR * np.sqrt(expected)
        if expected - seen <= margin or seen > max(margin, 0.1 * expected):
            return True
    return False
