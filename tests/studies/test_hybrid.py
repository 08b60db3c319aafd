import numpy as np
import pytest

import cosim
import pysurr
from pysurr.studies import _storeys, beam
from tests.modelica.support import needs_modelica


@needs_modelica
def test_the_beam_demo_beats_the_paper_in_all_four_cases(cli, tmp_path):
    done = cli("demo", "-o", "out")
    folder = tmp_path / "out"
    assert "1.75e-04" in done.stdout
    assert (folder / "beam_report.html").read_text("utf-8").count("<img") == 4
    for scenario, published in beam.PAPER.mse.items():
        system = cosim.load_system(folder / f"{scenario}.toml")
        full = cosim.run(system)["beam.u"]
        for fmu, limit in (("beam_surrogate", 1e-8), ("beam_surrogate_python", 1e-8), ("beam_narx", published["u"])):
            del system.components["beam"]
            fast = cosim.run(system.add("beam", folder / f"{fmu}.fmu"))["beam.u"]
            assert np.mean((1e3 * (fast - full)) ** 2) <= limit, (scenario, fmu)


@needs_modelica
def test_the_beam_as_a_black_box_has_the_published_stiffness():
    result = pysurr.fit(pysurr.build("beam"), inputs={"F": (0, 500), "r": (-200, 200)}, duration=0.2)
    arrays = result.surrogate.arrays
    compliance = -arrays["C"] @ np.linalg.solve(arrays["A"], arrays["B"])
    assert -1e-3 / compliance[0, 1] == pytest.approx(20.8344, rel=1e-5)
    assert not arrays["D"].any()


@pytest.mark.parametrize("name", ["beam_hardening.toml", "beam_hardening_swept.toml"])
def test_an_edited_scenario_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(pysurr.InputError, match="Move it away"):
        pysurr.demo("beam", output=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_an_unknown_study_is_named(cli):
    assert "Did you mean 'bicycle'" in cli("demo", "bicycel", status=2).stderr


@needs_modelica
def test_a_ground_motion_in_g_shakes_the_frame_in_metres_per_second_squared(tmp_path):
    (tmp_path / "quake.csv").write_text("time,acceleration [g]\n0,0.5\n0.01,0.5\n")
    table = cosim.run(_storeys._frame(_storeys.ground_motion(tmp_path / "quake.csv"), 1), record="frame.ag")
    assert table["frame.ag"] == pytest.approx(0.5 * 9.80665)
