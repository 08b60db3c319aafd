"""The TOML scenario format, to and from a `System`."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, Field

from cosim.errors import InputError, unknown_name
from cosim.signals.columns import select_columns
from cosim.signals.table import Table
from cosim.system.plain import plain
from cosim.system.signals import Column, Signal
from cosim.system.system import Change, Component, Connection, Connector, Settings, System, qualified
from cosim.toml_files import flattened, path_from, validated

VERSION = 1
_SIGNALS = {kind.__name__.lower(): kind for kind in get_args(Signal)}

Store = Callable[[Path | Table], str]
"""Puts an FMU or a table where a saved system can find it, and returns the path to write."""


class _Scenario(BaseModel, extra="forbid"):
    inputs: list[str] | str = []
    connections: list[Any] = []
    settings: dict[str, Any] = {}
    fmus: dict[str, Any] = {}
    connectors: dict[str, Any] = {}
    values: dict[str, Any] = {}
    signals: dict[str, Any] = {}
    changes: list[dict[str, Any]] = []


class _Instance(BaseModel, extra="allow"):
    file: str
    values: dict[str, Any] = {}


class _Wire(BaseModel, extra="forbid", defer_build=True):
    source: str = Field(alias="from")
    target: str = Field(alias="to")
    gain: float = 1.0
    offset: float = 0.0
    convert_units: bool = True
    mapping: tuple[tuple[int | bool | str, int | bool | str], ...] = ()


class _Column(BaseModel, extra="forbid", defer_build=True):
    file: str
    column: str


class _Moment(BaseModel, extra="allow", defer_build=True):
    time: float


def system_from_scenario(content: dict[str, Any], where: object, locate: Callable[[str], Path]) -> System:
    """Build the system that a parsed scenario describes. `locate` finds the files that it names."""
    _check_placement(content, where)
    scenario = validated(_Scenario, content, where)
    table_in = cache(lambda file: _table(locate(file)))
    system = System(settings=validated(Settings, scenario.settings, where, "settings"))
    own_values: dict[str, Any] = {}
    for name, entry in flattened(scenario.fmus, where, _has_plain_value).items():
        system.components[name], values = _component(entry, where, f"fmus.{name}", locate)
        own_values |= {qualified(name, variable): value for variable, value in values.items()}
    shared_values = flattened(scenario.values, where)
    if twice := own_values.keys() & shared_values.keys():
        raise InputError(f"{where} gives '{min(twice)}' twice. Remove one.")
    system.values = {name: _value(value, where, name) for name, value in (own_values | shared_values).items()}
    units = validated(dict[str, str], flattened(scenario.connectors, where), where, "connectors")
    own: dict[str, list[Connection]] = {name: [] for name in units}
    for number, entry in enumerate(scenario.connections, 1):
        connection = _connection(entry, where, f"connections[{number}]")
        own.get(connection.source, own.get(connection.target, system.connections)).append(connection)
    for name, connections in own.items():
        if not connections or (len(connections) > 1 and any(each.target == name for each in connections)):
            raise InputError(f"{where}: connect the connector '{name}' either from one variable, or to one or more.")
        system.connectors[name] = Connector(units[name], tuple(connections))
    for name, entry in flattened(scenario.signals, where, _has_plain_value).items():
        system.signals[name] = _signal(entry, where, f"signals.{name}", table_in)
    system.tables = [
        table_in(file) for file in ([scenario.inputs] if isinstance(scenario.inputs, str) else scenario.inputs)
    ]
    for number, entry in enumerate(scenario.changes, 1):
        moment = validated(_Moment, entry, where, f"changes[{number}]")
        if not (changed := flattened(moment.model_extra or {}, where)):
            raise InputError(f"{where}: changes[{number}] changes nothing. Add a line such as beam.alpha = 2.")
        system.changes += [Change(moment.time, name, _value(value, where, name)) for name, value in changed.items()]
    return system


def beside(scenario: Path) -> Callable[[str], Path]:
    """Finds the files that a scenario names, relative to its own folder."""

    def locate(text: str) -> Path:
        if not (path := path_from(scenario.parent, text)).is_file():
            raise InputError(f"{scenario} names the file {path}, which does not exist. Paths start at its own folder.")
        return path

    return locate


def scenario_from_system(system: System, store: Store) -> dict[str, Any]:
    """The content of a scenario file, without what equals its default."""
    instances = {}
    for name, component in system.components.items():
        options = _changed(component, "fmu")
        instances[name] = {"file": store(component.fmu)} | options if options else store(component.fmu)
    own = [connection for connector in system.connectors.values() for connection in connector.connections]
    content = {
        "version": VERSION,
        "inputs": [store(table) for table in system.tables],
        "connections": [_connection_entry(connection) for connection in (*system.connections, *own)],
        "settings": _changed(system.settings),
        "fmus": instances,
        "connectors": {name: connector.unit for name, connector in system.connectors.items()},
        "values": {name: plain(value) for name, value in system.values.items()},
        "signals": {name: _signal_entry(signal, store) for name, signal in system.signals.items()},
        "changes": [{"time": plain(change.time), change.name: plain(change.value)} for change in system.changes],
    }
    return {key: value for key, value in content.items() if value}


def _check_placement(content: dict[str, Any], where: object) -> None:
    """TOML gives every key after a [table] line to that table, which surprises people."""
    for key in content.keys() & {field.name for field in fields(Settings)}:
        raise InputError(f"{where}: '{key}' belongs under a [settings] line. Move it there.")
    sections = [each for each in content.values() if isinstance(each, dict)]
    sections += [each for section in sections for each in section.values() if isinstance(each, dict)]
    for key in ("connections", "inputs"):
        if any(
            isinstance(each.get(key), list) and all(isinstance(x, str | dict) for x in each[key]) for each in sections
        ):
            raise InputError(f"{where}: '{key}' stands inside a [table]. Move it to the top of the file.")


def _has_plain_value(table: dict[str, Any]) -> bool:
    return not table or not all(isinstance(value, dict) for value in table.values())


def _table(path: Path) -> Table:
    from cosim.signals.read import read_table

    return read_table(path)


def _component(entry: Any, where: object, key: str, locate: Callable[[str], Path]) -> tuple[Component, dict[str, Any]]:
    entry = {"file": entry} if isinstance(entry, str) else entry
    valid = [*_Instance.model_fields, *(field.name for field in fields(Component) if field.name != "fmu")]
    for option in entry if isinstance(entry, dict) else ():
        if option not in valid:
            raise unknown_name("key", option, valid, f"{key} of {where}")
    instance = validated(_Instance, entry, where, key)
    component = validated(Component, {"fmu": instance.file} | (instance.model_extra or {}), where, key)
    return replace(component, fmu=locate(instance.file)), flattened(instance.values, where)


def _value(value: Any, where: object, name: str) -> Any:
    if isinstance(value, list):
        parts = (_value(element, where, name) for element in value)
        return [element for part in parts for element in (part if isinstance(part, list) else [part])]
    if not isinstance(value, float | int | str):
        raise InputError(f"{where}: the value of '{name}' should be a number, true, false, text or a list of those.")
    return value


def _connection(entry: Any, where: object, key: str) -> Connection:
    if isinstance(entry, str):
        ends = [end.strip() for end in entry.replace("→", "->").split("->")]
        if len(ends) != 2 or not all(ends):
            raise InputError(f"{where}: the connection '{entry}' needs the form \"output -> input\".")
        return Connection(ends[0], ends[1])
    return Connection(**dict(validated(_Wire, entry, where, key)))


def _signal(entry: Any, where: object, key: str, table_in: Callable[[str], Table]) -> Signal:
    if not isinstance(entry, dict) or "type" not in entry:
        raise InputError(
            f'{where}: {key} needs a type, as in {{ type = "step", at = 1 }}. A constant goes in [values].'
        )
    options = dict(entry)
    if (name := str(options.pop("type")).lower()) not in _SIGNALS:
        raise unknown_name("signal type", name, _SIGNALS, f"{key} of {where}")
    if _SIGNALS[name] is not Column:
        return validated(_SIGNALS[name], options, where, key)

    source = validated(_Column, options, where, key)
    table = select_columns(table_in(source.file), [source.column])
    if not table.columns:
        raise unknown_name("column", source.column, table_in(source.file).names, source.file)
    return Column(table, source.column)


def _changed(item: Any, *skipped: str) -> dict[str, Any]:
    values = ((field, plain(getattr(item, field.name))) for field in fields(item) if field.name not in skipped)
    return {field.name: value for field, value in values if value != plain(field.default)}


def _connection_entry(connection: Connection) -> str | dict[str, Any]:
    options, text = _changed(connection, "source", "target"), f"{connection.source} -> {connection.target}"
    if options or text.count("->") > 1 or "→" in text:
        return {"from": connection.source, "to": connection.target} | options
    return text


def _signal_entry(signal: Signal, store: Store) -> dict[str, Any]:
    if isinstance(signal, Column):
        return {"type": "column", "file": store(signal.table), "column": signal.name}
    return {"type": type(signal).__name__.lower()} | _changed(signal)
