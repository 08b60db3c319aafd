import subprocess
import sys

import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu

import cosim
from cosim import InputError
from pysurr.bundled_files import bundled
from pysurr.conformance.pyfmi import run_in_pyfmi
from pysurr.hil.adapter import adapter
from tests.hil.support import ScriptedRig, built, ramped
from tests.modelica.support import needs_modelica


def test_the_command_builds_a_valid_fmu_with_units_and_no_rollback(cli, tmp_path):
    with ScriptedRig() as rig:
        options = ["--command", "u=-1:1", "--measure", "r", "--unit", "u=mm", "--unit", "r=kN"]
        cli("adapter", "--udp", rig.address, *options, "-o", "rig.fmu")
    assert not rig.frames
    assert validate_fmu(str(tmp_path / "rig.fmu")) == []
    description = cosim.describe(tmp_path / "rig.fmu")
    assert not description.co_simulation.saves_state
    assert [description.variables[name].unit.factor for name in "ur"] == [1e-3, 1e3]


def test_the_address_is_a_parameter(tmp_path):
    with ScriptedRig() as rehearsal, ScriptedRig() as lab:
        cosim.run(ramped(built(tmp_path, udp=rehearsal.address)), values={"rig.address": lab.address})
        lab.assert_stopped()
    assert not rehearsal.frames


def test_in_fmpy(tmp_path):
    signal = np.array([(0, 0), (1, 1)], [("time", float), ("u", float)])
    with ScriptedRig() as rig:
        result = fmpy.simulate_fmu(
            str(built(tmp_path, udp=rig.address)), stop_time=0.05, output_interval=0.01, input=signal
        )
        rig.assert_stopped()
    assert result["r"][1:] == pytest.approx(100 * result["time"][:-1])


def test_a_host_that_repeats_a_step_stops_the_rig(tmp_path):
    host = """
import os, sys, fmpy
folder = fmpy.extract(sys.argv[1], os.path.abspath("unpacked"))
fmu = fmpy.instantiate_fmu(folder, fmpy.read_model_description(folder), "CoSimulation")
fmu.setupExperiment(); fmu.enterInitializationMode(); fmu.exitInitializationMode()
fmu.doStep(0, 0.01); fmu.doStep(0, 0.01)
"""
    with ScriptedRig() as rig:
        command = [sys.executable, "-c", host, built(tmp_path, udp=rig.address)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        rig.assert_stopped()
    assert "cannot repeat" in done.stderr
    assert len(rig.commands) == 1


@needs_modelica  # PyFMI comes from the same place
def test_in_pyfmi(tmp_path):
    time = np.arange(6) * 0.01
    with ScriptedRig() as rig:
        result = run_in_pyfmi(built(tmp_path, udp=rig.address), time, {"u": time}, ["r"])
        rig.assert_stopped()
    assert result["r"][1:] == pytest.approx(100 * time[:-1])


def test_the_example_driver(tmp_path):
    fmu = adapter(bundled("examples") / "rigs" / "daq_rig.toml", output=tmp_path / "rig.fmu", timeout=20)
    table = cosim.run(ramped(fmu, slope=0.1))
    assert table["rig.r"] == pytest.approx(0.1 * table.time / 0.002 * 0.5 * 500)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"udp": None}, "There is no default"),
        ({"udp": "5005"}, "HOST:PORT"),
        ({"serial": "line"}, "only one way"),
        ({"commands": {"u": None}}, "needs finite limits"),
        ({"commands": {"u": (0, np.inf)}}, "needs finite limits"),
        ({"commands": {"u": (1, -1)}}, "lower one first"),
        ({"commands": {"r": (-1, 1)}}, "already has"),
        ({"rates": {"u": np.nan}}, "rate limit"),
        ({"rates": {"uu": 1}}, "Did you mean 'u'"),
        ({"timeout": 0}, "above 0"),
        ({"timout": 1}, "Did you mean 'timeout'"),
    ],
)
def test_bad_descriptions_are_refused(tmp_path, change, cause):
    with ScriptedRig() as rig, pytest.raises(InputError, match=cause):
        built(tmp_path, **{"udp": rig.address} | change)
    assert not (tmp_path / "rig.fmu").exists()
