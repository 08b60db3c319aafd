"""The compiled loop. It walks tables of operations, and knows nothing of what is behind their addresses."""

import ctypes

from cosim.fmu.member import Outcome
from cosim.master.board import Header
from cosim.native.entry import Entry
from cosim.native.language import DISCARD, OK, WARNING, WORD, call, compiled, floats, ints, publish, struct, view

CALL, STEP, COPY, SCALE, SCALE_INTEGER = range(5)
PAUSED, FINISHED, FAILED, ENDED, OUT_OF_BOUNDS, RING_FULL = range(6)

_TERMINATED = 3


@struct
class Op(ctypes.Structure):
    kind: int
    member: int
    """Counted from 1; 0 for the master's own work."""
    period: int
    """The ticks from one turn of this operation to the next; 0 for every step."""
    function: int
    context: int
    source: int
    """What is copied; for a call, the value references; for a step, `Stepper.asks_to_end`."""
    count: int
    """For a step, `Stepper.flag`."""
    cells: int
    """For a step, its `Outcome`."""
    size: int
    gain: float
    offset: float
    followers: int
    """How many of the next operations have the same kind and period, so that one tight loop can take them all."""


@struct
class Bound(ctypes.Structure):
    cell: int
    low: float
    high: float


@struct
class Run(ctypes.Structure):
    header: int
    lane: int
    exchange: int
    stepping: int
    """Like `exchange`, a block: the address of its end, then its operations."""
    controller: int
    """`controller(controller_context, last tick allowed)` takes the place of a fixed step, or is 0."""
    controller_context: int

    # The time at a tick is (origin + tick·numerator) / denominator, which rounds 3 × 0.1 to 0.3.
    origin: float
    numerator: float
    denominator: float
    stop_time: float
    stop_tick: int
    stop_on_tick: int
    periods: int
    period_count: int
    tick: int
    time: float
    length: int
    """Of the step being taken, in ticks."""
    exchanged: int

    bounds: int
    bound_count: int
    columns: int
    width: int
    ring: int
    capacity: int
    position: int
    next_row: int
    row_every: int

    failed_op: int
    failed_status: int
    ending_op: int


op_at, bound_at, run_at, header_at, outcome_at = view(Op), view(Bound), view(Run), view(Header), view(Outcome)
OP_BYTES, BOUND_BYTES = ctypes.sizeof(Op), ctypes.sizeof(Bound)


@compiled
def time_at(run: Run, tick: int) -> float:
    return run.stop_time if tick >= run.stop_tick else (run.origin + tick * run.numerator) / run.denominator


@compiled
def set_clock(run: Run, tick: int) -> None:
    run.tick = tick
    header_at(run.header).time = run.time = time_at(run, tick)


@compiled
def step_times(run: Run, ticks: int) -> tuple[float, float]:
    """A step's length, which is the same float every time unless the stop cuts it short, and its end."""
    step, end = ticks * run.numerator / run.denominator, time_at(run, run.tick + ticks)
    if run.tick + ticks < run.stop_tick:
        return step, end
    # An FMU must refuse to pass the stop time, and may do so even for rounding.
    whole = run.tick + ticks < run.stop_tick + run.stop_on_tick and run.time + step <= end
    return step if whole else end - run.time, end


@compiled
def _calls(address: int, last: int, lane: int) -> tuple[int, int]:
    """Make calls until one has something to report. Returns that one's address, or `last`, and its status."""
    while address < last:
        op = op_at(address)
        ints(lane)[0] = op.member
        status = call(op.function, op.context, op.source, op.count, op.cells, op.size)
        if status:
            return address, status
        address += OP_BYTES
    return last, OK


@compiled
def _steps(address: int, last: int, lane: int, time: float, step: float, end: float) -> tuple[int, int]:
    """The same for steps."""
    while address < last:
        op = op_at(address)
        ints(lane)[0] = op.member
        out = op.cells
        status = call(op.function, op.context, time, step, op.count, out, out + 8, out + 16, out + 24, end)
        if status | outcome_at(out).ends_run:
            return address, status
        address += OP_BYTES
    return last, OK


