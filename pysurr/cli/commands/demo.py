from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pysurr.cli.terminal import progress_display
from pysurr.studies.demo import demo, study_names


def command(
    study: Annotated[str, Argument(help=f"One of: {', '.join(study_names())}.")] = "beam",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The folder for its files (STUDY_demo).")
    ] = None,
    input: Annotated[Path | None, Option(help="For hil: a table with a ground acceleration, in m/s2.")] = None,
    seed: Annotated[int, Option(min=0, help="Of all random numbers.")] = 0,
) -> None:
    """Reproduce a published study, from its Modelica models to a report."""
    with progress_display() as progress:
        outcome = demo(study, input=input, output=output, seed=seed, progress=progress)
    print(outcome)
    if not outcome.passed:
        raise Exit(1)
