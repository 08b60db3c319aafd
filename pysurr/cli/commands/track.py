from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    source: Annotated[Path, Argument(help="The results of a hybrid test.", show_default=False)],
    target: Annotated[str, Option(help="The column with the structure's displacement.", show_default=False)],
    measured: Annotated[str, Option(help="The column with the specimen's.", show_default=False)],
    reference: Annotated[Path | None, Option(help="The results of the whole structure, for J4 to J9.")] = None,
    responses: Annotated[list[str] | None, Option("--response", help="Up to two further columns.")] = None,
) -> None:
    """Score how well a rig followed its target: the criteria J1 to J9."""
    from pysurr.hil.tracking import MEANINGS, track

    scores = track(source, target=target, measured=measured, reference=reference, responses=responses or ())
    for name, score in scores.items():
        print(f"{name} {score:8.3f}  {MEANINGS[name]}")
