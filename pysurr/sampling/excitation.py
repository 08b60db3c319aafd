"""Input signals that bring out a system's behaviour at all its time scales and amplitudes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Shape = Callable[[np.random.Generator, int, float], np.ndarray]
"""Draws so many rows between -1 and 1, with frequencies up to the given one in cycles per row."""


def _log_uniform(random: np.random.Generator, low: float, high: float, size: int | None = None) -> np.ndarray:
    return np.asarray(np.exp(random.uniform(np.log(min(low, high)), np.log(high), size)))


def _levels(random: np.random.Generator, rows: int, highest: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which a new level begins, and the levels. Holds range from brief to long enough to settle."""
    longest = _log_uniform(random, rows / 25, rows / 2.5)
    shortest = min(max(1.0, 0.5 / highest), float(longest))
    holds = _log_uniform(random, max(shortest, float(longest) / 30), float(longest), 1000)
    starts = np.r_[0, np.cumsum(np.ceil(holds))]
    starts = starts[: np.searchsorted(starts, rows) + 1]
    return starts, np.clip(random.uniform(-1.15, 1.15, len(starts)), -1, 1)


def steps(random: np.random.Generator, rows: int, highest: float) -> np.ndarray:
    """Some only switch between the two ends, since the largest jumps and the corners would otherwise be rare."""
    starts, levels = _levels(random, rows, highest)
    levels = np.sign(levels) if random.random() < 0.3 else levels
    return levels[np.searchsorted(starts, np.arange(rows), side="right") - 1]


def ramps(random: np.random.Generator, rows: int, highest: float) -> np.ndarray:
    """Moves at constant rates, with holds between some of them."""
    starts, levels = _levels(random, rows, highest)
    levels[1:] = np.where(random.random(len(levels) - 1) < 0.3, levels[:-1], levels[1:])
    return np.interp(np.arange(rows), starts, levels)


def holds(random: np.random.Generator, rows: int, highest: float) -> np.ndarray:
    """Two levels, the first far from the middle, which take a slow or integrating system as far as it can go."""
    first, second = random.choice([-1, 1]) * min(random.uniform(0.5, 1.3), 1), random.uniform(-1, 1)
    return np.where(np.arange(rows) < rows * random.uniform(0.4, 1.1), first, second)


def multisine(random: np.random.Generator, rows: int, highest: float) -> np.ndarray:
    top = max(3, round(float(_log_uniform(random, min(highest / 10, 10 / rows), highest)) * rows))
    lines = np.arange(1, min(top, rows // 2) + 1)
    spectrum = lines ** -random.uniform(0, 0.7) * np.exp(2j * np.pi * random.random(len(lines)))
    signal = np.fft.irfft(np.r_[0, spectrum], rows)
    return np.clip(1.2 * signal / np.abs(signal).max(), -1, 1)


def sweep(random: np.random.Generator, rows: int, highest: float) -> np.ndarray:
    top = float(_log_uniform(random, highest / 4, highest))
    frequencies = np.geomspace(min(2 / rows, top), top, rows)[:: random.choice([-1, 1])]
    return np.sin(2 * np.pi * (np.cumsum(frequencies) + random.random()))


SHAPES: dict[str, Shape] = {"steps": steps, "multisine": multisine, "sweep": sweep, "ramps": ramps, "holds": holds}


@dataclass(frozen=True)
class Channel:
    """An input and the range over which it is driven."""

    name: str
    low: float
    high: float
    idle: float
    """Its start value, moved into the range."""
    whole: bool = False
    """An integer or a Boolean."""


def excite(
    random: np.random.Generator,
    channels: Sequence[Channel],
    shapes: Sequence[str],
    rows: int,
    highest: float,
    full: bool = False,
) -> np.ndarray:
    """A row per step and a column per channel, of random size and operating point, or over the `full` ranges."""
    columns = []
    size = 1.0 if random.random() < 0.4 or full else random.uniform(0.1, 1)
    for channel, shape in zip(channels, shapes, strict=True):
        if channel.whole:
            level = (steps(random, rows, highest) + 1) / 2
            columns.append(np.minimum(np.floor(channel.low + level * (channel.high - channel.low + 1)), channel.high))
            continue
        amplitude = size * (channel.high - channel.low) / 2
        low, high = channel.low + amplitude, channel.high - amplitude
        centre = np.clip(channel.idle, low, high) if random.random() < 0.6 else low + random.random() * (high - low)
        column = centre + amplitude * SHAPES[shape](random, rows, highest)
        # Pauses show free decay, and whether the system holds its position with a valve shut.
        for _ in range(random.integers(3) if shape in ("steps", "ramps") else random.random() < 0.25):
            first = random.integers(rows)
            column[first : first + int(rows * random.uniform(0.03, 0.2))] = channel.idle
        columns.append(np.clip(column, channel.low, channel.high))
    return np.array(columns).reshape(len(channels), rows).T
