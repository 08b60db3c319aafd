"""What the manual's blocks must give, from the closed forms of the files in `files.py`.

A check applies to each block of its page that has its marker. It gets the folder as `at`, what the commands printed as
`printed`, and a Python block's variables by name.
"""

import json
import tomllib
from types import SimpleNamespace

import numpy as np
import polars as pl
from pytest import approx

import cosim
import pysurr
from tests.manual.files import DUFFING, WEDNESDAY, force
from tests.manual.shell import PATIENCE

CHECKS = []


def expect(page, marker):
    return lambda check: CHECKS.append((page, marker, check))


def settled(fmu, name, **values):
    return cosim.run(fmu, values=values, start=0, stop=1)[name][-1]


def last(path, name):
    return cosim.read_table(path)[name][-1]


@expect("README.md", "pysurr fit")
def _(at, **_):
    assert settled(at / "portable.fmu", "y", f=1020) == approx(1, rel=1e-3)
    assert {"linux64", "win64", "darwin64"} <= set(cosim.describe(at / "portable.fmu").platforms)
    assert "Within the tolerance" in (at / "fast.report.html").read_text(encoding="utf-8")


@expect("architecture.md", "def evolve")
def _(evolve, **_):
    one = np.ones((1, 1))
    assert evolve(np, SimpleNamespace(a=one, b=one), one, 50 * one, None) == approx(2)


@expect("architecture.md", "bench.py:Bench")
def _(at, **_):
    table = cosim.run(at / "rig.fmu", values={"u": 1e-4, "timeout": PATIENCE}, step=1e-3, stop=0.01)
    assert table["r"][-1] == approx(10)


@expect("build.md", "pysurr build")
def _(at, **_):
    assert [len(cosim.describe(at / name).states) for name in ("beam.fmu", "fine.fmu")] == [40, 80]
    assert (at / "fmus" / "crane.fmu").exists()
    assert settled(at / "Tank.fmu", "level") == approx(np.exp(-1), rel=1e-4)
    assert settled(at / "rig.fmu", "y", u=2) == approx(2, rel=1e-4)


@expect("build.md", "pysurr.build")
def _(fmu, **_):
    assert len(cosim.describe(fmu).states) == 40


@expect("calibrate.md", "pysurr calibrate")
def _(at, **_):
    values = tomllib.loads((at / "values.toml").read_text(encoding="utf-8"))["values"]
    assert values == approx({name: DUFFING[name] for name in values}, rel=2e-3)


@expect("calibrate.md", "pysurr.calibrate")
def _(calibration, **_):
    assert calibration.values == approx({name: DUFFING[name] for name in ("delta", "alpha")}, rel=2e-3)


@expect("check.md", "--json")
def _(at, **_):
    findings = json.loads((at / "result.json").read_text(encoding="utf-8"))["findings"]
    assert {each["probe"]: each["status"] for each in findings}["response"] == "pass"


@expect("check.md", "pysurr.check")
def _(report, **_):
    assert report.passed and report["rollback"].status == "pass"


@expect("export.md", "fast3.fmu")
def _(at, **_):
    assert cosim.describe(at / "fast3.fmu").fmi == 3
    for name in ("shared.fmu", "fast_python.fmu"):
        assert settled(at / name, "u", F=100) == approx(100 / 2e4)


@expect("export.md", "pysurr.export")
def _(at, **_):
    assert set(pysurr.info(at / "shared.fmu").platforms) == {"linux64", "win64"}


@expect("fit.md", "beam_recipe.toml")
def _(at, **_):
    assert settled(at / "fast.fmu", "u", r=20) == approx(-20 / 20834.4, rel=1e-2)


@expect("fit.md", "pysurr.fit")
def _(at, result, **_):
    assert result.passed and settled(at / "fast.fmu", "y", f=1020) == approx(1, rel=1e-3)


@expect("fit.md", "pysurr score")
def _(printed, **_):
    assert float(printed.partition("surrogate.start[1]=")[2].partition('"')[0]) == approx(2, rel=1e-4)


@expect("fit.md", "wednesday_inputs.csv")
def _(table, **_):
    assert table["flow"] == approx(WEDNESDAY["flow"], abs=1e-4)


@expect("hardware.md", "pysurr run test.toml")
def _(at, **_):
    results = cosim.read_table(at / "results.csv")
    u = results["frame.x1"]
    assert np.ptp(u) > 1e-4 and results["rig.r"] == approx(100e3 * u + 1e9 * u**3, abs=1e-6)


