"""Lets one process at a time make an entry of the cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cosim.progress import Progress


@contextmanager
def exclusively(entry: Path, waiting: str, progress: Progress) -> Iterator[None]:
    """Hold the lock of `entry`, reporting `waiting` if another has it. The lock dies with its process."""
    lock = FileLock(f"{entry}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        progress(waiting, None)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
