"""The state that a solver and the event handling share for one Model Exchange FMU."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from cosim.fmu.member import FATAL
from cosim.native.language import WARNING, call, compiled, struct, view

# Why an integration failed, where the FMU itself reported nothing.
STEP_TOO_SMALL, CHATTERS, EVENT_LOOPS = 1, 2, 3

# Why the solver cannot go on from its history.
INPUT_CHANGED, STATE_JUMPED = 1, 2


@struct
class Model(ctypes.Structure):
    instance: int
    set_time: int
    set_states: int
    get_states: int
    get_derivatives: int
    get_indicators: int
    completed_step: int
    enter_event_mode: int
    update_discrete_states: int
    enter_continuous_mode: int
    may_roll_back: int

    solver: int
    advance: int
    """`advance(solver, target)` takes one step of its own choosing, moving `time` and `states`."""
    interpolate: int
    """`interpolate(solver, time)` sets `states` within the last step; 0 for a solver that does not locate events."""

    drive: int
    """`drive(driver, time)` sets inputs that vary within a step; 0 while they are held."""
    driver: int

    state_count: int
    states: int
    indicator_count: int
    indicators: int
    trial_indicators: int
    event_info: int
    time: float
    next_event: float
    restart: int
    pending: int
    running: int
    ended: int
    event_since_save: int
    trouble: int
    corrupted: int
    """Set by a fatal status. A solver retries a failed evaluation, which must then no longer reach the FMU."""


model_at = view(Model)


@dataclass(frozen=True)
class Accuracy:
    relative: float
    absolute: np.ndarray
    max_step: float


@dataclass(frozen=True)
class Solver:
    context: int
    advance: int
    interpolate: int = 0
    close: Any = lambda: None


@compiled
def move_to(model: Model, time: float, states: int) -> int:
    status = call(model.set_time, model.instance, time)
    if status <= WARNING and model.drive:
        status = call(model.drive, model.driver, time)
    if status <= WARNING and model.state_count:
        status = call(model.set_states, model.instance, states, model.state_count)
    return status


@compiled
def derivatives(model: Model, time: float, states: int, rates: int) -> int:
    if model.corrupted:
        return FATAL
    status = move_to(model, time, states)
    if status <= WARNING and model.state_count:
        status = call(model.get_derivatives, model.instance, rates, model.state_count)
    model.corrupted = status == FATAL
    return status


@compiled
def resolution(time: float) -> float:
    """Times closer than this count as the same."""
    return max(1e-13, 1e-15 * abs(time))


@compiled
def even_step(remaining: float, longest: float) -> float:
    """The longest step, up to rounding, that divides what remains evenly."""
    return remaining / max(1.0, np.ceil(remaining / longest - 1e-6))
