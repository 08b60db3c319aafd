"""An object in a child process, whose methods are called over pipes. Foreign code can crash or hang there in safety."""

import contextlib
import logging
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import deque
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from cosim.errors import InputError, RunError

LOG_LINES = 12
LOG_LINE_BYTES = 2000
GRACE_SECONDS = 2.0
"""How long a child that has lost its parent may take to end its FMUs properly."""

_log = logging.getLogger("cosim.fmu")


class ProcessDied(RunError):
    """Its text completes a sentence, as in "crashed (segmentation fault)"."""


class Process:
    """Unlike `multiprocessing`, this does not import the caller's script again, and Ctrl-C does not reach the child."""

    def __init__(self, factory: str, *arguments: Any, capture: bool = True) -> None:
        """Start the child, which calls `module:name` with the arguments. This does not wait for it."""
        self.scratch = Path(tempfile.mkdtemp(prefix="pysurr-"))
        """Also the child's folder for temporary files, so that a crash leaves nothing behind."""
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "TMPDIR": str(self.scratch)}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path[not sys.flags.safe_path :]))
        self._child = subprocess.Popen(
            # Unbuffered, so that an FMU's last words survive its crash.
            [sys.executable, "-P", "-u", "-c", "from cosim.process import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if capture else None,
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.close = weakref.finalize(self, _dispose, self._child, self.scratch, os.getpid())
        self.log: deque[str] = deque(maxlen=LOG_LINES)
        self._listener = threading.Thread(target=_listen, args=(self._child.stderr, self.log), daemon=True)
        self._listener.start()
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
        self._listener.join(GRACE_SECONDS)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _listen(stream: IO[bytes] | None, log: deque[str]) -> None:
    with stream or contextlib.nullcontext():
        while stream and (line := stream.readline(LOG_LINE_BYTES)):
            if text := line.decode(errors="replace").rstrip():
                log.append(text)
                _log.info(text)


def _dispose(child: subprocess.Popen[bytes], scratch: Path, owner: int) -> None:
    if os.getpid() != owner:
        return
    child.kill()
    child.wait()
    for stream in (child.stdin, child.stdout):
        with contextlib.suppress(OSError):
            assert stream is not None
            stream.close()
    shutil.rmtree(scratch, ignore_errors=True)


def _cause_of_death(status: int) -> str:
    return f"crashed ({(signal.strsignal(-status) or '').lower()})" if status < 0 else f"exited with status {status}"


def serve() -> None:
    """The child's side."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What an FMU prints or reads must not mix with the calls.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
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
        shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
        os._exit(1)

    factory, arguments = pickle.load(requests)
    module, name = factory.split(":")
    create = getattr(import_module(module), name)
    threading.Thread(target=receive, daemon=True).start()
    while True:
        method, parameters = inbox.get()
        with idle:
            try:
                served = served or create(*arguments)
                reply = None, getattr(served, method)(*parameters)
            except (InputError, RunError, OSError) as error:
                reply = error, None
        with contextlib.suppress(OSError):
            replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
            replies.flush()
