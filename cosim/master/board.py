"""Where a run leaves its rows and its whereabouts, for another process to see even after a crash."""

import ctypes
import mmap
import os
from pathlib import Path

import numpy as np

from cosim.files import Scratch
from cosim.native.language import WORD, struct

LANES = 64
BOARD_BYTES = 16 << 20
BOARD_FILE, TEXTS_FILE = "board", "texts"
"""In the worker's scratch folder; the second has a line of JSON for each string that a cell may stand for."""
ACTIVITY_FILE = "activity"
"""Beside them, with a line for each slow thing that the worker has begun, such as compiling."""


@struct
class Header(ctypes.Structure):
    rows_written: int
    rows_taken: int
    stop: int
    """Set by the watcher to end the run after the current step."""
    time: float


class Board:
    """A header, then for each thread the number of the member that it is in (from 1), then a ring of rows."""

    def __init__(self, path: Path | None = None) -> None:
        if path is None:
            self._map = mmap.mmap(-1, BOARD_BYTES)
        else:
            with path.open("r+b") as file:
                self._map = mmap.mmap(file.fileno(), BOARD_BYTES)
        self.header = Header.from_buffer(self._map)
        words = np.frombuffer(self._map, "i8", offset=ctypes.sizeof(Header))
        self.lanes, self.ring = words[:LANES], words[LANES:]

    @classmethod
    def create(cls, path: Path) -> "Board":
        # Really allocated, since a full disk under a sparse map would kill the process that touches it.
        with Scratch.explaining_full_disk(), path.open("wb") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, BOARD_BYTES)
            else:
                file.write(bytes(BOARD_BYTES))
        return cls(path)

    def clear(self) -> None:
        self.header.rows_written = self.header.rows_taken = self.header.stop = 0
        self.lanes[:] = 0

    def lane_address(self, lane: int) -> int:
        return int(self.lanes.ctypes.data) + WORD * lane

    def capacity(self, width: int) -> int:
        return len(self.ring) // width

    def take(self, width: int) -> np.ndarray:
        """The rows written since the last call, as one array of cells per column."""
        capacity = self.capacity(width)
        first, count = self.header.rows_taken % capacity, self.header.rows_written - self.header.rows_taken
        rows = self.ring[: capacity * width].reshape(capacity, width)
        columns = np.empty((width, count), "i8")
        before_wrap = min(count, capacity - first)
        columns[:, :before_wrap] = rows[first : first + before_wrap].T
        columns[:, before_wrap:] = rows[: count - before_wrap].T
        self.header.rows_taken += count
        return columns
