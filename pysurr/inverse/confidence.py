"""Confidence intervals of fitted parameters, from the curvature of the misfit."""

from dataclasses import replace

import numpy as np
from scipy.fft import next_fast_len
from scipy.special import stdtrit

from pysurr.inverse.output_error import Fit, OutputError

_STEP = 2e-5
_UNBOUNDED = 1e3


def half_widths(problem: OutputError, fit: Fit) -> np.ndarray:
    """At 95 %, as fractions of the ranges. They are large along any direction in which the log says nothing."""
    errors = problem.errors(fit)
    noise, count = problem.noise(errors), len(fit.place)
    slopes = _slopes(problem, fit, _STEP) / noise[:, None]
    flat = slopes.reshape(-1, count)
    lengths = np.linalg.norm(flat, axis=0) + 1 / _UNBOUNDED
    _, values, directions = np.linalg.svd(np.linalg.qr(flat / lengths, mode="r"))
    values = np.pad(values, (0, count - len(values)))
    seen = values > 1e-6
    if values[-1] < 1e-2 or (lengths * _STEP / np.sqrt(len(errors))).min() * noise.max() < 1e-8:
        # On clean data, the rounding in weak slopes would pass for information.
        doubt = flat - (_slopes(problem, fit, 2 * _STEP) / noise[:, None]).reshape(-1, count)
        seen &= values > 5 * np.linalg.norm(doubt / lengths @ directions.T, axis=0)
    inverse = (directions[seen].T / values[seen] ** 2) @ directions[seen] / np.outer(lengths, lengths)
    coloured = inverse @ _coloured_information(slopes, errors / noise) @ inverse
    freedom = max(1, int(np.count_nonzero(errors)) - count)
    deviations = np.sqrt(np.maximum(np.diag(inverse), np.diag(coloured)) * (1 + count / freedom))
    unseen = np.linalg.norm(directions[~seen], axis=0) > 1e-2
    return np.where(unseen, _UNBOUNDED, stdtrit(freedom, 0.975) * deviations)


def _slopes(problem: OutputError, fit: Fit, step: float) -> np.ndarray:
    """[row, sensor, parameter]"""
    columns = []
    for index, direction in enumerate(np.eye(len(fit.place))):
        ends = np.array([fit.place - step * direction, fit.place + step * direction])
        ends[:, : problem.count] = np.clip(ends[:, : problem.count], 0, 1)
        before, after = (problem.errors(replace(fit, place=place)) for place in ends)
        columns.append((after - before) / (ends[1, index] - ends[0, index]))
    return np.stack(columns, axis=2)


def _coloured_information(slopes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """`Jᵀ Σ J` with the residuals' own autocovariance: filtered noise and model error say less than white noise."""
    rows = len(errors)
    lags = min(rows // 4, int(3 * np.sqrt(rows)))
    taper = np.bartlett(2 * lags + 3)[1:-1, None]
    covariances = taper * _convolved(errors, errors[::-1])[rows - 1 - lags : rows + lags] / rows
    smeared = _convolved(slopes, covariances[:, :, None])[lags : lags + rows]
    return np.asarray(np.einsum("ksi,ksj->ij", slopes, smeared))


def _convolved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Along the rows. Importing scipy.signal would take longer than a small calibration."""
    size = next_fast_len(len(a) + len(b) - 1, real=True)
    return np.fft.irfft(np.fft.rfft(a, size, 0) * np.fft.rfft(b, size, 0), size, 0)
