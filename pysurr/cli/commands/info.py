from pathlib import Path
from typing import Annotated

import typer


def command(
    source: Annotated[Path, typer.Argument(metavar="X.fmu", help="Any FMU. None of its code is run.")],
    all: Annotated[bool, typer.Option("--all", help="List every variable, local ones too.")] = False,
) -> None:
    """Show an FMU's ports and platforms, and a surrogate's scores."""
    from pysurr.conformance.info import info

    print(info(source).text(everything=all))
