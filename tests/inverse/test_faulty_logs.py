"""Logs with the faults of a real test must not give a confident wrong answer."""

import numpy as np
import pytest
from scipy.signal import lfilter

import cosim
from cosim import InputError, RunError, Table
from cosim.progress import silent
from pysurr import calibrate, recover
from pysurr.inverse.estimate import Estimator
from pysurr.inverse.experiment import read_experiment
from tests.inverse.support import coverage, duffing, integrate, percent, with_columns
from tests.inverse.test_calibrate import lag_log, lag_model
from tests.master.fmus import linear
from tests.modelica.support import built, needs_modelica

TIME = np.arange(200) / 10
NOISE = np.random.default_rng(0).standard_normal((2, 200))
# x'' + x' + x = f + g, with f = cos t and g = 0.
LOG = Table(TIME, {"x": np.sin(TIME) + 0.01 * NOISE[0], "v": np.cos(TIME) + 0.01 * NOISE[1]})


def recovered(log, **options):
    model = linear(["f", "g"], ["x", "v"], A=[[0, 1], [-1, -1]], B=[[0, 0], [1, 1]], C=np.eye(2), x0=[0, 1])
    return recover(log, model=model, unknown="f", **options)


@pytest.mark.parametrize("gain", [0, -1, 1000])
def test_a_dead_reversed_or_misscaled_sensor_is_refused(gain):
    with pytest.raises(RunError, match="No force makes the model follow every sensor"):
        recovered(with_columns(LOG, v=gain * LOG["v"]))


def test_a_sensor_that_is_merely_noisy_is_not():
    assert percent(recovered(with_columns(LOG, v=LOG["v"] + 2 * NOISE[1]))["f"], np.cos(TIME)) < 5


@pytest.mark.parametrize(("rows", "size"), [([100], 0.3), ([100], 9999), ([0, 50, 51, 199], -3)])
def test_glitches_are_left_out_and_named(rows, size):
    recovery = recovered(Table(TIME, {"x": LOG["x"] + size * np.isin(np.arange(200), rows)}))
    assert percent(recovery["f"], np.cos(TIME)) < 3
    assert f"glitches of a sensor: x at t = {TIME[rows[0]]:g} s" in recovery.notes[0]


def test_an_accelerometer_tells_a_pulse_of_force_from_a_glitch():
    def force(t):
        return np.cos(t) + np.interp(t, [9.9, 10, 10.1], [0, 8, 0])

    x, v = integrate(lambda t, y: [y[1], force(t) - y[0] - y[1]], [0, 1], TIME, rtol=1e-7, atol=1e-8)
    a = force(TIME) - x - v + 8 * (np.arange(200) == 50)
    model = linear(["f"], ["x", "a"], A=[[0, 1], [-1, -1]], B=[[0], [1]], C=[[1, 0], [-1, -1]], D=[[0], [1]])
    recovery = recover(Table(TIME, {"x": x + 0.01 * NOISE[0], "a": a + 0.01 * NOISE[1]}), model=model, unknown="f")
    assert np.abs(recovery["f"] - force(TIME)).max() < 0.1


def test_a_glitch_does_not_move_a_calibration():
    log = lag_log(500.0 * (np.arange(200) == 77))
    result = calibrate(log, model=lag_model(), parameters={"k": (0, 5)}, values={"tau": 0.7})
    assert result.values["k"] == pytest.approx(2, rel=1e-4)


@needs_modelica
def test_a_brief_response_to_a_step_of_an_input_is_no_glitch():
    model = built(
        "model Inrush input Real u; parameter Real g = 1; Real v(start = 0, fixed = true); output Real i = g*(u - v);"
        "equation der(v) = 50*(u - v); end Inrush;"
    )
    u = 1.0 * (np.arange(200) // 50 % 2)
    log = Table(TIME, {"u": u, "i": 3 * lfilter([1, -1], [1, -np.exp(-5)], u) + 0.01 * NOISE[0]})
    result = calibrate(log, model=model, parameters={"g": (1, 10)}, interpolation="hold")
    assert result.values["g"] == pytest.approx(3, rel=0.01) and result.notes == []


@needs_modelica
def test_spikes_that_the_model_makes_too_are_no_glitches():
    model = built(
        "model Cam parameter Real k = 1; Real x(start = 0, fixed = true); output Real f = k*max(0, sin(x) - 0.995);"
        "equation der(x) = 1; end Cam;"
    )
    log = Table(TIME, {"f": 700 * np.maximum(0, np.sin(TIME) - 0.995) + 0.01 * NOISE[0] + 5 * (np.arange(200) == 50)})
    result = calibrate(log, model=model, parameters={"k": (100, 1000)})
    assert result.values["k"] == pytest.approx(700, rel=0.01)
    assert result.notes == ["Left out as glitches of a sensor: f at t = 5 s."]


def test_the_band_of_a_very_short_log_allows_for_not_knowing_the_noise():
    time, model = np.arange(12) * 0.4, linear(["f"], ["x"], A=[[0, 1], [-1, -1]], B=[[0], [1]], C=[[1, 0]], x0=[0, 1])
    logs = (np.sin(time) + 0.02 * np.random.default_rng(seed).standard_normal(12) for seed in range(24))
    experiments = [read_experiment(Table(time, {"x": x}), model, {}, ["f"]) for x in logs]
    with experiments[0].model() as batched:
        estimates = [Estimator(batched, each, "auto").final(silent) for each in experiments]
    assert np.mean([np.abs(each.force.T - np.cos(time)) < 1.96 * each.deviation.T for each in estimates]) > 0.9


@pytest.mark.parametrize("failing", ["pysurr.exporters.export.export", "pysurr.inverse.report.recovery_report"])
def test_a_late_failure_leaves_the_earlier_results(tmp_path, monkeypatch, failing):
    def fail(*arguments, **options):
        raise RunError("late")

    for name in (names := ["force.csv", "force.html", "sensor.fmu"]):
        (tmp_path / name).write_text("earlier")
    monkeypatch.setattr("pysurr.exporters.export.export", lambda sensor, path, **options: path.write_text("new"))
    monkeypatch.setattr(failing, fail)
    with pytest.raises(RunError, match="late"):
        recovered(LOG, output=tmp_path / "force.csv", sensor=tmp_path / "sensor.fmu")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "earlier")


