import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from cosim import InputError, System, read_table, sweep
from cosim.master.sweep import design
from cosim.system.system import Component
from pysurr import export
from pysurr.surrogates.definition import Port, Surrogate
from tests.master.fmus import scripted

TIMES = {"stop": 2, "step": 0.5}


@pytest.fixture(scope="module")
def ramp():
    """y = a + b·t. It fails if a is negative, and sleeps for `pause` in each step."""
    variables = dict.fromkeys(("a", "b", "pause"), ("Real", "parameter", 0.0)) | {"y": ("Real", "output", 0.0)}
    step = "time.sleep(self.pause)\nassert self.a >= 0\nself.y = self.a + self.b * (t + h)"
    return scripted(variables, step=step, end_of_start="self.y = self.a")


def test_a_grid_is_summed_up(ramp, tmp_path):
    result = sweep(ramp, grid={"a": [1, 2], "b": np.array([-1, 0.5])}, output=tmp_path, **TIMES)
    assert result.summary.select("run", "a", "b", "final(y)", "min(y)", "max(y)", "mean(y)").rows() == [
        (1, 1, -1, -1, -1, 1, 0),
        (2, 1, 0.5, 2, 1, 2, 1.5),
        (3, 2, -1, 0, 0, 2, 1),
        (4, 2, 0.5, 3, 2, 3, 2.5),
    ]
    assert_allclose(result.table(4)["y"], 2 + 0.5 * result.table(4).time)


def test_random_points_are_seeded_and_fill_their_ranges():
    names, points = design({"g": [1, 2]}, {"a": (10, 20)}, 10, seed=3)
    assert names == ["g", "a"]
    assert sorted(int(a) for g, a in points if g == 2) == list(range(10, 20))
    assert (
        points == design({"g": [1, 2]}, {"a": (10, 20)}, 10, 3)[1] != design({"g": [1, 2]}, {"a": (10, 20)}, 10, 4)[1]
    )


def test_failed_runs_are_reported_and_the_rest_kept(ramp, cli, tmp_path):
    done = cli("sweep", ramp, "--grid", "a=-1:1:3", "--set", "b=1", "--stop", 2, "--step", 1, "-o", "out", status=1)
    assert "2 of 3 runs done" in done.stdout and "run 1:" in done.stderr
    summary = pl.read_csv(tmp_path / "out" / "summary.csv")
    assert summary.select("a", "status", "final(y)").rows() == [(-1, "failed", None), (0, "ok", 2), (1, "ok", 3)]


@pytest.mark.parametrize("mishap", ["assert False", "os.abort()"])
def test_a_run_that_fails_or_crashes_keeps_its_rows_apart(mishap, tmp_path):
    variables = {"last": ("Real", "parameter", 0.0), "y": ("Real", "output", 0.0)}
    fmu = scripted(variables, step=f"if t >= self.last: {mishap}\nself.y = t + h")
    result = sweep(fmu, grid={"last": [1, 9]}, output=tmp_path, **TIMES)
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["000001.failed.parquet", "000002.parquet"]
    assert read_table(tmp_path / "runs" / "000001.failed.parquet")["y"].tolist() == [0, 0.5, 1]
    assert result.summary["max(y)"].to_list() == [None, 2]


def test_an_fmu_that_changes_the_working_folder_does_not_move_the_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"a": ("Real", "parameter", 0.0), "y": ("Real", "output", 0.0)}
    fmu = scripted(variables, step="os.chdir(os.environ['TMPDIR'])\nself.y = self.a")
    assert sweep(fmu, grid={"a": [3]}, output="out", **TIMES).table(1)["y"][-1] == 3


