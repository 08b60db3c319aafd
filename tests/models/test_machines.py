import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import cosim
from cosim import InputError, RunError, System, Table
from tests.modelica.support import built, needs_modelica
from tests.models.probe import probed

pytestmark = needs_modelica

# z_lift, z_tilt; cylinder lengths; thrusts; bracket angles; M11, M12, M22; modes with the valves shut
CRANE = [
    (0, -58.8, 0.93595, 1.37425, 24656.4, -2705.9, 104.566, -27.486, 2431.58, 398.62, 146.88, 8.75, 38.2),
    (-1.22734, -0.35469, 0.92940, 1.05074, 25270.5, -3928.6, 149.348, -0.315, 2509.42, 438.16, 147.54, 8.74, 54.8),
    (14.6, -58.8, 1.01635, 1.37425, 23276.6, -3120.0, 119.166, -12.886, 2431.58, 398.62, 146.88, 8.21, 38.0),
    (45, -90, 1.17998, 1.53306, 19803.1, -3754.6, 129.319, 1.397, 2163.17, 262.63, 146.65, 7.41, 25.3),
    (-20, -10, 0.83794, 1.09711, 30146.5, -3593.3, 122.080, -23.991, 2540.97, 454.23, 147.38, 9.16, 56.7),
    (80, -150, 1.32375, 1.74467, 9840.3, -4789.1, 132.276, -0.280, 1542.45, -51.83, 146.33, 6.48, 14.2),
]
# crank, coupler, rocker; cylinder length; its lever; thrust; inertia at the crank; pressure in bar
FOURBAR = [
    (45, 25.163, 105.604, 1.24519, 0.9836, 2926.2, 859.4, 9.032),
    (60, 22.096, 108.512, 1.50597, 0.9960, 1211.1, 1212.5, 5.619),
    (70, 20.333, 111.278, 1.67786, 0.9700, -89.2, 1476.0, 3.033),
    (75, 19.536, 112.866, 1.76165, 0.9497, -816.1, 1604.2, 1.586),
]
CRANE_BODIES = ["liftBoom", "tiltBoom", "bracket1", "bracket2", "load"]
FOURBAR_BODIES = ["crank", "coupler", "rocker", "load"]


def rounds_to(expected, decimals):
    return pytest.approx(expected, abs=0.501 * 10.0**-decimals)


def kinetic_energy(model, bodies, speeds):
    """Twice over, so that unit speeds give the entries of the mass matrix."""
    energies = []
    for state in (model.start, model.start + [speeds.get(name, 0) for name in model.states]):
        model.move_to(state)
        energies.append(sum(model[f"{body}.energy"] for body in bodies))
    return 2 * (energies[1] - energies[0])


@pytest.mark.parametrize("row", CRANE)
def test_crane_matches_the_static_table(row):
    pose = {"z_lift0": np.radians(row[0]), "z_tilt0": np.radians(row[1])}
    with probed(built("crane"), pose) as crane:
        assert [crane["lift.s"], crane["tilt.s"]] == rounds_to(row[2:4], 5)
        assert [crane["lift.F"], crane["tilt.F"]] == rounds_to(row[4:6], 1)
        assert np.degrees([crane["bracket1.frame.phi"], crane["bracket2.frame.phi"]]) == rounds_to(row[6:8], 3)
        speeds = {"liftJoint.w": 1}, {"tiltJoint.w": 1}, {"liftJoint.w": 1, "tiltJoint.w": 1}
        lift, tilt, both = (kinetic_energy(crane, CRANE_BODIES, speed) for speed in speeds)
        assert [lift, (both - lift - tilt) / 2, tilt] == rounds_to(row[8:11], 2)
    # The table's modes come from the oil's stiffness alone.
    with probed(built("crane"), pose | {"friction": 0, "g": 0}) as crane:
        first, second = crane.modes()
        assert (first, second) == (rounds_to(row[11], 2), rounds_to(row[12], 1))


def test_crane_starts_with_the_stated_pressures_and_carries_its_payload():
    with probed(built("crane")) as crane:
        pressures = [crane[f"{name}.cylinder.chamberA.p"] / 1e5 for name in ("lift", "tilt")]
        assert pressures == rounds_to([51.985477, 17.146699], 6)
    with probed(built("crane"), {"payload": 100}) as crane:
        assert [crane["lift.F"], crane["tilt.F"]] == rounds_to([38068.3, -6768.4], 1)


