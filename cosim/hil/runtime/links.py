"""The drivers. Each sends one frame's commands and returns the measurements that answer that very frame."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import subprocess
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from time import perf_counter
from types import ModuleType
from typing import Any

from . import wire

SPIN_SECONDS = 500e-6
STOP_COPIES, STOP_WAIT_SECONDS = 10, 0.02
"""A stop frame may be lost like any other, so it is repeated until the rig answers it."""
CONNECT_SECONDS = 5.0
TCP_OUTLIVES_A_CRASH = os.name == "posix"


class Fault(Exception):
    """Why the test must stop."""


class Link(ABC):
    resent = 0
    rejected = 0
    port = 0
    """The local UDP port."""
    shares_core = False
    """With the rig, which can then answer only while this end sleeps."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.address: str = config["address"]
        self.timeout: float = config["timeout"]
        self.request = wire.frame_format(len(config["commands"]))
        self.reply = wire.frame_format(len(config["measures"]))

    @abstractmethod
    def exchange(self, frame: bytes) -> Sequence[float]: ...

    @abstractmethod
    def stop(self, frame: bytes) -> bool:
        """Returns whether the rig confirmed it."""

    @abstractmethod
    def close(self) -> None: ...

    def silence(self) -> Fault:
        hint = "Check the rig and the cable, or raise the timeout"
        if self.rejected:
            hint = f"{self.rejected} packets were no answer to their frame: check that both ends have the same channels"
        return Fault(f"{self.address} gave no valid answer within {self.timeout:g} s. {hint}")


class Framed(Link):
    """A link on which frames can be lost, so that each answer must repeat its frame's header."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._patience = min(config["resend"] or self.timeout, self.timeout)

    @abstractmethod
    def _send(self, frame: bytes) -> None: ...

    @abstractmethod
    def _receive(self, seconds: float) -> bytes | None: ...

    def exchange(self, frame: bytes) -> Sequence[float]:
        header, size = frame[: wire.HEADER.size], self.reply.size
        self._send(frame)
        began = sent = perf_counter()
        wait = self._patience
        while True:
            packet = self._receive(wait)
            if packet is not None:
                if len(packet) == size and packet.startswith(header):
                    return self.reply.unpack(packet)[3:]
                if packet[4:8] == header[4:8] and int.from_bytes(packet[:4], "little") == wire.STOP:
                    raise Fault(f"{self.address} answered that it has stopped by itself. See its own log")
                self.rejected += 1
            now = perf_counter()
            if now - began >= self.timeout:
                raise self.silence()
            if now - sent >= self._patience:
                self._send(frame)
                self.resent, sent = self.resent + 1, now
            wait = min(sent + self._patience, began + self.timeout) - now

    def stop(self, frame: bytes) -> bool:
        for _ in range(STOP_COPIES):
            with contextlib.suppress(ConnectionError):  # the report of an earlier packet that found nobody
                self._send(frame)
                deadline = perf_counter() + STOP_WAIT_SECONDS
                while (left := deadline - perf_counter()) > 0:
                    if (self._receive(left) or b"").startswith(frame[: wire.HEADER.size]):
                        return True
        return False


class Udp(Framed):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        family, kind, _, _, remote = socket.getaddrinfo(*wire.split_address(self.address), type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, kind)
        self._wait = 0.0
        try:
            if config["local_port"]:
                self._socket.bind(("", config["local_port"]))
            self._socket.connect(remote)  # from here on the system drops what other senders send
            if self._socket.getsockname() == self._socket.getpeername():
                raise OSError("that is the adapter's own port")
        except OSError:
            self._socket.close()
            raise
        self.port = self._socket.getsockname()[1]

    def _send(self, frame: bytes) -> None:
        self._socket.send(frame)

    def _receive(self, seconds: float) -> bytes | None:
        if not self.shares_core:
            wire.spin_until_readable(self._socket, min(seconds, SPIN_SECONDS))
        if seconds != self._wait:
            self._socket.settimeout(seconds)
            self._wait = seconds
        try:
            return self._socket.recv(self.reply.size + 1)
        except socket.timeout:  # noqa: UP041  (the host's Python may be older than ours)
            return None

    def close(self) -> None:
        self._socket.close()


class Serial(Framed):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        try:
            import serial
        except ImportError:
            raise Fault("the host's Python lacks pyserial. Install it there") from None
        poll = min(self._patience, STOP_WAIT_SECONDS)
        self._line = serial.Serial(
            self.address, config["baud"], timeout=poll, write_timeout=self.timeout, exclusive=True
        )
        self._envelopes = wire.Envelopes(wire.FROM_RIG, self.reply.size)

    def _send(self, frame: bytes) -> None:
        self._line.write(wire.enveloped(wire.TO_RIG, frame))

    def _receive(self, seconds: float) -> bytes | None:
        envelopes, damaged = self._envelopes, self._envelopes.damaged
        frames = list(envelopes.feed(self._line.read(envelopes.missing)))
        self.rejected += envelopes.damaged - damaged
        return frames[0] if frames else None

    def close(self) -> None:
        self._line.close()


class Tcp(Link):
    """OpenFresco's generic TCP protocol."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        commands, measures = (
            [sum(channel["quantity"] == quantity for channel in config[group]) for quantity in wire.QUANTITIES]
            for group in ("commands", "measures")
        )
        length = max(256, sum(commands) + 2, sum(measures) + 1)
        self._trial = struct.Struct(f"<{sum(commands) + 2}d{8 * (length - sum(commands) - 2)}x")
        self._answer = struct.Struct(f"<{sum(measures) + 1}d{8 * (length - sum(measures) - 1)}x")
        self._get, self._end = (struct.pack(f"<d{8 * length - 8}x", code) for code in (wire.GET_MEASURED, wire.END))
        self._socket = socket.create_connection(wire.split_address(self.address), max(self.timeout, CONNECT_SECONDS))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(wire.SIZES.pack(*commands, 1, *measures, 1, length))
        self._deputy = _send_when_dead(self._socket, self._end)
        self._echoed = 0.0

    def exchange(self, frame: bytes) -> Sequence[float]:
        _, _, time, *commands = self.request.unpack(frame)
        connection, size = self._socket, self._answer.size
        # Answers carry no sequence, so one surplus byte would make every later measurement an old one.
        connection.settimeout(0)
        with contextlib.suppress(BlockingIOError):
            raise self._out_of_step(connection.recv(1))
        connection.settimeout(self.timeout)
        connection.sendall(self._trial.pack(wire.SET_TRIAL, *commands, time) + self._get)
        deadline, answer = perf_counter() + self.timeout, b""
        while len(answer) < size:
            try:
                part = connection.recv(size + 1 - len(answer))
            except socket.timeout:  # noqa: UP041
                raise self.silence() from None
            answer += part
            if not part or len(answer) > size:
                raise self._out_of_step(part)
            if len(answer) < size:
                wire.acknowledge_at_once(connection)
                connection.settimeout(max(deadline - perf_counter(), 1e-6))
        *measured, stamp = self._answer.unpack(answer)
        # Where the rig gives the command's time back, that stands in for a sequence.
        if self._echoed and stamp == self._echoed != time:
            raise Fault(f"{self.address} repeated its answer for t = {stamp:.9g} s. See its own log")
        self._echoed = stamp if stamp == time else 0.0
        return measured

    def _out_of_step(self, data: bytes) -> Fault:
        what = (
            "sent more than it was asked for, so the last measurement may be an old one"
            if data
            else "closed the connection"
        )
        return Fault(f"{self.address} {what}. See its own log, and check that both ends have the same channels")

    def stop(self, frame: bytes) -> bool:
        self._socket.settimeout(self.timeout)
        self._socket.sendall(self._end)
        return False  # the protocol has no answer to it

    def close(self) -> None:
        if self._deputy:
            self._deputy.kill()
            self._deputy.communicate()
        self._socket.close()


