from dataclasses import replace

import numpy as np
import pytest

from pysurr.fitting import polynomial
from pysurr.fitting.learning.frame import Frame, polynomial_through
from pysurr.fitting.learning.records import Records, widest_stride
from pysurr.fitting.learning.rollout import Rollout
from pysurr.fitting.learning.sensitivities import jacobian
from pysurr.fitting.learning.training import free_run
from pysurr.fitting.neural import network
from pysurr.fitting.problem import LinearModel
from pysurr.runs import Run
from tests.learning.plants import DUFFING, RAM, respond

CORE = LinearModel(
    a=np.array([[0.95, 0.1], [-0.1, 0.9]]),
    b=np.array([[0.1, 0.0], [0.05, 0.1]]),
    c=np.array([[1.0, 0.3], [0.2, 1.0]]),
    d=np.zeros((2, 2)),
    drift=np.zeros(2),
    offset=np.zeros(2),
    start=np.zeros(2),
)


@pytest.fixture(scope="module")
def problem():
    return RAM.problem(8)


def random_network(problem, stride=1, seed=0):
    frame, records, random = Frame(problem), Records.of(problem, problem.training, stride), np.random.default_rng(seed)
    model, states = network.from_linear(frame, CORE, records, stride)
    model = network.with_units(frame, model, {"h1": 2, "h2": 1, "g": 2}, records, states, random)
    return frame, records, model.with_weights(model.weights + 0.03 * random.normal(size=len(model.weights)))


@pytest.mark.parametrize("family", ["neural", "polynomial"])
def test_derivatives_agree_with_finite_differences(problem, family):
    frame, records, model = random_network(problem)
    if family == "polynomial":
        model = next(polynomial.Regression(frame, records, lags=2).models())
        weights = np.zeros_like(model.arrays["weights"])
        model = model.with_arrays(weights=weights + 0.05 * model.free["weights"])
    records, random = records.thinned(500), np.random.default_rng(1)
    bounds, counts, rollout = records.segments(70), records.emphasis != 0, Rollout(model, records)
    starts = 0.1 * random.normal(size=(len(bounds) - 1, model.order))
    by_weights = np.empty((counts.sum(), len(model.weights)))
    states = rollout(model, records, bounds, starts).states
    by_start, ends = jacobian(model, records, bounds, states, rollout.trained_states, by_weights)

    step, shift = 1e-7 * random.normal(size=len(model.weights)), 1e-7 * random.normal(size=model.order)
    up, down = (
        rollout(model.with_weights(model.weights + s * step), records, bounds, starts + s * shift) for s in (1, -1)
    )
    change = (records.errors(up.outputs) - records.errors(down.outputs))[counts] / 2
    np.testing.assert_allclose(by_weights @ step + by_start @ shift, change, atol=1e-5 * np.abs(change).max())
    np.testing.assert_allclose(ends @ np.r_[step, shift], (up.ends - down.ends) / 2, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("stride", [1, 4])
def test_the_surrogate_is_the_model_that_was_trained(problem, stride):
    frame, records, model = random_network(problem, stride)
    trained = free_run(model, records).outputs[: records.bounds[1]]
    surrogate = frame.surrogate(network.at_every_step(model, stride))
    np.testing.assert_allclose(respond(surrogate, problem.training[0])[::stride], trained, atol=1e-10)


def test_new_units_and_states_change_nothing(problem):
    frame, records, model = random_network(problem)
    random, before = np.random.default_rng(0), free_run(model, records)
    model, states = network.with_lag(frame, model, records, before.states, random)
    model = network.with_units(frame, model, {"h1": 1, "h2": 1, "g": 1}, records, states, random)
    np.testing.assert_allclose(free_run(model, records).outputs, before.outputs, atol=1e-12)


def test_a_committee_gives_its_members_mean(problem):
    frame, *_ = random_network(problem)
    members, run = [random_network(problem, seed=seed)[2] for seed in (1, 2)], problem.training[0]
    mean = np.mean([respond(frame.surrogate(member), run) for member in members], axis=0)
    np.testing.assert_allclose(respond(frame.surrogate(network.averaged(members)), run), mean, atol=1e-10)


def test_a_linear_model_over_a_shorter_step_is_the_original(problem):
    frame, coarse, fine = Frame(problem), *(Records.of(problem, problem.training, stride) for stride in (4, 1))
    model, states = network.from_linear(frame, CORE, coarse, 4)
    refined, original = (
        network.with_shorter_step(model, coarse, states, 1 / 4),
        network.from_linear(frame, CORE, fine, 1)[0],
    )
    run = problem.training[0]
    np.testing.assert_allclose(
        respond(frame.surrogate(refined), run), respond(frame.surrogate(original), run), atol=1e-8
    )


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_stride_follows_the_signal_and_not_the_noise(noise):
    wave = np.sin(2 * np.pi * np.arange(40_000) / 1000)[:, None]
    run = Run(wave, wave + noise * np.random.default_rng(0).normal(size=wave.shape))
    problem = replace(DUFFING.problem(2), training=[run], known_start=not noise)
    # A chord of n steps misses a sine by (2π n / 1000)² / (2 √240) of its range, RMS: 0.002 at n = 40.
    assert 30 <= widest_stride(problem, 0.002) <= 44


def test_a_long_log_is_sampled_from_end_to_end():
    ramp = np.arange(1_000_000.0)[:, None]
    problem = replace(DUFFING.problem(2), training=[Run(ramp, ramp)], known_start=False)
    records = Records.of(problem, problem.training).at_most(20_000)
    assert 15_000 < len(records) <= 20_000
    assert np.histogram(records.targets, 4, (0, 1e6))[0].all()
    assert (np.delete(np.diff(records.targets[:, 0]), records.bounds[1:-1] - 1) == 1).all()


def test_only_an_output_that_saturates_is_clipped_at_its_extreme():
    problem = DUFFING.problem(4)
    clipped = replace(problem, training=[Run(run.inputs, np.minimum(run.outputs, 0.5)) for run in problem.training])
    assert Frame(clipped).arrays()["highest_output"].item() == 0.5
    assert Frame(clipped).arrays()["lowest_output"].item() < -5


def test_a_start_polynomial_has_the_degree_of_the_data():
    p = np.linspace(-1, 1, 12)
    terms, weights = polynomial_through(np.c_[np.ones(12), p], (1 + 2 * p**2)[:, None])
    assert terms == [[0, 0], [0, 1], [1, 1]]
    np.testing.assert_allclose(weights, [[1, 0, 2]], atol=1e-12)
