from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pysurr.cli.terminal import assignments, progress_display

_NETWORKS = "The networks"


def command(
    source: Annotated[Path, Argument(help="A log of the FMU's outputs, and any known inputs.", show_default=False)],
    model: Annotated[Path, Option(help="The FMU that describes the system.", show_default=False)],
    unknown: Annotated[list[str], Option(metavar="NAME", help="An input to recover.", show_default=False)],
    output: Annotated[Path, Option("--output", "-o", help="The force: a .csv or .parquet file.", show_default=False)],
    more_unknown: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter or start value.")
    ] = None,
    method: Annotated[str, Option(help="smoother, pinn or pinn-paper.")] = "smoother",
    start_state: Annotated[str, Option(help="model (the FMU's own), free, or auto.")] = "auto",
    report: Annotated[Path | None, Option(help="The HTML report; by default beside the force.")] = None,
    sensor: Annotated[Path | None, Option(help="Also write a virtual force sensor to this FMU.")] = None,
    epochs: Annotated[int | None, Option(rich_help_panel=_NETWORKS, help="Passes through the log.")] = None,
    physics_weight: Annotated[float, Option(rich_help_panel=_NETWORKS, help="Of the physics loss.")] = 0.1,
    seed: Annotated[int, Option(min=0, help="Of all random numbers.")] = 0,
) -> None:
    """Find the force that caused a measured response."""
    from pysurr.inverse.recover import recover

    choices: dict[str, Any] = {"method": method, "start_state": start_state}
    with progress_display() as progress:
        recovery = recover(
            source,
            model=model,
            unknown=unknown + (more_unknown or []),
            values=assignments("--set", values),
            output=output,
            report=report,
            sensor=sensor,
            epochs=epochs,
            physics_weight=physics_weight,
            seed=seed,
            progress=progress,
            **choices,
        )
    print(recovery)
