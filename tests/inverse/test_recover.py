import numpy as np
import pytest

import cosim
from cosim import InputError, Table
from pysurr import recover
from pysurr.studies._force_cases import CASES, TIME, Case, measured
from tests.inverse import support
from tests.inverse.support import CASE, chain, chain_response, coverage, duffing, percent, with_columns
from tests.master.fmus import gain, linear
from tests.modelica.support import built, needs_modelica
from tests.third_party import gemseo_fmu

CHAIN_TIME = np.linspace(0, 10, 600)


def noisy(table, sensors, noise=0.01, seed=0):
    return measured(table, sensors, noise, np.random.default_rng(seed))


def recovered(case, log, **options):
    return recover(log, model=duffing(), unknown="f", values=case.values | options.pop("values", {}), **options)


def three_forces(t):
    return np.array([np.sin(2 * t), 0.5 * np.cos(t) ** 3, np.exp(-((t - 4) ** 2))])


@needs_modelica
@pytest.mark.parametrize("name", ["linear, polynomials", "linear, step", "Duffing, two sines"])
def test_clean_data_give_the_force_and_the_start_state(name):
    case = CASE[name]
    recovery = recovered(case, noisy(case.response(), "xv", 0))
    assert case.error(recovery["f"]) < 0.01
    assert list(recovery.start.values()) == pytest.approx(case.start, abs=1e-4)
    assert recovery.breaks["f"] == pytest.approx(case.corners, abs=0.1)
    assert max(recovery.replay_error.values()) < 0.01


@needs_modelica
@pytest.mark.parametrize(
    ("name", "sensors"), [("linear, step", "xv"), ("Duffing, pulse", "xv"), ("Duffing, sine", "x")]
)
def test_noise_is_estimated_and_splines_are_beaten(name, sensors):
    case = CASE[name]
    log = noisy(case.response(), sensors, 0.05)
    recovery = recovered(case, log)
    assert case.error(recovery["f"]) < 0.5 * case.error(case.baseline(log))
    assert recovery.noise["x"] == pytest.approx(0.05 * log["x"].std(), rel=0.15)


@needs_modelica
def test_the_band_covers_the_truth_without_being_wide():
    case = CASE["Duffing, two sines"]
    response = case.response()
    covered = [coverage(recovered(case, noisy(response, "x", seed=seed)), "f", case.force(TIME)) for seed in range(4)]
    assert 0.88 < np.mean(covered) < 0.995


@needs_modelica
@pytest.mark.parametrize("sensor", "va")
def test_velocity_or_acceleration_alone_suffices_given_the_start(sensor):
    case = CASE["Duffing, sine"]
    recovery = recovered(case, noisy(case.response(), sensor), values=dict(zip(("x0", "v0"), case.start, strict=True)))
    assert case.error(recovery["f"]) < 1
    assert "cannot tell an offset" in recovery.notes[0]


@needs_modelica
@pytest.mark.parametrize("start_state", ["auto", "free"])
def test_velocity_alone_from_another_start_is_refused(start_state):
    with pytest.raises(InputError, match="cannot determine an offset"):
        recovered(CASES[0], noisy(CASES[0].response(), "v"), start_state=start_state)


@needs_modelica
def test_uneven_sampling_gaps_and_empty_cells():
    case = CASE["Duffing, faster sine"]
    time = np.sort(np.random.default_rng(1).uniform(0, 50, 500))
    time = np.r_[0, time[(time < 20) | (time > 22)]]
    log = noisy(case.response(time), "xv")
    log["v"][::3] = np.nan
    log["x"][300:320] = log["v"][300:320] = np.nan
    recovery = recovered(case, log)
    assert np.array_equal(recovery.table.time, time)
    assert case.error(recovery["f"], time) < 1
    width = recovery["f_upper"] - recovery["f_lower"]
    assert width[310] > 1.2 * np.median(width)


