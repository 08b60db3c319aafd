import casadi
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from pysurr.surrogates.definition import starts
from pysurr.surrogates.simulate import simulate
from pysurr.surrogates.symbolic import trace
from tests.surrogates.cases.hydraulic import law

IDEAL = law("hydraulic", overlap=0, saturation=1, hardening=0, viscous=0, coulomb=0)
K = {port.name: port.start for port in IDEAL.parameters}
TRACED = trace(IDEAL)
EQUATIONS = casadi.Function("f", [TRACED.x, TRACED.v], [TRACED.evolve, TRACED.outputs, TRACED.start])
SLOPES = casadi.Function("slopes", [TRACED.x, TRACED.v], [casadi.jacobian(TRACED.evolve, TRACED.x)])


def evaluate(x, *inputs):
    return [each.full().ravel() for each in EQUATIONS(x, [*inputs, *starts(IDEAL.parameters).ravel()])]


def on_a_mass(command, load, duration, start_force=None):
    """The final length and speed of a well-damped mass."""

    def rates(_, state):
        own, (thrust,), _ = evaluate(state[2:], command, *state[:2], 0)
        return [state[1], (thrust - load) / 2000 - 100 * (state[1] if not command else 0), *own]

    start = evaluate(0, 0, 1.0, 0, load if start_force is None else start_force)[2]
    return solve_ivp(rates, (0, duration), [1.0, 0, *start], "LSODA", rtol=1e-7, atol=1e-10).y[:2, -1]


@pytest.mark.parametrize("load", [-1e4, 2e4, 5e4])
@pytest.mark.parametrize("command", [6, -6])
def test_steady_speed_follows_the_root_of_the_force_to_spare(command, load):
    spare = K["push"] + K["offset"] - load if command > 0 else K["pull"] - K["offset"] + load
    resistance = K["push"] / K["piston_speed"] ** 2 + K["pull"] / K["rod_speed"] ** 2
    assert on_a_mass(command, load, 2)[1] == pytest.approx(command / 10 * np.sqrt(spare / resistance), rel=2e-3)


def test_shut_valve_holds_an_added_load_on_the_oil_springs():
    stiffness = K["piston_modulus"] / (0.2 + K["piston_dead_length"]) + K["rod_modulus"] / (0.3 + K["rod_dead_length"])
    assert on_a_mass(0, 2.5e4, 100, start_force=2e4)[0] - 1 == pytest.approx(-5e3 / stiffness, rel=1e-3)


@pytest.mark.parametrize(("command", "end"), [(10, 1.3), (-10, 0.8)])
def test_it_stops_at_the_ends_of_the_stroke(command, end):
    assert on_a_mass(command, 2e4, 7)[0] == pytest.approx(end, abs=3e-3)


@settings(max_examples=50)
@given(st.floats(-5e4, 7e4), st.floats(0.8, 1.3))
def test_it_starts_at_rest_with_any_thrust(force, length):
    start = evaluate(0, 0, length, 0, force)[2]
    rates, thrust, _ = evaluate(start, 0, length, 0, force)
    assert thrust == pytest.approx(force, abs=1e-6)
    assert not rates.any()


@settings(max_examples=200)
@given(st.floats(-1, 1), st.floats(-0.2, 1.2), st.floats(-0.2, 1.2), st.floats(0.7, 1.4))
def test_nothing_relaxes_faster_than_the_step(spool, piston, rod, length):
    slopes = SLOPES([spool, piston, rod], [0, length, 0, 0, *K.values()]).full()
    assert np.abs(np.linalg.eigvals(slopes)).max() <= 1.0001 / IDEAL.step


def test_affine_law_is_the_published_one():
    time = 1e-3 * np.arange(30)
    length = 1 + 0.02 * time
    for command, gain in ((4, 6e5), (-4, 5e5)):
        inputs = np.c_[np.full(30, command), length, np.full(30, 0.02), np.full(30, 700)]
        spool = command / 10 * (1 - np.exp(-time / 0.005))
        expected = 700 + gain * spool - 2e4 * (length - 1) - 1e7 * 0.02
        assert simulate(law("affine"), inputs)[:, 0] == pytest.approx(expected, abs=3)
