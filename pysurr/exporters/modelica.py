"""Writes a surrogate as one Modelica block that needs no library."""

import re

import casadi

from pysurr.exporters.layout import Layout
from pysurr.exporters.scalar_code import ARITHMETIC, Writer, number
from pysurr.exporters.templating import render
from pysurr.surrogates.definition import Port, names

_OPERATIONS = {
    **ARITHMETIC,
    "SQ": "({0}^2)",
    "POW": "({0}^{1})",
    "CONSTPOW": "({0}^{1})",
    # The FMU raises no events either, and the block should agree with it.
    "SIGN": "noEvent(sign({0}))",
    "FLOOR": "noEvent(floor({0}))",
    "LT": "noEvent(if {0} < {1} then 1.0 else 0.0)",
    "LE": "noEvent(if {0} <= {1} then 1.0 else 0.0)",
    "EQ": "noEvent(if abs({0} - {1}) > 0 then 0.0 else 1.0)",
    "NE": "noEvent(if abs({0} - {1}) > 0 then 1.0 else 0.0)",
    "NOT": "noEvent(if abs({0}) > 0 then 0.0 else 1.0)",
    "AND": "noEvent(if min(abs({0}), abs({1})) > 0 then 1.0 else 0.0)",
    "OR": "noEvent(if max(abs({0}), abs({1})) > 0 then 1.0 else 0.0)",
    "IF_ELSE_ZERO": "noEvent(if abs({0}) > 0 then {1} else 0.0)",
}
_RESERVED = re.compile(
    "algorithm|and|annotation|block|break|class|connect|connector|constant|constrainedby|der|discrete|each|else|elseif|"
    "elsewhen|encapsulated|end|enumeration|equation|expandable|extends|external|false|final|flow|for|function|if|import|"
    "impure|in|initial|inner|input|loop|model|not|operator|or|outer|output|package|parameter|partial|protected|public|"
    "pure|record|redeclare|replaceable|return|stream|then|true|type|when|while|within|time|pre|sample|noEvent|integer|"
    "abs|min|max|exp|log|sqrt|a?(sin|cos|tan)[h2]?|sign|floor|String|(Real|Integer|Boolean)(Input|Output)?"
)
_TYPES = {"Float64": "Real", "Int32": "Integer", "Boolean": "Boolean"}
_AS_TYPE = {"Float64": "{}", "Int32": "integer({})", "Boolean": "{} > 0.5"}


def modelica_block(layout: Layout, name: str) -> str:
    surrogate, traced = layout.surrogate, layout.traced
    own = "surrogate"
    while any(port.startswith(f"{own}_") for port in names(surrogate.ports)):
        own += "_"
    spelt = {port.name: _identifier(port.name) for port in surrogate.ports}
    knowns = [
        f"(if {spelt[port.name]} then 1.0 else 0.0)" if port.type == "Boolean" else spelt[port.name]
        for port in surrogate.inputs + surrogate.parameters
    ]
    seen = knowns if surrogate.continuous else _elements(f"{own}_held", len(knowns))
    # Plain equations, unlike a function call, let the compiler see which output depends on which input.
    writer = Writer(_OPERATIONS, f"{own}_term[{{}}]")
    evolve, outputs, (flag,) = writer.expressions(
        casadi.Function("f", [traced.x, traced.v], [traced.evolve, traced.outputs, layout.flag(traced)], {"cse": True}),
        [_elements(f"{own}_state", layout.states), seen],
    )
    chosen = casadi.SX.sym("chosen", layout.states)
    (start,) = writer.expressions(
        casadi.Function("start", [traced.v, chosen], [layout.start(traced, chosen)]),
        [knowns, _elements(f"{own}_start", layout.states)],
    )
    return render(
        "block.mo.jinja",
        name=_identifier(name),
        description=_string(surrogate.description or f"A {surrogate.family} surrogate made by pysurr"),
        own=own,
        surrogate=surrogate,
        types=sorted({_TYPES[port.type] for port in surrogate.inputs + surrogate.outputs} | {"Real"}),
        inputs=[_declaration(port, "input") for port in surrogate.inputs],
        outputs=[_declaration(port, "output") for port in surrogate.outputs],
        parameters=[_declaration(port, "parameter") for port in surrogate.parameters],
        default_start=traced.default_start.tolist(),
        nominals=[layout.slots[reference].port.nominal for reference in layout.references("state")],
        knowns=knowns,
        shared=writer.shared,
        start=start,
        evolve=evolve,
        results=[
            (spelt[port.name], _AS_TYPE[port.type].format(text))
            for port, text in zip(surrogate.outputs, outputs, strict=True)
        ],
        flag=flag,
    )


def _declaration(port: Port, role: str) -> str:
    kind = _TYPES[port.type]
    spell = {
        "Real": number,
        "Integer": lambda value: str(round(value)),
        "Boolean": lambda value: str(bool(value)).lower(),
    }
    modifiers = {"unit": _string(port.unit.name)} if port.unit and kind == "Real" else {}
    numbers = {"min": port.minimum, "max": port.maximum, "nominal": port.nominal if kind == "Real" else None}
    limit = {"Real": 1e300, "Integer": 2**31, "Boolean": 0}[kind]
    modifiers |= {key: spell[kind](value) for key, value in numbers.items() if value is not None and abs(value) < limit}
    if role == "input":
        modifiers["start"] = spell[kind](port.start)
    text = f"parameter {kind}" if role == "parameter" else kind + role.title()
    text += f" {_identifier(port.name)}"
    text += f"({', '.join(f'{key} = {value}' for key, value in modifiers.items())})" if modifiers else ""
    text += f" = {spell[kind](port.start)}" if role == "parameter" else ""
    return f"{text} {_string(port.description)}" if port.description else text


def _elements(array: str, count: int) -> list[str]:
    return [f"{array}[{index + 1}]" for index in range(count)]


def _identifier(name: str) -> str:
    if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _RESERVED.fullmatch(name):
        return name
    # A quoted name is limited to ASCII, and compilers paste it into C comments and strings without escaping it.
    return "'" + re.sub(r"[^\w .,()\[\]<>+=:-]", lambda found: f"#{ord(found[0]):x}#", name, flags=re.ASCII) + "'"


def _string(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return '"' + printable.replace("\\", "\\\\").replace('"', '\\"') + '"'
