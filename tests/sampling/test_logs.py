import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from cosim.errors import InputError
from pysurr.runs import Run
from pysurr.sampling.logs import find_feedthrough, read_logs, split


def write(path, time, header="time,u,y", scale=1, blank=()):
    lines = [f"{t:.6f},{np.sin(t):.9f},{'' if row in blank else scale * np.cos(t)}" for row, t in enumerate(time)]
    path.write_text("\n".join([header, *lines]))
    return path


def test_uneven_stamps_and_empty_cells_become_a_uniform_run(tmp_path):
    time = 0.01 * np.arange(1000) + np.r_[0, np.random.default_rng(0).uniform(-0.004, 0.004, 999)]
    logs = read_logs([write(tmp_path / "log.csv", time, blank=range(5, 900, 7))], ["u"], ["y"], None)
    (run,) = logs.runs
    grid = logs.step * np.arange(len(run))
    assert logs.step == pytest.approx(0.01, rel=1e-3)
    assert np.c_[run.inputs, run.outputs] == pytest.approx(np.c_[np.sin(grid), np.cos(grid)], abs=1e-3)


def test_rounded_stamps_give_the_true_step_and_untouched_values(tmp_path):
    time = np.arange(3000) / 3000
    logs = read_logs([write(tmp_path / "log.csv", time)], [], ["y"], None)
    assert logs.step == pytest.approx(1 / 3000, rel=2e-5)
    assert np.array_equal(logs.runs[0].outputs[:, 0], np.cos(time))


def test_a_pause_in_the_recording_ends_a_run(tmp_path):
    path = write(tmp_path / "log.csv", np.r_[0.1 * np.arange(300), 500 + 0.1 * np.arange(200)])
    assert [len(run) for run in read_logs([path], ["u"], ["y"], None).runs] == [300, 200]


def test_an_input_that_is_logged_on_change_holds_its_value(tmp_path):
    changes = {0: 1, 120: 4, 150: 2}
    (tmp_path / "log.csv").write_text("time,u,y\n" + "\n".join(f"{t},{changes.get(t, '')},{t % 7}" for t in range(400)))
    (run,) = read_logs([tmp_path / "log.csv"], ["u"], ["y"], None).runs
    assert np.array_equal(run.inputs[:, 0], np.repeat([1, 4, 2], [120, 30, 250]))


def test_default_inputs_leave_out_constants_and_refuse_a_second_sensor(tmp_path):
    time = 0.1 * np.arange(2000)
    columns = np.c_[time, np.sin(time), np.cos(time), np.full(2000, 0.1), np.cos(time) + 0.01]
    for name, count in (("plain", 4), ("twice", 5)):
        header = ",".join(["time", "u", "y", "k", "raw"][:count])
        np.savetxt(tmp_path / f"{name}.csv", columns[:, :count], "%.6f", ",", header=header, comments="")
    assert [port.name for port in read_logs([tmp_path / "plain.csv"] * 2, [], ["y"], None).inputs] == ["u"]
    with pytest.raises(InputError, match="'raw' is nearly a copy of 'y'"):
        read_logs([tmp_path / "twice.csv"], [], ["y"], None)


def test_rows_in_short_bursts_are_counted_and_refused_when_most(tmp_path):
    def log(bursts):
        time = np.concatenate([1000 * at + np.arange(90 if at else 300) for at in range(bursts + 1)])
        return read_logs([write(tmp_path / "log.csv", time)], ["u"], ["y"], None)

    assert log(2).dropped == 180
    with pytest.raises(InputError, match="360 of the 660 rows"):
        log(4)


def test_later_logs_are_converted_to_the_first_ones_units(tmp_path):
    time = 0.1 * np.arange(200)
    paths = [write(tmp_path / "a.csv", time, "time,u,y [m]"), write(tmp_path / "b.csv", time, "time,u,y [mm]", 1000)]
    first, second = read_logs(paths, ["u"], ["y"], None).runs
    assert second.outputs == pytest.approx(first.outputs)
    with pytest.raises(InputError, match="kg"):
        read_logs([paths[0], write(tmp_path / "c.csv", time, "time,u,y [kg]")], ["u"], ["y"], None)


@given(st.lists(st.integers(100, 3000), min_size=1, max_size=9))
def test_scored_rows_are_in_no_other_set(lengths):
    random = np.random.default_rng(0)
    numbers = np.split(np.arange(sum(lengths), dtype=float)[:, None], np.cumsum(lengths)[:-1])
    parts = split([Run(each, random.normal(size=each.shape)) for each in numbers])

    def rows(runs, first=0):
        return {number for run in runs for number in run.inputs[first:, 0]}

    training, choosing, test = (
        rows(parts.training),
        rows(parts.validation, parts.warm_up),
        rows(parts.test, parts.warm_up),
    )
    assert choosing and test
    assert len(training | choosing | test) == len(training) + len(choosing) + len(test)
    assert not rows(parts.joined) & test
    assert len(training) > sum(lengths) / 3


def test_feed_through_is_found_only_where_there_is_some():
    random = np.random.default_rng(0)
    inputs = lfilter([0.3], [1, -0.7], random.normal(size=(3000, 2)), axis=0)
    lagging = lfilter([0, 0.1], [1, -0.9], inputs.sum(axis=1))
    outputs = np.c_[lagging, lagging + 0.2 * inputs[:, 1]] + 0.01 * random.normal(size=(3000, 2))
    assert find_feedthrough([Run(inputs, outputs)]).tolist() == [[False, False], [False, True]]


def test_true_and_false_make_a_boolean_port_that_is_never_between_the_two(tmp_path):
    paths = [tmp_path / "words.csv", tmp_path / "digits.csv"]
    for path, spelt in zip(paths, (bool, int), strict=True):
        path.write_text("\n".join(["time,on,y", *(f"{row},{spelt(row // 7 % 2)},{row % 5}" for row in range(200))]))
    logs = read_logs(paths, [], ["y"], 0.3)
    assert [port.type for port in logs.inputs + logs.outputs] == ["Boolean", "Float64"]
    assert [set(run.inputs[:, 0]) for run in logs.runs] == [{0, 1}, {0, 1}]
