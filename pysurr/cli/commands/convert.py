from pathlib import Path
from typing import Annotated

import typer


def command(
    source: Annotated[Path, typer.Argument(help="A TOML scenario, an SSP system or an FMU.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .ssp or .toml file to write.")],
) -> None:
    """Save a scenario as an SSP archive, or an SSP system as a scenario."""
    from cosim.system.load import convert

    typer.echo(f"Wrote {convert(source, output=output)}")
