"""Reads an FMU's modelDescription.xml, and never runs its code.

What cannot change a result is forgiven: unknown attributes, undeclared types, illegal pairs of causality and
variability. A dependency list that cannot be followed counts as missing, which is the safe reading.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from lxml.etree import _Element as Element

from cosim.errors import InputError
from cosim.files import PathLike
from cosim.fmu.archive import Archive
from cosim.fmu.description import BASE_UNITS, Description, Experiment, Interface, Unit, Variable
from cosim.reading import version_of

Fields = dict[str, Any]
"""The fields of a `Variable`, while they are being gathered."""

_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_TYPES = {"Real": "Float64", "Integer": "Int32"} | {
    name: name for name in ("Float32", "Float64", *_INTEGERS, "Boolean", "Enumeration", "String", "Binary", "Clock")
}
_PARAMETERS = ("parameter", "calculatedParameter", "structuralParameter")


def describe(path: PathLike) -> Description:
    """What the FMU declares about itself. The answer is reused for as long as the file is unchanged."""
    return _describe(Path(path).absolute(), version_of(Path(path)))


@lru_cache(maxsize=256)
def _describe(path: Path, version: tuple[int, ...]) -> Description:
    with Archive(path) as archive:
        root = archive.xml("modelDescription.xml")
        try:
            return _description(archive, root)
        except (LookupError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"The modelDescription.xml in {path} is not usable: {cause}. Export it again.") from None


def _description(archive: Archive, root: Element) -> Description:
    version = root.attrib["fmiVersion"].strip()
    if version.partition(".")[0] not in ("1", "2", "3"):
        raise ValueError(f"it is for FMI {version}, and only FMI 1, 2 and 3 are supported")
    fmi = int(version[0])
    elements = root.findall("ModelVariables/*")
    fields = list(_variables(root, elements, fmi))
    # FMI 2 points to a variable by its position, FMI 3 by its reference.
    keyed = {str(each["reference"] if fmi == 3 else position): each for position, each in enumerate(fields, 1)}
    if fmi == 1:
        _add_direct_dependencies(elements, fields)
    else:
        _add_dependencies(root, keyed)
    variables: dict[str, Variable] = {}
    for element, each in zip(elements, fields, strict=True):
        if fmi == 3:
            each["dimensions"] = tuple(_dimension(size, keyed) for size in element.iterchildren("Dimension"))
        if twin := variables.get(each["name"]):
            if each["causality"] == "local" or twin.reference == each["reference"]:
                continue
            if twin.causality != "local":
                raise ValueError(f"two variables are named '{each['name']}'")
        variables[each["name"]] = Variable(**each)
        for alias in element.iterchildren("Alias") if fmi == 3 else ():
            text = alias.get("description", each["description"])
            renamed = {"name": alias.attrib["name"], "description": text, "alias_of": each["name"]}
            variables[renamed["name"]] = Variable(**each | renamed)
    co_simulation, model_exchange = _interfaces(root, fmi)
    indicators = tuple(keyed[_key(each)]["name"] for each in root.iterfind("ModelStructure/EventIndicator"))
    experiment: dict[str, str] = next((each.attrib for each in root.iterchildren("DefaultExperiment")), {})
    return Description(
        path=archive.path,
        fmi=fmi,
        name=root.get("modelName", archive.path.stem),
        token=root.get("instantiationToken") or root.get("guid", ""),
        tool=root.get("generationTool", ""),
        summary=root.get("description", ""),
        variables=variables,
        co_simulation=co_simulation,
        model_exchange=model_exchange,
        scheduled_execution=root.find("ScheduledExecution") is not None,
        experiment=Experiment(
            start=_number(experiment.get("startTime")),
            stop=_number(experiment.get("stopTime")),
            step=_number(experiment.get("stepSize")) or None,
            tolerance=_number(experiment.get("tolerance")) or None,
        ),
        states=tuple(_states(root, elements, keyed, fmi)),
        event_indicators=indicators if fmi == 3 else int(root.get("numberOfEventIndicators") or 0),
        platforms=tuple(sorted({name.split("/")[1] for name in archive.under("binaries") if name.count("/") > 1})),
        has_sources=any(name.endswith((".c", ".cpp", ".cc", ".cxx")) for name in archive.under("sources")),
        solver=_solver(root),
    )


def is_true(text: str | None) -> bool:
    """An XML boolean."""
    return text is not None and text.strip().lower() in ("true", "1")


def unit_definitions(elements: list[Element]) -> dict[str, Unit]:
    """`Unit` elements by name. FMI and SSP write them alike."""
    units = {}
    for element in elements:
        name, base = element.get("name", ""), element.find("{*}BaseUnit")
        if base is None:
            units[name] = Unit(name)
        else:
            exponents = tuple(int(base.get(symbol, 0)) for symbol in BASE_UNITS)
            units[name] = Unit(name, exponents, float(base.get("factor", 1)), float(base.get("offset", 0)))
    return units


def _number(text: str | None) -> float | None:
    """For hints such as bounds, which a run can do without."""
    try:
        return None if text is None or math.isnan(number := float(text)) else number
    except ValueError:
        return None


def _variables(root: Element, elements: list[Element], fmi: int) -> Iterator[Fields]:
    units = unit_definitions(root.findall("UnitDefinitions/Unit"))
    declared_types = {}
    for definition in root.iterfind("TypeDefinitions/*"):
        typed = definition if fmi == 3 else next(iter(definition), definition)
        numbered = enumerate(typed.iterchildren("Item"), 1)
        items = {item.get("name"): int(item.get("value", position)) for position, item in numbered}
        declared_types[definition.get("name")] = dict(typed.items()), items
    undeclared: tuple[dict[str, str], dict[str, int]] = {}, {}

    for element in elements:
        typed = element if fmi == 3 else next((child for child in element if child.tag in _TYPES), element)
        own = dict(element.items())
        if typed.tag not in _TYPES or "name" not in own or not own.get("valueReference", "").strip().isdecimal():
            raise ValueError(f"the variable in line {element.sourceline} lacks a name, a type or a value reference")
        inherited, items = declared_types.get(typed.get("declaredType"), undeclared)
        attributes = inherited | dict(typed.items())
        kind, start, unit = _TYPES[typed.tag], attributes.get("start"), attributes.get("unit")
        if fmi == 3 and (starts := [each.get("value", "") for each in element.iterchildren("Start")]):
            start = " ".join(starts)
        if unit and unit not in units:
            units[unit] = Unit(unit)
        causality, variability, initial = _roles(own, attributes, kind, start is not None, fmi)
        yield {
            "name": own["name"],
            "reference": int(own["valueReference"]),
            "type": kind,
            "causality": causality,
            "variability": variability,
            "initial": initial,
            "start": start,
            "description": own.get("description", ""),
            "unit": units[unit] if unit else None,
            "relative": is_true(attributes.get("relativeQuantity")),
            "minimum": _number(attributes.get("min")),
            "maximum": _number(attributes.get("max")),
            "nominal": _number(attributes.get("nominal")),
            "items": items,
            "negated": own.get("alias") == "negatedAlias",
            "clocked": bool(own.get("clocks")),
        }


def _roles(
    own: dict[str, str], typed: dict[str, str], kind: str, has_start: bool, fmi: int
) -> tuple[str, str, str | None]:
    """Causality, variability and initial, in the words of FMI 2 and with the standard's defaults."""
    causality, variability, initial = own.get("causality", "local"), own.get("variability"), own.get("initial")
    if fmi == 1:
        if has_start:
            initial = "exact" if is_true(typed.get("fixed", "true")) or causality == "input" else "approx"
        if causality in ("internal", "none"):
            causality = "local"
        if variability == "parameter":
            variability = "fixed"
            if causality != "output":
                causality = "parameter" if initial == "exact" else "calculatedParameter"
    if variability in (None, "continuous"):
        variability = "fixed" if causality in _PARAMETERS else "continuous" if kind[0] == "F" else "discrete"
    if initial is None and causality != "independent":
        given = variability == "constant" or causality in ("input", "parameter", "structuralParameter")
        initial = "exact" if given else "calculated"
    return causality, variability, initial


