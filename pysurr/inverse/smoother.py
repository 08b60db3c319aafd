"""The most probable force and its uncertainty, for one linearisation and one prior.

The prior makes each force a spline with a knot at every row, whose highest derivative is white noise. Its Taylor
coefficients join the FMU's states, which leaves a linear smoothing problem whose cost grows linearly with the rows.
Time is counted in usual steps.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import factorial

from pysurr.inverse import riccati
from pysurr.inverse.linearise import TERMS, Linearisation, Trajectory

MAX_ORDER = TERMS - 1
# Each force's disturbances in a step: its roughness; then, at a break, its mean and slope within the step and a change
# in each Taylor coefficient after it.
ROUGHNESS, MEAN, SLOPE, JUMP = range(4)


class Break(NamedTuple):
    """Somewhere between `row` and the next one a force starts afresh: its value too if it `jumps`, else its slope."""

    force: int
    row: int
    jumps: bool


@dataclass(frozen=True, eq=False)
class Prior:
    order: int
    """Which derivative is white noise."""
    roughness: np.ndarray
    """[row, force]: the standard deviation of that noise."""
    noise: np.ndarray
    """Each sensor's standard deviation."""
    corner: float = 0.0
    """Below this frequency, in radians per step, the spectrum is flat. At 0 a force may wander without bound."""
    breaks: tuple[Break, ...] = ()
    cuts: tuple[tuple[int, int], ...] = ()
    """The forces and rows at which the roughness may change."""
    known_start: bool = False
    held: bool = False


@dataclass(frozen=True, eq=False)
class Scales:
    """Rough sizes, which bound what is otherwise unknown at the start and after a break."""

    centre: np.ndarray
    derivatives: np.ndarray
    """[force, order of the derivative]"""
    jumps: np.ndarray
    states: np.ndarray
    start: np.ndarray
    """The FMU's own start state."""
    quietest: np.ndarray
    """The least noise that a sensor is believed to have."""


@dataclass(frozen=True, eq=False)
class Posterior:
    prior: Prior
    evidence: float
    """The log-likelihood of the data under the prior."""
    states: np.ndarray
    force: np.ndarray
    deviation: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray
    shocks: np.ndarray
    """[row, force, kind of disturbance], in units of their prior spread."""
    shock_variances: np.ndarray
    scores: np.ndarray
    """[row, force]: how strongly the data ask for a break, as a squared t statistic."""

    @property
    def freedom(self) -> np.ndarray:
        """[row, force]: the degrees of freedom that the roughness uses."""
        return np.clip(1 - self.shock_variances[:, :, ROUGHNESS], 0, 1)


def _feedback(order: int, corner: float) -> np.ndarray:
    """The highest derivative's pull on the Taylor coefficients that gives the spline a Butterworth spectrum."""
    if not corner:
        return np.zeros(order)
    change = sum(np.eye(order, k=power) / math.factorial(power) for power in range(order)) - np.eye(order)
    entry = 1 / factorial(order - np.arange(order))
    reach = np.column_stack([np.linalg.matrix_power(change, power) @ entry for power in range(order)])
    polynomial = np.eye(order, dtype=complex)
    for pole in np.exp(1j * np.pi * (2 * np.arange(order) + order + 1) / (2 * order)):
        polynomial = polynomial @ (change - np.expm1(corner * pole) * np.eye(order))
    return np.asarray(np.linalg.solve(reach, polynomial.real)[-1])


