"""Finds poles by vector fitting in the time domain, which copes with time scales that lie decades apart."""

import numpy as np
from scipy.linalg import eigvals

from pysurr.fitting.linear.modes import LeastSquares, Modes, Trial, fits_by_output, stable_poles
from pysurr.fitting.linear.records import Condensed, Records, complex_columns, order_of, real_columns

_RELOCATIONS = 8
_MOST_RESPONSES = 6


def real_matrix(poles: np.ndarray) -> np.ndarray:
    """Multiplication by the poles, on states laid out as by `real_columns`."""
    return real_columns(complex_columns(np.eye(order_of(poles)), poles) * poles, poles).T


def more_poles(records: Records, modes: Modes | None, count: int) -> np.ndarray:
    """`count` more states' worth of poles, spread over the frequencies at which the error of `modes` lies."""
    length = min(records.longest, 1 << 16)
    power = np.zeros(length // 2 + 1)
    for drive, response in zip(records.drives[:8], records.responses, strict=False):
        error = response[:length] - (modes.respond(drive[:length]) if modes else 0)
        tapered = (error - error.mean(axis=0)) * np.hanning(len(error))[:, None]
        power += (np.abs(np.fft.rfft(tapered, length, axis=0)) ** 2).sum(axis=1)
    # White noise would draw every new pole to the highest frequencies.
    reach = 4 if length > 2000 else 1
    power = np.convolve(np.pad(power, reach, "symmetric"), np.ones(2 * reach + 1), "valid")
    cumulative = np.cumsum(np.maximum(power[1:] - 3 * np.median(power), 0))
    pairs = count // 2
    shares = np.r_[(np.arange(pairs) + 0.5) / max(pairs, 1), [0.5] * (count % 2)]
    angles = (np.searchsorted(cumulative, shares * cumulative[-1]) + 1 + shares) * 2 * np.pi / length
    paired = np.arange(len(angles)) < pairs
    return stable_poles(np.exp(-np.where(paired, 0.1, 1) * angles), 0.95 * angles, paired)


def _drive_fits(records: Records, data: Condensed, poles: np.ndarray) -> list[LeastSquares]:
    return fits_by_output(real_columns(data.filtered_drive, poles).reshape(len(data.drive), -1), data, records.direct)


def _relocated(data: Condensed, poles: np.ndarray, fits: list[LeastSquares]) -> np.ndarray:
    """The zeros of the filter that, applied to the responses, lets the present poles explain them best."""
    filtered = real_columns(data.filtered_response, poles)
    rows = np.concatenate(
        [fit.unexplained(np.c_[filtered[:, :, output], data.response[:, output]]) for output, fit in enumerate(fits)]
    )
    weights = LeastSquares(rows[:, :-1]).coefficients(rows[:, -1])
    matrix = real_matrix(poles - 1)
    matrix[: len(poles)] += weights
    zeros = 1 + eigvals(matrix)
    zeros = zeros[zeros.imag >= 0]
    return np.where(np.abs(zeros) > 1, zeros / np.maximum(np.abs(zeros), 1) ** 2, zeros)


def _with_continuous_equivalent(poles: np.ndarray) -> np.ndarray:
    """A negative pole alternates from step to step, which takes a pair in continuous time."""
    paired = (poles.imag != 0) | (poles.real < -0.02)
    return stable_poles(np.abs(poles), np.minimum(np.abs(np.angle(poles)), 0.999 * np.pi), paired)


def fitted_from(records: Records, poles: np.ndarray, enough: float) -> tuple[np.ndarray, Trial]:
    """Moves the poles to where they fit best; returns them, and the modes that they give with every channel free."""
    best, lowest, previous = poles, np.inf, np.inf
    few = records.principal(_MOST_RESPONSES)
    for _ in range(_RELOCATIONS):
        data = few.condense(poles)
        fits = _drive_fits(few, data, poles)
        misfit = np.sqrt(np.mean([np.sum(fit.unexplained(data.response[:, i]) ** 2) for i, fit in enumerate(fits)]))
        if misfit < lowest:
            best, lowest = poles, misfit
        if misfit < enough or abs(misfit - previous) < 0.002 * misfit:
            break
        poles, previous = _relocated(data, poles, fits), misfit
    return best, split(records, _with_continuous_equivalent(best))


def split(records: Records, poles: np.ndarray) -> Trial:
    """A pole's residue is a matrix of outputs by channels; each of its singular vectors makes one mode."""
    outputs, channels = records.direct.shape
    data = records.condense(poles, np.zeros((len(poles), channels)))
    fits = _drive_fits(records, data, poles)
    size = order_of(poles) * channels
    flat = np.array([fit.coefficients(data.response[:, output])[:size] for output, fit in enumerate(fits)])
    residues = complex_columns(flat.reshape(outputs, -1, channels), poles).conj()
    directions = [
        np.linalg.svd(residue if pole.imag else residue.real, full_matrices=False)[2]
        for pole, residue in zip(poles, residues.transpose(1, 0, 2), strict=True)
    ]
    source = np.repeat(np.arange(len(poles)), min(outputs, channels))
    filtered = data.filtered_drive[:, source]
    repeated = Condensed(filtered, filtered, filtered[:, :, 0], data.drive, data.response)
    return Trial.of(records, poles[source], np.concatenate(directions).astype(complex), repeated)
