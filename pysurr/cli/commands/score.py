from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    source: Annotated[Path, Argument(help="A surrogate FMU.", show_default=False)],
    log: Annotated[
        Path, Argument(help="A table with a column for each of its inputs and outputs.", show_default=False)
    ],
    rows: Annotated[int, Option(help="The first rows, from which the start is estimated.")] = 50,
) -> None:
    """Estimate a surrogate's start from a new log, and score it on the rest of that log."""
    from pysurr.fitting.start import score

    print(score(source, log, rows=rows))
