"""The files that the manual takes a reader to have. Each is made when a block names it."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

import cosim
import pysurr
from pysurr.studies import beam
from pysurr.surrogates.definition import Port, Surrogate
from tests.manual.blocks import BLOCKS, ROOT
from tests.manual.shell import PATIENCE
from tests.surrogates.cases.hydraulic import law

MODELS = Path(__file__).with_name("models")
DUFFING = {"delta": 0.5, "alpha": 0.4, "beta": 0.5}


def provide(text, page, folder):
    """Makes what the text names and the folder lacks, and then what those files name."""
    unwritten = re.sub(r"(-o |output=\")\S+", "", text)
    for name in dict.fromkeys(re.findall(r"[\w.]+(?:/[\w.]+)*", unwritten)):
        make = ON_PAGE.get((page, name)) or FILES.get(name)
        if make and not (path := folder / name).exists():
            path.parent.mkdir(exist_ok=True)
            make(path, page)
            if path.suffix == ".toml":
                provide(path.read_text(encoding="utf-8"), page, folder)


def copy_of(source):
    return lambda path, page: (shutil.copytree if source.is_dir() else shutil.copyfile)(source, path)


def reference(name):
    return lambda path, page: pysurr.build(name, output=path)


def small(model):
    return lambda path, page: pysurr.build(MODELS / "Small.mo", model=model, output=path)


def text(content):
    return lambda path, page: path.write_text(content, encoding="utf-8")


def shown(marker, above=""):
    """The page's own block that has the marker."""

    def make(path, page):
        block = next(each for each in BLOCKS if each.page == page and marker in each.text)
        path.write_text(above + block.text, encoding="utf-8")

    return make


def table(time, **columns):
    return lambda path, page: cosim.write_table(cosim.Table(np.array(time, dtype=float), _arrays(columns)), path)


def _arrays(columns):
    return {name.replace("__", "."): np.array(values, dtype=float) for name, values in columns.items()}


def exported(surrogate, **options):
    return lambda path, page: pysurr.export(surrogate, path, **options)


def lag(inputs, output, gains, seconds):
    arrays = {"A": -1 / seconds, "B": [np.divide(gains, seconds)], "c": 0, "C": 1, "D": [0 * np.array(gains)], "d": 0}
    ports = {"inputs": tuple(map(Port, inputs)), "outputs": (Port(output),)}
    return Surrogate(family="linear", arrays=arrays | {"x0": 0}, step=1e-3, continuous=True, duration=0.5, **ports)


SMALL_BEAM = lag(["F", "r"], "u", [1 / 2e4, -1 / 2e4], 0.02)
VALVE = lag(["valve"], "flow", [3.0], 0.02)


def valve_log(seed, start=0.0):
    """The flow follows three times the valve's opening, with a lag of 20 ms."""
    valve, flow = np.repeat(np.random.default_rng(seed).uniform(0, 1, 40), 50), [start]
    for opening in valve[:-1]:
        flow.append(3 * opening + (flow[-1] - 3 * opening) * np.exp(-1e-3 / 0.02))
    return {"time": np.arange(len(valve)) * 1e-3, "valve": valve, "flow": np.array(flow)}


WEDNESDAY = valve_log(3, start=2.0)


def force(time):
    return np.sin(0.8 * time) + 0.5 * np.sin(1.9 * time)


def duffing_log(*columns, delta, alpha, beta):
    def rates(t, state):
        return state[1], force(t) - delta * state[1] - alpha * state[0] - beta * state[0] ** 3

    def make(path, page):
        time = np.linspace(0, 15, 301)
        x, v = solve_ivp(rates, (0, 15), [0, 0], t_eval=time, rtol=1e-10, atol=1e-12).y
        known = {"f": force(time), "x": x, "v": v}
        table(time, **{name: known[name] for name in columns})(path, page)

    return make


def duffing_fmu(**values):
    return lambda path, page: pysurr.build("duffing", values=values, output=path)


def made_from(scenario, action):
    def make(path, page):
        provide(scenario, page, path.parent)
        action(path.with_name(scenario), path)

    return make


def whole_frame(scenario, path):
    system = cosim.load_system(scenario)
    del system.components["rig"]
    system.connections.clear()
    cosim.run(system, values={"frame.me": 0, "frame.ke": 0}, output=path)


