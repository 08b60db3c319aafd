"""A cantilever against a nonlinear spring: the first study of the hybrid-simulation paper."""

from pathlib import Path

import numpy as np

from cosim import Table, write_table
from cosim.progress import Progress
from pysurr.studies import _hybrid
from pysurr.studies._folder import examples, lay_out
from pysurr.studies.demo import Outcome

PAPER = _hybrid.Paper(
    mse={
        "beam_softening": {"u": 1.75e-4},
        "beam_softening_swept": {"u": 2.93e-5},
        "beam_hardening": {"u": 2.72e-4},
        "beam_hardening_swept": {"u": 2.13e-5},
    },
    captions={
        "beam_softening": "Softening spring, 20 Hz load",
        "beam_softening_swept": "Softening spring, swept load",
        "beam_hardening": "Hardening spring, 20 Hz load",
        "beam_hardening_swept": "Hardening spring, swept load",
    },
    size="8 neurons",
    training="2.5 h",
    speed_up=2,
)
_TEXT = (
    "An aluminium cantilever of ten beam elements is loaded at mid-span and held at its tip by a nonlinear spring, "
    "which stands for the specimen of a hybrid test, as in “Application of Artificial Neural Networks in Hybrid "
    "Simulation”. Each surrogate learns from runs against linear springs only, and then takes the beam's place "
    "against two cubic ones. The paper's method is run here too; its search picks a network by these very cases. The "
    "two loads follow the paper's formula, but their amplitudes and frequencies are this project's own, and the "
    "published times are from another computer."
)
_SWEPT = '[signals]\nbeam.F = { type = "column", file = "beam_swept.csv", column = "F" }\n'


def prepare(folder: Path, progress: Progress) -> None:
    """The FMUs, the recipe, and a scenario for each spring under each load."""
    files = examples("beam")
    for spring in ("softening", "hardening"):
        files[f"beam_{spring}_swept.toml"] = files[f"beam_{spring}.toml"].partition("[signals]")[0] + _SWEPT
    lay_out(files, folder)
    _hybrid.build_models(["beam", "spring"], folder, progress)
    time = np.linspace(0, 0.5, 5001)
    amplitude = 70 + 30 * np.sin(2 * np.pi * 3 * time)
    write_table(Table(time, {"F": amplitude * (1 - np.cos(2 * np.pi * 100 * time**2))}), folder / "beam_swept.csv")


def study(folder: Path, seed: int, progress: Progress) -> Outcome:
    prepare(folder, progress)
    fits = _hybrid.both_methods("beam", PAPER, folder, seed, 300, progress)
    return _hybrid.conclude("beam", "Hybrid simulation of a beam on a nonlinear spring", _TEXT, PAPER, *fits, progress)
