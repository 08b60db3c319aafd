"""The compiled loop over the rows of a batch."""

import ctypes
import math

from cosim.fmu.integration.events import absorb_inputs, handle_event, has_crossed
from cosim.fmu.integration.model import STATE_JUMPED, model_at, move_to
from cosim.native.dense import copy
from cosim.native.entry import Entry
from cosim.native.language import DISCARD, ERROR, OK, WARNING, WORD, call, compiled, floats, ints, struct, view

CALL_WORDS = 6
"""A call is its function, context, references and count, then where its cells start in a row and how many they are."""


@struct
class Batch(ctypes.Structure):
    model: int
    """0 in co-simulation."""
    step: int
    stepped: int
    step_flag: int
    substeps: int
    outcome: int
    """Four words, for what a step reports."""
    # Lists of calls, each after its length:
    set_smooth: int
    set_held: int
    get_outputs: int
    smooth_count: int
    held_count: int
    output_count: int
    terms: int
    rows: int
    row: int
    patience: int
    """How often the solver may evaluate the FMU between two rows."""
    evaluations: int
    inputs: int
    differences: int
    """The step for each state and smooth input."""
    scratch: int
    # With an entry for each row. Those that are 0 are not given, or not wanted.
    times: int
    pieces: int
    held: int
    given_states: int
    states: int
    outputs: int
    rates: int
    jacobians: int
    ends: int


batch_at = view(Batch)


@compiled
def _transfer(calls: int, cells: int) -> int:
    for number in range(ints(calls)[0]):
        words = ints(calls + WORD * (1 + CALL_WORDS * number))
        status = call(words[0], words[1], words[2], words[3], cells + WORD * words[4], words[5])
        if status > WARNING:
            return status
    return OK


@compiled
def _set_inputs(batch: Batch, time: float) -> int:
    times, row = floats(batch.times), batch.row
    length = times[row + 1] - times[row] if row + 1 < batch.rows else 0.0
    fraction = (time - times[row]) / length if length > 0 else 0.0
    for i in range(batch.smooth_count):
        piece = floats(batch.pieces + WORD * batch.terms * (row * batch.smooth_count + i))
        value = 0.0
        for power in range(batch.terms):
            value = value * fraction + piece[batch.terms - 1 - power]
        floats(batch.inputs)[i] = value
    return _transfer(batch.set_smooth, batch.inputs)


@Entry
def drive(address: int, time: float) -> int:
    batch = batch_at(address)
    batch.evaluations += 1
    return ERROR if batch.evaluations > batch.patience else _set_inputs(batch, time)


@compiled
def _arrive(batch: Batch, time: float) -> int:
    """Put a Model Exchange FMU at this row's point, in the mode that belongs there."""
    model = model_at(batch.model)
    n = model.state_count
    status = absorb_inputs(model)
    if status > WARNING:
        return status
    if batch.given_states:
        copy(floats(batch.given_states + WORD * n * batch.row), floats(model.states), n)
    model.time, model.restart = time, STATE_JUMPED
    status = move_to(model, time, model.states)
    if status <= WARNING:
        status, crossed = has_crossed(model)
        if status <= WARNING and (crossed or time >= model.next_event):
            status = handle_event(model)
    # OpenModelica takes its outputs to be up to date once indicators or derivatives are read, until something is set.
    return status if status > WARNING else move_to(model, time, model.states)


@compiled
def _respond(batch: Batch, result: int) -> int:
    """The derivatives and then the outputs, at the states and inputs in their cells."""
    model = model_at(batch.model)
    n = model.state_count
    status = _transfer(batch.set_smooth, batch.inputs)
    if status <= WARNING and n:
        status = call(model.set_states, model.instance, model.states, n)
    if status <= WARNING:
        status = _transfer(batch.get_outputs, result + WORD * n)
    return call(model.get_derivatives, model.instance, result, n) if status <= WARNING and n else status


@compiled
def _differentiate(batch: Batch) -> int:
    model = model_at(batch.model)
    n = model.state_count
    height, width = n + batch.output_count, n + batch.smooth_count
    for j in range(width):
        cell = floats(model.states + WORD * j if j < n else batch.inputs + WORD * (j - n))
        centre, difference = cell[0], floats(batch.differences)[j]
        column = batch.jacobians + WORD * height * (batch.row * width + j)
        cell[0] = centre + difference
        status = _respond(batch, column)
        cell[0] = centre - difference
        if status <= WARNING:
            status = _respond(batch, batch.scratch)
        cell[0] = centre
        if status > WARNING:
            return status
        for i in range(height):
            floats(column)[i] = (floats(column)[i] - floats(batch.scratch)[i]) / (2 * difference)
    status = _respond(batch, batch.scratch)
    copy(floats(batch.scratch), floats(batch.rates + WORD * n * batch.row), n)
    return status


@compiled
def _advance(batch: Batch, start: float, end: float) -> int:
    out, length = batch.outcome, (end - start) / batch.substeps
    for part in range(batch.substeps if end > start else 0):
        time = start + part * length
        # Co-simulation holds its inputs, so they get their value at the middle of each part.
        status = OK if batch.model else _set_inputs(batch, time + length / 2)
        if status <= WARNING:
            status = call(
                batch.step, batch.stepped, time, length, batch.step_flag, out, out + 8, out + 16, out + 24, end
            )
        if status > WARNING or ints(out)[1]:
            return max(status, DISCARD)
    return OK


@Entry
def evaluate(address: int) -> int:
    """On failure, `row` says where."""
    batch = batch_at(address)
    n = model_at(batch.model).state_count if batch.model else 0
    while batch.row < batch.rows:
        row, time = batch.row, floats(batch.times)[batch.row]
        batch.evaluations = 0
        status = _transfer(batch.set_held, batch.held + WORD * batch.held_count * row)
        if status <= WARNING:
            status = _arrive(batch, time) if batch.model else _set_inputs(batch, time)
        if status <= WARNING:
            status = _transfer(batch.get_outputs, batch.outputs + WORD * batch.output_count * row)
        if n:
            copy(floats(model_at(batch.model).states), floats(batch.states + WORD * n * row), n)
        if status <= WARNING and batch.jacobians:
            status = _differentiate(batch)
        if status <= WARNING and batch.ends and row + 1 < batch.rows:
            status = _advance(batch, time, floats(batch.times)[row + 1])
            if n:
                model, ends = model_at(batch.model), floats(batch.ends + WORD * n * row)
                copy(floats(model.states), ends, n)
                # A trial point may chatter where the true motion does not, and the next row starts afresh.
                if status > WARNING and batch.given_states and (model.trouble or batch.evaluations > batch.patience):
                    status, model.trouble, ends[0] = OK, 0, math.nan
        if status > WARNING:
            return status
        batch.row += 1
    return OK
