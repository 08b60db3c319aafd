from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cosim.errors import InputError
from pysurr.cli.terminal import assignments, progress_display, value_range

_PORTS, _SAMPLING, _SEARCH = "Ports", "Sampling", "Search"


def _ranges(option: str, items: list[str] | None) -> dict[str, tuple[float, float] | None]:
    parts = [item.partition("=") for item in items or []]
    return {name.strip(): value_range(option, name, text) if equals else None for name, equals, text in parts}


def command(
    source: Annotated[list[Path], Argument(help="An FMU, CSV or Parquet logs, or a TOML recipe.", show_default=False)],
    output: Annotated[
        Path | None, Option("-o", help="The surrogate FMU to write (required). Its report goes beside it.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input", metavar="NAME[=LO:HI]", rich_help_panel=_PORTS, help="An input and its range (all real ones)."
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None,
        Option(
            "--output",
            metavar="NAME[=LO:HI]",
            rich_help_panel=_PORTS,
            help="An output (all real ones), and limits that the runs are to stay within.",
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None,
        Option("--parameter", metavar="NAME=LO:HI", rich_help_panel=_PORTS, help="A parameter that stays settable."),
    ] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", rich_help_panel=_PORTS, help="A fixed value.")
    ] = None,
    step: Annotated[float | None, Option(rich_help_panel=_SAMPLING, help="Seconds between samples (probed).")] = None,
    duration: Annotated[float | None, Option(rich_help_panel=_SAMPLING, help="Seconds in one run (probed).")] = None,
    seed: Annotated[int | None, Option(rich_help_panel=_SAMPLING, help="Of all random numbers (0).")] = None,
    family: Annotated[
        str | None,
        Option(
            rich_help_panel=_SEARCH,
            help="linear, polynomial, neural (by default all three in turn), narx, hydraulic or affine.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(metavar="PERCENT", rich_help_panel=_SEARCH, help="Stop at a small surrogate safely within this NRMSE."),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="SECONDS", rich_help_panel=_SEARCH, help="Time for the whole fit (300).")
    ] = None,
    mechanism: Annotated[
        Path | None, Option(metavar="X.fmu", help="For a hydraulic actuator: the machine that sizes its rig.")
    ] = None,
    format: Annotated[str | None, Option(help="native (the default) or pythonfmu.")] = None,
) -> None:
    """Make a fast surrogate FMU of an FMU or of measured logs, and report how good it is."""
    from pysurr.fitting.fit import fit

    if output is None:
        raise InputError("Name the surrogate with -o FAST.fmu. In this command, --output names a variable.")
    ranges = assignments("--parameter", parameters)
    with progress_display() as progress:
        result = fit(
            source,
            inputs=_ranges("--input", inputs),
            outputs=_ranges("--output", outputs),
            parameters={name: value_range("--parameter", name, text) for name, text in ranges.items()},
            values=assignments("--set", values),
            step=step,
            duration=duration,
            family=family,
            tolerance=tolerance,
            budget=budget,
            format=format,
            seed=seed,
            rig={"mechanism": mechanism} if mechanism else None,
            output=output,
            progress=progress,
        )
    print(f"{result}\nWrote {result.fmu} and {result.report}.")
    if not result.passed:
        raise Exit(1)
