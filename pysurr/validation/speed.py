"""Times an FMU's steps in the master, apart from what it costs to start a run."""

import time
from collections.abc import Callable

from cosim.master.run import RunFailed, run
from cosim.system.system import System

_MOST_STEPS = 1_000_000
_MOST_GROWTH = 16
_WORTH_REPEATING = 1.0


def seconds_per_step(system_with: Callable[[int], System], long_enough: float = 0.04) -> float:
    """`system_with` gives the system with inputs for so many rows. Runs grow until one takes `long_enough`."""

    def timed(system: System, steps: int) -> float:
        length = steps * (system.settings.step or 0)
        began = time.perf_counter()
        run(system, stop=(system.settings.start or 0) + length, interval=length, divergence_check=False)
        return time.perf_counter() - began

    steps, seconds = 0, 0.0
    while seconds < long_enough and steps < _MOST_STEPS:
        growth = min(1.4 * long_enough / seconds, _MOST_GROWTH) if seconds else _MOST_GROWTH
        more = min(max(int(growth * steps), 250), _MOST_STEPS)
        system = system_with(more + 1)
        try:
            overhead = min(timed(system, 1), timed(system, 1))
            elapsed = timed(system, more)
            if long_enough < elapsed < _WORTH_REPEATING:  # one stall of the machine must not decide the figure
                elapsed = min(elapsed, timed(system, more))
        except RunFailed:
            break
        # A start that happened to be slow must not make the steps look free.
        steps, seconds = more, max(elapsed - overhead, elapsed / 4 if more == _MOST_STEPS else 0)
    return seconds / steps if seconds else float("nan")
