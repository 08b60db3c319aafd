"""Flattens an SSP system into a `System`: each FMU input is traced back through the hierarchy to what drives it."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from cosim.errors import InputError
from cosim.fmu.description import Unit, Variable
from cosim.signals.table import Table
from cosim.system.connectors import passed
from cosim.system.names import is_plain
from cosim.system.signals import Column
from cosim.system.ssp.parameters import Binding, Scalar, Transformation
from cosim.system.ssp.resources import ANNOTATION, Document, annotated
from cosim.system.ssp.structure import Index, Pin, Structure
from cosim.system.system import Connection, Connector, System, Value
from cosim.system.units import conversion


@dataclass(frozen=True)
class _Hop:
    """One connection on a value's way, the pin at which it ends, and the element of that pin."""

    transformation: Transformation
    pin: Pin
    element: Index = ()


def read_ssp(path: Path) -> System:
    try:
        structure = Structure(path)
        system = System(structure.components)
        for pin in structure.variables:
            if pin.binding:
                system.values[pin.name] = _bound_value(pin, [])
            for index in pin.feeds:
                _drive(system, pin, index)
        _add_connectors(system, structure)
        _configure(system, structure.document)
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        cause = f"the attribute {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a usable SSP system: {cause}. Correct it, or export it again.") from None
    return system


def _trace(target: Pin, index: Index) -> tuple[Pin, Index, list[_Hop]]:
    """The farthest pin upstream, the element of it that is meant, and the hops from there to the target."""
    hops: list[_Hop] = []
    pin, seen = target, {(target, index)}
    while not (hops and pin.variable) and (feed := pin.feeds.get(index) or pin.feeds.get(())):
        hops.append(_Hop(feed.transformation, pin, index))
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
        pins = [source, *(hop.pin for hop in hops[:-1])]
        if (first := next((position for position, pin in enumerate(pins) if pin.binding), None)) is not None:
            if index:
                raise InputError(f"The value of '{pins[first].name}' is connected by element. Bind it to '{name}'.")
            system.values[name] = _bound_value(pins[first], hops[first:])
        return
    connection = _connection(_element_name(source, index), source, source.unit, hops, name)
    if source.column is not None:
        [(column, values)] = source.column.columns.items()
        system.drive(name, Column(Table(source.column.time, {column: np.asarray(passed(connection, values))}), column))
        return
    assert source.variable and target.variable
    if target.variable.causality == "structuralParameter" and source.variable.variability == "constant":
        # It sizes the arrays before any FMU can be asked.
        system.values[name] = passed(connection, source.variable.start)
        return
    with suppress(InputError):  # where the FMUs' own units say the same, the plain connection reads better
        relative = source.variable.relative or target.variable.relative
        natural = conversion(source.variable.unit, target.variable.unit, relative)
        if natural == (connection.gain, connection.offset):
            connection = replace(connection, gain=1.0, offset=0.0, convert_units=True)
        elif natural == (1, 0):
            connection = replace(connection, convert_units=True)
    system.connections.append(connection)


def _add_connectors(system: System, structure: Structure) -> None:
    """Each connector of a system that a variable feeds, or else that feeds variables."""
    ways: dict[Pin, list[tuple[list[_Hop], str]]] = {}
    for target in structure.variables:
        for index in target.feeds:
            source, source_index, hops = _trace(target, index)
            upstream = [(source, source_index), *((hop.pin, hop.element) for hop in hops[:-1])]
            for position, (pin, element) in enumerate(upstream):
                if not element and not source.variable:
                    ways.setdefault(pin, []).append((hops[position:], _element_name(target, index)))
    for pin in structure.connectors:
        try:
            if pin in ways:
                unit = pin.unit or _unit_downstream(ways[pin][0][0])
                connections = [_connection(pin.name, pin, unit, hops, name) for hops, name in ways[pin]]
            elif () in pin.feeds and (found := _trace(pin, ()))[0].variable and is_plain(found[0].variable):
                source, index, hops = found
                unit = _steps(source.name, source.unit, hops, False)[1]
                connections = [_connection(_element_name(source, index), source, source.unit, hops, pin.name)]
                _check_recordable(source, connections[0])
            else:
                continue
        except InputError as error:  # the models can run without it
            logging.getLogger("cosim").warning("The connector '%s' cannot be used. %s", pin.name, error)
            continue
        if not structure.has_variable(pin.name):
            system.connectors[pin.name] = Connector(unit.name if unit else "", tuple(connections))


