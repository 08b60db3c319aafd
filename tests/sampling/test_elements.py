from dataclasses import replace

import cosim
from cosim.fmu.description import Variable
from pysurr.sampling.plant import plant_of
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
