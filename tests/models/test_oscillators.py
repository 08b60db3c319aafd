import numpy as np
import pytest
from scipy.integrate import solve_ivp

import cosim
from cosim import System, Table
from tests.modelica.support import built, needs_modelica
from tests.models.probe import probed

pytestmark = needs_modelica

WHOLE = {"me": 0, "ke": 0}


def test_duffing_follows_its_equation():
    values = {"delta": 0.3, "alpha": 0.6, "beta": 1.2, "gain": 2, "x0": 0.2, "v0": 0.7, "f": 1.5}
    result = cosim.run(built("duffing"), values=values, stop=20, step=0.1)

    def acceleration(x, v):
        return 3 - 0.3 * v - 0.6 * x - 1.2 * x**3

    x, v = solve_ivp(
        lambda _, y: [y[1], acceleration(*y)], (0, 20), [0.2, 0.7], t_eval=result.time, rtol=1e-11, atol=1e-12
    ).y
    assert result.matrix(["x", "v", "a"]) == pytest.approx(np.transpose([x, v, acceleration(x, v)]), abs=2e-5)


@pytest.mark.parametrize(
    ("m", "zeta", "modes"), [(1000, 0.05, [3.612, 15.997, 38.086]), (1300, 0.03, [3.168, 14.030, 33.404])]
)
def test_whole_three_storey_frame_has_the_benchmarks_modes(m, zeta, modes):
    with probed(built("storeys"), WHOLE | {"m": m, "zeta": zeta}) as frame:
        roots = np.linalg.eigvals(frame.jacobian())
    assert np.sort(abs(roots))[::2] / (2 * np.pi) == pytest.approx(modes, abs=5e-4)
    assert -roots.real / abs(roots) == pytest.approx([zeta] * 6)


def test_frame_and_specimen_add_up_to_the_whole_frame():
    time = np.linspace(0, 1, 1001)
    ground = np.sin(20 * time)
    whole = cosim.run(built("storeys"), input=Table(time, {"ag": ground}), values=WHOLE, step=1e-4)
    hybrid = System().add("frame", built("storeys")).add("specimen", built("storeys_specimen"))
    for motion in "xva":
        hybrid.connect(f"frame.{motion}1", f"specimen.{motion}")
    hybrid.connect("specimen.r", "frame.r").feed(Table(time, {"frame.ag": ground}))
    parts = cosim.run(hybrid, step=1e-4, stop=1)
    assert parts["frame.x3"] == pytest.approx(whole["x3"], abs=0.01 * whole["x3"].max())
    x, v, a = parts.matrix(["frame.x1", "frame.v1", "frame.a1"]).T
    assert parts["specimen.r"] == pytest.approx(29.13 * a + 114.22 * v + 1.19e6 * x, abs=0.01)


def test_servo_has_the_benchmarks_transfer_function():
    with probed(built("storeys_servo"), {"u": 1}) as servo:
        jacobian, forcing = servo.jacobian(), servo.rates(servo.start)
        position = servo.states.index("mass.s")
    denominator = [29.13, 1.25906e4, 8.42178e6, 2.32849e9, 5.43547e11, 2.16756e13]
    assert 29.13 * np.poly(jacobian) == pytest.approx(denominator, rel=2e-5)
    response = np.linalg.solve(2j * np.pi * 3.6 * np.eye(5) - jacobian, forcing)[position]
    assert abs(response) == pytest.approx(0.916, abs=5e-4)
    assert -np.angle(response) / (2 * np.pi * 3.6) == pytest.approx(23.74e-3, abs=5e-6)
