"""The rig's end of each protocol. `serve` handles one test, and raises `RunError` unless the master ended it."""

import contextlib
import math
import os
import random
import select
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from time import monotonic
from typing import Any

import numpy as np

from cosim.errors import RunError
from cosim.hil.cores import is_local, shared_core
from cosim.hil.plant import Plant
from cosim.hil.runtime import wire

MAX_MESSAGE_VALUES = 1 << 20
POLL_SECONDS = 0.02
SPIN_SECONDS = 0.002
LAST_WORDS_SECONDS = 10.0
_GET_BLOCK = {7: 0, 8: 1, 9: 2, wire.GET_FORCE: 3, 11: 4}
_STIFFNESS, _DAMPING_AND_MASS = (12, 13), (14, 15)
_UNANSWERED = (1, 2, 4, wire.COMMIT)


class Server(ABC):
    address: str

    def __init__(self, watchdog: float | None) -> None:
        self._watchdog = watchdog
        self.ignored = 0

    @abstractmethod
    def serve(self, plant: Plant) -> None: ...

    def _starved(self) -> RunError:
        return RunError(f"its watchdog saw no new command for {self._watchdog:g} s")


class Framed(Server):
    def __init__(self, watchdog: float | None, loss: float, seed: int) -> None:
        super().__init__(watchdog)
        self._loss, self._random = loss, random.Random(seed).random
        self._has_stopped = False

    @abstractmethod
    def _receive(self, size: int) -> tuple[bytes, Any] | None:
        """A packet and its sender, or None after about `POLL_SECONDS`."""

    @abstractmethod
    def _send(self, frame: bytes, receiver: Any) -> None: ...

    def serve(self, plant: Plant) -> None:
        request, reply = (wire.frame_format(len(each)) for each in (plant.bench.commands, plant.bench.measures))
        master, last, answer, deadline, self.ignored = None, 0, b"", math.inf, 0
        blank, watchdog = bytes(reply.size - wire.HEADER.size), self._watchdog or math.inf
        has_stopped, self._has_stopped = self._has_stopped, True
        while True:
            # What is already waiting counts even past the deadline, since it is this process that was held up.
            received = self._receive(request.size)
            if received and not (self._loss and self._random() < self._loss):
                packet, sender = received
                whole = len(packet) == request.size
                values = request.unpack(packet) if whole else _header_of(packet)
                kind, sequence, time = values[:3]
                if kind == wire.STOP:
                    self._send(packet[: wire.HEADER.size] + blank, sender)  # whoever says stop is obeyed
                    if answer or not has_stopped:
                        return
                    continue
                if kind != wire.STEP or not whole or (answer and sender != master):
                    self.ignored += 1
                elif not answer and has_stopped and sequence > 1:
                    self._send(wire.HEADER.pack(wire.STOP, sequence, time) + blank, sender)
                elif answer and not 0 < (sequence - last) % wire.SEQUENCES < wire.SEQUENCES // 2:
                    self.ignored += 1
                    if sequence == last:
                        self._send(answer, sender)
                else:
                    try:
                        answer = reply.pack(kind, sequence, time, *plant.respond(time, values[3:]))
                    except RunError:
                        self._send(wire.HEADER.pack(wire.STOP, sequence, time) + blank, sender)
                        raise
                    if not (self._loss and self._random() < self._loss):
                        self._send(answer, sender)
                    master, last, deadline = sender, sequence, monotonic() + watchdog
                    continue
            if monotonic() > deadline:
                raise self._starved()


def _header_of(packet: bytes) -> tuple[Any, ...]:
    return wire.HEADER.unpack_from(packet) if len(packet) >= wire.HEADER.size else (0, 0, 0.0)


def _bound(address: str, kind: socket.SocketKind) -> tuple[socket.socket, str]:
    host, port = wire.split_address(f"127.0.0.1:{address}" if address.isdecimal() else address)
    family, _, _, _, local = socket.getaddrinfo(host, port, type=kind)[0]
    if kind == socket.SOCK_STREAM:
        bound = socket.create_server((host, port), family=family)
    else:
        bound = socket.socket(family, kind)
        bound.bind(local)
    return bound, f"{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}"


