"""Runs the commands in the heading of each example, in a copy of its folder."""

import re
import shutil

import numpy as np
import pytest
from pytest import approx

import cosim
import pysurr
from pysurr.studies import _hydraulics, crane, fourbar, hil
from tests.manual.blocks import ROOT, commands
from tests.manual.shell import Shell, assert_sound
from tests.modelica.support import needs_modelica

FOLDERS = sorted(path for path in (ROOT / "examples").iterdir() if path.is_dir())
SHORTENED = {"crane_blackbox_recipe.toml": ["--family", "linear", "--duration", "1"]}
"""These fits take minutes as they stand, and may miss their tolerance here."""


def files(folder):
    """Recipes first, since they make what the scenarios use."""
    found = (path for path in folder.iterdir() if path.is_file())
    return sorted(found, key=lambda path: (not path.stem.endswith("_recipe"), path.name))


def commands_of(path):
    return commands("\n".join(re.findall(r"^# {5}(.*)", path.read_text(encoding="utf-8"), re.MULTILINE)))


def first_seconds(table, seconds):
    rows = table.time <= seconds
    return cosim.Table(table.time[rows], {name: table[name][rows] for name in table.names})


def leave_what_the_demo_would(name, folder):
    if name == "hil":
        cosim.write_table(first_seconds(hil.loads()["sweep"], 0.5), folder / "load_sweep.csv")
    elif study := {"crane_hydraulics": crane.STUDY, "fourbar": fourbar.STUDY}.get(name):
        cosim.write_table(first_seconds(_hydraulics.split_input(study), 3), folder / f"{study.name}_split_input.csv")


def assert_split_follows_the_machine(study, folder):
    split = cosim.read_table(folder / "split.csv")
    options = {"stop": split.time[-1], "step": 1e-3, "interval": 0.01, "values": {"friction": 0}}
    whole = cosim.run(pysurr.build(study.name), input=study.manoeuvre, **options)
    for angle in study.angles:
        assert split[f"mechanism.{angle}"] == approx(whole[angle], abs=0.01 * np.ptp(whole[angle]))


def assert_replay_agrees(folder):
    test, frame = (cosim.read_table(folder / name)["frame.u"] for name in ("test.csv", "frame.csv"))
    assert test == approx(frame, abs=0.01 * np.ptp(frame))


def assert_rigs_answer(folder):
    assert cosim.read_table(folder / "daq.csv")["r"][-1] == approx(1e-4 / 0.002 * 0.5 * 500)
    assert cosim.describe(folder / "rig.fmu").variables["r"].unit.name == "kN"


def assert_payload_stays_settable(folder):
    assert cosim.describe(folder / "crane_surrogate.fmu").variables["payload"].causality == "parameter"


CHECKS = {
    "crane": assert_payload_stays_settable,
    "crane_hydraulics": lambda folder: assert_split_follows_the_machine(crane.STUDY, folder),
    "fourbar": lambda folder: assert_split_follows_the_machine(fourbar.STUDY, folder),
    "hil": assert_replay_agrees,
    "rigs": assert_rigs_answer,
}
"""Beyond the exit status of a fit, which says whether it met its tolerance in every scenario."""


@needs_modelica
@pytest.mark.parametrize("example", FOLDERS, ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path):
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    leave_what_the_demo_would(example.name, tmp_path)
    with Shell(tmp_path) as shell:
        for path in files(example):
            for words in commands_of(path):
                shorter = SHORTENED.get(words[2], [])
                shell.run(words + shorter, statuses=(0, 1) if shorter else (0,))
    assert_sound(tmp_path.iterdir())
    if example.name in CHECKS:
        CHECKS[example.name](tmp_path)


@pytest.mark.parametrize("example", FOLDERS, ids=lambda path: path.name)
def test_every_file_has_commands_or_is_used_by_one_that_has(example):
    used = "".join(path.read_text(encoding="utf-8") for path in files(example) if commands_of(path))
    assert [path.name for path in files(example) if path.name not in used] == []
