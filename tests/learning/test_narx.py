from dataclasses import replace

import numpy as np
import pytest

from pysurr.fitting import narx
from tests.learning.plants import DUFFING, RAM, best, error, job


@pytest.fixture(scope="module")
def task():
    return job(DUFFING.problem(6))


def samples(random, rows=40):
    return narx.Samples(random.uniform(-1, 1, (rows, 4)), random.normal(size=(rows, 2)))


def test_the_normal_equations_are_those_of_the_numerical_jacobian():
    random = np.random.default_rng(0)
    data, network = samples(random), narx.Network.nguyen_widrow(4, 3, 2, random)
    nudges = 1e-6 * np.eye(network.hidden.size + network.output.size)
    slopes = np.array([(network.moved(n).errors(data) - network.moved(-n).errors(data)).ravel() / 2e-6 for n in nudges])
    curvature, gradient = network.normal_equations(data)
    np.testing.assert_allclose(curvature, slopes @ slopes.T, atol=1e-6)
    np.testing.assert_allclose(gradient, slopes @ network.errors(data).ravel(), atol=1e-6)


def test_nguyen_and_widrow_set_the_length_of_each_neurons_weights():
    hidden = narx.Network.nguyen_widrow(2, 16, 1, np.random.default_rng(0)).hidden
    np.testing.assert_allclose(np.linalg.norm(hidden[:, :-1], axis=1), 0.7 * 4)
    assert np.abs(hidden[:, -1]).max() <= 0.7 * 4


def test_samples_are_split_70_15_15_without_overlap():
    random = np.random.default_rng(0)
    parts = samples(random, 200).split(random)
    assert [len(part.targets) for part in parts] == [140, 30, 30]
    assert len(np.unique(np.concatenate([part.targets for part in parts]), axis=0)) == 200


def test_in_a_loop_the_load_feeds_through_and_the_force_comes_a_step_late():
    problem = RAM.problem(2)
    assert narx.input_lags(replace(problem, fed_back=("u1",))) == [[0], [1]]
    assert narx.input_lags(problem) == [[1], [0, 1]]


def test_the_network_grows_until_the_closed_loop_test_passes(task, monkeypatch):
    monkeypatch.setattr(narx, "ATTEMPTS", 2)
    tested = []

    def passes_with_three_neurons(surrogate):
        tested.append(len(surrogate.arrays["b1"]))
        return 0.0 if tested[-1] == 3 else 100.0

    found = best(narx.candidates(replace(task, closed_loop_score=passes_with_three_neurons, target=50)))
    assert tested == [1, 1, 2, 2, 3]
    assert len(found.arrays["b1"]) == 3


def test_a_duffing_oscillator_is_followed_on_new_signals(task, monkeypatch):
    monkeypatch.setattr(narx, "ATTEMPTS", 2)
    assert error(best(narx.candidates(replace(task, target=0.5))), DUFFING.runs(4, seed=7)) < 1