@needs_modelica
def test_an_impact_between_two_rows_keeps_its_impulse():
    case = Case("impact", 0.2, 0.9, 0.3, (0, 0), lambda t: 100.0 * ((t >= 20.06) & (t < 20.08)), (20.06, 20.08))
    time = np.arange(400) / 10
    recovery = recovered(case, noisy(case.response(time), "xv"))
    assert np.trapezoid(recovery["f"][195:206], time[195:206]) == pytest.approx(2, rel=0.03)
    assert np.abs(recovery["f"][:199]).max() < 0.01 * recovery["f"].max()


@needs_modelica
def test_a_log_from_a_run_with_held_inputs_is_not_shifted():
    time = np.arange(300) / 10
    force = np.sin(time) + np.cos(2.3 * time)
    log = cosim.run(duffing(), input=Table(time, {"f": force}), step=0.1, record=["x", "v"])
    assert percent(recover(log, model=duffing(), unknown="f")["f"][:-1], force[:-1]) < 0.01


@needs_modelica
@pytest.mark.parametrize(("sensors", "noise", "allowed"), [("xv", 0, 0.01), ("xv", 0.01, 1), ("x", 0.01, 2)])
def test_friction_a_stop_and_a_known_switch(sensors, noise, allowed):
    def force(t):
        return 3 * np.sin(1.3 * t) + np.cos(0.5 * t)

    time = np.arange(500) / 20
    log = noisy(support.rubbing_response(force, time, lambda t: t < 15), sensors, noise)
    recovery = recover(with_columns(log, stopped=time < 15), model=support.rubbing(), unknown="f")
    assert percent(recovery["f"], force(time)) < allowed


@needs_modelica
def test_the_load_on_a_stiff_beam_from_its_tip():
    fine = np.arange(20_001) * 5e-6

    def load(t):
        return 80 * (1 - np.cos(2 * np.pi * 600 * t**2))

    # Each held value is that of its step's middle.
    options = {"values": {"beta": 3e-4}, "step": 5e-6, "interval": 2e-4}
    tip = cosim.run(built("beam"), input=Table(fine, {"F": load(fine + 2.5e-6)}), **options)
    recovery = recover(noisy(tip, "u", 0.001), model=built("beam"), unknown="F", values={"beta": 3e-4})
    # The last loads have not reached the tip yet, which the band must show.
    assert percent(recovery["F"][:-20], load(tip.time)[:-20]) < 0.3
    assert coverage(recovery, "F", load(tip.time)) > 0.85


@pytest.mark.parametrize("fmi", [2, 3])
def test_two_forces_beside_a_known_one_from_an_unknown_start(fmi):
    truth = three_forces(CHAIN_TIME)
    log = noisy(chain_response(three_forces, CHAIN_TIME, (0.02, 0, -0.03, 0, 0.1, 0)), ["x1", "x2", "a3"])
    recovery = recover(with_columns(log, f2=truth[1]), model=chain(fmi), unknown=["f1", "f3"])
    assert percent(recovery["f1"], truth[0]) < 2
    assert percent(recovery["f3"], truth[2]) < 3


def test_forces_that_the_sensors_cannot_determine_are_refused():
    log = Table(CHAIN_TIME, {"y": np.sin(CHAIN_TIME), "z": np.cos(CHAIN_TIME)})
    alike = linear(["a", "b", "idle"], ["y", "z"], A=[[0, 1], [-1, -1]], B=[[0, 0, 0], [1, 2, 0]], C=np.eye(2))
    with pytest.raises(InputError, match=r"'a' and 'b'.*cannot be told apart"):
        recover(log, model=alike, unknown=["a", "b"])
    with pytest.raises(InputError, match=r"'idle'.*no effect"):
        recover(log, model=alike, unknown=["a", "idle"])
    with pytest.raises(InputError, match="at least as many sensors"):
        recover(log, model=alike, unknown=["a", "b", "idle"])


def test_a_model_without_states_and_a_log_without_motion():
    recovery = recover(Table(TIME, {"y": 3 * np.sin(TIME) + 1}), model=gain(3, 1), unknown="u")
    assert percent(recovery["u"], np.sin(TIME)) < 0.01
    still = recover(Table(TIME, {"x3": np.zeros(500)}), model=chain(), unknown="f1")
    assert np.abs(still["f1"]).max() < 1e-9
    assert "start values: f2, f3" in still.notes[-1]


