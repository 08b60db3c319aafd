"""Runs a definition in this process, with no compiler. Exports are compared with this."""

from collections.abc import Mapping
from functools import lru_cache

import casadi
import numpy as np
from numpy.typing import ArrayLike

from cosim.errors import InputError, unknown_name
from pysurr.surrogates.definition import Surrogate, names
from pysurr.surrogates.symbolic import Symbolic, trace

_CHUNK = 256


def simulate(
    surrogate: Surrogate,
    inputs: ArrayLike,
    *,
    values: Mapping[str, float] | None = None,
    start: ArrayLike | None = None,
) -> np.ndarray:
    """The outputs, a row for each row of `inputs`. Row k is at k·step, and its inputs are held for one step.

    `values` sets parameters by name, and `start` replaces the start state.
    """
    return trajectory(surrogate, inputs, values=values, start=start)[1]


def trajectory(
    surrogate: Surrogate,
    inputs: ArrayLike,
    *,
    values: Mapping[str, float] | None = None,
    start: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Like `simulate`, but returns the states and the outputs."""
    knowns = _knowns(surrogate, np.asarray(inputs, dtype=float), values or {})
    initial, ticks = _functions(surrogate)
    state = np.array(initial(knowns[0]).full() if start is None else start, dtype=float).reshape(ticks.numel_in(0))

    # Buffers spare the conversion of every number to and from CasADi's own matrices.
    buffer, evaluate = ticks.buffer()
    padded = np.pad(knowns, ((0, -len(knowns) % _CHUNK), (0, 0)), mode="edge")
    rows = np.empty((len(padded), ticks.size1_out(1)))
    following = np.empty((_CHUNK, len(state)))
    for first in range(0, len(padded), _CHUNK):
        for index, argument in enumerate((state, padded[first : first + _CHUNK])):
            buffer.set_arg(index, argument.data)
        for index, result in enumerate((following, rows[first : first + _CHUNK])):
            buffer.set_res(index, result.data)
        evaluate()
        state[:] = following[-1]
    return rows[: len(knowns), : len(state)], rows[: len(knowns), len(state) :]


@lru_cache(maxsize=4)
def _functions(surrogate: Surrogate) -> tuple[casadi.Function, casadi.Function]:
    """The start state, and a chunk of steps."""
    traced = trace(surrogate)
    row = casadi.vertcat(traced.x, traced.outputs)
    tick = casadi.Function("tick", [traced.x, traced.v], [casadi.densify(_next_state(traced)), row], {"cse": True})
    return casadi.Function("start", [traced.v], [traced.start]), tick.mapaccum(_CHUNK)


def _knowns(surrogate: Surrogate, inputs: np.ndarray, values: Mapping[str, float]) -> np.ndarray:
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if inputs.ndim != 2 or not len(inputs) or inputs.shape[1] != len(surrogate.inputs):
        raise InputError(f"The inputs need a row per step and the columns {names(surrogate.inputs)}.")
    for name in values:
        if name not in names(surrogate.parameters):
            raise unknown_name("parameter", name, names(surrogate.parameters))
    parameters = [float(values.get(port.name, port.start)) for port in surrogate.parameters]
    return np.ascontiguousarray(np.hstack([inputs, np.tile(parameters, (len(inputs), 1))]))


def _next_state(traced: Symbolic) -> casadi.SX:
    step = traced.surrogate.step
    if not traced.surrogate.continuous or not traced.x.numel():
        return traced.evolve
    if traced.shortest_increment is None:
        return traced.runge_kutta(step)
    # Squaring the transition matrix, as SciPy's expm does, costs a slow mode a digit per decade of stiffness.
    increment, doublings = traced.shortest_increment
    for _ in range(doublings):
        increment = 2 * increment + increment[:, : len(increment)] @ increment
    return traced.x + casadi.DM(increment) @ casadi.vertcat(traced.x, traced.v, 1)
