import numpy as np
import pytest

from cosim import InputError, System, Table, describe
from cosim.signals.columns import numeric_columns
from cosim.system.wiring import wire
from tests.files.archives import described, scalar


@pytest.fixture
def fmu(tmp_path):
    inputs = enumerate({"force": "N", "heat": "K"}.items())
    variables = (scalar(name, n, 'causality="input"', f'<Real unit="{unit}" start="0"/>') for n, (name, unit) in inputs)
    return described(tmp_path / "a.fmu", "".join(variables))


def table(units=None, **columns):
    return Table(np.arange(2.0), {name: np.array(cells) for name, cells in columns.items()}, units or {})


def test_columns_come_in_the_variables_names_and_units(fmu):
    log = table({"Force": "kN", "heat": "°C"}, Force=[1, 2], heat=[0, np.inf], note=["a", "b"])
    found = numeric_columns(log, describe(fmu).variables, fewest=1)
    np.testing.assert_array_equal(found.matrix(["force", "heat"]), [[1000, 273.15], [2000, np.nan]])
    assert found.units == {"force": "N", "heat": "K"}
    with pytest.raises(InputError, match="column 'force': Cannot convert 'kg' to 'N'"):
        numeric_columns(table({"force": "kg"}, force=[1, 2]), describe(fmu).variables)


def test_a_spare_column_is_refused_only_while_an_input_has_no_value(fmu):
    system = System().add("", fmu).feed(table(force=[1, 2], haet=[3, 4]))
    with pytest.raises(InputError, match="input 'heat', and its column 'haet'"):
        wire(system)
    assert len(wire(system.copy().feed(table(heat=[5, 6]))).links) == 2
    system.values["heat"] = 300
    assert len(wire(system).links) == 1
    assert len(wire(System().add("", fmu).feed(table(force=[1, 2], note=["a", "b"]))).links) == 1
