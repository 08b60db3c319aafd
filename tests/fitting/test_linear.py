import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pysurr.fitting.linear.identify import identify
from pysurr.surrogates.simulate import simulate
from pysurr.validation.free_run import free_run
from tests.fitting.linear_plants import chain, problem_of, random_stable, respond, transfer


def poles(found):
    return np.linalg.eigvals(found.surrogate.arrays["A"])


def response_at(system, s):
    a, b, c, d = system
    return c @ np.linalg.solve(s * np.eye(len(a)) - a, b) + d


def system_of(found):
    return [found.surrogate.arrays[name] for name in "ABCD"]


def error_on_noise(found, system, step, start=None):
    """Relative, on a kind of signal that was not trained on."""
    inputs = np.random.default_rng(9).uniform(-1, 1, (3000, system[1].shape[1]))
    truth = respond(system, step, inputs, start)
    return (np.abs(simulate(found.surrogate, inputs) - truth).max(axis=0) / np.ptp(truth, axis=0)).max()


@pytest.mark.parametrize(
    "system",
    [
        pytest.param(transfer([1], [1, 1]), id="lag"),
        pytest.param(transfer([1], [1, 0.02, 100]), id="lightly damped"),
        pytest.param(transfer([1], [1, 0, 100]), id="undamped"),
        pytest.param(transfer([1], [1, 1, 0]), id="integrator"),
        pytest.param(transfer([1], [1, 0, 0]), id="free mass"),
        pytest.param(transfer([1, 3], np.poly([-0.05, -20, -1e5])), id="stiff"),
        pytest.param(transfer([1, -2, 5], [1, 1, 30]), id="feed-through"),
        pytest.param(transfer([1], np.poly([-2, -2])), id="repeated pole"),
        pytest.param(chain(4, 1e-3, [0, 3], [1, 2, 3]), id="two inputs and three outputs"),
        pytest.param(chain(7, 5e-3, [6], list(range(7))), id="seven outputs"),
    ],
)
def test_finds_the_true_order_and_response(system):
    found = identify(problem_of(system, 0.01))
    assert len(poles(found)) == len(system[0])
    assert (poles(found).real <= 0).all()
    assert error_on_noise(found, system, 0.01) < 1e-5


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 3), st.integers(1, 3))
def test_recovers_random_systems_in_continuous_time(seed, order, inputs, outputs):
    system = random_stable(np.random.default_rng(seed), order, inputs, outputs)
    found = identify(problem_of(system, 0.03, rows=600, runs=5))
    for s in (0, 1j, 10j):
        truth = response_at(system, s)
        assert np.abs(response_at(system_of(found), s) - truth).max() < 1e-4 * np.abs(truth).max()
    assert np.array_equal(found.surrogate.arrays["D"] != 0, system[3] != 0)


def test_reproduces_the_start_transient():
    system, start = transfer([1], [1, 1, 30]), [1, 0.1]
    assert error_on_noise(identify(problem_of(system, 0.01, start=start)), system, 0.01, start) < 1e-6


def test_an_integrator_is_exact_although_the_data_are_not():
    found = identify(problem_of(transfer([1], [1, 1, 0]), 0.01, noise=1e-5))
    assert np.sort(poles(found)) == pytest.approx([-1, 0], rel=1e-3, abs=0)


def test_stays_stable_on_data_that_grow():
    assert (poles(identify(problem_of(transfer([1], [1, -0.1, 4]), 0.01, rows=500))).real <= 0).all()


def test_a_tolerance_gives_a_smaller_model_with_the_same_static_gain():
    system = chain(6, 2e-2, [5], [5])
    problem = problem_of(system, 0.05)
    full, small = identify(problem), identify(problem, target=1.0)
    assert len(poles(small)) < len(poles(full)) / 2
    assert 0.01 < small.core.error <= 1.0
    assert response_at(system_of(small), 0) == pytest.approx(response_at(system, 0), rel=1e-3)


def test_sees_through_noise_and_unknown_starts():
    system = transfer([4, 30], [1, 2, 30])
    problem = problem_of(system, 0.02, noise=0.1, known_start=False)
    found = identify(problem)
    assert np.sort_complex(poles(found)) == pytest.approx(np.sort_complex(np.roots([1, 2, 30])), rel=0.02)
    run = problem.validation[0]
    noise = 0.1 * problem.output_scale.spread[0]
    assert (free_run(found.surrogate, run, 0.02, 50) - run.outputs).std() == pytest.approx(noise, rel=0.2)


def test_the_core_is_the_surrogate_in_scaled_steps():
    problem = problem_of(transfer([1, 0, 2], [1, 1, 30]), 0.01, start=[1, 0.1])
    core, run = identify(problem).core, problem.validation[0]
    state, outputs = core.start, []
    for row in problem.input_scale(run.inputs):
        outputs.append(core.c @ state + core.d @ row + core.offset)
        state = core.a @ state + core.b @ row + core.drift
    assert np.array(outputs) == pytest.approx(problem.output_scale(run.outputs), abs=1e-6)
