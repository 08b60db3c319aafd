import fmpy
import numpy as np
import pytest
from scipy.linalg import expm

import cosim
from cosim import InputError, System, Table
from tests.modelica.support import built, needs_modelica
from tests.models.frames import Frame
from tests.models.probe import probed

pytestmark = needs_modelica

UNDAMPED = {"alpha": 0, "beta": 0}
BEAM_EI = 69e9 * (0.048**4 - 0.045**4) / 12
SHOCK = 130e3
# The paper's Table 3, in mm² and mm⁴, with how many elements in a row have each; the shock, element 17, is left out.
SECTIONS = [
    *[(287, 33507)] * 3, *[(158, 22190)] * 2, *[(221, 92112)] * 3, *[(231, 104925)] * 3, (130, 12287), (221, 92112),
    (210, 75663), *[(210, 36463)] * 2, (172, 35695), (540, 91125), *[(134, 13674)] * 2, *[(174, 7508)] * 6,
]  # fmt: skip


def test_beam_has_the_check_values():
    with probed(built("beam"), {"r": -1000}) as beam:
        beam.settle()
        assert 1 / beam["u"] == pytest.approx(20.8344, abs=5e-5)
    with probed(built("beam"), UNDAMPED) as beam:
        assert len(beam.states) == 40
        assert beam.modes()[:3] == pytest.approx([53.532, 335.49, 939.59], rel=1.5e-5)


def test_beam_follows_its_physical_parameters():
    values = {"F": 100, "length": 1.7, "E": 210e9, "outerWidth": 0.06, "innerWidth": 0.05, "rho": 7800} | UNDAMPED
    rigidity, mass_per_length = 210e9 * (0.06**4 - 0.05**4) / 12, 7800 * (0.06**2 - 0.05**2)
    with probed(built("beam"), values) as beam:
        first = 1.87510407**2 / (2 * np.pi * 1.7**2) * np.sqrt(rigidity / mass_per_length)
        assert beam.modes()[0] == pytest.approx(first, rel=2e-6)
        beam.settle()
        assert beam["u"] == pytest.approx(5 * 100 * 1.7**3 / (48 * rigidity), rel=1e-8)


def test_beam_is_damped_as_rayleigh_says():
    with probed(built("beam"), {"alpha": 3, "beta": 1e-5}) as beam:
        lowest = min(np.linalg.eigvals(beam.jacobian()), key=abs)
    assert -2 * lowest.real == pytest.approx(3 + 1e-5 * (2 * np.pi * 53.532) ** 2, rel=1e-4)


def test_element_count_changes_when_building_and_not_when_running():
    with probed(built("beam", elements=4), {"F": 100}) as beam:
        assert len(beam.states) == 16
        beam.settle()
        assert beam["u"] == pytest.approx(5 * 100 / (48 * BEAM_EI))
    with pytest.raises(InputError, match="elements"):
        cosim.run(built("beam"), values={"elements": 4}, stop=1e-3)


@pytest.mark.parametrize("count", [3, 0])
def test_impossible_element_count_is_refused(count):
    with pytest.raises(InputError, match="even number"):
        built("beam", elements=count)


@pytest.mark.parametrize(
    ("name", "feeds_through"), [("beam", False), ("bicycle", False), ("spring", True), ("shock", True)]
)
def test_feed_through_is_declared(name, feeds_through):
    (output,) = cosim.describe(built(name)).with_causality("output")
    assert output.depends_on == (frozenset({"u"}) if feeds_through else frozenset())


@pytest.mark.parametrize(
    ("name", "values", "law"),
    [
        ("spring", {}, lambda mm: 150 * mm - 50 * mm**3),
        ("spring", {"k1": 50e3, "k3": 1000e9}, lambda mm: 50 * mm + 1000 * mm**3),
        ("shock", {}, lambda mm: 100 * mm + mm**3),
        ("shock", {"k1": 150e3, "k3": -0.2e9}, lambda mm: 150 * mm - 0.2 * mm**3),
    ],
)
def test_specimens_follow_the_papers_laws(name, values, law):
    with probed(built(name), values) as specimen:
        for millimetres in (-7, -0.4, 0.9):
            specimen["u"] = millimetres / 1000
            assert specimen["r"] == pytest.approx(law(millimetres))


@pytest.fixture(scope="module")
def bicycle():
    """The same geometry, assembled independently, with a linear shock; and the shock's elongation as a vector."""
    starts = {variable.name: variable for variable in fmpy.read_model_description(built("bicycle")).modelVariables}
    with probed(built("bicycle")) as model:
        nodes = np.array([[model[f"frame.position[{i},{axis}]"] for axis in (1, 2)] for i in range(1, 26)])
        references = [starts[f"frame.element[{e}].{end}"].valueReference for e in range(1, 27) for end in "ab"]
        ends = np.reshape(model.instance.getInteger(references), (26, 2))
    members = [(*pair, area * 1e-6, inertia * 1e-12) for pair, (area, inertia) in zip(ends, SECTIONS, strict=True)]
    frame = Frame(nodes, members, hinged=17, held=[1, 66, 67], modulus=200e9, density=7800)
    axis = (nodes[19] - nodes[9]) / np.hypot(*(nodes[19] - nodes[9]))
    elongation = frame.along(20, axis) - frame.along(10, axis)
    frame.K += SHOCK * np.outer(elongation, elongation)
    return frame, elongation


