from pathlib import Path
from typing import Annotated

import typer

from pysurr.cli.terminal import assignments, progress_display, value_range

_COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "skip": None}


def command(
    source: Annotated[Path, typer.Argument(metavar="X.fmu", help="Any FMU. Its code is run.")],
    against: Annotated[
        Path | None, typer.Option(metavar="REFERENCE.fmu", help="Also compare ports and responses with this FMU.")
    ] = None,
    input: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LO:HI", help="The range to move an input in.")
    ] = None,
    set: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A parameter for --against.")] = None,
    step: Annotated[float | None, typer.Option(metavar="H", help="By default the FMU's own step.")] = None,
    tolerance: Annotated[float, typer.Option(metavar="PERCENT", help="The NRMSE that --against allows.")] = 1.0,
    skip: Annotated[list[str] | None, typer.Option(metavar="PROBE", help="A probe to leave out.")] = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For each probe.")] = 60.0,
    seed: Annotated[int, typer.Option(help="For the inputs.")] = 0,
    output: Annotated[Path | None, typer.Option("-o", "--json", metavar="OUT.json", help="Also write JSON.")] = None,
) -> None:
    """Probe an FMU for faults that give wrong answers. Exits with 1 if a probe fails."""
    from pysurr.conformance.check import check

    ranges = {name: value_range("--input", name, text) for name, text in assignments("--input", input).items()}
    with progress_display() as progress:
        report = check(
            source,
            against=against,
            inputs=ranges,
            values=assignments("--set", set),
            step=step,
            tolerance=tolerance,
            skip=skip or (),
            time_limit=time_limit,
            seed=seed,
            output=output,
            progress=progress,
        )
    typer.echo(report.text(lambda status: typer.style(status.upper(), fg=_COLOURS[status])))
    raise typer.Exit(0 if report.passed else 1)
