import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

import cosim
from cosim import InputError, Sine, System
from cosim.files import cache_folder
from cosim.hil.rig import rig
from pysurr.hil.replay import replay
from tests.hil.support import FRAME, PATIENCE, ScriptedRig, built, ramped
from tests.master.fmus import gain, linear

OPENSEES = "openseespylinux==3.7.1.2"


def structure():
    return linear(["F", "r"], ["x"], A=[[0, 1], [-100, -4]], B=[[0, 0], [1, -1]], C=[1, 0])


def hybrid(specimen):
    system = System().add("frame", structure()).add("rig", specimen).drive("frame.F", Sine(2, 10))
    return (
        system.connect("frame.x", "rig.u").connect("rig.r", "frame.r").configure(step=0.005, stop=0.5, realtime=False)
    )


def viscoelastic():
    return linear(["u"], ["r"], A=-20, B=20, C=-30, D=80)


@pytest.mark.parametrize(
    "link", [{"udp": "0"}, {"udp": "0", "loss": 0.2}, {"tcp": "0"}, {"serial": "pty", "loss": 0.1}]
)
def test_a_rehearsal_equals_coupling_the_fmus_directly(tmp_path, link):
    if "serial" in link and os.name != "posix":
        pytest.skip("needs a pseudo-terminal")
    direct = cosim.run(hybrid(viscoelastic()))
    with rig(viscoelastic(), watchdog=PATIENCE, **link) as virtual:
        system = hybrid(built(tmp_path, resend=0.005, **{virtual.protocol: virtual.address}))
        for _ in range(2):
            table, session = cosim.run(system), virtual.wait(PATIENCE)
            assert session.fault is None
            assert table["rig.r"] == pytest.approx(direct["rig.r"], abs=1e-10)
            assert session.table["u"] == pytest.approx(direct["frame.x"][1:], abs=1e-10)
    assert replay(table, scenario=system, model=structure())["frame.x"] == pytest.approx(direct["frame.x"], abs=1e-10)


def test_an_actuator_with_delay_noise_and_quantisation(tmp_path):
    actuator, specimen = linear(["u"], ["x"], D=0.5), linear(["x"], ["r"], D=100)
    flaws = {"delay": 0.025, "noise": {"r": 0.3}, "quantisation": {"r": 0.125}}
    with rig(specimen, actuator=actuator, measures=["r"], watchdog=PATIENCE, **flaws) as virtual:
        table = cosim.run(ramped(built(tmp_path, udp=virtual.address), slope=0.1, stop=5), realtime=False)
        true = virtual.wait(PATIENCE).table
    assert true["r"] == pytest.approx(5 * np.maximum(true.time - 0.025, 0))
    assert not (table["rig.r"] % 0.125).any()
    assert np.std(table["rig.r"][1:] - true["r"]) == pytest.approx(0.3, rel=0.15)


def test_a_specimen_with_a_step_of_its_own(tmp_path):
    with rig(viscoelastic(), step=0.001, watchdog=PATIENCE) as virtual:
        table = cosim.run(hybrid(built(tmp_path, udp=virtual.address)))
    assert table["rig.r"] == pytest.approx(cosim.run(hybrid(viscoelastic()))["rig.r"], abs=1e-10)


def client(address):
    connection = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", int(address.split(":")[1])))
    return connection


def test_the_rig_acts_once_on_each_frame_of_its_own_master():
    with (
        rig(gain(100), watchdog=PATIENCE) as virtual,
        client(virtual.address) as master,
        client(virtual.address) as other,
    ):
        for sequence in (1, 2, 2):
            master.send(FRAME.pack(1, sequence, 0.01 * sequence, sequence))
            assert FRAME.unpack(master.recv(99)) == (1, sequence, 0.01 * sequence, 100 * sequence)
        other.send(FRAME.pack(1, 3, 0.03, 666))
        for packet in (FRAME.pack(1, 1, 0.01, 666), FRAME.pack(1, 3, 0.03, 666)[:-1], b"", FRAME.pack(2, 3, 0.02, 2)):
            master.send(packet)
        session = virtual.wait(PATIENCE)
    assert (session.table["u"].tolist(), session.ignored, session.fault) == ([1, 2], 5, None)


def test_the_watchdog_stops_a_rig_without_a_master_and_it_stays_stopped():
    with rig(gain(100), watchdog=0.2) as virtual, client(virtual.address) as master:
        master.send(FRAME.pack(1, 1, 0.01, 1))
        master.recv(99)
        assert "watchdog" in virtual.wait(PATIENCE).fault
        master.send(FRAME.pack(1, 2, 0.02, 1))
        assert FRAME.unpack(master.recv(99))[:2] == (2, 2)


