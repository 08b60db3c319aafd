"""The side of a run that stays in the caller's process: it collects the rows and watches the worker."""

import contextlib
import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from cosim.errors import InputError, RunError
from cosim.fmu.values import Texts
from cosim.hil.devices import is_moving, stop_for_dead_worker
from cosim.master.board import ACTIVITY_FILE, BOARD_FILE, TEXTS_FILE, Board
from cosim.master.layout import Layout
from cosim.master.timing import Logbook, Timing, new_shared_file
from cosim.process import GRACE_SECONDS, Process, ProcessDied
from cosim.progress import Progress
from cosim.signals.statistics import Statistics
from cosim.signals.table import Table
from cosim.system.system import System

POLL_SECONDS = 0.01
PACED_POLL_SECONDS, PACED_DELIVERY_SECONDS = 0.2, 2.0
"""Each look takes a core from the loop or the rig, and collecting rows takes it for longer than a step may have."""
STALL_SECONDS = 1.0
"""While a rig is moving, a run that stands still for this long, beyond its own waits, counts as hung."""

_idle: list["Supervisor"] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class Supervisor:
    """Owns one worker process, which later runs reuse."""

    def __init__(self, fork: bool = False) -> None:
        self._process = Process("cosim.master.worker:Worker", fork=fork)
        self._board = Board.create(self._process.scratch / BOARD_FILE)
        self._activities = self._process.scratch / ACTIVITY_FILE
        self._activities.touch()
        self._activities_read = 0
        self._calls = ThreadPoolExecutor(1)
        self._reusable = True
        self._logbook: Logbook | None = None
        self.eager = False
        """Whether someone is watching the rows of a real-time run as they come."""

    @staticmethod
    @contextlib.contextmanager
    def hired() -> Iterator["Supervisor"]:
        supervisor = _idle_supervisor() or Supervisor()
        try:
            yield supervisor
        finally:
            if supervisor._reusable:
                _idle.append(supervisor)
            else:
                supervisor._process.close()
                supervisor._calls.shutdown(wait=False)

    def plan(self, system: System, progress: Progress) -> Layout:
        self._activity()
        self._board.clear()
        self._process.log.clear()
        self._stops = ""
        self._reusable = False
        try:
            call = self._calls.submit(self._process.call, "plan", system, Path.cwd())
            while not wait([call], POLL_SECONDS).done:  # an endless wait would not notice Ctrl-C
                if activity := self._activity():
                    progress(activity, None)
            self._layout: Layout = call.result()
            if self._layout.paced or self._layout.rigs:
                self._open_logbook(system)
        except InputError:
            self._reusable = True
            raise
        except ProcessDied as death:
            raise self._failure(f"The worker process {death}.") from None
        self._reusable = True
        self._texts = Texts()
        self._texts_read = 0
        return self._layout

    def _activity(self) -> str:
        """What the worker has begun since the last look, if anything."""
        if self._activities.stat().st_size == self._activities_read:
            return ""
        lines = self._activities.read_bytes()
        self._activities_read = len(lines)
        return lines.splitlines()[-1].decode(errors="replace")

    def _open_logbook(self, system: System) -> None:
        if self._logbook:
            self._logbook.clear()
            return
        path = new_shared_file(self._process.scratch)
        try:
            self._board, self._logbook = Board(path), Logbook(path)
            self._process.call("move_board", path)
        finally:
            with contextlib.suppress(PermissionError):  # Windows keeps a mapped file, here until the worker ends
                path.unlink()
        self._process.call("plan", system, Path.cwd())

    def timing(self) -> Timing | None:
        """So far, if the run is in real time."""
        return self._logbook.timing() if self._logbook and self._layout.paced else None

    def _moving_rigs(self) -> list[tuple[dict[str, Any], memoryview]]:
        rigs = zip(self._layout.rigs, self._logbook.journals if self._logbook else (), strict=False)
        return [(config, journal) for config, journal in rigs if is_moving(journal)]

    def is_short(self, system: System) -> bool:
        """Whether all rows of what was planned will fit on the board. Under step control their number is not known."""
        return not system.settings.tolerance and self._layout.rows < self._board.capacity(self._layout.width) // 2

    def run(
        self, deliver: Callable[[Table], None], timeout: float, progress: Progress, store: Path | None = None
    ) -> Statistics | None:
        """Run what was planned. However it ends, all rows that the worker wrote are delivered first.

        A short run may name a file to `store` them in instead. The worker then does that, and sums them up, unless the
        run fails. So the one process that watches a batch does not hold up all its workers.
        """
        self._reusable = False
        with _deferred_interrupt(self._board, bool(self._layout.rigs)) as interrupted:
            call = self._calls.submit(self._process.call, "run", store)
            hung = 0.0
            try:
                hung = self._watch(call, None if store else deliver, timeout, progress, interrupted)
            finally:
                self._board.header.stop = True
                if not wait([call], 0 if hung else GRACE_SECONDS).done or self._moving_rigs():
                    self._process.kill()
                self._stops = "".join(f"\n{stop_for_dead_worker(*rig)}" for rig in self._moving_rigs())
                if "by hand" in self._stops and interrupted.is_set():
                    logging.getLogger("cosim").error(self._stops.strip())
                self._deliver(deliver)
        for notice in call.result().notices if call.done() and not call.exception() else ():
            logging.getLogger("cosim").warning(notice)
        if interrupted.is_set():
            raise KeyboardInterrupt
        if hung:
            raise self._failure(
                f"{self._culprit()} hung: no progress for {hung:g} s at {self._when()}. "
                f"If it is only slow, raise the timeout{' of the adapter' * bool(self._stops)}."
            )
        try:
            _, self._reusable, summed = call.result()
        except ProcessDied as death:
            raise self._failure(f"{self._culprit()} {death} at {self._when()}.") from None
        except RunError as error:
            raise self._failure(str(error)) from None
        return summed

    def _watch(
        self,
        call: Future[Any],
        deliver: Callable[[Table], None] | None,
        timeout: float,
        progress: Progress,
        interrupted: threading.Event,
    ) -> float:
        """Returns the seconds without progress if the worker hangs, or else 0."""
        board, layout = self._board, self._layout
        span = (layout.stop or 0) - layout.start
        place, since, busy, delivered, preparing = None, 0.0, False, 0.0, ""
        poll = PACED_POLL_SECONDS if layout.paced else POLL_SECONDS
        stall = STALL_SECONDS + layout.longest_wait + sum(config["timeout"] for config in layout.rigs)
        while not wait([call], 0 if busy else poll).done and not interrupted.is_set():
            waiting = board.header.rows_written - board.header.rows_taken
            busy = deliver is not None and waiting > board.capacity(layout.width) // 8
            if busy or self.eager or not layout.paced or time.monotonic() - delivered > PACED_DELIVERY_SECONDS:
                if deliver:
                    self._deliver(deliver)
                if not board.header.rows_written and (preparing := self._activity() or preparing):
                    progress(preparing, None)
                else:
                    progress("Running", (board.header.time - layout.start) / span if span else None)
                delivered = time.monotonic()
            now = board.header.time, board.lanes.tobytes()
            moving = self._moving_rigs()
            limit = stall if moving else timeout
            if now != place or not (moving or board.lanes.any()):
                place, since = now, time.monotonic()
            elif time.monotonic() - since > limit:
                return limit
        return 0.0

    def _deliver(self, deliver: Callable[[Table], None]) -> None:
        if self._board.header.rows_written == self._board.header.rows_taken:
            return
        cells = self._board.take(self._layout.width)
        if any(variable.type == "String" for variable in self._layout.columns.values()):
            with (self._process.scratch / TEXTS_FILE).open("rb") as file:
                file.seek(self._texts_read)
                for line in file:
                    if line.endswith(b"\n"):
                        self._texts.number(json.loads(line))
                        self._texts_read += len(line)
        deliver(self._layout.table(cells, self._texts))

    def _when(self) -> str:
        return f"t = {self._board.header.time:.9g} s"

    def _culprit(self) -> str:
        labels = [f"'{self._layout.labels[number - 1]}'" for number in self._board.lanes if number]
        return " or ".join(labels) or "The worker process"

    def _failure(self, message: str) -> RunError:
        self._process.kill()
        message += self._stops
        log = "".join(f"\n  {line}" for line in list(self._process.log))
        return RunError(f"{message}\nLast log lines:{log}" if log else message)


