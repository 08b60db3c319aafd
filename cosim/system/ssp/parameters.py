"""Reads SSP parameter bindings: sets of values, inline or in .ssv files, and their .ssm mappings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from lxml.etree import _Element as Element

from cosim.errors import InputError
from cosim.fmu.archive import Archive, inner_path, read_xml
from cosim.fmu.describe import is_true, unit_definitions
from cosim.fmu.description import Unit
from cosim.system.ssp.resources import Document, check_version
from cosim.system.system import Value

Scalar = float | int | bool | str
_NOT_VALUES = ("Annotations", "Dimension", "MetaData", "Signature")


@dataclass(frozen=True)
class Transformation:
    """What a connection or a mapping does to a value: converts its unit, then scales it or looks it up."""

    convert_units: bool = True
    gain: float = 1.0
    offset: float = 0.0
    lookup: dict[Scalar, Scalar] = field(default_factory=dict)

    def looked_up(self, value: Scalar, items: dict[str, int]) -> Scalar:
        """An enumeration's value may be listed by its name or by its number, which its `items` relate."""
        if not self.lookup:
            return value
        if isinstance(next(iter(self.lookup)), str):
            value = next((name for name, number in items.items() if number == value), value)
        elif isinstance(value, str):
            value = items.get(value, value)
        return self.lookup.get(value, value)


@dataclass(frozen=True)
class Binding:
    """A value on its way to a variable."""

    elements: tuple[Scalar, ...]
    unit: Unit | None
    transformation: Transformation = field(default_factory=Transformation)
    items: dict[str, int] = field(default_factory=dict)
    """Of the enumeration that the parameter set names for it."""

    @property
    def value(self) -> Value:
        return self.elements[0] if len(self.elements) == 1 else list(self.elements)


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def transformation_of(element: Element) -> Transformation:
    plain = Transformation(convert_units=not is_true(element.get("suppressUnitConversion")))
    for child in element:
        kind = local_name(child)
        if kind == "LinearTransformation":
            return replace(plain, gain=float(child.get("factor", 1)), offset=float(child.get("offset", 0)))
        if kind.endswith("MappingTransformation"):
            pairs = (
                (_scalar(kind, entry.attrib["source"]), _scalar(kind, entry.attrib["target"]))
                for entry in child.iterfind("{*}MapEntry")
            )
            return replace(plain, lookup=dict(pairs))
    return plain


def bindings_of(owner: Element, document: Document, component: Path | None) -> Iterator[tuple[str, Binding]]:
    """The values bound on a system or a component, by name relative to it. A later one takes precedence."""
    for binding in owner.iterfind("{*}ParameterBindings/{*}ParameterBinding"):
        values = _content(binding, "ParameterSet", document, component)
        prefix = binding.get("prefix", "")
        named = {} if values is None else {prefix + name: each for name, each in _parameters(values, document)}
        mapping = binding.find("{*}ParameterMapping")
        if mapping is None:
            yield from named.items()
            continue
        entries = _content(mapping, "ParameterMapping", document, component)
        for entry in (mapping if entries is None else entries).iterfind("{*}MappingEntry"):
            if found := named.get(entry.attrib["source"]):
                yield entry.attrib["target"], replace(found, transformation=transformation_of(entry))


def _content(element: Element, tag: str, document: Document, component: Path | None) -> Element | None:
    if not (kind := element.get("type", "application/x-ssp-")).startswith("application/x-ssp-"):
        raise InputError(f"{document.label} has parameters of the type {kind}. Save them as an .ssv file.")
    if not (source := element.get("source")):
        return element.find(f".//{{*}}{tag}")
    label = f"{source} of {document.label}"
    if element.get("sourceBase") != "component" or component is None:
        root = read_xml(document.locate(source), label)
    elif component.suffix.lower() == ".ssd":
        root = read_xml(replace(document, folder=component.parent).locate(source), label)
    else:
        with Archive(component) as archive:
            root = archive.xml(inner_path(unquote(source), component))
    if local_name(root) != tag:
        raise InputError(f"{label} holds a {local_name(root)}, not a {tag}. Check that it is the right file.")
    check_version(root, label)
    return root


def _parameters(parameter_set: Element, document: Document) -> Iterator[tuple[str, Binding]]:
    units = document.units | unit_definitions(parameter_set.findall("{*}Units/{*}Unit"))
    enumerations = {
        each.get("name"): {item.attrib["name"]: int(item.attrib["value"]) for item in each.iterfind("{*}Item")}
        for each in parameter_set.iterfind("{*}Enumerations/{*}Enumeration")
    }
    for parameter in parameter_set.iterfind("{*}Parameters/{*}Parameter"):
        typed = next((child for child in parameter if local_name(child) not in _NOT_VALUES), None)
        if typed is None:
            raise ValueError(f"the parameter '{parameter.get('name')}' has no value")
        kind = local_name(typed)
        texts = [each.attrib["value"] for each in typed.iterfind("{*}Value")] or [typed.attrib["value"]]
        if kind not in ("String", "Enumeration", "Binary"):
            texts = texts[0].split() or texts
        unit = units.get(name, Unit(name)) if (name := typed.get("unit")) else None
        elements = tuple(_scalar(kind, text) for text in texts)
        yield parameter.attrib["name"], Binding(elements, unit, items=enumerations.get(typed.get("name"), {}))


def _scalar(kind: str, text: str) -> Scalar:
    if kind.startswith(("Real", "Float")):
        return float(text)
    if kind.startswith(("Int", "UInt")):
        return int(text)
    if kind.startswith("Boolean"):
        if text.strip().lower() not in ("true", "false", "1", "0"):
            raise ValueError(f"'{text}' is neither true nor false")
        return is_true(text)
    return text
