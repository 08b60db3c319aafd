"""Stores CasADi expressions as the settings of a `graph` surrogate."""

from typing import Any

import casadi

_NAMES = {
    getattr(casadi, f"OP_{code}"): name
    for code, name in {
        **{code: code.lower() for code in ("ADD", "SQRT", "SIN", "COS", "TANH", "EXP", "LOG", "SIGN", "TWICE", "NOT")},
        "SUB": "subtract",
        "MUL": "multiply",
        "DIV": "divide",
        "POW": "power",
        "CONSTPOW": "power",
        "NEG": "negate",
        "SQ": "square",
        "INV": "invert",
        "ATAN": "arctan",
        "FABS": "abs",
        "FMIN": "minimum",
        "FMAX": "maximum",
        "LT": "less",
        "LE": "at_most",
        "EQ": "equal",
        "NE": "unequal",
        "IF_ELSE_ZERO": "if",
    }.items()
}


def graph_settings(x: Any, knowns: Any, **columns: Any) -> dict[str, Any]:
    """`columns` are `start`, `evolve` and `outputs`, as SX expressions in the state and the knowns."""
    return {
        name: _program(casadi.Function(name, [x, knowns], [casadi.densify(column)], {"cse": True}))
        for name, column in columns.items()
    }


def _program(function: casadi.Function) -> dict[str, Any]:
    nodes: list[list[Any]] = []
    results = [0] * function.numel_out(0)
    node_in: dict[int, int] = {}
    for at in range(function.n_instructions()):
        code, reads, writes = (
            function.instruction_id(at),
            function.instruction_input(at),
            function.instruction_output(at),
        )
        if code == casadi.OP_OUTPUT:
            results[writes[1]] = node_in[reads[0]]
            continue
        if code == casadi.OP_INPUT:
            nodes.append([("state", "known")[reads[0]], reads[1]])
        elif code == casadi.OP_CONST:
            nodes.append(["constant", function.instruction_constant(at)])
        else:
            nodes.append([_NAMES[code], *(node_in[register] for register in reads)])
        node_in[writes[0]] = len(nodes) - 1
    return {"nodes": nodes, "results": results}
