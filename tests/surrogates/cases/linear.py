from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from cosim.fmu.description import Unit
from pysurr.surrogates.definition import Port, Surrogate

NEWTON = Unit("N", (1, 1, -2, 0, 0, 0, 0, 0))
MILLIMETRE = Unit("mm", (0, 1, 0, 0, 0, 0, 0, 0), 1e-3)


def oscillator():
    """A lightly damped mode and a pole a million times faster than the step, with offsets and a start transient."""
    return Surrogate(
        family="linear",
        name="oscillator",
        arrays={
            "A": block_diag([[0, 1], [-900, -0.06]], -1e9),
            "B": [[0, 0, 0], [900, -450, 90], [1e9, 0, 0]],
            "c": [0, 20, 0],
            "C": [[1, 0, 0.1], [0, 1, 0]],
            "D": [[0, 0, 0], [0, 2, 0]],
            "d": [0.5, 0],
            "x0": [0.3, 0, 0],
            "S": [[0, 0.2, 0.1], [0, 0, 0], [0, 0, 0]],
        },
        inputs=(Port("F", NEWTON, "Load", minimum=-250, maximum=250), Port("r", NEWTON, "Restoring force", 0.25)),
        outputs=(Port("u", MILLIMETRE, "Tip displacement"), Port("v")),
        parameters=(Port("preload", NEWTON, start=0.5),),
        envelope={"F": (-1, 1), "r": (-1, 1), "u": (-50, 50), "preload": (0, 1)},
        step=1e-3,
        continuous=True,
    )


def lag():
    """y' = 4 (u - y), from y = 1."""
    arrays = {"A": -4, "B": 4, "c": 0, "C": 1, "D": 0, "d": 0, "x0": 1}
    return Surrogate(
        family="linear",
        name="lag",
        arrays=arrays,
        inputs=(Port("u"),),
        outputs=(Port("y"),),
        step=0.01,
        continuous=True,
    )


def gain():
    """y = 2 u + 1, with no state."""
    shapes = {"A": (0, 0), "B": (0, 1), "c": (0, 1), "C": (1, 0), "x0": (0, 1)}
    arrays = {name: np.zeros(shape) for name, shape in shapes.items()} | {"D": 2, "d": 1}
    return Surrogate(
        family="linear",
        name="gain",
        arrays=arrays,
        inputs=(Port("u"),),
        outputs=(Port("y"),),
        step=0.01,
        continuous=True,
    )


def sampled():
    arrays = {"A": [[0.9, 0.2], [-0.2, 0.9]], "B": [1, 0], "c": [0, 0.1], "C": [[1, 1]], "D": 0.5, "d": 0, "x0": [1, 0]}
    return Surrogate(
        family="linear", arrays=arrays, inputs=(Port("u"),), outputs=(Port("y"),), step=1 / 60, continuous=False
    )


def modal(modes):
    """Lightly damped modes, mixed so that every matrix is full."""
    random = np.random.default_rng(modes)
    blocks = [[[-0.01 * omega, omega], [-omega, -0.01 * omega]] for omega in np.geomspace(10, 1e4, modes)]
    mixing = np.linalg.qr(random.normal(size=(2 * modes, 2 * modes)))[0]
    arrays = {"A": mixing @ block_diag(*blocks) @ mixing.T, "c": np.zeros(2 * modes), "x0": np.zeros(2 * modes)}
    arrays |= {"B": random.normal(size=(2 * modes, 2)), "C": random.normal(size=(1, 2 * modes)), "D": [[0, 0]], "d": 0}
    return replace(lag(), name="modal", arrays=arrays, inputs=(Port("F"), Port("r")), step=1e-4)


def cases():
    return {"oscillator": oscillator(), "gain": gain(), "sampled": sampled()}
