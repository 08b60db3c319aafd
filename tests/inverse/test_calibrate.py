import tomllib

import numpy as np
import pytest

import cosim
from cosim import InputError, RunError, Table
from pysurr import calibrate
from pysurr.studies._force_cases import TIME, Case, measured
from tests.inverse.support import duffing, with_columns
from tests.master.fmus import scripted
from tests.modelica.support import needs_modelica

TRUE = {"delta": 0.5, "alpha": 0.4, "beta": 0.9}
RANGES = {"delta": (0.01, 5), "alpha": (0, 3), "beta": (0, 3)}


def force(t):
    return 2 * np.sin(0.4 * t) + np.sin(1.7 * t)


def log_of(noise, start=(0, 0), sensors="x"):
    response = Case("", **TRUE, start=start, force=force).response()
    return with_columns(measured(response, sensors, noise, np.random.default_rng(0)), f=force(TIME))


def lag_model(step="self.y += (self.k * self.u - self.y) * (1 - math.exp(-h / self.tau))"):
    reals = {"u": ("input", 0.0), "y": ("output", 0.0), "k": ("parameter", 1.0), "tau": ("parameter", 1.0)}
    return scripted({name: ("Real", *rest) for name, rest in reals.items()}, step)


def lag_log(noise):
    """The response of 2/(1 + 0.7 s) to a unit step."""
    time = np.arange(200) / 40
    return Table(time, {"u": np.ones(200), "y": 2 * (1 - np.exp(-time / 0.7)) + noise})


@needs_modelica
def test_the_command_finds_the_parameters_from_an_unknown_start(cli, tmp_path):
    cosim.write_table(log_of(0.01, start=(1, -0.5), sensors="xa"), tmp_path / "log.csv")
    ranges = [f"{name}={low}:{high}" for name, (low, high) in RANGES.items()]
    done = cli("calibrate", "log.csv", "--model", duffing(), "--parameter", *ranges, "-o", "values.toml")
    stored = tomllib.loads((tmp_path / "values.toml").read_text())
    assert stored["values"] == pytest.approx(TRUE, rel=0.01)
    assert stored["undetermined"] == []
    for name, (low, high) in stored["intervals"].items():
        assert abs(stored["values"][name] - TRUE[name]) < high - low < 0.03 * TRUE[name]
    assert "start state" in done.stdout
    assert "<img" in (tmp_path / "values.html").read_text()


@needs_modelica
def test_parameters_without_effect_or_that_act_only_together_are_named():
    # Without a force its gain has no effect.
    free = Case("", **TRUE, start=(1, 0), force=np.zeros_like).response()
    ranges = {"alpha": (0, 3), "gain": (0.1, 5)}
    result = calibrate(free, model=duffing(), parameters=ranges, values={"delta": 0.5, "beta": 0.9, "x0": 1})
    assert result.undetermined == ["gain"]
    assert result.values["alpha"] == pytest.approx(0.4, rel=1e-5)

    pushed = Table(TIME, {"x": Case("", **TRUE, start=(0, 0), force=lambda t: 0 * t + 2).response()["x"]})
    ranges = {"f": (0.5, 4), "gain": (0.5, 4), "delta": (0, 2)}
    result = calibrate(pushed, model=duffing(), parameters=ranges, values={"alpha": 0.4, "beta": 0.9})
    assert result.undetermined == ["f", "gain"]
    assert result.values["f"] * result.values["gain"] == pytest.approx(2, rel=1e-4)


@needs_modelica
def test_a_log_of_a_run_with_held_inputs_is_recognised():
    log = cosim.run(duffing(), input=Table(TIME, {"f": force(TIME)}), values=TRUE, step=0.25, record=["f", "x"])
    result = calibrate(log, model=duffing(), parameters={"delta": (0, 2)}, values={"alpha": 0.4, "beta": 0.9})
    assert result.interpolation == "hold"
    assert result.values["delta"] == pytest.approx(0.5, rel=1e-4)


def test_intervals_match_the_closed_form_in_co_simulation_and_widen_with_coloured_noise():
    white = 0.02 * np.random.default_rng(0).standard_normal(220)
    coloured = np.convolve(white, np.ones(21), "valid") / np.sqrt(21)
    widths = []
    for noise in (white[:200], coloured):
        result = calibrate(lag_log(noise), model=lag_model(), parameters={"k": (0, 5)}, values={"tau": 0.7})
        widths.append(np.ptp(result.intervals["k"]) / 2)
    assert widths[0] == pytest.approx(1.96 * 0.02 / np.linalg.norm(lag_log(0)["y"] / 2), rel=0.25)
    assert widths[1] > 2 * widths[0]


def test_a_valley_that_leaves_more_than_noise_does_not_end_the_search():
    # A faint ripple: at any wrong frequency the log is explained within a tenth too.
    model = lag_model("self.y = t + h + 0.1 * math.sin(self.k * (t + h))")
    time = np.arange(200) / 40
    noise = 1e-3 * np.random.default_rng(0).normal(size=200)
    log = Table(time, {"y": time + 0.1 * np.sin(8.7 * time) + noise})
    for seed in range(3):
        assert calibrate(log, model=model, parameters={"k": (1, 10)}, seed=seed).values["k"] == pytest.approx(8.7, 1e-3)


def test_a_range_that_excludes_the_truth_is_pointed_out():
    result = calibrate(lag_log(0), model=lag_model(), parameters={"k": (0, 1.8)}, values={"tau": 0.7})
    assert "end of its range" in result.notes[0]


def test_an_fmu_that_always_fails_ends_the_search():
    with pytest.raises(RunError, match="failed for all"):
        calibrate(lag_log(0), model=lag_model("return False"), parameters={"k": (0, 5)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {}}, "Name from 1"),
        ({"parameters": {"tua": (0, 1)}}, "Did you mean 'tau'"),
        ({"parameters": {"k": (2, 1)}}, "lower one first"),
        ({"parameters": {"u": (0, 1)}}, "both a column"),
        ({"values": {"k": 1}}, "both to be fitted and set"),
        ({"output": "values.csv"}, r"\.toml"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        calibrate(lag_log(0), model=lag_model(), **{"parameters": {"k": (0, 5)}} | options)
