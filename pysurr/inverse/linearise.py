"""The FMU along a trajectory, as a linear model in discrete time.

The FMU's own solver, with its events, says where each step ends. Jacobians only say how that end would move, so their
errors slow the iteration down but do not bias what it converges to.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cosim.errors import InputError, RunError
from cosim.fmu.batched.host import Points, Response
from cosim.fmu.batched.model import BatchedModel
from pysurr.inverse.experiment import Experiment

TERMS = 7
"""Of the polynomial that a force is between two rows."""
MAX_MATRIX_BYTES = 1 << 30

_FEW_STATES = 6
_SPOT_CHECKS = 48
_CHUNK_NUMBERS = 100_000


@dataclass(frozen=True, eq=False)
class Trajectory:
    states: np.ndarray
    pieces: np.ndarray
    """[row, force, power]"""
    held: bool = False
    """Whether all inputs stay constant from one row to the next."""

    def points(self, experiment: Experiment) -> Points:
        return replace(experiment.points(self.pieces, "hold" if self.held else "linear"), states=self.states)


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`z[k+1] = transition·z[k] + response·pieces[k] + offsets[k]` and `measured[k] = sensing·z[k] + direct·force[k]`.

    The matrices are those of `which[k]`, and the FMU's states are `base[k] + lift·z[k]`.
    """

    which: np.ndarray
    lengths: np.ndarray
    """In usual steps."""
    transition: np.ndarray
    response: np.ndarray
    sensing: np.ndarray
    direct: np.ndarray
    offsets: np.ndarray
    measured: np.ndarray
    base: np.ndarray
    lift: np.ndarray
    project: np.ndarray
    unsolved: np.ndarray
    """The steps on which the FMU's solver gave up."""


def tangents(model: BatchedModel, points: Points, rows: np.ndarray | slice, sizes: np.ndarray) -> Response:
    """`sizes` are those of the states and the smooth inputs."""
    assert points.states is not None
    some = Points(points.time[rows], points.pieces[rows, :, :1], points.held[rows], points.states[rows])
    magnitudes = np.abs(np.hstack([points.states, points.pieces[:, :, 0]])).max(axis=0)
    response = model.differentiate(some, 1e-5 * np.maximum(sizes, 1e-3 * magnitudes))
    if not (finite := np.isfinite(response.jacobians).all(axis=(1, 2))).all():
        time = some.time[finite.argmin()]
        raise RunError(f"The derivatives of '{model.setup.label}' are not finite near t = {time:.9g} s.")
    return response


def spots(rows: int) -> np.ndarray:
    """A few rows, spread so that no periodic motion can hide between them."""
    return np.unique((np.arange(_SPOT_CHECKS) * (math.sqrt(5) - 1) / 2 % 1 * rows).astype(int))


def linearise(
    model: BatchedModel, experiment: Experiment, path: Trajectory, sizes: np.ndarray, is_motion: bool
) -> Linearisation:
    """Unless the path `is_motion`, the FMU would stray far from it within a step, so only its tangent is followed."""
    points = path.points(experiment)
    rows, n = path.states.shape
    m = path.pieces.shape[1]
    steps = np.diff(experiment.time, append=experiment.time[-1])
    if n > _FEW_STATES and not model.has_events:
        jacobians = tangents(model, points, spots(rows), sizes).jacobians[:, :, : n + m]
        effects = jacobians * sizes[: n + m]
        constant = (np.ptp(effects, axis=0) <= 1e-7 * np.abs(effects[0]).max(axis=1, keepdims=True)).all()
        if constant and np.linalg.eigvals(jacobians[0, :n, :n]).real.max() * np.ptp(experiment.time) < 1:
            return _reduced(model, experiment, path, jacobians[0], sizes[: n + m])
    check_size(rows, n + m * TERMS)
    flow = tangents(model, points, slice(None), sizes)
    jacobians = flow.jacobians[:, :, : n + m]
    mean = (jacobians[:, :n] + jacobians[np.minimum(np.arange(rows) + 1, rows - 1), :n]) / 2
    if is_motion:
        transition, response = discretised(mean, steps, sizes[: n + m])
        flow = model.run(points)
    else:
        with_rates = np.concatenate([mean, flow.rates[:, :, None]], axis=2)
        transition, response = discretised(with_rates, steps, np.append(sizes[: n + m], 1))
        response, flow = response[:, :, :m], replace(flow, ends=(flow.states + response[:, :, m, 0])[:-1])
    sensing, direct = jacobians[:, n:, :n], jacobians[:, n:, n:]
    ends = np.vstack([np.where(np.isnan(flow.ends), path.states[1:], flow.ends), path.states[-1:]])
    offsets = ends - np.einsum("kij,kj->ki", transition, flow.states) - np.einsum("kijl,kjl->ki", response, path.pieces)
    explained = np.einsum("kij,kj->ki", sensing, flow.states) + np.einsum("kij,kj->ki", direct, path.pieces[:, :, 0])
    return Linearisation(
        np.arange(rows),
        steps / experiment.step,
        transition,
        response,
        sensing,
        direct,
        offsets,
        measured=experiment.measured - flow.outputs + explained,
        base=np.zeros((rows, n)),
        lift=np.eye(n),
        project=np.eye(n),
        unsolved=np.flatnonzero(np.isnan(flow.ends).any(axis=1)),
    )