def _check_recordable(source: Pin, connection: Connection) -> None:
    """A connector is recorded in the type of the variable that feeds it."""
    assert source.variable
    is_scaled = not source.variable.is_real and (connection.gain, connection.offset) != (1, 0)
    if is_scaled or any(isinstance(new, str) and new not in source.variable.items for _, new in connection.mapping):
        raise InputError(f"Its values are of another type than those of '{source.name}', which can be recorded.")


def _unit_downstream(hops: Sequence[_Hop]) -> Unit | None:
    converting = takewhile(lambda hop: hop.transformation.convert_units, hops)
    return next((hop.pin.unit for hop in converting if hop.pin.unit), None)


def _connection(origin: str, source: Pin, unit: Unit | None, hops: Sequence[_Hop], target: str) -> Connection:
    """All the hops as one."""
    first, last = source.variable, hops[-1].pin.variable
    gain, offset = 1.0, 0.0
    for factor, shift in _steps(origin, unit, hops, any(each and each.relative for each in (first, last)))[0]:
        gain, offset = factor * gain, factor * offset + shift
    return Connection(origin, target, gain, offset, convert_units=False, mapping=_mapping(first, last, hops))


def _mapping(source: Variable | None, target: Variable | None, hops: Sequence[_Hop]) -> tuple[tuple[Any, Any], ...]:
    """What becomes of each value that a mapping on the way may change."""
    mappings = [hop.transformation for hop in hops if hop.transformation.lookup]
    if not mappings:
        return ()
    items = source.items if source else {}
    later = items | (target.items if target else {})
    pairs = []
    listed: list[Scalar] = [key for mapping in mappings for key in mapping.lookup]
    for given in dict.fromkeys(items or listed):
        value = mappings[0].looked_up(given, items)
        for mapping in mappings[1:]:
            value = mapping.looked_up(value, later)
        if value != given or (target and items != target.items):
            pairs.append((given, value))
    return tuple(pairs)


def _element_name(pin: Pin, index: Index) -> str:
    """The standard does not say where indices start. Its authors' examples count from 1, as we do."""
    return f"{pin.name}[{','.join(map(str, index))}]" if index else pin.name


def _steps(
    origin: str, unit: Unit | None, hops: Sequence[_Hop], relative: bool
) -> tuple[list[tuple[float, float]], Unit | None]:
    """Each hop's gain and offset, and the unit at the end. A pin with no unit passes on the unit that it receives."""
    steps = []
    for hop in hops:
        transformation, pin = hop.transformation, hop.pin
        try:
            gain, offset = conversion(unit, pin.unit, relative) if transformation.convert_units else (1.0, 0.0)
        except InputError as error:
            raise InputError(
                f"From '{origin}' to '{pin.name}': {error} Correct a unit, or set suppressUnitConversion."
            ) from None
        unit = pin.unit or (unit if transformation.convert_units else None)
        steps.append((transformation.gain * gain, transformation.gain * offset + transformation.offset))
    return steps, unit


def _bound_value(pin: Pin, onward: Sequence[_Hop]) -> Value:
    assert pin.binding
    hops = [_Hop(pin.binding.transformation, pin), *onward]
    variable = hops[-1].pin.variable
    assert variable
    elements: tuple[Scalar, ...] = pin.binding.elements
    steps, _ = _steps("its parameter set", pin.binding.unit, hops, variable.relative)
    for hop, (gain, offset) in zip(hops, steps, strict=True):
        elements = tuple(hop.transformation.looked_up(each, variable.items | pin.binding.items) for each in elements)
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
    system.connectors |= extra.connectors
    for name, signal in extra.signals.items():
        system.drive(name, signal)
    for name in extra.components.keys() & system.components.keys():
        standard = system.components[name]
        system.components[name] = replace(extra.components[name], fmu=standard.fmu, mode=standard.mode)
