"""The two recursions over rows that the linear fit spends its time in. As entries, they run without importing Numba."""

from math import ceil

import numpy as np

from cosim.native.entry import Entry
from cosim.native.language import OK, Memory, compiled, complexes, floats


@compiled
def _flushed(value: complex) -> complex:
    """Zero in place of a number that has decayed to nothing, since subnormal numbers are very slow."""
    return value if abs(value.real) + abs(value.imag) > 1e-60 else 0j


@Entry
def _run_modes(poles: int, b: int, drive: int, state: int, states: int, rows: int, modes: int, channels: int) -> int:
    for row in range(rows):
        for mode in range(modes):
            complexes(states)[row * modes + mode] = complexes(state)[mode]
            value = complexes(poles)[mode] * complexes(state)[mode]
            for channel in range(channels):
                value += complexes(b)[mode * channels + channel] * floats(drive)[row * channels + channel]
            complexes(state)[mode] = _flushed(value)
    return OK


@Entry
def _run_filters(
    poles: int,
    mix: int,
    signals: int,
    state: int,
    kept: int,
    rows: int,
    modes: int,
    count: int,
    width: int,
    stride: int,
) -> int:
    values, size = complexes(state), modes * (count + 2)
    for row in range(rows):
        if row % stride == 0:
            for at in range(size):
                complexes(kept)[row // stride * size + at] = values[at]
        for mode in range(modes):
            pole, first, mixed = complexes(poles)[mode], mode * (count + 2), 0j
            for channel in range(count):
                mixed += complexes(mix)[mode * count + channel] * values[first + channel]
                signal = floats(signals)[row * width + channel]
                values[first + channel] = _flushed(pole * values[first + channel] + signal)
            values[first + count] = _flushed(pole * values[first + count] + mixed)
            values[first + count + 1] = _flushed(pole * values[first + count + 1])
    return OK


def _run(entry: Entry, poles: np.ndarray, weights: np.ndarray, signals: np.ndarray, *rest: np.ndarray | int) -> None:
    """The arrays in `rest` are written to, so they must be complex and contiguous already."""
    memory = Memory()
    given = [np.ascontiguousarray(*each) for each in ((poles, complex), (weights, complex), (signals, float))]
    entry(*(memory.keep(each) if isinstance(each, np.ndarray) else each for each in (*given, *rest)))


def mode_states(poles: np.ndarray, b: np.ndarray, drive: np.ndarray, state: np.ndarray) -> np.ndarray:
    """`x' = poles·x + b·drive` at each row, from `state`, which is moved on to the end."""
    assert drive.shape[1] == b.shape[1]
    states = np.empty((len(drive), len(poles)), complex)
    _run(_run_modes, poles, b, drive, state, states, *states.shape, b.shape[1])
    return states


def filtered(poles: np.ndarray, mix: np.ndarray, signals: np.ndarray, state: np.ndarray, stride: int) -> np.ndarray:
    """Every `stride`-th value, by pole, of each signal filtered, their mix filtered again, and the free decay."""
    kept = np.empty((ceil(len(signals) / stride), *state.shape), complex)
    _run(_run_filters, poles, mix, signals, state, kept, len(signals), *mix.shape, signals.shape[1], stride)
    return kept
