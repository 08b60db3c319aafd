import numpy as np
import pytest
from numpy.testing import assert_allclose

import cosim
from cosim import InputError, Step, System, Table
from cosim.fmu.description import Unit
from pysurr.surrogates.definition import Port
from tests.master.fmus import edited, gain, lag, linear, scripted
from tests.third_party import gemseo_fmu

METRE, MILLIMETRE = (Unit(name, (0, 1, 0, 0, 0, 0, 0, 0), factor) for name, factor in (("m", 1), ("mm", 1e-3)))
KELVIN, CELSIUS = (Unit(name, (0, 0, 0, 0, 1, 0, 0, 0), 1, offset) for name, offset in (("K", 0), ("degC", 273.15)))


def pair(source_unit, target_unit, relative=False):
    source = linear([], [Port("y", source_unit, relative=relative)], d=20)
    target = linear([Port("u", target_unit, relative=relative)], ["y"], D=1)
    return System().add("a", source).add("b", target)


@pytest.mark.parametrize(
    ("source", "target", "relative", "expected"),
    [(METRE, MILLIMETRE, False, 20e3), (CELSIUS, KELVIN, False, 293.15), (CELSIUS, KELVIN, True, 20)],
)
def test_units_convert_along_a_connection(source, target, relative, expected):
    system = pair(source, target, relative).connect("a.y", "b.u", gain=2, offset=1)
    assert_allclose(cosim.run(system, stop=0)["b.y"], 2 * expected + 1)


def test_a_column_converts_to_its_inputs_unit():
    table = Table(np.zeros(1), {"b.u": np.array([3.0])}, {"b.u": "m"})
    assert_allclose(cosim.run(pair(METRE, MILLIMETRE), input=table, stop=0)["b.y"], 3000)


def test_an_unconnected_input_keeps_its_start_value():
    assert cosim.run(linear([Port("u", start=3.0)], ["y"], D=2), stop=0)["y"].tolist() == [6]


def test_start_values_are_set_before_initialisation_mode():
    variables = {"k": ("Real", "parameter", 1.0), "y": ("Real", "output", 0.0)}
    fmu = scripted(variables, start="self.y = self.k")
    assert cosim.run(fmu, values={"k": "2.5"}, stop=0)["y"].tolist() == [2.5]


def test_inputs_are_exchanged_during_initialisation():
    fmu = scripted({"u": ("Real", "input", 0.0), "y": ("Real", "output", 0.0)}, end_of_start="self.y = self.u")
    system = System().add("late", fmu).add("g", gain(2)).connect("g.y", "late.u").drive("g.u", Step(4))
    assert cosim.run(system, stop=0)["late.y"].tolist() == [8]


@pytest.mark.parametrize("isolated", [False, True])
def test_every_type_crosses_a_connection_and_reaches_the_results(isolated):
    starts = {"Real": 0.0, "Integer": 0, "Boolean": False, "String": ""}
    variables = {f"{end}{kind}": (kind, f"{end}put", start) for kind, start in starts.items() for end in ("in", "out")}
    echo = scripted(variables, computed={f"out{kind}": f"self.in{kind}" for kind in starts})
    system = System().add("a", echo).add("b", echo, isolated=isolated).add("sum", gain(0.5))
    for kind in starts:
        system.connect(f"a.out{kind}", f"b.in{kind}")
    columns = {"Real": [0.0, 1], "Integer": [-7, 2**31 - 1], "Boolean": [True, False], "String": ["é, %s", "=1"]}
    table = Table(np.array([0.0, 1]), {f"a.in{kind}": np.array(values) for kind, values in columns.items()})
    result = cosim.run(system.connect("b.outInteger", "sum.u"), input=table, step=0.5)
    assert result["b.outReal"].tolist() == [0, 0.5, 1]
    for kind in ("Integer", "Boolean", "String"):
        first, last = columns[kind]
        assert result[f"b.out{kind}"].tolist() == [first, first, last]
    assert result["sum.y"].tolist() == [-3.5, -3.5, (2**31 - 1) / 2]


