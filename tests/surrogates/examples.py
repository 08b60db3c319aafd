"""Example surrogates of every family, found by file name, and a few with unusual equations or ports."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from cosim.fmu.description import Unit
from pysurr.surrogates.definition import Port, Surrogate, names
from pysurr.surrogates.simulate import simulate
from tests.surrogates.cases.linear import lag

CASE_FILES = sorted(path.stem for path in Path(__file__).with_name("cases").glob("[!_]*.py"))
EXAMPLES = {
    f"{family}-{name}": surrogate
    for family in CASE_FILES
    for name, surrogate in import_module(f"tests.surrogates.cases.{family}").cases().items()
}


def valve():
    """A continuous nonlinear surrogate, of a family that exists only in the tests."""
    sys.modules.setdefault("pysurr.surrogates.valve", import_module("tests.surrogates.valve"))
    return Surrogate(
        family="valve",
        name="valve",
        arrays={"gain": [3.0, 0.5], "x0": [0.2, 0]},
        inputs=(Port("opening", start=0.1),),
        outputs=(Port("position"), Port("force")),
        parameters=(Port("load", start=0.3, tunable=True),),
        envelope={"opening": (-1, 1), "position": (-5, 5)},
        step=0.002,
        continuous=True,
    )


def awkward():
    """Names and texts that mean something in C, XML, Modelica or a format string, on ports of every type."""
    text = 'He said "x < y" & left\\ */ ??/ %s\n\x07°'
    arrays = lag().arrays | {"B": [[4, 1, 2, 8]], "C": [1, 10, 1], "D": np.zeros((3, 4)), "d": [0, 0, -1]}
    return replace(
        lag(),
        name="9 lives */ ünï",
        description=text,
        arrays=arrays,
        inputs=(
            Port(
                "a.b[1, 2] %n #r1# \"é\" */ 'q' \\", Unit("°C", (0, 0, 0, 0, 1, 0, 0, 0), 1, 273.15), text, 1.5, -5, 5
            ),
            Port("time", type="Int32", start=2, minimum=0, maximum=9),
            Port("surrogate.state[1]", type="Boolean", start=1),
        ),
        parameters=(Port("end", Unit("ticks"), relative=True, nominal=3.0),),
        outputs=(Port("der(x)"), Port("count", type="Int32"), Port("surrogate_state", type="Boolean")),
        envelope={"time": (0, 5)},
    )


def excitation(surrogate, rows, hold=1, seed=0):
    """Random inputs, each held for `hold` rows, inside the envelope if there is one."""
    ranges = [surrogate.envelope.get(name, (-1, 1)) for name in names(surrogate.inputs)]
    low, high = np.array(ranges, dtype=float).reshape(-1, 2).T
    levels = np.random.default_rng(seed).uniform(low, high, size=(-(-rows // hold), len(low)))
    return np.repeat(levels, hold, axis=0)[:rows]


def solved(surrogate, inputs):
    """What a good solver should find: for a continuous surrogate, its answer on a much finer grid."""
    parts = 32 if surrogate.continuous else 1
    return simulate(replace(surrogate, step=surrogate.step / parts), np.repeat(inputs, parts, axis=0))[::parts]


def assert_agree(actual, expected, tolerance=1e-9):
    """Within `tolerance` of each output's range."""
    assert np.shape(actual) == np.shape(expected)
    scale = np.where(np.ptp(expected, axis=0) > 0, np.ptp(expected, axis=0), 1)
    np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance, equal_nan=False)


EXAMPLES["valve"] = valve()