def check_size(matrices: int, width: int) -> None:
    if 8 * matrices * width**2 > MAX_MATRIX_BYTES:
        raise InputError(
            f"{matrices} rows are too many for this model, which needs new matrices at each row: the limit is "
            f"{MAX_MATRIX_BYTES // (8 * width**2)}. Split the log, or thin it out to even steps."
        )


def discretised(
    slopes: np.ndarray, steps: np.ndarray, sizes: np.ndarray, terms: int = TERMS
) -> tuple[np.ndarray, np.ndarray]:
    """For each `[A B]` and step, the transition matrix and the response to each power of each input."""
    n, m = slopes.shape[1], slopes.shape[2] - slopes.shape[1]
    width, count = n + m * terms, len(steps)
    powers = np.kron(np.eye(m), np.diag(np.arange(1.0, terms), 1))
    result, chunk = np.empty((count, n, width)), max(1, _CHUNK_NUMBERS // width**2)
    for first in range(0, count, chunk):
        part = slice(first, first + chunk)
        generator = np.zeros((len(steps[part]), width, width))
        scaled = (slopes[part] if len(slopes) > 1 else slopes) * sizes / sizes[:n, None]
        generator[:, :n, np.r_[:n, n:width:terms]] = scaled * steps[part, None, None]
        generator[:, n:, n:] = powers
        result[part] = _exponentials(generator, n)[:, :n]
    result *= sizes[:n, None] / np.append(sizes[:n], np.repeat(sizes[n:], terms))
    return result[:, :, :n], result[:, :, n:].reshape(count, n, m, terms)


def _exponentials(generators: np.ndarray, n: int) -> np.ndarray:
    """Of a whole stack at once, where SciPy loops in Python. Past the first `n` columns they are nilpotent.

    The identity is added last, so that the slow modes of a stiff model keep their digits through the squarings.
    """
    halvings = math.ceil(math.log2(max(1.0, 2 * np.abs(generators[:, :n, :n]).sum(axis=1).max(initial=0))))
    change = small = generators / 2.0**halvings
    for term in range(TERMS + 8, 1, -1):
        change = small + small @ change / term
    for _ in range(halvings):
        change = 2 * change + change @ change
    return np.asarray(change + np.eye(generators.shape[1]))


def _reduced(
    model: BatchedModel, experiment: Experiment, path: Trajectory, jacobian: np.ndarray, sizes: np.ndarray
) -> Linearisation:
    """A stable linear model needs one set of matrices, and only the states that matter at this sampling rate."""
    rows, n = path.states.shape
    steps = np.diff(experiment.time, append=experiment.time[-1]) / experiment.step
    lengths, which = np.unique(steps.round(5), return_inverse=True)
    check_size(len(lengths), n + TERMS * path.pieces.shape[1])
    transition, response = discretised(jacobian[None, :n], np.append(lengths, 1) * experiment.step, sizes)
    causes = np.hstack([(response[-1] * sizes[n:, None]).reshape(n, -1), 1e-3 * np.diag(sizes[:n])])
    lift, project = _balance(transition[-1], causes, jacobian[n:, :n] / experiment.spread[:, None], sizes[:n], rows)
    response = np.einsum("ij,kjlp->kilp", project, response[:-1])
    free = model.run(replace(path.points(experiment), states=None), start_state=path.states[0])
    offsets = np.zeros((rows, len(project)))
    for force, power in np.ndindex(path.pieces.shape[1:]):
        offsets -= response[which, :, force, power] * path.pieces[:, force, power, None]
    return Linearisation(
        which,
        lengths,
        project @ transition[:-1] @ lift,
        response,
        np.tile(jacobian[n:, :n] @ lift, (len(lengths), 1, 1)),
        np.tile(jacobian[n:, n:], (len(lengths), 1, 1)),
        offsets,
        measured=experiment.measured - free.outputs + path.pieces[:, :, 0] @ jacobian[n:, n:].T,
        base=free.states,
        lift=lift,
        project=project,
        unsolved=np.zeros(0, int),
    )


def _balance(
    transition: np.ndarray, causes: np.ndarray, effects: np.ndarray, sizes: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Balanced truncation over a finite horizon, which also suits undamped modes."""
    power, reach, sight = transition * sizes / sizes[:, None], causes.T / sizes, effects * sizes
    for _ in range(rows.bit_length()):
        reach = np.linalg.qr(np.vstack([reach, reach @ power.T]), mode="r")
        sight = np.linalg.qr(np.vstack([sight, sight @ power]), mode="r")
        power = power @ power
    left, values, right = np.linalg.svd(sight @ reach.T, full_matrices=False)
    kept = values > 1e-8 * values[0]
    weights = values[kept] ** -0.5
    return sizes[:, None] * (reach.T @ right[kept].T * weights), (left[:, kept] * weights).T @ sight / sizes
