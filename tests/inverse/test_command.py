"""The command, its files, and the virtual sensor."""

import numpy as np
import pytest

import cosim
from cosim import InputError, Table
from cosim.progress import silent
from pysurr import recover
from pysurr.exporters.export import export
from pysurr.inverse.estimate import Estimator
from pysurr.inverse.experiment import read_experiment
from pysurr.inverse.sensor import virtual_sensor
from pysurr.studies._force_cases import measured
from tests.inverse.support import CASE, chain, chain_response, duffing, percent, with_columns
from tests.master.fmus import lag
from tests.modelica.support import needs_modelica

TIME = np.arange(1000) / 100
LAG_LOG = Table(TIME, {"y": np.exp(-TIME)})


@needs_modelica
def test_a_log_as_a_logger_saves_it_gives_a_table_and_a_report(cli, tmp_path):
    case = CASE["linear, triangle"]
    response = case.response()
    rows = [f"{t:.9f};{1e3 * x:.6f};ok".replace(".", ",") for t, x in zip(response.time, response["x"], strict=True)]
    (tmp_path / "log.csv").write_text("\n".join(["Rig 4", "Time [s];X [mm];status", *rows]))
    values = [f"--set={name}={value}" for name, value in case.values.items()]
    done = cli("recover", "log.csv", "--model", duffing(), "--unknown", "f", *values, "-o", "force.csv")
    force = cosim.read_table(tmp_path / "force.csv")
    assert force.names == ["f", "f_lower", "f_upper"]
    assert case.error(force["f"]) < 0.1
    assert "force.html" in done.stdout
    assert (tmp_path / "force.html").read_text().count("<img") == 2


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LAG_LOG, {"unknown": "y"}, "Unknown input 'y'"),
        (LAG_LOG, {"unknown": []}, "Name the input"),
        (LAG_LOG, {"method": "pin"}, "Did you mean 'pinn'"),
        (LAG_LOG, {"values": {"u": 1}}, "both unknown and set"),
        (LAG_LOG, {"sensor": "sensor.zip"}, r"\.fmu"),
        (LAG_LOG, {"output": "a.csv", "report": "a.csv"}, "same file"),
        (Table(TIME, {"z": TIME}), {}, "no column named after a real output"),
        (Table(TIME, {"y": TIME * np.nan}), {}, "too few numbers"),
        (Table(TIME[:5], {"y": TIME[:5]}), {}, "has 5 times"),
        (Table(TIME[::-1], {"y": TIME}), {}, "run backwards"),
        (Table(TIME + 1e4 * (TIME > 5), {"y": TIME}), {}, "pauses for"),
    ],
)
def test_bad_requests_are_refused(log, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        recover(log, model=lag(), **{"unknown": "u"} | options)
    assert not list(tmp_path.iterdir())


def test_the_log_is_never_overwritten(tmp_path):
    cosim.write_table(LAG_LOG, log := tmp_path / "log.csv")
    with pytest.raises(InputError, match="also an input"):
        recover(log, model=lag(), unknown="u", output=log)


def test_the_virtual_sensor_follows_a_force_that_it_was_not_tuned_on(tmp_path):
    def log_under(unknown, seed):
        def forces(t):
            return np.array([np.cos(3 * t), 0 * t, unknown(t)])

        log = measured(chain_response(forces, TIME), ["x3", "a3"], 0.005, np.random.default_rng(seed))
        return with_columns(log, f1=forces(TIME)[0])

    def other(t):
        return np.sin(1.1 * t) - 0.7 * np.sin(4 * t)

    experiment = read_experiment(log_under(lambda t: 0.5 + np.sin(2.5 * t), 0), chain(), {}, ["f3"])
    with experiment.model() as model:
        sensor = virtual_sensor(experiment, Estimator(model, experiment, "auto").final(silent))
    online = cosim.run(export(sensor, tmp_path / "sensor.fmu", platforms=["host"]), input=log_under(other, 1))
    assert percent(online["f3"][100:], other(TIME)[100:]) < 3
