import zipfile
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import cosim
from cosim import InputError, Step, System, Table, load_system, save_system
from cosim.system.system import Connection
from tests.files.archives import described, scalar, zipped
from tests.master.fmus import gain, lag

VARIABLES = "".join(
    [
        scalar("u", 1, 'causality="input"', '<Real unit="m" start="7"/>'),
        scalar("y", 2, 'causality="output"', '<Real unit="mm"/>'),
        scalar("k", 3, 'causality="parameter"', '<Real unit="m" start="1"/>'),
        scalar("n", 4, 'causality="parameter"', '<Integer start="1"/>'),
    ]
)


def tag(kind, /, *content, **attributes):
    text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f"<{kind} {text}>{''.join(content)}</{kind}>"


def block(name, *content, source="resources/a%20b.fmu", **attributes):
    return tag("Component", *content, name=name, source=source, **attributes)


def system(name, elements, connections=(), *content, **attributes):
    return tag(
        "System", *content, tag("Elements", *elements), tag("Connections", *connections), name=name, **attributes
    )


def ports(**kinds):
    """Each is a kind, or a kind and a unit."""
    split = {name: kind.partition(" ") for name, kind in kinds.items()}
    return tag("Connectors", *(tag("Connector", tag("Real", unit=u), name=n, kind=k) for n, (k, _, u) in split.items()))


def wire(start, end, *content, **attributes):
    for side, name in (("start", start), ("end", end)):
        element, _, attributes[f"{side}Connector"] = name.rpartition(".")
        attributes |= {f"{side}Element": element} if element else {}
    return tag("Connection", *content, **attributes)


def parameter_set(values, kind="Real", **attributes):
    listed = (tag("Parameter", tag(kind, value=value, **attributes), name=name) for name, value in values.items())
    return tag("ParameterSet", tag("Parameters", *listed))


def bind(*sets, mapping="", **attributes):
    bindings = (tag("ParameterBinding", tag("ParameterValues", each), mapping, **attributes) for each in sets)
    return tag("ParameterBindings", *bindings)


def linear(factor, offset=0):
    return tag("LinearTransformation", factor=factor, offset=offset)


def document(root, *rest):
    namespace = "http://ssp-standard.org/SSP1/SystemStructureDescription"
    return tag("SystemStructureDescription", root, *rest, version="2.0", xmlns=namespace)


def package(folder, xml, more=None, variables=VARIABLES, fmi=2):
    fmu = described(folder / "a.fmu", variables, fmi=fmi).read_bytes()
    return zipped(folder / "s.ssp", {"SystemStructure.ssd": xml, "resources/a b.fmu": fmu} | (more or {}))


@pytest.fixture
def load(tmp_path):
    return lambda root, *rest, **options: load_system(package(tmp_path, document(root, *rest), **options))


INNER = system("in", [block("b")], [wire("u", "b.u", linear(3, 1))], ports(u="input cm"))
NESTED = system("root", [block("a"), INNER], [wire("in.u", "a.y", linear(2, 10))], bind(parameter_set({"a.k": 2})))


def test_nested_connections_compose_units_and_transformations(load):
    loaded = load(NESTED)
    [connection] = loaded.connections
    assert (list(loaded.components), connection.source, connection.target) == (["a", "in.b"], "a.y", "in.b.u")
    # 50 mm is 5 cm, scaled to 20 cm, which is 0.2 m, scaled to 1.6.
    assert (connection.gain * 50 + connection.offset, connection.convert_units) == (pytest.approx(1.6), False)


def test_unit_conversion_is_left_to_the_master_or_suppressed(load):
    connections = [wire("a.y", "b.u"), wire("b.y", "a.u", suppressUnitConversion="true")]
    loaded = load(system("root", [block("a"), block("b")], connections))
    assert set(loaded.connections) == {Connection("a.y", "b.u"), Connection("b.y", "a.u", convert_units=False)}


def test_an_undriven_input_keeps_its_start_and_a_system_parameter_reaches_down(load):
    connections = [wire("u", "a.u"), wire("p", "a.k", linear(2))]
    own = block("a", bind(parameter_set({"k": 9})))
    loaded = load(
        system("root", [own], connections, ports(u="input", p="parameter mm"), bind(parameter_set({"p": 500})))
    )
    assert (loaded.values, loaded.connections) == ({"a.k": 1.0}, [])


