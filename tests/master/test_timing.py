import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cosim
from cosim import Column, InputError, Ramp, Sine, Step, Sweep, System, Table
from tests.master.fmus import edited, gain, lag, linear, scripted


@pytest.mark.parametrize("fmi", [2, 3])
@pytest.mark.parametrize("mode", ["co-simulation", "model-exchange"])
def test_inputs_are_sampled_at_each_row_and_held_over_the_step(fmi, mode):
    table = Table(np.array([0.0, 1]), {"u": np.array([0.0, 5])})
    result = cosim.run(lag(fmi), input=table, step=0.1, record=["u", "y"], mode=mode)
    expected = [1.0]
    for held in 0.5 * np.arange(10):
        expected.append(held + (expected[-1] - held) * np.exp(-0.4))
    assert result.time.tolist() == [k / 10 for k in range(11)]
    assert_allclose(result["u"], 5 * result.time)
    assert_allclose(result["y"], expected, rtol=1e-6)


def test_a_repeated_time_is_a_jump_that_shows_in_its_own_row():
    jump = 3 * 0.1  # a rounding error after the row at 0.3
    result = cosim.run(gain(2), input=Table(np.array([0, jump, jump, 0.5]), {"u": np.array([1.0, 1, 4, 4])}), step=0.1)
    assert result["y"].tolist() == [2, 2, 2, 8, 8, 8]


def test_sixty_hertz_steps_land_exactly_on_whole_seconds():
    result = cosim.run(lag(), step=1 / 60, stop=3600, interval=1)
    assert_array_equal(result.time, np.arange(3601))


@given(start=st.floats(-1e3, 1e3), span=st.floats(1e-3, 2), step=st.floats(1e-3, 1))
def test_rows_run_from_start_to_stop_inclusive(start, span, step):
    result = cosim.run(lag(), start=start, stop=start + span, step=step)
    assert (result.time[0], result.time[-1]) == (start, start + span)
    assert_allclose(np.diff(result.time)[:-1], step, rtol=1e-8)
    assert 0 < np.diff(result.time)[-1] <= step * (1 + 1e-8)
    assert_allclose(result["y"], np.exp(-4 * (result.time - start)), rtol=1e-8)


def test_a_run_of_no_length_has_its_one_row():
    assert cosim.run(lag(), stop=0)["y"].tolist() == [1]


def test_the_stop_is_recorded_even_between_intervals():
    assert cosim.run(lag(), stop=1, step=0.1, interval=0.4).time.tolist() == [0, 0.4, 0.8, 1]


def test_an_input_table_sets_the_span_and_a_step_that_resolves_it():
    time = 2 + np.arange(501) * 1e-4
    result = cosim.run(gain(1), input=Table(time, {"u": np.sin(900 * time)}))
    assert_allclose(result.time, time, rtol=1e-12)
    assert_allclose(result["y"], np.sin(900 * time), atol=1e-9)


def test_more_rows_than_the_ring_holds_arrive_whole_and_in_order():
    result = cosim.run(System().add("", gain(1)).drive("u", Ramp(3e6, 3e6)), step=1, stop=3e6)
    assert_array_equal(result.time, np.arange(3_000_001))
    assert_allclose(result["y"], result.time, rtol=1e-15)


@pytest.mark.parametrize(
    ("signal", "truth"),
    [
        (Step(2, at=0.5, offset=1), lambda t: np.where(t < 0.5, 1, 3)),
        (Ramp(2, duration=0.5, at=0.25), lambda t: np.clip(4 * (t - 0.25), 0, 2)),
        (Sine(3, 2, phase=1, offset=-1), lambda t: 2 * np.sin(6 * np.pi * t + 1) - 1),
        (Sweep(1, 9, 0.5), lambda t: np.sin(2 * np.pi * np.where(t < 0.5, t + 8 * t**2, 2.5 + 9 * (t - 0.5)))),
    ],
)
def test_built_in_signals(signal, truth):
    result = cosim.run(System().add("g", gain(1)).drive("g.u", signal), stop=1, step=0.01)
    assert_allclose(result["g.y"], truth(result.time), atol=1e-12)


def test_a_timed_change_takes_effect_at_the_next_communication_point():
    fmu = scripted({"k": ("Real", "parameter", 1.0), "y": ("Real", "output", 0.0)}, computed={"y": "self.k"})
    system = System().add("m", fmu, {"k": 2}).change(0.45, "m.k", 7).change(0.2, "m.k", 3)
    assert cosim.run(system, stop=0.6, step=0.1)["m.y"].tolist() == [2, 2, 3, 3, 3, 7, 7]


