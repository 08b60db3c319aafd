"""Advances a surrogate by a host's step of any length, by the same rules as the native shell."""

from collections.abc import Callable
from functools import lru_cache
from operator import add
from typing import Any

import numpy as np

Evolve = Callable[[list[float], list[float]], list[float]]


class State:
    """All that a rollback must restore. Its lists are replaced, but never changed."""

    def __init__(self, knowns: list[float], chosen_start: list[float]) -> None:
        self.mode = "instantiated"
        self.time = 0.0
        self.knowns = self.held = knowns
        self.chosen_start = self.x = self.anchor = chosen_start
        self.phase = self.anchor_phase = 0.0


class Grid:
    def __init__(self, evolve: Evolve, step: float, snap: float) -> None:
        self.evolve, self.step, self.snap = evolve, step, snap

    def pass_grid_points(self, state: State, h: float) -> int:
        """Move the phase. Snapping keeps a host's rounding from adding up."""
        steps = h / self.step
        snap = min(self.snap, steps / 4)
        passed = int(state.phase + steps + snap)
        phase = state.phase + steps - passed
        state.phase = phase if phase >= snap else 0.0
        return passed


class Discrete(Grid):
    def advance(self, state: State, h: float) -> None:
        if not state.phase:
            state.held = state.knowns
        for left in range(self.pass_grid_points(state, h), 0, -1):
            state.x = self.evolve(state.x, state.held)
            if left > 1 or state.phase:
                state.held = state.knowns


class RungeKutta(Grid):
    def advance(self, state: State, h: float) -> None:
        """Between grid points the state is a side step from the anchor, so stopping there changes nothing later."""
        if not state.phase or state.held != state.knowns:
            state.held, state.anchor, state.anchor_phase = state.knowns, state.x, state.phase
        for _ in range(self.pass_grid_points(state, h)):
            state.x = state.anchor = self._from_anchor(state, 1.0)
            state.anchor_phase = 0.0
        if state.phase:
            state.x = self._from_anchor(state, state.phase)

    def _from_anchor(self, state: State, phase: float) -> list[float]:
        x, h = state.anchor, (phase - state.anchor_phase) * self.step
        slopes = [self.evolve(x, state.held)]
        for length in (h / 2, h / 2, h):
            slopes.append(self.evolve([at + length * k for at, k in zip(x, slopes[-1], strict=True)], state.held))
        return [at + h / 6 * (k1 + 2 * (k2 + k3) + k4) for at, k1, k2, k3, k4 in zip(x, *slopes, strict=True)]


class Exact:
    """For an affine derivative. An increment maps [state; knowns; 1] to the state's change over some time."""

    def __init__(self, shortest_increment: list[list[float]], step: float, rungs: dict[str, Any]) -> None:
        self.unit = step / 2 ** rungs["halvings"]
        increments = [np.array(shortest_increment)]
        for _ in range(rungs["below"] + rungs["count"] - 1):
            increments.append(_extended(increments[-1], increments[-1]))
        self.rungs = increments[rungs["below"] :]
        self.increment = lru_cache(maxsize=64)(self._increment)

    def advance(self, state: State, h: float) -> None:
        state.held = state.knowns
        state.x = list(map(add, state.x, self.increment(h).dot([*state.x, *state.knowns, 1.0]).tolist()))

    def _increment(self, h: float) -> np.ndarray:
        repeats, bits = divmod(round(h / self.unit), 1 << len(self.rungs) - 1)
        total = np.zeros_like(self.rungs[0])
        for rung in [rung for bit, rung in enumerate(self.rungs) if bits >> bit & 1] + self.rungs[-1:] * repeats:
            total = _extended(total, rung)
        return total


def _extended(total: np.ndarray, more: np.ndarray) -> np.ndarray:
    return total + more[:, : len(more)] @ total + more
