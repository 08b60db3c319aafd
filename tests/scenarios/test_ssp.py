import zipfile
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import cosim
from cosim import InputError, Step, System, Table, load_system, save_system
from cosim.fmu.description import Unit
from cosim.system.system import Connection
from cosim.system.wiring import wire as wiring_of
from pysurr.surrogates.definition import Port
from tests.files.archives import described, scalar, zipped
from tests.master.fmus import gain, lag, scripted
from tests.master.fmus import linear as linear_fmu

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


def test_a_dictionary_has_its_units_and_its_references_their_directions(load):
    def reference(name, kind):
        return tag("SignalDictionaryReference", ports(s=kind), name=f"{name}_{kind}", dictionary=name)

    entry = tag("SignalDictionary", tag("DictionaryEntry", tag("Real", unit="cm"), name="s"))
    dictionaries = tag("SignalDictionaries", *(tag("SignalDictionary", entry, name=name) for name in "pq"))
    elements = [block("a"), *(reference(name, kind) for name in "pq" for kind in ("input", "output"))]
    connections = [wire("a.y", "p_input.s"), wire("q_input.s", "p_output.s", linear(1, 100)), wire("q_output.s", "a.u")]
    [connection] = load(system("root", elements, connections, dictionaries)).connections
    assert (connection.source, connection.gain, connection.offset) == ("a.y", pytest.approx(0.001), 1)


def test_a_constant_sizes_another_models_arrays(load):
    variables = (
        '<UInt64 name="c" valueReference="1" variability="constant" start="3"/>'
        '<UInt64 name="n" valueReference="2" causality="structuralParameter" start="1"/>'
    )
    loaded = load(system("root", [block("a"), block("b")], [wire("a.c", "b.n")]), variables=variables, fmi=3)
    assert (loaded.values, loaded.connections) == ({"b.n": "3"}, [])


def mapping(kind, pairs):
    return tag(f"{kind}MappingTransformation", *(tag("MapEntry", source=old, target=new) for old, new in pairs.items()))


def test_enumerations_are_mapped_by_name_or_by_number(tmp_path):
    def enumeration(name, **items):
        listed = (tag("Item", name=item, value=number) for item, number in items.items())
        return tag("SimpleType", tag("Enumeration", *listed), name=name)

    types = tag("TypeDefinitions", enumeration("A", low=1, high=2), enumeration("B", slow=7, high=8))
    variables = "".join(
        scalar(name, reference, f'causality="{causality}"', f'<Enumeration declaredType="{kind}" {start}/>')
        for reference, (name, causality, kind, start) in enumerate(
            [("y", "output", "A", ""), ("u", "input", "B", 'start="7"'), ("k", "parameter", "B", 'start="7"')]
        )
    )
    fmu = described(tmp_path / "e.fmu", variables, before=f'<CoSimulation modelIdentifier="m"/>{types}').read_bytes()
    entry = tag("MappingEntry", mapping("Integer", {7: 8}), source="k", target="k")
    values = bind(parameter_set({"k": "slow"}, "Enumeration"), mapping=tag("ParameterMapping", entry))
    root = system(
        "root", [block("a", values, source="e.fmu")], [wire("a.y", "a.u", mapping("Enumeration", {"low": "slow"}))]
    )
    loaded = load_system(package(tmp_path, document(root), {"e.fmu": fmu}))
    save_system(loaded, tmp_path / "again.ssp")
    for each in (loaded, load_system(tmp_path / "again.ssp")):
        wiring = wiring_of(each)
        assert [link.lookup for link in wiring.links.values()] == [((1, 7), (2, 8))]
        assert wiring.names.setups[0].values == {"k": [8]}


def test_mappings_between_models_follow_one_another(tmp_path):
    variables = {"n": ("Integer", "output", 0), "odd": ("Boolean", "output", False)}
    variables |= {"m": ("Integer", "input", 0), "on": ("Boolean", "input", False)}
    fmu = scripted(variables, "self.n += 1; self.odd = not self.odd")
    inner = system(
        "in", [block("b", source="c.fmu")], [wire("m", "b.m", mapping("Integer", {2: 20, 0: 5}))], ports(m="input")
    )
    connections = [
        wire("a.n", "in.m", mapping("Integer", {1: 2, 2: 1})),
        wire("a.odd", "a.on", mapping("Boolean", {"true": "false", "false": "true"})),
    ]
    root = system("root", [block("a", source="c.fmu"), inner], connections)
    path = package(tmp_path, document(root), {"c.fmu": fmu.read_bytes()})
    result = cosim.run(
        cosim.convert(path, output=tmp_path / "s.toml"), stop=3, step=1, record=["in.m", "in.b.m", "a.on"]
    )
    assert (result["in.m"].tolist(), result["in.b.m"].tolist()) == ([0, 2, 1, 3], [5, 20, 1, 3])
    assert result["a.on"].tolist() == [True, False, True, False]


