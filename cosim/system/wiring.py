"""Resolves a system's names, units and types, and refuses what cannot work before any FMU runs."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.description import Variable
from cosim.fmu.values import Scalar, integer_limits, parse_scalar
from cosim.signals.columns import column_conversion, match_columns, refuse_misnamed_columns
from cosim.signals.table import Table
from cosim.system.connectors import as_variable, top_outputs, with_connectors_resolved
from cosim.system.names import Names, Port, is_plain
from cosim.system.setups import check_choice, checked_value, choose_solver, named_setups
from cosim.system.signals import Column, Signal
from cosim.system.system import Connection, Extrapolation, Scheme, System
from cosim.system.units import conversion


@dataclass(frozen=True)
class Link:
    """`target = gain·source + offset`, units included."""

    source: Port | Signal
    target: Port
    gain: float = 1.0
    offset: float = 0.0
    lookup: tuple[tuple[int, int], ...] = ()
    """In place of those: values of a source that is not real, each with what the target gets instead."""

    def applied(self, values: np.ndarray) -> np.ndarray:
        """What the target gets for these values of the source."""
        if self.lookup:
            mapped = np.select([values == old for old, _ in self.lookup], [new for _, new in self.lookup], values)
            return mapped.astype(values.dtype)
        return values if (self.gain, self.offset) == (1, 0) else self.gain * values + self.offset

    def __str__(self) -> str:
        source = self.source
        if isinstance(source, Column):
            return f"the column '{source.name}' of {source.table.origin or 'a table'} -> {self.target.name}"
        return (
            f"{source.name if isinstance(source, Port) else f'a {type(source).__name__.lower()}'} -> {self.target.name}"
        )

    @property
    def is_continuous(self) -> bool:
        ends = (self.source, self.target) if isinstance(self.source, Port) else (self.target,)
        return all(end.variable.is_real and end.variable.variability == "continuous" for end in ends)


@dataclass(frozen=True)
class TimedValue:
    time: float
    ports: list[Port]
    values: list[Scalar]


@dataclass(frozen=True)
class Wiring:
    names: Names
    links: dict[Port, Link]
    """By target."""
    changes: list[TimedValue]
    recorded: list[Port]
    readings: dict[str, Link]
    """For each recorded connector of the system, how its value follows from the variable that is read for it."""

    @property
    def tables(self) -> list[Table]:
        return [link.source.table for link in self.links.values() if isinstance(link.source, Column)]


def wire(system: System, interactive: bool = False) -> Wiring:
    """With `interactive`, any input may be set by the caller between steps."""
    check_choice("scheme", system.settings.scheme, Scheme)
    check_choice("extrapolation", system.settings.extrapolation, Extrapolation)
    if system.connectors:
        system = with_connectors_resolved(system, named_setups(replace(system, values={})))
    names = named_setups(system)
    for setup in names.setups:
        if clocks := [each.name for each in setup.description.variables.values() if each.type == "Clock"]:
            raise InputError(f"'{setup.label}' has the clock '{clocks[0]}', and clocks are not supported.")
    links: dict[Port, Link] = {}
    for connection in system.connections:
        _add(links, _connection_links(connection, names.ports(connection.source), names.ports(connection.target)))
    for name, signal in system.signals.items():
        _add(links, [_signal_link(signal, port) for port in names.ports(name)])
    tables = [_feed(names, table, links) for table in system.tables]

    changes = []
    for change in sorted(system.changes, key=lambda change: change.time):
        if not math.isfinite(change.time):
            raise InputError(f"The change of '{change.name}' is at the time {change.time}. Give a finite time.")
        ports = names.ports(change.name)
        check_changeable(ports, links)
        changes.append(TimedValue(change.time, ports, checked_value(ports, change.value)))

    if tables:
        given = {*links, *(port for change in changes for port in change.ports)}
        given |= {port for name in system.values for port in names.ports(name)}
        unfed = {port.name: port.variable for port in names.with_causality("input") if port not in given}
        for table in tables if unfed else ():
            refuse_misnamed_columns(table, _spellings(names, lambda _: True), unfed)

    driven = {
        port.member for port in (names.with_causality("input") if interactive else links) if port.variable.is_real
    }
    for member, component in enumerate(system.components.values()):
        names.setups[member] = choose_solver(names.setups[member], component, member in driven)
    record = [system.settings.record] if isinstance(system.settings.record, str) else system.settings.record
    readings = {
        name: connector_readings(names, system, name)
        for name in record or top_outputs(system)
        if name in system.connectors
    }
    recorded = _recorded(names, record, {name: [link.target for link in each] for name, each in readings.items()})
    return Wiring(
        names,
        links,
        changes,
        recorded,
        {link.target.name: link for each in readings.values() for link in each if link.target.name != "time"},
    )


def connector_readings(names: Names, system: System, name: str) -> list[Link]:
    """Links whose targets bear the connector's name, but are read where their sources are."""
    connection = system.connectors[name].connections[0]
    is_input = connection.source == name
    behind = names.ports(connection.target if is_input else connection.source)
    variable = as_variable(system, name, behind[0].variable)
    own = [
        replace(port, name=name + (f"[{port.name.rpartition('[')[2]}" if len(behind) > 1 else ""), variable=variable)
        for port in behind
    ]
    if not is_input:
        return _connection_links(connection, behind, own)
    links = _connection_links(connection, own, behind)
    if connection.mapping or not links[0].gain:
        raise InputError(f"'{name}' cannot be recorded. Record '{connection.target}', which it feeds.")
    return [
        Link(each.target, port, 1 / each.gain, -each.offset / each.gain) for each, port in zip(links, own, strict=True)
    ]


