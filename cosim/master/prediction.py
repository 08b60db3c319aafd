"""Predicts inputs over a step from the last two values of their sources.

An FMU is given the prediction's mean over the step, to hold. That makes the coupling second order with any FMU, whether
or not it can interpolate its inputs.
"""

import ctypes

from cosim.master.loop import run_at, time_at
from cosim.native.entry import Entry
from cosim.native.language import OK, compiled, floats, struct, view


@struct
class Track(ctypes.Structure):
    """The last two values of a signal."""

    known: int
    earlier_time: float
    earlier: float
    time: float
    value: float


@struct
class Moment(ctypes.Structure):
    """A fraction of the way through a member's coming step."""

    run: int
    period: int
    fraction: float


track_at, moment_at = view(Track), view(Moment)
TRACK_BYTES = ctypes.sizeof(Track)


@compiled
def push(track: Track, time: float, value: float) -> None:
    if not track.known or time > track.time:
        track.earlier_time, track.earlier = track.time, track.value
        track.known = min(2, track.known + 1)
    track.time, track.value = time, value


@compiled
def predicted(track: Track, time: float, linear: int) -> float:
    if not linear or track.known < 2:
        return track.value
    return track.value + (track.value - track.earlier) * (time - track.time) / (track.time - track.earlier_time)


@Entry
def find_moment(address: int, references: int, count: int, cells: int, size: int) -> int:
    moment = moment_at(address)
    run = run_at(moment.run)
    end = time_at(run, run.tick + (moment.period or run.length))
    floats(cells)[0] = end - (1 - moment.fraction) * (end - run.time)
    return OK


@Entry
def remember(track: int, now: int, count: int, cells: int, size: int) -> int:
    push(track_at(track), floats(now)[0], floats(cells)[0])
    return OK


@Entry
def predict(track: int, when: int, linear: int, cells: int, size: int) -> int:
    floats(cells)[0] = predicted(track_at(track), floats(when)[0], linear)
    return OK
