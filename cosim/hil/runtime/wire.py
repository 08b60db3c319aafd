"""What crosses the wire, for both ends of each protocol."""

from __future__ import annotations

import os
import select
import socket
import struct
import zlib
from collections.abc import Iterator
from time import perf_counter

STEP, STOP = 1, 2
HEADER = struct.Struct("<IId")
"""Kind, sequence and time."""
SEQUENCES = 1 << 32

TO_RIG, FROM_RIG = b"\xa5\x5a", b"\x5a\xa5"
"""They differ, so that a line which echoes does not pass for a rig."""
_CHECKSUM = struct.Struct("<I")

QUANTITIES = ("displacement", "velocity", "acceleration", "force")
"""OpenFresco's blocks of values, in their order. A block for the time follows them."""
SIZES = struct.Struct("<11i")
"""The sizes of the five commanded and the five measured blocks, then the length of every later message."""
SET_TRIAL, COMMIT, GET_MEASURED, GET_FORCE, END = 3, 5, 6, 10, 99


def frame_format(channels: int) -> struct.Struct:
    return struct.Struct(f"{HEADER.format}{channels}d")


def stop_frame(last: bytes) -> bytes:
    """It repeats the last commands, so that a rig which also applies them stays where it is."""
    _, sequence, time = HEADER.unpack_from(last)
    return HEADER.pack(STOP, (sequence + 1) % SEQUENCES, time) + last[HEADER.size :]


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not host.strip("[]") or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"the address '{address}' is not of the form HOST:PORT")
    return host.strip("[]"), int(port)


def acknowledge_at_once(connection: socket.socket) -> None:
    """A peer that writes twice in a row otherwise waits 40 ms for the acknowledgement. Linux forgets this setting."""
    if hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def enveloped(sync: bytes, frame: bytes) -> bytes:
    """A frame as it goes over a serial line, which neither separates nor checks messages."""
    return sync + frame + _CHECKSUM.pack(zlib.crc32(frame))


class Envelopes:
    """Finds the intact frames of one size in a stream of bytes."""

    def __init__(self, sync: bytes, frame_size: int) -> None:
        self._sync = sync
        self._size = len(sync) + frame_size + _CHECKSUM.size
        self._pending = bytearray()
        self.damaged = 0

    @property
    def missing(self) -> int:
        """The fewest bytes that could complete a frame."""
        return max(1, self._size - len(self._pending))

    def feed(self, data: bytes) -> Iterator[bytes]:
        pending = self._pending
        pending += data
        while len(pending) >= self._size:
            frame = bytes(pending[len(self._sync) : self._size - _CHECKSUM.size])
            if pending.startswith(enveloped(self._sync, frame)):
                del pending[: self._size]
                yield frame
            else:
                self.damaged += 1
                following = pending.find(self._sync, 1)
                del pending[: following if following > 0 else -1]


def spin_until_readable(connection: socket.socket, seconds: float) -> None:
    """Stay awake for a packet that is about to come, since waking a core takes longer than a frame's round trip."""
    deadline, watched = perf_counter() + seconds, [connection]
    while not select.select(watched, (), (), 0)[0] and perf_counter() < deadline:
        if hasattr(os, "sched_yield"):
            os.sched_yield()  # the sender may be waiting for this very core