def test_the_commands(cli, tmp_path):
    command = [sys.executable, "-m", "pysurr", "rig", gain(100), "--watchdog", "20", "-o", "rig.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as program:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", program.stdout.readline())[0]
            cosim.save_system(hybrid(built(tmp_path, udp=address)), tmp_path / "test.toml")
            assert "100 steps" in cli("run", "test.toml", "--realtime", "-o", "out.csv").stdout
            assert program.wait(PATIENCE) == 0
        finally:
            program.kill()
    assert len(cosim.read_table(tmp_path / "rig.csv")) == 100
    cli("replay", "out.csv", "--scenario", "test.toml", "--model", structure(), "-o", "whole.csv")
    scores = cli("track", "out.csv", "--target", "frame.x", "--measured", "frame.x", "--reference", "whole.csv").stdout
    assert "J4    0.000" in scores


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": 1}, "share"),
        ({"noise": {"yy": 1}}, "Did you mean 'y'"),
        ({"delay": -1}, "0 or more"),
        ({"udp": "x"}, "HOST:PORT"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        rig(gain(100), **options)


_ANALYSIS = """
import json, sys
import openseespylinux.opensees as ops
port, method = int(sys.argv[1]), sys.argv[2]
ops.model("basic", "-ndm", 1, "-ndf", 1)
ops.node(1, 0.0); ops.node(2, 0.0, "-mass", 1.0); ops.fix(1, 1)
if port:
    ops.element("genericClient", 1, "-node", 2, "-dof", 1, "-server", port, "127.0.0.1")
else:
    ops.uniaxialMaterial("Elastic", 1, 100.0); ops.element("zeroLength", 1, 1, 2, "-mat", 1, "-dir", 1)
ops.timeSeries("Trig", 1, 0.0, 10.0, 0.4); ops.pattern("Plain", 1, 1); ops.load(2, 1.0)
ops.system("FullGeneral"); ops.numberer("Plain"); ops.constraints("Plain"); ops.test("NormDispIncr", 1e-13, 20)
if method == "explicit":
    ops.integrator("NewmarkExplicit", 0.5); ops.algorithm("Linear")
else:
    ops.integrator("Newmark", 0.5, 0.25); ops.algorithm("Newton")
ops.analysis("Transient")
history = []
for _ in range(50):
    assert ops.analyze(1, 0.01) == 0
    history.append(ops.nodeDisp(2, 1))
ops.wipe()
print(json.dumps(history))
"""


@pytest.fixture(scope="module")
def opensees():
    folder = cache_folder("test-packages") / OPENSEES.replace("==", "-")
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            install = [
                "install",
                "--quiet",
                "--no-deps",
                "--no-compile",
                "--upgrade",
                "--target",
                str(folder),
                OPENSEES,
            ]
            if (
                sys.platform != "linux"
                or subprocess.run([sys.executable, "-m", "pip", *install], check=False).returncode
            ):
                pytest.skip("openseespy cannot be installed here")
            (folder / "installed").touch()
    environment = os.environ | {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder / "openseespylinux" / "lib")}

    def analyse(address, method):
        command = [sys.executable, "-c", _ANALYSIS, address.rpartition(":")[2], method]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, timeout=60)
        return json.loads(done.stdout) if done.stdout.startswith("[") else done.stderr

    if isinstance(failure := analyse("0", "explicit"), str):
        pytest.skip(f"openseespy does not load here: {failure[-300:]}")
    return analyse


@pytest.mark.parametrize("method", ["explicit", "implicit"])
def test_opensees_gets_from_an_fmu_what_its_own_spring_gives(opensees, method):
    with rig(gain(100), opensees="0") as server:
        assert opensees(server.address, method) == pytest.approx(opensees("0", method), abs=1e-12)
        assert server.wait(PATIENCE).fault is None


def test_opensees_moves_a_rig_once_per_step_and_may_not_iterate_on_it(opensees, tmp_path):
    with ScriptedRig() as lab, rig(built(tmp_path, udp=lab.address), opensees="0") as server:
        history = opensees(server.address, "explicit")
        lab.assert_stopped()
    assert history == pytest.approx(opensees("0", "explicit"), abs=1e-12)
    assert lab.commands == pytest.approx(history)
    with ScriptedRig() as lab, rig(built(tmp_path, udp=lab.address), opensees="0", stiffness=[100]) as server:
        opensees(server.address, "implicit")
        assert "cannot repeat a step" in server.wait(PATIENCE).fault
        assert lab.stopped.wait(PATIENCE)
    assert len(lab.commands) == 1