@compiled
def execute_range(run: Run, address: int, last: int, lane: int, step: float, end: float) -> int:
    """Carry out operations until one fails, noting in `lane` which member is at work."""
    while address < last:
        op = op_at(address)
        streak_end = min(last, address + OP_BYTES * (1 + op.followers))
        if op.period and run.tick % op.period and run.tick < run.stop_tick:
            address = streak_end
            continue
        if op.kind == CALL:
            address, status = _calls(address, streak_end, lane)
        elif op.kind == STEP:
            own_step, own_end = step_times(run, op.period) if op.period else (step, end)
            address, status = _steps(address, streak_end, lane, run.time, own_step, own_end)
        else:
            if op.kind == COPY:
                ints(op.cells)[0] = ints(op.source)[0]
            else:
                value = floats(op.source)[0] if op.kind == SCALE else float(ints(op.source)[0])
                floats(op.cells)[0] = op.gain * value + op.offset
            address += OP_BYTES
            continue
        if address == streak_end:
            continue
        op = op_at(address)
        if op.kind == STEP:
            if status == DISCARD and op.source:
                call(op.source, op.context, _TERMINATED, op.cells + 8)
            if outcome_at(op.cells).ends_run and status <= DISCARD:
                run.ending_op, status = address, OK
        if status > WARNING or status < OK:
            if not run.failed_op:
                run.failed_op, run.failed_status = address, status
            return FAILED
        address += OP_BYTES
    return OK


@compiled
def execute(run: Run, block: int) -> int:
    return execute_range(run, block + WORD, ints(block)[0], run.lane, 0.0, 0.0)


@compiled
def take_step(run: Run, ticks: int) -> int:
    run.length = ticks
    step, end = step_times(run, ticks)
    if execute_range(run, run.stepping + WORD, ints(run.stepping)[0], run.lane, step, end):
        return FAILED
    run.tick = min(run.tick + ticks, run.stop_tick)
    header_at(run.header).time = run.time = end
    run.exchanged = 0
    return OK


@compiled
def ticks_to_next_turn(run: Run) -> int:
    periods = ints(run.periods)
    if run.period_count == 1:
        return int(periods[0])
    ticks = periods[0]
    for i in range(run.period_count):
        ticks = min(ticks, periods[i] - run.tick % periods[i])
    return int(ticks)


@compiled
def _within_bounds(run: Run) -> bool:
    for i in range(run.bound_count):
        bound = bound_at(run.bounds + i * BOUND_BYTES)
        if not bound.low <= floats(bound.cell)[0] <= bound.high:
            return False
    return True


@compiled
def _record(run: Run, header: Header) -> None:
    row = ints(run.ring + WORD * run.width * run.position)
    for column in range(run.width):
        row[column] = ints(ints(run.columns)[column])[0]
    run.position = run.position + 1 if run.position + 1 < run.capacity else 0
    run.next_row = run.tick + max(1, run.row_every)
    publish(run.header, header.rows_written + 1)


@Entry
def advance(address: int, until: int, steps: int) -> int:
    """Exchange, record and step, at most `steps` times. At the tick `until` it pauses before the exchange."""
    run = run_at(address)
    header = header_at(run.header)
    while True:
        if not run.exchanged:
            if execute(run, run.exchange):
                return FAILED
            run.exchanged = 1
        if not _within_bounds(run):
            return OUT_OF_BOUNDS
        if steps == 0 or header.stop:
            return PAUSED
        if run.tick >= run.next_row or run.tick >= run.stop_tick:
            if header.rows_written - header.rows_taken >= run.capacity:
                return RING_FULL
            _record(run, header)
        if run.tick >= run.stop_tick:
            return FINISHED
        if (
            call(run.controller, run.controller_context, until)
            if run.controller
            else take_step(run, ticks_to_next_turn(run))
        ):
            return FAILED
        steps -= 1
        if run.ending_op:
            return ENDED
        if run.tick >= until:
            return PAUSED
