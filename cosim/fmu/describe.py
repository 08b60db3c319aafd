"""Reads an FMU's modelDescription.xml, and never runs its code.

What cannot change a result is forgiven: unknown attributes, undeclared types, illegal pairs of causality and
variability. A dependency list that cannot be followed counts as missing, which is the safe reading.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from lxml.etree import _Element as Element

from cosim.errors import InputError
from cosim.files import PathLike
from cosim.fmu.archive import Archive
from cosim.fmu.description import BASE_UNITS, Description, Experiment, Interface, Unit, Variable, shown_name
from cosim.reading import refuse_modelica, version_of

Keyed = dict[int, Variable]
"""FMI 2 points to a variable by its position, FMI 3 by its reference."""

_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_TYPES = {"Real": "Float64", "Integer": "Int32"} | {
    name: name for name in ("Float32", "Float64", *_INTEGERS, "Boolean", "Enumeration", "String", "Binary", "Clock")
}
_PARAMETERS = ("parameter", "calculatedParameter", "structuralParameter")


def describe(path: PathLike) -> Description:
    """What the FMU declares about itself. The answer is reused for as long as the file is unchanged."""
    refuse_modelica(Path(path))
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
    listed, derivatives = _variables(root, fmi)
    keyed = {each.reference: each for each in listed} if fmi == 3 else dict(enumerate(listed, 1))
    if fmi == 1:
        _add_direct_dependencies(root, listed)
    else:
        _add_dependencies(root, keyed)
    if fmi == 3:
        listed = _with_dimensions_and_aliases(root, listed, keyed)
    co_simulation, model_exchange = _interfaces(root, fmi)
    indicators = tuple(keyed[_key(each)].name for each in root.iterfind("ModelStructure/EventIndicator"))
    experiment: dict[str, str] = next((each.attrib for each in root.iterchildren("DefaultExperiment")), {})
    return Description(
        path=archive.path,
        fmi=fmi,
        name=root.get("modelName", archive.path.stem),
        token=root.get("instantiationToken") or root.get("guid", ""),
        tool=root.get("generationTool", ""),
        summary=root.get("description", ""),
        variables=_with_hidden_starts(_by_name(listed)),
        co_simulation=co_simulation,
        model_exchange=model_exchange,
        scheduled_execution=root.find("ScheduledExecution") is not None,
        experiment=Experiment(
            start=_number(experiment.get("startTime")),
            stop=_number(experiment.get("stopTime")),
            step=_number(experiment.get("stepSize")) or None,
            tolerance=_number(experiment.get("tolerance")) or None,
        ),
        states=tuple(_states(root, keyed, derivatives, fmi)),
        event_indicators=indicators if fmi == 3 else int(root.get("numberOfEventIndicators") or 0),
        platforms=tuple(sorted({name.split("/")[1] for name in archive.under("binaries") if name.count("/") > 1})),
        has_sources=any(name.endswith((".c", ".cpp", ".cc", ".cxx")) for name in archive.under("sources")),
        solver=_solver(root),
        log_categories=tuple(map(str, root.xpath("LogCategories/Category/@name"))),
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


def _variables(root: Element, fmi: int) -> tuple[list[Variable], dict[str, str]]:
    """All in their order; and for the name of each derivative, the key of its state.

    Reading spends most of its time here, so the loop takes each element's attributes once and calls little.
    """
    units = unit_definitions(root.findall("UnitDefinitions/Unit"))
    declared_types = {}
    for definition in root.iterfind("TypeDefinitions/*"):
        typed = definition if fmi == 3 else next(iter(definition), definition)
        numbered = enumerate(typed.iterchildren("Item"), 1)
        items = {item.get("name"): int(item.get("value", position)) for position, item in numbered}
        declared_types[definition.get("name")] = dict(typed.items()), items
    no_items: dict[str, int] = {}

    variables, derivatives = [], {}
    for element in root.iterfind("ModelVariables/*"):
        typed = element
        attributes = own = dict(element.items())
        try:
            if fmi < 3:
                if (typed := element[0]).tag not in _TYPES:
                    typed = next(element.iterchildren(*_TYPES))
                attributes = dict(typed.items())
            name, reference, kind = own["name"], int(own["valueReference"]), _TYPES[typed.tag]
            if reference < 0:
                raise ValueError
        except (LookupError, ValueError, StopIteration):
            raise ValueError(
                f"the variable in line {element.sourceline} lacks a name, a type or a value reference"
            ) from None
        items = no_items
        if "declaredType" in attributes:
            inherited, items = declared_types.get(attributes["declaredType"], ({}, no_items))
            attributes = inherited | attributes
        start, unit = attributes.get("start"), attributes.get("unit")
        if fmi == 3 and len(element) and (starts := [each.get("value", "") for each in element.iterchildren("Start")]):
            start = " ".join(starts)
        if unit and unit not in units:
            units[unit] = Unit(unit)
        if "derivative" in attributes:
            derivatives[name] = attributes["derivative"]
        roles = own.get("causality", "local"), own.get("variability"), own.get("initial")
        if fmi == 1:
            roles = _roles_of_fmi1(*roles, attributes)
        causality, variability, initial = _with_defaults(roles, kind)
        variable = Variable(
            name,
            reference,
            kind,
            causality,
            variability,
            initial,
            start,
            own.get("description", ""),
            units[unit] if unit else None,
            "relativeQuantity" in attributes and is_true(attributes["relativeQuantity"]),
            _number(attributes["min"]) if "min" in attributes else None,
            _number(attributes["max"]) if "max" in attributes else None,
            _number(attributes["nominal"]) if "nominal" in attributes else None,
            items,
        )
        if fmi != 2:
            variable.negated, variable.clocked = own.get("alias") == "negatedAlias", bool(own.get("clocks"))
        variables.append(variable)
    return variables, derivatives


def _roles_of_fmi1(
    causality: str, variability: str | None, initial: str | None, typed: dict[str, str]
) -> tuple[str, str | None, str | None]:
    """Causality, variability and initial, in the words of FMI 2."""
    if "start" in typed:
        initial = "exact" if is_true(typed.get("fixed", "true")) or causality == "input" else "approx"
    if causality in ("internal", "none"):
        causality = "local"
    if variability == "parameter":
        variability = "fixed"
        if causality != "output":
            causality = "parameter" if initial == "exact" else "calculatedParameter"
    return causality, variability, initial


@lru_cache(maxsize=256)
def _with_defaults(roles: tuple[str, str | None, str | None], kind: str) -> tuple[str, str, str | None]:
    causality, variability, initial = roles
    if variability is None or variability == "continuous":
        variability = "fixed" if causality in _PARAMETERS else "continuous" if kind[0] == "F" else "discrete"
    if initial is None and causality != "independent":
        given = variability == "constant" or causality in ("input", "parameter", "structuralParameter")
        initial = "exact" if given else "calculated"
    return causality, variability, initial


def _with_dimensions_and_aliases(root: Element, listed: list[Variable], keyed: Keyed) -> list[Variable]:
    aliases: dict[str, list[Variable]] = {}
    for element in root.xpath("ModelVariables/*[Dimension or Alias]"):
        variable = keyed[_key(element)]
        variable.dimensions = tuple(_dimension(size, keyed) for size in element.iterchildren("Dimension"))
        for alias in element.iterchildren("Alias"):
            text = alias.get("description", variable.description)
            other = replace(variable, name=alias.attrib["name"], description=text, alias_of=variable.name)
            aliases.setdefault(variable.name, []).append(other)
    return [each for variable in listed for each in (variable, *aliases.get(variable.name, ()))] if aliases else listed


def _by_name(listed: list[Variable]) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for each in listed:
        twin = variables.setdefault(each.name, each)
        if twin is not each and each.causality != "local" and twin.reference != each.reference:
            if twin.causality != "local":
                raise ValueError(f"two variables are named '{each.name}'")
            variables[each.name] = each
    return variables


def _with_hidden_starts(variables: dict[str, Variable]) -> dict[str, Variable]:
    """Whatever the tool, since a surrogate keeps the hidden state's name for a start that stays settable."""
    for name, state in variables.items():
        if (shown := shown_name(name)) != name and state.is_settable:
            output = variables.get(shown)
            if output and not output.is_settable:
                output.start_in = name
    return variables


