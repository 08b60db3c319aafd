"""Writes a `System` as an SSP archive: version 1.0 where that can hold it, since more tools read it, or else 2.0."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import tomli_w
from lxml import etree
from lxml.builder import ElementMaker
from lxml.etree import _Element as Element

from cosim.errors import InputError
from cosim.files import replacing
from cosim.fmu.description import Variable
from cosim.fmu.member import Setup
from cosim.fmu.values import parse_scalar
from cosim.system.names import Names, Port
from cosim.system.scenario import Store, scenario_from_system
from cosim.system.ssp.resources import ANNOTATION, DEFAULT_DESCRIPTION
from cosim.system.system import Connection, System
from cosim.system.wiring import wire

_NAMESPACES = {
    "ssd": "http://ssp-standard.org/SSP1/SystemStructureDescription",
    "ssc": "http://ssp-standard.org/SSP1/SystemStructureCommon",
    "ssv": "http://ssp-standard.org/SSP1/SystemStructureParameterValues",
    "osp": "http://opensimulationplatform.com/SSP/OSPAnnotations",
    "pysurr": "urn:pysurr",
}
SSD, SSC, SSV, OSP, OWN = (ElementMaker(namespace=uri, nsmap=_NAMESPACES) for uri in _NAMESPACES.values())
_IMPLEMENTATIONS = {"auto": "any", "co-simulation": "CoSimulation", "model-exchange": "ModelExchange"}
_OLD_TYPES = {"Float64": "Real", "Int32": "Integer"}


def write_ssp(system: System, path: Path, store: Store, folder: Path) -> None:
    """`store` puts the FMUs and tables below `folder`, from where they go into the archive."""
    names = wire(system).names
    try:
        root = _description(system, names, path.stem, store)
    except ValueError as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"A name or text in the system cannot be written as XML ({error}). Change it.") from None
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        xml = etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)
        archive.writestr(DEFAULT_DESCRIPTION, xml)
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.write(file, file.relative_to(folder).as_posix(), zipfile.ZIP_STORED)  # compressed already


def _description(system: System, names: Names, title: str, store: Store) -> Element:
    ends = [(names.ports(each.source), names.ports(each.target)) for each in system.connections]
    connectors = [
        {each.name: each for each in setup.description.with_causality("input", "output")} for setup in names.setups
    ]
    for port in (ports[0] for pair in ends for ports in pair):
        connectors[port.member][port.variable.name] = port.variable
    elements = [
        SSD.Component(
            *_wrapped(SSD.Connectors, [_connector(setup, variable) for variable in variables.values()]),
            *_bindings(setup),
            name=setup.label,
            source=quote(store(component.fmu)),
            type="application/x-fmu-sharedlibrary",
            implementation=_IMPLEMENTATIONS[component.mode],
        )
        for setup, component, variables in zip(names.setups, system.components.values(), connectors, strict=True)
    ]
    connections = [_connection(names, each, *pair) for each, pair in zip(system.connections, ends, strict=True)]
    newer = any(setup.description.fmi == 3 for setup in names.setups)
    newer |= any(variable.causality == "local" for variables in connectors for variable in variables.values())
    root = SSD.SystemStructureDescription(
        SSD.System(SSD.Elements(*elements), *_wrapped(SSD.Connections, connections), name=title),
        _experiment(system),
        SSD.Annotations(SSC.Annotation(OWN.Scenario(_remainder(system, names, store)), type=ANNOTATION)),
        name=title,
        generationTool="pysurr",
    )
    for versioned in (root, *root.iter("{*}ParameterSet")):
        versioned.set("version", "2.0" if newer else "1.0")
    return root


def _wrapped(maker: ElementMaker, children: list[Element]) -> list[Element]:
    """The schema allows no empty lists."""
    return [maker(*children)] if children else []


def _dimensions(setup: Setup, variable: Variable) -> Iterator[Element]:
    return (SSC.Dimension(size=str(size)) for size in setup.shape(variable))


def _connector(setup: Setup, variable: Variable) -> Element:
    # A connector with no type or unit has those of its variable. An enumeration's would need a definition.
    typed = [] if variable.type == "Enumeration" else [SSC(_OLD_TYPES.get(variable.type, variable.type))]
    return SSD.Connector(*typed, *_dimensions(setup, variable), name=variable.name, kind=variable.causality)


def _bindings(setup: Setup) -> list[Element]:
    parameters = []
    for name, elements in setup.values.items():
        variable = setup.description.variables[name]
        kind, texts = variable.type, [str(each) for each in elements]
        if variable.is_real:
            texts = [text.replace("inf", "INF") for text in texts]
        if kind == "Boolean":
            texts = ["true" if each else "false" for each in elements]
        elif kind == "Enumeration":
            items = {number: item for item, number in variable.items.items()}
            named = all(each in items for each in elements)
            kind, texts = (kind, [items[int(each)] for each in elements]) if named else ("Int32", texts)
        if kind in ("String", "Enumeration") and len(texts) > 1:
            value = SSV(kind, *(SSV.Value(value=text) for text in texts))
        else:
            value = SSV(_OLD_TYPES.get(kind, kind), value=" ".join(texts))
        parameters.append(SSV.Parameter(value, *_dimensions(setup, variable), name=name))
    if not parameters:
        return []
    values = SSD.ParameterValues(SSV.ParameterSet(SSV.Parameters(*parameters), name="values"))
    return [SSD.ParameterBindings(SSD.ParameterBinding(values))]


def _connection(names: Names, connection: Connection, sources: list[Port], targets: list[Port]) -> Element:
    element = SSD.Connection()
    for end, ports in (("start", sources), ("end", targets)):
        setup, variable = names.setups[ports[0].member], ports[0].variable
        element.set(f"{end}Element", setup.label)
        element.set(f"{end}Connector", variable.name)
        if len(ports) < setup.size(variable):
            index = np.unravel_index(ports[0].element, setup.shape(variable))
            element.set(f"{end}Indices", " ".join(str(each + 1) for each in index))
    if not connection.convert_units:
        element.set("suppressUnitConversion", "true")
    if (connection.gain, connection.offset) != (1, 0):
        element.append(SSC.LinearTransformation(factor=str(connection.gain), offset=str(connection.offset)))
    elif connection.mapping:
        element.append(_mapping(sources[0].variable, targets[0].variable, connection))
    return element


def _mapping(source: Variable, target: Variable, connection: Connection) -> Element:
    """Between enumerations too it lists numbers, since what it leaves out then keeps its number."""
    kind = "Boolean" if source.type == target.type == "Boolean" else "Integer"
    entries = (
        SSC.MapEntry(source=str(int(parse_scalar(source, old, ""))), target=str(int(parse_scalar(target, new, ""))))
        for old, new in connection.mapping
    )
    return SSC(f"{kind}MappingTransformation", *entries)


def _experiment(system: System) -> Element:
    settings = system.settings
    times = {"startTime": settings.start, "stopTime": settings.stop}
    experiment = SSD.DefaultExperiment({key: str(time) for key, time in times.items() if time is not None})
    if settings.step:  # SSP has no step size of its own, and this annotation is the one most widely read
        algorithm = OSP.Algorithm(OSP.FixedStepAlgorithm(baseStepSize=str(settings.step)))
        experiment.append(SSD.Annotations(SSC.Annotation(algorithm, type="com.opensimulationplatform")))
    return experiment


def _remainder(system: System, names: Names, store: Store) -> str:
    """A scenario with all that the standard's own elements cannot hold."""
    rest = replace(
        system, connections=[], values={}, settings=replace(system.settings, start=None, stop=None, step=None)
    )
    rest.components = {setup.label: each for setup, each in zip(names.setups, system.components.values(), strict=True)}
    return "\n" + tomli_w.dumps(scenario_from_system(rest, store))
