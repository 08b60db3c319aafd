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
from cosim.master.board import BOARD_FILE, TEXTS_FILE, Board
from cosim.master.layout import Layout
from cosim.process import GRACE_SECONDS, Process, ProcessDied
from cosim.progress import Progress
from cosim.signals.table import Table
from cosim.system.system import System

POLL_SECONDS = 0.01

_idle: list["Supervisor"] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class Supervisor:
    """Owns one worker process, which later runs reuse."""

    def __init__(self) -> None:
        self._process = Process("cosim.master.worker:Worker")
        self._board = Board.create(self._process.scratch / BOARD_FILE)
        self._calls = ThreadPoolExecutor(1)
        self._reusable = True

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

    def plan(self, system: System) -> Layout:
        self._board.clear()
        self._process.log.clear()
        self._reusable = False
        try:
            self._layout: Layout = self._process.call("plan", system, Path.cwd())
        except InputError:
            self._reusable = True
            raise
        except ProcessDied as death:
            raise self._failure(f"The worker process {death}.") from None
        self._reusable = True
        self._texts = Texts()
        self._texts_read = 0
        return self._layout

    def run(self, deliver: Callable[[Table], None], timeout: float, progress: Progress) -> None:
        """Run what was planned. However it ends, all rows that the worker wrote are delivered first."""
        self._reusable = False
        with _deferred_interrupt() as interrupted:
            call = self._calls.submit(self._process.call, "run")
            hung = False
            try:
                hung = self._watch(call, deliver, timeout, progress, interrupted)
            finally:
                self._board.header.stop = True
                if not wait([call], 0 if hung else GRACE_SECONDS).done:
                    self._process.kill()
            self._deliver(deliver)
        if interrupted.is_set():
            raise KeyboardInterrupt
        if hung:
            raise self._failure(
                f"{self._culprit()} hung: no progress for {timeout:g} s at {self._when()}. "
                "If it is only slow, raise the timeout."
            )
        try:
            ended_by, self._reusable = call.result()
        except ProcessDied as death:
            raise self._failure(f"{self._culprit()} {death} at {self._when()}.") from None
        except RunError as error:
            raise self._failure(str(error)) from None
        if ended_by:
            logging.getLogger("cosim").warning("'%s' asked to end the run at %s.", ended_by, self._when())

    def _watch(
        self,
        call: Future[Any],
        deliver: Callable[[Table], None],
        timeout: float,
        progress: Progress,
        interrupted: threading.Event,
    ) -> bool:
        """Returns whether the worker hangs."""
        board, layout = self._board, self._layout
        span = (layout.stop or 0) - layout.start
        place, since, busy = None, 0.0, False
        while not wait([call], 0 if busy else POLL_SECONDS).done and not interrupted.is_set():
            busy = self._deliver(deliver) > board.capacity(layout.width) // 4
            progress("Running", (board.header.time - layout.start) / span if span else None)
            now = board.header.time, board.lanes.tobytes()
            if now != place or not board.lanes.any():
                place, since = now, time.monotonic()
            elif time.monotonic() - since > timeout:
                return True
        return False

    def _deliver(self, deliver: Callable[[Table], None]) -> int:
        cells = self._board.take(self._layout.width)
        if any(variable.type == "String" for variable in self._layout.columns.values()):
            with (self._process.scratch / TEXTS_FILE).open("rb") as file:
                file.seek(self._texts_read)
                for line in file:
                    if line.endswith(b"\n"):
                        self._texts.number(json.loads(line))
                        self._texts_read += len(line)
        if cells.size:
            deliver(self._layout.table(cells, self._texts))
        return int(cells.shape[1])

    def _when(self) -> str:
        return f"t = {self._board.header.time:.9g} s"

    def _culprit(self) -> str:
        labels = [f"'{self._layout.labels[number - 1]}'" for number in self._board.lanes if number]
        return " or ".join(labels) or "The worker process"

    def _failure(self, message: str) -> RunError:
        self._process.kill()
        log = "".join(f"\n  {line}" for line in list(self._process.log))
        return RunError(f"{message}\nLast log lines:{log}" if log else message)


def _idle_supervisor() -> Supervisor | None:
    with contextlib.suppress(IndexError):
        while True:
            if (supervisor := _idle.pop())._process.alive:
                return supervisor
    return None


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C and a request to terminate into a flag, so that no write is cut in half."""
    interrupted = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if in_main and signal.getsignal(each) is not None]
    previous = [signal.signal(number, lambda *_: interrupted.set()) for number in numbers]
    try:
        yield interrupted
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
