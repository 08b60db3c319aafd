from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pysurr.cli.terminal import assignments, progress_display, reporting_interrupt, start_workers


def command(
    source: Annotated[Path, Argument(help="The results of a hybrid test.", show_default=False)],
    scenario: Annotated[Path, Option(help="The scenario of that test.", show_default=False)],
    model: Annotated[Path, Option(help="The structure's full FMU.", show_default=False)],
    output: Annotated[Path, Option("--output", "-o", help="A .csv or .parquet file.", show_default=False)],
    input: Annotated[Path | None, Option(help="The input table that the test was given.")] = None,
    values: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="As in the test.")] = None,
    instance: Annotated[str | None, Option(help="The FMU that it replaces, if that is not clear.")] = None,
    record: Annotated[list[str] | None, Option(metavar="NAME", help="What to record; * is a wildcard.")] = None,
) -> None:
    """Run a test's recorded forces through the full model. Nothing is sent to the rig."""
    start_workers(1)
    from pysurr.hil.replay import replay

    with progress_display() as progress, reporting_interrupt():
        table = replay(
            source,
            scenario=scenario,
            model=model,
            input=input,
            values=assignments("--set", values),
            instance=instance,
            record=record,
            output=output,
            progress=progress,
        )
    print(f"Wrote {output}: {len(table.names)} variables up to t = {table.time[-1]:g} s.")
