"""Combines a system, or the file that holds one, with what a single run overrides."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike
from cosim.signals.columns import match_columns
from cosim.signals.table import Table, TableSource
from cosim.system.plain import by_name, plain
from cosim.system.system import Component, Settings, System, Value

_NUMBERS = {each.name for kind in (Settings, Component) for each in fields(kind) if each.type in (float, float | None)}


def assemble(
    source: System | PathLike,
    input: TableSource | None = None,
    values: Mapping[str, Value] | None = None,
    **settings: Any,
) -> System:
    """`settings` are fields of `Settings`, or of `Component` for all FMUs alike; None leaves one as it is."""
    values = by_name("values", values)
    if isinstance(source, System):
        system = source.copy()
    else:
        from cosim.system.load import load_system

        system = load_system(source)
    _release(system, lambda driven: [name for name in driven if name in values])
    if input is not None:
        if not isinstance(input, Table):
            from cosim.signals.read import read_table

            input = read_table(input)
        table = input
        _release(system, lambda driven: list(match_columns(table, driven)))
        system.feed(table)
    # Last in the order, since a connector and a variable may both name one value.
    system.values = {name: each for name, each in system.values.items() if name not in values}
    system.values.update(values)

    of_run, of_component = ({field.name for field in fields(kind)} for kind in (Settings, Component))
    of_component -= {"fmu", *of_run}
    if unknown := settings.keys() - of_run - of_component:
        raise unknown_name("setting", min(unknown), sorted({"input", "values", "output", *of_run, *of_component}))
    settings = {name: _setting(name, value) for name, value in settings.items()}
    options = {name: value for name, value in settings.items() if name in of_component and value is not None}
    system.components = {name: replace(component, **options) for name, component in system.components.items()}
    return system.configure(**{name: value for name, value in settings.items() if name in of_run})


def _setting(name: str, value: Any) -> Any:
    """Checked here, since a value of the wrong type would only fail in the worker."""
    if value is None or name not in _NUMBERS:
        return plain(value)
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, unlike {value!r:.60}.") from None


def _release(system: System, overridden: Callable[[list[str]], list[str]]) -> None:
    """Take away the signals and table columns of those driven inputs that the run gives another value."""
    for name in overridden(list(system.signals)):
        del system.signals[name]
    tables, system.tables = system.tables, []
    for table in tables:
        gone = overridden(table.names)
        if columns := {name: column for name, column in table.columns.items() if name not in gone}:
            system.tables.append(replace(table, columns=columns) if gone else table)