def test_a_linear_fmu_that_offers_only_co_simulation(tmp_path):
    def forces(t):
        return three_forces(t) * np.reshape([0, 0, 1], (3,) + (1,) * np.ndim(t))

    log = noisy(chain_response(forces, CHAIN_TIME), ["x1", "a3"], 0.001)
    recovery = recover(log, model=support.co_simulation_only(chain(), tmp_path / "closed.fmu"), unknown="f3")
    assert percent(recovery["f3"], forces(CHAIN_TIME)[2]) < 0.5
    assert "co-simulation" in recovery.notes[0]


@needs_modelica
def test_a_nonlinear_fmu_that_offers_only_co_simulation_is_refused(tmp_path):
    model = support.co_simulation_only(duffing(), tmp_path / "closed.fmu")
    with pytest.raises(InputError, match="Export it for Model Exchange"):
        recover(CASE["Duffing, sine"].response(), model=model, unknown="f")


def test_a_varying_stiffness_in_someone_elses_fmu():
    """The input multiplies a displacement that starts at 0, so it has no effect at rest."""
    model, fine = gemseo_fmu("MassSpringSubSystem1"), np.linspace(0, 5, 5001)
    log = cosim.run(model, input=Table(fine, {"k1": 1 + 0.5 * np.sin(fine + 5e-4)}), step=1e-3, interval=0.02)
    recovery = recover(noisy(log, ["x1", "v1"], 0.001), model=model, unknown="k1")
    assert percent(recovery["k1"], 1 + 0.5 * np.sin(log.time)) < 2


@needs_modelica
def test_many_like_jumps_on_rows_are_found_from_noisy_displacement():
    case = Case("square", 0.5, 0.4, 0.9, (1, 0), lambda t: 2 - 4.0 * (t // 4 % 2), tuple(range(4, 120, 4)))
    time = np.arange(1200) / 10
    log = noisy(case.response(time), "x")
    recovery = recovered(case, log)
    assert recovery.breaks["f"] == pytest.approx(case.corners, abs=0.2)
    assert case.error(recovery["f"], time) < 0.3 * case.error(case.baseline(log), time)
    assert np.median(np.abs(recovery["f"] - case.force(time))) < 0.01


def behind_a_wall(wall, terms):
    """A fluid, whose temperature is measured, beside a wall that starts at `wall`. The FMU starts both at 0.

    The heat input is the sum of `size·exp(rate·t)` over `terms`. One at a rate of -0.3 looks just like a warm wall.
    """
    A, B, time = np.array([[-2, 1], [0.2, -0.3]]), np.array([1, 0]), np.arange(300) / 10
    forced = sum(np.outer(np.linalg.solve(r * np.eye(2) - A, B), size * np.exp(r * time)) for size, r in terms).real
    rates, modes = np.linalg.eig(A)
    free = modes * np.linalg.solve(modes, [0, wall] - forced[:, 0]) @ np.exp(np.outer(rates, time))
    log = Table(time, {"y": (forced + free)[0] + 0.003 * np.random.default_rng(0).standard_normal(len(time))})
    recovery = recover(log, model=linear(["u"], ["y"], A=A, B=B, C=[1, 0]), unknown="u")
    return recovery, sum(size * np.exp(rate * time) for size, rate in terms).real


@pytest.mark.parametrize("wall", [0, 0.3])
def test_a_steady_force_shows_whether_a_hidden_state_starts_as_in_the_fmu(wall):
    recovery, force = behind_a_wall(wall, [(1, 0)])
    assert list(recovery.start.values()) == pytest.approx([0, wall], abs=0.02)
    assert np.abs(recovery["u"] - force).max() < 0.02


@pytest.mark.parametrize(("wall", "terms"), [(0.5, [(1, 0.7j)]), (0, [(1, -0.8), (0.3, 0.2j)])])
def test_the_band_covers_both_a_wrong_start_and_a_decaying_force(wall, terms):
    recovery, force = behind_a_wall(wall, terms)
    assert (np.abs(recovery["u"] - force) < recovery["u_upper"] - recovery["u"])[:60].all()
    assert (recovery["u_upper"] - recovery["u"])[250:280].max() < 0.03
