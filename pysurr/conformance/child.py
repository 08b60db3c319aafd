"""Runs a program that loads someone else's code, and turns a crash or a hang into a message."""

import contextlib
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from cosim.errors import RunError


def run_child(
    command: Sequence[str | Path], folder: Path, time_limit: float, environment: Mapping[str, str] | None = None
) -> None:
    """Run `command` in `folder`. Raises RunError unless it ends well within `time_limit` seconds."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen(command, cwd=folder, env=environment, **pipes)  # type: ignore[call-overload]
    # Only the last lines are kept, since a model in an endless loop may print without end.
    last_lines: deque[bytes] = deque(maxlen=2)

    def listen() -> None:
        with child.stdout as console:
            last_lines.extend(filter(bytes.strip, iter(lambda: console.readline(1000), b"")))

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        status = child.wait(time_limit)
    except subprocess.TimeoutExpired:
        raise RunError(f"No answer within {time_limit:g} s.") from None
    finally:
        if child.poll() is None:
            _kill_with_descendants(child)
    if status:
        listener.join(2)  # a process that the FMU started may still hold the pipe
        said = [line.decode(errors="replace").strip() for line in last_lines.copy()]
        crash = [f"Crashed ({signal.strsignal(-status)})."] if status < 0 else []
        raise RunError(" ".join(crash + said) or f"The process ended with status {status}.")


def _kill_with_descendants(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(child.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
    child.kill()
    child.wait()
