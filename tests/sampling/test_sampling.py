import numpy as np
import pytest

import cosim
from pysurr.sampling.campaign import Campaign
from pysurr.sampling.design import Sampler
from pysurr.sampling.excitation import SHAPES
from pysurr.sampling.plant import plant_of
from pysurr.sampling.probe import Timing, find_timing
from pysurr.surrogates.definition import Port
from tests.fitting.originals import POSITION, cart, linear_fmu, oscillator
from tests.modelica.support import needs_modelica


def always():
    return True


def sampler(folder, values=None, outputs=None, parameters=None):
    plant = plant_of(cosim.describe(cart()), {}, outputs or {}, parameters or {}, values or {})
    return Sampler(plant, Campaign(folder), Timing(0.02, 501, 2), list(SHAPES), seed=0)


@pytest.mark.parametrize("omega", [0.002, 5000])
def test_probing_finds_time_scales_far_from_a_second(tmp_path, omega):
    plant = plant_of(cosim.describe(oscillator(tmp_path / "plant.fmu", omega)), {}, {}, {}, {})
    timing = find_timing(plant, Campaign(tmp_path), None, None, None, lambda: 1e9)
    period, settling = 2 * np.pi / omega, 3.5 / (0.2 * omega)
    assert 15 < period / timing.step < 300
    assert 2 < timing.step * timing.rows / settling < 10
    assert 1 < timing.bandwidth * period < 10


def probed(fmu, folder):
    plant = plant_of(cosim.describe(fmu), {}, {}, {}, {})
    timing = find_timing(plant, Campaign(folder), None, None, None, lambda: 1e9)
    return timing.step * timing.rows


def test_runs_outlast_a_slow_lag_beside_an_output_that_never_settles(tmp_path):
    system = [[0, 1, 0], [0, 0, 0], [0, 0, -0.005]], [[0], [1], [0.005]], [[1, 0, 0], [0, 0, 1]], [[0], [0]]
    assert probed(linear_fmu(tmp_path / "plant.fmu", system, outputs=(POSITION, Port("heat"))), tmp_path) > 5 * 200


def test_keeping_the_fmus_fine_step_does_not_cut_the_runs_short(tmp_path):
    assert probed(linear_fmu(tmp_path / "plant.fmu", ([[-0.25]], [[1]], [[1]], [[0]])), tmp_path) > 10 * 4


@pytest.mark.parametrize("rate", [3, 11, 88, 700])
def test_probing_survives_a_response_that_overflows(tmp_path, rate):
    assert 0 < probed(linear_fmu(tmp_path / "plant.fmu", ([[rate]], [[1]], [[1]], [[0]])), tmp_path) < 100


@needs_modelica
def test_failed_runs_are_reported_and_replaced(tmp_path):
    source = sampler(tmp_path, values={"rail": 1.5})
    runs = source.sample({"training": 8}, always, needed=True)["training"]
    assert len(runs) >= 6
    assert all(len(run) == 501 for run in runs)
    assert source.failures and "left its rail" in source.failures[0]


@needs_modelica
def test_says_so_if_all_runs_fail(tmp_path):
    with pytest.raises(cosim.RunError, match="Narrow the input ranges"):
        sampler(tmp_path, values={"rail": 1e-6}).sample({"training": 2}, always, needed=True)


@needs_modelica
def test_runs_turn_back_at_the_limits_of_an_output(tmp_path):
    runs = sampler(tmp_path, outputs={"position": (-1, 1)}).sample({"training": 12}, always)["training"]
    assert 0.7 < max(np.abs(run.outputs).max() for run in runs) <= 1
    assert np.mean([len(run) == 501 for run in runs]) > 0.6


@needs_modelica
def test_a_campaign_resumes_where_it_stopped(tmp_path):
    first = sampler(tmp_path).sample({"training": 3}, always)["training"]
    resumed = sampler(tmp_path)
    runs = resumed.sample({"training": 5}, always)["training"]
    assert (resumed.campaign.reused, resumed.campaign.simulated) == (3, 2)
    assert np.array_equal(runs[2].outputs, first[2].outputs)


@needs_modelica
def test_every_role_gets_a_run_even_when_time_is_up(tmp_path):
    runs = sampler(tmp_path).sample({"training": 8, "validation": 4, "test": 4}, lambda: False, needed=True)
    assert [len(each) for each in runs.values()] == [1, 1, 1]


@needs_modelica
def test_parameters_fill_their_range_and_act(tmp_path):
    runs = sampler(tmp_path, parameters={"gain": (1, 3)}).sample({"training": 16}, always)["training"]
    gains = np.sort([run.parameters[0] for run in runs])
    assert np.diff(np.r_[1, gains, 3]).max() < 0.3
    run = runs[0]
    decay = np.exp(-0.02 / 0.2)
    expected = decay * run.outputs[:-1, 1] + (1 - decay) * run.parameters[0] * np.tanh(run.inputs[:-1, 0])
    assert run.outputs[1:, 1] == pytest.approx(expected, abs=1e-4)


def test_a_faint_slope_behind_a_fast_response_is_followed_up(tmp_path):
    system = [[-10, 0], [0, -1e-3]], [[10], [1e-3]], [[1, 1]], [[0]]
    assert probed(linear_fmu(tmp_path / "plant.fmu", system), tmp_path) > 3 * 1000


def test_says_so_if_no_one_step_suits_all_time_scales(tmp_path):
    system = [[-20, 0], [0, -1e-4]], [[20], [1e-4]], np.eye(2), [[0], [0]]
    plant = plant_of(
        cosim.describe(linear_fmu(tmp_path / "a.fmu", system, outputs=(POSITION, Port("T")))), {}, {}, {}, {}
    )
    assert "give --step" in find_timing(plant, Campaign(tmp_path), None, None, None, lambda: 1e9).doubts[0]