def test_an_array_has_a_column_for_each_element_and_single_elements_connect():
    system = System().add("m", gemseo_fmu("FMU3Model")).add("g", gain(3)).connect("m.vector[2]", "g.u")
    values = {"m.int64": 2**62 + 1, "m.enumeration": 1, "m.string": "text", "m.boolean": "false"}
    result = cosim.run(system, stop=0.1, step=0.1, values=values, record=["m.vector", "g.y", *values])
    assert result.names[:5] == [f"m.vector[{i}]" for i in range(1, 6)]
    assert_allclose(result["g.y"], 3 * result["m.vector[2]"])
    assert [result[name][-1] for name in values] == [2**62 + 1, 1, "text", False]
    with pytest.raises(InputError, match="5 elements, counted from 1"):
        cosim.run(system, record=["m.vector[0]"])


def test_patterns_choose_what_is_recorded():
    system = System().add("left.a", gain(1)).add("left.b", gain(1)).add("right", gain(1))
    assert cosim.run(system, stop=0, record=["left.*.y", "right.u"]).names == ["left.a.y", "left.b.y", "right.u"]


def test_a_log_may_have_more_columns_once_every_input_is_fed():
    table = Table(np.array([0.0, 1]), {"U": np.ones(2), "room temperature": np.zeros(2)})
    assert cosim.run(gain(2), input=table, step=1)["y"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda s: s.connect("a.y", "b.uu"), "Did you mean 'b.u'"),
        (lambda s: s.connect("a.y", "b.u").drive("b.u", Step()), "'b.u' is driven twice"),
        (lambda s: s.connect("b.u", "a.y"), "Swap the two ends"),
        (lambda s: s.feed(Table(np.zeros(1), {"b.v": np.zeros(1)})), "Unknown input 'b.v'"),
        (lambda s: s.connect("a.y", "b.u").change(1, "b.u", 0), "already driven"),
        (lambda s: s.change(float("inf"), "b.u", 0), "finite time"),
        (lambda s: s.change(1, "a.y", 0), "cannot change during a run"),
        (lambda s: s.add("c", lag(), {"y": 1}), "the FMU computes it"),
        (lambda s: s.add("c", lag(), {"u": "1,5"}), "is a number"),
        (lambda s: s.add("c", linear([Port("u", maximum=1)], ["y"]), {"u": 2}), "at most 1"),
        (lambda s: s.add("c", gemseo_fmu("FMU3Model")).connect("a.y", "c.int32"), "not every Float64 value fits"),
        (lambda s: s.add("c", gemseo_fmu("FMU3Model"), mode="model-exchange"), "does not offer"),
        (lambda s: s.configure(record=["c*"]), "No variable fits"),
    ],
)
def test_a_faulty_system_is_refused_by_name(build, message):
    with pytest.raises(InputError, match=message):
        cosim.run(build(pair(METRE, METRE)))


def test_incompatible_units_are_refused():
    with pytest.raises(InputError, match=r"a\.y -> b\.u.*\bm\b.*\bK\b"):
        cosim.run(pair(METRE, KELVIN).connect("a.y", "b.u"))


def test_clocks_and_scheduled_execution_are_refused_by_name(tmp_path):
    clock = '<Clock name="tick" valueReference="900" causality="input" intervalVariability="triggered"/>'
    with pytest.raises(InputError, match="clock 'tick'"):
        cosim.run(edited(lag(3), tmp_path / "a.fmu", ("</ModelVariables>", f"{clock}</ModelVariables>")))
    with pytest.raises(InputError, match="scheduled execution"):
        cosim.run(edited(gemseo_fmu("FMU3Model"), tmp_path / "b.fmu", ("CoSimulation", "ScheduledExecution")))


def test_a_runs_own_inputs_and_values_replace_the_systems_signals():
    system = System().add("a", gain(1)).add("b", gain(1)).drive("a.u", Step(1))
    system.feed(Table(np.zeros(1), {"b.u": np.ones(1)}))
    result = cosim.run(system, input=Table(np.zeros(1), {"a.u": np.array([7.0])}), values={"b.u": 5}, stop=0)
    assert (result["a.y"][0], result["b.y"][0]) == (7, 5)


def test_recording_a_driven_input_does_not_read_it_back():
    variables = {"u": ("Real", "input", 0.0), "y": ("Real", "output", 0.0)}
    system = System().add("", scripted(variables, computed={"u": "-1.0"})).drive("u", Step(3))
    assert cosim.run(system, stop=0, record=["u"])["u"].tolist() == [3]
