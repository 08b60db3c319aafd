"""FMUs that other people made, against FMPy running them alone."""

import fmpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cosim
from cosim import Step, System
from pysurr.conformance.pyfmi import pyfmi_python
from tests.third_party import gemseo_fmu


def test_two_halves_of_a_mass_spring_system_agree_with_the_whole():
    whole = fmpy.simulate_fmu(
        gemseo_fmu("MassSpringSystem"),
        stop_time=10,
        output_interval=0.5,
        fmi_type="ModelExchange",
        relative_tolerance=1e-9,
    )
    system = System().add("a", gemseo_fmu("MassSpringSubSystem1")).add("b", gemseo_fmu("MassSpringSubSystem2"))
    system.connect("a.x1", "b.x1").connect("b.x2", "a.x2")
    halves = cosim.run(system, stop=10, step=1e-3, interval=0.5, extrapolation="linear")
    assert np.ptp(whole["x1"]) > 0.5
    for name in ("a.x1", "a.v1", "b.x2", "b.v2"):
        assert_allclose(halves[name], whole[name[2:]], atol=1e-5)


def test_a_mass_and_damper_under_a_held_force():
    fmu, force = gemseo_fmu("Mass_Damper"), np.array([(0, 700.0)], dtype=[("time", float), ("f", float)])
    theirs = fmpy.simulate_fmu(
        fmu, input=force, output_interval=0.01, fmi_type="ModelExchange", relative_tolerance=1e-9
    )
    ours = cosim.run(System().add("", fmu).drive("f", Step(700)), step=0.01)
    assert_allclose(ours["y"], np.interp(ours.time, theirs["time"], theirs["y"]), atol=1e-4 * np.ptp(theirs["y"]))


@pytest.mark.parametrize("kind", ["CS1.0", "CS2.0", "ME2.0"])
def test_pyfmis_bouncing_ball(kind):
    fmu = next(pyfmi_python().parents[1].rglob(f"{kind}/bouncingBall.fmu"))
    theirs = fmpy.simulate_fmu(
        fmu, stop_time=2, output_interval=0.01, output=["h"], relative_tolerance=1e-9, validate=False
    )
    ours = cosim.run(fmu, stop=2, step=0.01, record=["h"])
    assert np.diff(ours["h"]).max() > 0.01
    assert_allclose(ours["h"], np.interp(ours.time, theirs["time"], theirs["h"]), atol=1e-4)
