"""Walks an SSP system's hierarchy, and gathers its FMUs, its connectors, what feeds each, and the bound values."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from lxml.etree import _Element as Element

from cosim.errors import InputError, unknown_name
from cosim.fmu.archive import read_xml
from cosim.fmu.describe import describe, unit_definitions
from cosim.fmu.description import Unit, Variable
from cosim.signals.table import Table
from cosim.system.ssp.parameters import Binding, Transformation, bindings_of, local_name, transformation_of
from cosim.system.ssp.resources import Document, Library, annotated
from cosim.system.system import Component, Mode, qualified

MAX_NESTING = 32
MAX_ELEMENTS = 20_000
_MODES: dict[str, Mode] = {"any": "auto", "CoSimulation": "co-simulation", "ModelExchange": "model-exchange"}
# How surely values flow out of an element through a connector. The ends of a connection say nothing of that.
_OUTFLOW = dict.fromkeys(("output", "calculatedParameter", "constant", "local"), 2)
_OUTFLOW |= {"input": -2, "parameter": -1, "structuralParameter": -1}

Index = tuple[int, ...]


@dataclass(eq=False)
class Pin:
    """A connector of a system or of one of its elements."""

    name: str
    unit: Unit | None = None
    variable: Variable | None = None
    column: Table | None = None
    feeds: dict[Index, "Feed"] = field(default_factory=dict)
    """By the array element that is fed, or under the empty index for the whole."""
    binding: Binding | None = None


@dataclass(frozen=True)
class Feed:
    source: Pin
    index: Index
    transformation: Transformation


@dataclass
class _Scope:
    """A system or a component, with what names inside it can reach."""

    name: str
    pins: dict[str, Pin] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    """Of the pins. A signal dictionary's entry is one pin, of another kind in each reference to it."""
    variables: dict[str, Variable] = field(default_factory=dict)
    children: dict[str, "_Scope"] = field(default_factory=dict)

    def pin(self, name: str) -> Pin | None:
        if name not in self.pins and (variable := self.variables.get(name)):
            self.pins[name] = Pin(qualified(self.name, name), variable.unit, variable)
            self.kinds[name] = variable.causality
        return self.pins.get(name)

    def reached_by(self, name: str) -> Iterator[Pin]:
        """There may be several, since an element's own name may hold dots."""
        if pin := self.pin(name):
            yield pin
        for position in (position for position, letter in enumerate(name) if letter == "."):
            if child := self.children.get(name[:position]):
                yield from child.reached_by(name[position + 1 :])


Dictionaries = dict[str, dict[str, Pin]]
"""The signal dictionaries in reach, each with its entries."""


class Structure:
    def __init__(self, path: Path) -> None:
        self._library = Library()
        self._scopes: list[_Scope] = []
        self._unbound: list[str] = []
        self.components: dict[str, Component] = {}
        self.connectors: list[Pin] = []
        """Of the system and its subsystems."""
        self.document = self._library.open(path)
        self._root = self._system(self.document.root.find("{*}System"), self.document, "", 0, None, {})
        if self._unbound:
            # The standard has them ignored, so that one set can serve several systems. A typo looks the same.
            names = ", ".join(self._unbound[:5]) + ", ..." * (len(self._unbound) > 5)
            logging.getLogger("cosim").warning("%s gives values to nothing that can be set: %s", path, names)

    @property
    def variables(self) -> list[Pin]:
        """The FMUs' variables that the description mentions."""
        return [pin for scope in self._scopes for pin in scope.pins.values() if pin.variable]

    def has_variable(self, name: str) -> bool:
        return any(pin.variable for pin in self._root.reached_by(name))

    def _scope(self, name: str, document: Document) -> _Scope:
        self._scopes.append(_Scope(name))
        if len(self._scopes) > MAX_ELEMENTS:
            raise InputError(f"{document.label} has more than {MAX_ELEMENTS:,} systems and components. Split it.")
        return self._scopes[-1]

    def _system(
        self, element: Element, document: Document, name: str, depth: int, step: float | None, outer: Dictionaries
    ) -> _Scope:
        if depth > MAX_NESTING:
            raise InputError(f"{document.label} nests systems more than {MAX_NESTING} deep, or contains itself.")
        scope = self._scope(name, document)
        _declare(scope, element, document)
        self.connectors += scope.pins.values()
        if depth:
            step = annotated(element, "FixedStepMaster", "stepSize") or step
        dictionaries: Dictionaries = outer | {
            each.attrib["name"]: _entries(each, document) for each in element.iterfind("{*}SignalDictionaries/*")
        }
        for child in element.iterfind("{*}Elements/*"):
            own_name = child.attrib["name"]
            if own_name in scope.children:
                raise ValueError(f"two elements are named '{qualified(name, own_name)}'")
            arguments = child, document, qualified(name, own_name), depth + 1, step, dictionaries
            if local_name(child) == "SignalDictionaryReference":
                scope.children[own_name] = self._reference(child, document, dictionaries)
            else:
                build = self._system if local_name(child) == "System" else self._component
                scope.children[own_name] = build(*arguments)
        for connection in element.iterfind("{*}Connections/{*}Connection"):
            _connect(scope, connection, document)
        self._bind(scope, element, document, None)
        return scope

    def _component(
        self, element: Element, document: Document, name: str, depth: int, step: float | None, outer: Dictionaries
    ) -> _Scope:
        if not (source := element.get("source")):
            raise InputError(f"The component '{name}' in {document.label} has no source. Give it an FMU.")
        file, _, fragment = source.partition("#")
        path, kind = document.locate(file) if file else None, element.get("type", "")
        if path is None:
            found = document.root.xpath("//*[local-name() = 'System'][@id = $id]", id=fragment)
            if not found:
                raise ValueError(f"no system has the id '{fragment}'")
            scope = self._system(found[0], document, name, depth, step, outer)
        elif path.suffix.lower() in (".ssp", ".ssd") or kind == "application/x-ssp-package":
            inner = self._library.open(path, unquote(fragment), document.package)
            scope = self._system(inner.root.find("{*}System"), inner, name, depth, step, outer)
        elif path.suffix.lower() == ".csv":
            scope = self._table(name, path, document)
        elif kind in ("", "application/x-fmu-sharedlibrary"):
            scope = self._fmu(element, document, name, path, step)
        else:
            raise InputError(f"The component '{name}' in {document.label} is of type {kind}. Export it as an FMU.")
        _declare(scope, element, document, may_add=False)
        self._bind(scope, element, document, path)
        return scope

    def _fmu(self, element: Element, document: Document, name: str, path: Path, step: float | None) -> _Scope:
        if (implementation := element.get("implementation", "any")) not in _MODES:
            raise InputError(f"'{name}' in {document.label} asks for {implementation}, which is not supported.")
        if name in self.components:
            raise ValueError(f"two components have the full name '{name}'")
        step = annotated(element, "StepSizeHint", "value") or step
        self.components[name] = Component(path, step, _MODES[implementation])
        scope = self._scope(name, document)
        scope.variables = describe(path).variables
        return scope

    def _table(self, name: str, path: Path, document: Document) -> _Scope:
        from cosim.signals.read import read_table

        table, scope = read_table(path), self._scope(name, document)
        for column in table.names:
            unit = Unit(table.units[column]) if column in table.units else None
            alone = Table(table.time, {column: table[column]})
            scope.pins[column] = Pin(qualified(name, column), unit, column=alone)
            scope.kinds[column] = "output"
        return scope

    def _reference(self, element: Element, document: Document, dictionaries: Dictionaries) -> _Scope:
        if (dictionary := element.attrib["dictionary"]) not in dictionaries:
            raise unknown_name("signal dictionary", dictionary, dictionaries, document.label)
        scope = self._scope(dictionary, document)
        _declare(scope, element, document)
        # Every reference to an entry is the same pin, which is both fed and read.
        for name, pin in scope.pins.items():
            scope.pins[name] = dictionaries[dictionary].setdefault(name, pin)
            scope.pins[name].unit = scope.pins[name].unit or pin.unit
        return scope

    def _bind(self, scope: _Scope, element: Element, document: Document, component: Path | None) -> None:
        """Called on the way back up, so that an enclosing system's values take precedence."""
        for name, binding in bindings_of(element, document, component):
            pins = [pin for pin in scope.reached_by(name) if pin.variable is None or pin.variable.is_settable]
            for pin in pins:
                pin.binding = binding
            if not pins:
                self._unbound.append(qualified(scope.name, name))


