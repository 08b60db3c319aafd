"""Signals and table columns as calls of the loop. Each is given the address of the time and fills one cell."""

import ctypes
import math
from dataclasses import astuple

import numpy as np

from cosim.errors import InputError
from cosim.fmu.member import Call
from cosim.fmu.values import Texts, parse_scalar
from cosim.native.entry import Entry
from cosim.native.language import OK, Memory, floats, ints, struct, view
from cosim.system.signals import Column, Ramp, Sine, Step, Sweep
from cosim.system.wiring import Link


@struct
class Rows(ctypes.Structure):
    times: int
    values: int
    count: int
    linear: int
    row: int


@struct
class Wave(ctypes.Structure):
    at: float
    duration: float
    frequency: float
    end_frequency: float
    amplitude: float
    phase: float
    offset: float


rows_at, wave_at = view(Rows), view(Wave)


@Entry
def sample_rows(address: int, now: int, count: int, cells: int, size: int) -> int:
    rows = rows_at(address)
    times, time, row = floats(rows.times), floats(now)[0], rows.row
    # A row that was meant for this instant may lie a rounding error after it.
    reach = time + 2e-15 * abs(time)
    while row + 1 < rows.count and times[row + 1] <= reach:
        row += 1
    while row > 0 and times[row] > reach:
        row -= 1
    rows.row = row
    ints(cells)[0] = ints(rows.values)[row]
    if rows.linear and row + 1 < rows.count and time > times[row]:
        values = floats(rows.values)
        floats(cells)[0] += (values[row + 1] - values[row]) * ((time - times[row]) / (times[row + 1] - times[row]))
    return OK


@Entry
def sample_wave(address: int, now: int, count: int, cells: int, size: int) -> int:
    wave = wave_at(address)
    elapsed = max(0.0, floats(now)[0] - wave.at)
    sweeping = min(elapsed, wave.duration)
    cycles = wave.end_frequency * (elapsed - sweeping)
    if sweeping > 0:
        cycles += sweeping * (wave.frequency + (wave.end_frequency - wave.frequency) * sweeping / (2 * wave.duration))
    floats(cells)[0] = wave.offset + wave.amplitude * math.sin(2 * math.pi * cycles + wave.phase)
    return OK


@Entry
def look_up(pairs: int, source: int, count: int, cells: int, size: int) -> int:
    value = ints(source)[0]
    ints(cells)[0] = value
    for pair in range(count):
        if ints(pairs)[2 * pair] == value:
            ints(cells)[0] = ints(pairs)[2 * pair + 1]
    return OK


def source_call(link: Link, time_cell: int, texts: Texts, memory: Memory) -> Call:
    signal, variable = link.source, link.target.variable
    if isinstance(signal, Ramp | Sweep) and not signal.duration >= 0:
        raise InputError(f"The signal for '{link.target.name}' has the duration {signal.duration}. Give 0 or more.")
    if isinstance(signal, Ramp | Sine | Sweep) and not variable.is_real:
        raise InputError(f"'{link.target.name}' is of type {variable.type}. Drive it with a step or a table.")
    if isinstance(signal, Sine | Sweep):
        if not all(map(math.isfinite, astuple(signal))):
            raise InputError(f"The signal for '{link.target.name}' is {signal}. Give finite numbers.")
        duration, end = (signal.duration, signal.end_frequency) if isinstance(signal, Sweep) else (0, signal.frequency)
        wave = Wave(signal.at, duration, signal.frequency, end, signal.amplitude, signal.phase, signal.offset)
        return Call(sample_wave.address, memory.keep(wave), time_cell)
    if isinstance(signal, Column):
        times, values = np.ascontiguousarray(signal.table.time, float), np.asarray(signal.table[signal.name])
        linear = link.is_continuous
    else:
        assert isinstance(signal, Step | Ramp)
        linear = isinstance(signal, Ramp)
        times = np.array([signal.at, signal.at + (signal.duration if isinstance(signal, Ramp) else 0)], float)
        values = np.array([signal.offset, signal.offset + signal.height])
    cells = texts.encode(variable, _typed(link, times, values))
    return Call(
        sample_rows.address, memory.keep(Rows(memory.keep(times), memory.keep(cells), len(times), linear)), time_cell
    )


def _typed(link: Link, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    variable, name = link.target.variable, link.target.name
    if not len(times) or values.shape != times.shape:
        raise InputError(f"The table for '{name}' has {len(times)} times and {values.size} values. Give one for each.")
    if len(backwards := np.flatnonzero(~(np.diff(times) >= 0))):
        raise InputError(f"In the table for '{name}', time runs backwards at row {backwards[0] + 2}. Sort the rows.")
    if not variable.is_real or values.dtype.kind not in "fiub":
        distinct, where = np.unique(values, return_inverse=True)
        values = np.array([parse_scalar(variable, each, name) for each in distinct.tolist()], dtype=object)[where]
    if not variable.is_real:
        return values
    values = link.gain * values.astype(float) + link.offset
    if len(gaps := np.flatnonzero(~np.isfinite(values))):
        raise InputError(f"The signal for '{name}' is {values[gaps[0]]} at t = {times[gaps[0]]:g} s. Give a number.")
    return values
