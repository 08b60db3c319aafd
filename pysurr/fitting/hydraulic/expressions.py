"""Reads the scalar Modelica expressions that OpenModelica prints, as CasADi expressions."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import casadi

_NAME = r"(?:[$A-Za-z_][$\w]*|'[^']*')(?:\[[\d, ]+\])?"
_TOKEN = re.compile(rf"\d+\.?\d*(?:[eE][+-]?\d+)?|{_NAME}(?:\.{_NAME})*|[<>=]=|<>|\S")


class Unsupported(Exception):
    """What a model uses that explicit continuous equations cannot express."""


def _power(base: Any, exponent: Any) -> Any:
    roots = {0.5: casadi.sqrt, 0.25: lambda a: casadi.sqrt(casadi.sqrt(a)), 1.5: lambda a: a * casadi.sqrt(a)}
    if exponent.is_constant() and (root := roots.get(abs(float(exponent)))):
        return root(base) if float(exponent) > 0 else 1 / root(base)
    return base**exponent


# With their binding strengths. Mechanisms divide by the same few lengths many times, and then share the reciprocals.
_BINARY: dict[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "or": (1, casadi.fmax),
    "and": (2, casadi.fmin),
    "<": (4, operator.lt),
    "<=": (4, operator.le),
    ">": (4, operator.gt),
    ">=": (4, operator.ge),
    "==": (4, operator.eq),
    "<>": (4, operator.ne),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: a * (1 / b)),
    "^": (7, _power),
}
_PREFIX: dict[str, tuple[int, Callable[[Any], Any]]] = {"not": (3, casadi.logic_not), "-": (5, operator.neg)}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(casadi, name) for name in ("sqrt", "tanh", "exp", "log", "sign", "atan")},
    "abs": casadi.fabs,
    "min": casadi.fmin,
    "max": casadi.fmax,
    "tan": lambda a: casadi.sin(a) / casadi.cos(a),
    "asin": lambda a: casadi.atan(a / casadi.sqrt(1 - a**2)),
    "acos": lambda a: math.pi / 2 - casadi.atan(a / casadi.sqrt(1 - a**2)),
    "noEvent": lambda a: a,
    "smooth": lambda order, a: a,
    "homotopy": lambda actual, simplified: actual,
}


def variable_name(text: str) -> str:
    """OpenModelica spells a derivative as der(x), der(x,2) or $DER.x, and a leading $ as _D_ in FMI."""
    if nested := re.fullmatch(r"der\((.*?)(?:, ?(\d+))?\)", text):
        return "$DER." * int(nested[2] or 1) + variable_name(nested[1])
    return re.sub("^_D_", "$", text)


class Reader:
    def __init__(self, value_of: Callable[[str], Any]) -> None:
        self._value_of = value_of
        self._tokens: list[str] = []
        self._directions: dict[int, tuple[Any, Any, Any]] = {}
        """For each angle that came from atan2: itself, its sine and its cosine, which then need no trigonometry."""

    def __call__(self, text: str) -> Any:
        self._tokens = ["", *reversed(_TOKEN.findall(re.sub(r"/\*.*?\*/", "", text)))]
        value = self._expression()
        self._expect("")
        return value

    def _expect(self, token: str) -> None:
        if (found := self._tokens.pop()) != token:
            raise Unsupported(f"an expression with '{found}'")

    def _expression(self, weakest: int = 0) -> Any:
        value = self._operand()
        while (binary := _BINARY.get(self._tokens[-1])) and binary[0] > weakest:
            self._tokens.pop()
            value = binary[1](value, self._expression(binary[0]))
        return value

    def _operand(self) -> Any:
        token = self._tokens.pop()
        if token in _PREFIX:
            return _PREFIX[token][1](self._expression(_PREFIX[token][0]))
        if token == "(":
            value = self._expression()
            self._expect(")")
            return value
        if token == "if":
            condition = self._expression()
            self._expect("then")
            chosen = self._expression()
            self._expect("else")
            return casadi.if_else(condition, chosen, self._expression())
        if token[:1].isdigit() or token in ("true", "false"):
            return casadi.SX(float({"true": "1", "false": "0"}.get(token, token)))
        if self._tokens[-1:] != ["("]:
            return self._value_of(token)
        self._tokens.pop()
        value = self._value_of(f"$DER.{self._tokens.pop()}") if token == "der" else self._call(token)
        self._expect(")")
        return value

    def _call(self, function: str) -> Any:
        if function not in (*_FUNCTIONS, "sin", "cos", "atan2"):
            raise Unsupported(f"the function {function}")
        arguments = [self._expression()]
        while self._tokens[-1] == ",":
            self._tokens.pop()
            arguments.append(self._expression())
        if function == "atan2":
            return self._angle(*arguments)
        if function in ("sin", "cos"):
            known = self._directions.get(arguments[0].element_hash())
            return known[1 + (function == "cos")] if known else getattr(casadi, function)(*arguments)
        return _FUNCTIONS[function](*arguments)

    def _angle(self, y: Any, x: Any) -> Any:
        angle = casadi.atan(y / x) + (x < 0) * math.pi * (1 - 2 * (y < 0))
        reciprocal = 1 / casadi.sqrt(x**2 + y**2)
        self._directions[angle.element_hash()] = angle, y * reciprocal, x * reciprocal
        return angle