def test_later_and_outer_bindings_take_precedence(load, caplog):
    a, b = (block(name, bind(parameter_set({"k": 1, "u": 1}), parameter_set({"k": 2}))) for name in "ab")
    outer = bind(parameter_set({"k": 3000, "kk": 0}, unit="[mm]"), prefix="in.b.")
    loaded = load(system("root", [a, system("in", [b])], [], outer))
    assert loaded.values == {"a.k": 2, "a.u": 1, "in.b.k": 3, "in.b.u": 1}
    assert "in.b.kk" in caplog.text


def test_a_mapping_applies_only_what_it_maps(load):
    lookup = tag("IntegerMappingTransformation", tag("MapEntry", source=5, target=50))
    entries = [
        tag("MappingEntry", linear(4, 5), source="p", target="a.k"),
        tag("MappingEntry", lookup, source="p", target="a.n"),
    ]
    more = {"v.ssv": parameter_set({"p": 5, "a.u": 1}, "Integer"), "m.ssm": tag("ParameterMapping", *entries)}
    binding = tag("ParameterBinding", tag("ParameterMapping", source="m.ssm"), source="v.ssv")
    loaded = load(system("root", [block("a")], [], tag("ParameterBindings", binding)), more=more)
    assert loaded.values == {"a.k": 25, "a.n": 50}


def test_components_can_be_packages_or_systems_defined_elsewhere(load, tmp_path):
    inner = package(tmp_path, document(system("x", [block("b", bind(parameter_set({"k": 1})))]))).read_bytes()
    packed = block("p", bind(parameter_set({"b.k": 2})), source="inner.ssp")
    elements = [packed, system("one", [block("a")], id="proto"), block("two", source="#proto")]
    loaded = load(system("root", elements), more={"inner.ssp": inner})
    assert (list(loaded.components), loaded.values) == (["p.b", "one.a", "two.a"], {"p.b.k": 2})


def test_signal_dictionaries_and_tables(load):
    def reference(name):
        return tag("SignalDictionaryReference", ports(s="inout"), name=name, dictionary="bus")

    inner = system("in", [reference("r"), block("b")], [wire("b.u", "r.s")])
    elements = [block("a"), reference("w"), inner, block("log", source="log.csv")]
    connections = [wire("w.s", "a.y"), wire("a.u", "log.x", linear(2))]
    dictionaries = tag("SignalDictionaries", tag("SignalDictionary", name="bus"))
    loaded = load(system("root", elements, connections, dictionaries), more={"log.csv": "time,x [cm]\n0,50\n"})
    assert loaded.connections == [Connection("a.y", "in.b.u")]
    assert loaded.signals["a.u"].table["x"].tolist() == [1.0]


def test_other_tools_step_sizes(load):
    def note(content):
        return tag("Annotations", tag("Annotation", content))

    base = note(tag("Algorithm", tag("undeclared:FixedStepAlgorithm", baseStepSize=0.25)))
    slow = block("a", note(tag("StepSizeHint", value=0.6)), implementation="ModelExchange")
    loaded = load(system("root", [slow]), tag("DefaultExperiment", base, stopTime=3))
    assert (loaded.settings.step, loaded.settings.stop) == (0.25, 3)
    assert (loaded.components["a"].step, loaded.components["a"].mode) == (0.5, "model-exchange")
    assert load(system("root", [block("a")], [], note(tag("FixedStepMaster", stepSize=0.002)))).settings.step == 0.002


LOOKUP = tag("IntegerMappingTransformation", tag("MapEntry", source=1, target=2))


