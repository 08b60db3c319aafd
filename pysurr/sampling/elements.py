"""FMI 3 arrays as single variables, since a surrogate's ports are scalars."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cosim.errors import InputError
from cosim.fmu.description import Description, Variable
from cosim.system.system import Value

Kind = TypeVar("Kind")
_MOST_ELEMENTS = 1000


def by_element(description: Description, values: Mapping[str, Value]) -> tuple[Description, dict[str, list[str]]]:
    """With `y[1]`, `y[2]`, ... beside each array `y`; and those names by array. `values` may set the arrays' sizes."""

    def length(dimension: int | str) -> int:
        size = (
            dimension if isinstance(dimension, int) else values.get(dimension, description.variables[dimension].start)
        )
        try:
            return int(str(size))
        except ValueError:
            raise InputError(
                f"'{dimension}' is the size of an array, so it must be a whole number, not {size}."
            ) from None

    def elements(array: Variable) -> list[Variable]:
        shape = tuple(max(length(dimension), 0) for dimension in array.dimensions)
        given = values.get(array.name, array.start or "0")
        starts = given.replace(",", " ").strip("[]").split() if isinstance(given, str) else np.ravel(given).tolist()
        return [
            replace(
                array,
                name=f"{array.name}[{','.join(str(at + 1) for at in index)}]",
                dimensions=(),
                start=str(starts[number % len(starts)]) if starts else None,
            )
            for number, index in enumerate(np.ndindex(shape) if math.prod(shape) <= _MOST_ELEMENTS else ())
        ]

    arrays = {name: elements(variable) for name, variable in description.variables.items() if variable.dimensions}
    members = {name: [element.name for element in each] for name, each in arrays.items() if each}

    def spelled_out(variable: Variable) -> Variable:
        if not variable.depends_on or not members:
            return variable
        return replace(variable, depends_on=frozenset(spread(dict.fromkeys(variable.depends_on), members)))

    variables = [each for name, variable in description.variables.items() for each in (variable, *arrays.get(name, ()))]
    return replace(description, variables={each.name: spelled_out(each) for each in variables}), members


def spread(wanted: Mapping[str, Kind], members: Mapping[str, list[str]]) -> dict[str, Kind]:
    """What is said of an array holds for each of its elements."""
    return {element: value for name, value in wanted.items() for element in members.get(name, [name])}
