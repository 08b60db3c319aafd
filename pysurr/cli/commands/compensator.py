from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pysurr.cli.terminal import progress_display


def command(
    output: Annotated[Path, Option("--output", "-o", help="The FMU to write.", show_default=False)],
    step: Annotated[float, Option(help="The test's step in seconds.", show_default=False)],
    method: Annotated[str, Argument(help="adaptive, polynomial or inverse.")] = "adaptive",
    delay: Annotated[float | None, Option(help="The actuator's, in seconds; for adaptive, a first guess.")] = None,
    order: Annotated[int, Option(help="The polynomial's degree.")] = 3,
    cutoff: Annotated[float, Option(help="Adaptive: the highest frequency to fit, in Hz.")] = 20.0,
    memory: Annotated[float, Option(help="Adaptive: the seconds of motion to fit.")] = 2.0,
    unit: Annotated[str, Option(help="Of the target and the command.")] = "m",
    format: Annotated[str, Option(help="native, pythonfmu or modelica.")] = "native",
    fmi: Annotated[int, Option(help="2 or 3.")] = 2,
    platforms: Annotated[list[str] | None, Option("--platform", help="As for export; all by default.")] = None,
) -> None:
    """Build an FMU that makes up for an actuator's delay."""
    from pysurr.hil.compensator import compensator

    with progress_display() as progress:
        compensator(
            method,
            step=step,
            output=output,
            delay=delay,
            order=order,
            cutoff=cutoff,
            memory=memory,
            unit=unit,
            format=format,
            fmi=fmi,
            platforms=platforms,
            progress=progress,
        )
    print(f"Wrote {output}.")
