import re
from dataclasses import replace

import numpy as np
import pytest

import cosim
import pysurr
from pysurr.runs import Run
from pysurr.surrogates.definition import Port, Surrogate
from pysurr.validation import stability
from pysurr.validation.cases import Case
from pysurr.validation.metrics import depends_on, is_white
from pysurr.validation.scores import Comparison, errors_by_output
from tests.fitting.originals import FORCE, POSITION, oscillator


def comparison(reference, outputs, warm_up=0):
    run = Run(np.zeros((len(reference), 1)), np.array(reference, dtype=float)[:, None])
    return Comparison(Case.of_log("", run, [FORCE], 1.0, warm_up), np.array(outputs, dtype=float)[:, None])


def recursion(pole):
    arrays = {"A": [[pole]], "B": [[0.01]], "C": [[1]], "D": [[0]], "c": [0], "d": [0], "x0": [0]}
    ports = {"inputs": (FORCE,), "outputs": (POSITION,)}
    return Surrogate(family="linear", arrays=arrays, step=0.01, continuous=False, envelope={"x": (-2, 2)}, **ports)


def test_errors_follow_their_definitions():
    runs = [comparison([99, 0, 10], [0, 3, 6], warm_up=1), comparison([5, 5], [5, 5])]
    error = errors_by_output(runs, [POSITION])["x"]
    assert (error.unit, error.rmse, error.largest, error.nrmse) == ("m", 2.5, 4, 25)
    assert error.worst_run == pytest.approx(100 * np.sqrt(12.5) / 10)


def test_a_run_that_failed_scores_as_infinitely_bad():
    assert errors_by_output([comparison([0, 1], [0, np.nan])], [POSITION])["x"].nrmse == np.inf


@pytest.mark.parametrize(("pole", "verdict"), [(0.99, "tested"), (1.001, "failed"), (1.5, "failed")])
def test_the_long_run_finds_growth_that_a_short_one_hides(tmp_path, pole, verdict):
    surrogate = recursion(pole)
    fmu = pysurr.export(surrogate, tmp_path / "fast.fmu", platforms=["host"])
    system = cosim.System().add("", fmu, {"f": 1}).configure(stop=100, step=0.01)
    assert stability.tested(surrogate, fmu, system, "").verdict == verdict


def test_a_growing_pole_is_not_proved_stable():
    assert stability.proved(replace(recursion(0.1), continuous=True)) is None
    assert "time constant of 10 s" in stability.proved(replace(recursion(-0.1), continuous=True)).evidence


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    awkward = Port("x<b>$_{$", description="<script>alert(1)</script>")
    report = pysurr.fit(oscillator(tmp_path / "plant.fmu", outputs=(awkward,))).surrogate.report
    assert "<script" not in report and "x<b>" not in report
    assert "x&lt;b&gt;$_{$" in report
    addresses = re.findall(r'(?:src|href)="([^"]{0,22})', report)
    assert addresses and set(addresses) == {"data:image/png;base64,"}


def test_a_scenario_must_use_the_values_that_were_trained(tmp_path):
    oscillator(tmp_path / "plant.fmu")
    (tmp_path / "loop.toml").write_text("fmus.a = 'plant.fmu'\nvalues.'a.surrogate.start[1]' = 2\nsettings.stop = 1")
    with pytest.raises(pysurr.InputError, match="which the surrogate would not have"):
        pysurr.fit(tmp_path / "plant.fmu", validation={"scenarios": tmp_path / "loop.toml"})


@pytest.mark.parametrize("seed", range(5))
def test_a_faint_signal_in_any_output_is_told_from_white_noise(seed):
    noise = np.random.default_rng(seed).normal(size=(5000, 2))
    assert is_white(noise)
    assert not is_white(noise + np.outer(np.sin(0.05 * np.arange(5000)), [0, 0.3]))


@pytest.mark.parametrize("seed", range(5))
def test_a_misfit_that_a_white_input_leaves_is_told_from_noise(seed):
    inputs, noise = np.random.default_rng(seed).normal(size=(2, 5000, 1))
    assert not depends_on(noise, inputs)
    assert depends_on(noise + 0.3 * np.abs(np.roll(inputs, 1)), inputs)
