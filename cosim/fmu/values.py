"""Values of FMI variables: as users write them, and as the eight-byte cells that the master moves about."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.description import Variable

Scalar = float | int | bool | str

_TRUTH = {"true": True, "false": False, "1": True, "0": False}


def cell_type(variable: Variable) -> str:
    """The NumPy type of a variable's cells. Booleans and the numbers of texts are stored as ints."""
    return "f8" if variable.is_real else "u8" if variable.type == "UInt64" else "i8"


def integer_limits(variable: Variable) -> tuple[int, int]:
    limits = np.iinfo("int32" if variable.type == "Enumeration" else variable.type.lower())
    return limits.min, limits.max


def parse_value(variable: Variable, value: Any, size: int, name: str) -> list[Scalar]:
    """A user's value as one Python value for each of the variable's `size` elements; a single value fills them all."""
    if isinstance(value, str):
        is_list = variable.dimensions and variable.type != "String"
        items = value.replace(",", " ").replace("[", " ").replace("]", " ").split() if is_list else [value]
    else:
        items = np.asarray(value, dtype=object).ravel().tolist()
    if len(items) not in (1, size):
        raise InputError(f"'{name}' has {size} element{'s' * (size != 1)}, but {len(items)} values were given.")
    parsed = [parse_scalar(variable, item, name) for item in items]
    return parsed * size if len(parsed) == 1 else parsed


def parse_scalar(variable: Variable, value: Any, name: str) -> Scalar:
    if variable.type == "String":
        return str(value)
    text = str(value).strip()
    if variable.type == "Boolean":
        truth = _TRUTH.get(text.lower().removesuffix(".0"))
        if truth is None:
            raise InputError(f"'{name}' is a Boolean, so '{value}' does not fit. Give true or false.")
        return truth
    if text in variable.items:
        return variable.items[text]
    try:
        number: float = int(text) if not variable.is_real and text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        if variable.items:
            raise unknown_name("value", text, variable.items, f"the enumeration '{name}'") from None
        raise InputError(f"'{name}' is a number, so '{value}' does not fit. Write it like 2.5 or 1e-3.") from None
    if math.isnan(number):
        raise InputError(f"'{name}' cannot be set to NaN. Give a number.")
    if variable.is_real:
        return number
    low, high = integer_limits(variable)
    if not low <= number <= high or number != int(number):
        raise InputError(f"'{name}' takes whole numbers from {low} to {high}, so {value} does not fit.")
    return int(number)


class Texts:
    """Numbers each distinct string, so that a cell can stand for it."""

    def __init__(self, on_new: Callable[[str], None] = lambda text: None) -> None:
        self._texts = [""]
        self._numbers = {"": 0}
        self._on_new = on_new

    def number(self, text: str) -> int:
        if text not in self._numbers:
            self._on_new(text)
            self._numbers[text] = len(self._texts)
            self._texts.append(text)
        return self._numbers[text]

    def __len__(self) -> int:
        return len(self._texts)

    def encode(self, variable: Variable, values: Sequence[Any] | np.ndarray) -> np.ndarray:
        """Values as cells, whose bits are seen as int64."""
        if variable.type == "String":
            values = [self.number(str(value)) for value in values]
        return np.array(values, dtype=cell_type(variable)).view("i8")

    def decode(self, variable: Variable, cells: np.ndarray) -> np.ndarray:
        if variable.type == "String":
            return np.array([self._texts[number] for number in cells], dtype=object)
        return cells != 0 if variable.type == "Boolean" else cells.view(cell_type(variable))
