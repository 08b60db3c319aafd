import ast
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cosim.errors import InputError
from pysurr.surrogates.backends import torch_backend
from pysurr.surrogates.definition import Port, family, family_names, starts
from pysurr.surrogates.simulate import simulate, trajectory
from pysurr.surrogates.symbolic import trace
from tests.surrogates.cases.linear import lag, oscillator
from tests.surrogates.cases.narx import network
from tests.surrogates.examples import CASE_FILES, EXAMPLES, assert_agree, excitation, valve


def test_every_family_has_examples():
    assert sorted(family_names()) == CASE_FILES


@pytest.mark.parametrize("name", family_names())
def test_a_family_imports_nothing_that_a_pythonfmu_host_might_lack(name):
    nodes = list(ast.walk(ast.parse(Path(family(name).__file__).read_text(encoding="utf-8"))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module or "." for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {module.split(".")[0] for module in imported} <= set(sys.stdlib_module_names)


@pytest.mark.parametrize("name", EXAMPLES)
def test_numpy_torch_and_casadi_give_the_same_numbers_on_a_batch(name):
    import casadi
    import torch

    surrogate = EXAMPLES[name]
    u = excitation(surrogate, 7).T
    x = trajectory(surrogate, u.T)[0].T.copy()
    p = np.tile(starts(surrogate.parameters), 7)
    tensors = surrogate.model(**{key: torch.tensor(array) for key, array in surrogate.arrays.items()})
    traced = trace(surrogate)
    for part in ("evolve", "outputs"):
        equation = getattr(surrogate.equations, part)
        expected = equation(np, surrogate.model(), x, u, p)
        on_torch = equation(torch_backend(), tensors, *map(torch.tensor, (x, u, p))).numpy()
        symbolic = casadi.Function("f", [traced.x, traced.v], [getattr(traced, part)])
        on_casadi = np.hstack([symbolic(x[:, at], np.r_[u[:, at], p[:, at]]).full() for at in range(7)])
        np.testing.assert_allclose(on_torch, expected, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(on_casadi, expected, rtol=1e-9, atol=1e-12)


def test_a_stiff_and_lightly_damped_surrogate_follows_its_closed_form():
    time = 1e-3 * np.arange(20_000)
    force, reaction, preload = 0.7, -0.2, 0.9
    rest, start = force - reaction / 2 + preload / 10 + 20 / 900, 0.3 + 0.2 * reaction + 0.1 * preload
    omega = np.sqrt(900 - 0.03**2)
    swing = (start - rest) * np.exp(-0.03 * time) * (np.cos(omega * time) + 0.03 / omega * np.sin(omega * time))
    actual = simulate(oscillator(), np.tile([force, reaction], (len(time), 1)), values={"preload": preload})
    assert_agree(actual[:, 0], rest + swing + 0.1 * force * (time > 0) + 0.5, 1e-11)


def test_narx_is_the_hybrid_simulation_recursion():
    surrogate = network()
    m, inputs = surrogate.model(), excitation(surrogate, 30)
    *past, last_reaction = m.x0.ravel()
    expected = []
    for load, reaction in inputs:
        expected.append((m.W2 @ np.tanh(m.W1 @ [*past, load, last_reaction] + m.b1.ravel()) + m.b2).item())
        past, last_reaction = [expected[-1], *past[:2]], reaction
    assert_agree(simulate(surrogate, inputs)[:, 0], np.array(expected), 1e-13)


def test_a_nonlinear_derivative_is_integrated_to_fourth_order():
    def end(steps):
        return simulate(replace(valve(), step=0.1 / steps), np.full(steps + 1, 0.5))[-1, 0]

    assert np.log2((end(80) - end(160)) / (end(160) - end(320))) == pytest.approx(4, abs=0.3)


def test_only_a_derivative_with_constant_coefficients_counts_as_affine():
    assert trace(lag()).affine.tolist() == [[-4, 4, 0]]
    assert trace(valve()).affine is None
    assert trace(replace(lag(), continuous=False)).affine is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"family": "linaer"}, "Did you mean 'linear'"),
        ({"family": "definition"}, "Unknown surrogate family"),
        ({"family": "os.path"}, "Unknown surrogate family"),
        ({"step": 0}, "positive"),
        ({"outputs": ()}, "at least one output"),
        ({"outputs": (Port("u"),)}, "used twice"),
        ({"inputs": (Port("u", start=np.nan),)}, "finite"),
        ({"envelope": {"w": (0, 1)}}, "Unknown port 'w'"),
        ({"envelope": {"u": (1, 0)}}, "trained range"),
        ({"arrays": lag().arrays | {"A": np.inf}}, "'A'"),
        ({"arrays": lag().arrays | {"C": [1, 2]}}, "do not fit"),
        ({"arrays": {"A": 1}}, "do not fit"),
    ],
)
def test_an_unsound_definition_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        trace(replace(lag(), **change))
