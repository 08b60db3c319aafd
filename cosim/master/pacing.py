"""The step of a real-time run, which takes the place of the loop's own.

The models step first and the commands are worked out. Only then does it wait for the clock, so that the frames for the
rigs leave at the deadline itself, however long the models took.
"""

import ctypes
import math
import sys
import time

from cosim.master.loop import OP_BYTES, Run, execute, execute_range, header_at, run_at, take_step, ticks_to_next_turn
from cosim.master.timing import BINS, BINS_PER_E, LISTED_OVERRUNS, SHORTEST, Tally
from cosim.native.entry import Entry
from cosim.native.language import ERROR, OK, call, compiled, floats, function_address, ints, struct, view

SPIN_SECONDS = 0.02 if sys.platform == "win32" else 0.003
"""The end of each wait is spent spinning, since a sleep can be this much longer than asked."""
NAP_SECONDS = 0.02
"""The longest sleep, so that a request to stop is seen."""


@struct
class Device(ctypes.Structure):
    op: int
    """The step of an adapter FMU."""
    period: int
    time: float


@struct
class Pace(ctypes.Structure):
    run: int
    devices: int
    device_count: int
    paced: int
    speed: float
    max_overruns: int
    """-1 for no limit."""
    gave_up: int

    # `read_clock(first, second)` leaves two counts in `reading`.
    read_clock: int
    first: int
    second: int
    reading: int
    major_seconds: float
    minor_seconds: float
    sleep: int
    sleep_seconds: float

    origin: float
    """The wall clock at time 0."""
    released: float
    rows_seen: int
    tally: int
    histograms: int
    overruns: int


pace_at, device_at, tally_at = view(Pace), view(Device), view(Tally)
DEVICE_BYTES = ctypes.sizeof(Device)


def system_clock(reading: int) -> dict[str, int | float]:
    """The fields of a `Pace` that tell it how to read this system's monotonic clock, and how to sleep."""
    if sys.platform == "win32":
        kernel, frequency = ctypes.windll.kernel32, ctypes.c_int64()
        kernel.QueryPerformanceFrequency(ctypes.byref(frequency))
        functions = {"read_clock": kernel.QueryPerformanceCounter, "sleep": kernel.Sleep}
        fields = {"first": reading, "major_seconds": 1 / frequency.value, "sleep_seconds": 1e-3}
    else:
        libc = ctypes.CDLL(None)
        functions = {"read_clock": libc.clock_gettime, "sleep": libc.usleep}
        fields = {"first": time.CLOCK_MONOTONIC, "second": reading, "major_seconds": 1.0, "minor_seconds": 1e-9}
        fields["sleep_seconds"] = 1e-6
    return {"reading": reading, **fields, **{name: function_address(each) for name, each in functions.items()}}


@compiled
def _now(pace: Pace) -> float:
    call(pace.read_clock, pace.first, pace.second)
    return float(ints(pace.reading)[0] * pace.major_seconds + ints(pace.reading)[1] * pace.minor_seconds)


@compiled
def _count(histogram: int, first_bin: int, seconds: float) -> None:
    ints(histogram)[first_bin + min(BINS - 1, int(BINS_PER_E * math.log(max(seconds / SHORTEST, 1.0))))] += 1


@compiled
def _wait_for_deadline(pace: Pace, run: Run) -> None:
    tally, header = tally_at(pace.tally), header_at(run.header)
    now = ready = _now(pace)
    if not tally.steps:  # the first step is part of the warm-up: the schedule waits for it
        pace.origin = max(pace.origin, ready - run.time / pace.speed + SHORTEST)
    deadline = pace.origin + run.time / pace.speed
    while now < deadline:
        if header.stop:
            return
        if deadline - now > SPIN_SECONDS:
            call(pace.sleep, int(min(deadline - now - SPIN_SECONDS, NAP_SECONDS) / pace.sleep_seconds))
        now = _now(pace)

    lateness = now - deadline
    if pace.rows_seen != header.rows_written:
        pace.rows_seen, tally.recent_lateness = header.rows_written, 0.0
    tally.recent_lateness = max(tally.recent_lateness, lateness)
    tally.worst_lateness = max(tally.worst_lateness, lateness)
    _count(pace.histograms, 0, lateness)
    if tally.steps:
        tally.longest_work = max(tally.longest_work, ready - pace.released)
        _count(pace.histograms, BINS, ready - pace.released)
    if tally.steps and ready > deadline:
        if tally.overruns < LISTED_OVERRUNS:
            entries, at = floats(pace.overruns), 3 * tally.overruns
            entries[at], entries[at + 1], entries[at + 2] = run.time, lateness, tally.steps
        tally.overruns += 1
        pace.gave_up = 0 <= pace.max_overruns < tally.overruns
    tally.steps += 1
    pace.released = now


@compiled
def _step_devices(pace: Pace, run: Run) -> int:
    end = run.time
    for index in range(pace.device_count):
        device = device_at(pace.devices + index * DEVICE_BYTES)
        if run.tick % device.period == 0 or run.tick >= run.stop_tick:
            run.time = device.time
            if execute_range(run, device.op, device.op + OP_BYTES, run.lane, end - device.time, end):
                return ERROR
            run.time = device.time = end
    return OK


@Entry
def paced_step(address: int, until: int) -> int:
    pace = pace_at(address)
    run = run_at(pace.run)
    if not pace.released:
        pace.origin = _now(pace) - run.time / pace.speed
    if take_step(run, ticks_to_next_turn(run)):
        return ERROR
    if run.ending_op:
        return OK
    if pace.device_count and execute(run, run.exchange):
        return ERROR
    ints(run.lane)[0] = 0
    if pace.paced:
        _wait_for_deadline(pace, run)
    if pace.gave_up:
        return ERROR
    return OK if header_at(run.header).stop else _step_devices(pace, run)
