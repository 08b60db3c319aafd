import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import cosim
from cosim import RunFailed, System
from cosim.master import team
from tests.master.fmus import edited, gain, lag, scripted, with_global_offset


def faulty(action):
    step = f"self.y = t + h\nif t > 0.45:\n    print('my last words')\n    {action}"
    return scripted({"y": ("Real", "output", 0.0)}, step)


FAULTS = {
    "error": ("raise ValueError('valve jammed')", "'rig' failed in the step from t = 0.5 s"),
    "crash": ("ctypes.string_at(0)", r"'rig'.* crashed \(segmentation fault\)"),
    "exit": ("os._exit(0)", "'rig'.* exited with status 0"),
    "hang": ("time.sleep(600)", "'rig' hung"),
    "nan": ("self.y = math.nan", "'rig.y' became NaN at t = 0.6 s"),
}


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_time_and_log_and_the_rows_are_on_disk(fault, isolated, tmp_path):
    action, message = FAULTS[fault]
    system = System().add("rig", faulty(action), isolated=isolated).add("g", gain(1)).connect("rig.y", "g.u")
    with pytest.raises(RunFailed, match=message) as failure:
        cosim.run(system, stop=1, step=0.1, timeout=8 if fault == "hang" else None, output=tmp_path / "out.csv")
    assert "my last words" in str(failure.value)
    assert "t = 0.5 s" in str(failure.value)
    assert cosim.read_table(tmp_path / "out.csv")["g.y"] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert os.listdir(tmp_path) == ["out.csv"]  # noqa: PTH208


def test_the_next_run_is_unharmed_by_a_crash():
    with pytest.raises(RunFailed) as failure:
        cosim.run(faulty("os.abort()"), stop=1, step=0.1)
    assert len(failure.value.table) == 6
    assert cosim.run(lag(), stop=1)["y"][-1] == pytest.approx(np.exp(-4))


def test_a_failure_before_the_first_row_leaves_an_earlier_result_alone(tmp_path):
    (output := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(RunFailed, match="crashed"):
        cosim.run(scripted({"y": ("Real", "output", 0.0)}, start="os.abort()"), output=output)
    assert output.read_text() == "earlier"


@pytest.mark.parametrize("isolated", [False, True])
def test_an_fmu_may_end_the_run(isolated, caplog):
    result = cosim.run(faulty("return False"), stop=1, step=0.1, isolated=isolated)
    assert "asked to end the run" in caplog.text
    assert result["y"][-1] == pytest.approx(0.6)


def test_an_fmu_that_allows_one_instance_is_used_twice_in_two_processes(tmp_path):
    fmu = scripted({"pid": ("Integer", "output", 0)}, start="self.pid = os.getpid()")
    flag = 'canBeInstantiatedOnlyOncePerProcess="{}"'
    single = edited(fmu, tmp_path / "single.fmu", (flag.format("false"), flag.format("true")))
    for source, processes in ((fmu, 1), (single, 2)):
        result = cosim.run(System().add("a", source).add("b", source), stop=0)
        assert len({result["a.pid"][0], result["b.pid"][0]} - {os.getpid()}) == processes


@pytest.mark.skipif(not team.spare_cores(), reason="needs two cores")
def test_heavy_fmus_step_in_parallel_with_the_same_result():
    variables = {"u": ("Real", "input", 0.0), "y": ("Real", "output", 1.0), "thread": ("Integer", "output", 0)}
    step = "import threading\ntime.sleep(0.02)\nself.y = math.cos(self.u)\nself.thread = threading.get_native_id()"
    heavy = scripted(variables, step)
    system = System().add("a", heavy).add("b", heavy).connect("a.y", "b.u", gain=2).connect("b.y", "a.u")
    together, in_turn = (cosim.run(system, stop=20, step=1, parallel=parallel) for parallel in (True, False))
    assert (together["a.thread"] != together["b.thread"]).any()
    assert (in_turn["a.thread"] == in_turn["b.thread"]).all()
    assert together["a.y"].tolist() == in_turn["a.y"].tolist()


def _running(tmp_path):
    step = "self.y = t + h\nif t == 20:\n    open('reached', 'w').write(os.getenv('TMPDIR'))\ntime.sleep(0.002)"
    arguments = ["run", scripted({"y": ("Real", "output", 0.0)}, step), "--stop", "1e6", "--step", "1", "-o", "out.csv"]
    command = [sys.executable, "-m", "pysurr", *arguments]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while not ((tmp_path / "reached").exists() and (tmp_path / "reached").read_text()):
        assert process.poll() is None
        time.sleep(0.05)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_rows_so_far(number, tmp_path):
    process = _running(tmp_path)
    process.send_signal(number)
    complaints = process.communicate()[1]
    assert process.returncode == 130
    assert "are in out.csv" in complaints
    assert "Traceback" not in complaints
    table = cosim.read_table(tmp_path / "out.csv")
    assert len(table) > 20
    assert table["y"].tolist() == list(range(len(table)))


def test_the_worker_does_not_outlive_a_killed_command(tmp_path):
    process = _running(tmp_path)
    scratch = (tmp_path / "reached").read_text()
    assert os.path.exists(scratch)  # noqa: PTH110
    process.kill()
    process.communicate()
    for _ in range(600):
        if not os.path.exists(scratch):  # noqa: PTH110
            return
        time.sleep(0.05)
    pytest.fail("the worker has not cleaned up")


def test_the_others_catch_up_with_a_slow_fmu_that_ends_the_run():
    system = System().add("slow", faulty("return False"), step=0.5).add("clock", faulty("pass"))
    result = cosim.run(system, stop=5, step=0.1)
    assert result.time[-1] >= 0.5
    assert result["clock.y"] == pytest.approx(result.time)


def test_results_never_replace_a_table_that_the_system_reads(tmp_path):
    (load := tmp_path / "load.csv").write_text("time,u\n0,1\n1,2\n")
    with pytest.raises(cosim.InputError, match="also an input"):
        cosim.run(System().add("", lag()).feed(cosim.read_table(load)), output=load)


def test_global_variables_reach_neither_a_second_instance_nor_the_next_run(tmp_path):
    forgetful = with_global_offset(tmp_path)
    for _ in range(3):
        result = cosim.run(System().add("a", forgetful).add("b", forgetful), stop=0.3, step=0.1)
        assert result["a.y"].tolist() == result["b.y"].tolist() == [1, 2, 3, 4]
