"""Seeded properties of what crosses the wire, with the damage drawn at random."""

import random
import struct
import zlib
from types import SimpleNamespace

import pytest

from cosim.hil import servers
from cosim.hil.runtime import links, wire

seeded = pytest.mark.parametrize("seed", range(20))


def frame(kind, sequence, time, values):
    return struct.pack(f"<IId{len(values)}d", kind, sequence % 2**32, time, *values)


@seeded
def test_a_serial_stream_gives_exactly_its_intact_frames_however_it_is_cut(seed):
    draw = random.Random(seed)
    size, stream, intact = 16 + 8 * draw.randint(1, 128), b"", []
    for _ in range(30):
        # Payloads are full of the bytes that start a frame.
        payload = bytes(draw.choices(b"\xa5\x5a\x00\xff", k=size))
        whole, at = b"\xa5\x5a" + payload + zlib.crc32(payload).to_bytes(4, "little"), draw.randrange(size)
        flipped = whole[:at] + bytes([whole[at] ^ 1 << draw.randrange(8)]) + whole[at + 1 :]
        sent = draw.choice([whole, whole, whole, flipped, whole[:at], b"\x5a\xa5" + whole[2:], draw.randbytes(at)])
        stream, intact = stream + sent, intact + [payload] * (sent == whole)
    envelopes, found = wire.Envelopes(wire.TO_RIG, size), []
    while stream:
        length = draw.choice([1, envelopes.missing, draw.randint(1, 3 * size)])
        found += envelopes.feed(stream[:length])
        stream = stream[length:]
    assert found == intact


@seeded
def test_the_stop_follows_the_last_frame_and_repeats_its_commands_bit_for_bit(seed):
    draw = random.Random(seed)
    sequence, rest = draw.choice([draw.getrandbits(32), 2**32 - 1]), draw.randbytes(8 * draw.randint(1, 128))
    assert wire.stop_frame(frame(1, sequence, 0.25, []) + rest) == frame(2, sequence + 1, 0.25, []) + rest


class Inbox(links.Framed):
    """The adapter's end, with `packets` waiting for it."""

    def _receive(self, seconds):
        return self.packets.pop(0)

    def _send(self, frame):
        pass

    def close(self):
        pass


@seeded
def test_the_adapter_takes_only_the_answer_to_its_frame(seed):
    draw = random.Random(seed)
    channels, first = draw.randint(1, 128), draw.choice([1, 2**32 - 10])
    link = Inbox({"address": "", "timeout": 60, "resend": 0, "commands": [0], "measures": [0] * channels})
    earlier, wrong = [], 0
    for sequence in range(first, first + 20):
        values = [draw.uniform(-1, 1) for _ in range(channels)]
        answer, false = (frame(1, sequence, sequence / 8, each) for each in (values, [666] * channels))
        at = draw.randrange(1, 16)
        others = [false[: draw.randrange(len(false))], false + b"\0", draw.randbytes(len(false)), *earlier]
        others.append(false[:at] + bytes([false[at] ^ 1 << draw.randrange(8)]) + false[at + 1 :])
        link.packets = [*draw.choices(others, k=draw.randrange(6)), answer]
        wrong += len(link.packets) - 1
        assert list(link.exchange(frame(1, sequence, sequence / 8, [0]))) == values
        earlier.append(answer)
    assert link.rejected == wrong


class Station(servers.Framed):
    """The rig's end, with `packets` and their senders waiting for it."""

    def _receive(self, size):
        return self.packets.pop(0)

    def _send(self, frame, receiver):
        self.answers.append((frame, receiver))


@seeded
def test_the_rig_acts_once_on_each_frame_of_its_master_and_on_nothing_else(seed):
    draw = random.Random(seed)
    first, acted = draw.choice([1, 2**32 - 10]), []
    frames = [frame(1, first + step, step, [step]) for step in range(30)]
    station = Station(None, 0, 0)
    station.packets, station.answers = [], []
    for step, packet in enumerate(frames):
        future = frame(1, first + step + 1, step + 1, [666])
        others = [(each, "master") for each in (*frames[: step + 1], future[: draw.randrange(24)], future + b"\0")]
        others += [(future, "stranger"), (b"\7" + future[1:], "master")]
        station.packets += [(packet, "master"), *draw.choices(others, k=draw.randrange(5))]
    station.packets.append((wire.stop_frame(frames[-1]), "master"))

    def respond(time, commands):
        acted.append((time, *commands))
        return [-commands[0]]

    station.serve(SimpleNamespace(bench=SimpleNamespace(commands=["u"], measures=["r"]), respond=respond))
    assert acted == [(step, step) for step in range(30)]
    expected = [(frame(1, first + step, step, [-float(step)]), "master") for step in range(30)]
    assert list(dict.fromkeys(station.answers[:-1])) == expected
    assert station.answers[-1][0][:4] == b"\2\0\0\0"
