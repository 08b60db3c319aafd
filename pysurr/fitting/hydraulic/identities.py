"""Shortens a graph by the algebraic identities that hold in it, such as a link's length staying the same.

Each node is evaluated at a few random points in high precision. Two that agree at all of them are the same function.
What is not algebraic gets random values, and each root a random sign, so nothing is concluded from a mere branch.
"""

import math
import operator
import random
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from typing import Any

_POINTS = 24
_WORKING, _COMPARED = Context(prec=120, traps=[]), Context(prec=60, traps=[])
_CANCELLED = Decimal("1e-80")
_ALGEBRAIC: dict[str, Callable[..., Decimal]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "twice": lambda a: 2 * a,
    "square": lambda a: a * a,
    "invert": lambda a: 1 / a,
}


def shortened(program: dict[str, Any], state: Sequence[float], knowns: Sequence[float]) -> dict[str, Any]:
    """The points lie near `state` and `knowns`, where the equations are real. Unused nodes stay in the result."""
    draw = random.Random(0).uniform
    nodes: list[list[Any]] = []
    samples: list[list[Decimal]] = []
    first_with: dict[tuple[Decimal, ...], int] = {}
    moved: list[int] = []

    def evaluated(name: str, operands: list[Any]) -> list[Decimal]:
        if name == "constant":
            return [Decimal(operands[0])] * _POINTS
        if name in ("state", "known"):
            centre = (state if name == "state" else knowns)[operands[0]]
            return [Decimal(centre + draw(-0.01, 0.01) * (1 + abs(centre))) for _ in range(_POINTS)]
        points = list(zip(*(samples[at] for at in operands), strict=True))
        if name in _ALGEBRAIC:
            values = [_ALGEBRAIC[name](*point) for point in points]
            if name in ("add", "subtract"):
                return [
                    each if abs(each) > _CANCELLED * abs(a) else 0 * each
                    for each, (a, _) in zip(values, points, strict=True)
                ]
            return values
        if name == "sqrt":
            return [a.sqrt().copy_sign(Decimal(draw(-1, 1))) for (a,) in points]
        if name in ("sin", "cos"):
            # Rational in the half angle's tangent, so that their squares add up to exactly 1.
            halves = [Decimal(math.tan(a / 2)) for (a,) in points]
            return [(2 * t if name == "sin" else 1 - t * t) / (1 + t * t) for t in halves]
        return [Decimal("NaN")]

    with localcontext(_WORKING):
        for name, *operands in program["nodes"]:
            if name not in ("constant", "state", "known"):
                operands = [moved[at] for at in operands]
            values, node = evaluated(name, operands), [name, *operands]
            if not all(each.is_finite() for each in values):
                values = [Decimal(draw(0.5, 1.5)) for _ in range(_POINTS)]
            key = tuple(map(_COMPARED.plus, values))
            if key not in first_with:
                if len(set(key)) == 1:
                    node = ["constant", float(key[0])]
                elif (opposite := first_with.get(tuple(-each for each in key))) is not None:
                    node = ["negate", opposite]
                first_with[key] = len(nodes)
                nodes.append(node)
                samples.append(values)
            moved.append(first_with[key])
    return {"nodes": nodes, "results": [moved[at] for at in program["results"]]}
