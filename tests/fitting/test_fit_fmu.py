from dataclasses import replace

import fmpy
import numpy as np
import pytest
from distributed import LocalCluster

import cosim
import pysurr
from cosim.progress import silent
from pysurr.fitting.recipe import recipe_from
from pysurr.fitting.subjects import Simulated
from pysurr.surrogates import storage
from pysurr.surrogates.definition import Port, Surrogate
from pysurr.validation import stability
from tests.fitting.originals import FORCE, POSITION, cart, linear_fmu, oscillator
from tests.master.fmus import scripted
from tests.modelica.support import needs_modelica
from tests.third_party import gemseo_fmu


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return oscillator(tmp_path_factory.mktemp("original") / "oscillator.fmu")


def written(result, folder):
    return pysurr.export(result.surrogate, folder / "fast.fmu", platforms=["host"])


def test_a_strangers_fmu_with_its_offset_and_start_transient(cli, tmp_path):
    fmu = gemseo_fmu("Mass_Damper")
    done = cli("fit", fmu, "--input", "f=-2000:2000", "--output", "y", "-o", "fast.fmu")
    assert "Within the tolerance" in done.stdout
    assert (tmp_path / "fast.report.html").read_text("utf-8") == storage.load(tmp_path / "fast.fmu").report
    # Another importer, another signal and another step than those of the fit.
    force = np.array([(0, 0), (0.7, 0), (0.7, 1500), (2, 1500)], dtype=[("time", float), ("f", float)])
    options = {"input": force, "stop_time": 2, "output_interval": 5e-4, "fmi_type": "ModelExchange"}
    truth, fast = (
        fmpy.simulate_fmu(str(each), relative_tolerance=1e-8, record_events=False, **options)["y"]
        for each in (fmu, tmp_path / "fast.fmu")
    )
    assert np.ptp(truth[:1000]) > 0.1 * np.ptp(truth)
    assert np.abs(fast - truth).max() < 1e-4 * np.ptp(truth)


def test_needs_nothing_but_the_fmu_and_keeps_its_ports(original):
    result = pysurr.fit(original)
    assert result.passed
    assert result.scores.nrmse < 1e-3
    assert result.scores.stability.verdict == "proved"
    assert np.sort_complex(np.linalg.eigvals(result.surrogate.arrays["A"])) == pytest.approx(
        np.sort_complex(np.roots([1, 8, 400])), rel=1e-4
    )
    ports = result.surrogate.ports
    assert [(port.name, port.unit.name, port.description) for port in ports] == [
        ("f", "N", "Force"),
        ("x", "m", "Position"),
    ]


def test_rests_without_a_transient_and_flags_leaving_the_envelope(original, tmp_path):
    fast = written(pysurr.fit(original, inputs={"f": (-1, 1)}), tmp_path)
    force = cosim.Table(np.array([0, 1, 1, 2.0]), {"f": np.array([0, 0, 5, 5.0])})
    table = cosim.run(fast, input=force, step=0.01)
    assert not table["x"][:100].any()
    assert not table["surrogate.outside_envelope"][:100].any()
    assert table["surrogate.outside_envelope"][102:].all()


def test_feed_through_only_where_it_shows(tmp_path):
    inputs, outputs = (FORCE, Port("g", minimum=0, maximum=1)), (POSITION, Port("z"))
    system = [[-5]], [[1, 2]], [[1], [3]], [[0, 0], [0, 0.5]]
    result = pysurr.fit(linear_fmu(tmp_path / "two.fmu", system, inputs, outputs))
    declared = cosim.describe(written(result, tmp_path)).variables
    assert [declared[name].depends_on for name in "xz"] == [set(), {"g"}]


def test_starts_from_its_first_input_where_the_original_does(tmp_path):
    steady = linear_fmu(tmp_path / "steady.fmu", ([[-5]], [[10]], [[1]], [[0]]), S=[[2]])
    table = cosim.run(written(pysurr.fit(steady), tmp_path), values={"f": 3}, stop=1, step=0.1)
    assert table["x"] == pytest.approx(6, rel=1e-5)


