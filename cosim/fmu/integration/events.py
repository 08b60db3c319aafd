"""Steps a Model Exchange FMU between communication points, with its time, state and step events."""

import ctypes
import math

from cosim.fmu.integration.model import (
    CHATTERS,
    EVENT_LOOPS,
    INPUT_CHANGED,
    STATE_JUMPED,
    Model,
    model_at,
    move_to,
    resolution,
)
from cosim.fmu.member import FATAL
from cosim.native.dense import copy
from cosim.native.entry import Entry
from cosim.native.language import ERROR, OK, WARNING, call, compiled, floats, int32s, ints, struct, view

MAX_EVENT_ITERATIONS = 1000
MAX_EVENTS_IN_AN_INSTANT = 1000
EVENT_INFO_WORDS = 4

# What `Model.pending` can be.
INPUTS_SET, IN_EVENT_MODE = 1, 2


@compiled
def _iterate(model: Model) -> int:
    """Iterate in event mode until the discrete states rest, then return to continuous time."""
    info = model.event_info
    flags = int32s(info)
    for _ in range(MAX_EVENT_ITERATIONS):
        for word in range(EVENT_INFO_WORDS):
            ints(info)[word] = 0
        # FMI 2 takes the first address as its struct, and FMI 3 an address for each of that struct's fields.
        status = call(
            model.update_discrete_states, model.instance, info, info + 4, info + 8, info + 12, info + 16, info + 24
        )
        if status > WARNING:
            return status
        if flags[1]:
            model.ended = 1
            return OK
        if not flags[0]:
            break
    else:
        model.trouble = EVENT_LOOPS
        return ERROR
    model.next_event = floats(info)[3] if flags[4] and floats(info)[3] > model.time else math.inf
    model.restart = STATE_JUMPED
    model.event_since_save = 1
    status = call(model.enter_continuous_mode, model.instance)
    if status <= WARNING and model.state_count:
        status = call(model.get_states, model.instance, model.states, model.state_count)
    if status <= WARNING and model.indicator_count:
        status = call(model.get_indicators, model.instance, model.indicators, model.indicator_count)
    return status


@compiled
def _settle(model: Model) -> int:
    status = _iterate(model)
    has_next_event, next_event = int32s(model.event_info)[4], floats(model.event_info)[3]
    if (
        status > WARNING
        or model.ended
        or not (has_next_event and 0 <= model.time - next_event <= resolution(model.time))
    ):
        return status
    # A time event may be announced for this very instant. Once, since some FMUs go on naming their last event.
    status = call(model.enter_event_mode, model.instance)
    return status if status > WARNING else _iterate(model)


@compiled
def handle_event(model: Model) -> int:
    status = call(model.enter_event_mode, model.instance)
    return status if status > WARNING else _settle(model)


@compiled
def has_crossed(model: Model) -> tuple[int, bool]:
    """The status, and whether an event indicator has changed sides since the last event."""
    if not model.indicator_count:
        return OK, False
    status = call(model.get_indicators, model.instance, model.trial_indicators, model.indicator_count)
    crossed = False
    for i in range(model.indicator_count):
        crossed |= (floats(model.indicators)[i] > 0) != (floats(model.trial_indicators)[i] > 0)
    return status, crossed


@compiled
def absorb_inputs(model: Model) -> int:
    """React to the inputs that were set since the last call, all together, so that their order does not matter."""
    pending, model.pending = model.pending, 0
    if pending == IN_EVENT_MODE:
        return _settle(model)
    if not pending or not model.indicator_count:
        return OK
    status, crossed = has_crossed(model)
    if status > WARNING:
        return status
    # OpenModelica takes its outputs to be up to date once the indicators are read, unless something is set again.
    return handle_event(model) if crossed else call(model.set_time, model.instance, model.time)


@compiled
def _locate(model: Model, before: float) -> int:
    """Go back to just after the crossing, by bisection: many FMUs' indicators are steps, which defeat a secant."""
    after = model.time
    while True:
        done = after - before <= resolution(after)
        model.time = after if done else (before + after) / 2
        call(model.interpolate, model.solver, model.time)
        status = move_to(model, model.time, model.states)
        if done or status > WARNING:
            return status
        status, crossed = has_crossed(model)
        if status > WARNING:
            return status
        if crossed:
            after = model.time
        else:
            before = model.time


