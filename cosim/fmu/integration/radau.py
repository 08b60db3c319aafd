"""The three-stage Radau IIA method (order 5, L-stable), after Hairer and Wanner.

Held inputs jump at every communication point. A multistep method must then start again from first order, which is slow
and damps oscillations; a one-step method loses nothing, and keeps its Jacobian and its factors.
"""

import ctypes
import math

import numpy as np

from cosim.fmu.integration.model import (
    STATE_JUMPED,
    STEP_TOO_SMALL,
    Accuracy,
    Model,
    Solver,
    derivatives,
    even_step,
    model_at,
    resolution,
)
from cosim.native.dense import copy, factorise, solve
from cosim.native.entry import Entry
from cosim.native.language import ERROR, OK, WARNING, WORD, Memory, compiled, complexes, floats, ints, struct, view

_ROOT6 = math.sqrt(6)
_NODES = np.array([(4 - _ROOT6) / 10, (4 + _ROOT6) / 10, 1])
_ERROR_WEIGHTS = np.array([-13 - 7 * _ROOT6, -13 + 7 * _ROOT6, -1]) / 3
_POWERS = np.arange(1, 4)
_TO_POLYNOMIAL = np.linalg.inv(_NODES[:, None] ** _POWERS).copy()
# The inverse of the Butcher matrix has one real eigenvalue and a complex pair, which splits Newton's system in two.
_values, _vectors = np.linalg.eig(_POWERS * _NODES[:, None] ** (_POWERS - 1) @ _TO_POLYNOMIAL)
_real, _complex = np.argmin(abs(_values.imag)), np.argmax(_values.imag)
_REAL_VALUE, _COMPLEX_VALUE = float(_values[_real].real), complex(_values[_complex])
_FROM_REAL, _FROM_COMPLEX = _vectors[:, _real].real.copy(), 2 * _vectors[:, _complex]
_TO_REAL, _TO_COMPLEX = np.linalg.inv(_vectors)[_real].real.copy(), np.linalg.inv(_vectors)[_complex].copy()

_MAX_SLOTS, _FACTOR_WORDS = 20, 16 << 20
_MAX_ITERATIONS = 7
_NEWTON_TOLERANCE = 1e-4


@struct
class Radau(ctypes.Structure):
    model: int
    relative: float
    absolute: int
    max_step: float
    wanted: float
    opening: float
    """The step to try first after a jump in the inputs."""
    target: float
    interval: float
    """From the last restart or communication point to `target`. Steps are halves, quarters and so on of it."""
    slots: int
    factored_steps: int
    """The step that each slot holds the factors for, or 0."""
    factors: int
    rate: float
    """How fast Newton's iteration contracted when last measured."""
    wasted: float
    """Evaluations that a fresh Jacobian would have saved."""
    last_time: float
    last_step: float
    # One word for each state:
    origin: int
    slope: int
    trial: int
    sizes: int
    weights: int
    real_part: int
    # Two words for each state:
    complex_part: int
    # Three, stage by stage; `stages` and `last_stages` are changes from the step's start:
    stages: int
    last_stages: int
    rates: int
    jacobian: int
    # Within the slot in use:
    real_factors: int
    complex_factors: int
    real_pivots: int
    complex_pivots: int


radau_at = view(Radau)


@compiled
def _evaluate(solver: Radau, model: Model, time: float, change: int, rates: int) -> int:
    trial, states = floats(solver.trial), floats(model.states)
    for i in range(model.state_count):
        trial[i] = states[i] + floats(change)[i]
    return derivatives(model, time, solver.trial, rates)


@compiled
def _update_jacobian(solver: Radau, model: Model) -> int:
    n, trial, states = model.state_count, floats(solver.trial), floats(model.states)
    copy(states, trial, n)
    for j in range(n):
        trial[j] += 1e-8 * max(abs(states[j]), floats(solver.absolute)[j] / solver.relative)
        column = solver.jacobian + WORD * n * j
        status = derivatives(model, model.time, solver.trial, column)
        if status > WARNING:
            return status
        for i in range(n):
            floats(column)[i] = (floats(column)[i] - floats(solver.slope)[i]) / (trial[j] - states[j])
        trial[j] = states[j]
    solver.wasted = 0.0
    for slot in range(solver.slots):
        floats(solver.factored_steps)[slot] = 0.0
    return OK


