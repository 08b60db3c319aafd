"""A child process that starts as a copy of this one, and so need not import everything again."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NoReturn

_UNBUFFERED = 2


def can_fork() -> bool:
    """Another thread's locks would stay taken in the copy, and on macOS the system's own libraries forbid it."""
    threads = Path("/proc/self/task")
    return sys.platform == "linux" and threads.is_dir() and len(list(threads.iterdir())) == 1


class Fork:
    """Runs `main` in a session of its own, with pipes for its standard streams. It offers what we use of `Popen`."""

    def __init__(self, main: Callable[[], object], environment: Mapping[str, str]) -> None:
        (its_input, stdin), (stdout, its_output), (stderr, its_errors) = os.pipe(), os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            _live(main, environment, (its_input, its_output, its_errors))
        for descriptor in (its_input, its_output, its_errors):
            os.close(descriptor)
        self.stdin: IO[bytes] = os.fdopen(stdin, "wb")
        self.stdout: IO[bytes] = os.fdopen(stdout, "rb")
        self.stderr: IO[bytes] = os.fdopen(stderr, "rb")
        self._status: int | None = None
        self._reaping = threading.Lock()

    def poll(self) -> int | None:
        with self._reaping:
            if self._status is None:
                ended, status = os.waitpid(self.pid, os.WNOHANG)
                self._status = os.waitstatus_to_exitcode(status) if ended else None
            return self._status

    def wait(self, timeout: float = float("inf")) -> int:
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(sys.argv, timeout)
            time.sleep(0.0005)
        return status

    def kill(self) -> None:
        with self._reaping:
            if self._status is None:
                os.kill(self.pid, signal.SIGKILL)


def _live(main: Callable[[], object], environment: Mapping[str, str], streams: tuple[int, int, int]) -> NoReturn:
    try:
        gc.freeze()  # the parent's garbage must not close descriptors whose numbers are in use again
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        # Among them are the pipes of earlier children, which must see them close when the parent dies.
        os.closerange(len(streams), max(map(int, os.listdir("/proc/self/fd"))) + 1)  # noqa: PTH208
        os.environ.update(environment)
        tempfile.tempdir = None
        # As `python -u` does, so that an FMU's last words survive its crash.
        library = ctypes.CDLL(None)
        library.setvbuf(ctypes.c_void_p.in_dll(library, "stdout"), None, _UNBUFFERED, 0)
        sys.stdout = sys.stderr
        main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # never back into the parent's code