def _unit_name(element: Element) -> str | None:
    return next((child.get("unit") for child in element if child.get("unit")), None)


def _entries(dictionary: Element, document: Document) -> dict[str, Pin]:
    content, units = dictionary, document.units
    if source := dictionary.get("source"):
        content = read_xml(document.locate(source), f"{source} of {document.label}")
    units = units | unit_definitions(content.findall(".//{*}Units/{*}Unit"))
    named = {entry.attrib["name"]: _unit_name(entry) for entry in content.iter("{*}DictionaryEntry")}
    return {
        name: Pin(qualified(dictionary.attrib["name"], name), units.get(unit, Unit(unit)) if unit else None)
        for name, unit in named.items()
    }


def _declare(scope: _Scope, element: Element, document: Document, may_add: bool = True) -> None:
    for connector in element.iterfind("{*}Connectors/{*}Connector"):
        name = connector.attrib["name"]
        if may_add:
            scope.pins[name], scope.kinds[name] = Pin(qualified(scope.name, name)), connector.get("kind", "")
        if (unit := _unit_name(connector)) and (pin := scope.pin(name)) and (pin.unit is None or pin.unit.name != unit):
            pin.unit = document.units.get(unit, Unit(unit))


def _connect(scope: _Scope, connection: Element, document: Document) -> None:
    ends = []
    for end in ("start", "end"):
        element, connector = connection.get(f"{end}Element"), connection.attrib[f"{end}Connector"]
        if element and element not in scope.children:
            raise unknown_name("element", element, scope.children, document.label)
        owner = scope.children[element] if element else scope
        if (pin := owner.pin(connector)) is None:
            where = f"'{owner.name}' of {document.label}" if owner.name else document.label
            raise unknown_name("connector", connector, [*owner.pins, *owner.variables], where)
        index = tuple(map(int, connection.get(f"{end}Indices", "").split()))
        # Seen from inside, a system's input is a source.
        outflow = _OUTFLOW.get(owner.kinds[connector], 0)
        ends.append((outflow if element else -outflow, pin, index))
    (out, source, source_index), (into, target, target_index) = sorted(ends, key=lambda end: -end[0])
    if out == _OUTFLOW["input"] or into == _OUTFLOW["output"]:
        both = "receive" if out < 0 else "send"
        raise InputError(f"{document.label} connects '{source.name}' and '{target.name}', which both {both} values.")
    if other := target.feeds.get(target_index):
        raise InputError(
            f"In {document.label}, '{target.name}' is driven twice: by '{other.source.name}' and by '{source.name}'. "
            "Remove one connection."
        )
    target.feeds[target_index] = Feed(source, source_index, transformation_of(connection))
