"""A scripted rig on a loopback socket, written from the documented frame and sharing no code with the product."""

import socket
import struct
import threading
import time

from cosim import Ramp, System
from pysurr.hil.adapter import adapter

FRAME = struct.Struct("<IIdd")
PATIENCE = 20.0


def spring(frame):
    """Answers as a spring of 100 N/m."""
    kind, sequence, stamp, command = frame
    return [FRAME.pack(kind, sequence, stamp, 100 * command)]


class ScriptedRig:
    """`script(frame)` returns the packets that answer a step frame."""

    def __init__(self, script=spring, confirms=True):
        self.confirms = confirms
        self.script, self.frames, self.senders = script, [], []
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.05)
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"
        self.stopped, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def _serve(self):
        while not self._closing.is_set():
            try:
                packet, sender = self.socket.recvfrom(999)
            except TimeoutError:
                continue
            self.frames.append(frame := FRAME.unpack(packet))
            self.senders.append(sender)
            if frame[0] == 2:
                self.stopped.set()
            for answer in self.script(frame) if frame[0] == 1 else [packet] * self.confirms:
                self.socket.sendto(answer, sender)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._thread.join()
        self.socket.close()

    @property
    def commands(self):
        return [frame[3] for frame in self.frames if frame[0] == 1]

    def assert_stopped(self):
        """The stop came, held the last command, and nothing moved after it."""
        assert self.stopped.wait(PATIENCE)
        kinds = [frame[0] for frame in self.frames]
        assert kinds == sorted(kinds)
        assert self.frames[-1][3] == (self.commands or [0])[-1]
        assert len(set(self.senders)) == 1


def built(folder, measure=None, **options):
    options = {"commands": {"u": (-1, 1)}, "measures": {"r": measure}, "timeout": PATIENCE, "resend": 0} | options
    options.setdefault("rates", {"u": 100} if options["commands"] == {"u": (-1, 1)} else {})
    return adapter(output=folder / "rig.fmu", **options)


def ramped(fmu, slope=1.0, stop=0.05):
    """The command is `slope·t`, in steps of 10 ms."""
    return System().add("rig", fmu).drive("rig.u", Ramp(100 * slope, 100)).configure(step=0.01, stop=stop)


def until(condition):
    deadline = time.monotonic() + 6 * PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
