"""Writes a surrogate's modelDescription.xml for FMI 2 or FMI 3."""

import math
import re
from typing import Any

from lxml import etree
from lxml.etree import _Element as Element

from cosim.fmu.describe import BASE_UNITS
from pysurr.exporters.layout import Layout, Slot

_CAUSALITY = {
    "input": "input",
    "parameter": "parameter",
    "start": "parameter",
    "output": "output",
    "flag": "output",
    "state": "local",
    "derivative": "local",
    "time": "independent",
}
_FMI2_TYPE = {"Float64": "Real", "Int32": "Integer", "Boolean": "Boolean"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def model_description(layout: Layout, identifier: str, token: str, fmi: int, native: bool) -> bytes:
    surrogate = layout.surrogate
    root = add_element(
        None,
        "fmiModelDescription",
        fmiVersion=f"{fmi}.0",
        modelName=surrogate.name,
        **{"guid" if fmi == 2 else "instantiationToken": token},
        description=surrogate.description or None,
        generationTool="pysurr" if native else "pysurr with PythonFMU",
        variableNamingConvention="flat",
        numberOfEventIndicators=0 if fmi == 2 else None,
    )
    _add_interfaces(root, layout, identifier, fmi, native)
    # FMI 2 hosts supply the time themselves, and some would record a variable for it as a second time column.
    slots = layout.slots if fmi == 3 else layout.slots[:-1]
    _add_units(root, slots)
    add_element(
        add_element(root, "LogCategories"), "Category", name="logStatusError", description="Why a call was refused"
    )
    add_element(root, "DefaultExperiment", startTime=0.0, stopTime=surrogate.duration, stepSize=surrogate.step)
    variables = add_element(root, "ModelVariables")
    for reference, slot in enumerate(slots):
        _add_variable(variables, layout, reference, slot, fmi)
    _add_structure(add_element(root, "ModelStructure"), layout, fmi)
    return _document(root)


def build_description(identifier: str, source: str) -> bytes:
    root = add_element(None, "fmiBuildDescription", fmiVersion="3.0")
    files = add_element(
        add_element(root, "BuildConfiguration", modelIdentifier=identifier), "SourceFileSet", language="C99"
    )
    add_element(files, "SourceFile", name=source)
    why = "For a shared library, whose functions have no prefix"
    add_element(
        files, "PreprocessorDefinition", name="FMI3_OVERRIDE_FUNCTION_PREFIX", value=1, optional=True, description=why
    )
    return _document(root)


def _add_interfaces(root: Element, layout: Layout, identifier: str, fmi: int, native: bool) -> None:
    if fmi == 2:
        flags = ["canNotUseMemoryManagementFunctions", "canGetAndSetFMUstate", "canSerializeFMUstate"]
        flags += ["providesDirectionalDerivative"] * native
    else:
        flags = ["canGetAndSetFMUState", "canSerializeFMUState", "providesDirectionalDerivatives"]
    common = {"modelIdentifier": identifier, **dict.fromkeys(flags, True)}
    interfaces = []
    if native and layout.model_exchange:
        needed = True if fmi == 3 and layout.surrogate.envelope else None
        interfaces.append(add_element(root, "ModelExchange", **common, needsCompletedIntegratorStep=needed))
    own_step = layout.surrogate.step if fmi == 3 and not layout.surrogate.continuous else None
    interfaces.append(
        add_element(
            root, "CoSimulation", **common, canHandleVariableCommunicationStepSize=True, fixedInternalStepSize=own_step
        )
    )
    for interface in interfaces if native and fmi == 2 else ():
        add_element(add_element(interface, "SourceFiles"), "File", name="fmi2.c")


def _add_units(root: Element, slots: list[Slot]) -> None:
    named = [slot.port.unit for slot in slots if slot.port.unit and slot.port.type == "Float64"]
    units = {unit.name: unit for unit in sorted(named, key=lambda unit: unit.exponents is not None)}
    definitions = add_element(root, "UnitDefinitions") if units else None
    for unit in units.values():
        element = add_element(definitions, "Unit", name=unit.name)
        if unit.exponents is not None:
            powers = {symbol: power for symbol, power in zip(BASE_UNITS, unit.exponents, strict=True) if power}
            add_element(element, "BaseUnit", **powers, factor=unit.factor, offset=unit.offset or None)


def _add_variable(variables: Element, layout: Layout, reference: int, slot: Slot, fmi: int) -> None:
    port, causality = slot.port, _CAUSALITY[slot.role]
    if causality == "parameter":
        variability = "tunable" if port.tunable else "fixed"
    elif port.type != "Float64" or port.discrete or (slot.role == "state" and not layout.surrogate.continuous):
        variability = "discrete"
    else:
        variability = "continuous"
    general = {
        "name": port.name,
        "valueReference": reference,
        "description": port.description or None,
        "causality": causality,
        "variability": variability,
        "initial": {"parameter": "exact", "output": "calculated", "local": "calculated"}.get(causality),
    }
    kind: type = {"Float64": float, "Int32": round, "Boolean": bool}[port.type]  # type: ignore[assignment]
    typed: dict[str, Any] = {"start": kind(port.start)} if causality in ("input", "parameter") else {}
    for key, bound in {"min": port.minimum, "max": port.maximum}.items():
        if port.type != "Boolean" and bound is not None and abs(bound) < (math.inf if kind is float else 2**31):
            typed[key] = kind(bound)
    if port.type == "Float64":
        typed |= {"unit": port.unit and port.unit.name, "relativeQuantity": port.relative or None}
        typed["nominal"] = abs(port.nominal) if port.nominal and math.isfinite(port.nominal) else None
    if slot.role == "derivative":
        typed["derivative"] = reference - layout.states + (fmi == 2)
    if fmi == 2:
        add_element(add_element(variables, "ScalarVariable", **general), _FMI2_TYPE[port.type], **typed)
    else:
        add_element(variables, port.type, **general, **typed)


def _add_structure(structure: Element, layout: Layout, fmi: int) -> None:
    continuous = layout.surrogate.continuous
    # Discrete states and fixed parameters are not among the knowns that the standard lists.
    listed = set(layout.references("input", "state") if continuous else layout.references("input"))
    listed |= {reference for reference, slot in enumerate(layout.slots) if slot.port.tunable and fmi == 3}
    later = {
        unknown: [known for known in knowns if known in listed]
        for unknown, knowns in layout.dependencies(initially=False).items()
    }
    outputs, derivatives = layout.references("output", "flag"), layout.references("derivative")
    initial = outputs + (layout.references("state", "derivative") if continuous else [])
    for fmi2_group, fmi3_tag, unknowns, knowns in (
        ("Outputs", "Output", outputs, later),
        ("Derivatives", "ContinuousStateDerivative", derivatives, later),
        ("InitialUnknowns", "InitialUnknown", initial, layout.dependencies(initially=True)),
    ):
        parent = add_element(structure, fmi2_group) if fmi == 2 and unknowns else structure
        for unknown in unknowns:
            dependencies = " ".join(str(known + (fmi == 2)) for known in sorted(knowns[unknown]))
            if fmi == 2:
                add_element(parent, "Unknown", index=unknown + 1, dependencies=dependencies)
            else:
                add_element(parent, fmi3_tag, valueReference=unknown, dependencies=dependencies)


def add_element(parent: Element | None, tag: str, /, **attributes: Any) -> Element:
    texts = {
        key: str(value).lower() if isinstance(value, bool) else _NOT_IN_XML.sub(" ", str(value))
        for key, value in attributes.items()
        if value is not None
    }
    return etree.Element(tag, texts) if parent is None else etree.SubElement(parent, tag, texts)


def _document(root: Element) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)
