from dataclasses import replace

import numpy as np

import cosim
from cosim.fmu.description import Variable
from pysurr.runs import without_rounding
from pysurr.sampling.plant import plant_of
from pysurr.surrogates.definition import Port
from tests.third_party import gemseo_fmu


def test_arrays_become_a_port_for_each_element():
    variables = [
        Variable("m", 0, "UInt64", "structuralParameter", "fixed", start="3"),
        Variable("u", 1, "Float64", "input", "continuous", start="0.5 0.25 0", dimensions=("m",)),
        Variable("y", 2, "Float64", "output", "continuous", dimensions=(1, 2), depends_on=frozenset({"u"})),
    ]
    description = replace(cosim.describe(gemseo_fmu("add")), variables={each.name: each for each in variables})
    plant = plant_of(description, {"u": (-1, 1)}, {}, {}, {"m": "2"})
    assert [(each.name, each.low, each.idle) for each in plant.channels] == [("u[1]", -1, 0.5), ("u[2]", -1, 0.25)]
    assert [port.name for port in plant.outputs] == ["y[1,1]", "y[1,2]"]
    assert plant.description.variables["y[1,2]"].depends_on == {"u[1]", "u[2]"}


def test_rounding_residue_is_zero_but_small_values_are_kept():
    level = np.linspace(0.1, 3, 50)
    outputs = np.c_[0.1 * level + 0.2 * level - 0.3 * level, 1e-17 * level]
    cleaned = without_rounding(outputs, [Port("balance"), Port("charge")])
    assert outputs[:, 0].any() and not cleaned[:, 0].any()
    assert np.array_equal(cleaned[:, 1], outputs[:, 1])
