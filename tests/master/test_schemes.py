"""A two-mass oscillator, split by force and displacement, against its exact solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import cosim
from cosim import RunFailed, Sine, System, Table
from tests.master.fmus import gain, linear, scripted

K1, K2, KC, D1, D2, DC = 10.0, 20.0, 15.0, 2.0, 2.5, 0.5
WHOLE = np.array([[0, 1, 0, 0], [-K1 - KC, -D1 - DC, KC, DC], [0, 0, 0, 1], [KC, DC, -K2 - KC, -D2 - DC]])


def oscillator(order="ab", start=1.0, steps=(None, None), **options):
    halves = {
        "a": linear(["f", "load"], ["x", "v"], A=[[0, 1], [-K1, -D1]], B=[[0, 0], [1, 1]], C=np.eye(2), x0=[start, 0]),
        "b": linear(
            ["x", "v"], ["f"], A=[[0, 1], [-K2 - KC, -D2 - DC]], B=[[0, 0], [KC, DC]], C=[KC, DC], D=[-KC, -DC]
        ),
    }
    system = System()
    for name in order:
        system.add(name, halves[name], step=steps["ab".index(name)], **options)
    return system.connect("a.x", "b.x").connect("a.v", "b.v").connect("b.f", "a.f")


def error(result, load, start=1.0):
    def rates(t, x):
        return WHOLE @ x + [0, load(t), 0, 0]

    span = 0, result.time[-1]
    exact = solve_ivp(rates, span, [start, 0, 0, 0], "DOP853", dense_output=True, rtol=1e-9, atol=1e-11, max_step=0.05)
    return np.abs(result["a.x"] - exact.sol(result.time)[0]).max()


@pytest.mark.parametrize(("extrapolation", "expected"), [("hold", 1), ("linear", 2)])
@pytest.mark.parametrize(("scheme", "order"), [("jacobi", "ab"), ("gauss-seidel", "ab"), ("gauss-seidel", "ba")])
@pytest.mark.parametrize("ratios", [(1, 1), (3, 1), (1, 2)])
def test_each_scheme_converges_at_its_order(scheme, order, extrapolation, expected, ratios):
    errors, steps = [], [2e-3, 1e-3, 5e-4]
    for step in steps:
        system = oscillator(order, steps=[ratio * step for ratio in ratios]).drive("a.load", Sine(1, 20))
        result = cosim.run(system, stop=1.8, step=step, interval=0.06, scheme=scheme, extrapolation=extrapolation)
        errors.append(error(result, lambda t: 20 * np.sin(2 * np.pi * t)))
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(expected, abs=0.1)


def test_gauss_seidel_hands_on_values_from_the_end_of_the_step():
    clock, integrator = linear([], ["y"], A=0, C=1, c=1), linear(["u"], ["y"], A=0, B=1, C=1)
    system = System().add("a", clock).add("b", integrator).connect("a.y", "b.u").configure(stop=2, step=1)
    assert_allclose(cosim.run(system)["b.y"], [0, 0, 1], atol=1e-12)
    assert_allclose(cosim.run(system, scheme="gauss-seidel")["b.y"], [0, 1, 3], atol=1e-12)
    assert_allclose(cosim.run(system, scheme="gauss-seidel", extrapolation="linear")["b.y"], [0, 0.5, 2], atol=1e-12)


def bursts(t):
    return sum(40 * np.exp(-(((t - at) / 0.3) ** 2)) * np.sin(9 * t) for at in (2, 22, 41))


@pytest.mark.parametrize("extrapolation", ["hold", "linear"])
@pytest.mark.parametrize(("rollback", "mode"), [(True, "co-simulation"), (True, "model-exchange"), (False, "auto")])
def test_step_control_matches_a_fixed_step_with_under_half_the_fmu_steps(rollback, mode, extrapolation):
    time = np.linspace(0, 60, 120_001)
    system = oscillator(start=0, mode=mode).feed(Table(time, {"a.load": bursts(time)}))
    system.configure(extrapolation=extrapolation)
    tolerance = 1e-3 if extrapolation == "linear" else 1e-2
    with cosim.Simulation(system, step=0.5, tolerance=tolerance, rollback=rollback) as simulation:
        simulation.run_until(60)
        controlled, repeated = simulation.results(), simulation.repeated_steps
    assert (repeated > 0) == rollback
    fixed = cosim.run(system, step=60 / (2 * (len(controlled) + repeated)))
    assert error(controlled, bursts, start=0) < error(fixed, bursts, start=0)


def test_step_control_lands_on_the_interval_and_on_changes():
    system = oscillator().change(0.333, "a.load", 30)
    result = cosim.run(system, stop=2, tolerance=1e-4, extrapolation="linear", interval=0.25)
    assert result.time.tolist() == [k / 4 for k in range(9)]
    assert error(result, lambda t: 30 * (t >= 0.333)) < 1e-3


def test_a_nonlinear_loop_that_substitution_cannot_solve_is_solved_from_the_first_row():
    variables = {"u": ("Real", "input", 0.0), "y": ("Real", "output", 0.0)}
    cubic = scripted(variables, computed={"y": "5 * self.u + self.u ** 3"})
    system = System().add("cubic", cubic).add("sum", linear(["a", "b"], ["y"], D=[1, -1]))
    system.connect("sum.y", "cubic.u").connect("cubic.y", "sum.b").drive("sum.a", Sine(1, 300, offset=20))
    result = cosim.run(system, stop=1, step=0.05, record=["sum.a", "sum.y"])
    x = result["sum.y"]
    assert_allclose(6 * x + x**3, result["sum.a"], rtol=1e-9)


def test_a_loop_is_solved_before_initialisation_ends():
    variables = {"u": ("Real", "input", 0.0), "y": ("Real", "output", 0.0), "first": ("Real", "output", 0.0)}
    fmu = scripted(variables, computed={"y": "3 * math.cos(self.u)"}, end_of_start="self.first = self.u")
    first = cosim.run(System().add("m", fmu).connect("m.y", "m.u"), stop=0)["m.first"]
    assert_allclose(first, 3 * np.cos(first), rtol=1e-9)


def test_a_loop_with_no_solution_is_named():
    system = System().add("a", gain(1, 1)).add("b", gain(1)).connect("a.y", "b.u").connect("b.y", "a.u")
    with pytest.raises(RunFailed, match=r"algebraic loop .*a\.y -> b\.u.* start values"):
        cosim.run(system)


def test_a_diverging_coupling_names_its_connection_and_a_remedy():
    mass = linear(["f"], ["x"], A=[[0, 1], [0, -1]], B=[0, 1], C=[1, 0], x0=[1, 0])
    system = System().add("mass", mass).add("spring", gain(-400)).connect("mass.x", "spring.u")
    system.connect("spring.y", "mass.f").configure(stop=60, step=0.01)
    with pytest.raises(
        RunFailed, match=r"diverges: (spring\.y -> mass\.f|mass\.x -> spring\.u) .*Shorten the step"
    ) as failure:
        cosim.run(system)
    assert len(failure.value.table) > 1000
    assert abs(cosim.run(system, extrapolation="linear")["mass.x"][-1]) < 1e-5


def test_growth_that_is_not_a_divergence_runs_on():
    resonant = linear(["u", "load"], ["y"], A=[[0, 1], [-4 * np.pi**2, 0]], B=[[0, 0], [1, 1]], C=[1, 0])
    system = System().add("m", resonant).connect("m.y", "m.u", gain=0).drive("m.load", Sine(1, 1e7))
    assert np.abs(cosim.run(system, stop=1000, step=0.01)["m.y"]).max() > 1e8
