"""Any explicit equations, stored as lists of scalar operations. A machine composed in Modelica is of this family.

The settings `start`, `evolve` and `outputs` each have `nodes` and `results`. A node is ["state", row], ["known", row],
["constant", value], or an operation's name with the positions of the earlier nodes that it works on. The results are
positions too. Truth is 1 and falsehood 0.
"""

from collections.abc import Callable
from typing import Any

_SAME = ("sqrt", "sin", "cos", "arctan", "tanh", "exp", "log", "abs", "sign", "minimum", "maximum")


def _operations(xp: Any, zero: Any) -> dict[str, Callable[..., Any]]:
    return {name: getattr(xp, name) for name in _SAME} | {
        "add": lambda a, b: a + b,
        "subtract": lambda a, b: a - b,
        "multiply": lambda a, b: a * b,
        "divide": lambda a, b: a / b,
        "power": lambda a, b: a**b,
        "negate": lambda a: -a,
        "twice": lambda a: 2 * a,
        "square": lambda a: a * a,
        "invert": lambda a: 1 / a,
        "less": lambda a, b: (a < b) + zero,
        "at_most": lambda a, b: (a <= b) + zero,
        "equal": lambda a, b: (a == b) + zero,
        "unequal": lambda a, b: (a != b) + zero,
        "not": lambda a: (a == 0) + zero,
        "if": lambda condition, a: xp.where(condition > 0, a + zero, zero),
    }


def _run(xp: Any, program: dict[str, Any], x: Any, u: Any, p: Any) -> Any:
    knowns = xp.vstack([u, p])
    zero = xp.zeros_like(knowns[0:1, :])
    operations, sources = _operations(xp, zero), {"state": x, "known": knowns}
    values: list[Any] = []
    for name, *operands in program["nodes"]:
        if name == "constant":
            values.append(float(operands[0]))
        elif name in sources:
            values.append(sources[name][operands[0] : operands[0] + 1, :])
        else:
            values.append(operations[name](*(values[at] for at in operands)))
    return xp.vstack([values[at] + zero for at in program["results"]])


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    return _run(xp, m.start, None, u, p)


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    return _run(xp, m.evolve, x, u, p)


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    return _run(xp, m.outputs, x, u, p)