def start_workers(count: int) -> None:
    """For a program that has just started and will soon run FMUs: its workers can then be copies of it."""
    _idle.extend([Supervisor(fork=True) for _ in range(count)])


def _idle_supervisor() -> Supervisor | None:
    with contextlib.suppress(IndexError):
        while True:
            if (supervisor := _idle.pop())._process.alive:
                return supervisor
    return None


@contextlib.contextmanager
def _deferred_interrupt(board: Board, moves_hardware: bool) -> Iterator[threading.Event]:
    """Turn Ctrl-C and a request to terminate into a flag, so that no write is cut in half."""
    interrupted = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    # Hardware must not go on moving behind a closed terminal or a suspended program.
    further = [getattr(signal, name, None) for name in ("SIGHUP", "SIGQUIT", "SIGTSTP") if moves_hardware]
    wanted = [
        signal.SIGINT,
        signal.SIGTERM,
        *(each for each in further if each and signal.getsignal(each) != signal.SIG_IGN),
    ]
    numbers = [each for each in wanted if in_main and signal.getsignal(each) is not None]

    def interrupt(*_: object) -> None:
        board.header.stop = True  # at once, since the watcher may be held up by the disk or a callback
        interrupted.set()

    previous = [signal.signal(number, interrupt) for number in numbers]
    try:
        yield interrupted
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
