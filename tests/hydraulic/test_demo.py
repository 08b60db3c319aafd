import base64
import re

import numpy as np
import pytest
from lxml import etree

import cosim
import pysurr
from cosim import InputError
from pysurr.fitting.hydraulic.compose import compose
from pysurr.studies import _machines, crane
from tests.modelica.support import built, needs_modelica
from tests.surrogates.cases.hydraulic import law
from tests.surrogates.cases.linear import lag

pytestmark = needs_modelica


def nrmse(result, reference, name):
    return 100 * np.sqrt(np.mean((result[name] - reference[name]) ** 2)) / np.ptp(reference[name])


def test_fourbar_demo_leaves_a_machine_that_stands_in_for_the_original(cli, tmp_path):
    cli("demo", "fourbar", "-o", tmp_path)
    page = (tmp_path / "fourbar_report.html").read_text(encoding="utf-8")
    assert "full model</td><td>fails" not in page
    drawing = etree.fromstring(base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1]))
    assert all(len(set(each.get("values").split(";"))) > 1 for each in drawing.iter("{*}animate"))

    original, fast = built("fourbar"), tmp_path / "fourbar_surrogate.fmu"
    assert (
        len(
            {
                frozenset(each.name for each in cosim.describe(fmu).with_causality("input", "output"))
                for fmu in (original, fast)
            }
        )
        == 1
    )
    manoeuvre = _machines.commands(u=[(0, 0), (0.05, -7), (1.5, -7), (1.6, 0), (3, 0), (3.2, 10), (5, 10)])
    options = {"input": manoeuvre, "step": 1e-3, "values": {"friction": 0, "payload": 200, "z0": 0.95}}
    reference, surrogate, affine = (
        cosim.run(fmu, **options) for fmu in (original, fast, tmp_path / "fourbar_affine.fmu")
    )
    assert nrmse(surrogate, reference, "z") < 0.1
    assert nrmse(surrogate, reference, "dz") < 0.5
    assert 0.1 < nrmse(affine, reference, "z") < 10
    with pytest.raises(InputError, match="friction"):
        cosim.run(fast, values={"friction": 1})

    # OpenModelica makes the same machine of the same text.
    by_openmodelica = pysurr.build(tmp_path / "fourbar_surrogate.mo")
    assert cosim.describe(by_openmodelica).solver == ("rk4", 1e-3)
    assert cosim.run(by_openmodelica, **options)["dz"] == pytest.approx(surrogate["dz"], abs=1e-8)


def test_drift_is_what_an_angle_gains_in_its_own_holds():
    time = np.linspace(0, 4, 4001)
    manoeuvre = _machines.commands(u_lift=[(0, 5), (1, 5), (1.1, 0), (3.2, 0), (4, 5)], u_tilt=[(0, 1), (4, 1)])
    still = cosim.Table(time, {"z_lift": 0 * time, "z_tilt": 0 * time})
    moving = cosim.Table(time, {"z_lift": 1e-3 * time + 1e-4 * np.sin(200 * time), "z_tilt": time})
    assert _machines.drift(crane.STUDY, manoeuvre, still, moving) == pytest.approx(np.degrees(2e-3), rel=0.01)


@pytest.mark.parametrize(
    ("laws", "message"),
    [
        ({"lift": lag()}, "linear family"),
        ({"lift x": law("affine")}, "plain Modelica name"),
        ({"lyft": law("affine")}, "lyft"),
    ],
)
def test_wrong_laws_are_refused(laws, message, tmp_path):
    with pytest.raises(InputError, match=message):
        compose("crane", laws, output=tmp_path / "fast.fmu")
    assert not list(tmp_path.iterdir())
