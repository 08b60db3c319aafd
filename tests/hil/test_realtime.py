import gc
import os
import time
from contextlib import ExitStack

import numpy as np
import pytest

import cosim
from cosim import InputError, RunFailed
from cosim.hil.cores import shared_core
from tests.hil.support import ScriptedRig, built
from tests.master.fmus import lag, scripted


def stalling():
    return scripted({"y": ("Real", "output", 0.0)}, step="if 0.045 < t < 0.055: time.sleep(0.1)")


def test_pacing_changes_no_value():
    paced, free = (cosim.run(lag(), step=0.001, stop=0.2, realtime=each) for each in (True, False))
    assert np.array_equal(paced["y"], free["y"])
    assert paced.timing.steps == 200
    assert paced.timing.lateness[100] == paced["realtime.lateness"].max()
    assert paced.timing.lateness[50] == pytest.approx(np.sort(paced["realtime.lateness"][1:])[99], rel=0.011, abs=2e-8)
    assert free.names == ["y"]


def test_stepping_is_never_ahead_of_the_clock_and_gives_the_collector_back():
    with cosim.Simulation(lag(), step=0.05, realtime=True, speed=0.5) as simulation:
        began = time.perf_counter()
        for _ in range(3):
            simulation.step()
            assert time.perf_counter() - began >= 2 * simulation.time - 1e-3
        assert not gc.isenabled()
    assert gc.isenabled()


def test_every_overrun_is_listed_even_between_rows():
    table = cosim.run(stalling(), step=0.01, stop=0.4, interval=0.2, realtime=True)
    listed = table.timing.overrun_list
    assert set(range(6, 15)) <= set(np.round(100 * listed.time))
    assert len(listed) == table.timing.overruns == table["realtime.overruns"][-1]
    assert table["realtime.lateness"][1] > 0.08


def test_too_many_overruns_end_the_run():
    with pytest.raises(RunFailed, match="overrun number 3") as caught:
        cosim.run(stalling(), step=0.01, stop=0.4, realtime=True, max_overruns=2)
    assert caught.value.timing.overruns == 3
    assert 0 < len(caught.value.table) <= 8


@pytest.mark.parametrize(
    "settings", [{"realtime": True, "tolerance": 1e-3}, {"realtime": True, "speed": 0}, {"max_overruns": 1}]
)
def test_settings_that_cannot_work(settings):
    with pytest.raises(InputError):
        cosim.run(lag(), **settings)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs processor affinity")
def test_a_test_on_a_local_rig_gives_the_caller_its_cores_back(tmp_path):
    cores = os.sched_getaffinity(0)
    with ScriptedRig() as rig, cosim.Simulation(built(tmp_path, udp=rig.address), step=0.01) as simulation:
        simulation.step()
        assert os.sched_getaffinity(0) == ({max(cores)} if len(cores) <= 2 else cores)
    assert os.sched_getaffinity(0) == cores


def test_overlapping_tests_give_the_cores_back_in_either_order(monkeypatch):
    masks = [{0, 1}]
    monkeypatch.setattr(os, "sched_getaffinity", lambda thread: masks[-1], raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", lambda thread, cores: masks.append(cores), raising=False)
    with ExitStack() as first, ExitStack() as second:
        assert first.enter_context(shared_core(True))
        assert second.enter_context(shared_core(True))
        first.close()
    assert masks[-1] == {0, 1}
