"""Every reference FMU, in every importer and both of its modes."""

import re

import numpy as np
import pytest
from fmpy.validation import validate_fmu

import cosim
from cosim import Table
from cosim.fmu.binaries import unpack
from pysurr.conformance.driver import Driver
from pysurr.conformance.pyfmi import run_in_pyfmi
from pysurr.modelica.reference import CLASSES, library_folder
from tests.modelica.support import built, needs_modelica

pytestmark = needs_modelica

# The step, and the inputs to drive as (level, swing).
DRIVES = {
    "beam": (1e-3, {"F": (100, 100), "r": (0, 10)}),
    "spring": (1e-3, {"u": (0, 1e-3)}),
    "bicycle": (5e-3, {"F": (400, 400), "r": (-500, 100)}),
    "bicycle4": (5e-3, {"F": (400, 400), "rAx": (500, 100), "rBx": (-500, 100)}),
    "shock": (1e-3, {"u": (0, 1e-2)}),
    "shock4": (1e-3, {"uAx": (0, 1e-2), "uBy": (0, 1e-2)}),
    "duffing": (0.1, {"f": (0, 3)}),
    "crane": (0.01, {"u_lift": (2, 6), "u_tilt": (-2, 6)}),
    "crane_mechanism": (0.01, {"F_lift": (24656, 2000), "F_tilt": (-2706, 500)}),
    "crane_lift": (1e-3, {"u": (0, 5)}),
    "crane_tilt": (1e-3, {"u": (0, 5)}),
    "fourbar": (0.01, {"u": (2, 6)}),
    "fourbar_mechanism": (0.01, {"F": (1211, 500)}),
    "fourbar_actuator": (1e-3, {"u": (0, 5)}),
    "arm": (0.01, {"u": (0, 0.02)}),
    "arm_mechanism": (0.01, {"F": (8829, 500)}),
    "arm_actuator": (1e-3, {"u": (0, 0.02)}),
    "storeys": (0.01, {"ag": (0, 1), "r": (0, 100)}),
    "storeys_specimen": (0.01, {"x": (0, 1e-3), "v": (0, 0.1), "a": (0, 1)}),
    "storeys_servo": (0.01, {"u": (0, 1e-3), "load": (0, 100)}),
}
ROWS = 12


def in_fmpy(fmu, folder, time, inputs, outputs, model_exchange):
    """Stepped by the project's timing rule, which FMPy's own loop does not follow for outputs that feed through."""
    description = cosim.describe(fmu)
    folder.mkdir()
    unpack(description, folder)
    driver, rows = Driver(description, folder, model_exchange), []
    driver.initialise()
    for row, now in enumerate(time):
        if row:
            driver.step_to(now)
        driver.set({name: column[row] for name, column in inputs.items()})
        rows.append(driver.get(outputs))
    driver.close()
    return np.array(rows)


@pytest.mark.parametrize("name", CLASSES)
def test_fmu_is_valid_and_gives_one_answer_everywhere(name, tmp_path):
    fmu, (step, drives) = built(name), DRIVES[name]
    assert validate_fmu(str(fmu)) == []
    time = step * np.arange(ROWS)
    inputs = {key: level + swing * np.sin(np.arange(ROWS) / 2) for key, (level, swing) in drives.items()}
    ours = cosim.run(fmu, input=Table(time, inputs), step=step, stop=time[-1], solver_tolerance=1e-9)
    expected = ours.matrix(ours.names)
    assert np.ptp(expected, axis=0).max() > 0
    others = {
        "ours, co-simulation": cosim.run(
            fmu, input=Table(time, inputs), step=step, stop=time[-1], mode="co-simulation"
        ),
        "PyFMI, co-simulation": run_in_pyfmi(fmu, time, inputs, ours.names),
        "PyFMI, Model Exchange": run_in_pyfmi(fmu, time, inputs, ours.names, model_exchange=True),
    }
    answers = {label: table.matrix(ours.names) for label, table in others.items()}
    for label, model_exchange in (("FMPy, co-simulation", False), ("FMPy, Model Exchange", True)):
        answers[label] = in_fmpy(fmu, tmp_path / str(model_exchange), time, inputs, ours.names, model_exchange)
    allowed = 2e-3 * np.ptp(expected, axis=0) + 1e-6 * abs(expected).max(axis=0)
    for label, answer in answers.items():
        assert np.all(abs(answer - expected) <= allowed), label


@pytest.mark.parametrize("name", CLASSES)
def test_settable_parameters_and_ports_have_a_unit_and_a_description(name):
    for variable in cosim.describe(built(name)).with_causality("parameter", "input", "output"):
        assert variable.description, variable.name
        assert variable.unit or not variable.is_real, variable.name


def test_library_needs_no_other_library():
    for file in library_folder().rglob("*.mo"):
        assert not re.search(r"\b(Modelica\.|uses\()", file.read_text(encoding="utf-8")), file
