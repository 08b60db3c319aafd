from dataclasses import replace

import numpy as np
import pytest
from fmpy import simulate_fmu

import cosim
from cosim import InputError
from cosim.fmu.description import Unit
from pysurr.exporters.export import export
from pysurr.fitting.hydraulic.compose import compose
from pysurr.fitting.hydraulic.laws import ORIGINAL_PARAMETERS
from pysurr.surrogates.definition import Port
from pysurr.surrogates.simulate import simulate
from tests.modelica.support import built, needs_modelica
from tests.surrogates.cases.hydraulic import law

pytestmark = needs_modelica


def frictionless(ends=(0.3, 1.8)):
    plain = law("hydraulic")
    arrays = plain.arrays | {"ends": np.array(ends)}
    return replace(plain, arrays=arrays, provenance={ORIGINAL_PARAMETERS: {"friction": 0.0}})


def test_machine_has_only_the_friction_that_its_laws_were_fitted_for(cli, tmp_path):
    fitted, fmu = export(frictionless(), tmp_path / "law.fmu", platforms=["host"]), tmp_path / "fast.fmu"
    cli("compose", "crane", "--law", f"lift={fitted}", "--law", f"tilt={fitted}", "--record", "lift.s", "-o", fmu)
    outputs = {each.name for each in cosim.describe(fmu).with_causality("output")}
    assert {"z_lift", "lift_s"} <= outputs
    assert "tilt_s" not in outputs
    assert cosim.run(fmu, stop=0.01, values={"friction": 0})["lift_s"] == pytest.approx(0.93595, abs=1e-4)
    with pytest.raises(InputError, match="friction"):
        cosim.run(fmu, values={"friction": 1})
    assert np.isfinite(simulate_fmu(fmu, stop_time=0.01)["z_lift"]).all()
    with pytest.raises(Exception, match="failed with status"):
        simulate_fmu(fmu, stop_time=0.01, start_values={"friction": 1})
    assert "friction(min = 0.0, max = 0.0) = 0.0" in (tmp_path / "crane_surrogate.mo").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("ends", "values", "message"),
    [((0.3, 1.8), {"friction": 1}, "fitted with friction at 0"), ((0.8, 1.3), {}, "'tilt' starts 1.374 m long")],
)
def test_laws_for_another_machine_are_refused(ends, values, message):
    with pytest.raises(InputError, match=message):
        compose("crane", dict.fromkeys(["lift", "tilt"], frictionless(ends)), values=values)


def commanded_in(unit, per_volt):
    plain = frictionless()
    arrays = plain.arrays | {"si": np.array([0.1 / per_volt, 1, 1, 1])}
    return replace(plain, arrays=arrays, inputs=(Port("u", Unit(unit)), *plain.inputs[1:]), envelope={})


def test_a_command_is_converted_and_friction_cannot_change_half_the_machine():
    machine = compose("crane", {"lift": commanded_in("mV", 1000)}).surrogate
    limits = {port.name: (port.minimum, port.start, port.maximum) for port in machine.parameters}
    assert limits["friction"] == (0, 0, 0)
    assert limits["payload"][2] != 0
    lifted = simulate(machine, np.tile([5.0 * (port.name == "u_lift") for port in machine.inputs], (1001, 1)))
    original = cosim.run(built("crane"), values={"u_lift": 5, "friction": 0}, stop=1, step=1e-3)
    at = [port.name for port in machine.outputs].index("z_lift")
    assert lifted[-1, at] == pytest.approx(original["z_lift"][-1], rel=0.1)


def test_a_law_for_a_current_is_refused_where_the_machine_gives_a_voltage():
    with pytest.raises(InputError, match=r"command of 'lift'.*'V' to 'mA'"):
        compose("crane", {"lift": commanded_in("mA", 1)})


def test_a_misspelt_actuator_is_named():
    with pytest.raises(InputError, match="actuator 'lfit'"):
        compose("crane", {"lfit": frictionless()})
