"""The batched FMU and the smoother, each against an independent answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad_vec
from scipy.linalg import expm
from scipy.stats import multivariate_normal

from cosim import RunError
from cosim.fmu.batched.host import Points
from cosim.fmu.batched.model import BatchedModel, names_of
from pysurr.inverse import riccati
from pysurr.inverse.linearise import discretised
from tests.inverse.support import duffing
from tests.master.fmus import lag, scripted
from tests.modelica.support import needs_modelica


def batched(fmu, input, *outputs):
    names = names_of(fmu, {})
    return BatchedModel(fmu, {}, names.ports(input), [], [names.ports(name)[0] for name in outputs])


@needs_modelica
def test_derivatives_outputs_and_jacobians_at_many_points():
    x, v, f = np.random.default_rng(0).uniform(-2, 2, (3, 50))
    with batched(duffing(), "f", "a", "x") as model:
        points = Points(np.arange(50.0), f[:, None, None], np.zeros((50, 0)), np.column_stack([x, v]))
        response = model.differentiate(points, np.full(3, 1e-5))
    acceleration = f - v - x - 0.5 * x**3
    assert response.rates == pytest.approx(np.column_stack([v, acceleration]))
    assert response.outputs == pytest.approx(np.column_stack([acceleration, x]))
    assert response.jacobians[:, 2] == pytest.approx(np.column_stack([-1 - 1.5 * x**2, -np.ones(50), np.ones(50)]))


@pytest.mark.parametrize("fmi", [2, 3])
def test_inputs_vary_within_a_step(fmi):
    time = np.arange(5.0)
    with batched(lag(fmi), "u", "y") as model:
        # u = t², as a polynomial in the fraction of each step
        pieces = np.column_stack([time**2, 2 * time, np.ones(5)])[:, None]
        outputs = model.run(Points(time, pieces, np.zeros((5, 0)))).outputs
    assert outputs[:, 0] == pytest.approx(time**2 - time / 2 + 1 / 8 + 7 / 8 * np.exp(-4 * time), rel=1e-7)


def test_a_crash_is_reported_and_the_next_batch_runs():
    variables = {"u": ("Real", "input", 0.0), "y": ("Real", "output", 0.0)}
    with batched(scripted(variables, "self.y = os.abort() if self.u else 7.0"), "u", "y") as model:
        with pytest.raises(RunError, match="crashed"):
            model.run(Points(np.arange(2.0), np.ones((2, 1, 1)), np.zeros((2, 0))))
        assert model.run(Points(np.arange(2.0), np.zeros((2, 1, 1)), np.zeros((2, 0)))).outputs[1] == 7


@pytest.mark.parametrize("stiffness", [0.1, 30, 1e5])
def test_the_discrete_model_is_the_exact_one(stiffness):
    a, b, step = np.array([[0, 1], [-stiffness, -stiffness / 3]]), np.array([0, stiffness]), 0.4
    transition, response = discretised(np.column_stack([a, b])[None], np.array([step]), np.array([0.1, 2, 5]))
    exact = quad_vec(lambda t: np.outer(expm(a * t) @ b, (1 - t / step) ** np.arange(7)), 0, step, points=[1e-3])[0]
    assert transition[0] == pytest.approx(expm(a * step), rel=1e-8)
    assert response[0, :, 0] == pytest.approx(exact, rel=1e-7)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 3), st.integers(1, 3))
def test_the_two_passes_equal_dense_gaussian_conditioning(seed, n, p, kinds):
    random, rows = np.random.default_rng(seed), 7
    steps, sensors = 0.6 * random.normal(size=(rows, n, n + kinds)), random.normal(size=(rows, p, n))
    offsets, noise, start = random.normal(size=(rows, n)), random.uniform(0.3, 1, p), random.normal(size=n)
    spreads = random.uniform(0.5, 2, (rows, kinds)) * (random.random((rows, kinds)) < 0.7)
    spreads[-1] = 0
    measured = np.where(random.random((rows, p)) < 0.8, random.normal(size=(rows, p)), np.nan)

    means, weights = [start], [np.zeros((n, rows * kinds))]
    for k in range(rows - 1):
        means.append(steps[k, :, :n] @ means[-1] + offsets[k])
        weights.append(steps[k, :, :n] @ weights[-1])
        weights[-1][:, k * kinds : (k + 1) * kinds] += steps[k, :, n:] * spreads[k]
    present = np.isfinite(measured)
    seen, misfit = (sensors @ weights)[present], (measured - np.einsum("kij,kj->ki", sensors, means))[present]
    deviations = np.tile(noise, (rows, 1))[present]
    covariance = seen @ seen.T + np.diag(deviations**2)
    gain = np.linalg.solve(covariance, seen).T

    model, probes = (steps, np.arange(rows), offsets, spreads, sensors), np.zeros(1, int)
    rules, slopes = np.zeros((np.count_nonzero(spreads), kinds + n + 1)), np.zeros((rows, 1, n + 1))
    root, cost = riccati.backward(*model, measured, noise, probes, rules, slopes)
    states, variances, *_ = riccati.forward(*model, probes, rules, slopes, start, np.zeros((n, n)))
    cost += np.sum((root @ np.append(start, -1)) ** 2) / 2 + np.log(np.sqrt(2 * np.pi) * deviations).sum()
    assert -cost == pytest.approx(multivariate_normal(cov=covariance).logpdf(misfit))
    assert states == pytest.approx(means + np.array(weights) @ gain @ misfit)
    assert variances == pytest.approx(np.einsum("kij,jl,kil->ki", weights, np.eye(rows * kinds) - gain @ seen, weights))
