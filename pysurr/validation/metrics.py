"""Error measures. Rows are times and columns are outputs."""

from itertools import product

import numpy as np


def rmse(errors: np.ndarray) -> np.ndarray:
    """Infinite for an output that diverged."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(np.sqrt(np.mean(errors**2, axis=0)), nan=np.inf, posinf=np.inf)


def span(reference: np.ndarray) -> np.ndarray:
    """Maximum less minimum. An output that stands still, to within rounding, is measured against its size."""
    spread, size = np.ptp(reference, axis=0), np.abs(reference).max(axis=0)
    return np.where(spread > 1e-12 * size, spread, np.where(size > 0, size, 1.0))


def nrmse(errors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """In percent of the reference's range."""
    return 100 * rmse(errors) / span(reference)


def is_white(errors: np.ndarray) -> bool:
    """Whether no column is correlated with its own past by more than chance explains (Box and Pierce's test)."""
    lags = min(50, len(errors) // 10)
    products = np.array([np.sum(errors[lag:] * errors[: len(errors) - lag], axis=0) for lag in range(lags + 1)])
    statistic = len(errors) * np.sum(products[1:] ** 2, axis=0)
    return bool(np.all(statistic < (lags + 4 * np.sqrt(2 * lags)) * products[0] ** 2))


def depends_on(errors: np.ndarray, inputs: np.ndarray) -> bool:
    """Whether the errors' mean changes with the level of an input, now or a few rows before, beyond chance."""
    errors = errors - errors.mean(axis=0)
    for column, lag in product(inputs.T, range(4)):
        levels = np.searchsorted(np.quantile(column, np.arange(1, 16) / 16), column[: len(column) - lag])
        sums = np.array([np.bincount(levels, each, 16) for each in errors[lag:].T])
        if ((sums**2 / np.maximum(np.bincount(levels, minlength=16), 1)).sum(axis=1) > 50 * errors.var(axis=0)).any():
            return True
    return False
