from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from pysurr.cli.terminal import assignments, progress_display, value_range


def command(
    source: Annotated[Path, Argument(help="A log of the FMU's inputs and outputs.", show_default=False)],
    model: Annotated[Path, Option(help="The FMU to calibrate.", show_default=False)],
    parameters: Annotated[
        list[str], Option("--parameter", metavar="NAME=LO:HI", help="A parameter to fit.", show_default=False)
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="The values: a .toml file.")] = None,
    more_parameters: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter or start value.")
    ] = None,
    interpolation: Annotated[str, Option(help="Of the inputs between rows: linear, hold, smooth or auto.")] = "auto",
    report: Annotated[Path | None, Option(help="The HTML report; by default beside the values.")] = None,
    seed: Annotated[int, Option(min=0, help="Of all random numbers.")] = 0,
) -> None:
    """Fit an FMU's parameters to a log in which the inputs are known."""
    from pysurr.inverse.calibrate import calibrate

    ranges = assignments("--parameter", parameters + (more_parameters or []))
    with progress_display() as progress:
        calibration = calibrate(
            source,
            model=model,
            parameters={name: value_range("--parameter", name, text) for name, text in ranges.items()},
            values=assignments("--set", values),
            interpolation=cast(Any, interpolation),
            output=output,
            report=report,
            seed=seed,
            progress=progress,
        )
    print(calibration)
