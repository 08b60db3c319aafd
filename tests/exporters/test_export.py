import zipfile
from dataclasses import replace

import numpy as np
import pytest
from fmpy.fmi1 import FMICallException

import pysurr
from cosim.fmu.describe import describe
from pysurr.conformance.pyfmi import run_in_pyfmi
from pysurr.exporters import native
from pysurr.surrogates.definition import names
from pysurr.surrogates.simulate import simulate
from tests.exporters.support import exported, instance, play, started
from tests.surrogates.cases.linear import lag, modal
from tests.surrogates.cases.narx import network
from tests.surrogates.examples import EXAMPLES, assert_agree, excitation

LAG = replace(lag(), report="<h1>Report</h1>", scores={"y": 0.25})


def test_any_export_can_be_exported_again_with_nothing_lost(cli, tmp_path):
    cli("export", exported(LAG), "--format", "pythonfmu", "-o", "python.fmu")
    cli("export", "python.fmu", "--platform", "host", "-o", "native.fmu")
    assert (tmp_path / "native.fmu").read_bytes() == exported(LAG).read_bytes()
    assert zipfile.ZipFile(tmp_path / "native.fmu").read("documentation/index.html") == b"<h1>Report</h1>"


def test_platforms_and_version_are_chosen_on_the_command_line(cli, tmp_path):
    cli("export", exported(LAG), "--fmi", "3", "--platform", "Windows", "--platform", "aarch64-darwin", "-o", "a.fmu")
    description = describe(tmp_path / "a.fmu")
    assert (description.fmi, description.platforms) == (3, ("aarch64-darwin", "x86_64-windows"))


def test_new_scores_need_no_new_binary(tmp_path, monkeypatch):
    before = describe(exported(LAG))
    monkeypatch.delattr(native, "compile_library")
    after = describe(pysurr.export(replace(LAG, scores={"y": 1}), tmp_path / "a.fmu", platforms="host"))
    assert after.token == before.token


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "python"}, "Did you mean 'pythonfmu'"),
        ({"fmi": 1}, "Choose 2 or 3"),
        ({"format": "pythonfmu", "fmi": 3}, "Only the native format"),
        ({"format": "pythonfmu", "platforms": ["linux", "macos"]}, "no binary for x86_64-darwin"),
        ({"format": "modelica"}, "Use .mo"),
        ({"platforms": ["windoze"]}, "Did you mean 'windows'"),
    ],
)
def test_bad_options_leave_the_old_file_alone(tmp_path, options, message):
    (tmp_path / "old.fmu").write_text("old")
    with pytest.raises(pysurr.InputError, match=message):
        pysurr.export(LAG, tmp_path / "old.fmu", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_surrogate_past_the_limits_is_refused(tmp_path):
    with pytest.raises(pysurr.InputError, match="The limit is 200,000"):
        pysurr.export(network(4, 10_000), tmp_path / "a.fmu")
    with pytest.raises(pysurr.InputError, match="302 states"):
        pysurr.export(modal(151), tmp_path / "a.fmu")


@pytest.mark.parametrize("nominal", [0.0, np.nan, -2.0])
def test_an_input_stays_discrete_and_its_nominal_legal_when_exported_again(tmp_path, nominal):
    port = replace(LAG.inputs[0], discrete=True, nominal=nominal)
    first = pysurr.export(replace(LAG, inputs=(port,)), tmp_path / "first.fmu", platforms="none")
    for fmu in (first, pysurr.export(first, tmp_path / "again.fmu", fmi=3, platforms="none")):
        variable = describe(fmu).variables["u"]
        assert (variable.variability, variable.nominal) == ("discrete", 2 if nominal < 0 else None)


def test_the_source_is_never_overwritten(cli):
    assert "also an input" in cli("export", exported(LAG), "-o", exported(LAG), status=2).stderr


@pytest.mark.parametrize("wrapper", ["fmi2", "pythonfmu"])
@pytest.mark.parametrize("name", {surrogate.family: name for name, surrogate in reversed(EXAMPLES.items())}.values())
def test_pyfmi_runs_it_in_a_python_without_pysurr_or_torch(name, wrapper):
    surrogate = EXAMPLES[name]
    inputs, outputs = excitation(surrogate, 50), names(surrogate.outputs)
    columns = dict(zip(names(surrogate.inputs), inputs.T, strict=True))
    table = run_in_pyfmi(exported(surrogate, wrapper), surrogate.step * np.arange(50), columns, outputs)
    assert_agree(table.matrix(outputs), simulate(surrogate, inputs))


def test_pyfmi_integrates_it_as_model_exchange():
    time, inputs = 0.01 * np.arange(20), excitation(LAG, 20, hold=5)
    table = run_in_pyfmi(exported(LAG), time, {"u": inputs[:, 0]}, ["y"], model_exchange=True)
    assert_agree(table.matrix(["y"]), simulate(LAG, inputs), 1e-5)


def test_pythonfmu_logs_why_it_refused_when_logging_is_on(capfd):
    driver = instance(LAG, "pythonfmu")
    driver.fmu.setDebugLogging(True, [])
    with pytest.raises(FMICallException):
        driver.step_to(1)
    assert "fmi2DoStep is not allowed" in capfd.readouterr().out


def test_a_large_pythonfmu_surrogate_runs_its_familys_own_file_on_numpy():
    surrogate = network(4, 64)
    inputs = excitation(surrogate, 50)
    assert not list(exported(surrogate, "pythonfmu").parent.rglob("scalar.py"))
    assert_agree(play(started(surrogate, "pythonfmu", inputs), surrogate, inputs), simulate(surrogate, inputs))


def test_pythonfmu_goes_on_through_an_infinity_as_the_native_code_does():
    """The valve takes the smaller of 2 and an exponential that overflows here."""
    valve, inputs = EXAMPLES["valve"], np.array([[0.0], [1e3], [0.5]])
    assert_agree(play(started(valve, "pythonfmu", inputs), valve, inputs), simulate(valve, inputs))


def test_a_pythonfmu_export_survives_many_instances():
    for _ in range(50):
        driver = instance(LAG, "pythonfmu")
        driver.initialise()
        driver.step_to(0.25)
        assert driver.get(["y"]) == pytest.approx(np.exp(-1))
        driver.close()
