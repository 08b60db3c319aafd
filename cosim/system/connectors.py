"""Translates the names of a system's own connectors into those of the variables behind them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cosim.errors import InputError
from cosim.fmu.description import Unit, Variable
from cosim.signals.columns import column_conversion, match_columns
from cosim.signals.table import Table
from cosim.system.names import Names
from cosim.system.signals import Column, Ramp, Signal, Step
from cosim.system.system import Change, Connection, System
from cosim.system.units import conversion


def as_variable(system: System, name: str, like: Variable) -> Variable:
    """A connector as a variable like the one behind it, whose unit it also takes if it has none and converts units."""
    connector = system.connectors[name]
    unit = Unit(connector.unit) if connector.unit else like.unit if connector.connections[0].convert_units else None
    return replace(like, name=name, unit=unit, causality="input")


def top_outputs(system: System) -> list[str]:
    """The connectors that an FMU feeds, without those of subsystems."""
    inner = {f"{instance.partition('.')[0]}." for instance in system.components}
    return [
        name
        for name, connector in system.connectors.items()
        if any(each.target == name for each in connector.connections) and not name.startswith(tuple(inner))
    ]


def with_connectors_resolved(system: System, names: Names) -> System:
    """The same system with each value, change, signal and column of a connector given to what the connector feeds."""
    onward = partial(ways_onward, system, names)
    resolved = replace(
        system,
        values={way.target: passed(way, value) for name, value in system.values.items() for way in onward(name)},
        changes=[
            Change(each.time, way.target, passed(way, each.value))
            for each in system.changes
            for way in onward(each.name)
        ],
        signals={},
        tables=[],
    )

    def column(table: Table, name: str, way: Connection) -> np.ndarray:
        connector = as_variable(system, way.source, names.ports(way.target)[0].variable)
        converted = passed(Connection(name, way.source, *column_conversion(table, name, connector)), table[name])
        return np.asarray(passed(way, converted))

    for name, signal in system.signals.items():
        for way in onward(name):
            if name in system.connectors and isinstance(signal, Column):
                scaled = replace(signal.table, columns={signal.name: column(signal.table, signal.name, way)}, units={})
                resolved.drive(way.target, Column(scaled, signal.name))
            else:
                resolved.drive(way.target, _scaled(way, signal))
    for table in system.tables:
        matched = match_columns(table, system.connectors)
        columns = {name: cells for name, cells in table.columns.items() if name not in matched.values()}
        units = {name: unit for name, unit in table.units.items() if name in columns}
        for name, heading in matched.items():
            is_input = all(each.source == name for each in system.connectors[name].connections)
            for way in onward(name) if is_input else ():
                if way.target in columns:
                    raise InputError(f"'{way.target}' has two columns, of which one is '{heading}'. Remove one.")
                columns[way.target] = column(table, heading, way)
        resolved.feed(replace(table, columns=columns, units=units) if columns else table)
    return resolved


def ways_onward(system: System, names: Names, name: str) -> list[Connection]:
    """How a value given to a connector reaches each variable. A variable's name leads to that variable."""
    if name not in system.connectors:
        return [Connection(name, name)]
    connections = system.connectors[name].connections
    if feeding := [each.source for each in connections if each.target == name]:
        raise InputError(f"'{name}' cannot be set or driven: it gets its value from '{feeding[0]}'.")
    return [_fitted(system, names, each) for each in connections]


def _fitted(system: System, names: Names, way: Connection) -> Connection:
    """With the units converted, and with an enumeration's items mapped both by name and by number."""
    target = names.ports(way.target)[0].variable
    twins: dict[int | str, int | str] = {number: name for name, number in target.items.items()}
    twins.update(target.items.items())
    way = replace(way, mapping=(*((twins[old], new) for old, new in way.mapping if old in twins), *way.mapping))
    if not way.convert_units:
        return way
    try:
        gain, offset = conversion(as_variable(system, way.source, target).unit, target.unit, target.relative)
    except InputError as error:
        raise InputError(f"Cannot connect {way.source} -> {way.target}: {error}") from None
    return replace(way, gain=way.gain * gain, offset=way.gain * offset + way.offset)


def passed(way: Connection, value: Any) -> Any:
    """A value, a list or a column at the far end of the connection. Text is as typed on the command line."""
    if not way.mapping and (way.gain, way.offset) == (1, 0):
        return value
    if way.mapping:
        lookup = {_spelling(source): target for source, target in way.mapping}
        return np.vectorize(lambda each: str(lookup.get(_spelling(each), each)), "O")(value).tolist()
    try:
        numbers = np.asarray(value.replace(",", " ").strip("[]").split() if isinstance(value, str) else value, float)
    except ValueError:
        raise InputError(f"'{way.source}' is a number, so '{value}' does not fit. Write it like 2.5 or 1e-3.") from None
    scaled = way.gain * numbers + way.offset
    return scaled if isinstance(value, np.ndarray) else scaled.tolist()


def _spelling(value: object) -> str:
    text = str(value).strip().removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def _scaled(way: Connection, signal: Signal) -> Signal:
    if isinstance(signal, Column):
        return signal
    if way.mapping:
        raise InputError(f"The values of '{way.source}' are mapped by a table. Drive it with a column, not a signal.")
    offset = way.gain * signal.offset + way.offset
    if isinstance(signal, Step | Ramp):
        return replace(signal, height=way.gain * signal.height, offset=offset)
    return replace(signal, amplitude=way.gain * signal.amplitude, offset=offset)
