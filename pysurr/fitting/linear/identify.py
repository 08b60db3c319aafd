"""Identifies the linear surrogate, and the linear cores from which the nonlinear families start."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from pysurr.fitting.linear.modes import Modes
from pysurr.fitting.linear.poles import real_matrix
from pysurr.fitting.linear.records import Records, real_columns
from pysurr.fitting.linear.search import OrderSearch, Scored, start_of
from pysurr.fitting.problem import LinearFit, LinearModel, Problem
from pysurr.surrogates.definition import Port, Surrogate

_ROWS_LOOKED_AT = 500
_UNSEEN = 1e-4
"""In an output's standard deviations."""


def identify(
    problem: Problem, target: float | None = None, seconds_left: Callable[[], float] = lambda: np.inf
) -> LinearFit:
    """The smallest stable model that meets the `target` NRMSE, or that no larger one clearly beats."""
    # The matrices are small: more threads only wait for each other, and change the rounding.
    with threadpool_limits(1):
        search = OrderSearch(problem, seconds_left)
        chosen = search.run(target)
        cores = {order: _core(problem, search.all_rows, scored) for order, scored in sorted(search.by_order.items())}
        modes = search.static(chosen) or chosen.modes
        continuous = surrogate = _surrogate(problem, search.all_rows, modes, continuous=True)
        if _swings_between_samples(modes):
            surrogate = _surrogate(problem, search.all_rows, modes, continuous=False)
        return LinearFit(surrogate, continuous, cores[chosen.modes.order], cores)


def _swings_between_samples(modes: Modes) -> bool:
    """Whether the continuous step responses stray further from straight lines between samples than held values would.

    No single mode does so. But a dead time is matched at the samples by fast modes that cancel only there.
    """
    rates, decays = np.log(modes.poles), modes.poles ** np.arange(_ROWS_LOOKED_AT)[:, None]

    def peaks(shares: np.ndarray | float) -> np.ndarray:
        """By channel and output, of so much of each mode's change in a step."""
        return np.array([np.abs(((decays * shares * b) @ modes.c.T).real).max(axis=0) for b in modes.b.T])

    def swings(time: float) -> np.ndarray:
        covered = np.divide(np.expm1(time * rates), np.expm1(rates), out=np.full_like(rates, time), where=rates != 0)
        return peaks(covered - time)

    held = peaks(1.0)
    held += 0.1 * held.max(axis=0) + _UNSEEN  # a channel that hardly acts is mostly noise
    return any((swings(time) > held).any() for time in np.arange(1, 8) / 8)


def _first_state(problem: Problem, records: Records, modes: Modes) -> np.ndarray:
    if not records.free_start or not modes.order:
        return np.zeros(len(modes.poles), complex)
    return start_of(modes, records.drives[0], records.responses[0], problem.warm_up)


def _visited(records: Records, modes: Modes) -> np.ndarray:
    """A sample of the states on the training runs."""
    rows = max(100_000 // len(records.drives), 5_000)
    runs = [modes.states(drive[:rows], np.zeros(len(modes.poles), complex)) for drive in records.drives]
    return real_columns(np.concatenate([run[:: len(run) // 1000 | 1] for run in runs]), modes.poles)


def _split(records: Records, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights on the drive as weights on the unscaled knowns, a constant, and weights on the first inputs."""
    scale = records.known_scale
    knowns, ones, first = np.split(matrix, [len(scale.centre), len(scale.centre) + records.moves], axis=1)
    weights = knowns / scale.spread
    return weights, ones.sum(axis=1) - weights @ scale.centre, first / scale.spread[: first.shape[1]]


def _surrogate(problem: Problem, records: Records, modes: Modes, continuous: bool) -> Surrogate:
    """With its inputs held over each step, the continuous model is exactly the discrete one at the samples."""
    poles = modes.poles
    rates = np.log(poles)
    rates = np.minimum(rates.real, 0) + 1j * rates.imag
    rates.real[np.abs(poles) > 1 - 1e-15] = 0
    held = np.divide(rates, np.expm1(rates), out=np.ones_like(rates), where=rates != 0)
    own, gain = (rates / problem.step, held / problem.step) if continuous else (poles, 1)
    sizes = np.sqrt((_visited(records, modes) ** 2).mean(axis=0))
    sizes = np.where(sizes > 0, sizes, 1)[:, None]

    b, drift, _ = _split(records, real_columns(modes.b.T * gain, poles).T / sizes)
    d, offset, _ = _split(records, modes.d * records.output_scale.spread[:, None])
    follow = _split(records, real_columns(modes.b.T, poles).T / sizes)[2]
    start = real_columns(_first_state(problem, records, modes)[None], poles)[0] / sizes[:, 0]
    arrays = {
        "A": real_matrix(own) * sizes.T / sizes,
        "B": b,
        "c": drift,
        "C": real_columns(modes.c.conj(), poles) * sizes.T * records.output_scale.spread[:, None],
        "D": d,
        "d": offset + records.output_scale.centre,
        "x0": start - follow @ records.known_scale.centre[: follow.shape[1]],
    }
    if follow.size:
        arrays["S"] = np.pad(follow, ((0, 0), (0, len(problem.parameters))))
    return Surrogate(
        family="linear",
        arrays=arrays,
        inputs=tuple(map(Port, problem.inputs)),
        outputs=tuple(map(Port, problem.outputs)),
        parameters=tuple(map(Port, problem.parameters)),
        step=problem.step,
        continuous=continuous,
        state_nominals=(1.0,) * modes.order,
    )


def _core(problem: Problem, records: Records, scored: Scored) -> LinearModel:
    """In states that are uncorrelated on the data, since close modes cancel each other with large weights."""
    modes, poles, count = scored.modes, scored.modes.poles, len(problem.inputs)
    visited = _visited(records, modes)
    sizes = np.maximum(np.sqrt((visited**2).mean(axis=0)), 1e-12)
    stacked = np.concatenate([visited / sizes / np.sqrt(len(visited)), 1e-6 * np.eye(modes.order)])
    basis = sizes[:, None] * np.linalg.qr(stacked).R.T
    centre = np.r_[problem.input_scale.centre, problem.parameter_scale.centre]
    b, drift, _ = _split(records, np.linalg.solve(basis, real_columns(modes.b.T, poles).T))
    d, offset, _ = _split(records, modes.d)
    return LinearModel(
        a=np.linalg.solve(basis, real_matrix(poles) @ basis),
        b=b[:, :count] * problem.input_scale.spread,
        c=real_columns(modes.c.conj(), poles) @ basis,
        d=d[:, :count] * problem.input_scale.spread,
        drift=drift + b @ centre,
        offset=offset + d @ centre + problem.output_scale(records.output_scale.centre),
        start=np.linalg.solve(basis, real_columns(_first_state(problem, records, modes)[None], poles)[0]),
        error=float(scored.errors.max()),
    )