def _send_when_dead(connection: socket.socket, message: bytes) -> subprocess.Popen[bytes] | None:
    """A connection would die with this process. So a shell holds it too, and waits for a pipe from here to close."""
    if not TCP_OUTLIVES_A_CRASH:
        return None
    escapes = "".join(f"\\{byte:03o}" for byte in message)
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read line; printf '{escapes}'"],
        stdin=subprocess.PIPE,
        stdout=connection.fileno(),
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


class Driver(Link):
    """A user's class, with the methods `exchange(time, commands)`, `stop()` and optionally `close()`."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        driver = config["driver"]
        module = ModuleType(f"rig_driver_{uuid.uuid4().hex}")
        sys.modules[module.__name__] = module
        exec(compile(driver["source"], driver["file"], "exec"), vars(module))
        self._driver = getattr(module, driver["name"])(**driver["options"])
        self._count = len(config["measures"])

    def exchange(self, frame: bytes) -> Sequence[float]:
        _, _, time, *commands = self.request.unpack(frame)
        began = perf_counter()
        answer = self._driver.exchange(time, commands)
        if perf_counter() - began > self.timeout:
            raise self.silence()
        if not hasattr(answer, "__len__") or len(answer) != self._count:
            raise Fault(f"{self.address}.exchange returned {answer!r}. It must return a list of {self._count} numbers")
        return [float(value) for value in answer]

    def stop(self, frame: bytes) -> bool:
        self._driver.stop()
        return True

    def close(self) -> None:
        if hasattr(self._driver, "close"):
            self._driver.close()


def open_link(config: dict[str, Any]) -> Link:
    kinds: dict[str, Any] = {"udp": Udp, "tcp": Tcp, "serial": Serial, "driver": Driver}
    link: Link = kinds[config["protocol"]](config)
    return link
