"""Chooses each communication step so that no input strays from its prediction by more than the tolerance."""

import ctypes

from cosim.fmu.member import Rollback
from cosim.master.loop import FAILED, Run, execute, run_at, set_clock, take_step, time_at
from cosim.master.prediction import TRACK_BYTES, predicted, push, track_at
from cosim.master.sources import rows_at
from cosim.native.dense import copy
from cosim.native.entry import Entry
from cosim.native.language import DISCARD, OK, WARNING, WORD, call, compiled, floats, ints, struct, view


@struct
class Control(ctypes.Structure):
    run: int
    tolerance: float
    linear: int
    length: int
    shortest: int
    longest: int
    # The watched inputs, with those that signals drive first:
    signal_count: int
    count: int
    cells: int
    tracks: int
    sizes: int
    signals: int
    """The block that evaluates those signals at `signal_time`."""
    signal_time: int
    rows: int
    """For each signal, the address of its `Rows`, or 0 for a wave."""
    # What it takes to repeat a step; `rollback_count` is 0 where that is not done:
    rollbacks: int
    rollback_count: int
    states: int
    history: int
    saved_history: int
    history_words: int
    failed_member: int
    repeated: int


control_at, rollback_at = view(Control), view(Rollback)
ROLLBACK_BYTES = ctypes.sizeof(Rollback)
_DISCARDED = 4.0
"""The error, in units of the tolerance, that a discarded step counts as."""


@compiled
def _miss(control: Control, watched: int, time: float, value: float) -> float:
    """How far a value lies from its prediction, in units of the tolerance."""
    expected = predicted(track_at(control.tracks + watched * TRACK_BYTES), time, control.linear)
    return float(abs(value - expected) / max(floats(control.sizes)[watched], abs(value)) / control.tolerance)


@compiled
def _error(control: Control, first: int, last: int, time: float) -> float:
    worst = 0.0
    for i in range(first, last):
        worst = max(worst, _miss(control, i, time, floats(ints(control.cells)[i])[0]))
    return worst


@compiled
def _adapt(control: Control, ticks: int, error: float) -> int:
    # A step that cannot be repeated must be safer.
    safety, most = (0.9, 2.0) if control.rollback_count else (0.8, 1.5)
    factor = min(most, max(0.1, safety / max(error, 1e-10) ** (1 / (1 + control.linear))))
    grown = int(ticks * factor) + (factor > 1)
    return min(control.longest, max(control.shortest, grown))


@compiled
def _signal_error(control: Control, run: Run, tick: int) -> float:
    floats(control.signal_time)[0] = time_at(run, tick)
    execute(run, control.signals)
    worst = _error(control, 0, control.signal_count, time_at(run, tick))
    # A pulse may lie wholly inside the step.
    for i in range(control.signal_count):
        if not ints(control.rows)[i]:
            continue
        rows = rows_at(ints(control.rows)[i])
        row = rows.row
        while row >= 0 and floats(rows.times)[row] > run.time and worst < 100:
            if floats(rows.times)[row] <= time_at(run, tick):
                worst = max(worst, _miss(control, i, floats(rows.times)[row], floats(rows.values)[row]))
            row -= 1
    return worst


@compiled
def _save_or_restore(control: Control, run: Run, saving: bool) -> int:
    for i in range(control.rollback_count):
        rollback, slot = rollback_at(control.rollbacks + i * ROLLBACK_BYTES), control.states + WORD * i
        ints(run.lane)[0] = i + 1
        if saving and ints(slot)[0]:
            # Not every FMU reuses a state that it is handed.
            call(rollback.free, rollback.context, slot)
            ints(slot)[0] = 0
        status = call(
            rollback.save if saving else rollback.restore, rollback.context, slot if saving else ints(slot)[0]
        )
        if status > WARNING:
            control.failed_member, run.failed_status = i + 1, status
            return FAILED
    source, target = (control.history, control.saved_history) if saving else (control.saved_history, control.history)
    copy(ints(source), ints(target), control.history_words)
    return OK


@compiled
def _can_repeat(control: Control) -> bool:
    for i in range(control.rollback_count):
        blocked = rollback_at(control.rollbacks + i * ROLLBACK_BYTES).blocked
        if blocked and ints(blocked)[0]:
            return False
    return control.rollback_count > 0


@Entry
def controlled_step(address: int, until: int) -> int:
    control = control_at(address)
    run = run_at(control.run)
    start = run.tick
    room = min(until, run.stop_tick, run.next_row if run.row_every else run.stop_tick) - start
    _signal_error(control, run, start)
    for i in range(control.count):
        value = floats(ints(control.cells)[i])[0]
        push(track_at(control.tracks + i * TRACK_BYTES), run.time, value)
        floats(control.sizes)[i] = max(floats(control.sizes)[i], abs(value))
    if _save_or_restore(control, run, True):
        return FAILED
    while True:
        # Even steps up to the next fixed point leave no sliver before it.
        ticks = -(-room // -(-room // control.length))
        # Signals are known ahead, so a step too long for them is shortened before any FMU takes it.
        error = _signal_error(control, run, start + ticks)
        if error <= 1 or ticks <= control.shortest:
            can_shorten = ticks > control.shortest
            if take_step(run, ticks):
                # With this status an FMU asks for a shorter step.
                if run.failed_status != DISCARD or run.ending_op or not (can_shorten and _can_repeat(control)):
                    return FAILED
                run.failed_op, error = 0, _DISCARDED
            elif run.ending_op:
                return OK
            elif execute(run, run.exchange):
                return FAILED
            else:
                run.exchanged = 1
                error = max(error, _error(control, control.signal_count, control.count, run.time))
                if error <= 1 or not (can_shorten and _can_repeat(control)):
                    adapted = _adapt(control, ticks, error)
                    control.length = max(adapted, control.length) if adapted > ticks else adapted
                    return OK
            control.repeated += 1
            set_clock(run, start)
            if _save_or_restore(control, run, False) or execute(run, run.exchange):
                return FAILED
        control.length = _adapt(control, ticks, error)
