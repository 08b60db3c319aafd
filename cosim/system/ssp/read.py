"""Flattens an SSP system into a `System`: each FMU input is traced back through the hierarchy to what drives it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from cosim.errors import InputError
from cosim.fmu.description import Unit
from cosim.signals.table import Table
from cosim.system.signals import Column
from cosim.system.ssp.parameters import Binding, Transformation
from cosim.system.ssp.resources import ANNOTATION, Document, annotated
from cosim.system.ssp.structure import Index, Pin, Structure
from cosim.system.system import Connection, System, Value
from cosim.system.units import conversion

Hop = tuple[Transformation, Pin]
"""One connection on a value's way, and the pin at which it ends."""


def read_ssp(path: Path) -> System:
    try:
        structure = Structure(path)
        system = System(structure.components)
        for pin in structure.variables:
            if pin.binding:
                system.values[pin.name] = _bound_value(pin, [])
            for index in pin.feeds:
                _drive(system, pin, index)
        _configure(system, structure.document)
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        cause = f"the attribute {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a usable SSP system: {cause}. Correct it, or export it again.") from None
    return system


def _trace(target: Pin, index: Index) -> tuple[Pin, Index, list[Hop]]:
    """The farthest pin upstream, the element of it that is meant, and the hops from there to the target."""
    hops: list[Hop] = []
    pin, seen = target, {(target, index)}
    while not (hops and pin.variable) and (feed := pin.feeds.get(index) or pin.feeds.get(())):
        hops.append((feed.transformation, pin))
        pin, index = feed.source, feed.index if index in pin.feeds else index
        if not pin.variable and (pin, index) in seen:
            raise ValueError(f"the connections to '{pin.name}' run in a circle")
        seen.add((pin, index))
    if pin.feeds and not pin.variable and not index:
        raise InputError(f"'{pin.name}' is fed by element but read whole. Connect it by element on both sides.")
    return pin, index, hops[::-1]


def _drive(system: System, target: Pin, target_index: Index) -> None:
    source, index, hops = _trace(target, target_index)
    name = _element_name(target, target_index)
    if not source.variable and source.column is None:
        # No model drives it, so it takes the value bound farthest upstream, or else keeps its own.
        pins = [source, *(pin for _, pin in hops[:-1])]
        if (first := next((position for position, pin in enumerate(pins) if pin.binding), None)) is not None:
            if index:
                raise InputError(f"The value of '{pins[first].name}' is connected by element. Bind it to '{name}'.")
            system.values[name] = _bound_value(pins[first], hops[first:])
        return
    if any(transformation.lookup for transformation, _ in hops):
        raise InputError(
            f"The connection from '{source.name}' to '{name}' maps its values by a table, which is not supported. "
            "Do the mapping in one of the models."
        )
    relative = any(pin.variable and pin.variable.relative for pin in (source, target))
    gain, offset = 1.0, 0.0
    for _, factor, shift in _steps(source.name, source.unit, hops, relative):
        gain, offset = factor * gain, factor * offset + shift
    if source.column is not None:
        [(column, values)] = source.column.columns.items()
        scaled = values if (gain, offset) == (1, 0) else gain * values.astype(float) + offset
        system.drive(name, Column(Table(source.column.time, {column: scaled}), column))
        return
    assert source.variable and target.variable
    connection = Connection(_element_name(source, index), name, gain, offset, convert_units=False)
    with suppress(InputError):  # where the FMUs' own units say the same, the plain connection reads better
        natural = conversion(source.variable.unit, target.variable.unit, relative)
        if natural == (gain, offset):
            connection = Connection(connection.source, name)
        elif natural == (1, 0):
            connection = replace(connection, convert_units=True)
    system.connections.append(connection)


def _element_name(pin: Pin, index: Index) -> str:
    """The standard does not say where indices start. Its authors' examples count from 1, as we do."""
    return f"{pin.name}[{','.join(map(str, index))}]" if index else pin.name


def _steps(origin: str, unit: Unit | None, hops: Sequence[Hop], relative: bool) -> list[tuple[dict, float, float]]:
    """Each hop's lookup table, gain and offset. A pin with no unit passes on the unit that it receives."""
    steps = []
    for transformation, pin in hops:
        try:
            gain, offset = conversion(unit, pin.unit, relative) if transformation.convert_units else (1.0, 0.0)
        except InputError as error:
            raise InputError(
                f"From '{origin}' to '{pin.name}': {error} Correct a unit, or set suppressUnitConversion."
            ) from None
        unit = pin.unit or (unit if transformation.convert_units else None)
        scale = transformation.gain
        steps.append((transformation.lookup, scale * gain, scale * offset + transformation.offset))
    return steps


def _bound_value(pin: Pin, onward: Sequence[Hop]) -> Value:
    assert pin.binding
    hops = [(pin.binding.transformation, pin), *onward]
    variable = hops[-1][1].variable
    elements = pin.binding.elements
    for lookup, gain, offset in _steps(
        "its parameter set", pin.binding.unit, hops, bool(variable and variable.relative)
    ):
        elements = tuple(lookup.get(each, each) for each in elements)
        if (gain, offset) != (1, 0):
            elements = tuple(gain * float(each) + offset for each in elements)
    return Binding(elements, None).value


def _configure(system: System, document: Document) -> None:
    experiment = document.root.find("{*}DefaultExperiment")
    if (own := document.root.findtext(f"{{*}}Annotations/*[@type='{ANNOTATION}']/{{*}}Scenario")) is not None:
        _add_own_annotation(system, own, document)
    times = {} if experiment is None else {key: experiment.get(f"{key}Time") for key in ("start", "stop")}
    step = annotated(experiment, "FixedStepAlgorithm", "baseStepSize")
    if step and own is None:  # OSP takes a component's step as a hint, and rounds it down to whole base steps
        for name, component in system.components.items():
            if component.step:
                system.components[name] = replace(
                    component, step=step * max(1, math.floor(component.step / step + 1e-9))
                )
    system.configure(
        step=step or annotated(document.root.find("{*}System"), "FixedStepMaster", "stepSize"),
        interval=annotated(experiment, "SimulationInformation", "loggingInterval"),
        **{key: float(text) for key, text in times.items() if text},
    )


def _add_own_annotation(system: System, text: str, document: Document) -> None:
    """What SSP has no words for travels as a scenario inside an annotation."""
    from cosim.system.scenario import VERSION, system_from_scenario
    from cosim.toml_files import parse_toml

    content = parse_toml(text, document.label, VERSION)
    extra = system_from_scenario(content, document.label, lambda file: document.locate(quote(file)))
    system.settings, system.tables, system.changes = extra.settings, extra.tables, extra.changes
    for name, signal in extra.signals.items():
        system.drive(name, signal)
    for name in extra.components.keys() & system.components.keys():
        standard = system.components[name]
        system.components[name] = replace(extra.components[name], fmu=standard.fmu, mode=standard.mode)