def test_bicycle_matches_an_independent_frame(bicycle):
    frame, elongation = bicycle
    deflection = frame.deflection(frame.along(13, [0, -800]) + frame.along(6, [0, -320]))
    with probed(built("bicycle"), {"k1": SHOCK, "F": 800} | UNDAMPED) as model:
        assert len(model.states) == 2 * 73 == 2 * len(frame.free)
        assert model.modes()[:6] == pytest.approx(frame.modes()[:6], rel=1e-6)
        model.settle()
        assert model["u"] == pytest.approx(elongation @ deflection, rel=1e-6)
        assert model["u"] < 0
    with probed(built("bicycle4"), {"k1": SHOCK, "F": 800, "rAy": 50, "rBx": -70}) as model:
        model.settle()
        deflection += frame.deflection(frame.along(10, [0, -50]) + frame.along(20, [70, 0]))
        found = [model[name] for name in ("uAx", "uAy", "uBx", "uBy")]
        assert found == pytest.approx(deflection[[27, 28, 57, 58]], rel=1e-6)


def test_undamped_bicycle_conserves_energy(bicycle):
    """Along every motion that the FMU's derivatives give, the independent M and K see no power."""
    frame, _ = bicycle
    free = np.ix_(frame.free, frame.free)
    random = np.random.default_rng(1)
    with probed(built("bicycle"), {"k1": SHOCK} | UNDAMPED) as model:
        rows = {kind: [model.states.index(f"frame.{kind}[{i}]") for i in range(1, 74)] for kind in "qv"}
        for state in random.normal(size=(10, 146)):
            rates = model.rates(state)
            potential = state[rows["q"]] @ frame.K[free] @ rates[rows["q"]]
            kinetic = state[rows["v"]] @ frame.M[free] @ rates[rows["v"]]
            assert kinetic == pytest.approx(-potential, rel=1e-8)


def test_undamped_beam_rings_on_as_the_exact_solution_does():
    fmu = built("beam", elements=4)
    with probed(fmu, UNDAMPED | {"F": 100}) as beam:
        jacobian, forcing, tip = beam.jacobian(), beam.rates(beam.start), beam.states.index("beam.q[7]")
    result = cosim.run(fmu, values=UNDAMPED | {"F": 100}, stop=0.2, step=0.01)
    rest = -np.linalg.solve(jacobian, forcing)
    exact = [(rest - expm(jacobian * time) @ rest)[tip] for time in result.time]
    assert result["u"] == pytest.approx(exact, abs=1e-3 * rest[tip])


def test_both_bicycle_interfaces_give_the_papers_travel_with_their_shocks():
    time = np.linspace(0, 0.25, 251)
    load = Table(time, {"frame.F": 400 * (1 - np.cos(6 * np.pi * time))})
    one = System().add("frame", built("bicycle")).add("shock", built("shock")).feed(load)
    one.connect("frame.u", "shock.u").connect("shock.r", "frame.r")
    four = System().add("frame", built("bicycle4")).add("shock", built("shock4")).feed(load)
    for axis in ("Ax", "Ay", "Bx", "By"):
        four.connect(f"frame.u{axis}", f"shock.u{axis}").connect(f"shock.r{axis}", f"frame.r{axis}")
    along, apart = (cosim.run(system, stop=0.25, step=1e-3) for system in (one, four))
    assert 5e-3 < -along["frame.u"].min() < 12e-3
    assert np.hypot(apart["shock.rBx"], apart["shock.rBy"]) == pytest.approx(abs(along["shock.r"]), abs=0.1)


def test_rods_make_a_truss():
    truss = """
        model Truss
          import PySurr.Structures.*;
          input Real P;
          output Real sag = truss.node[1].u[2];
          Structure truss(position = [0, 0; 3, 4; 6, 0], support = [1, 1, 1, 0; 3, 1, 1, 0], attached = {2},
            redeclare Element element[2](each kind = Kind.Rod, a = {1, 2}, b = {2, 3},
              each A = 1e-4, each E = 2e11, each rho = 8000));
          Load load(f = {0, -P});
        equation
          connect(load.node, truss.node[1]);
        end Truss;"""
    stiffness, mass = 2 * 2e11 * 1e-4 / 5 * np.array([0.6, 0.8]) ** 2, 2 * 8000 * 1e-4 * 5 / 3
    with probed(built(truss), {"P": 1000}) as model:
        assert model.modes() == pytest.approx(np.sqrt(stiffness / mass) / (2 * np.pi))
        model.settle()
        assert model["sag"] == pytest.approx(-1000 / stiffness[1])
