"""Turns a scalar CasADi function into the expressions of another language."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import casadi

from cosim.errors import InputError

ARITHMETIC = {
    "ADD": "({0} + {1})",
    "SUB": "({0} - {1})",
    "MUL": "({0}*{1})",
    "DIV": "({0}/{1})",
    "NEG": "(-{0})",
    "TWICE": "(2*{0})",
    "INV": "(1/{0})",
    "ASSIGN": "{0}",
    "FABS": "abs({0})",
    "FMIN": "min({0}, {1})",
    "FMAX": "max({0}, {1})",
    "ATAN2": "atan2({0}, {1})",
    **{name: f"{name.lower()}({{0}})" for name in ("EXP", "LOG", "SQRT", "SINH", "COSH", "TANH")},
    **{name: f"{name.lower()}({{0}})" for name in ("SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN")},
}
"""The operations that Python and Modelica spell alike, by CasADi's name for them."""

_DEEPEST_EXPRESSION = 40


@dataclass
class Writer:
    operations: Mapping[str, str]
    term: str
    """The pattern that names a shared term by its number, from 1."""
    shared: list[str] = field(default_factory=list)
    """What is used twice or nested deeply. A term refers only to earlier ones."""

    def expressions(self, function: casadi.Function, arguments: list[list[str]]) -> list[list[str]]:
        """Each element of each result, given the name of each element of each argument."""
        forms = {getattr(casadi, f"OP_{name}"): form for name, form in self.operations.items()}
        operands = _operands(function)
        uses = Counter(operand for each in operands for operand in each)
        results = [["0.0"] * function.numel_out(index) for index in range(function.n_out())]
        texts: dict[int, str] = {}
        depths: Counter[int] = Counter()
        for at, each in enumerate(operands):
            operation = function.instruction_id(at)
            if operation == casadi.OP_INPUT:
                index, element = function.instruction_input(at)
                texts[at] = arguments[index][element]
            elif operation == casadi.OP_CONST:
                texts[at] = number(function.instruction_constant(at))
            elif operation == casadi.OP_OUTPUT:
                index, element = function.instruction_output(at)
                results[index][element] = texts[each[0]]
            elif operation in forms:
                texts[at] = forms[operation].format(*(texts[operand] for operand in each))
                depths[at] = 1 + max(depths[operand] for operand in each)
                if uses[at] > 1 or depths[at] > _DEEPEST_EXPRESSION:
                    self.shared.append(texts[at])
                    texts[at], depths[at] = self.term.format(len(self.shared)), 0
            else:
                raise InputError(f"This format lacks the surrogate's operation {operation}. Export a native FMU.")
        return results


def number(value: float) -> str:
    text = repr(max(-1.7e308, min(float(value), 1.7e308)))
    return f"({text})" if text.startswith("-") else text


def _operands(function: casadi.Function) -> list[list[int]]:
    """For each instruction, the earlier ones whose results it reads."""
    operands: list[list[int]] = []
    last_written: dict[int, int] = {}
    for at in range(function.n_instructions()):
        operation = function.instruction_id(at)
        reads = [] if operation in (casadi.OP_INPUT, casadi.OP_CONST) else function.instruction_input(at)
        operands.append([last_written[register] for register in reads])
        if operation != casadi.OP_OUTPUT:
            last_written[function.instruction_output(at)[0]] = at
    return operands