def spline_maps(order: int, corner: float, held: bool, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a force's coefficients, its level and its disturbances: its polynomial in a step, and its next state."""
    size, length = order + 1, lengths[:, None]
    taylor = length ** np.arange(size) / factorial(np.arange(size))
    pull, highest = _feedback(order, corner), np.zeros((len(lengths), size + JUMP + order))
    highest[:, :order], highest[:, order] = -pull, pull[0]
    highest[:, size + ROUGHNESS] = np.maximum(lengths, 1e-12) ** -0.5
    piece, following = (np.zeros((len(lengths), rows, highest.shape[1])) for rows in (TERMS, size))
    for power in range(order):
        piece[:, power, power] = taylor[:, power]
        following[:, power, power:order] = taylor[:, : order - power]
        following[:, power] += taylor[:, order - power, None] * highest
        following[:, power, size + JUMP + power] = 1
    following[:, order, order] = 1
    if held:
        piece[:, 1:] = 0
    else:
        piece[:, order] = taylor[:, order, None] * highest
        # Both shapes are 0 at the row itself, where feed-through would show them.
        piece[:, 1, size + MEAN], piece[:, 1:3, size + SLOPE] = 2, (-2, 3)
    return piece, following


class Smoother:
    def __init__(self, linear: Linearisation, scales: Scales) -> None:
        self.linear, self.scales = linear, scales
        self.rows, self.forces, self._n = len(linear.which), len(scales.centre), linear.transition.shape[1]
        self._shape: tuple[int, float, bool] | None = None
        self._counts = np.isfinite(linear.measured).sum(axis=0)

    def _assemble(self, prior: Prior) -> None:
        if self._shape == (shape := (prior.order, prior.corner, prior.held)):
            return
        linear, n, size, kinds = self.linear, self._n, prior.order + 1, JUMP + prior.order
        self._shape, width, count = shape, n + self.forces * size, len(linear.lengths)
        lengths, alike = np.unique(linear.lengths.round(9), return_inverse=True)
        piece, following = spline_maps(*shape, lengths)
        self._piece, self._piece_at = piece, alike[linear.which]
        self._steps = np.zeros((count, width, width + self.forces * kinds))
        self._sensors = np.zeros((count, len(prior.noise), width))
        self._steps[:, :n, :n], self._sensors[:, :, :n] = linear.transition, linear.sensing
        self._values = n + size * np.arange(self.forces)
        self._sensors[:, :, self._values] = linear.direct
        for force, first in enumerate(self._values):
            own = slice(first, first + size)
            for columns, part in ((own, slice(size)), (np.s_[width + force * kinds :], slice(size, None))):
                driven = linear.response[:, :, force] @ piece[:, :, part][alike]
                block = self._steps[:, :, columns][:, :, : driven.shape[2]]
                block[:, :n], block[:, own] = driven, following[:, :, part][alike]
        self._offsets = np.pad(linear.offsets, ((0, 0), (0, width - n)))
        self._probes = (self._values[:, None] + np.arange(min(prior.order, 2))).ravel()

    def spreads(self, prior: Prior, rows: slice = slice(None)) -> np.ndarray:
        """[row, force, kind of disturbance]"""
        first, end, _ = rows.indices(self.rows)
        spreads = np.zeros((end - first, self.forces, JUMP + prior.order))
        spreads[:, :, ROUGHNESS] = prior.roughness[rows]
        for force, row, jumps in prior.breaks:
            if first <= row < end:
                sizes = self.scales.derivatives[force]
                spreads[row - first, force, JUMP:] = sizes[: prior.order]
                spreads[row - first, force, MEAN : JUMP + 1] = self.scales.jumps[force] if jumps else sizes[1]
        spreads[-1] = 0
        return spreads

    def _start(self, prior: Prior, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the first state, and a square root of its covariance."""
        linear, scales, n = self.linear, self.scales, self._n
        mean = np.zeros(self._steps.shape[1])
        mean[:n] = linear.project @ (scales.start - linear.base[0])
        sizes = np.column_stack([scales.derivatives[:, : prior.order], scales.derivatives[:, 0]]).ravel()
        mean[self._values] = mean[self._values + prior.order] = scales.centre
        free = linear.project * scales.states if state is not None or not prior.known_start else np.zeros((n, 0))
        root = np.zeros((len(mean), free.shape[1] + len(sizes)))
        root[:n, : free.shape[1]], root[n:, free.shape[1] :] = free, np.diag(sizes)
        if state is not None:
            mean[:n] = state[:n]
        return mean, root

    def _backward(
        self, prior: Prior, rows: slice, state: np.ndarray | None, keep: bool
    ) -> tuple[float, tuple[np.ndarray, ...]]:
        self._assemble(prior)
        which, spreads = self.linear.which[rows], self.spreads(prior, rows)
        spreads, width = spreads.reshape(len(which), -1), self._steps.shape[1]
        rules = np.zeros((np.count_nonzero(spreads) if keep else 0, spreads.shape[1] + width + 1))
        slopes = np.zeros((len(which) * keep, len(self._probes), width + 1))
        model = self._steps, which, self._offsets[rows], spreads, self._sensors
        found, cost = riccati.backward(*model, self.linear.measured[rows], prior.noise, self._probes, rules, slopes)
        mean, root = self._start(prior, state)
        free = root.shape[1]
        first = np.column_stack([found[:, :-1] @ root, found[:, -1] - found[:, :-1] @ mean])
        final = np.asarray(np.linalg.qr(np.vstack([first, np.eye(free, free + 1)]), mode="r"))
        cost += np.log(np.abs(np.diag(final)[:free])).sum() + final[free, free] ** 2 / 2
        evidence = float(np.nan_to_num(-cost - self._counts @ np.log(prior.noise), nan=-np.inf, neginf=-np.inf))
        if not keep:
            return evidence, ()
        root = solve_triangular(final[:free, :free], root.T, trans="T", check_finite=False).T
        return evidence, (*model, self._probes, rules, slopes, mean + root @ final[:free, free], root)

    def evidence(self, prior: Prior, rows: slice = slice(None), near: Posterior | None = None) -> float:
        """For some `rows` only, it serves to compare priors of the same noise, and starts from a state `near`."""
        return self._backward(prior, rows, near.states[rows.start] if near and rows.start else None, keep=False)[0]

    def start_doubts(self, prior: Prior) -> np.ndarray:
        """For each independent direction of a free start state, the share of its spread that the data leave."""
        root = self._backward(prior, slice(None), None, keep=True)[1][-1]
        before = np.linalg.qr((self.linear.project * self.scales.states).T, mode="r")
        after = solve_triangular(before, root[: self._n], trans="T", check_finite=False)
        return np.asarray(np.clip(np.linalg.svd(after, compute_uv=False), 1e-16, 1))

    def solve(self, prior: Prior) -> Posterior:
        evidence, (*arguments, root) = self._backward(prior, slice(None), None, keep=True)
        found = riccati.forward(*arguments, root @ root.T)
        states, variances, outputs, output_variances, shocks, shock_variances, scores = found
        by_force = self.rows, self.forces, -1
        return Posterior(
            prior,
            evidence,
            states,
            force=states[:, self._values],
            deviation=np.sqrt(np.abs(variances[:, self._values])),
            residuals=self.linear.measured - outputs,
            leverage=np.clip(output_variances / prior.noise**2, 0, 1),
            shocks=shocks.reshape(by_force),
            shock_variances=shock_variances.reshape(by_force),
            scores=np.roll(scores.reshape(by_force).max(axis=2), -1, axis=0),
        )

    def trajectory(self, posterior: Posterior) -> Trajectory:
        prior, linear, n = posterior.prior, self.linear, self._n
        self._assemble(prior)
        coefficients = posterior.states[:, n:].reshape(self.rows, self.forces, -1)
        causes = np.concatenate([coefficients, posterior.shocks * self.spreads(prior)], axis=2)
        states = linear.base + posterior.states[:, :n] @ linear.lift.T
        if prior.known_start:
            states[0] = self.scales.start
        return Trajectory(states, causes @ self._piece[self._piece_at].transpose(0, 2, 1), prior.held)

    def tune(self, prior: Prior, passes: int = 20) -> Posterior:
        """Raise the evidence by MacKay's fixed point: each variance is a sum of squares over its degrees of freedom."""
        best = self.solve(prior)
        for _ in range(passes - 1):
            trial = self.solve(self._retuned(best))
            gain = trial.evidence - best.evidence
            best = trial if gain > 0 else best
            if not gain > 0.03 + 1e-5 * self.rows:
                break
        return best

    def cautious(self, posterior: Posterior) -> Posterior:
        """The likeliest roughness is often 0, which would close the band. Keep what the data cannot rule out."""
        for _ in range(8):
            prior = self._retuned(posterior, allowance=1.0)
            if np.abs(np.log(prior.roughness / posterior.prior.roughness)).max() < 0.1:
                break
            posterior = self.solve(prior)
        return posterior

    def _retuned(self, posterior: Posterior, allowance: float = 0.0) -> Prior:
        prior, measured = posterior.prior, np.isfinite(posterior.residuals)
        left = np.maximum(((1 - posterior.leverage) * measured).sum(axis=0), 1e-6)
        noise = np.maximum(np.sqrt(np.nansum(posterior.residuals**2, axis=0) / left), self.scales.quietest)
        roughness, freedom = prior.roughness.copy(), posterior.freedom
        for force in range(self.forces):
            edges = np.array([0, *sorted(row for each, row in prior.cuts if each == force)])
            squares = np.add.reduceat(posterior.shocks[:, force, ROUGHNESS] ** 2, edges)
            used = np.add.reduceat(freedom[:, force], edges)
            # The small addends stop the fall of a roughness that no longer matters.
            factors = np.clip((squares + allowance + 1e-3) / (used + 1e-3), 1e-6, 1e6) ** 0.5
            roughness[:, force] *= np.repeat(factors, np.diff(edges, append=self.rows))
        return replace(prior, noise=noise, roughness=roughness)