def cylinder(low, high):
    whole = law("hydraulic")
    return exported(replace(whole, arrays=whole.arrays | {"ends": [low, high]}, envelope={}), platforms=["host"])


BEAM_ON_SPRING = """
connections = ["beam.u -> spring.u", "spring.f -> beam.r"]
settings = { stop = 0.2, step = 1e-3 }
fmus = { beam = "fmus/beam.fmu", spring = "fmus/spring.fmu" }
values = { beam.F = 90 }
"""
HYBRID_TEST = """
connections = ["frame.x1 -> rig.u", "rig.r -> frame.r"]
settings = { stop = 0.5, step = 1e-3 }
fmus = { frame = "full.fmu", rig = "rig.fmu" }
signals = { frame.ag = { type = "sine", frequency = 2, amplitude = 0.1 } }
"""

FILES = {
    "plant.fmu": small("Plant"),
    "beam.fmu": small("Beam"),
    "original.fmu": small("Beam"),
    "fmus/beam.fmu": small("Beam"),
    "fmus/spring.fmu": small("Spring"),
    "spring.fmu": reference("spring"),
    "X.fmu": exported(SMALL_BEAM, platforms=["host"]),
    "fast.fmu": exported(SMALL_BEAM, platforms=["host"]),
    "shared.fmu": exported(SMALL_BEAM, platforms=["host"]),
    "Fast.mo": exported(SMALL_BEAM, format="modelica"),
    "load.csv": table([0, 1], f=[1000, 1000]),
    "scenario.toml": text(BEAM_ON_SPRING),
    "system.ssp": made_from("scenario.toml", lambda scenario, path: cosim.convert(scenario, output=path)),
    # Modelica
    "Tank.mo": copy_of(MODELS / "Tank.mo"),
    "Digger.mo": copy_of(MODELS / "Digger.mo"),
    "Plant": copy_of(MODELS / "Plant"),
    "libs": copy_of(MODELS / "libs"),
    "ModelicaStandardLibrary": copy_of(MODELS / "libs"),
    # Fitting
    **{path.name: copy_of(path) for path in (ROOT / "examples" / "beam").iterdir()},
    "beam_demo": lambda path, page: beam.prepare(path, lambda *_: None),
    "monday.csv": table(**valve_log(1)),
    "tuesday.csv": table(**valve_log(2)),
    "wednesday.csv": table(**WEDNESDAY),
    "wednesday_inputs.csv": table(WEDNESDAY["time"], valve=WEDNESDAY["valve"]),
    "lift.fmu": cylinder(0.82, 1.355),
    "tilt.fmu": cylinder(1.05, 1.83),
    "boom.fmu": cylinder(0.82, 1.355),
    # Recovery and calibration
    "duffing.fmu": reference("duffing"),
    "response.csv": duffing_log("x", "v", delta=0.2, alpha=1, beta=0),
    "log.csv": duffing_log("f", "x", **DUFFING),
    "test.csv": duffing_log("x", **DUFFING),
    # Hybrid tests. Where no adapter is built, a model of an actuator and its specimen stands for the rig.
    "test.toml": text(HYBRID_TEST),
    "full.fmu": reference("storeys"),
    "rig.fmu": reference("storeys_servo"),
    "rig.toml": shown("[commands]", above=f"timeout = {PATIENCE}\n"),
    "bench.py": shown("class Bench"),
    "shock.fmu": reference("shock"),
    "specimen.fmu": reference("shock"),
    "servo.fmu": exported(lag(["command"], "x", [1.0], 0.01), platforms=["host"]),
    "results.csv": made_from("test.toml", lambda scenario, path: cosim.run(scenario, output=path)),
    "reference.csv": made_from("test.toml", whole_frame),
}
ON_PAGE = {
    ("fit.md", "beam.fmu"): reference("beam"),
    ("fit.md", "fast.fmu"): exported(VALVE, platforms=["host"]),
    ("recover.md", "rig.fmu"): duffing_fmu(delta=0.2, beta=0),
    ("scenarios.md", "load.csv"): table([0, 10], spring__preload=[0, 0]),
}