def _recorded(names: Names, record: Sequence[str], connectors: dict[str, list[Port]]) -> list[Port]:
    ports = [port for pattern in record or connectors for port in connectors.get(pattern) or names.matching(pattern)]
    if not record:
        # An FMU with no outputs is run for the sake of its states.
        ports += names.with_causality("output") or [
            port
            for member, setup in enumerate(names.setups)
            for state in setup.description.states
            if state in setup.description.variables
            for port in names.elements(member, setup.description.variables[state])
        ]
    return list({port.name: port for port in ports if port.name != "time"}.values())


def is_changeable(variable: Variable) -> bool:
    return variable.causality == "input" or (variable.causality, variable.variability) == ("parameter", "tunable")


def check_changeable(ports: list[Port], driven: Collection[Port]) -> None:
    for port in ports:
        if not is_changeable(port.variable):
            raise InputError(
                f"'{port.name}' cannot change during a run: it is neither an input nor a tunable parameter. "
                "Make it one in the model, or set it before the run."
            )
        if port in driven:
            raise InputError(f"'{port.name}' is already driven, so it cannot also be set. Remove one of the two.")


def _add(links: dict[Port, Link], new: list[Link]) -> None:
    for link in new:
        if link.target in links:
            raise InputError(f"'{link.target.name}' is driven twice: {links[link.target]}, and {link}. Remove one.")
        links[link.target] = link


def _connection_links(connection: Connection, sources: list[Port], targets: list[Port]) -> list[Link]:
    source, target = sources[0].variable, targets[0].variable
    what = f"Cannot connect {connection.source} -> {connection.target}"
    if target.causality not in ("input", "parameter"):
        remedy = "Swap the two ends" if source.causality == "input" else "Choose an input"
        raise InputError(f"{what}: '{connection.target}' is not an input. {remedy}.")
    if len(sources) != len(targets):
        raise InputError(f"{what}: they have {len(sources)} and {len(targets)} elements. Connect single elements.")
    if not _fits(source, target):
        raise InputError(
            f"{what}: not every {source.type} value fits a {target.type}. Convert it in one of the models."
        )
    if not target.is_real and (connection.gain, connection.offset) != (1, 0):
        raise InputError(f"{what}: a gain or offset needs a real target. Remove it.")
    gain, offset = 1.0, 0.0
    if connection.convert_units and target.is_real:
        try:
            gain, offset = conversion(source.unit, target.unit, source.relative or target.relative)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
    gain, offset = connection.gain * gain, connection.gain * offset + connection.offset
    if connection.mapping and (source.is_real or target.is_real or target.type == "String"):
        raise InputError(f"{what}: a mapping needs Booleans, integers or enumerations at both ends. Remove it.")
    lookup = {
        int(parse_scalar(source, old, connection.source)): int(parse_scalar(target, new, connection.target))
        for old, new in connection.mapping
    }
    if len(lookup) < len(connection.mapping):
        raise InputError(f"{what}: its mapping has two entries for one value. Remove one.")
    return [Link(each, port, gain, offset, tuple(lookup.items())) for each, port in zip(sources, targets, strict=True)]


def _fits(source: Variable, target: Variable) -> bool:
    if source.type == target.type or "String" in (source.type, target.type):
        return source.type == target.type
    if target.is_real or source.is_real or target.type == "Boolean":
        return target.is_real
    if source.type == "Boolean":
        return True
    (low, high), (lowest, highest) = integer_limits(source), integer_limits(target)
    return lowest <= low and high <= highest


def _signal_link(signal: Signal, target: Port) -> Link:
    check_changeable([target], ())
    if not isinstance(signal, Column) or not target.variable.is_real:
        return Link(signal, target)
    return Link(signal, target, *column_conversion(signal.table, signal.name, target.variable))


def _with_array_elements(table: Table, arrays: dict[str, list[Port]]) -> Table:
    """Split each column that holds a whole array, its elements separated by spaces, as FMI's own CSV files do."""
    columns = dict(table.columns)
    for name in arrays.keys() & columns.keys():
        rows = [str(cell).split() for cell in columns.pop(name)]
        if {len(row) for row in rows} != {len(arrays[name])}:
            raise InputError(f"Each row of the column '{name}' needs {len(arrays[name])} values, separated by spaces.")
        columns |= {port.name: column for port, column in zip(arrays[name], np.array(rows).T, strict=True)}
    return replace(table, columns=columns)


def _spellings(names: Names, wanted: Callable[[Variable], bool]) -> dict[str, list[Port]]:
    """What each name that a column may have stands for: a variable, or one element of an array."""
    found = {
        name: names.elements(member, variable)
        for name, member, variable in names
        if wanted(variable) and is_plain(variable)
    }
    found |= {port.name: [port] for ports in found.values() for port in ports}
    if len(names.instances) == 1 and names.instances[0]:
        found |= {name.removeprefix(f"{names.instances[0]}."): ports for name, ports in found.items()}
    return found


def _feed(names: Names, table: Table, links: dict[Port, Link]) -> Table:
    """Link each column to the input that it names. Returns the table with its arrays split."""
    settable = _spellings(names, is_changeable)
    arrays = {name: ports for name, ports in settable.items() if ports and ports[0].variable.dimensions}
    table = _with_array_elements(table, {name: ports for name, ports in arrays.items() if not name.endswith("]")})
    matched = match_columns(table, [name for name, ports in settable.items() if len(ports) == 1])
    if table.names and not matched:
        raise unknown_name("input", table.names[0], settable, str(table.origin or "the input table"))
    _add(links, [_signal_link(Column(table, column), settable[name][0]) for name, column in matched.items()])
    return table
