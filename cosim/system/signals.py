"""Signals that drive an input."""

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
