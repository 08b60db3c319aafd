"""Generates model.h: a surrogate's equations and sizes in C, for the shell to include."""

import re
from collections.abc import Iterable
from typing import Any

import casadi
import numpy as np

from pysurr.exporters.layout import HALVINGS, LONGEST_STEP, RUNGS, SNAP, Layout, Slot
from pysurr.exporters.templating import render
from pysurr.surrogates.symbolic import Symbolic, trace

# Scalar code drops zero weights and keeps values in registers, but compiles slowly. Past this, loops are generated.
_MOST_SCALAR_OPERATIONS = 1000
_C_TYPES = {"Float64": "REAL", "Int32": "INTEGER", "Boolean": "BOOLEAN"}


def model_header(layout: Layout, identifier: str, token: str) -> str:
    surrogate = layout.surrogate
    scalar = _operations(layout.traced, "outputs", "evolve") <= _MOST_SCALAR_OPERATIONS
    traced = layout.traced if scalar else trace(surrogate, casadi.MX)
    # A network that predicts its outputs has then all but computed its next state.
    joint = not surrogate.continuous and (
        _operations(layout.traced, "outputs", "evolve") <= 1.2 * _operations(layout.traced, "outputs")
    )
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
        equations=_private(generator.dump()),
        functions=functions,
    )


def _functions(layout: Layout, traced: Symbolic, joint: bool) -> list[casadi.Function]:
    x, v = traced.x, traced.v
    symbol = type(x).sym
    chosen, h = symbol("chosen", layout.states), symbol("h")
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
    if layout.surrogate.continuous and layout.traced.shortest_increment is None:
        signatures["runge_kutta"] = [x, v, h], [traced.runge_kutta(h)]
    return [
        casadi.Function(f"equation_{name}", arguments, [casadi.densify(each) for each in results], {"cse": True})
        for name, (arguments, results) in signatures.items()
    ]


def _operations(traced: Symbolic, *parts: str) -> int:
    return casadi.n_nodes(casadi.cse(casadi.vertcat(*(getattr(traced, part) for part in parts))))


def _private(code: str) -> str:
    """Gives every function internal linkage, so that it is inlined and several surrogates link into one program."""
    return re.sub(r"^(?!static|typedef)(?=\w[\w *]*\([^;{]*\) *\{)", "static inline ", code, flags=re.MULTILINE)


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