def test_a_misnamed_input_column_is_refused_until_the_input_has_a_value(tmp_path):
    cosim.write_table(with_columns(LOG, load=np.sin(TIME)), log := tmp_path / "log.csv")
    with pytest.raises(InputError, match=r"input 'g'.*column 'load'"):
        recovered(log)
    assert percent(recovered(log, values={"g": 0})["f"], np.cos(TIME)) < 2


def test_a_dropout_in_a_known_input_is_refused_but_a_slower_channel_is_not():
    with pytest.raises(InputError, match=r"'g' from t = 5 s to 11\.9 s"):
        recovered(with_columns(LOG, g=np.where((TIME >= 5) & (TIME < 12), np.nan, np.sin(TIME))))
    slow = np.where(np.arange(200) % 20, np.nan, 1e-4 * TIME)
    assert percent(recovered(with_columns(LOG, g=slow))["f"], np.cos(TIME)) < 2


def test_no_force_is_given_after_the_sensors_stop():
    recovery = recovered(Table(TIME, {"x": np.where(TIME < 10, LOG["x"], np.nan)}))
    assert percent(recovery["f"], np.cos(TIME[:100])) < 10
    assert "after t = 9.9 s" in recovery.notes[0]


@needs_modelica
@pytest.mark.parametrize("ripple", [0, 1e-4])
def test_a_steady_load_on_a_nonlinear_spring(ripple):
    x = 1 + ripple * np.sin(TIME)
    recovery = recover(Table(TIME, {"x": x}), model=duffing(), unknown="f", values={"delta": 0, "alpha": 1, "beta": 2})
    assert recovery["f"] == pytest.approx(1 + 2 * x**3, abs=1e-5)


def lag_of(law):
    return built(f"model Sa input Real f(start=0); output Real x(start=0,fixed=true); equation der(x)={law}-x; end Sa;")


@needs_modelica
def test_a_force_whose_sign_has_no_effect_is_refused():
    with pytest.raises(InputError, match="sign of 'f'"):
        recover(Table(TIME, {"x": 4 * (1 - np.exp(-TIME)) + 0.01 * NOISE[0]}), model=lag_of("f*f"), unknown="f")


@needs_modelica
def test_the_band_opens_only_where_the_model_limits_the_force():
    force = 2 * np.sin(0.5 * TIME)
    x = integrate(lambda t, x: np.clip(2 * np.sin(0.5 * t), -1, 1) - x, [0], TIME)[0] + 0.005 * NOISE[0]
    recovery = recover(Table(TIME, {"x": x}), model=lag_of("max(-1,min(1,f))"), unknown="f")
    assert coverage(recovery, "f", force) > 0.9
    assert np.median((recovery["f_upper"] - recovery["f"])[np.abs(force) < 0.7]) < 0.1
    assert "not determined" in recovery.notes[0]


def test_the_file_that_a_table_came_from_is_never_overwritten(tmp_path):
    cosim.write_table(LOG, log := tmp_path / "log.csv")
    with pytest.raises(InputError, match="also an input"):
        recovered(cosim.read_table(log), output=log)


def test_a_calibration_that_explains_nothing_determines_nothing():
    log = lag_log(0)
    result = calibrate(with_columns(log, y=log["y"][::-1]), model=lag_model(), parameters={"k": (0, 50)})
    assert result.undetermined == ["k"]
    assert result.intervals["k"] == (0, 50)


@pytest.mark.filterwarnings("error")
def test_calibration_from_a_sensor_that_starts_late():
    log = lag_log(np.where(np.arange(200) < 60, np.nan, 0))
    result = calibrate(log, model=lag_model(), parameters={"k": (0, 5)}, values={"tau": 0.7})
    assert result.values["k"] == pytest.approx(2, rel=1e-4)