@pytest.mark.parametrize(
    ("elements", "connections", "message"),
    [
        ([block("a", source="../a.fmu")], [], "outside the archive"),
        ([block("a", source="proxy://elsewhere/a.fmu")], [], "Only files"),
        ([block("a", source="b.fmu")], [], "missing"),
        ([block("a", source="SystemStructure.ssd")], [], "contains itself"),
        ([block("a"), block("a")], [], "two elements"),
        ([block("a", implementation="ScheduledExecution")], [], "ScheduledExecution"),
        ([block("a")], [wire("a.y", "a.U")], "Did you mean 'u'"),
        ([block("a"), block("b")], [wire("a.y", "b.y")], "both send"),
        ([block("a"), block("b")], [wire("a.y", "b.u"), wire("b.u", "b.y")], "driven twice"),
        ([block("a")], [wire("a.y", "a.u", LOOKUP)], "by a table"),
        ([block("a", bind(parameter_set({"k": 1}, unit="kg")))], [], "Cannot convert 'kg' to 'm'"),
        ([block("a", bind(parameter_set({"k": "1,5"})))], [], "1,5"),
    ],
    ids=range(12),
)
def test_refusals(load, elements, connections, message):
    with pytest.raises(InputError, match=message):
        load(system("root", elements, connections))


@given(st.data())
def test_a_mangled_description_gives_a_system_or_a_message(tmp_path_factory, data):
    root = etree.fromstring(document(NESTED))
    element = data.draw(st.sampled_from([each for each in root.iter() if each.attrib]))
    key = data.draw(st.sampled_from(sorted(element.attrib)))
    if (value := data.draw(st.sampled_from([None, "", "u", "in", "#", "-1", "a.y", "//["]))) is None:
        del element.attrib[key]
    else:
        element.set(key, value)
    try:
        assert load_system(package(tmp_path_factory.mktemp("mangled"), etree.tostring(root))).components
    except InputError as error:
        assert "s.ssp" in str(error) or "Cannot convert" in str(error)


def test_export_is_valid_and_runs_the_same_in_every_format(cli, tmp_path):
    original = System().add("first lag", lag(), {"u": 0.5}, step=0.02).add("in.gain", gain(2)).add("c", gain(3))
    original.add("d", gain(3)).connect("first lag.y", "in.gain.u", gain=-1, offset=0.25).drive("c.u", Step(at=0.3))
    original.feed(Table(np.arange(2.0), {"d.u": np.arange(2.0)})).change(0.5, "first lag.u", 2)
    save_system(original.configure(stop=1, step=0.01, scheme="gauss-seidel"), tmp_path / "a.toml")
    cli("convert", "a.toml", "-o", "b.ssp")
    cli("convert", "b.ssp", "-o", "moved/c.toml")

    with zipfile.ZipFile(tmp_path / "b.ssp") as archive:
        root = etree.fromstring(archive.read("SystemStructure.ssd"))
    for name, element in [("Description", root), ("ParameterValues", root.find(".//{*}ParameterSet"))]:
        etree.XMLSchema(file=str(files("fmpy") / f"ssp/schema/SystemStructure{name}.xsd")).assertValid(element)
    assert all(each.fmu.is_relative_to(tmp_path) for each in load_system(tmp_path / "moved/c.toml").components.values())
    expected = cosim.run(original)
    for name in ("a.toml", "b.ssp", "moved/c.toml"):
        result = cosim.run(tmp_path / name)
        np.testing.assert_array_equal(result.matrix(expected.names), expected.matrix(expected.names))


def test_arrays_and_other_types_survive_export(tmp_path):
    variables = (
        '<Float64 name="u" valueReference="1" causality="input" start="0"><Dimension start="2"/></Float64>'
        '<Float64 name="y" valueReference="2" causality="output"><Dimension start="2"/></Float64>'
        '<UInt8 name="n" valueReference="3" causality="parameter" start="0"><Dimension start="2"/></UInt8>'
        '<Boolean name="on" valueReference="4" causality="parameter" start="false"/>'
        '<String name="s" valueReference="5" causality="parameter"><Start value=""/></String>'
    )
    fmu = described(tmp_path / "a.fmu", variables, fmi=3)
    original = System().add("a", fmu, {"n": [1, 2], "on": True, "s": '<a> & "b"'}).connect("a.y[2]", "a.u[1]")
    save_system(original, tmp_path / "a.ssp")
    loaded = load_system(tmp_path / "a.ssp")
    assert (loaded.values, loaded.connections) == (original.values, original.connections)