class Udp(Framed):
    def __init__(self, address: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._socket, self.address = _bound(address, socket.SOCK_DGRAM)
        self._socket.settimeout(POLL_SECONDS)
        self._shares_core = False

    def serve(self, plant: Plant) -> None:
        with shared_core(is_local(self.address)) as self._shares_core:
            super().serve(plant)

    def _receive(self, size: int) -> tuple[bytes, Any] | None:
        try:
            return self._socket.recvfrom(size + 1)
        except OSError:  # the timeout, and on Windows a packet that is too long or an answer that found nobody
            return None

    def _send(self, frame: bytes, receiver: Any) -> None:
        self._socket.sendto(frame, receiver)
        if not self._shares_core:
            wire.spin_until_readable(self._socket, SPIN_SECONDS)


class Serial(Framed):
    """On a device, or with the address `pty` on a new pseudo-terminal."""

    def __init__(self, address: str, baud: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._envelopes: wire.Envelopes | None = None
        self._line: Any = None
        if address == "pty":
            import tty

            self._terminal, far_end = os.openpty()  # the far end stays open, so that masters can come and go
            tty.setraw(far_end)
            self.address = os.ttyname(far_end)
        else:
            import serial

            self._line, self.address = serial.Serial(address, baud, timeout=POLL_SECONDS), address

    def _receive(self, size: int) -> tuple[bytes, Any] | None:
        envelopes = self._envelopes = self._envelopes or wire.Envelopes(wire.TO_RIG, size)
        if self._line:
            data = self._line.read(envelopes.missing)
        else:
            ready = select.select([self._terminal], [], [], POLL_SECONDS)[0]
            data = os.read(self._terminal, envelopes.missing) if ready else b""
        frames = list(envelopes.feed(data))
        return (frames[0], None) if frames else None

    def _send(self, frame: bytes, receiver: Any) -> None:
        data = wire.enveloped(wire.FROM_RIG, frame)
        self._line.write(data) if self._line else os.write(self._terminal, data)


class Tcp(Server):
    """For OpenFresco's generic TCP control and for OpenSees's genericClient element, which share their messages."""

    def __init__(self, address: str, watchdog: float | None, stiffness: Sequence[float] | None) -> None:
        super().__init__(watchdog)
        self._listener, self.address = _bound(address, socket.SOCK_STREAM)
        self._stiffness = stiffness

    def serve(self, plant: Plant) -> None:
        with self._listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                *sizes, length = wire.SIZES.unpack(_receive_exactly(connection, wire.SIZES.size))
                self._converse(connection, plant, sizes, length)
            except RunError:
                plant.simulation.stop_rigs()
                if self._watchdog is None and 0 < length <= MAX_MESSAGE_VALUES:
                    _answer_with_nan(connection, length)
                raise
            except TimeoutError:
                raise self._starved() from None
            except ConnectionError:
                raise RunError("the master closed the connection without ending the test") from None

    def _converse(self, connection: socket.socket, plant: Plant, sizes: list[int], length: int) -> None:
        sent, wanted = sizes[:5], sizes[5:]
        commands, measures, dofs = len(plant.bench.commands), len(plant.bench.measures), wanted[3]
        if min(sizes) < 0 or not max(1 + sum(sent), sum(wanted), 1) <= length <= MAX_MESSAGE_VALUES or not sent[4]:
            raise RunError(f"the client's sizes {sizes} and {length} are not those of the protocol, or have no time")
        # OpenSees sends velocities and accelerations whether or not they are needed.
        if commands not in np.cumsum(sent[:4]) or measures != sum(wanted[:4]):
            raise RunError(
                f"the client sends blocks of {sent[:4]} values and wants {sum(wanted[:4])} back, but the rig has "
                f"{commands} commands and {measures} measurements. Choose them with --command and --measure"
            )
        trial, measured = None, [0.0] * sum(wanted)
        while True:
            code, *values = struct.unpack_from(f"<{1 + sum(sent)}d", _receive_exactly(connection, 8 * length))
            if code in (wire.END, 98):
                return
            if code == wire.SET_TRIAL:
                trial = values  # acted on only when an answer is due: a corrector's trial must not move a rig
                connection.settimeout(self._watchdog)
                continue
            if code in _UNANSWERED:
                continue
            needs_trial = code == wire.GET_MEASURED or code in _GET_BLOCK or (code == 13 and not plant.is_hardware)
            if trial and needs_trial:
                time = trial[sum(sent[:4])]
                measured, trial = plant.respond(time, trial[:commands]) + [time] * wanted[4], None
            if code == wire.GET_MEASURED:
                answer = measured
            elif code in _GET_BLOCK:
                answer = measured[sum(wanted[: _GET_BLOCK[code]]) :][: wanted[_GET_BLOCK[code]]]
            elif code in _STIFFNESS and dofs <= commands and dofs**2 <= length:
                answer = self._tangent(plant, dofs).ravel("F").tolist()
            elif code in _DAMPING_AND_MASS:
                answer = []  # the measured force has them in it already
            else:
                raise RunError(f"the client sent the code {code:g}, which the rig cannot answer")
            connection.sendall(struct.pack(f"<{len(answer)}d", *answer).ljust(8 * length, b"\0"))

    def _tangent(self, plant: Plant, dofs: int) -> np.ndarray:
        if not self._stiffness:
            return plant.stiffness(dofs)
        if len(self._stiffness) != dofs**2:
            raise RunError(f"the client has {dofs} degrees of freedom, so the stiffness needs {dofs**2} values")
        return np.reshape(self._stiffness, (dofs, dofs))


def _answer_with_nan(connection: socket.socket, length: int) -> None:
    """OpenSees spins for ever on a closed connection, but an analysis that gets NaN ends."""
    connection.settimeout(LAST_WORDS_SECONDS)
    code: float = wire.GET_FORCE
    with contextlib.suppress(OSError):
        while code != wire.END:
            if code not in (wire.SET_TRIAL, *_UNANSWERED):
                connection.sendall(np.full(length, np.nan, "<f8").tobytes())
            (code,) = struct.unpack_from("<d", _receive_exactly(connection, 8 * length))


def _receive_exactly(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        wire.acknowledge_at_once(connection)
        if not (part := connection.recv(size - len(data))):
            raise ConnectionError
        data += part
    return data
