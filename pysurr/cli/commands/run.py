import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cosim.errors import InputError
from pysurr.cli.terminal import assignments, reporting_interrupt, start_workers

_TIMES, _COUPLING, _FMUS, _REAL_TIME = "Times (s)", "Coupling", "FMUs", "Real time"


def command(
    source: Annotated[Path, Argument(help="An FMU, a TOML scenario or an SSP file.", show_default=False)],
    output: Annotated[Path | None, Option("--output", "-o", help="The results: a .csv or .parquet file.")] = None,
    input: Annotated[Path | None, Option(help="A CSV or Parquet table whose columns drive inputs.")] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter or start value.")
    ] = None,
    record: Annotated[list[str] | None, Option(metavar="NAME", help="What to record; * is a wildcard.")] = None,
    plot: Annotated[Path | None, Option(help="Also draw the results: .png, .svg or .pdf.")] = None,
    log: Annotated[bool, Option("--log", help="Show all that the FMUs print and log.")] = False,
    start: Annotated[float | None, Option(rich_help_panel=_TIMES, help="Start time.")] = None,
    stop: Annotated[float | None, Option(rich_help_panel=_TIMES, help="Stop time.")] = None,
    step: Annotated[float | None, Option(rich_help_panel=_TIMES, help="Communication step.")] = None,
    interval: Annotated[float | None, Option(rich_help_panel=_TIMES, help="Time between recorded rows.")] = None,
    scheme: Annotated[str | None, Option(rich_help_panel=_COUPLING, help="jacobi or gauss-seidel.")] = None,
    extrapolation: Annotated[str | None, Option(rich_help_panel=_COUPLING, help="hold or linear.")] = None,
    tolerance: Annotated[
        float | None, Option(rich_help_panel=_COUPLING, help="Control the step to this relative coupling error.")
    ] = None,
    mode: Annotated[str | None, Option(rich_help_panel=_FMUS, help="co-simulation or model-exchange.")] = None,
    solver: Annotated[str | None, Option(rich_help_panel=_FMUS, help="cvode, radau, euler or rk4.")] = None,
    solver_step: Annotated[float | None, Option(rich_help_panel=_FMUS, help="The solver's longest step.")] = None,
    solver_tolerance: Annotated[float | None, Option(rich_help_panel=_FMUS, help="Its relative tolerance.")] = None,
    isolated: Annotated[bool, Option("--isolated", rich_help_panel=_FMUS, help="A process for each FMU.")] = False,
    timeout: Annotated[
        float | None, Option(rich_help_panel=_FMUS, help="Seconds without progress that count as a hang (60).")
    ] = None,
    realtime: Annotated[
        bool | None,
        Option(rich_help_panel=_REAL_TIME, help="Follow the wall clock; the default if there is an adapter FMU."),
    ] = None,
    speed: Annotated[float | None, Option(rich_help_panel=_REAL_TIME, help="Simulated seconds per second (1).")] = None,
    max_overruns: Annotated[
        int | None, Option(rich_help_panel=_REAL_TIME, help="Stop after more missed deadlines; else catch up.")
    ] = None,
) -> None:
    """Run an FMU or a system of FMUs, and write the results."""
    if output is None and plot is None:
        raise InputError("Name a file for the results with -o, such as -o results.csv, or a picture with --plot.")
    start_workers(1)
    from cosim.master.run import run
    from pysurr.cli.live import run_display

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cosim").setLevel(logging.INFO if log else logging.WARNING)
    with reporting_interrupt(), run_display() as display:
        table = run(
            source,
            input=input,
            start=start,
            stop=stop,
            step=step,
            interval=interval,
            values=assignments("--set", values),
            record=record or None,
            output=output,
            plot=plot,
            progress=display.progress,
            live=display.show,
            scheme=scheme,
            extrapolation=extrapolation,
            tolerance=tolerance,
            mode=mode,
            solver=solver,
            solver_step=solver_step,
            solver_tolerance=solver_tolerance,
            isolated=isolated or None,
            timeout=timeout,
            realtime=realtime,
            speed=speed,
            max_overruns=max_overruns,
        )
    written = " and ".join(str(path) for path in (output, plot) if path)
    print(
        f"Wrote {written}: {len(table.names)} variable{'s' * (len(table.names) != 1)} up to t = {table.time[-1]:g} s."
    )
