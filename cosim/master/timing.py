"""How well a real-time run kept its schedule."""

import ctypes
import mmap
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cosim.master.board import BOARD_BYTES
from cosim.native.language import WORD, struct
from cosim.signals.table import Table

LATENESS, OVERRUNS = "realtime.lateness", "realtime.overruns"
"""Columns of the results: the worst lateness since the row before, and the count so far."""

BINS, BINS_PER_E, SHORTEST = 2600, 100, 1e-8
"""Durations are counted in bins that are 1 % wide, from 10 ns to half an hour."""
LISTED_OVERRUNS = 100_000
MAX_RIGS, JOURNAL_BYTES = 16, 2048
LOGBOOK_BYTES = 3 << 20
PERCENTILES = (50.0, 99.0, 99.9, 100.0)


@struct
class Tally(ctypes.Structure):
    steps: int
    overruns: int
    recent_lateness: float
    worst_lateness: float
    longest_work: float


@dataclass(frozen=True, eq=False)
class Timing:
    """Durations are in seconds, by percentile; 100 is the worst."""

    steps: int
    overruns: int
    """The steps that were not ready by their deadline."""
    lateness: dict[float, float]
    """From a step's deadline to its release."""
    work: dict[float, float]
    """From a step's release until the next is ready, with the rig's round trip."""
    overrun_list: Table
    """The time and `lateness` of each overrun, up to the first 100,000."""

    def report(self, listed: int = 10) -> str:
        share = 100 * self.overruns / max(self.steps, 1)
        lines = [f"Real time: {self.steps} steps, {self.overruns} overruns ({share:.3g} %)."]
        lines.append(f"{'µs':>10}" + "".join(f"{label:>10}" for label in ("median", "99 %", "99.9 %", "worst")))
        for name, durations in (("lateness", self.lateness), ("work", self.work)):
            lines.append(f"{name:>10}" + "".join(f"{1e6 * each:10.1f}" for each in durations.values()))
        time, lateness, step = (self.overrun_list[name] for name in ("time", "lateness", "step"))
        bursts = np.split(np.arange(len(time)), np.flatnonzero(np.diff(step) > 1) + 1) if len(time) else []
        for burst in bursts[:listed]:
            worst = 1e6 * lateness[burst].max()
            lines.append(f"  from t = {time[burst[0]]:.9g} s: {len(burst)} in a row, up to {worst:.0f} µs late")
        if len(bursts) > listed > 0:
            lines.append(f"  The others are in the columns {LATENESS} and {OVERRUNS} of the results.")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PacedTable(Table):
    """The rows of a real-time run."""

    timing: Timing


class Logbook:
    """What a real-time run keeps beside its board: the timing, and each rig's last frame."""

    def __init__(self, path: Path | None = None) -> None:
        if path is None:
            self._map = mmap.mmap(-1, LOGBOOK_BYTES)
        else:
            with path.open("r+b") as file:
                self._map = mmap.mmap(file.fileno(), LOGBOOK_BYTES, offset=BOARD_BYTES)
        self.tally = Tally.from_buffer(self._map)
        start = ctypes.sizeof(Tally)
        self.histograms = np.frombuffer(self._map, "i8", 2 * BINS, start).reshape(2, BINS)
        start += 2 * BINS * WORD
        self.overruns = np.frombuffer(self._map, "f8", 3 * LISTED_OVERRUNS, start).reshape(-1, 3)
        start += self.overruns.nbytes
        self.journals = [
            memoryview(self._map)[start + JOURNAL_BYTES * rig :][:JOURNAL_BYTES] for rig in range(MAX_RIGS)
        ]

    def clear(self) -> None:
        self._map[:] = bytes(LOGBOOK_BYTES)

    def timing(self) -> Timing:
        tally = self.tally
        time, lateness, step = self.overruns[: tally.overruns].T.copy()
        return Timing(
            tally.steps,
            tally.overruns,
            _percentiles(self.histograms[0], tally.worst_lateness),
            _percentiles(self.histograms[1], tally.longest_work),
            Table(time, {"lateness": lateness, "step": step.astype(int)}, {"lateness": "s"}),
        )


def new_shared_file(fallback: Path) -> Path:
    """Room for a board and a logbook. In memory if possible, since writing to a file's map can wait for the disk."""
    size, memory = BOARD_BYTES + LOGBOOK_BYTES, Path("/dev/shm")
    roomy = sys.platform == "linux" and os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2 * size
    handle, name = tempfile.mkstemp(prefix="pysurr-", dir=memory if roomy else fallback)
    with os.fdopen(handle, "wb") as file:
        file.write(bytes(size))
    return Path(name)


def _percentiles(counts: np.ndarray, worst: float) -> dict[float, float]:
    total = np.cumsum(counts)
    bins = np.searchsorted(total, np.array(PERCENTILES) / 100 * total[-1])
    upper_edges = SHORTEST * np.exp((bins + 1) / BINS_PER_E)
    return dict(zip(PERCENTILES, np.minimum(upper_edges, worst).tolist(), strict=True))