def test_a_parameter_stays_settable(tmp_path):
    room = linear_fmu(tmp_path / "room.fmu", ([[-2]], [[1, 2]], [[1]], [[0, 0]]), parameters=(Port("ambient"),))
    fast = written(pysurr.fit(room, parameters={"ambient": (5, 30)}), tmp_path)
    assert float(cosim.describe(fast).variables["ambient"].start) == 0
    table = cosim.run(fast, values={"ambient": 17}, stop=2, step=0.1)
    assert table["x"] == pytest.approx(17 * (1 - np.exp(-2 * table.time)), abs=1e-4)


def test_a_static_original_gets_no_states():
    result = pysurr.fit(gemseo_fmu("add"), inputs={"u1": (0, 1), "u2": (-1, 1)})
    assert result.surrogate.arrays["A"].size == 0
    assert result.surrogate.arrays["D"] == pytest.approx(np.ones((1, 2)))


def test_a_growing_response_is_not_passed_off_as_stable(tmp_path):
    growing = linear_fmu(tmp_path / "growing.fmu", ([[1]], [[1]], [[1]], [[0]]))
    result = pysurr.fit(growing, duration=1, step=0.005, family="linear", tolerance=0.1)
    assert result.scores.stability.verdict == "proved"
    assert not result.passed


@pytest.mark.parametrize("tolerance", [None, 0.1])
def test_a_slow_mode_behind_a_fast_one_keeps_its_static_gain(tmp_path, tolerance):
    motor = linear_fmu(tmp_path / "motor.fmu", ([[-20, 0], [0, -1 / 300]], [[20], [1 / 300]], [[1, 1]], [[0]]))
    fast = written(pysurr.fit(motor, tolerance=tolerance), tmp_path)
    assert cosim.run(fast, values={"f": 1}, stop=6000, step=10)["x"][-1] == pytest.approx(2, rel=1e-3)


def test_a_switch_is_an_input_like_any_other(tmp_path):
    heater = linear_fmu(tmp_path / "heater.fmu", ([[-2]], [[6]], [[1]], [[0]]), (Port("on", type="Boolean"),))
    fast = written(pysurr.fit(heater, inputs=["on"]), tmp_path)
    assert cosim.run(fast, values={"on": True}, stop=10, step=0.1)["x"][-1] == pytest.approx(3, rel=1e-5)


def test_the_same_seed_gives_the_same_surrogate_from_stored_runs(original, tmp_path):
    first, again, other = (pysurr.fit(original, seed=seed, sampling={"campaign": tmp_path}) for seed in (4, 4, 5))
    assert all(np.array_equal(first.surrogate.arrays[name], array) for name, array in again.surrogate.arrays.items())
    assert again.surrogate.provenance["runs reused from storage"] >= 16
    assert not np.array_equal(first.held_out[0].outputs, other.held_out[0].outputs)


def test_a_cluster_samples_the_same_runs(original, tmp_path):
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        there = pysurr.fit(original, sampling={"campaign": tmp_path, "cluster": cluster.scheduler_address})
    assert np.array_equal(there.surrogate.arrays["A"], pysurr.fit(original).surrogate.arrays["A"])


def test_a_fit_serves_as_the_path_of_its_fmu(original, tmp_path):
    result = pysurr.fit(original, output=tmp_path / "fast.fmu")
    assert cosim.run(result, values={"f": 2}, stop=5, step=0.1)["x"][-1] == pytest.approx(2, rel=1e-4)
    with pytest.raises(pysurr.InputError, match="wrote no FMU"):
        cosim.run(replace(result, fmu=None))


