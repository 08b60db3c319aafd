import math
import socket

import casadi
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import cosim
import pysurr
from cosim import InputError, System, Table
from cosim.fmu.description import Unit
from pysurr.bundled_files import bundled
from pysurr.fitting.hydraulic.actuator import fit_law
from pysurr.fitting.hydraulic.mechanism import loads
from pysurr.fitting.hydraulic.original import original_of
from pysurr.fitting.hydraulic.recipe import Roles
from pysurr.fitting.recipe import recipe_from
from pysurr.surrogates import storage
from pysurr.surrogates.definition import Port
from tests.hydraulic import stranger
from tests.master.fmus import linear
from tests.modelica.support import built, needs_modelica

MASS, SPRING, LOAD, LENGTH = 900.0, -6e3, stranger.START_THRUST, 0.12


@pytest.fixture(scope="module")
def actuator(tmp_path_factory):
    return stranger.actuator_fmu(tmp_path_factory.mktemp("stranger") / "ram.fmu")


@pytest.fixture(scope="module")
def mechanism():
    """A mass under a load that lessens as it rises."""
    return linear(
        [Port("push", Unit("kN"))],
        [Port("height", Unit("mm")), Port("rate", Unit("m/s"))],
        A=[[0, 1], [-SPRING / MASS, 0]],
        B=[0, 1e3 / MASS],
        c=[0, -LOAD / MASS],
        C=np.diag([1e3, 1]),
        d=[1e3 * LENGTH, 0],
    )


def test_mechanism_is_measured_in_si_units(mechanism):
    assert list(vars(loads(mechanism)["push"]).values()) == pytest.approx([LENGTH, LOAD, MASS, SPRING], rel=1e-3)


@needs_modelica
def test_crane_is_measured_as_its_tables_say():
    lift, tilt = loads(built("crane_mechanism"), {"payload": 100}).values()
    assert [lift.length, tilt.length] == pytest.approx([0.93595, 1.37425], abs=1e-5)
    assert [lift.static_force, tilt.static_force] == pytest.approx([38068.3, -6768.4], abs=1)


def test_strangers_actuator_is_fitted_from_the_command_line(cli, actuator, mechanism, tmp_path):
    fmu = tmp_path / "fast.fmu"
    options = ["--family", "hydraulic", "--input", "rod.pos=0:300", "--mechanism", mechanism]
    cli("fit", actuator, *options, "-o", fmu)
    assert "effective mass" in fmu.with_suffix(".report.html").read_text(encoding="utf-8")
    found = {port.name: port.start for port in storage.load(fmu).parameters}
    assert found["overlap"] == pytest.approx(0.05, abs=0.01)
    assert found["coulomb"] == pytest.approx(200, rel=0.3)

    def current(time):
        return 12 - 6 * np.sin(2 * time)

    def rates(time, state):
        travel, speed, own = state[0], state[1], casadi.DM(state[2:])
        pushed = float(stranger.thrust(own, speed)) - LOAD - SPRING * travel
        return [speed, pushed / MASS, *stranger.rates(own, current(time), LENGTH + travel, speed).full().ravel()]

    time = np.linspace(0, 3, 601)
    truth = solve_ivp(rates, (0, 3), [0, 0, *stranger.START], "LSODA", time, rtol=1e-5, atol=1e-8).y[0]
    system = System().add("ram", fmu).add("mass", mechanism).feed(Table(time, {"ram.valve current": current(time)}))
    system.connect("ram.rod.push", "mass.push").connect("mass.height", "ram.rod.pos").connect(
        "mass.rate", "ram.rod.vel"
    )
    height = cosim.run(system, step=1e-4, interval=5e-3, scheme="gauss-seidel")["mass.height"]
    assert np.abs(height / 1e3 - LENGTH - truth).max() < 0.005 * np.ptp(truth)


def test_same_seed_gives_the_same_law(actuator):
    def coefficients(seed):
        recipe = recipe_from(actuator, family="affine", inputs={"rod.pos": (0, 300)}, duration=0.5, seed=seed)
        return [port.start for port in fit_law(recipe).surrogate.parameters]

    assert coefficients(1) == coefficients(1) != coefficients(2)