@compiled
def _factorise(solver: Radau, n: int, step: float, slot: int) -> bool:
    solver.real_factors = solver.factors + WORD * slot * n * (3 * n + 2)
    solver.complex_factors = solver.real_factors + WORD * n * n
    solver.real_pivots = solver.complex_factors + WORD * 2 * n * n
    solver.complex_pivots = solver.real_pivots + WORD * n
    if abs(step - floats(solver.factored_steps)[slot]) < 1e-6 * step:
        return True
    real, pair = floats(solver.real_factors), complexes(solver.complex_factors)
    for i in range(n * n):
        pair[i] = real[i] = -floats(solver.jacobian)[i]
    for i in range(n):
        real[i * n + i] += _REAL_VALUE / step
        pair[i * n + i] += _COMPLEX_VALUE * (1 / step)
    regular = factorise(real, ints(solver.real_pivots), n) and factorise(pair, ints(solver.complex_pivots), n)
    floats(solver.factored_steps)[slot] = step if regular else 0.0
    return regular


@compiled
def _polynomial(solver: Radau, n: int, fraction: float, change: int) -> None:
    """The last step's change of state at a fraction of its length."""
    stages = floats(solver.last_stages)
    for i in range(n):
        floats(change)[i] = 0.0
    for stage in range(3):
        a, b, c = _TO_POLYNOMIAL[0, stage], _TO_POLYNOMIAL[1, stage], _TO_POLYNOMIAL[2, stage]
        weight = fraction * (a + fraction * (b + fraction * c))
        for i in range(n):
            floats(change)[i] += weight * stages[stage * n + i]


@compiled
def _guess_stages(solver: Radau, n: int, step: float, extrapolate: bool) -> None:
    stages = floats(solver.stages)
    for stage in range(3):
        if extrapolate:
            _polynomial(solver, n, 1 + _NODES[stage] * step / solver.last_step, solver.stages + WORD * n * stage)
        for i in range(n):
            stages[stage * n + i] = stages[stage * n + i] - floats(solver.last_stages)[2 * n + i] if extrapolate else 0


@compiled
def _solve_stages(solver: Radau, model: Model, step: float) -> bool:
    """Simplified Newton iteration on the collocation equations."""
    n, stages, rates = model.state_count, floats(solver.stages), floats(solver.rates)
    real, pair = floats(solver.real_part), complexes(solver.complex_part)
    # A remembered rate may excuse the second iteration, but ages, so that it is measured again.
    solver.rate = min(0.5, max(solver.rate, 1e-16) ** 0.9)
    previous = 0.0
    for iteration in range(_MAX_ITERATIONS):
        for i in range(n):
            pair[i] = real[i] = 0.0
        for stage in range(3):
            time, change = model.time + _NODES[stage] * step, solver.stages + WORD * n * stage
            if _evaluate(solver, model, time, change, solver.rates) > WARNING:
                return False
            to_real, to_pair = _TO_REAL[stage], _TO_COMPLEX[stage]
            real_shift, pair_shift = to_real * _REAL_VALUE / step, to_pair * _COMPLEX_VALUE * (1 / step)
            for i in range(n):
                real[i] += to_real * rates[i] - real_shift * floats(change)[i]
                pair[i] += to_pair * rates[i] - pair_shift * floats(change)[i]
        solve(floats(solver.real_factors), ints(solver.real_pivots), real, n)
        solve(complexes(solver.complex_factors), ints(solver.complex_pivots), pair, n)
        squares = 0.0
        for stage in range(3):
            for i in range(n):
                correction = _FROM_REAL[stage] * real[i] + (_FROM_COMPLEX[stage] * pair[i]).real
                stages[stage * n + i] += correction
                squares += (correction * floats(solver.weights)[i]) ** 2
        size = math.sqrt(squares / max(1, 3 * n))
        if iteration:
            solver.rate = size / previous
        if size < 1e-2 * _NEWTON_TOLERANCE or solver.rate * size < _NEWTON_TOLERANCE * (1 - solver.rate):
            solver.wasted += 3 * max(0, iteration - 1)
            return True
        if not solver.rate < 0.9:
            # Rounding in the model, well within the tolerance, is no reason to shorten the step.
            return size < 0.03
        previous = size
    return False


@compiled
def _error(solver: Radau, model: Model, step: float, slope: int) -> float:
    n, stages, error = model.state_count, floats(solver.stages), floats(solver.real_part)
    copy(floats(slope), error, n)
    for stage in range(3):
        for i in range(n):
            error[i] += _ERROR_WEIGHTS[stage] / step * stages[stage * n + i]
    solve(floats(solver.real_factors), ints(solver.real_pivots), error, n)
    squares = 0.0
    for i in range(n):
        size = max(floats(solver.sizes)[i], abs(floats(model.states)[i] + stages[2 * n + i]))
        squares += (error[i] / (floats(solver.absolute)[i] + solver.relative * size)) ** 2
    return math.sqrt(squares / max(1, n))


