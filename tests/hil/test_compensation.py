import numpy as np
import pytest

import cosim
from cosim import Table
from pysurr.hil.compensator import compensator, definition
from pysurr.hil.tracking import track
from pysurr.studies import _storeys
from pysurr.surrogates.simulate import simulate
from tests.master.fmus import linear
from tests.modelica.support import needs_modelica

TIME = np.arange(4001) * 1e-3


def test_the_polynomial_has_horiuchis_weights():
    response = simulate(definition("polynomial", step=1e-3, delay=0.002), np.eye(9)[1])[1:, 0]
    assert response == pytest.approx([4, 0, -6, 0, 4, 0, -1, 0])


@pytest.mark.parametrize(("method", "degree"), [("polynomial", 3), ("inverse", 1)])
def test_polynomials_are_predicted_exactly(method, degree):
    command = simulate(definition(method, step=1e-3, delay=0.0073), TIME**degree)[:, 0]
    assert command[30:] == pytest.approx((TIME[30:] + 0.0073) ** degree)


@pytest.fixture(scope="module")
def adaptive(tmp_path_factory):
    return compensator(step=1e-3, output=tmp_path_factory.mktemp("hil") / "adaptive.fmu", platforms=["host"])


def tracking(fmu, target, noise, **settings):
    """Behind an actuator whose inverse is 1.1 + 0.02·s + 1e-4·s²."""
    actuator = linear(
        ["u", "noise"],
        ["x", "measured"],
        A=[[0, 1], [-1.1e4, -200]],
        B=[[0, 0], [1e4, 0]],
        C=[[1, 0], [1, 0]],
        D=[[0, 0], [0, 1]],
    )
    system = cosim.System().add("c", fmu).add("actuator", actuator)
    system.connect("c.command", "actuator.u").connect("actuator.measured", "c.measured")
    system.feed(
        Table(TIME, {"c.target": target, "actuator.noise": np.random.default_rng(0).normal(0, noise, len(TIME))})
    )
    return cosim.run(system, **settings)


@pytest.mark.parametrize(("size", "extrapolation"), [(1e-4, "hold"), (100, "hold"), (1, "linear")])
def test_the_adaptive_series_finds_the_actuator_through_noise_at_any_scale(adaptive, size, extrapolation):
    target = size * np.minimum(TIME, 1) * (np.sin(12 * TIME) + 0.5 * np.sin(31 * TIME))
    table = tracking(adaptive, target, 0.02 * size, extrapolation=extrapolation)
    assert np.std((table["actuator.x"] - target)[2000:]) < 0.005 * np.std(target)
    assert table["c.a0"][-1] == pytest.approx(1.1, rel=0.01)
    assert table["c.a1"][-1] == pytest.approx(0.02, rel=0.05)


def test_noise_alone_teaches_it_nothing(adaptive):
    table = tracking(adaptive, 0 * TIME, 1e-3, values={"c.delay": 0.015})
    assert table["c.a1"] == pytest.approx(0.015)
    assert not table["c.command"].any()


def test_the_scores_of_a_delayed_sine():
    def sine(delay=0.0):
        return np.sin(2 * np.pi * 2 * (TIME - delay))

    results = Table(TIME, {"x1": sine(), "xm": sine(0.004), "x2": 1.1 * sine(), "x3": 0.8 * sine()})
    reference = Table(TIME, {"x1": 2 * sine(0.004), "x2": sine(), "x3": sine()})
    error = 200 * np.sin(2 * np.pi * 0.004)
    scores = track(results, target="x1", measured="xm", reference=reference, responses=["x2", "x3"])
    assert list(scores.values()) == pytest.approx([4, error, error, 50, 50, 10, 20, 10, 20], rel=1e-3)


def test_scores_compare_columns_in_one_unit():
    x = np.sin(12 * TIME)
    results = Table(TIME, {"x1": x, "XM": 990 * x}, {"x1": "m", "XM": "mm"})
    scores = track(results, target="x1", measured="xm", reference=Table(TIME, {"x1": 110 * x}, {"x1": "cm"}))
    assert list(scores.values()) == pytest.approx([0, 1, 1, 10, 10])


@needs_modelica
def test_the_three_storey_benchmark_under_a_sweep(tmp_path):
    fmu = compensator(step=_storeys.STEP, output=tmp_path / "adaptive.fmu", platforms=["host"])
    plant = _storeys.perturbed_plant(np.random.default_rng(1))
    scores = _storeys.trial(_storeys.sweep(6), 4, fmu, plant, tmp_path, 1, adaptive=True).scores()
    assert scores["J2"] < 1
    assert scores["J4"] < 3
