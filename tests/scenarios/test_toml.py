from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosim import Column, InputError, Ramp, Sine, System, Table, load_system, save_system
from cosim.system.system import Change, Component, Connection, Settings

SCENARIO = """version = 1
inputs = ["load.csv"]
connections = ["beam.u -> spring.u", { from = "spring.f", to = "beam.r", gain = -1 }]  # Prüfstand

[settings]
stop = 2
scheme = "gauss-seidel"

[fmus]
beam = "fmus/beam.fmu"

[fmus.spring]
file = "fmus/beam.fmu"
step = 0.5
values = { k = 3, body.m = [[1, 2], [3, 4]] }

[values]
beam.alpha = 0.1
"beam.x[1]" = true

[signals]
beam.F = { type = "sine", frequency = 2 }
"spring.T" = { type = "column", file = "load.csv", column = "f" }

[[changes]]
time = 1
beam.mode = "slow"
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "fmus").mkdir()
    (tmp_path / "fmus" / "beam.fmu").touch()
    (tmp_path / "load.csv").write_text("time,F [kN]\n0,1\n")

    def call(text, encoding="utf-8"):
        (tmp_path / "scénario 1.toml").write_bytes(text.encode(encoding))
        return load_system(tmp_path / "scénario 1.toml")

    return call


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SCENARIO, "utf-8"),
        (SCENARIO.replace("\n", "\r\n"), "utf-8-sig"),
        (SCENARIO.replace("\n", "\r\n"), "utf-16"),
        (SCENARIO.replace("fmus/beam", "fmus\\beam"), "cp1252"),
    ],
    ids=["clean", "notepad", "powershell", "backslashes"],
)
def test_every_section(load, tmp_path, text, encoding):
    system, fmu = load(text, encoding), tmp_path / "fmus" / "beam.fmu"
    assert system.components == {"beam": Component(fmu), "spring": Component(fmu, step=0.5)}
    assert system.connections == [Connection("beam.u", "spring.u"), Connection("spring.f", "beam.r", -1)]
    assert system.values == {"spring.k": 3, "spring.body.m": [1, 2, 3, 4], "beam.alpha": 0.1, "beam.x[1]": True}
    assert (system.signals["beam.F"], system.signals["spring.T"].table.units) == (Sine(2), {"f": "kN"})
    assert (system.tables[0].names, system.changes) == (["F"], [Change(1, "beam.mode", "slow")])
    assert system.settings == Settings(stop=2, scheme="gauss-seidel")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "Upgrade pysurr"),
        ("version = 1", "stop = 1", r"belongs under a \[settings\]"),
        ("[settings]", "[setings]", "Did you mean 'settings'"),
        ("stop = 2", "Stopp = 2", "'Stopp' in settings.*Did you mean 'stop'"),
        ("stop = 2", 'stop = "soon"', "settings.stop should be a valid number, not 'soon'"),
        ("stop = 2", "stop = 2,5", "line 6.*decimal point"),
        ("stop = 2", "stop = 2\nstop = 3", "only once"),
        ("stop = 2", 'connections = ["a.y -> b.u"]', "top of the file"),
        ("gauss-seidel", "seidel", "'jacobi' or 'gauss-seidel'"),
        ('"slow"', "“slow”", "straight quotation marks"),
        ('file = "fmus', 'fiel = "fmus', "Did you mean 'file'"),
        ('beam = "fmus/beam', 'beam = "fmus\\model', "forward slashes"),
        ('beam = "fmus/beam', 'beam = "beam', "does not exist"),
        ("gain", "gian", "Did you mean 'gain'"),
        ("beam.u -> spring.u", "beam.u, spring.u", "output -> input"),
        ('"sine"', '"sin"', "Did you mean 'sine'"),
        ("frequency = 2", "amplitude = 2", "signals.beam.F.frequency is missing"),
        ("frequency", "frequence", "Did you mean 'frequency'"),
        ('column = "f"', 'column = "G"', "Unknown column 'G'"),
        ("beam.alpha = 0.1", 'beam.alpha = 0.1\n"beam.alpha" = 2', "twice"),
        ("beam.alpha = 0.1", "spring.k = 1", "twice"),
        ("beam.alpha = 0.1", "beam.alpha = 2024-01-01", "should be a number"),
        ("beam.alpha = 0.1", "a." * 5000 + "a = 1", "levels deep"),
        ("beam.alpha = 0.1", "a = " + "[" * 5000, "levels deep"),
    ],
    ids=lambda text: text[:24],
)
def test_faults_are_named(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(SCENARIO.replace(old, new))


NAMES = st.text("ab.[1] ()\"'\\->é", min_size=1, max_size=6).map(lambda name: f"x{name}x")
NUMBERS = st.floats(allow_nan=False)
VALUES = NUMBERS | st.integers(-9, 9) | st.booleans() | st.text(max_size=4) | st.lists(NUMBERS, max_size=3)


@given(
    system=st.builds(
        System,
        components=st.dictionaries(
            NAMES | st.just(""), st.builds(Component, step=st.none() | NUMBERS, fmu=st.none()), min_size=1, max_size=3
        ),
        connections=st.lists(st.builds(Connection, NAMES, NAMES, gain=st.just(1.0) | NUMBERS), max_size=3),
        values=st.dictionaries(NAMES, VALUES, max_size=3),
        signals=st.dictionaries(NAMES, st.builds(Ramp) | st.builds(Sine, NUMBERS, at=NUMBERS), max_size=2),
        changes=st.lists(st.builds(Change, NUMBERS, NAMES, VALUES), max_size=2),
        settings=st.builds(Settings, stop=NUMBERS, record=st.lists(NAMES, min_size=1), rollback=st.booleans()),
    )
)
def test_a_saved_system_loads_the_same(tmp_path_factory, system):
    folder = tmp_path_factory.mktemp("saved")
    (folder / "a.fmu").touch()
    system.components = {name: replace(each, fmu=folder / "a.fmu") for name, each in system.components.items()}
    save_system(system, folder / "s.toml")
    assert load_system(folder / "s.toml") == system


def test_tables_are_saved_beside_the_scenario(tmp_path):
    (tmp_path / "a.fmu").touch()
    first, second = (Table(np.arange(2.0), {"F": np.array([0.1, top])}, {"F": "kN"}) for top in (1, 2))
    system = System().add("a", tmp_path / "a.fmu", {"k": np.float64(2)}).feed(first).drive("a.u", Column(second, "F"))
    save_system(system, tmp_path / "s.toml")
    loaded = load_system(tmp_path / "s.toml")
    assert (loaded.tables[0]["F"][1], loaded.signals["a.u"].table["F"][1], loaded.tables[0].units) == (
        1,
        2,
        {"F": "kN"},
    )


@given(position=st.integers(0, len(SCENARIO)), length=st.integers(0, 12), text=st.text('[]{}=".,1a\n', max_size=3))
def test_a_mangled_scenario_gives_a_system_or_a_message(tmp_path_factory, position, length, text):
    folder = tmp_path_factory.mktemp("mangled")
    (folder / "load.csv").write_text("time,F\n0,1\n")
    mangled = (SCENARIO[:position] + text + SCENARIO[position + length :]).replace("fmus/beam.fmu", "load.csv")
    (folder / "s.toml").write_text(mangled, encoding="utf-8")
    try:
        assert load_system(folder / "s.toml").components
    except InputError as error:
        assert "s.toml" in str(error) or "load.csv" in str(error)
