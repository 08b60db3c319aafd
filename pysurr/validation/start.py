"""Estimates the state in which a log begins from its first rows."""

from collections.abc import Callable

import numpy as np

_NUDGE = 1e-5
_ROUNDS = 12


def best_start(respond: Callable[[np.ndarray], np.ndarray], measured: np.ndarray, visited: np.ndarray) -> np.ndarray:
    """The state for which `respond` comes nearest to `measured`, both scaled to order one.

    A few rows say little about slow or hidden states, so these are drawn towards the `visited` ones, and the more so
    the worse the rows can be matched.
    """
    centre = visited.mean(axis=0)
    sizes = np.maximum(np.sqrt((visited**2).mean(axis=0)), 1e-12)
    spread = np.concatenate([(visited - centre) / np.sqrt(len(visited)), 0.01 * np.diag(sizes)])
    basis = np.linalg.qr(spread).R.T

    def misfit(position: np.ndarray) -> np.ndarray:
        return np.nan_to_num((respond(centre + basis @ position) - measured).ravel(), nan=1e6).clip(-1e6, 1e6)

    position = np.zeros(len(centre))
    residual = misfit(position)
    for _ in range(_ROUNDS if len(centre) else 0):
        slopes = np.array([misfit(position + _NUDGE * unit) - residual for unit in np.eye(len(centre))]).T / _NUDGE
        left, gains, right = np.linalg.svd(slopes, full_matrices=False)
        wanted = slopes @ position - residual
        noise = np.sqrt(np.mean((wanted - left @ (left.T @ wanted)) ** 2)) + 1e-12
        step = right.T @ (gains / (gains**2 + noise**2) * (left.T @ wanted)) - position
        cost = residual @ residual + noise**2 * position @ position
        for length in (1, 0.3, 0.1, 0.01):
            moved = position + length * step
            after = misfit(moved)
            if (lower := after @ after + noise**2 * moved @ moved) < cost:
                break
        else:
            break
        position, residual = moved, after
        if lower > 0.99 * cost:
            break
    return centre + basis @ position
