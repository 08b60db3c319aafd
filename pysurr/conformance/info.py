"""`pysurr info`: what an FMU declares, and what a surrogate says of its own quality. No code of the FMU runs."""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cosim.files import PathLike
from cosim.fmu.archive import Archive
from cosim.fmu.describe import describe
from cosim.fmu.description import Description, Variable
from pysurr.surrogates.storage import REPORT, read_definition

_MACH_O_PROCESSORS = {0x01000007: "x86_64", 0x0100000C: "aarch64"}
_MOST_PARAMETERS = 30
_DEEPEST = 6


@dataclass(frozen=True, repr=False)
class Info:
    description: Description
    platforms: tuple[str, ...]
    """The folders under `binaries`, with the processors of a macOS binary that holds several."""
    has_report: bool
    surrogate: dict[str, Any] | None
    """For a surrogate made by pysurr, its stored definition without the arrays: family, scores, provenance, ..."""

    def text(self, everything: bool = False) -> str:
        """What `pysurr info` prints; with `everything`, all variables."""
        return "\n".join(self._lines(everything))

    def __repr__(self) -> str:
        return self.text()

    def _lines(self, everything: bool) -> Iterator[str]:
        description, surrogate = self.description, self.surrogate or {}
        interfaces = {
            "co-simulation": description.co_simulation,
            "Model Exchange": description.model_exchange,
            "Scheduled Execution": description.scheduled_execution,
        }
        experiment = {key: value for key, value in vars(description.experiment).items() if value is not None}
        kind = "continuous, on a grid of" if surrogate.get("continuous") else "discrete, with a step of"
        facts = {
            "Model": description.name,
            "About": description.summary,
            "Made by": description.tool,
            "FMI": f"{description.fmi}: {', '.join(name for name, offered in interfaces.items() if offered)}",
            "Platforms": ", ".join([*self.platforms, *["C sources"] * description.has_sources]) or "none",
            "Experiment": ", ".join(f"{key} {value:g}" for key, value in experiment.items()),
            "States": str(len(description.states) or ""),
            "Surrogate": f"{surrogate.get('family')}, {kind} {_value(surrogate.get('step'))} s" if surrogate else "",
            "Report": "documentation/index.html in the FMU" if self.has_report else "",
        }
        yield from _table([[label, text] for label, text in facts.items() if text])

        envelope = surrogate.get("envelope")
        groups = {"Inputs": ["input"], "Outputs": ["output"], "Parameters": ["structuralParameter", "parameter"]}
        for title, causalities in (
            groups | ({"Others": ["calculatedParameter", "local"]} if everything else {})
        ).items():
            variables = description.with_causality(*causalities)
            shown = variables if everything or title != "Parameters" else variables[:_MOST_PARAMETERS]
            if variables:
                header = [title, "type", "unit", "start", "range", "trained on", "feed-through from", "description"]
                yield ""
                yield from _table(
                    [header, *(_row(each, envelope if isinstance(envelope, dict) else {}) for each in shown)], 1
                )
            if len(shown) < len(variables):
                yield f"  ... and {len(variables) - len(shown)} more; --all lists them"
        for section in ("scores", "provenance"):
            if surrogate.get(section):
                yield from ("", section.title())
                yield from _table(list(_tree(surrogate[section], "", 1)))


def info(source: PathLike) -> Info:
    description = describe(source)
    with Archive(source) as archive:
        definition = read_definition(archive) if description.tool.startswith("pysurr") else None
        platforms = tuple(name + _processors(archive, name) for name in description.platforms)
        has_report = definition is not None and REPORT in archive.entries
    if definition is not None:
        definition.pop("arrays", None)
    return Info(description, platforms, has_report, definition)


def _processors(archive: Archive, platform: str) -> str:
    for name in archive.under(f"binaries/{platform}")[:1]:
        with archive.open(name) as stream, contextlib.suppress(struct.error, KeyError):
            magic, count, first, second = struct.unpack(">3I16xI", stream.read(32))
            if (magic, count) == (0xCAFEBABE, 2):
                return f" ({_MACH_O_PROCESSORS[first]} and {_MACH_O_PROCESSORS[second]})"
    return ""


def _row(variable: Variable, envelope: dict[str, Any]) -> list[str]:
    size = f"[{', '.join(map(str, variable.dimensions))}]" if variable.dimensions else ""
    limits = [variable.minimum, variable.maximum]
    sources = ["(not declared)"] if variable.depends_on is None else sorted(variable.depends_on)
    return [
        f"  {variable.name}{size}",
        "" if variable.type == "Float64" else variable.type,
        variable.unit.name if variable.unit else "",
        (variable.start or "")[:40],
        "" if limits == [None, None] else ":".join("" if each is None else f"{each:g}" for each in limits),
        _value(envelope.get(variable.name, ""), ":"),
        ", ".join(sources) if variable.causality == "output" else "",
        variable.description,
    ]


def _tree(node: Any, label: str, depth: int) -> Iterator[list[str]]:
    if isinstance(node, list) and any(isinstance(each, dict) for each in node):
        node = dict(enumerate(node, 1))
    if not isinstance(node, dict):
        yield [label, _value(node)]
    elif depth <= _DEEPEST:
        if label:
            yield [label, ""]
        for key, child in node.items():
            if child not in (None, "", [], {}):
                yield from _tree(child, f"{'  ' * depth}{key}", depth + 1)


def _value(value: Any, separator: str = ", ") -> str:
    items = value if isinstance(value, list) else [value]
    return separator.join(f"{each:.4g}" if isinstance(each, float) else str(each) for each in items)


def _table(rows: list[list[str]], header_rows: int = 0) -> Iterator[str]:
    """Columns that are empty below the header are left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[header_rows:])]
    widths = [min(40, max(map(len, column))) for column in columns]
    for row in zip(*columns, strict=True):
        yield printable("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def printable(text: str) -> str:
    """Without an FMU's control characters, which a terminal would obey."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
