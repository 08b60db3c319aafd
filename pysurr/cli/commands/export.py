from pathlib import Path
from typing import Annotated

import typer

from pysurr.cli.terminal import progress_display


def command(
    source: Annotated[Path, typer.Argument(metavar="FAST.fmu", help="A surrogate FMU made by pysurr.")],
    output: Annotated[Path, typer.Option("-o", metavar="OUT", help="The .fmu or .mo file to write.")],
    format: Annotated[str, typer.Option(metavar="NAME", help="native, pythonfmu or modelica.")] = "native",
    fmi: Annotated[int, typer.Option(metavar="2|3", help="The FMI version of a native FMU.")] = 2,
    platform: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="all (default), host, linux, windows, macos, none, or e.g. aarch64-linux."),
    ] = None,
) -> None:
    """Write a surrogate for other platforms, FMI versions or tools."""
    from pysurr.exporters.export import export

    with progress_display() as progress:
        path = export(source, output, format=format, fmi=fmi, platforms=platform, progress=progress)
    print(f"Wrote {path}")
