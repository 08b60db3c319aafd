import shlex

import numpy as np
import pytest
from scipy import signal

import cosim
import pysurr

SYSTEM = signal.lti([60], [1, 3, 30]).to_ss()


def write_log(path, seed, rows=4000, noise=0.003, start=(0.1, 0.02)):
    """Returns the output without its noise."""
    random = np.random.default_rng(seed)
    time = 0.01 * np.arange(rows)
    valve = np.repeat(random.uniform(-1, 1, rows // 25), 25)
    flow = 5 + signal.lsim(SYSTEM, valve, time, start, interp=False)[1]
    columns = np.c_[100 + time, valve, flow + noise * random.normal(size=rows)]
    np.savetxt(path, columns, "%.8g", ",", header="time,valve,flow [l/min]", comments="")
    return flow


def test_fits_noisy_logs_and_follows_a_new_one_from_its_estimated_start(cli, tmp_path):
    for seed in (1, 2):
        write_log(tmp_path / f"log{seed}.csv", seed, start=(0.1 * seed, -0.02))
    done = cli("fit", "log1.csv", "log2.csv", "--output", "flow", "--tolerance", "0.5", "-o", "fast.fmu")
    assert "linear, 2 states" in done.stdout
    fast, new = tmp_path / "fast.fmu", tmp_path / "new.csv"
    assert cosim.describe(fast).variables["flow"].unit.name == "l/min"
    assert not cosim.describe(fast).variables["flow"].depends_on

    truth = write_log(new, 3, rows=500, start=(-0.3, 0.05))
    log = cosim.read_table(new)
    options = {"input": cosim.Table(log.time, {"valve": log["valve"]}), "step": 0.01}
    assert np.abs(cosim.run(fast, **options)["flow"] - truth).max() > 1
    assert np.abs(cosim.run(fast, values=pysurr.score(fast, new).start, **options)["flow"] - truth).max() < 0.01
    printed = cli("score", fast, new).stdout
    assert float(printed.splitlines()[1].split()[1]) == pytest.approx(0.003, rel=0.2)
    cosim.write_table(options["input"], tmp_path / "valve.csv")
    cli("run", fast, "--input", "valve.csv", "--step", 0.01, *shlex.split(printed.splitlines()[-1]), "-o", "out.csv")
    assert np.abs(cosim.read_table(tmp_path / "out.csv")["flow"] - truth).max() < 0.01


def test_the_score_is_that_of_the_named_test_log(tmp_path):
    write_log(tmp_path / "quiet.csv", 1, noise=0.001)
    write_log(tmp_path / "noisy.csv", 2, noise=0.2)
    result = pysurr.fit(
        tmp_path / "quiet.csv", outputs="flow", family="linear", validation={"logs": tmp_path / "noisy.csv"}
    )
    assert result.scores.held_out["flow"].rmse == pytest.approx(0.2, rel=0.05)
    assert not result.passed


def test_a_log_cannot_be_both_trained_on_and_held_out(tmp_path):
    for name in ("log.csv", "copy.csv"):
        write_log(tmp_path / name, 1)
    with pytest.raises(pysurr.InputError, match="both trained on and held out"):
        pysurr.fit(tmp_path / "log.csv", outputs="flow", validation={"logs": tmp_path / "copy.csv"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Its columns are: valve, flow"),
        ({"outputs": ["flwo"]}, "Did you mean 'flow'"),
        ({"outputs": ["flow"], "inputs": ["flow"]}, "as an input and as an output"),
        ({"outputs": ["flow"], "parameters": {"k": (0, 1)}}, "--parameter applies to an FMU"),
        ({"outputs": ["flow"], "step": 5}, "no unbroken stretch"),
        ({"outputs": ["flow"], "step": 1e-9}, "Give a longer --step"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, options, message):
    write_log(tmp_path / "log.csv", 1)
    with pytest.raises(pysurr.InputError, match=message):
        pysurr.fit(tmp_path / "log.csv", **options)


def test_no_network_is_trained_on_mere_noise(tmp_path):
    write_log(tmp_path / "log.csv", 1, noise=0.03)
    activities = []
    result = pysurr.fit(tmp_path / "log.csv", outputs="flow", progress=lambda activity, _: activities.append(activity))
    assert result.surrogate.family == "linear"
    assert not any("neural" in activity for activity in activities)