@needs_modelica
def test_law_of_a_data_sheet_has_its_physical_coefficients():
    law = fit_law(recipe_from(bundled("examples") / "cylinder" / "cylinder_recipe.toml")).surrogate
    found = {port.name: port.start for port in law.parameters}
    piston, annulus = math.pi / 4 * 0.063**2, math.pi / 4 * (0.063**2 - 0.036**2)
    flow = 6.7e-4 * math.sqrt(159 / 35)
    expected = {"push": 159e5 * piston, "pull": 159e5 * annulus, "piston_speed": flow / piston, "lag": 0.012}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.02)


STROKE = {"inputs": {"rod.pos": (0, 300)}}
SHEET = {"bore": 0.05, "rod": 0.03, "closed_length": 1, "stroke": 0.5, "rated_flow": 1e-3, "pump_pressure": 1e7}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--input rod.pos=LO:HI"),
        ({"inputs": {"rod.poss": (0, 300)}}, "Did you mean 'rod.pos'"),
        (STROKE | {"rig": {"mas": 3}}, "Did you mean 'mass'"),
        (STROKE | {"rig": {"mass": -3}}, "mass should be greater than 0"),
        (STROKE | {"rig": {"static_force": 1e5}}, "stalls at .* cannot move"),
        (STROKE | {"rig": {"length": 2}}, "outside the stroke"),
        (STROKE | {"rig": {"ports": {"force": "F"}}}, "Unknown output 'F'"),
        (
            {
                "inputs": {"rod.pos": (0, 300), "rod.vel": (-1, 1)},
                "rig": {"ports": {"length": "rod.vel", "speed": "rod.pos"}},
            },
            "cannot be converted",
        ),
        (STROKE | {"duration": 1e6}, "must last from"),
        (STROKE | {"parameters": {"k": (0, 1)}}, "takes no parameters"),
        ({"cylinder": SHEET}, "takes no source"),
    ],
)
def test_bad_input_is_explained(actuator, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        pysurr.fit(actuator, family="hydraulic", output=tmp_path / "fast.fmu", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bore": 50}, "bore"),
        ({"pump_pressure": 160}, "in pascals"),
        ({"rated_drop": 35}, "rated_drop .* in pascals"),
        ({"rod_pressure": 50}, "rod_pressure .* in pascals"),
        ({"oil_modulus": 1400}, "oil_modulus .* in pascals"),
        ({"closed_length": 820}, "closed_length .* in metres"),
        ({"spool_lag": 12}, "spool_lag .* in seconds"),
        ({"rated_flow": 0.67}, "l/min"),
    ],
)
def test_data_sheet_in_other_units_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        pysurr.fit([], cylinder=SHEET | change)


def test_ports_that_the_law_lacks_are_named():
    fmu = linear(["u", "s", "ds", "supply"], ["F", "pressure"], A=[[-1]], B=[[1, 0, 0, 0]], C=[[1], [1]])
    ranges = {"u": (-1, 1), "s": (0, 1)}
    assert original_of(recipe_from(fmu, inputs=ranges), Roles()).left_out == ["supply", "pressure"]
    with pytest.raises(InputError, match="cannot have 'pressure' too"):
        original_of(recipe_from(fmu, inputs=ranges, outputs=["F", "pressure"]), Roles())


def test_missed_tolerance_gets_the_laws_own_advice(actuator):
    result = pysurr.fit(actuator, family="affine", duration=0.5, tolerance=1e-6, **STROKE)
    *_, verdict, advice = str(result).splitlines()
    assert verdict.startswith("Misses the tolerance")
    assert "--family hydraulic" in advice


def test_hardware_is_not_put_on_the_rig(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as idle:
        idle.bind(("127.0.0.1", 0))
        adapter = pysurr.adapter(
            udp=f"127.0.0.1:{idle.getsockname()[1]}",
            commands=dict.fromkeys(["u", "s", "ds"], (-1, 1)),
            measures={"F": None},
            rates=dict.fromkeys(["u", "s", "ds"], 1),
            output=tmp_path / "ram.fmu",
        )
        with pytest.raises(InputError, match="moves a test rig"):
            pysurr.fit(adapter, family="hydraulic")


def test_swapped_fmus_are_explained(actuator, mechanism):
    with pytest.raises(InputError, match=r"\[rig.ports\]"):
        pysurr.fit(mechanism, family="hydraulic")
    with pytest.raises(InputError, match=r"\[rig.axes\]"):
        pysurr.fit(actuator, rig={"mechanism": actuator}, **STROKE)
