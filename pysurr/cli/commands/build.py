from pathlib import Path
from typing import Annotated

import typer

from cosim.errors import InputError
from pysurr.cli.terminal import assignments, progress_display
from pysurr.modelica.reference import CLASSES


def command(
    source: Annotated[
        str | None, typer.Argument(help=f"A .mo file, a package's folder, or one of: {', '.join(CLASSES)}.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="CLASS", help="The class, where there are several.")] = None,
    library: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A library that the model uses, or a folder of them.")
    ] = None,
    values: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter, even a structural one.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Build every reference model.")] = False,
    output: Annotated[
        Path | None, typer.Option("-o", help="The FMU to write (NAME.fmu), or its folder (fmus with --all).")
    ] = None,
) -> None:
    """Export a Modelica model as an FMU."""
    from pysurr.modelica.build import build, build_all

    if everything and (source or model or library or values):
        raise InputError("--all builds the reference models as they are, and takes only -o.")
    with progress_display() as progress:
        if everything:
            written = build_all(output or "fmus", progress=progress)
        elif source is None:
            raise InputError(f"Give a .mo file, a package's folder, --all, or one of: {', '.join(CLASSES)}.")
        else:
            changes, place = assignments("--set", values), output or Path()
            written = [
                build(source, model=model, library=library or (), values=changes, output=place, progress=progress)
            ]
    for path in written:
        print(f"Wrote {path}")
