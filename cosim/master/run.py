"""Runs an FMU, a scenario or a system from start to stop."""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_data_path

from cosim.errors import InputError, RunError
from cosim.files import PathLike, writable
from cosim.fmu.values import Texts
from cosim.master.layout import Layout
from cosim.master.supervisor import Supervisor
from cosim.master.timing import PacedTable, Timing
from cosim.native.language import WORD
from cosim.progress import Progress, silent
from cosim.signals.statistics import Statistics
from cosim.signals.table import Table
from cosim.system.assemble import assemble
from cosim.system.system import System, Value

MAX_TABLE_BYTES = 8 << 30

Live = Callable[[Table, Timing], None]
"""Is shown each batch of new rows of a real-time run, and the timing so far."""


class RunFailed(RunError):
    """An FMU or the coupling failed during a run."""

    table: Table | None = None
    """The rows so far, unless they went to a file."""
    timing: Timing | None = None
    """Of a run in real time."""


def run(
    source: System | PathLike,
    *,
    input: Table | PathLike | None = None,
    start: float | None = None,
    stop: float | None = None,
    step: float | None = None,
    interval: float | None = None,
    values: Mapping[str, Value] | None = None,
    record: Sequence[str] | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    progress: Progress = silent,
    live: Live | None = None,
    **settings: Any,
) -> Table:
    """Run an FMU, a scenario file, an SSP file or a `System` in a worker process, and return the recorded rows.

    With `output`, the rows stream to that CSV or Parquet file in flat memory, and the table returned has only the last.
    `settings` are the other fields of `Settings`, and those of `Component`, which then apply to every FMU.
    A run in real time returns a `PacedTable`, whose `timing` tells how it kept its schedule.
    Raises `InputError` before anything runs, or `RunFailed`; after that or Ctrl-C the file has the rows so far.
    """
    with Supervisor.hired() as supervisor:  # first, so that the worker starts while the files are read
        supervisor.eager = live is not None
        times = {"start": start, "stop": stop, "step": step, "interval": interval}
        system = assemble(source, input, values, record=record, **times, **settings)
        read = [*system.files, *([] if isinstance(source, System) else [source])]
        if plot is not None:
            from cosim.signals.plot import check_plot_path

            check_plot_path(writable(plot, *read))
            if output is not None and writable(output, *read).exists() and not Path(output).is_file():
                raise InputError(f"The plot is drawn from the output, so that must be a file, which {output} is not.")
        try:
            if output is None:
                table = _collect(supervisor, system, progress, live)
            else:
                from cosim.signals.write import check_table_path

                check_table_path(path := writable(output, *read))
                table = _stream(supervisor, system, supervisor.plan(system, progress), path, progress, live)[0]
        except RunFailed as failure:
            failure.timing = supervisor.timing()
            raise
        if timing := supervisor.timing():
            table = PacedTable(table.time, table.columns, table.units, timing=timing)
    if plot is not None:
        from cosim.signals.plot import plot_file, plot_table

        progress("Plotting", None)
        plot_table(table, plot) if output is None else plot_file(output, plot, table.units)
    return table


def _no_rows(layout: Layout) -> Table:
    return layout.table(np.empty((layout.width, 0), "i8"), Texts())


def _shown(deliver: Callable[[Table], None], supervisor: Supervisor, live: Live | None) -> Callable[[Table], None]:
    def deliver_and_show(part: Table) -> None:
        deliver(part)
        if live and (timing := supervisor.timing()):
            live(part, timing)

    return deliver_and_show


def _collect(supervisor: Supervisor, system: System, progress: Progress, live: Live | None) -> Table:
    layout = supervisor.plan(system, progress)
    if layout.rows * layout.width * WORD > MAX_TABLE_BYTES:
        raise InputError(
            f"{layout.rows} rows of {layout.width} columns are more than the {MAX_TABLE_BYTES >> 30} GiB that are kept "
            "in memory. Give an output file, or record less with an interval."
        )
    parts = [_no_rows(layout)]
    try:
        supervisor.run(_shown(parts.append, supervisor, live), system.settings.timeout, progress)
    except BaseException as error:
        table = Table.joined(parts)
        failure = RunFailed(str(error)) if isinstance(error, RunError) else error
        failure.table = table  # type: ignore[attr-defined]
        if layout.rigs and len(table) > 1:
            failure.args = ("\n".join([*filter(None, [str(failure)]), _rescue(table)]),)
        if failure is error:
            raise
        raise failure from None
    return Table.joined(parts)


def _rescue(table: Table) -> str:
    """A test on hardware cannot simply be run again, and an exception that nobody catches takes its rows along."""
    from cosim.signals.write import write_table

    folder = user_data_path("pysurr", appauthor=False) / "rescued"  # not the cache, which may be deleted at any time
    path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.parquet"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        write_table(table, path)
    except (OSError, InputError) as error:
        return f"The rows so far could not be saved: {error}"
    return f"The {len(table)} rows so far are in {path}."


def store(system: System, path: Path, if_failed: Path, progress: Progress) -> Statistics | None:
    """One run of a batch. The rows go to `path` only if it is completed. A short run also gives its statistics."""
    with Supervisor.hired() as supervisor:
        supervisor.eager = False
        layout = supervisor.plan(system, progress)
        if supervisor.is_short(system):
            return _stream(supervisor, system, layout, if_failed, progress, None, path.absolute())[1]
        _stream(supervisor, system, layout, if_failed, progress, None)
    if_failed.replace(path)
    return None


def _stream(
    supervisor: Supervisor,
    system: System,
    layout: Layout,
    output: Path,
    progress: Progress,
    live: Live | None,
    store: Path | None = None,
) -> tuple[Table, Statistics | None]:
    """Returns the last row that went to `output`. `store` is as for `Supervisor.run`."""
    from cosim.signals.write import TableWriter

    last, rows = _no_rows(layout), 0
    with contextlib.ExitStack() as open_file:

        def opened() -> TableWriter:
            new = TableWriter(output, list(layout.columns), layout.units, layout.rows, keep_draft=bool(layout.rigs))
            return open_file.enter_context(new)

        writer = None if store else opened()

        def deliver(part: Table) -> None:
            nonlocal last, rows, writer
            writer = writer or opened()
            writer.append(part)
            last, rows = part, rows + len(part)

        try:
            summed = supervisor.run(_shown(deliver, supervisor, live), system.settings.timeout, progress, store)
        except BaseException as error:
            # An earlier result stays as it was if there is no row, or if writing failed and cut one short.
            if rows and not isinstance(error, OSError):
                open_file.close()
            if not isinstance(error, RunError | KeyboardInterrupt):
                raise
            kept = (
                f"The {rows} rows up to t = {last.time[-1]:.9g} s are in {output}." if rows else "No rows were written."
            )
            raise (RunFailed(f"{error}\n{kept}") if isinstance(error, RunError) else KeyboardInterrupt(kept)) from None
    return Table(last.time[-1:], {name: column[-1:] for name, column in last.columns.items()}, last.units), summed