def test_a_systems_own_connectors_can_be_set_driven_and_recorded(cli, tmp_path):
    double = linear_fmu([Port("u", Unit("m"))], [Port("y", Unit("m"))], D=2)
    inner = system(
        "in", [block("b", source="g.fmu")], [wire("u", "b.u"), wire("b.y", "y")], ports(u="input", y="output cm")
    )
    connections = [wire("x", "in.u"), wire("x", "a.u", linear(3)), wire("in.y", "z", linear(1, 5))]
    root = system("root", [block("a", source="g.fmu"), inner], connections, ports(x="input mm", z="output mm"))
    path = package(tmp_path, document(root), {"g.fmu": double.read_bytes()})

    cli("run", path, "--set", "x=500", "--stop", "1", "--step", "1", "-o", "out.csv")
    result = cosim.read_table(tmp_path / "out.csv")
    assert {name: result[name][0] for name in result.names} == {"z": 1005, "a.y": 3, "in.b.y": 1}

    (tmp_path / "in.csv").write_text("time,X [cm],z\n0,0,0\n1,10,0\n")
    for source in (
        path,
        cosim.convert(path, output=tmp_path / "b.ssp"),
        cosim.convert(path, output=tmp_path / "c.toml"),
    ):
        result = cosim.run(source, input=tmp_path / "in.csv", step=1, record=["x", "in.y", "z", "a.y"])
        assert result.matrix(result.names)[-1] == pytest.approx([100, 20, 205, 0.6])
        assert result.units == {"x": "mm", "in.y": "cm", "z": "mm", "a.y": "m"}
    stepped = cosim.run(load_system(path).drive("x", Step(100, at=1, offset=50)), stop=1, step=1)
    assert stepped["z"] == pytest.approx([105, 305])
    with pytest.raises(InputError, match=r"gets its value from 'in\.b\.y'"):
        cosim.run(path, values={"z": 1})

    with cosim.Simulation(path, step=1) as simulation:
        simulation["x"] = 100
        assert [simulation[name] for name in ("x", "in.y", "z", "a.y")] == pytest.approx([100, 20, 205, 0.6])
        with pytest.raises(InputError, match="gets its value from"):
            simulation["z"] = 1


def with_enumerations(folder, connections, **connectors):
    types = '<SimpleType name="T"><Enumeration><Item name="low" value="1"/><Item name="high" value="2"/></Enumeration>'
    before = f'<CoSimulation modelIdentifier="m"/><TypeDefinitions>{types}</SimpleType></TypeDefinitions>'
    variables = scalar("u", 1, 'causality="input"', '<Enumeration declaredType="T" start="1"/>')
    variables += scalar("y", 2, 'causality="output"', '<Enumeration declaredType="T"/>')
    fmu = described(folder / "e.fmu", variables, before=before).read_bytes()
    root = system("root", [block("a", source="e.fmu")], connections, ports(**connectors))
    return load_system(package(folder, document(root), {"e.fmu": fmu}))


@pytest.mark.parametrize("value", ["low", 1, "1"])
def test_a_connectors_mapping_applies_to_an_item_by_name_or_by_number(tmp_path, value):
    loaded = with_enumerations(tmp_path, [wire("x", "a.u", mapping("Enumeration", {"low": "high"}))], x="input")
    loaded.values["x"] = value
    assert wiring_of(loaded).names.setups[0].values == {"u": [2]}


@pytest.mark.parametrize("change", [mapping("Enumeration", {"low": "slow"}), linear(2)])
def test_an_output_connector_that_cannot_be_recorded_does_not_stop_the_run(tmp_path, caplog, change):
    loaded = with_enumerations(tmp_path, [wire("a.y", "z", change)], z="output")
    assert [port.name for port in wiring_of(loaded).recorded] == ["a.y"]
    assert "The connector 'z' cannot be used" in caplog.text


HOPS = st.tuples(
    st.sampled_from([("m", 1), ("mm", 1e-3), ("km", 1e3)]), st.integers(-3, 3), st.integers(-3, 3), st.booleans()
)


@given(st.lists(HOPS, min_size=1, max_size=4))
def test_any_chain_of_subsystems_converts_as_the_standard_says(tmp_path_factory, hops):
    def into(source, hop):
        _, factor, offset, flipped = hop
        return wire(*[source, "s.u"][:: -1 if flipped else 1], linear(factor, offset))

    inner, inside = block("s"), wire("u", "s.u")
    for hop in reversed(hops):
        inner, inside = system("s", [inner], [inside], ports(u=f"input {hop[0][0]}")), into("u", hop)
    value, size = 7.0, 1e-3
    for (_, new_size), factor, offset, _ in hops:
        value, size = factor * value * size / new_size + offset, new_size
    root = system("root", [block("a"), inner], [into("a.y", hops[0])])
    [link] = wiring_of(load_system(package(tmp_path_factory.mktemp("chain"), document(root)))).links.values()
    assert link.gain * 7 + link.offset == pytest.approx(value * size, abs=1e-9)


def test_other_tools_step_sizes(load):
    def note(content):
        return tag("Annotations", tag("Annotation", content))

    base = note(tag("Algorithm", tag("undeclared:FixedStepAlgorithm", baseStepSize=0.25)))
    slow = block("a", note(tag("StepSizeHint", value=0.6)), implementation="ModelExchange")
    loaded = load(system("root", [slow]), tag("DefaultExperiment", base, stopTime=3))
    assert (loaded.settings.step, loaded.settings.stop) == (0.25, 3)
    assert (loaded.components["a"].step, loaded.components["a"].mode) == (0.5, "model-exchange")
    assert load(system("root", [block("a")], [], note(tag("FixedStepMaster", stepSize=0.002)))).settings.step == 0.002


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
        (
            [block("a", tag("ParameterBindings", tag("ParameterBinding", source="SystemStructure.ssd")))],
            [],
            "not a Par",
        ),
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
