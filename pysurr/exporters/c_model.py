"""Generates model.h: a surrogate's equations and sizes in C, for the shell to include."""

import re
from collections.abc import Iterable
from math import comb, perm
from typing import Any

import casadi
import numpy as np

from pysurr.exporters.layout import HALVINGS, LONGEST_STEP, RUNGS, SNAP, Layout, Slot
from pysurr.exporters.templating import render
from pysurr.surrogates.symbolic import Symbolic, operation_count, trace

# Scalar code drops zero weights, but compiles slowly and is not vectorised. Past this ratio, loops are generated.
_MOST_PER_MATRIX_OPERATION = 4
_FEWEST_FOR_WIDE_VECTORS = 100
_C_TYPES = {"Float64": "REAL", "Int32": "INTEGER", "Boolean": "BOOLEAN"}


def model_header(layout: Layout, identifier: str, token: str) -> str:
    surrogate = layout.surrogate
    operations = operation_count(layout.traced.outputs, layout.traced.evolve)
    traced = trace(surrogate, casadi.MX)
    has_loops = operations > _MOST_PER_MATRIX_OPERATION * operation_count(traced.outputs, traced.evolve)
    traced = traced if has_loops else layout.traced
    # A network that predicts its outputs has then all but computed its next state.
    joint = not surrogate.continuous and operations <= 1.2 * operation_count(layout.traced.outputs)
    functions = _functions(layout, traced, joint)
    generator = casadi.CodeGenerator("equations", {"casadi_int": "int", "verbose": False, "with_export": False})
    for function in functions:
        generator.add(function)
    increment, doublings = layout.traced.shortest_increment or (None, 0)
    return render(
        "model.h.jinja",
        identifier=identifier,
        token=token,
        constants={
            "KNOWNS": traced.v.numel(),
            "OUTPUTS": len(surrogate.outputs),
            "FLAGS": len(layout.references("flag")),
            "STATES": layout.states,
            "DERIVATIVES": len(layout.references("derivative")),
            "STEP": float(surrogate.step),
            "CONTINUOUS": int(surrogate.continuous),
            "MODEL_EXCHANGE": int(layout.model_exchange),
            "EXACT": int(increment is not None),
            "JOINT": int(joint),
            "WIDE": int(has_loops and operations > _FEWEST_FOR_WIDE_VECTORS),
            "SNAP": SNAP,
            "LONGEST_STEP": LONGEST_STEP,
            "HALVINGS": HALVINGS,
            "RUNGS": RUNGS,
            "RUNGS_BELOW": doublings - HALVINGS,
        },
        variables=[f"{{{_C_TYPES[slot.port.type]}, {_setting(slot)}}}" for slot in layout.slots],
        names=[_string(slot.port.name) for slot in layout.slots],
        start_values=_numbers(slot.port.start for slot in layout.slots),
        nominals=_numbers([*(layout.slots[at].port.nominal or 1 for at in layout.references("state")), 1]),
        increment=None if increment is None else _numbers(np.ravel(increment, order="F")),
        equations=_inlined(generator.dump()),
        functions=functions,
        tanh=_tanh_polynomials(),
    )


def _functions(layout: Layout, traced: Symbolic, joint: bool) -> list[casadi.Function]:
    x, v = traced.x, traced.v
    symbol = type(x).sym
    chosen = symbol("chosen", layout.states)
    dx, dv, dchosen = symbol("dx", layout.states), symbol("dv", v.numel()), symbol("dchosen", layout.states)
    derivatives = traced.evolve if layout.surrogate.continuous else type(x)(0, 1)
    tangents = casadi.forward([traced.outputs, derivatives], [x, v], [[dx, dv]])[0]
    signatures: dict[str, tuple[list[Any], list[Any]]] = {
        "start": ([v, chosen], [layout.start(traced, chosen)]),
        "evolve": ([x, v], [traced.evolve]),
        "flag": ([x, v], [layout.flag(traced)]),
        "tangent": ([x, v, dx, dv], tangents),
        "start_tangent": ([v, dv, dchosen], [casadi.forward([traced.start], [v], [[dv]])[0][0] + dchosen]),
    }
    if joint:
        signatures["joint"] = [x, v], [traced.outputs, traced.evolve]
    else:
        signatures["outputs"] = [x, v], [traced.outputs]
    return [
        casadi.Function(f"equation_{name}", arguments, [casadi.densify(each) for each in results], {"cse": True})
        for name, (arguments, results) in signatures.items()
    ]


def _tanh_polynomials() -> dict[str, Any]:
    """The system's tanh would be most of a network's step. Lambert's continued fraction for tanh(x/4), doubled
    twice, is as accurate, vectorises, and gives the same bits everywhere."""
    order, doublings = 9, 2
    weights = [comb(order, power) / perm(2 * order, power) * (2 / 2**doublings) ** power for power in range(order + 1)]

    def estrin(terms: list[Any], powers: tuple[str, ...] = ("s", "s2", "s4")) -> str:
        """Pairs of terms, which the processor works on side by side."""
        pairs = [f"({low} + {powers[0]} * {high})" for low, high in zip(terms[::2], terms[1::2], strict=False)]
        return estrin(pairs + terms[2 * len(pairs) :], powers[1:]) if pairs else str(terms[0])

    return {"odd": estrin(weights[1::2]), "even": estrin(weights[::2]), "doublings": doublings}


def _inlined(code: str) -> str:
    """Inlining gives the loops constant bounds, and lets several surrogates link into one program."""
    code = re.sub(r"^(static )?(?=\w[\w *]*\([^;{=]*\) *\{)", "INLINE ", code, flags=re.MULTILINE)
    return re.sub(r"^( +)casadi_mtimes_dense\(([^;]*), 1, (\S+), 0\);", r"\1model_product(\2, \3);", code, flags=re.M)


def _setting(slot: Slot) -> str:
    if slot.role in ("parameter", "start"):
        return "TUNABLE" if slot.port.tunable else "FIXED"
    return slot.role.upper() if slot.role in ("input", "state") else "RESULT"


def _string(text: str) -> str:
    plain = (
        chr(byte) if re.match(rb"[\w .()\[\]]", bytes([byte])) else f"\\{byte:03o}" for byte in text.encode()[:400]
    )
    return f'"{"".join(plain)}"'


def _numbers(values: Iterable[float]) -> list[str]:
    return [repr(float(value)) for value in values]
