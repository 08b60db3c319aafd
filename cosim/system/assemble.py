"""Combines a system, or the file that holds one, with what a single run overrides."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from cosim.errors import unknown_name
from cosim.files import PathLike
from cosim.signals.table import Table
from cosim.system.system import Component, Settings, System, Value


def assemble(
    source: System | PathLike,
    input: Table | PathLike | None = None,
    values: Mapping[str, Value] | None = None,
    **settings: Any,
) -> System:
    """`settings` are fields of `Settings`, or of `Component` for all FMUs alike; None leaves one as it is."""
    if isinstance(source, System):
        system = source.copy()
    else:
        from cosim.system.load import load_system

        system = load_system(source)
    if isinstance(input, Table):
        system.feed(input)
    elif input is not None:
        from cosim.signals.read import read_table

        system.feed(read_table(input))
    system.values.update(values or {})

    of_run, of_component = ({field.name for field in fields(kind)} for kind in (Settings, Component))
    of_component -= {"fmu", *of_run}
    if unknown := settings.keys() - of_run - of_component:
        raise unknown_name("setting", min(unknown), of_run | of_component)
    options = {name: value for name, value in settings.items() if name in of_component and value is not None}
    system.components = {name: replace(component, **options) for name, component in system.components.items()}
    return system.configure(**{name: value for name, value in settings.items() if name in of_run})
