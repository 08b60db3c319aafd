"""Locks between processes. Each is the system's own, so it dies with its process."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cosim.progress import Progress

MARK_FILE = "in-use"


@contextmanager
def exclusively(entry: Path, waiting: str, progress: Progress) -> Iterator[None]:
    """Hold the lock of `entry`, reporting `waiting` if another has it."""
    from filelock import FileLock, Timeout  # slow to import, and a run with a warm cache takes no such lock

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


class Mark:
    """Shows that a folder is in use, until it is closed. Any number of processes can mark the same folder.

    The mark is a reader's lock on an empty database, since SQLite has the standard library's only portable shared lock.
    """

    def __init__(self, folder: Path) -> None:
        self._file = folder / MARK_FILE
        self._database: sqlite3.Connection | None = None

    def share(self) -> None:
        """Join the folder's users, waiting for one who has it alone."""
        self._lock("BEGIN; PRAGMA schema_version", patience=600)

    def take_alone(self) -> bool:
        """Keep all others out. False if the folder has another user, or if its file system cannot tell."""
        return self._lock("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE", patience=0)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _lock(self, script: str, patience: float) -> bool:
        self.close()
        try:
            self._database = sqlite3.connect(self._file, timeout=patience, check_same_thread=False)
            self._database.executescript(script)
        except sqlite3.Error:
            self.close()
            return False
        return True
