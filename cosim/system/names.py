"""Finds the variables that a system's names stand for."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.description import Variable
from cosim.fmu.member import Setup
from cosim.system.system import qualified

Key = tuple[int, str]
"""A variable of a system: the member's index and the variable's own name."""


@dataclass(frozen=True)
class Port:
    """A scalar variable, or one element of an array."""

    key: Key
    element: int
    name: str = field(compare=False)
    variable: Variable = field(compare=False)

    @property
    def member(self) -> int:
        return self.key[0]


class Names:
    def __init__(self, setups: dict[str, Setup], connectors: Iterable[str] = ()) -> None:
        """The system's `connectors` are only offered in place of a misspelt name."""
        self._connectors = list(connectors)
        self.instances = list(setups)
        self.setups = list(setups.values())
        self._members = {instance: index for index, instance in enumerate(setups)}

    def __iter__(self) -> Iterator[tuple[str, int, Variable]]:
        for member, (instance, setup) in enumerate(zip(self.instances, self.setups, strict=True)):
            for variable in setup.description.variables.values():
                yield qualified(instance, variable.name), member, variable

    def _find(self, name: str) -> tuple[int, Variable] | None:
        # Both an instance's name and a variable's may hold dots.
        splits = [(name[: dot.start()], name[dot.end() :]) for dot in re.finditer(r"\.", name)]
        if len(self.instances) == 1:
            splits.append((self.instances[0], name))
        for instance, own_name in splits:
            member = self._members.get(instance)
            if member is not None and own_name in self.setups[member].description.variables:
                return member, self.setups[member].description.variables[own_name]
        return None

    def ports(self, name: str) -> list[Port]:
        """Every element of the named variable, or the one that `name[i]` or `name[i,j]` picks, counting from 1."""
        if found := self._find(name):
            return self.elements(*found)
        stem, bracket, index = name.rpartition("[")
        if (found := self._find(stem)) and found[1].dimensions:
            elements = self.elements(*found)
            if picked := [port for port in elements if port.name.endswith(bracket + index.replace(" ", ""))]:
                return picked
            shape = " by ".join(map(str, self.setups[found[0]].shape(found[1])))
            raise InputError(f"There is no '{name}': that array has {shape} elements, counted from 1.")
        raise unknown_name("variable", name, [*self._connectors, *(each for each, _, _ in self)])

    def elements(self, member: int, variable: Variable) -> list[Port]:
        name = qualified(self.instances[member], variable.name)
        if variable.type in ("Binary", "Clock") or variable.clocked:
            kind = "binary variables" if variable.type == "Binary" else "clocks"
            raise InputError(f"'{name}' cannot be used: {kind} are not supported.")
        key = member, variable.alias_of or variable.name
        if not variable.dimensions:
            return [Port(key, 0, name, variable)]
        indices = np.ndindex(self.setups[member].shape(variable))
        return [
            Port(key, element, f"{name}[{','.join(str(i + 1) for i in index)}]", variable)
            for element, index in enumerate(indices)
        ]

    def matching(self, pattern: str) -> list[Port]:
        """The ports of a name, or of all names that fit a pattern with `*`."""
        if "*" not in pattern or self._find(pattern):
            return self.ports(pattern)
        fits = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern)))).fullmatch
        found = [(member, each) for name, member, each in self if fits(name) and is_plain(each)]
        if not found:
            raise InputError(f"No variable fits the pattern '{pattern}'. `pysurr info` lists the names.")
        return [port for member, variable in found for port in self.elements(member, variable)]

    def with_causality(self, causality: str) -> list[Port]:
        return [
            port
            for member, setup in enumerate(self.setups)
            for variable in setup.description.with_causality(causality)
            if is_plain(variable) and not variable.alias_of
            for port in self.elements(member, variable)
        ]

    def variable(self, key: Key) -> Variable:
        return self.setups[key[0]].description.variables[key[1]]


def is_plain(variable: Variable) -> bool:
    """Whether it belongs in a table of results beside the time."""
    return variable.type not in ("Binary", "Clock") and not variable.clocked and variable.causality != "independent"