def test_runs_are_summed_up_alike_whether_short_long_or_stored(tmp_path):
    arrays = {"A": 0, "B": 1, "c": 0, "C": 1, "D": 0, "d": 0, "x0": 0}
    ports = {"inputs": [Port("u")], "outputs": [Port("y")]}
    integrator = Surrogate(family="linear", arrays=arrays, **ports, step=0.5, continuous=True)
    fmu = export(integrator, tmp_path / "integrator.fmu", platforms=["host"])
    for step, reused in ((0.5, 0), (0.5, 1), (1e-6, 0)):
        result = sweep(fmu, grid={"u": [3]}, output=tmp_path / f"step {step}", stop=2, step=step)
        assert result.reused == reused
        assert_allclose(result.summary.select("end_time", "final(y)", "min(y)", "mean(y)").row(0), (2, 6, 0, 3))


def test_a_killed_sweep_resumes(ramp, tmp_path):
    arguments = ["--grid", "a=1,2,3,4", "--set", "pause=0.1", "--stop", "2", "--step", "0.5", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "pysurr", "sweep", ramp, *arguments, "-o", tmp_path]) as process:
        while process.poll() is None and not (stored := list(tmp_path.glob("runs/??????.parquet"))):
            time.sleep(0.02)
        process.kill()
    written = stored[0].stat().st_mtime_ns
    result = sweep(ramp, grid={"a": ["1", "2", "3", "4"]}, values={"pause": "0.1"}, output=tmp_path, **TIMES)
    assert result.reused >= 1 and stored[0].stat().st_mtime_ns == written
    assert result.summary["final(y)"].to_list() == [1, 2, 3, 4]
    assert len(list((tmp_path / "runs").iterdir())) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_ends_the_runs_under_way(ramp, tmp_path):
    arguments = ["--grid", "a=1,2", "--set", "pause=0.01", "--stop", "1e6", "--step", "1", "-o", tmp_path]
    with subprocess.Popen(
        [sys.executable, "-m", "pysurr", "sweep", ramp, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("runs/*")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        try:
            assert "again to resume" in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert not list(tmp_path.glob("runs/*"))


def test_a_folder_holds_one_sweep(ramp, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'pause'"):
        sweep(ramp, grid={"paus": range(500)}, output=tmp_path, **TIMES)
    sweep(ramp, grid={"a": [1]}, output=tmp_path, **TIMES)
    with pytest.raises(InputError, match="other parameter values"):
        sweep(ramp, grid={"a": [2]}, output=tmp_path, **TIMES)
    with pytest.raises(InputError, match="scenario that has changed"):
        sweep(ramp, grid={"a": [1]}, values={"b": 1}, output=tmp_path, **TIMES)
    (tmp_path / "sweep.json").unlink()
    with pytest.raises(InputError, match="no sweep wrote"):
        sweep(ramp, grid={"a": [1]}, output=tmp_path, **TIMES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to sweep"),
        ({"parameters": {"a": (0, 1)}}, "--samples"),
        ({"parameters": {"a": (1, 0)}, "samples": 2}, "lower to a higher"),
        ({"grid": {"a": range(2000), "b": range(2000)}}, "4,000,000 runs"),
        ({"grid": {"a": [1]}, "values": {"a": 2}}, "both set and swept"),
    ],
)
def test_refusals(ramp, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep(ramp, output=tmp_path, **options)


def test_a_cluster_receives_the_fmu(ramp, tmp_path, monkeypatch):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        # The workers keep the folder that they started in, so this path leads nowhere for them.
        monkeypatch.chdir(tmp_path)
        (tmp_path / "only here.fmu").write_bytes(ramp.read_bytes())
        system = System({"": Component(Path("only here.fmu"))})
        result = sweep(system, grid={"a": [-1, 1, 2]}, cluster=cluster.scheduler_address, output="out", **TIMES)
    assert result.summary["final(y)"].to_list() == [None, 1, 2]
    assert result.table(3)["y"].tolist() == [2] * 5


def test_booleans_on_the_grid_are_booleans_in_the_summary(tmp_path):
    variables = {"on": ("Boolean", "parameter", False), "y": ("Real", "output", 0.0)}
    fmu = scripted(variables, step="self.y = float(self.on)")
    sweep(fmu, grid={"on": ["true", False]}, output=tmp_path, **TIMES)
    assert pl.read_csv(tmp_path / "summary.csv").select("on", "final(y)").rows() == [(True, 1), (False, 0)]
