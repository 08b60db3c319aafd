"""Stands between a host and a rig. Whatever goes wrong, it sends the stop frame, and nothing after that."""

from __future__ import annotations

import math
import struct
import sys
import threading
from collections.abc import Sequence
from time import perf_counter, sleep
from typing import Any, NoReturn

from . import wire
from .links import Fault, Link, open_link

JOURNAL = struct.Struct("<Q")
"""The local port. The last frame follows it."""
EXCHANGE_SECONDS = 0.5
SPIN_SECONDS = 0.002
"""A sleep can be this much longer than asked."""


class Guard:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.fault = ""
        self.link: Link | None = None
        self.measured: Sequence[float] = [channel["start"] for channel in config["measures"]]
        self._sent: Sequence[float] = [channel["start"] for channel in config["commands"]]
        self._frame = wire.frame_format(len(self._sent))
        self.journal = memoryview(bytearray(JOURNAL.size + self._frame.size))
        """A master may put shared memory here, so that another process can stop the rig if this one dies."""
        self._command_limits = [(each["low"], each["high"], each["rate"]) for each in config["commands"]]
        self._longest_move = [(each["jump"] or math.inf) / each["rate"] for each in config["commands"]]
        self._measure_limits = [(each["low"], each["high"]) for each in config["measures"]]
        self._stopping = threading.RLock()
        self.confirmed = False
        """Whether the rig answered the stop."""
        self.notice = ""
        self._stopped = False
        self._sequence = 0
        self._time = self._sent_at = self._lag = 0.0

    def start(self, time: float) -> None:
        """Open the link. Nothing is commanded before the first step."""
        config = self.config
        self._time = time
        self._last = self._frame.pack(wire.STEP, 0, time, *self._sent)
        if not (0 < config["timeout"] < math.inf and 0 <= config["resend"] < math.inf):
            self._fail(Fault("the timeout must be above 0, and resend not below 0"))
        try:
            self.link = open_link(config)
        except Exception as error:
            self._stopped = True
            self.fault = f"Cannot open {config['address']}: {_cause(error)}. Check the address, and start the rig first"
            raise Fault(self.fault) from None
        JOURNAL.pack_into(self.journal, 0, self.link.port)

    def step(self, time: float, length: float, commands: Sequence[float]) -> None:
        """Send the commands for `time + length`, and leave the answer in `measured`."""
        if self._stopped or self.link is None:
            self.fault = self.fault or "The rig had been sent the stop, so it takes no more steps"
            raise Fault(self.fault)
        try:
            if not (0 < length < math.inf and abs(time - self._time) <= 0.01 * length + 1e-12 * abs(time)):
                raise Fault(
                    f"the host asked for a step of {length:g} s from t = {time:.9g} s, but the rig is at "
                    f"{self._time:.9g} s. Hardware cannot repeat or skip a step: use a fixed step without iteration"
                )
            self._time = end = time + length
            self._wait(self._shortest_move(commands, length), end)
            with self._stopping:  # another thread may stop the rig, and no command may follow that
                if self._stopped:
                    raise Fault("the test was ended during a step")
                self._sequence = (self._sequence + 1) % wire.SEQUENCES
                self._last = frame = self._frame.pack(wire.STEP, self._sequence, end, *commands)
                self.journal[JOURNAL.size : JOURNAL.size + len(frame)] = frame
                self._sent = tuple(commands)
                measured = self.link.exchange(frame)
            if (answered := perf_counter()) - self._sent_at > length:
                self._sent_at = answered  # the frame may have reached the rig only now
            for index, (low, high) in enumerate(self._measure_limits):
                if not low <= measured[index] <= high:
                    raise self._out_of_range("measurement", self.config["measures"][index], measured[index])
            self.measured = measured
        except BaseException as error:
            self._fail(error)

    def _shortest_move(self, commands: Sequence[float], length: float) -> float:
        """Check the commands, and return the seconds that the move takes at the highest rate allowed."""
        longest = 0.0
        for index, (low, high, rate) in enumerate(self._command_limits):
            value = commands[index]
            if not low <= value <= high:
                raise self._out_of_range("command", self.config["commands"][index], value)
            seconds = abs(value - self._sent[index]) / rate
            if seconds > min(length, self._longest_move[index]) * (1 + 1e-9):
                raise Fault(
                    f"the command '{self.config['commands'][index]['name']}' would go from {self._sent[index]:g} to "
                    f"{value:g} by t = {self._time:.9g} s, too fast for its {self._rate_limit(index)}. "
                    "It was not sent"
                )
            if seconds > longest:
                longest = seconds
        return longest

    def _rate_limit(self, index: int) -> str:
        channel = self.config["commands"][index]
        limit = f"rate limit of {channel['rate']:g} per second"
        return f"default {limit} and {channel['jump']:g} per step; set its rate" if channel["jump"] else limit

    def _wait(self, move: float, time: float) -> None:
        """The rate limit also holds by the wall clock, so that a host that catches up cannot rush the actuator."""
        now = perf_counter()
        if not self._sent_at:
            self._lag = now - time
        due = max(self._sent_at + move, time + self._lag if self.config["paced"] else 0.0)
        while now < due:
            if due - now > SPIN_SECONDS:
                sleep(due - now - SPIN_SECONDS)
            now = perf_counter()
        self._sent_at = now

    def _out_of_range(self, kind: str, channel: dict[str, Any], value: float) -> Fault:
        what = f"outside its limits {channel['low']:g} to {channel['high']:g}" if math.isfinite(value) else "not finite"
        unsent = ". It was not sent" if kind == "command" else ""
        return Fault(f"the {kind} '{channel['name']}' is {value:g} at t = {self._time:.9g} s, {what}{unsent}")

    def _fail(self, error: BaseException) -> NoReturn:
        cause = str(error) if isinstance(error, Fault) else f"{self.config['address']}: {_cause(error)}"
        outcome = outcome_of_stop(self.confirmed) if self.stop() else "NOT STOPPED, so stop it by hand"
        self.fault = f"{cause}. The rig was {outcome}. Its last command was {', '.join(f'{u:g}' for u in self._sent)}"
        raise Fault(self.fault) from None

    def stop(self) -> bool:
        """Send the stop frame and close the link, once. Returns False if the frame could not be sent."""
        locked = self._stopping.acquire(timeout=EXCHANGE_SECONDS)  # a hung exchange must not hold the stop back
        try:
            stopped, self._stopped = self._stopped, True
            return stopped or self.link is None or self._send_stop(self.link)
        finally:
            if locked:
                self._stopping.release()

    def _send_stop(self, link: Link) -> bool:
        frame, sent = wire.stop_frame(self._last), False
        try:
            try:
                self.confirmed = link.stop(frame)
                self.journal[JOURNAL.size : JOURNAL.size + len(frame)], sent = frame, True
            finally:
                link.close()
        except Exception as error:
            if sys.stderr:
                action = "close" if sent else "send the stop to"
                print(f"Could not {action} {self.config['address']}: {_cause(error)}", file=sys.stderr, flush=True)
        if sent and not self.confirmed and self._sequence and self.config["protocol"] != "tcp":
            self.notice = f"The rig at {self.config['address']} was {outcome_of_stop(False)}."
            if sys.stderr:
                print(self.notice, file=sys.stderr, flush=True)
        return sent


def outcome_of_stop(confirmed: bool) -> str:
    return "stopped" if confirmed else "sent the stop but did not confirm it, so check it by hand"


def _cause(error: BaseException) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    if isinstance(error, (Fault, OSError)):
        return getattr(error, "strerror", None) or str(error)
    return f"{type(error).__name__}: {error}".rstrip(": ")