@pytest.mark.parametrize("row", FOURBAR)
def test_fourbar_matches_the_static_table(row):
    with probed(built("fourbar"), {"z0": np.radians(row[0])}) as fourbar:
        assert np.degrees([fourbar["coupler.frame.phi"], fourbar["rocker.frame.phi"] + np.pi]) == rounds_to(row[1:3], 3)
        assert fourbar["actuator.s"] == rounds_to(row[3], 5)
        assert fourbar["actuator.F"] == rounds_to(row[5], 1)
        assert fourbar["actuator.cylinder.chamberA.p"] / 1e5 == rounds_to(row[7], 3)
        assert kinetic_energy(fourbar, FOURBAR_BODIES, {"joint.w": 1}) == rounds_to(row[6], 1)
        assert fourbar["actuator.v"] == rounds_to(row[4], 4)


@settings(max_examples=15)
@given(st.floats(0, 1), st.floats(0, 1), st.floats(1, 400))
def test_machines_start_at_rest_in_any_pose_with_any_payload(first, second, payload):
    poses = {
        "crane": {"z_lift0": -24 + 115 * first, "z_tilt0": -1 - 189 * second},
        "fourbar": {"z0": 37 + 40 * first},
        "arm": {"z0": 15 + 35 * first},
    }
    for name, pose in poses.items():
        values = {key: np.radians(degrees) for key, degrees in pose.items()} | {"payload": payload}
        with probed(built(name), values) as machine:
            assert machine.rates(machine.start) / machine.nominals() == pytest.approx(0, abs=1e-5)
            assert all(p > 0 for state, p in zip(machine.states, machine.start, strict=True) if "chamber" in state)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [("crane", {"z_lift0": 2}, "outside the cylinder's stroke"), ("arm", {"payload": 1e4}, "more than the pump")],
)
def test_impossible_start_is_refused(name, values, cause):
    with pytest.raises((InputError, RunError), match=cause):
        cosim.run(built(name), values=values, stop=0.01)


@pytest.mark.parametrize("step", [1e-3, 1e-2])
@pytest.mark.parametrize("mode", ["model-exchange", "co-simulation"])
@pytest.mark.parametrize(
    ("name", "commands", "strokes", "links"),
    [
        ("crane", ["u_lift", "u_tilt"], {"lift": 0.535, "tilt": 0.78}, ["bracket1", "bracket2"]),
        ("fourbar", ["u"], {"actuator": 0.7}, ["coupler", "rocker"]),
    ],
)
def test_machine_hits_both_end_stops_and_keeps_its_assembly(name, commands, strokes, links, mode, step):
    table = Table(np.array([0, 12, 12, 32, 32, 34]), dict.fromkeys(commands, np.array([10.0, 10, -10, -10, 10, 10])))
    record = [f"{actuator}.cylinder.{what}" for actuator in strokes for what in ("x", "chamberA.p", "chamberB.p")]
    angles = [f"{link}.frame.phi" for link in links]
    result = cosim.run(built(name), input=table, stop=34, step=step, record=record + angles, mode=mode)
    for actuator, stroke in strokes.items():
        travel = result[f"{actuator}.cylinder.x"]
        assert -3e-3 < travel.min() < 0
        assert stroke < travel.max() < stroke + 3e-3
        assert travel[-1] > 0.02
        pressures = result.matrix([f"{actuator}.cylinder.chamber{side}.p" for side in "AB"])
        assert 0 <= pressures.min() < pressures.max() < 260e5
    assert np.all(np.sin(result[angles[0]] - result[angles[1]]) > 0)


@pytest.mark.parametrize(
    ("name", "bodies", "axes"),
    [("crane_mechanism", CRANE_BODIES, ["_lift", "_tilt"]), ("fourbar_mechanism", FOURBAR_BODIES, [""])],
)
def test_mechanism_gains_exactly_the_work_of_its_cylinders(name, bodies, axes):
    with probed(built(name)) as mechanism:
        thrusts = {f"F{axis}": 1.2 * mechanism[f"F0{axis}"] for axis in axes}
    record = [*(f"{body}.energy" for body in bodies), *(f"s{axis}" for axis in axes)]
    result = cosim.run(built(name), values=thrusts, stop=0.5, step=0.01, record=record, solver_tolerance=1e-10)
    energy = sum(result[f"{body}.energy"] for body in bodies)
    work = sum(thrusts[f"F{axis}"] * result[f"s{axis}"] for axis in axes)
    assert np.ptp(work) > 10
    assert np.ptp(energy - work) < 1e-5 * np.ptp(work)


