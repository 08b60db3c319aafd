from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from cosim.fmu.description import Variable

_MOST_PARAMETERS = 30
_DEEPEST = 6


def command(
    source: Annotated[Path, typer.Argument(metavar="X.fmu", help="Any FMU. None of its code is run.")],
    all: Annotated[bool, typer.Option("--all", help="List every variable, local ones too.")] = False,
) -> None:
    """Show an FMU's ports and platforms, and a surrogate's scores."""
    from pysurr.conformance.info import info

    found = info(source)
    description, surrogate = found.description, found.surrogate or {}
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
        "Platforms": ", ".join([*found.platforms, *["C sources"] * description.has_sources]) or "none",
        "Experiment": ", ".join(f"{key} {value:g}" for key, value in experiment.items()),
        "States": str(len(description.states) or ""),
        "Surrogate": f"{surrogate.get('family')}, {kind} {_value(surrogate.get('step'))} s" if surrogate else "",
        "Report": "documentation/index.html in the FMU" if found.has_report else "",
    }
    _print_table([[label, text] for label, text in facts.items() if text])

    envelope = surrogate.get("envelope")
    groups = {"Inputs": ["input"], "Outputs": ["output"], "Parameters": ["structuralParameter", "parameter"]}
    for title, causalities in (groups | ({"Others": ["calculatedParameter", "local"]} if all else {})).items():
        variables = description.with_causality(*causalities)
        shown = variables if all or title != "Parameters" else variables[:_MOST_PARAMETERS]
        if variables:
            header = [title, "type", "unit", "start", "range", "trained on", "feed-through from", "description"]
            print()
            _print_table([header, *(_row(each, envelope if isinstance(envelope, dict) else {}) for each in shown)], 1)
        if len(shown) < len(variables):
            print(f"  ... and {len(variables) - len(shown)} more; --all lists them")
    for section in ("scores", "provenance"):
        if surrogate.get(section):
            print(f"\n{section.title()}")
            _print_table(list(_tree(surrogate[section], "", 1)))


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


def _print_table(rows: list[list[str]], header_rows: int = 0) -> None:
    """Columns that are empty below the header are left out, and so are an FMU's control characters."""
    columns = [column for column in zip(*rows, strict=True) if any(column[header_rows:])]
    widths = [min(40, max(map(len, column))) for column in columns]
    for row in zip(*columns, strict=True):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        print(line if line.isprintable() else "".join(each if each.isprintable() else " " for each in line))
