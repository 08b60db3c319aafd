"""The command line, and stepping from Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cosim
from cosim import InputError, RunError, Simulation, Sine, System, Table
from tests.master.fmus import gain, lag, scripted


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_run_takes_an_input_file_and_writes_results_and_a_plot(cli, tmp_path, suffix):
    (tmp_path / "in.csv").write_text("time,u\n0,3\n1,3\n")
    options = [
        "--input",
        "in.csv",
        "--step",
        0.1,
        "--interval",
        0.5,
        "--set",
        "surrogate.start[1]=0",
        "--plot",
        "p.png",
    ]
    cli("run", lag(), *options, "-o", f"out.{suffix}")
    result = cosim.read_table(tmp_path / f"out.{suffix}")
    assert_allclose(result["y"], 3 - 3 * np.exp([0, -2, -4]))
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_exit_statuses_tell_bad_input_from_failure(cli, tmp_path):
    (tmp_path / "in.csv").write_text("time,u\n0,3\n1,3\n")
    assert "Did you mean 'u'" in cli("run", lag(), "--set", "U=1", "-o", "out.csv", status=2).stderr
    assert "missing.fmu" in cli("run", "missing.fmu", "-o", "out.csv", status=2).stderr
    assert "also an input" in cli("run", lag(), "--input", "in.csv", "-o", "in.csv", status=2).stderr
    assert not (tmp_path / "out.csv").exists()
    crashing = scripted({"y": ("Real", "output", 0.0)}, "os.abort()")
    assert "crashed" in cli("run", crashing, "-o", "out.csv", status=1).stderr


def test_stepping_gives_the_rows_of_a_whole_run():
    system = System().add("a", lag()).add("b", gain(-3)).connect("a.y", "b.u").configure(step=0.1, stop=1)
    time = np.arange(11) / 10
    whole = cosim.run(system, input=Table(time, {"a.u": np.sin(time)}))
    seen = []
    with Simulation(system) as simulation:
        while True:
            simulation["a.u"] = np.sin(simulation.time)
            seen.append(simulation["b.y"])
            if simulation.finished:
                break
            simulation.step()
        assert simulation.results()["b.y"].tolist() == seen
        with pytest.raises(RunError, match="has ended"):
            simulation.step()
    assert simulation.results()["b.y"].tolist() == seen == whole["b.y"].tolist()
    with pytest.raises(RunError, match="closed"):
        simulation["b.y"]


def test_a_value_set_shows_through_connections_at_once():
    with Simulation(System().add("a", gain(2)).add("b", gain(5)).connect("a.y", "b.u")) as simulation:
        simulation.set("a.u", 1)
        assert simulation.get("b.y") == 10
        with pytest.raises(InputError, match="already driven"):
            simulation.set("b.u", 1)


def test_without_a_stop_time_stepping_goes_on():
    with Simulation(System().add("m", gain(1)).drive("m.u", Sine(0.25)), step=0.5) as simulation:
        simulation.run_until(1001)
        assert (simulation.time, simulation["m.y"]) == (1001, pytest.approx(1))


def test_a_slow_fmu_shows_its_present_value_not_the_one_it_has_stepped_to():
    with Simulation(System().add("slow", lag(), step=1).add("fast", lag()), step=0.1) as simulation:
        simulation.step()
        assert (simulation["slow.y"], simulation["fast.y"]) == (1, pytest.approx(np.exp(-0.4)))
