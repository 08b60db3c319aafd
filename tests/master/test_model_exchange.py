"""Solvers and events, and the faults of OpenModelica's FMUs that the master must avoid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cosim
from cosim import InputError, RunFailed, Sine, Step, System
from tests.master.fmus import lag, linear
from tests.modelica.support import built, needs_modelica
from tests.third_party import gemseo_fmu

HYBRID = """
model Hybrid
  parameter Real limit = 1e9;
  parameter Integer n = 2;
  input Real u(start = 0);
  input Integer gear(start = 1);
  output Real x(start = 1, fixed = true) "Relaxes to 2";
  output Real h(start = 1, fixed = true) "A ball that bounces twice within a second";
  output Integer ticks(start = 0, fixed = true);
  output Real through = if u > 0.5 then 10*gear + u else u;
  output Real total(start = 0, fixed = true);
  output Real late = delay(x, 0.25);
  output Real latched(start = 0, fixed = true);
  Real v(start = 0, fixed = true);
  Real sized[n] = fill(time, n);
equation
  der(x) = -4*(x - 2);
  der(h) = v;
  der(v) = if time < 1 then -10 else -v;
  der(total) = through;
  when h < 0 and time < 1 then
    reinit(v, -0.5*pre(v));
  end when;
  when sample(0.1, 0.1) then
    ticks = pre(ticks) + 1;
  end when;
  when gear > 2 then
    latched = u;
  end when;
  assert(x < limit, "x has passed its limit");
end Hybrid;
"""
SOLVERS = ["cvode", "radau"]


@pytest.fixture
def hybrid():
    return built(HYBRID)


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("rk4", 4)])
def test_fixed_step_solvers_converge_at_their_order(solver, order):
    steps = [0.02, 0.01, 0.005]
    ends = [cosim.run(lag(), stop=1, step=0.5, solver=solver, solver_step=step)["y"][-1] for step in steps]
    slope = np.polyfit(np.log(steps), np.log(np.abs(np.array(ends) - np.exp(-4))), 1)[0]
    assert slope == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_long_run_with_an_input_that_changes_at_every_step_stays_accurate(solver):
    stiff = [[0, 1, 0], [-900, -0.06, 0], [1e7, 0, -1e7]]
    system = System().add("", linear(["u"], ["y"], A=stiff, B=[0, 900, 0], C=[0, 0, 1])).drive("u", Sine(3))
    exact = cosim.run(system, stop=20, step=1e-3, mode="co-simulation")["y"]
    assert_allclose(cosim.run(system, stop=20, step=1e-3, solver=solver)["y"], exact, atol=1e-4 * np.ptp(exact))


@needs_modelica
@pytest.mark.parametrize("solver", SOLVERS)
def test_state_events_are_located_within_a_long_step(hybrid, solver):
    result = cosim.run(hybrid, stop=1, step=0.5, solver=solver)
    fall = np.sqrt(0.2)
    expected = [5 * fall * (0.5 - fall) - 5 * (0.5 - fall) ** 2, 2.5 * fall * (1 - 2 * fall) - 5 * (1 - 2 * fall) ** 2]
    assert_allclose(result["h"][1:], expected, atol=1e-5)
    assert_allclose(result["x"], 2 - np.exp(-4 * result.time), rtol=1e-5)


@needs_modelica
@pytest.mark.parametrize("solver", [*SOLVERS, "rk4"])
def test_time_events_within_rounding_of_a_step_end_show_in_that_row(hybrid, solver):
    assert cosim.run(hybrid, stop=30, step=0.1, solver=solver)["ticks"].tolist() == list(range(301))


@needs_modelica
def test_a_delay_sees_every_step(hybrid):
    result = cosim.run(hybrid, stop=1, step=0.01)
    assert_allclose(result["late"], 2 - np.exp(-4 * np.maximum(0, result.time - 0.25)), rtol=1e-3)


@needs_modelica
@pytest.mark.parametrize("solver", SOLVERS)
def test_inputs_cause_events_and_feed_through_at_once(hybrid, solver):
    system = System().add("", hybrid).drive("u", Step(1, at=0.25)).drive("gear", Step(2, at=0.5, offset=1))
    result = cosim.run(system, stop=1, step=0.25, solver=solver)
    assert result["through"].tolist() == [0, 11, 31, 31, 31]
    assert_allclose(result["total"], [0, 0, 2.75, 10.5, 18.25], rtol=1e-6)
    ramp = cosim.run(System().add("", hybrid).drive("u", cosim.Ramp(0.4, 0.4)), stop=0.04, step=0.01, solver=solver)
    assert_allclose(ramp["through"], ramp.time)


@needs_modelica
def test_a_failed_assertion_reaches_the_message(hybrid):
    with pytest.raises(RunFailed, match=r"(?s)failed in the step from t = 0\.1.*x has passed its limit") as failure:
        cosim.run(hybrid, values={"limit": 1.5}, stop=1, step=0.01)
    assert len(failure.value.table) >= 17


@needs_modelica
def test_a_structural_parameter_is_refused_with_the_reason(hybrid):
    with pytest.raises(InputError, match="fixed when the FMU was built"):
        cosim.run(hybrid, values={"n": 3})


@needs_modelica
def test_step_control_repeats_steps_of_openmodelica_fmus_but_never_an_event(hybrid):
    system = System().add("m", hybrid).add("lag", lag()).connect("m.h", "lag.u")
    with cosim.Simulation(system, stop=0.95, step=0.5, tolerance=1e-3, extrapolation="linear") as simulation:
        simulation.run_until(0.95)
        result, repeated = simulation.results(), simulation.repeated_steps
    assert repeated
    assert result["m.ticks"].tolist() == np.floor(10 * result.time + 1e-9).tolist()
    assert_allclose(result["m.x"], 2 - np.exp(-4 * result.time), rtol=1e-5)


def test_an_openmodelica_fmu_runs_more_than_a_thousand_times_in_a_worker_and_in_this_process():
    ramp = gemseo_fmu("ramp")
    for height in range(1100):
        values = {"ramp.height": height} if height % 2 else {}
        assert cosim.run(ramp, values=values, stop=1, step=1)["out"][-1] == values.get("ramp.height", 1)
        with cosim.Simulation(ramp, values=values, step=1) as simulation:
            simulation.step()
            assert simulation["out"] == values.get("ramp.height", 1)
    with cosim.Simulation(gemseo_fmu("add"), values={"u1": 2, "u2": 3}) as simulation:
        assert simulation["y"] == 5


@needs_modelica
def test_instances_of_an_openmodelica_fmu_do_not_share_a_binary(hybrid):
    with cosim.Simulation(System().add("a", hybrid).add("b", hybrid), mode="co-simulation", step=0.03) as simulation:
        a, b = (member.address("DoStep") for member in simulation._engine.members)
        simulation.step()
        assert a != b
        assert simulation["a.x"] == simulation["b.x"] == pytest.approx(2 - np.exp(-0.12), rel=1e-4)


@needs_modelica
@pytest.mark.parametrize("order", [1, -1])
def test_inputs_that_change_together_are_one_event_in_any_order(hybrid, order):
    driven, changed = System().add("", hybrid), System().add("", hybrid)
    for name, value in [("gear", 3), ("u", 7)][::order]:
        driven.drive(name, Step(value, at=0.5))
        changed.change(0.5, name, value)
    for system in (driven, changed):
        assert cosim.run(system, stop=0.5, step=0.25)["latched"].tolist() == [0, 0, 7]