def _dimension(element: Element, keyed: dict[str, Fields]) -> int | str:
    if "start" in element.attrib:
        return int(element.attrib["start"])
    size = keyed[_key(element)]
    return int(size["start"] or "") if size["variability"] == "constant" else size["name"]


def _key(unknown: Element) -> str:
    return (unknown.get("index") or unknown.get("valueReference", "")).strip()


def _add_direct_dependencies(elements: list[Element], fields: list[Fields]) -> None:
    inputs = {each["name"] for each in fields if each["causality"] == "input"}
    for element, each in zip(elements, fields, strict=True):
        if each["causality"] == "output" and element.find("DirectDependency") is not None:
            names = frozenset((name.text or "").strip() for name in element.iterfind("DirectDependency/Name"))
            each["depends_on"] = each["initially_depends_on"] = names if names <= inputs else None


def _add_dependencies(root: Element, keyed: dict[str, Fields]) -> None:
    inputs_by_reference: dict[tuple[str, int], list[str]] = {}
    for each in keyed.values():
        if each["causality"] == "input":
            inputs_by_reference.setdefault((each["type"], each["reference"]), []).append(each["name"])
    # An FMI 2 list may point to a local alias of an input instead of the input itself.
    inputs = {key: inputs_by_reference.get((each["type"], each["reference"]), ()) for key, each in keyed.items()}

    def declared(unknowns: str) -> Iterator[tuple[Fields, frozenset[str] | None]]:
        for unknown in root.xpath(unknowns):
            output, keys = keyed.get(_key(unknown)), unknown.get("dependencies")
            if output is not None and output["causality"] == "output":
                usable = keys is not None and all(key in inputs for key in keys.split())
                yield output, frozenset(name for key in keys.split() for name in inputs[key]) if usable else None

    for output, names in declared("ModelStructure/Outputs/Unknown | ModelStructure/Output"):
        output["depends_on"] = names
        # Where an exporter leaves out the initial unknowns, the later dependencies are the best guess.
        output["initially_depends_on"] = frozenset() if output["initial"] == "exact" else names
    for output, names in declared("ModelStructure/InitialUnknowns/Unknown | ModelStructure/InitialUnknown"):
        output["initially_depends_on"] = names


