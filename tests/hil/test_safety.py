import contextlib
import math
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import zlib

import pytest

import cosim
from cosim import InputError, RunFailed, Step
from tests.hil.support import FRAME, PATIENCE, ScriptedRig, built, ramped, spring, until
from tests.master.fmus import gain, lag, scripted

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def failing(system, match, **options):
    with pytest.raises(RunFailed, match=match) as caught:
        cosim.run(system, **options)
    return caught.value.table


def test_each_frame_has_the_command_for_its_own_time_and_the_run_ends_with_a_stop(tmp_path):
    with ScriptedRig() as rig:
        system = ramped(built(tmp_path, udp=rig.address))
        system.add("double", gain(2)).drive("double.u", system.signals.pop("rig.u")).connect("double.y", "rig.u")
        table = cosim.run(system)
        rig.assert_stopped()
    assert [frame[1] for frame in rig.frames[:5]] == [1, 2, 3, 4, 5]
    assert [frame[2] for frame in rig.frames[:5]] == pytest.approx(table.time[1:])
    assert rig.commands == pytest.approx(2 * table.time[1:])
    assert table["rig.r"] == pytest.approx(200 * table.time)
    assert table.timing.steps == 5


def test_a_command_out_of_range_is_not_sent_and_the_rows_are_kept(tmp_path):
    with ScriptedRig() as rig:
        system = ramped(built(tmp_path, udp=rig.address), slope=30)
        failing(system, "'u' is 1.2 .* outside its limits", output=tmp_path / "out.csv")
        rig.assert_stopped()
    assert rig.commands == pytest.approx([0.3, 0.6, 0.9])
    assert cosim.read_table(tmp_path / "out.csv")["rig.r"] == pytest.approx([0, 30, 60, 90])


@pytest.mark.parametrize("at", [0, 0.025])
def test_a_jump_is_not_sent(tmp_path, at):
    with ScriptedRig() as rig:
        system = ramped(built(tmp_path, udp=rig.address, rates={"u": 10}))
        system.signals["rig.u"] = Step(0.2, at)
        failing(system, "too fast")
        rig.assert_stopped()
    assert not any(rig.commands)


def test_the_rate_limit_holds_by_the_wall_clock_in_a_run_that_is_not_paced(tmp_path):
    with (
        ScriptedRig() as rig,
        cosim.Simulation(ramped(built(tmp_path, udp=rig.address, rates={"u": 1}), stop=1), realtime=False) as test,
    ):
        began = time.perf_counter()
        test.run_until(0.5)
        assert time.perf_counter() - began > 0.48


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("self.y = math.nan", "not finite"),
        ("self.y = math.inf", "not finite"),
        ("raise ValueError('broken')", "'other'"),
        ("ctypes.string_at(0)", "(?s)'other' crashed.*The rig at"),
        ("time.sleep(600)", "(?s)'other' hung.*The rig at"),
    ],
)
def test_a_fault_in_another_fmu_stops_the_rig(tmp_path, fault, cause):
    other = scripted({"y": ("Real", "output", 0.0)}, step=f"self.y = t + h\nif t > 0.025: {fault}")
    with ScriptedRig() as rig:
        system = ramped(built(tmp_path, udp=rig.address, timeout=3))
        system.signals.clear()
        table = failing(system.add("other", other).connect("other.y", "rig.u"), cause)
        rig.assert_stopped()
    assert rig.commands == pytest.approx([0.01, 0.02, 0.03])
    assert table["rig.r"] == pytest.approx([0, 1, 2, 3])


@pytest.mark.parametrize(("value", "cause"), [(51, "outside its limits"), (math.nan, "not finite")])
def test_a_bad_measurement_stops_the_rig(tmp_path, value, cause):
    with ScriptedRig(lambda frame: spring(frame) if frame[1] < 3 else [FRAME.pack(*frame[:3], value)]) as rig:
        table = failing(ramped(built(tmp_path, (-50, 50), udp=rig.address)), f"measurement 'r' .* {cause}")
        rig.assert_stopped()
    assert len(rig.commands) == 3
    assert table["rig.r"] == pytest.approx([0, 1, 2])


