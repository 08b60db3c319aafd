from dataclasses import replace

import numpy as np
import pytest

from pysurr.fitting import neural, polynomial
from pysurr.fitting.learning.scoring import compiled_nrmse
from pysurr.fitting.neural import committee
from pysurr.runs import Run
from pysurr.surrogates.simulate import simulate
from pysurr.validation.free_run import worst_nrmse
from tests.learning.plants import DUFFING, MOTOR, RAM, SLIDE, TANK, best, error, job, respond

FAMILIES = {"polynomial": polynomial, "neural": neural}


@pytest.fixture(scope="module")
def ram_job():
    return job(RAM.problem(24))


@pytest.fixture(scope="module", params=FAMILIES)
def ram(request, ram_job):
    return best(FAMILIES[request.param].candidates(ram_job), 4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("plant", [DUFFING, TANK], ids=["duffing", "tank that is not at rest"])
def test_a_nonlinear_plant_is_followed_on_new_signals(family, plant):
    task = job(plant.problem(12))
    surrogate, new = best(FAMILIES[family].candidates(task), 4), plant.runs(4, seed=7)
    assert error(surrogate, new) < min(0.5, task.linear.error / 4)
    assert respond(surrogate, new[0])[0] == pytest.approx(new[0].outputs[0], abs=1e-12)


def test_an_integrator_with_a_parameter_and_feedthrough_is_learnt(ram_job):
    assert error(best(neural.candidates(ram_job), 20), RAM.runs(6, seed=7)) < 0.5


def test_a_motors_angle_stays_right_far_beyond_the_training_runs():
    surrogate = best(neural.candidates(job(MOTOR.problem(12))), 24)
    angle, speed = simulate(surrogate, np.full(30_001, 0.5))[-1]
    assert (angle, speed) == pytest.approx((np.tanh(1) * (1200 - 0.2), np.tanh(1)), rel=0.01)


@pytest.mark.parametrize("warm_up", [0, 20])
def test_the_compiled_score_equals_the_interpreted_one(ram, ram_job, warm_up):
    problem = replace(ram_job.problem, warm_up=warm_up)
    interpreted = worst_nrmse(ram, problem.validation, problem.step, warm_up)
    assert compiled_nrmse(ram, problem) == pytest.approx(interpreted, rel=1e-6)


@pytest.mark.parametrize("load", [0.1, 0.33, 0.7])
def test_it_rests_at_the_originals_start_for_any_parameter(ram, load):
    outputs = simulate(ram, np.zeros((30_000, 2)), values={"p0": load})
    assert (outputs == outputs[0]).all()
    assert outputs[0] == pytest.approx(2 + load**2, abs=1e-9)


def test_inputs_feed_through_only_where_they_do_in_the_original(ram, ram_job):
    run = ram_job.problem.validation[0].part(0, 100)
    for channel in range(2):
        inputs = run.inputs.copy()
        inputs[-1, channel] += 0.3
        moved = respond(ram, replace(run, inputs=inputs))[-1] != respond(ram, run)[-1]
        assert moved.tolist() == ram_job.problem.feedthrough[:, channel].tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_ram_with_a_stroke_stays_bounded_far_outside_the_envelope(family, ram_job):
    ram = best(FAMILIES[family].candidates(replace(ram_job, problem=replace(ram_job.problem, limited=True))), 2)
    inputs = 1000 * np.random.default_rng(0).normal(size=(30_000, 2))
    assert np.abs(simulate(ram, inputs, values={"p0": 50})).max() < 1000


def test_a_seed_fixes_the_weights(ram_job):
    first, again, other = (best(neural.candidates(replace(ram_job, seed=seed)), 2) for seed in (3, 3, 4))
    assert all(np.array_equal(array, again.arrays[name]) for name, array in first.arrays.items())
    assert not np.array_equal(first.arrays["change"], other.arrays["change"])


def test_a_start_that_follows_the_inputs_is_learnt():
    def settled(run):
        return replace(TANK, start=lambda p: [(0.8 * (1 + run.inputs[1, 0])) ** 2]).run(run.inputs[1:])

    training, validation, new = ([settled(run) for run in TANK.runs(count, count)] for count in (16, 4, 5))
    problem = replace(TANK.problem(2), training=training, validation=validation, idle=None, start_follows_inputs=True)
    assert error(best(neural.candidates(job(problem)), 4), new) < 0.5


@pytest.mark.parametrize(
    ("family", "rows", "rounds"), [("polynomial", 4000, None), ("neural", 4000, 4), ("neural", 800, None)]
)
def test_a_noisy_log_with_an_unknown_start_is_fitted_below_its_noise(family, rows, rounds, monkeypatch):
    monkeypatch.setattr(committee, "_SCOUTS", 2)
    monkeypatch.setattr(committee, "_APPLICANTS", 3)
    random = np.random.default_rng(0)

    def log(count):
        inputs = np.repeat(random.uniform(-1, 1, count // 8), 8)[:, None]
        return replace(DUFFING, start=lambda p: random.uniform(-1, 1, 2)).run(inputs)

    def noisy(run):
        return Run(run.inputs, run.outputs + 0.02 * random.normal(size=run.outputs.shape))

    problem = replace(
        DUFFING.problem(2),
        training=[noisy(log(rows))],
        validation=[noisy(log(400))],
        known_start=False,
        warm_up=40,
        idle=None,
        rest_inputs=None,
    )
    task = job(problem, score=lambda surrogate: worst_nrmse(surrogate, problem.validation, problem.step, 40))
    surrogate, clean = best(FAMILIES[family].candidates(task), rounds), log(800)
    assert worst_nrmse(surrogate, [clean], problem.step, 40) < 100 * 0.02 / np.ptp(clean.outputs)


def test_end_stops_are_found_and_do_not_wind_up():
    surrogate = best(neural.candidates(job(SLIDE.problem(12))), 4)
    there_and_back = SLIDE.run(np.repeat([0.8, -0.5], [3000, 40])[:, None])
    assert np.abs(respond(surrogate, there_and_back) - there_and_back.outputs).max() < 0.03


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plant_with_a_parameter_but_no_inputs_is_fitted(family):
    def decay(rate):
        return Run(np.zeros((100, 0)), np.exp(-rate * 0.05 * np.arange(100))[:, None], np.array([rate]))

    problem = replace(
        TANK.problem(2),
        inputs=(),
        parameters=("rate",),
        training=[decay(rate) for rate in np.linspace(0.5, 2, 8)],
        validation=[decay(0.8), decay(1.6)],
        feedthrough=np.zeros((1, 0), bool),
        idle=decay(1.0),
    )
    assert error(best(FAMILIES[family].candidates(job(problem)), 3), [decay(1.2)]) < 0.1


@pytest.mark.parametrize("angle", [0, 1000])
def test_the_start_of_a_network_with_a_stride_is_found_at_any_angle(angle):
    fine = replace(MOTOR, step=0.004, rows=3000, substeps=2)
    surrogate = best(neural.candidates(job(fine.problem(12))), 2)
    runs = [replace(run, outputs=run.outputs + np.array([angle, 0])).part(700, 3000) for run in fine.runs(4, seed=7)]
    assert surrogate.settings["stride"] > 1
    assert worst_nrmse(surrogate, runs, fine.step, 50) < 2