@compiled
def _advance(model: Model, target: float) -> tuple[int, bool]:
    """One solver step, cut short at a state event. Returns the status, and whether an event is due."""
    before = model.time
    integrates = target - before > resolution(target)
    if integrates:
        status = call(model.advance, model.solver, target)
        if model.corrupted:
            status, model.trouble = FATAL, 0
        if status > WARNING:
            return status, False
        model.restart = 0
    if target - model.time <= resolution(target):
        model.time = target
    status = move_to(model, model.time, model.states)
    if status > WARNING:
        return status, False
    status, crossed = has_crossed(model)
    if status <= WARNING and crossed and integrates and model.interpolate:
        status = _locate(model, before)
    flags = model.event_info
    ints(flags)[0] = 0
    if status <= WARNING and model.completed_step:
        status = call(model.completed_step, model.instance, 1 - model.may_roll_back, flags, flags + 4)
        model.ended |= int32s(flags)[1]
    return status, crossed or int32s(flags)[0] != 0 or model.time >= model.next_event


@Entry
def do_step(
    address: int, time: float, step: float, flag: int, event: int, ends_run: int, early: int, reached: int, end: float
) -> int:
    model = model_at(address)
    status = absorb_inputs(model)
    if status > WARNING:
        return status
    # A time event within rounding of the step's end belongs to this step. Its rounding may have added up.
    reach = end + max(resolution(end), min(1e-10 * abs(end), 1e-5 * step))
    burst, burst_start = 0, model.time
    while model.time < end and not model.ended:
        target = model.next_event if model.next_event <= reach else end
        status, due = _advance(model, target)
        if status <= WARNING and due and not model.ended:
            status = handle_event(model)
            if model.time - burst_start > 1e5 * resolution(end):
                burst, burst_start = 0, model.time
            burst += 1
            if burst > MAX_EVENTS_IN_AN_INSTANT:
                model.trouble = CHATTERS
                return ERROR
        if status > WARNING:
            return status
    ints(ends_run)[0] = model.ended
    floats(reached)[0] = model.time
    return OK


@Entry
def start(address: int) -> int:
    model = model_at(address)
    model.running = 1
    return _settle(model)


@struct
class Access(ctypes.Structure):
    model: int
    function: int
    context: int
    # Only for setting:
    discrete: int
    held: int
    """For each cell, the address of the value that the FMU has now."""


access_at = view(Access)


@Entry
def set_inputs(address: int, references: int, count: int, cells: int, size: int) -> int:
    """Pass on only what has changed, since a change costs the solver its history and may be an event."""
    inputs = access_at(address)
    model = model_at(inputs.model)
    changed = False
    for i in range(size):
        held = ints(ints(inputs.held)[i])
        changed |= held[0] != ints(cells)[i]
        held[0] = ints(cells)[i]
    if not model.running:
        return call(inputs.function, inputs.context, references, count, cells, size)
    if not changed or model.ended:
        return OK
    model.restart = max(model.restart, INPUT_CHANGED)
    status = OK
    if inputs.discrete and model.pending != IN_EVENT_MODE:
        status = call(model.enter_event_mode, model.instance)
    model.event_since_save |= inputs.discrete
    model.pending = max(model.pending, IN_EVENT_MODE if inputs.discrete else INPUTS_SET)
    return status if status > WARNING else call(inputs.function, inputs.context, references, count, cells, size)


@Entry
def get_outputs(address: int, references: int, count: int, cells: int, size: int) -> int:
    outputs = access_at(address)
    status = absorb_inputs(model_at(outputs.model))
    return status if status > WARNING else call(outputs.function, outputs.context, references, count, cells, size)


@struct
class Snapshot(ctypes.Structure):
    model: int
    words: int
    count: int
    """So many words from the model's `states` on: the states, the indicators and the inputs held."""
    time: float
    next_event: float
    save: int
    restore: int
    free: int
    """The FMU's own functions for its state, or 0 where the continuous states must do."""


snapshot_at = view(Snapshot)


@Entry
def save(address: int, slot: int) -> int:
    snapshot = snapshot_at(address)
    model = model_at(snapshot.model)
    status = absorb_inputs(model)
    if status > WARNING:
        return status
    copy(ints(model.states), ints(snapshot.words), snapshot.count)
    snapshot.time, snapshot.next_event = model.time, model.next_event
    model.event_since_save = 0
    return call(snapshot.save, model.instance, slot) if snapshot.save else OK


@Entry
def restore(address: int, state: int) -> int:
    snapshot = snapshot_at(address)
    model = model_at(snapshot.model)
    copy(ints(snapshot.words), ints(model.states), snapshot.count)
    model.time, model.next_event = snapshot.time, snapshot.next_event
    model.restart, model.pending = STATE_JUMPED, 0
    status = call(snapshot.restore, model.instance, state) if snapshot.restore else OK
    return status if status > WARNING else move_to(model, model.time, model.states)


@Entry
def free(address: int, slot: int) -> int:
    snapshot = snapshot_at(address)
    return call(snapshot.free, model_at(snapshot.model).instance, slot)