def impostors(frame):
    kind, sequence, stamp, _ = frame
    right = FRAME.pack(kind, sequence, stamp, 666)
    stale, early = (FRAME.pack(kind, sequence + shift, stamp, 666) for shift in (-1, 1))
    return [
        stale,
        early,
        right[:-1],
        right + b"\0",
        b"",
        FRAME.pack(7, sequence, stamp, 666),
        FRAME.pack(kind, sequence, -1, 666),
    ]


def test_only_the_answer_to_a_frame_is_taken_for_its_measurement(tmp_path):
    def script(frame):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stranger:
            stranger.sendto(FRAME.pack(*frame[:3], 666), rig.senders[-1])
        return impostors(frame) + 2 * spring(frame)

    with ScriptedRig(script) as rig:
        table = cosim.run(ramped(built(tmp_path, udp=rig.address)), record=["rig.r", "rig.rejected"])
    assert table["rig.r"] == pytest.approx(100 * table.time)
    assert table["rig.rejected"][-1] == 5 * 7 + 4


@pytest.mark.parametrize("script", [lambda frame: [], impostors])
def test_a_rig_without_valid_answers_is_stopped(tmp_path, script):
    with ScriptedRig(script) as rig:
        table = failing(
            ramped(built(tmp_path, udp=rig.address, timeout=0.3, resend=0.05)), "no valid answer within 0.3"
        )
        rig.assert_stopped()
    assert set(rig.commands) == {0.01}
    assert len(table) == 1


def test_a_stop_that_is_not_confirmed_is_repeated_and_reported(tmp_path):
    with ScriptedRig(lambda frame: [], confirms=False) as rig:
        failing(ramped(built(tmp_path, udp=rig.address, timeout=0.1)), "did not confirm")
        until(lambda: sum(frame[0] == 2 for frame in rig.frames) == 10)


def test_without_a_rate_a_long_step_allows_no_jump(tmp_path):
    with ScriptedRig() as rig:
        failing(built(tmp_path, udp=rig.address, rates={}), "too fast", values={"u": 1}, step=0.1)
        rig.assert_stopped()
    assert not rig.commands


def test_no_command_follows_a_stop_from_another_thread(tmp_path):
    with ScriptedRig() as rig:
        fmu = built(tmp_path, udp=rig.address, rates={"u": 0.1})
        with cosim.Simulation(fmu, step=3, realtime=False) as test:
            test.step()
            test["u"] = 0.3
            threading.Timer(0.1, test.stop_rigs).start()
            with pytest.raises(cosim.RunError, match=r"ended during a step|no more steps"):
                test.step()
        rig.assert_stopped()
    assert rig.commands == [0]


def test_a_lost_packet_is_made_up_for_by_the_same_frame(tmp_path):
    with ScriptedRig(lambda frame: spring(frame) if rig.frames.count(frame) > 1 else []) as rig:
        table = cosim.run(ramped(built(tmp_path, udp=rig.address, resend=0.01)))
    assert table["rig.r"] == pytest.approx(100 * table.time)


def test_a_rig_that_has_stopped_itself_ends_the_run(tmp_path):
    with ScriptedRig(lambda frame: [FRAME.pack(2, *frame[1:])]) as rig:
        failing(ramped(built(tmp_path, udp=rig.address)), "stopped by itself")