@expect("hardware.md", "true.csv")
def _(at, **_):
    assert last(at / "true.csv", "x") == approx(1e-3, rel=1e-3)
    assert last(at / "true.csv", "specimen.r") == approx(101, rel=1e-3)


@expect("hardware.md", "pysurr.rig")
def _(results, true, **_):
    assert np.std(results["rig.r"][1:] - true["r"]) == approx(1, rel=0.2)


@expect("hardware.md", "pysurr replay")
def _(at, printed, **_):
    test, whole = (cosim.read_table(at / name) for name in ("results.csv", "whole.csv"))
    assert whole["frame.x3"] == approx(test["frame.x3"], abs=1e-7)
    assert "J9" in printed


@expect("hydraulics.md", "--family hydraulic")
def _(at, **_):
    assert pysurr.info(at / "lift.fmu").surrogate["family"] == "hydraulic"


@expect("hydraulics.md", "Digger.mo")
def _(at, **_):
    assert settled(at / "crane_surrogate.fmu", "z_lift", u_lift=5) > 0.01
    assert settled(at / "digger.fmu", "height") == approx(1, abs=1e-4)


@expect("importing.md", "simulate_fmu")
def _(result, **_):
    assert result["u"][-1] == approx(100 / 2e4)


@expect("importing.md", "model Rig")
def _(table, **_):
    gain = 100 / abs(2e4 * (1 + 0.02 * 20j) + 1.5e5)
    assert table["structure.u"][len(table) // 2 :].max() == approx(gain, rel=1e-2)


@expect("models.md", "arm_actuator")
def _(result, **_):
    whole = cosim.run(pysurr.build("arm"), values={"payload": 150, "u": -0.01}, stop=2)
    assert result["arm.s"][-1] == approx(whole["s"][-1], rel=1e-4)


@expect("models.md", "SprungFourBar")
def _(table, **_):
    assert table["z"] == approx(np.radians(60))


@expect("python.md", "pysurr.fit")
def _(beam, fitted, table, **_):
    assert fitted.passed
    full = cosim.run(beam, input={"time": [0, 0.1, 0.5], "F": [0, 100, 100]})
    assert table["u"][-1] == approx(full["u"][-1], rel=1e-2)


@expect("realtime.md", "cosim.run")
def _(results, **_):
    assert results.timing.steps == len(results) - 1


@expect("recover.md", "pysurr recover")
def _(at, **_):
    found = cosim.read_table(at / "force.csv")
    assert found["f"] == approx(force(found.time), abs=0.01)


@expect("recover.md", "pysurr.recover")
def _(recovery, **_):
    assert recovery["f"] == approx(force(recovery["time"]), abs=0.01)


@expect("run.md", "pysurr run plant.fmu")
def _(at, **_):
    assert last(at / "results.parquet", "beam.u") == approx(90 / 3e4, rel=1e-3)


@expect("run.md", "cosim.System")
def _(table, **_):
    assert len(table) == 5001 and np.ptp(table["beam.u"]) > 1e-4


@expect("scenarios.md", "[[changes]]")
def _(table, **_):
    for stiffness, rows in ((1e4, (table.time > 4) & (table.time < 5)), (2e4, table.time > 9)):
        assert table["spring.f"][rows].max() / table["beam.u"][rows].max() == approx(stiffness, rel=1e-2)


@expect("ssp.md", "pysurr convert")
def _(at, **_):
    assert last(at / "results.csv", "beam.u") == approx(90 / 3e4, rel=1e-4)
    assert cosim.run(at / "system.ssp")["beam.u"][-1] == approx(90 / 3e4, rel=1e-3)


@expect("surrogate-format.md", "simulate(")
def _(y, **_):
    assert y == approx(1)


@expect("sweep.md", "pysurr sweep")
def _(at, **_):
    for name in ("grid", "random"):
        summary = pl.read_csv(at / name / "summary.csv")
        expected = 90 / (2e4 + summary["spring.k"].to_numpy())
        assert summary["final(beam.u)"].to_numpy() == approx(expected, rel=1e-3)


@expect("sweep.md", "cosim.sweep")
def _(result, **_):
    assert result.summary["final(beam.u)"].to_numpy() == approx(90 / 3e4, rel=1e-3)


@expect("tables.md", "F [kN]")
def _(table, **_):
    assert table.units == {"F": "kN"} and table["valve.open"].tolist() == [False, True]
