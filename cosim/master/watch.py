"""Stops a run whose values are NaN or whose coupling diverges.

The loop only compares each value with two bounds. Each time one is passed it is moved out to twice the value, so this
module sees a signal a few dozen times in a run, and sees every doubling of one that grows.
"""

import ctypes
import math
import sys
from collections import defaultdict
from dataclasses import dataclass

from cosim.master.graph import components
from cosim.master.loop import Bound
from cosim.system.names import Port
from cosim.system.wiring import Link

MAX_SWINGS = 40
"""So many doublings, on alternate sides of zero, are an oscillation that has grown a millionfold."""
MAX_GROWTH = 1e15


@dataclass
class _Watched:
    port: Port
    value: ctypes.c_double
    feedback: Link | None
    size: float = 0.0
    swings: int = 0
    side: float = 0.0


class Watch:
    def __init__(self, cells: dict[Port, int], links: list[Link], check_divergence: bool) -> None:
        """`cells` holds the address of each value that is read, in the order of reading."""
        connections = {link.source: link for link in links if isinstance(link.source, Port)}
        feedback = _feedback(links) if check_divergence else {}
        self._watched = [
            _Watched(port, ctypes.c_double.from_address(cell), feedback.get(port))
            for port, cell in cells.items()
            if port.variable.is_real
        ]
        self.bounds = (Bound * len(self._watched))()
        for bound, watched in zip(self.bounds, self._watched, strict=True):
            bound.cell = ctypes.addressof(watched.value)
            largest = sys.float_info.max if watched.port in connections else math.inf
            bound.low, bound.high = (0, 0) if watched.feedback else (-largest, largest)

    def review(self, time: float) -> str | None:
        """Widen the bounds that were passed, or say why the run must stop."""
        for bound, watched in zip(self.bounds, self._watched, strict=True):
            value = watched.value.value
            if bound.low <= value <= bound.high:
                continue
            if not math.isfinite(value):
                return self.suspect(time) or (
                    f"'{watched.port.name}' became {'NaN' if math.isnan(value) else 'infinite'} at t = {time:.9g} s. "
                    "Check that FMU's inputs and parameters, or shorten the step. If it is harmless, do not record it."
                )
            if not watched.size:
                nominal = watched.port.variable.nominal
                watched.size = max(abs(nominal or 1), abs(value))
                bound.low, bound.high = -watched.size, watched.size
                continue
            watched.swings += value * watched.side < 0
            watched.side = math.copysign(1, value)
            bound.low, bound.high = min(bound.low, 2 * value), max(bound.high, 2 * value)
            if watched.swings >= MAX_SWINGS or abs(value) > MAX_GROWTH * watched.size:
                return _diverges(watched, time)
        return None

    def suspect(self, time: float) -> str | None:
        """After a failure: the divergence that probably caused it."""
        worst = max(self._watched, key=lambda watched: watched.swings, default=None)
        return _diverges(worst, time) if worst and worst.swings >= MAX_SWINGS / 2 else None


def _diverges(watched: _Watched, time: float) -> str:
    return (
        f"The coupling diverges: {watched.feedback} has grown to {watched.value.value:.3g} at t = {time:.9g} s. "
        "Shorten the step, or try the extrapolation 'linear', the scheme 'gauss-seidel' or a tolerance. "
        "If the growth is real, set divergence_check to false."
    )


def _feedback(links: list[Link]) -> dict[Port, Link]:
    """The connections that lie on a cycle of FMUs, by source."""
    connections = [(link.source, link) for link in links if isinstance(link.source, Port)]
    needs = defaultdict(list)
    for source, link in connections:
        needs[link.target.member].append(source.member)
    cycle_of = {member: index for index, group in enumerate(components(needs)) for member in group}
    return {source: link for source, link in connections if cycle_of[source.member] == cycle_of[link.target.member]}
