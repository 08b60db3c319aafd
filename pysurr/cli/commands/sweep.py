from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cosim.errors import InputError, RunError
from pysurr.cli.terminal import assignments, progress_display, reporting_interrupt, start_workers, value_range

_FAILURES_SHOWN = 5


def command(
    source: Annotated[Path, Argument(help="An FMU, a TOML scenario or an SSP system.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the runs and summary.csv.")],
    grid: Annotated[list[str] | None, Option(metavar="NAME=A,B,C|LO:HI:COUNT", help="Values to combine.")] = None,
    parameter: Annotated[list[str] | None, Option(metavar="NAME=LO:HI", help="A range to draw from.")] = None,
    samples: Annotated[int | None, Option(help="How many points to draw from the ranges.")] = None,
    seed: Annotated[int, Option(help="Seed of the random points.")] = 0,
    input: Annotated[Path | None, Option(help="A table of input signals.")] = None,
    stop: Annotated[float | None, Option(help="Stop time in seconds.")] = None,
    step: Annotated[float | None, Option(help="Communication step in seconds.")] = None,
    interval: Annotated[float | None, Option(help="Time between recorded rows.")] = None,
    values: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="A value for all runs.")] = None,
    record: Annotated[
        list[str] | None, Option(metavar="NAME", help="A variable to record; outputs by default.")
    ] = None,
    workers: Annotated[int | None, Option(help="Runs at a time; one per core by default.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
) -> None:
    """Run a scenario over a grid or random points of parameters. Run it again to resume."""
    from cosim.process import usable_cores

    if not cluster:
        start_workers(min(workers or usable_cores(), usable_cores()))
    from cosim.master.sweep import sweep

    with progress_display() as progress, reporting_interrupt():
        result = sweep(
            source,
            output=output,
            grid={name: _levels(name, text) for name, text in assignments("--grid", grid).items()},
            parameters={
                name: value_range("--parameter", name, text)
                for name, text in assignments("--parameter", parameter).items()
            },
            samples=samples,
            seed=seed,
            input=input,
            values=assignments("--set", values),
            workers=workers,
            cluster=cluster,
            progress=progress,
            stop=stop,
            step=step,
            interval=interval,
            record=record or None,
        )
    runs, failed = len(result.summary), result.failed
    reused = f", {result.reused:,} of them from before" if result.reused else ""
    typer.echo(f"{runs - len(failed):,} of {runs:,} runs done{reused}. Summary: {output / 'summary.csv'}")
    if len(failed):
        shown = failed.head(_FAILURES_SHOWN).select("run", "error").iter_rows()
        lines = [f"  run {run}: {error.splitlines()[0]}" for run, error in shown]
        raise RunError("\n".join([f"{len(failed):,} of the runs failed. The summary has each message.", *lines]))


def _levels(name: str, text: str) -> list[float] | list[str]:
    from cosim.master.sweep import MAX_RUNS

    if ":" not in text or "," in text:
        return [level.strip() for level in text.split(",") if level.strip()]
    bounds, _, count = text.rpartition(":")
    if bounds.count(":") != 1 or not count.isdecimal() or not 2 <= int(count) <= MAX_RUNS:
        raise InputError(f"--grid {name}={text} needs the form LO:HI:COUNT, with a COUNT from 2 to {MAX_RUNS:,}.")
    (low, high), steps = value_range("--grid", name, bounds), int(count) - 1
    # Rounded so that 0:1:11 holds 0.3, not 0.30000000000000004.
    return [float(f"{(low * (steps - index) + high * index) / steps:.15g}") for index in range(steps + 1)]
