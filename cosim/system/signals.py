"""Signals that drive an input."""

import math
from dataclasses import dataclass

from cosim.signals.table import Table


@dataclass(frozen=True)
class Step:
    """`offset` before the time `at`, then `offset + height`."""

    height: float = 1.0
    at: float = 0.0
    offset: float = 0.0


@dataclass(frozen=True)
class Ramp:
    """Rises from `offset` by `height` over `duration` seconds from the time `at`, then holds."""

    height: float = 1.0
    duration: float = 1.0
    at: float = 0.0
    offset: float = 0.0


@dataclass(frozen=True)
class Sine:
    """`offset + amplitude·sin(2π·frequency·(t - at) + phase)` from the time `at`, and its first value before."""

    frequency: float
    amplitude: float = 1.0
    phase: float = 0.0
    at: float = 0.0
    offset: float = 0.0


@dataclass(frozen=True)
class Sweep:
    """A sine whose frequency moves linearly to `end_frequency` over `duration` seconds, and stays there."""

    frequency: float
    end_frequency: float
    duration: float
    amplitude: float = 1.0
    phase: float = 0.0
    at: float = 0.0
    offset: float = 0.0


@dataclass(frozen=True)
class Column:
    """One column of a table. The first and last rows hold outside its time span."""

    table: Table
    name: str


Signal = Step | Ramp | Sine | Sweep | Column


def shortest_period(signal: Signal) -> float:
    """Of a wave; infinite for any other signal."""
    if not isinstance(signal, Sine | Sweep):
        return math.inf
    highest = max(abs(signal.frequency), abs(signal.end_frequency) if isinstance(signal, Sweep) else 0)
    return 1 / highest if 0 < highest < math.inf else math.inf
