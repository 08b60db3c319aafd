"""A linear model as a sum of modes, and the least-squares steps that improve it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from pysurr.fitting.linear.filters import mode_states
from pysurr.fitting.linear.records import Condensed, Records, complex_columns, order_of, real_columns

FASTEST_POLE = 1e-10
"""A mode that dies within one step, but still has a continuous equivalent."""
_NARROWEST_ANGLE = 1e-9
_RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Modes:
    """`x' = poles·x + b·drive` and `y = Re(c·x) + d·drive`. A complex pole stands for its conjugate too."""

    poles: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    misfit: float
    """The RMS free-run error on the scaled training outputs."""

    @property
    def order(self) -> int:
        return order_of(self.poles)

    @property
    def static_gain(self) -> np.ndarray:
        return ((self.c / (1 - self.poles)) @ self.b).real + self.d

    def states(self, drive: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The states at each row, from `state`, which is moved on to the end."""
        return mode_states(self.poles, self.b, drive, state)

    def respond(self, drive: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        state = np.zeros(len(self.poles), complex) if start is None else start.astype(complex)
        blocks = np.array_split(drive, len(drive) // 20_000 + 1)
        return np.concatenate([(self.states(block, state) @ self.c.T).real + block @ self.d.T for block in blocks])


class LeastSquares:
    """Fits of any targets by the given columns. A faint ridge settles what the data leave open."""

    def __init__(self, columns: np.ndarray) -> None:
        self.norms = np.linalg.norm(columns, axis=0)
        # A column that is only rounding error must not be blown up to take part in the fit.
        self.norms = np.maximum(self.norms, 1e-7)
        stacked = np.concatenate([columns / self.norms, _RIDGE * np.eye(columns.shape[1])])
        basis, self.triangle = qr(stacked, mode="economic", check_finite=False)
        self.basis = basis[: len(columns)]

    def coefficients(self, targets: np.ndarray) -> np.ndarray:
        return (solve_triangular(self.triangle, self.basis.T @ targets, check_finite=False).T / self.norms).T

    def unexplained(self, targets: np.ndarray) -> np.ndarray:
        return targets - self.basis @ (self.basis.T @ targets)


def fits_by_output(states: np.ndarray, data: Condensed, direct: np.ndarray) -> list[LeastSquares]:
    """Each output is fitted by the states and by the drive channels that may reach it directly."""
    shared = {tuple(row): LeastSquares(np.c_[states, data.drive[:, row]]) for row in np.unique(direct, axis=0)}
    return [shared[tuple(row)] for row in direct]


@dataclass(frozen=True, eq=False)
class Trial:
    """The best modes with given poles and input weights, and what is needed to improve on them."""

    modes: Modes
    data: Condensed
    fits: list[LeastSquares]
    residuals: np.ndarray

    @staticmethod
    def of(records: Records, poles: np.ndarray, b: np.ndarray, data: Condensed | None = None) -> "Trial":
        data = data or records.condense(poles, b)
        states = real_columns(np.einsum("rkj,kj->rk", data.filtered_drive, b), poles)
        fits = fits_by_output(states, data, records.direct)
        order = states.shape[1]
        c, d = np.zeros((len(fits), order)), np.zeros(records.direct.shape)
        for output, fit in enumerate(fits):
            c[output], d[output, records.direct[output]] = np.split(fit.coefficients(data.response[:, output]), [order])
        residuals = data.response - states @ c.T - data.drive @ d.T
        misfit = float(np.linalg.norm(residuals) / np.sqrt(len(fits)))
        return Trial(Modes(poles, b, complex_columns(c, poles).conj(), d, misfit), data, fits, residuals)

    def jacobian(self) -> np.ndarray:
        """Of the outputs, with `c` and `d` refitted: by radius and angle of the poles, then by each channel of `b`."""
        poles, data = self.modes.poles, self.data
        turning = np.where(poles.imag != 0, poles / np.abs(poles), 1)
        blocks = []
        for c, fit in zip(self.modes.c, self.fits, strict=True):
            by_pole = c * turning * data.filtered_twice
            by_pole = by_pole.real + 1j * by_pole.imag * np.abs(poles)
            slopes = np.dstack([by_pole, c[:, None] * data.filtered_drive]).conj()
            blocks.append(fit.unexplained(real_columns(slopes, poles).transpose(0, 2, 1).reshape(len(slopes), -1)))
        return np.concatenate(blocks)

    def without_weakest(self, records: Records) -> "Trial":
        """Drops the mode that the others can best make up for."""
        poles = self.modes.poles
        paired = len(poles) + np.cumsum(poles.imag != 0) - 1
        losses = np.zeros(len(poles))
        for output, fit in enumerate(self.fits):
            inverse = solve_triangular(fit.triangle, np.eye(len(fit.triangle)), check_finite=False)
            explained = fit.basis.T @ self.data.response[:, output]
            # Rows of the inverse point along what only their own column can explain.
            first = inverse[: len(poles)] / np.linalg.norm(inverse[: len(poles)], axis=1, keepdims=True)
            second = inverse[paired[poles.imag != 0]]
            second -= (second * first[poles.imag != 0]).sum(axis=1, keepdims=True) * first[poles.imag != 0]
            losses += (first @ explained) ** 2
            losses[poles.imag != 0] += (second @ explained) ** 2 / np.maximum((second**2).sum(axis=1), 1e-300)
        choices = [np.arange(len(poles)) != mode for mode in np.argsort(losses)[:3]]
        if records.free_start:
            # A mode also serves by its free decay, which the condensed data no longer show.
            trials = [Trial.of(records, poles[keep], self.modes.b[keep]) for keep in choices]
            return min(trials, key=lambda trial: trial.modes.misfit)
        keep = choices[0]
        data = replace(
            self.data,
            filtered_drive=self.data.filtered_drive[:, keep],
            filtered_twice=self.data.filtered_twice[:, keep],
        )
        return Trial.of(records, poles[keep], self.modes.b[keep], data)


def stable_poles(radii: np.ndarray, angles: np.ndarray, paired: np.ndarray) -> np.ndarray:
    """The nearest poles that do not grow and have a continuous equivalent."""
    turned = np.exp(1j * np.clip(angles, _NARROWEST_ANGLE, np.pi - 1e-6))
    return np.clip(radii, FASTEST_POLE, 1) * np.where(paired, turned, 1)


def refined(
    records: Records, modes: Modes, steps: int, enough: float, settled: float, held: np.ndarray | None = None
) -> Trial:
    """Levenberg-Marquardt on the free-run error, until it is below `enough` or falls by less than `settled` a step.

    Poles that are marked in `held` stay where they are.
    """
    best = Trial.of(records, modes.poles, modes.b)
    paired = modes.poles.imag != 0
    count, order = len(paired), modes.order
    damping = 1e-6
    while steps > 0 and best.modes.misfit > enough:
        poles, b = best.modes.poles, best.modes.b
        jacobian, residuals = best.jacobian(), best.residuals.T.ravel()
        outward = (jacobian[:, :count].T @ residuals) > 0
        jacobian[:, :count] *= ~np.where(outward, np.abs(poles) >= 1 - 1e-15, np.abs(poles) <= 2 * FASTEST_POLE)
        # A mode's size is free in `c`, so its largest input weight stays as it is.
        pinned = np.argmax(np.abs(b), axis=1)
        jacobian[:, (1 + np.r_[pinned, pinned[paired]]) * order + np.arange(order)] = 0
        if held is not None:
            jacobian[:, :order] *= ~np.r_[held, held[paired]]
        norms = np.linalg.norm(jacobian, axis=0)
        free = norms > 1e-11
        if not free.any():
            break
        triangle = qr(np.c_[jacobian[:, free] / norms[free], residuals], mode="r", check_finite=False)[0]
        triangle = triangle[: free.sum()]
        while steps > 0:
            steps -= 1
            damped = np.concatenate([triangle, np.sqrt(damping) * np.eye(free.sum(), free.sum() + 1)])
            solved = qr(damped, mode="r", check_finite=False)[0][: free.sum()]
            change = np.zeros(len(norms))
            change[free] = solve_triangular(solved[:, :-1], solved[:, -1], check_finite=False) / norms[free]
            moves = complex_columns(change.reshape(-1, order), poles)
            moved = stable_poles(np.abs(poles) + moves[0].real, np.angle(poles) + moves[0].imag, paired)
            trial = Trial.of(records, moved, unit_rows(b + moves[1:].T))
            if trial.modes.misfit < best.modes.misfit:
                if trial.modes.misfit > (1 - settled) * best.modes.misfit:
                    return trial
                best, damping = trial, damping / 30
                break
            damping = max(30 * damping, 1e-8)
    return best


def unit_rows(b: np.ndarray) -> np.ndarray:
    return b / np.maximum(np.linalg.norm(b, axis=1, keepdims=True), 1e-300)
