import math

import casadi
import numpy as np
import pytest

from cosim import InputError
from pysurr.fitting.hydraulic.expressions import Reader, Unsupported
from pysurr.fitting.hydraulic.flat import FlatModel
from pysurr.fitting.hydraulic.graph import graph_settings
from pysurr.fitting.hydraulic.identities import shortened
from pysurr.surrogates import graph
from pysurr.surrogates.definition import Port, Surrogate, names
from pysurr.surrogates.simulate import simulate
from tests.modelica.support import needs_modelica

VALUES = {"a": 2.0, "b.c[1,2]": -3.0, "$DER.a": 0.5, "'x y'": 7.0}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a ^ 2.0 + 1e-1", -3.9),
        ("a - b.c[1,2] - 1.0", 4),
        ("12.0 / a / 3.0 * a", 4),
        ("(-a) * $DER.a + der(a) + 'x y'", 6.5),
        ("a ^ (-0.5) * a ^ 1.5 * 16.0 ^ 0.25", 4),
        ("if noEvent(a > 3.0 or not a < 1.0 and true) then 1.0 else if a == 2.0 then 2.0 else 3.0", 1),
        ("atan2(b.c[1,2], -a)", math.atan2(-3, -2)),
        ("sin(atan2(b.c[1,2], -a)) + 2.0 * cos(atan2(a, 0.0))", -3 / math.sqrt(13)),
        ("acos($DER.a) + max(a, abs(b.c[1,2]))", math.pi / 3 + 3),
    ],
)
def test_expressions_mean_what_they_do_in_modelica(text, expected):
    assert float(Reader(lambda name: casadi.SX(VALUES[name]))(text)) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["delay(a, 1.0)", "a +* a", "(a", "a a"])
def test_other_expressions_are_refused(text):
    with pytest.raises((Unsupported, KeyError)):
        Reader(lambda name: casadi.SX(VALUES[name]))(text)


def test_identities_hold_far_from_where_they_were_found():
    x = casadi.SX.sym("x", 2)
    a, b = casadi.vertsplit(x)
    column = casadi.vertcat(
        (3 * casadi.cos(a)) ** 2 + 9 * casadi.sin(a) ** 2,
        (a + b) * (a - b) - a * a + b * b,
        a / casadi.sqrt(a * a + b - b * 1.0000001 / 1.0000001),
        casadi.fmax(a, 0) - a,
        (a * 1e20 + b) - (a - 1) * 1e20,
    )
    program = shortened(graph_settings(x, casadi.SX(0, 1), evolve=column)["evolve"], [2, 1], [])
    kinds = [program["nodes"][at][0] for at in program["results"]]
    assert [kind == "constant" for kind in kinds] == [True, True, False, False, False]
    surrogate = Surrogate(
        family="graph",
        arrays={},
        settings={"evolve": program},
        inputs=(),
        outputs=(Port("y"),),
        step=1,
        continuous=True,
    )
    far = graph.evolve(np, surrogate.model(), np.array([[-4.0], [0.5]]), np.zeros((1, 1)), np.zeros((0, 1)))
    assert far[:4, 0] == pytest.approx([9, 0, -1, 4])


def flat(tmp_path, body):
    (file := tmp_path / "M.mo").write_text(f"model M input Real u; {body} end M;")
    return FlatModel(file)


@needs_modelica
def test_model_with_loops_matches_its_closed_form(tmp_path):
    model = flat(
        tmp_path,
        """output Real x(start = 1), y; Real a, b; parameter Real k = 2, idle = 5; parameter Real half = k/2;
        initial equation x^3 + x = 10;
        equation a + (2 + sin(y))*b = -half*x; (2 + cos(y))*a - b = -(2 + cos(y))*half*x; der(x) = a + b; y = u + x;""",
    )
    surrogate = model.surrogate({"k": 6})
    rows = simulate(surrogate, np.ones((501, 1)))
    assert names(surrogate.outputs) == ["x", "y"]
    assert rows == pytest.approx(2 * np.exp(-3e-3 * np.arange(501))[:, None] + [0, 1], rel=1e-9)
    assert {port.name: (port.minimum, port.maximum) for port in surrogate.parameters} == {
        "k": (None, None),
        "idle": (5, 5),
    }


@needs_modelica
@pytest.mark.parametrize(
    ("equations", "cause"),
    [
        ("der(x) = u; when x > 1 then reinit(x, 0); end when; y = x;", "when"),
        ("der(x) = y; y + sin(y) = u + x;", "algebraic loop"),
    ],
)
def test_what_is_not_explicit_is_refused(tmp_path, equations, cause):
    with pytest.raises(InputError, match=f"{cause}.*pysurr build"):
        flat(tmp_path, f"output Real x(start = 0, fixed = true), y; equation {equations}").surrogate()