@posix
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGHUP", "SIGTSTP", "SIGKILL"])
def test_ending_the_program_stops_the_rig(tmp_path, number):
    with ScriptedRig() as rig:
        cosim.save_system(ramped(built(tmp_path, udp=rig.address), slope=0.001, stop=100), tmp_path / "test.toml")
        command = [sys.executable, "-m", "pysurr", "run", "test.toml", "-o", "out.csv"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as program:
            try:
                until(lambda: len(rig.frames) > 5)
                program.send_signal(getattr(signal, number))
                rig.assert_stopped()
                printed = program.communicate(timeout=PATIENCE)[0]
            finally:
                program.kill()
    if number != "SIGKILL":
        assert len(cosim.read_table(tmp_path / "out.csv")) >= 5
        assert "Real time:" in printed


@pytest.mark.parametrize("streamed", [True, False])
def test_an_error_in_a_callback_stops_the_rig_and_keeps_the_rows(tmp_path, streamed):
    def live(rows, timing):
        if timing.steps > 3:
            raise ValueError("broken view")

    with ScriptedRig() as rig:
        system = ramped(built(tmp_path, udp=rig.address), slope=0.001, stop=100)
        with pytest.raises(ValueError, match="broken view") as caught:
            cosim.run(system, live=live, output=tmp_path / "out.csv" if streamed else None)
        rig.assert_stopped()
    kept = tmp_path / "out.csv" if streamed else str(caught.value).partition(" are in ")[2][:-1]
    assert len(cosim.read_table(kept)) >= len(rig.commands)
    os.unlink(kept)  # noqa: PTH108


def test_an_error_in_the_callers_loop_stops_the_rig(tmp_path):
    with ScriptedRig() as rig:
        with pytest.raises(ZeroDivisionError), cosim.Simulation(built(tmp_path, udp=rig.address), step=0.01) as test:
            test["u"] = 0.1
            test.step()
            test["u"] = test["r"] / 0
        rig.assert_stopped()
    assert rig.commands == [0.1]


def test_step_control_is_refused_before_anything_is_sent(tmp_path):
    with ScriptedRig() as rig, pytest.raises(InputError, match="cannot repeat"):
        cosim.run(ramped(built(tmp_path, udp=rig.address)), tolerance=1e-3)
    assert not rig.frames


@pytest.mark.parametrize("settings", [{}, {"scheme": "gauss-seidel"}, {"extrapolation": "linear"}, {"isolated": True}])
def test_no_scheme_or_algebraic_loop_repeats_a_step(tmp_path, settings):
    with ScriptedRig() as rig:
        system = cosim.System().add("rig", built(tmp_path, udp=rig.address)).add("lag", lag())
        system.add("a", gain(0.5, 0.01)).add("b", gain(0.5)).connect("a.y", "b.u").connect("b.y", "a.u")
        system.connect("a.y", "lag.u").connect("lag.y", "rig.u", gain=0.1)
        table = cosim.run(system, step=0.01, stop=0.05, **settings)
    assert rig.commands == pytest.approx(0.1 * table["lag.y"][1:])


def test_an_adapter_with_a_longer_step_of_its_own(tmp_path):
    with ScriptedRig() as rig:
        system = cosim.System().add("rig", built(tmp_path, udp=rig.address), step=0.02).add("lag", lag())
        table = cosim.run(system.connect("lag.y", "rig.u", gain=0.1), step=0.005, stop=0.06)
    assert [frame[2] for frame in rig.frames[:3]] == pytest.approx([0.02, 0.04, 0.06])
    assert rig.commands == pytest.approx(0.1 * table["lag.y"][4::4])


@posix
@pytest.mark.parametrize("ending", ["silence", "crash"])
def test_a_noisy_serial_line(tmp_path, ending):
    import tty

    near, far = os.openpty()
    tty.setraw(far)
    frames = []

    def wrapped(frame):
        return b"\x5a\xa5" + frame + struct.pack("<I", zlib.crc32(frame))

    def serve():
        with os.fdopen(near, "r+b", buffering=0, closefd=False) as line:
            while not frames or frames[-1][0] == 1:
                packet = b""
                while len(packet) < 30:
                    packet += line.read(30 - len(packet))
                frames.append(frame := FRAME.unpack(packet[2:-4]))
                line.write(packet)  # an echo
                if frame[0] == 1 and frame[1] < 4:
                    right = wrapped(spring(frame)[0])
                    flipped = right[:20] + bytes([right[20] ^ 1]) + right[21:]
                    line.write(
                        b"\xa5junk" + flipped + right[:11] + b"".join(map(wrapped, impostors(frame))) + 2 * right
                    )

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    system = ramped(built(tmp_path, serial=os.ttyname(far), timeout=3))
    if ending == "crash":
        system.add("other", scripted({"y": ("Real", "output", 0.0)}, step="if t > 0.025: ctypes.string_at(0)"))
    table = failing(system, "no valid answer" if ending == "silence" else "(?s)crashed.*sent the stop")
    thread.join(PATIENCE)
    os.close(near)
    os.close(far)
    assert table["rig.r"] == pytest.approx([0, 1, 2, 3])
    assert frames[-1][0] == 2


@contextlib.contextmanager
def tcp_rig(third_answer=lambda answer, earlier: answer, clock=lambda time: time):
    """A spring. Yields its address, and the start of each message that it got."""
    messages, answers = [], []

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            messages.append(struct.unpack("<11i", stream.read(44)))
            while len(message := stream.read(2048)) == 2048:
                messages.append(struct.unpack_from("<3d", message))
                if messages[-1][0] == 6:
                    answers.append(struct.pack("<256d", 100 * messages[-2][1], clock(messages[-2][2]), *[0] * 254))
                    connection.sendall(third_answer(*answers[:0:-1]) if len(answers) == 3 else answers[-1])
                if messages[-1][0] == 99:
                    return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", messages
        thread.join(PATIENCE)


@pytest.mark.parametrize(
    ("third_answer", "cause"),
    [
        (lambda answer, earlier: b"", "no valid answer"),
        (lambda answer, earlier: answer[:1024], "no valid answer"),
        (lambda answer, earlier: 2 * answer, "more than it was asked"),
        (lambda answer, earlier: earlier, "repeated its answer for t = 0.02 s"),
    ],
)
def test_a_tcp_stream_out_of_step_stops_the_rig(tmp_path, third_answer, cause):
    with tcp_rig(third_answer) as (address, messages):
        table = failing(ramped(built(tmp_path, tcp=address, timeout=2)), cause)
    assert messages[:3] == [(1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 256), (3, 0.01, 0.01), (6, 0, 0)]
    assert messages[-1][0] == 99
    assert table["rig.r"] == pytest.approx([0, 1, 2])


@pytest.mark.parametrize("clock", [lambda time: 0, lambda time: 77 + time // 0.025])
def test_a_tcp_rig_may_have_no_clock_or_its_own(tmp_path, clock):
    with tcp_rig(clock=clock) as (address, messages):
        assert not cosim.run(ramped(built(tmp_path, tcp=address), slope=0))["rig.r"].any()
    assert [message[0] for message in messages[1:]] == [3, 6] * 5 + [99]


@posix
def test_a_crash_sends_a_tcp_rig_the_stop(tmp_path):
    other = scripted({"y": ("Real", "output", 0.0)}, step="if t > 0.025: ctypes.string_at(0)")
    with tcp_rig() as (address, messages):
        failing(ramped(built(tmp_path, tcp=address)).add("other", other), "(?s)crashed.*sent the stop")
    assert [message[0] for message in messages[1:]] == [3, 6] * 3 + [99]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise OSError('board unplugged')", "board unplugged"),
        ("return None", "must return a list"),
        ("import ctypes; ctypes.string_at(0)", "(?s)crashed.*was stopped"),
    ],
)
def test_a_failing_driver_class_is_told_to_stop(tmp_path, fault, cause):
    (tmp_path / "board.py").write_text(
        "from pathlib import Path\nclass Board:\n def __init__(self, mark): self.mark = mark\n"
        f" def exchange(self, time, commands):\n  if time > 0.025: {fault}\n  return [100 * commands[0]]\n"
        " def stop(self): Path(self.mark).touch()\n"
    )
    fmu = built(tmp_path, driver=f"{tmp_path / 'board.py'}:Board", options={"mark": str(tmp_path / "stopped")})
    assert failing(ramped(fmu), cause)["rig.r"] == pytest.approx([0, 1, 2])
    assert (tmp_path / "stopped").exists()
