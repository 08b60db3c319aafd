import subprocess
import sys
from dataclasses import replace

import pysurr
from tests.conformance.faulty import edited
from tests.exporters.support import exported
from tests.surrogates.cases.linear import oscillator
from tests.surrogates.examples import awkward


def test_it_shows_ports_platforms_and_scores(cli, tmp_path):
    scores = {"held out": {"u": {"nrmse": 0.012345}}, "runs": [{"name": "sweep"}]}
    pysurr.export(replace(oscillator(), scores=scores), tmp_path / "a.fmu", platforms=["macos", "windows"])
    lines = [" ".join(line.split()) for line in cli("info", "a.fmu").stdout.splitlines()]
    assert "Platforms aarch64-darwin, darwin64 (x86_64 and aarch64), win64, C sources" in lines
    assert {"F N 0.0 -250:250 -1:1 Load", "v r", "nrmse 0.01235", "name sweep"} <= set(lines)
    assert pysurr.info(tmp_path / "a.fmu").surrogate["scores"] == scores
    assert repr(pysurr.info(tmp_path / "a.fmu")) + "\n" == cli("info", "a.fmu").stdout


def test_it_runs_none_of_the_fmus_code(cli, tmp_path):
    on_load = "__attribute__((constructor)) static void loaded(void) { exit(7); }\n#define OK 0"
    assert "Inputs" in cli("info", edited(tmp_path, [("sources/instance.h", "#define OK 0", on_load)])).stdout


def test_control_characters_do_not_reach_the_terminal(cli):
    shown = cli("info", exported(replace(awkward(), scores={"\x1b[2J": 1})), "--all").stdout
    assert "surrogate_.state[1]" in shown
    assert "\x1b" not in shown


def test_it_needs_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pysurr", "info", exported(oscillator())]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert not {"casadi", "fmpy", "numba", "numpy", "torch"} & {line.split("|")[-1].strip() for line in lines}


def test_a_file_that_is_no_fmu_is_refused(cli, tmp_path):
    (tmp_path / "a.fmu").write_text("text")
    assert "not a readable zip" in cli("info", "a.fmu", status=2).stderr
