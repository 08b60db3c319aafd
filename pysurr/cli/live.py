"""What `pysurr run` shows while it runs: progress, or in real time the signals and the timing."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from cosim.master.timing import LATENESS, OVERRUNS, Timing
from cosim.signals.table import Table
from pysurr.cli.terminal import progress_display

REDRAW_SECONDS = 0.25
MAX_SIGNALS = 12
TRACE_LENGTH = 30
_LEVELS = "▁▂▃▄▅▆▇█"


class RunDisplay:
    """It reads only what the loop has already written, in another process."""

    def __init__(self, stack: ExitStack) -> None:
        self.timing: Timing | None = None
        self._stack = stack
        self._bar = stack.enter_context(progress_display())
        self._view: Any = None
        self._fraction: float | None = None
        self._drawn = 0.0
        self._traces: dict[str, deque[float]] = {}
        self._ranges: dict[str, tuple[float, float]] = {}

    def progress(self, activity: str, fraction: float | None) -> None:
        self._fraction = fraction
        if self._view is None:
            self._bar(activity, fraction)

    def show(self, rows: Table, timing: Timing) -> None:
        self.timing = timing
        if not sys.stderr.isatty():
            return
        numeric = [name for name in rows.names if name not in (LATENESS, OVERRUNS) and rows[name].dtype.kind in "fiub"]
        for name in numeric[:MAX_SIGNALS]:
            column = rows[name].astype(float)
            low, high = self._ranges.get(name, (np.inf, -np.inf))
            self._ranges[name] = min(low, column.min()), max(high, column.max())
            self._traces.setdefault(name, deque(maxlen=TRACE_LENGTH)).append(column[-1])
        if time.monotonic() - self._drawn >= REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self._draw(rows, timing)

    def _draw(self, rows: Table, timing: Timing) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._view is None:
            self._stack.close()  # the progress bar
            self._view = self._stack.enter_context(
                Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            )
        done = "" if self._fraction is None else f" ({100 * self._fraction:.0f} %)"
        width = max(map(len, self._traces), default=0)
        lines = [f"t = {rows.time[-1]:.2f} s{done}. Ctrl-C stops.", f"{'':{width}}{'now':>11}{'least':>11}{'most':>11}"]
        for name, trace in self._traces.items():
            low, high = self._ranges[name]
            with np.errstate(all="ignore"):
                levels = np.nan_to_num((np.array(trace) - low) / (high - low)).clip(0, 1) * (len(_LEVELS) - 1)
            curve = "".join(_LEVELS[round(level)] for level in levels)
            lines.append(f"{name:{width}}{trace[-1]:11.4g}{low:11.4g}{high:11.4g} {rows.units.get(name, ''):5} {curve}")
        self._view.update(Text("\n".join([*lines, timing.report(listed=0)]), no_wrap=True), refresh=True)


@contextmanager
def run_display() -> Iterator[RunDisplay]:
    """However a real-time run ends, its timing is printed."""
    with ExitStack() as stack:
        display = RunDisplay(stack)
        try:
            yield display
        finally:
            stack.close()
            if display.timing:
                print(display.timing.report())