def _dimension(element: Element, keyed: Keyed) -> int | str:
    if "start" in element.attrib:
        return int(element.attrib["start"])
    size = keyed[_key(element)]
    return int(size.start or "") if size.variability == "constant" else size.name


def _key(unknown: Element) -> int:
    return _parsed_key(unknown.get("index") or unknown.get("valueReference", ""))


def _parsed_key(text: str) -> int:
    return int(text) if text.strip().isdecimal() else -1


def _add_direct_dependencies(root: Element, listed: list[Variable]) -> None:
    inputs = {each.name for each in listed if each.causality == "input"}
    for element, each in zip(root.iterfind("ModelVariables/*"), listed, strict=False):
        if each.causality == "output" and element.find("DirectDependency") is not None:
            names = frozenset((name.text or "").strip() for name in element.iterfind("DirectDependency/Name"))
            each.depends_on = each.initially_depends_on = names if names <= inputs else None


def _add_dependencies(root: Element, keyed: Keyed) -> None:
    inputs: dict[tuple[str, int], list[str]] = {}
    for each in keyed.values():
        if each.causality == "input":
            inputs.setdefault((each.type, each.reference), []).append(each.name)

    @cache
    def inputs_among(keys: str | None) -> frozenset[str] | None:
        if keys is None:
            return None
        try:
            known = [keyed[int(key)] for key in keys.split()]
        except (KeyError, ValueError):
            return None
        # An FMI 2 list may point to a local alias of an input instead of the input itself.
        return frozenset([name for each in known for name in inputs.get((each.type, each.reference), ())])

    def declared(unknowns: str) -> Iterator[tuple[Variable, frozenset[str] | None]]:
        for unknown in root.xpath(unknowns):
            if (output := keyed.get(_key(unknown))) and output.causality == "output":
                yield output, inputs_among(unknown.get("dependencies"))

    for output, names in declared("ModelStructure/Outputs/Unknown | ModelStructure/Output"):
        output.depends_on = names
        # Where an exporter leaves out the initial unknowns, the later dependencies are the best guess.
        output.initially_depends_on = frozenset() if output.initial == "exact" else names
    for output, names in declared("ModelStructure/InitialUnknowns/Unknown | ModelStructure/InitialUnknown"):
        output.initially_depends_on = names


def _states(root: Element, keyed: Keyed, derivatives: dict[str, str], fmi: int) -> Iterator[str]:
    if fmi == 1:  # it gives only their number
        yield from (f"state {number + 1}" for number in range(int(root.get("numberOfContinuousStates") or 0)))
    for unknown in root.xpath("ModelStructure/Derivatives/Unknown | ModelStructure/ContinuousStateDerivative"):
        derivative = keyed[_key(unknown)]
        yield keyed.get(_parsed_key(derivatives.get(derivative.name, "")), derivative).name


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
