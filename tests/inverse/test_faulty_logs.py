"""Logs with the faults of a real test must not give a confident wrong answer."""

import numpy as np
import pytest

import cosim
from cosim import InputError, RunError, Table
from pysurr import calibrate, recover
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
