import pytest
from fmpy import read_model_description

from cosim import InputError, describe
from cosim.fmu.description import Unit
from tests.files.archives import described, description, scalar, zipped
from tests.third_party import gemseo_fmu

INPUT, OUTPUT = 'causality="input"', 'causality="output"'
SOLVER = '<Solver method="rk4" step="1e-4"/>'


@pytest.fixture
def read(tmp_path):
    return lambda *variables, **parts: describe(described(tmp_path / "a.fmu", "".join(variables), **parts))


@pytest.mark.parametrize("name", ["Mass_Damper", "MassSpringSubSystem1"])
def test_agrees_with_fmpy(name):
    ours, theirs = describe(gemseo_fmu(name)), read_model_description(gemseo_fmu(name))
    assert [(v.name, v.reference, v.causality, v.initial, v.start) for v in ours.variables.values()] == [
        (v.name, v.valueReference, v.causality, v.initial, v.start) for v in theirs.modelVariables
    ]
    assert ours.states == tuple(each.variable.derivative.name for each in theirs.derivatives)
    assert (ours.token, ours.co_simulation.identifier) == (theirs.guid, theirs.coSimulation.modelIdentifier)


def test_fmi1_in_the_words_of_fmi2(read):
    found = read(
        scalar("k", 0, 'variability="parameter"', '<Real start="2"/>'),
        scalar("k2", 1, 'variability="parameter"'),
        scalar("u", 2, INPUT, '<Real start="0"/>'),
        scalar("y", 3, OUTPUT, "<Real/><DirectDependency><Name>u</Name></DirectDependency>"),
        scalar("z", 4, OUTPUT, "<Real/><DirectDependency/>"),
        scalar("minus", 3, OUTPUT + ' alias="negatedAlias"'),
        fmi=1,
        attributes='modelIdentifier="m"',
        before='<Implementation><CoSimulation_StandAlone><Capabilities canBeInstantiatedOnlyOncePerProcess="true"/>'
        "</CoSimulation_StandAlone></Implementation>",
    )
    assert [each.causality for each in found.variables.values()][:3] == ["parameter", "calculatedParameter", "input"]
    outputs = [(each.depends_on, each.negated) for each in found.with_causality("output")]
    assert outputs == [({"u"}, False), (set(), False), (None, True)]
    assert (found.co_simulation.single_instance, found.co_simulation.variable_step) == (True, False)


def test_declared_types_and_dependencies(read):
    found = read(
        scalar("u", 1, INPUT, '<Real declaredType="Rise" max="5" start="0"/>'),
        scalar("inner.u", 1),
        scalar("y", 2, OUTPUT, '<Real unit="K" relativeQuantity="true"/>'),
        scalar("gear", 1, OUTPUT, '<Enumeration declaredType="Gear"/>'),
        before='<ModelExchange modelIdentifier="m"/><UnitDefinitions><Unit name="degC">'
        '<BaseUnit K="1" offset="273.15"/></Unit></UnitDefinitions><TypeDefinitions><SimpleType name="Rise">'
        '<Real unit="degC" relativeQuantity="true" min="-1" max="9"/></SimpleType><SimpleType name="Gear">'
        '<Enumeration><Item name="low" value="4"/></Enumeration></SimpleType></TypeDefinitions>',
        structure='<Outputs><Unknown index="3" dependencies="2"/><Unknown index="4" dependencies=""/></Outputs>'
        '<InitialUnknowns><Unknown index="4" dependencies="1"/></InitialUnknowns>',
    )
    u, _, y, gear = found.variables.values()
    assert (u.unit, u.relative, u.minimum, u.maximum) == (
        Unit("degC", (0, 0, 0, 0, 1, 0, 0, 0), 1, 273.15),
        True,
        -1,
        5,
    )
    assert (y.relative, y.depends_on) == (True, {"u"})
    assert (gear.items, gear.depends_on, gear.initially_depends_on) == ({"low": 4}, set(), {"u"})


def test_fmi3_arrays_and_aliases(read):
    found = read(
        '<UInt64 name="n" valueReference="7" causality="structuralParameter" start="2"/>',
        '<Float32 name="x" valueReference="9" causality="output"><Dimension valueReference="7"/><Dimension start="3"/>'
        '<Alias name="position"/></Float32>',
        '<Float32 name="der(x)" valueReference="4" derivative="9"/>',
        '<String name="s" valueReference="1" causality="parameter"><Start value="a b"/></String>',
        fmi=3,
        structure='<Output valueReference="9" dependencies=""/><ContinuousStateDerivative valueReference="4"/>',
    )
    alias = found.variables["position"]
    assert (alias.alias_of, alias.reference, alias.dimensions, alias.depends_on) == ("x", 9, ("n", 3), set())
    assert (found.states, found.variables["s"].start) == (("x",), "a b")


def test_harmless_slips_are_forgiven(tmp_path):
    variables = [
        scalar("k", 1, 'causality="parameter" vendor:hint="1" description="in °C"', '<Real declaredType="?" min="x"/>'),
        scalar("y", 2, OUTPUT),
        scalar("y", 3),
    ]
    xml = description("".join(variables), structure='<Outputs><Unknown index="2" dependencies=" 1  99"/></Outputs>')
    found = describe(zipped(tmp_path / "a.fmu", {"modelDescription.xml": xml.encode("latin-1")}))
    assert found.variables["k"].variability == "fixed"
    assert (found.variables["y"].reference, found.variables["y"].depends_on) == (2, None)


@pytest.mark.parametrize(
    "parts",
    [
        {"before": f'<VendorAnnotations><Tool name="pysurr">{SOLVER}</Tool></VendorAnnotations>'},
        {"before": f'<Annotations><Annotation type="pysurr">{SOLVER}</Annotation></Annotations>'},
        {"attributes": 'description="A valve [solver=rk4 step=1e-4]"'},
    ],
)
def test_an_fmu_can_ask_for_a_fixed_step_solver(read, parts):
    assert read(**parts).solver == ("rk4", 1e-4)


@pytest.mark.parametrize(
    ("variables", "parts", "message"),
    [
        ("", {"fmi": 4}, "FMI 4.0"),
        ('<ScalarVariable name="x"><Real/></ScalarVariable>', {}, "line 1"),
        ("", {"before": '<CoSimulation modelIdentifier="../m"/>'}, "not a library's name"),
        (scalar("x", 1, INPUT) + scalar("x", 2, OUTPUT), {}, "two variables"),
    ],
)
def test_refusals(read, variables, parts, message):
    with pytest.raises(InputError, match=message):
        read(variables, **parts)


def test_a_changed_file_is_read_again(read):
    first = read(scalar("a", 1))
    assert describe(first.path) is first
    assert list(read(scalar("other", 1)).variables) == ["other"]
