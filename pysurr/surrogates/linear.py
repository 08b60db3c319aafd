"""Linear state space with offsets, continuous or discrete in time.

    dx/dt or next x = A x + B v + c        y = C x + D v + d        x(0) = x0 + S v

`v` is the inputs followed by the parameters. `S` is needed only if the start depends on them. A zero in `D`
means no feed-through from that input to that output.
"""

from typing import Any


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    return m.x0 + m.S @ xp.vstack([u, p]) if hasattr(m, "S") else m.x0


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    return m.A @ x + m.B @ xp.vstack([u, p]) + m.c


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    return m.C @ x + m.D @ xp.vstack([u, p]) + m.d