def test_samples_and_scores_in_closed_loop(tmp_path):
    inputs = FORCE, Port("r", FORCE.unit)
    linear_fmu(tmp_path / "slider.fmu", ([[0, 1], [0, -8]], [[0, 0], [1, -1]], [[1, 0]], [[0, 0]]), inputs)
    linear_fmu(tmp_path / "spring.fmu", ([[-500]], [[500]], [[40]], [[0]]), (POSITION,), (Port("r", FORCE.unit),))
    (tmp_path / "loop.toml").write_text("""
        connections = ["slider.x -> spring.x", "spring.r -> slider.r"]
        settings = { stop = 4, step = 0.004 }
        fmus = { slider = "slider.fmu", spring = "spring.fmu" }
        signals.slider.f = { type = "step", height = 4, at = 0.1 }
    """)
    (tmp_path / "recipe.toml").write_text("""
        source = "slider.fmu"
        inputs = { f = [-10, 10], r = [] }
        sampling.scenario = "loop.toml"
        validation.scenarios = ["loop.toml"]
    """)
    result = pysurr.fit(tmp_path / "recipe.toml")
    assert result.scores.closed_loop["loop"]["x"].nrmse < 1e-3
    assert result.closed_loop[0].outputs[-1, 0] == pytest.approx(4 / 40, rel=1e-4)
    assert np.sort(np.linalg.eigvals(result.surrogate.arrays["A"])) == pytest.approx([-8, 0], rel=1e-5, abs=0)


@needs_modelica
def test_a_polynomial_that_would_clip_an_integrator_gives_way(tmp_path):
    result = pysurr.fit(cart(), tolerance=2, output=tmp_path / "fast.fmu")
    position = cosim.run(result, values={"command": 1}, stop=1000, step=0.1)["position"][-1]
    assert position == pytest.approx(1000 * np.tanh(1), rel=0.05)


@needs_modelica
def test_a_missed_tolerance_still_writes_the_best_and_exits_1(cli, tmp_path):
    arguments = "--output", "speed", "--family", "linear", "--format", "pythonfmu"
    done = cli("fit", cart(), *arguments, "-o", "fast.fmu", status=1)
    assert "Misses the tolerance of 1 % NRMSE: 'speed' is off by" in done.stdout
    assert storage.load(tmp_path / "fast.fmu").scores["passed"] is False


@needs_modelica
def test_a_nonlinear_fmu_with_a_parameter_beats_the_linear_baseline(tmp_path):
    result = pysurr.fit(cart(), outputs=["speed"], parameters={"gain": (0.5, 2)}, tolerance=1)
    assert result.passed
    assert result.scores.held_out["speed"].linear > 2
    assert result.scores.stability.verdict == "tested"
    table = cosim.run(written(result, tmp_path), values={"gain": 1.5, "command": 1}, stop=3, step=0.01)
    assert table["speed"][-1] == pytest.approx(1.5 * np.tanh(1), abs=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["ff"]}, "Unknown input 'ff'.*Did you mean 'f'"),
        ({"outputs": ["f"]}, "'f' cannot serve as an output"),
        ({"inputs": {"f": (5, -5)}}, "lower end first"),
        ({"inputs": {"f": (-20, 20)}}, "exceeds the FMU's own"),
        ({"inputs": {"f": (0, float("inf"))}}, "finite"),
        ({"values": {"f": "much"}}, "must be a number"),
        ({"values": {"nothing": 1}}, "nothing"),
        ({"family": "nueral"}, "Did you mean 'neural'"),
        ({"step": 0}, "greater than 0"),
        ({"step": 1e-9, "duration": 10}, "Change --duration or --step"),
        ({"output": "fast.csv"}, "must end in .fmu"),
    ],
)
def test_bad_input_names_its_cause(original, options, message):
    with pytest.raises(pysurr.InputError, match=message):
        pysurr.fit(original, **options)


def test_asks_for_the_ranges_that_the_fmu_does_not_declare(cli):
    assert "--input f=LO:HI" in cli("fit", gemseo_fmu("Mass_Damper"), "-o", "fast.fmu", status=2).stderr