@Entry
def advance(address: int, target: float) -> int:
    solver = radau_at(address)
    model = model_at(solver.model)
    n, states = model.state_count, floats(model.states)
    status = derivatives(model, model.time, model.states, solver.slope)
    if status > WARNING:
        return status
    for i in range(n):
        # A fading peak, since a state that swings through zero needs no more accuracy there.
        floats(solver.sizes)[i] = max(abs(states[i]), 0.99 * floats(solver.sizes)[i])
        floats(solver.weights)[i] = 1 / (floats(solver.absolute)[i] + solver.relative * floats(solver.sizes)[i])
    if model.restart:
        solver.wanted = min(solver.wanted, solver.opening)
    if model.restart == STATE_JUMPED:
        solver.rate = 1.0
    if model.restart or target != solver.target:
        solver.target, solver.interval = target, even_step(target - model.time, solver.max_step)
    fresh, retrying = False, False
    while True:
        if solver.wasted > n + n * n / 20:
            status, fresh = _update_jacobian(solver, model), True
            if status > WARNING:
                return status
        # The transient after each jump calls for the same few steps, whose factors can then be kept.
        step, halvings = solver.interval, 0
        while step > min(solver.wanted, target - model.time + resolution(target)):
            step, halvings = step / 2, halvings + 1
        if step < 0.01 * resolution(model.time) or model.time + step / 2 == model.time:
            model.trouble = STEP_TOO_SMALL
            return ERROR
        _guess_stages(solver, n, step, not retrying and model.restart != STATE_JUMPED and step < 4 * solver.last_step)
        if not (_factorise(solver, n, step, halvings % solver.slots) and _solve_stages(solver, model, step)):
            solver.rate, retrying = 1.0, True
            if fresh:
                solver.wanted = step / 2
            else:
                solver.wasted = math.inf
            continue
        error = _error(solver, model, step, solver.slope)
        # After a jump the estimate counts stiff transients that the method has in fact damped; filter it once more.
        if error > 1 and _evaluate(solver, model, model.time, solver.real_part, solver.rates) <= WARNING:
            error = _error(solver, model, step, solver.rates)
        growth = min(8.0, 0.9 / math.sqrt(math.sqrt(error))) if error < 400 else 0.2
        if error <= 1:
            break
        solver.wanted, retrying = step * growth, True
    # A step cut short by the target says nothing against `wanted`.
    solver.wanted = max(solver.wanted, step * growth) if growth > 2 and not retrying else 1.5 * step
    if model.restart:
        solver.opening = solver.wanted
    copy(states, floats(solver.origin), n)
    solver.stages, solver.last_stages = solver.last_stages, solver.stages
    for i in range(n):
        states[i] += floats(solver.last_stages)[2 * n + i]
    solver.last_time, solver.last_step = model.time, step
    model.time += step
    return OK


@Entry
def interpolate(address: int, time: float) -> int:
    solver = radau_at(address)
    model = model_at(solver.model)
    _polynomial(solver, model.state_count, (time - solver.last_time) / solver.last_step, model.states)
    for i in range(model.state_count):
        floats(model.states)[i] += floats(solver.origin)[i]
    return OK


def radau_solver(model: Model, accuracy: Accuracy, memory: Memory) -> Solver:
    n = model.state_count
    # The error estimate is of order 4 and the error of order 6, so the estimate may be far larger.
    allowance = max(1.0, 0.5 * accuracy.relative ** (-1 / 3))
    vectors = "origin", "slope", "trial", "sizes", "weights", "real_part"
    words = dict.fromkeys(vectors, n)
    words |= {"complex_part": 2 * n, "stages": 3 * n, "last_stages": 3 * n, "rates": n}
    slots = max(1, min(_MAX_SLOTS, _FACTOR_WORDS // (3 * n * n + 1)))
    words |= {"jacobian": n * n, "factors": slots * n * (3 * n + 2), "factored_steps": slots}
    solver = Radau(
        model=ctypes.addressof(model),
        relative=allowance * accuracy.relative,
        absolute=memory.keep(allowance * accuracy.absolute),
        max_step=accuracy.max_step,
        slots=slots,
        wanted=math.inf,
        opening=math.inf,
        wasted=math.inf,
        **{name: memory.zeros(count) for name, count in words.items()},
    )
    return Solver(memory.keep(solver), advance.address, interpolate.address)
