"""An object in a child process, whose methods are called over pipes. Foreign code can crash or hang there in safety."""

import contextlib
import gc
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from cosim.errors import InputError, RunError
from cosim.files import Scratch
from cosim.forking import Fork, can_fork
from cosim.housekeeping import remove_scratch

LOG_LINES = 12
LOG_LINE_BYTES = 2000
GRACE_SECONDS = 2.0
"""How long a child that has lost its parent may take to end its FMUs properly."""

_WINDOWS_CRASH = 0xC0000000
_log = logging.getLogger("cosim.fmu")


class ProcessDied(RunError):
    """Its text completes a sentence, as in "crashed (segmentation fault)"."""


class Process:
    """Unlike `multiprocessing`, this does not import the caller's script again, and Ctrl-C does not reach the child."""

    def __init__(self, factory: str, *arguments: Any, capture: bool = True, fork: bool = False) -> None:
        """Start the child, which calls `module:name` with the arguments. This does not wait for it.

        With `fork` it is a copy of this process where that is safe. Only a program that has just started should ask.
        """
        scratch = Scratch()
        self.scratch = scratch.path
        """Also the child's folder for temporary files, so that a crash leaves nothing behind."""
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "TMPDIR": str(self.scratch)}
        environment["PYTHONPATH"] = os.pathsep.join(_search_path())
        self._child = Fork(serve, environment) if fork and capture and can_fork() else _spawn(environment, capture)
        self.log: deque[str] = deque(maxlen=LOG_LINES)
        self._listener = threading.Thread(target=_listen, args=(self._child.stderr, self.log), daemon=True)
        self.close = weakref.finalize(self, _dispose, self._child, self._listener, scratch, os.getpid())
        self._send((factory, arguments))

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def _send(self, message: object) -> None:
        assert self._child.stdin is not None
        with contextlib.suppress(OSError):  # a dead child is reported by the reply that it does not send
            self._child.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._child.stdin.flush()

    def call(self, method: str, *arguments: Any) -> Any:
        assert self._child.stdout is not None
        if self._listener.ident is None:  # not sooner, since a thread would rule out forking further children
            self._listener.start()
        self._send((method, arguments))
        try:
            error, result = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise ProcessDied(_cause_of_death(self._child.wait())) from None
        if error:
            raise error
        return result

    def dismiss(self) -> None:
        """Let the child wind up as if its parent had gone, and wait for that."""
        assert self._child.stdin is not None
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._child.stdin.close()
            self._child.wait(2 * GRACE_SECONDS)

    def kill(self) -> None:
        """End the child, and wait for the last of its log."""
        self._child.kill()
        self._child.wait()
        if self._listener.is_alive():
            self._listener.join(GRACE_SECONDS)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _search_path() -> list[str]:
    """Without the folder of the caller's script, whose files might shadow libraries, unless this package is there."""
    first, *others = sys.path
    script = getattr(sys.modules["__main__"], "__file__", __file__)
    callers = {Path.cwd(), Path(script).resolve().parent} - {Path(__file__).resolve().parents[1]}
    is_needed = sys.flags.safe_path or Path(first).resolve() not in callers
    return [str(Path(first).absolute())] * is_needed + list(filter(None, others))


def _spawn(environment: dict[str, str], capture: bool) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        # Unbuffered, so that an FMU's last words survive its crash.
        [sys.executable, "-P", "-u", "-c", "from cosim.process import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if capture else None,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _listen(stream: IO[bytes] | None, log: deque[str]) -> None:
    with stream or contextlib.nullcontext():
        while stream and (line := stream.readline(LOG_LINE_BYTES)):
            if text := line.decode(errors="replace").rstrip():
                log.append(text)
                _log.info(text)


def _dispose(child: subprocess.Popen[bytes] | Fork, listener: threading.Thread, scratch: Scratch, owner: int) -> None:
    if os.getpid() != owner:
        return
    child.kill()
    child.wait()
    for stream in filter(None, (child.stdin, child.stdout, None if listener.ident else child.stderr)):
        with contextlib.suppress(OSError):
            stream.close()
    scratch.close()


def _cause_of_death(status: int) -> str:
    if status >= _WINDOWS_CRASH:
        return f"crashed (status {status:#x})"
    return f"crashed ({(signal.strsignal(-status) or '').lower()})" if status < 0 else f"exited with status {status}"


def serve() -> None:
    """The child's side."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What an FMU prints or reads must not mix with the calls.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    scratch = Path(os.environ["TMPDIR"])
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    idle = threading.Lock()
    served: Any = None
    reply: tuple[Exception | None, Any]

    def receive() -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(requests))
        if hasattr(served, "abandon"):
            served.abandon()
        idle.acquire(timeout=GRACE_SECONDS)
        remove_scratch(scratch.parent)
        os._exit(1)

    factory, arguments = pickle.load(requests)
    module, name = factory.split(":")
    gc.disable()  # importing makes many objects and no garbage
    create = getattr(import_module(module), name)
    gc.freeze()
    gc.enable()
    threading.Thread(target=receive, daemon=True).start()
    while True:
        method, parameters = inbox.get()
        with idle:
            try:
                with Scratch.explaining_full_disk():
                    served = served or create(*arguments)
                    reply = None, getattr(served, method)(*parameters)
            except (InputError, RunError, OSError) as error:
                reply = error, None
        with contextlib.suppress(OSError):
            replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
            replies.flush()