def arm_by_lagrange(time, offset):
    """The cylinder's length, from the benchmark's equations in minimal coordinates, with the spool held."""
    area, pump, tank, a, b = 0.0065, 7.6e6, 1e5, 6.53e-10, -1.19e-18
    inlet = 5e-4 * (0.45434559 + offset)
    outlet = 5e-4 - inlet

    def length(angle):
        return np.sqrt(1 - np.sqrt(3) / 2 * np.cos(angle))

    def speed(drop):
        return 0.67 * np.sqrt(2 * max(drop, 0) / 850)

    def bulk(p):
        return (1 + a * p + b * p**2) / (a + 2 * b * p)

    def rates(_, state):
        z1, z2, w1, w2, p1, p2 = state
        s = length(z1)
        lever = np.sqrt(3) / 4 * np.sin(z1) / s
        thrust = (p2 - p1) * area - 1e5 * lever * w1
        mass = [[200 / 3 + 350, 50 * np.cos(z1 - z2)], [50 * np.cos(z1 - z2), 25]]
        torques = [
            thrust * lever - 450 * 9.81 * np.cos(z1) - 50 * np.sin(z1 - z2) * w2**2,
            -50 * 9.81 * np.cos(z2) + 50 * np.sin(z1 - z2) * w1**2,
        ]
        flow1 = area * lever * w1 + inlet * speed(pump - p1) - outlet * speed(p1 - tank)
        flow2 = -area * lever * w1 + outlet * speed(pump - p2) - inlet * speed(p2 - tank)
        pressures = bulk(p1) / (area * (0.721 - s)) * flow1, bulk(p2) / (area * (s - 0.279)) * flow2
        return [w1, w2, *np.linalg.solve(mass, torques), *pressures]

    start = [np.pi / 6, -np.pi / 2, 0, 0, 3170846.2, 4529153.8]
    return length(solve_ivp(rates, (0, time[-1]), start, "LSODA", time, rtol=1e-10, atol=1e-12).y[0])


def test_arm_matches_its_equations_in_minimal_coordinates():
    result = cosim.run(built("arm"), values={"u": -0.01}, stop=2, step=0.01)
    assert np.ptp(result["s"]) > 0.03
    assert result["s"] == pytest.approx(arm_by_lagrange(result.time, -0.01), abs=2e-6)


def split(mechanism, actuators):
    """`actuators` maps the suffix of a mechanism's ports to the actuator's reference model."""
    system = System().add("mechanism", built(mechanism))
    for suffix, name in actuators.items():
        system.add(name, built(name)).connect(f"{name}.F", f"mechanism.F{suffix}")
        for port in ("s", "ds", "F0"):
            system.connect(f"mechanism.{port}{suffix}", f"{name}.{port}")
    return system


@pytest.mark.parametrize(
    ("name", "actuators", "command", "output"),
    [
        ("arm", {"": "arm_actuator"}, -0.01, "s"),
        ("fourbar", {"": "fourbar_actuator"}, 6, "z"),
        ("crane", {"_lift": "crane_lift", "_tilt": "crane_tilt"}, 6, "z_tilt"),
    ],
)
def test_split_machine_converges_to_the_whole(name, actuators, command, output):
    whole = {"payload": 150} | {f"u{suffix}": command for suffix in actuators}
    parts = {"mechanism.payload": 150} | {f"{actuator}.u": command for actuator in actuators.values()}
    exact = cosim.run(built(name), values=whole, stop=0.3, step=0.01, solver_tolerance=1e-10)[output]
    system = split(f"{name}_mechanism", actuators)
    errors = [
        abs(cosim.run(system, values=parts, stop=0.3, step=step, interval=0.01)[f"mechanism.{output}"] - exact).max()
        for step in (1e-4, 2.5e-5)
    ]
    assert errors[1] < errors[0] / 3
    assert errors[1] < 1e-3 * np.ptp(exact)


def test_actuator_can_be_replaced():
    sprung = """
        model Sprung
          model Strut
            extends PySurr.Actuators.ForceLaw;
            parameter Real F0(fixed = false), s0(fixed = false);
          initial equation
            s0 = s;
          equation
            F = F0 + 100*u - 1e6*(s - s0);
          end Strut;
          extends PySurr.Reference.FourBar.Machine(redeclare Strut actuator);
        end Sprung;"""
    with probed(built(sprung)) as fourbar:
        assert fourbar["actuator.F"] == rounds_to(1211.1, 1)
        assert fourbar.modes() == pytest.approx([0.996 * np.sqrt(1e6 / 1212.5) / (2 * np.pi)], rel=0.01)
        fourbar["u"] = 2
        assert fourbar["actuator.F"] == rounds_to(1411.1, 1)