def test_does_not_overwrite_another_fmu_of_a_scenario(original, tmp_path):
    other = oscillator(tmp_path / "other.fmu", 5)
    cosim.save_system(cosim.System().add("a", original).add("b", other), tmp_path / "loop.toml")
    with pytest.raises(pysurr.InputError, match="also an input"):
        pysurr.fit(original, validation={"scenarios": tmp_path / "loop.toml"}, output=other)


def test_does_not_pass_if_there_was_no_time_to_see_the_fmu_settle(tmp_path):
    slow = linear_fmu(tmp_path / "slow.fmu", ([[-1e-4]], [[1e-4]], [[1]], [[0]]))
    assert "give --duration" in pysurr.fit(slow, budget=1e-3).scores.misses[-1]


def test_does_not_overwrite_its_source(original):
    with pytest.raises(pysurr.InputError, match="also an input"):
        pysurr.fit(original, output=original)


def two_time_scales(path, slow):
    system = [[-20, 0], [0, -1 / slow]], [[20], [1 / slow]], np.eye(2), [[0], [0]]
    return linear_fmu(path, system, outputs=(Port("speed"), Port("heat")))


def test_a_fast_output_beside_a_slow_one_keeps_its_dynamics(tmp_path):
    result = pysurr.fit(two_time_scales(tmp_path / "drive.fmu", 300), output=tmp_path / "fast.fmu")
    assert result.passed
    table = cosim.run(result, values={"f": 1}, stop=0.3, step=0.01)
    assert table["speed"] == pytest.approx(1 - np.exp(-20 * table.time), abs=1e-3)


def test_a_dead_time_is_right_between_the_samples_too(tmp_path):
    decay = np.exp(-0.1 / 5)
    a = np.eye(6, k=-1)
    a[5, 4:] = 2 * (1 - decay), decay
    arrays = {"A": a, "B": np.eye(6, 1), "C": np.eye(1, 6, 5), "D": 0, "d": 0, "c": np.zeros(6), "x0": np.zeros(6)}
    delayed = Surrogate(family="linear", arrays=arrays, inputs=[FORCE], outputs=[POSITION], step=0.1, continuous=False)
    original = pysurr.export(delayed, tmp_path / "delayed.fmu", platforms=["host"])
    result = pysurr.fit(original, step=0.1, output=tmp_path / "fast.fmu")
    assert result.scores.stability.verdict == "proved" and "time constant of 5 s" in result.scores.stability.evidence
    table = cosim.run(result, values={"f": 1}, step=0.013, stop=20)
    assert np.abs(table["x"] - 2 * (1 - np.exp(-np.maximum(table.time - 0.5, 0) / 5))).max() < 0.045


def switched_lag():
    ports = {"u": ("Real", "input", 0.0), "enable": ("Boolean", "input", False), "y": ("Real", "output", 0.0)}
    return scripted(ports, "self.y += (self.enable * self.u - self.y) * (1 - math.exp(-h))")


def test_an_input_that_a_switch_cuts_off_is_refused_until_the_switch_is_set():
    options = {"inputs": {"u": (-1, 1)}, "step": 0.1, "duration": 10}
    with pytest.raises(cosim.InputError, match=r"'u' has no effect while 'enable' stays false.*--set enable=true"):
        pysurr.fit(switched_lag(), **options)
    assert pysurr.fit(switched_lag(), values={"enable": True}, **options).scores.nrmse < 1e-3


@pytest.mark.parametrize(("gain", "verdict"), [(1, None), (3, "failed"), (0.7, None)])
def test_a_surrogate_fails_if_it_runs_off_where_the_original_stays_in_range(original, tmp_path, gain, verdict):
    subject = Simulated(recipe_from(original), lambda: 100, silent)
    copy = storage.load(original)
    # Both go far beyond this envelope, and differ by more than half its width there unless the gain is 1.
    scaled = replace(copy, arrays=copy.arrays | {"C": gain * copy.arrays["C"]}, envelope={"x": (-4, 4)})
    found = stability.strayed(
        scaled, pysurr.export(scaled, tmp_path / "s.fmu", platforms=["host"]), "", subject.hardest
    )
    assert (found and found.verdict) == verdict
