"""What the commands share: progress display, workers and NAME=VALUE options."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cosim.errors import InputError
from cosim.progress import Progress

REDRAW_SECONDS = 0.15


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere one line per activity, so that logs stay short."""
    if not sys.stderr.isatty():
        announced: set[str] = set()

        def announce(activity: str, fraction: float | None) -> None:
            if activity not in announced:
                announced.add(activity)
                print(activity, file=sys.stderr, flush=True)

        yield announce
        return

    bar = _Bar()
    try:
        yield bar.show
    finally:
        bar.close()


class _Bar:
    """It appears a moment after the first activity, so that a quick job neither flickers nor waits for Rich to load."""

    def __init__(self) -> None:
        self._latest: tuple[str, float | None] = "", None
        self._closed = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def show(self, activity: str, fraction: float | None) -> None:
        if fraction is not None or activity != self._latest[0]:
            self._latest = activity, fraction
        if self._painter.ident is None:
            with suppress(RuntimeError):  # another thread was first
                self._painter.start()

    def close(self) -> None:
        self._closed.set()
        if self._painter.is_alive():
            self._painter.join()

    def _paint(self) -> None:
        if self._closed.wait(REDRAW_SECONDS):
            return
        from rich import progress
        from rich.console import Console

        label = progress.TextColumn("{task.description}", markup=False)
        columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
            while not self._closed.is_set():
                activity, fraction = self._latest
                if not bar.tasks or bar.tasks[0].description != activity:
                    for task in bar.task_ids:
                        bar.remove_task(task)
                    bar.add_task(activity, total=None)
                if fraction is not None:
                    bar.update(bar.task_ids[0], total=1.0, completed=fraction)
                bar.refresh()
                self._closed.wait(REDRAW_SECONDS)


def start_workers(count: int) -> None:
    """For a command that does little but run FMUs. It must come first, while the program has no threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or importing NumPy starts some
    from cosim.master import supervisor

    supervisor.start_workers(count)


@contextmanager
def reporting_interrupt() -> Iterator[None]:
    """Print what an interrupted job says it has kept."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        raise


def assignments(option: str, items: list[str] | None) -> dict[str, str]:
    """Repeated `NAME=VALUE` options as a mapping. Values stay text until the variable's type is known."""
    pairs = [item.partition("=") for item in items or []]
    for name, equals, _ in pairs:
        if not equals or not name.strip():
            raise InputError(f"{option} '{name}' needs the form NAME=VALUE.")
    return {name.strip(): value for name, _, value in pairs}


def value_range(option: str, name: str, text: str) -> tuple[float, float]:
    """The `LO:HI` part of an option such as `--input f=-10:10`."""
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"{option} {name}={text} needs a range of the form LO:HI, such as {name}=-10:10.") from None
    return low, high
