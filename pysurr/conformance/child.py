"""Runs a program that loads someone else's code, and turns a crash or a hang into a message."""

import contextlib
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from cosim.errors import RunError


def run_child(
    command: Sequence[str | Path], folder: Path, time_limit: float, environment: Mapping[str, str] | None = None
) -> None:
    """Run `command` in `folder`. Raises RunError unless it ends well within `time_limit` seconds."""
    with tempfile.TemporaryFile() as console:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=console, stderr=console
        )
        try:
            status = child.wait(time_limit)
        except subprocess.TimeoutExpired:
            raise RunError(f"No answer within {time_limit:g} s.") from None
        finally:
            if child.poll() is None:
                _kill_with_descendants(child)
        if status:
            console.seek(max(0, console.tell() - 2000))
            said = [line.strip() for line in console.read().decode(errors="replace").splitlines() if line.strip()]
            crash = [f"Crashed ({signal.strsignal(-status)})."] if status < 0 else []
            raise RunError(" ".join(crash + said[-2:]) or f"The process ended with status {status}.")


def _kill_with_descendants(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(child.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
    child.kill()
    child.wait()
