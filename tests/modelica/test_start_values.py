"""A state that is also an output, whose start OpenModelica keeps under another name."""

import numpy as np
import pytest

import pysurr
from tests.modelica.support import built, needs_modelica

pytestmark = needs_modelica

LAG = """model Lag
  input Real u(start=0);
  output Real x(start=0, fixed=true);
equation
  der(x) = u - x;
end Lag;"""
TIME = np.linspace(0, 2, 41)
DECAY = {"time": TIME, "x": 0.3 * np.exp(-TIME)}


def test_the_output_names_the_start_of_a_run_and_of_a_scenario(tmp_path):
    assert pysurr.run(built(LAG), values={"x": 0.3}, stop=2, step=0.05)["x"] == pytest.approx(DECAY["x"], abs=1e-4)
    (tmp_path / "s.toml").write_text(f"[fmus.lag]\nfile = '{built(LAG)}'\nvalues = {{x = 0.3}}")
    assert pysurr.run(tmp_path / "s.toml", stop=1)["lag.x"][0] == 0.3


def test_the_start_is_calibrated_and_recovered_under_the_outputs_name():
    found = pysurr.calibrate(DECAY, model=built(LAG), parameters={"x": (-1, 1)})
    assert found.values == pytest.approx({"x": 0.3}, abs=1e-4)
    recovery = pysurr.recover(DECAY, model=built(LAG), unknown="u", values={"x": 0.3}, start_state="model")
    assert recovery.start == pytest.approx({"x": 0.3}, abs=1e-3)


def test_a_surrogate_keeps_the_start_settable_under_the_outputs_name(tmp_path):
    ranges = {"inputs": {"u": (-1, 1)}, "parameters": {"x": (-1, 1)}}
    fitted = pysurr.fit(built(LAG), **ranges, family="linear", step=0.05, duration=5, output=tmp_path / "fast.fmu")
    assert pysurr.run(fitted, values={"x": 0.3}, stop=2, step=0.05)["x"] == pytest.approx(DECAY["x"], abs=1e-3)