def test_each_fmu_steps_at_its_own_rate():
    steps = scripted({"n": ("Integer", "output", 0), "h": ("Real", "output", 0.0)}, "self.n += 1; self.h = h")
    system = System().add("slow", steps, step=0.3).add("fast", steps, step=0.025).add("plain", steps)
    result = cosim.run(system, stop=0.7, step=0.1)
    assert result["slow.n"].tolist() == [0, 0, 0, 1, 1, 1, 2, 3]
    assert result["fast.n"].tolist() == list(range(0, 29, 4))
    assert result["plain.n"].tolist() == list(range(8))
    assert_allclose(result["slow.h"][-2:], [0.3, 0.1])


def test_a_chain_of_feed_through_does_not_lag_whatever_the_order():
    system = System()
    for name in "cab":
        system.add(name, gain(2, 1))
    system.connect("b.y", "c.u").connect("a.y", "b.u").drive("a.u", Ramp())
    result = cosim.run(system, stop=1, step=0.25)
    assert_allclose(result["c.y"], 8 * result.time + 7)


@given(st.permutations(range(6)), st.lists(st.integers(0, 5), min_size=12, max_size=12))
def test_any_network_of_feed_through_matches_its_linear_solution(order, sources):
    mixer = linear(["a", "b"], ["y"], D=[0.3, -1.7], d=1)
    system, coupling = System(), np.zeros((6, 6))
    for i in order:
        system.add(f"m{i}", mixer).connect(f"m{sources[i]}.y", f"m{i}.a").connect(f"m{sources[6 + i]}.y", f"m{i}.b")
        np.add.at(coupling[i], [sources[i], sources[6 + i]], [0.3, -1.7])
    result = cosim.run(system, stop=0.02, step=0.01)
    expected = np.linalg.solve(np.eye(6) - coupling, np.ones(6))
    assert_allclose(result.matrix([f"m{i}.y" for i in range(6)]), [expected] * 3, rtol=1e-7, atol=1e-9)


def test_an_fmu_with_one_step_length_is_not_given_another(tmp_path):
    flag = 'canHandleVariableCommunicationStepSize="{}"'
    rigid = edited(lag(), tmp_path / "rigid.fmu", (flag.format("true"), flag.format("false")))
    with pytest.raises(InputError, match=r"Stop at 1\.2 s"):
        cosim.run(rigid, stop=1, step=0.3)
    with pytest.raises(InputError, match="rules out step control"):
        cosim.run(rigid, tolerance=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": 0}, "above 0"),
        ({"step": float("nan")}, "above 0"),
        ({"stop": -1}, "after the start"),
        ({"stop": float("inf")}, "after the start"),
        ({"step": 0.3, "interval": 0.5}, "whole multiple"),
        ({"step": 1e-20}, "too many steps"),
        ({"step": 1e-9, "stop": 100}, "Give an output file"),
        ({"scheme": "jacoby"}, "Did you mean 'jacobi'"),
        ({"tolerence": 1}, "Did you mean 'tolerance'"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        cosim.run(lag(), **settings)


def test_a_gap_in_an_input_is_refused():
    table = Table(np.arange(3.0), {"u": np.array([0, np.nan, 1])})
    with pytest.raises(InputError, match="nan at t = 1 s"):
        cosim.run(System().add("m", lag()).drive("m.u", Column(table, "u")))


def test_a_slow_fmus_change_does_not_hold_back_the_others():
    system = System().add("slow", gain(1), step=1).add("g", gain(1)).change(0.1, "slow.u", 2).change(0.2, "g.u", 3)
    result = cosim.run(system, stop=1, step=0.1)
    assert (result["slow.y"].tolist(), result["g.y"].tolist()) == ([0] * 10 + [2], [0, 0] + [3] * 9)


def test_one_fmus_own_step_leaves_the_default_step_of_the_others_alone():
    assert len(cosim.run(System().add("slow", lag(), step=0.5).add("other", lag()), stop=2)) == 201


PULSE = Column(Table(np.array([0, 5.001, 5.002, 5.003, 10]), {"u": np.array([0, 0, 1000.0, 0, 0])}), "u")


@pytest.mark.parametrize("settings", [{}, {"tolerance": 1e-3, "extrapolation": "linear"}])
@pytest.mark.parametrize(("signal", "peak"), [(Sine(100, amplitude=100 * np.pi), 1), (PULSE, 1)])
def test_neither_the_default_step_nor_step_control_strides_over_a_signal(signal, peak, settings):
    system = System().add("", linear(["u"], ["y"], A=0, B=1, C=1)).drive("u", signal)
    assert cosim.run(system, stop=10, **settings)["y"].max() == pytest.approx(peak, rel=0.01)


@pytest.mark.parametrize("solver", ["cvode", "radau"])
def test_a_log_in_unix_time_is_integrated(solver):
    result = cosim.run(lag(), start=1.7e9, stop=1.7e9 + 1, step=1e-4, solver=solver)
    assert result["y"][-1] == pytest.approx(np.exp(-4), rel=1e-2)