def _states(root: Element, elements: list[Element], keyed: dict[str, Fields], fmi: int) -> Iterator[str]:
    if fmi == 1:  # it gives only their number
        yield from (f"state {number + 1}" for number in range(int(root.get("numberOfContinuousStates") or 0)))
    by_key = dict(zip(keyed, elements, strict=False))
    for unknown in root.xpath("ModelStructure/Derivatives/Unknown | ModelStructure/ContinuousStateDerivative"):
        key = _key(unknown)
        state = next((each.get("derivative") for each in by_key[key].iter() if each.get("derivative")), "")
        yield keyed.get(state.strip(), keyed[key])["name"]


def _interfaces(root: Element, fmi: int) -> tuple[Interface | None, Interface | None]:
    """Co-simulation and Model Exchange."""
    if fmi > 1:
        elements = root.find("CoSimulation"), root.find("ModelExchange")
        first, second = (None if each is None else _interface(each, dict(each.items()), fmi) for each in elements)
        return first, second
    capabilities = root.find("Implementation/*/Capabilities")
    interface = _interface(root, dict(root.items() + ([] if capabilities is None else capabilities.items())), fmi)
    return (None, interface) if root.find("Implementation") is None else (interface, None)


def _interface(element: Element, attributes: dict[str, str], fmi: int) -> Interface:
    def flag(*spellings: str) -> bool:
        return any(is_true(attributes.get(spelling)) for spelling in spellings)

    identifier = attributes["modelIdentifier"]
    if not identifier or re.search(r"[/\\:]", identifier):
        raise ValueError(f"the modelIdentifier '{identifier}' is not a library's name")
    return Interface(
        identifier=identifier,
        variable_step=element.tag == "ModelExchange" or flag("canHandleVariableCommunicationStepSize"),
        saves_state=flag("canGetAndSetFMUstate", "canGetAndSetFMUState"),
        single_instance=flag("canBeInstantiatedOnlyOncePerProcess"),
        directional_derivatives=flag("providesDirectionalDerivative", "providesDirectionalDerivatives"),
        needs_completed_step=(
            flag("needsCompletedIntegratorStep") if fmi == 3 else not flag("completedIntegratorStepNotNeeded")
        ),
        fixed_step=_number(attributes.get("fixedInternalStepSize")) or None,
    )


def _solver(root: Element) -> tuple[str, float] | None:
    """From pysurr's annotation or, for tools that cannot write one, from a tag in the model's description text."""
    annotated = root.xpath("VendorAnnotations/Tool[@name='pysurr']/Solver | Annotations/*[@type='pysurr']/Solver")
    if annotated:
        method, text = annotated[0].get("method"), annotated[0].get("step")
    elif tagged := re.search(r"\[solver=(\w+),? +step=([^\]\s]+)\]", root.get("description", "")):
        method, text = tagged.groups()
    else:
        return None
    step = _number(text)
    if method not in ("euler", "rk4") or step is None or not 0 < step < math.inf:
        raise ValueError(f"it asks for the solver '{method}' at step '{text}', not for euler or rk4 at a positive step")
    return method, step
