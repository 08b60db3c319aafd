"""The commands that make and check FMUs."""

import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import pysurr
from pysurr import conda
from pysurr.modelica import omc
from pysurr.surrogates.definition import Port, Surrogate
from timed.inputs import chain_fmu, chain_model
from timed.measuring import Job, Peer, program

_PYTHON_MODEL = """from pythonfmu import Fmi2Causality, Fmi2Slave, Real

class Plant(Fmi2Slave):
    def __init__(self, **options):
        super().__init__(**options)
        self.y = 0.0
        self.register_variable(Real("y", causality=Fmi2Causality.output))

    def do_step(self, time, step):
        return True
"""


def build():
    """A chain of masses with a new constant each time, beside the same OpenModelica building with its own tools."""
    whole = {"program": conda.environment("Whole", [omc.PACKAGE]) / "bin" / "omc", "version": omc.find().version}
    for masses in (10, 100):
        model, options = chain_model(masses), {"output": "chain.fmu"}
        peers = [Peer("omc", "omc", {"model": model, **whole}, patience=60)]
        yield Job(
            f"Edited, {masses} masses",
            "build",
            [model],
            options,
            peers,
            lambda n=masses: chain_model(n, push=random.random()),
        )
        yield Job(f"Unchanged, {masses} masses", "build", [model], options)


def first_use():
    """With an empty cache. The build also downloads OpenModelica and compiles its run-time library."""
    for label, function, source, output in (
        ("`build`", "build", chain_model(10), "chain.fmu"),
        ("`run`", "run", chain_fmu(10), "out.csv"),
        ("`export`", "export", _new_surrogate(4), "out.fmu"),
    ):
        yield Job(label, function, [source], {"output": output}, cold=True)


def _new_surrogate(states):
    normal = np.random.default_rng().normal
    arrays = {"A": normal(size=(states, states)) - 2 * states * np.eye(states), "B": normal(size=(states, 1))}
    arrays |= {"C": normal(size=(1, states)), "D": 0, "d": 0, "c": np.zeros(states), "x0": np.zeros(states)}
    model = Surrogate(
        family="linear", arrays=arrays, inputs=[Port("u")], outputs=[Port("y")], step=1e-3, continuous=True
    )
    return pysurr.export(model, "fast.fmu", platforms=["none"])


def export():
    """A linear surrogate with new coefficients each time. pythonfmu packs an empty class that is written by hand."""
    Path("plant.py").write_text(_PYTHON_MODEL)
    pythonfmu = Peer("pythonfmu", command=[program("pythonfmu"), "build", "-f", "plant.py"])
    formats = {
        "For this machine": ({"platforms": ["host"]}, []),
        "For all platforms": ({}, []),
        "As pythonfmu": ({"format": "pythonfmu"}, [pythonfmu]),
        "As Modelica": ({"format": "modelica", "output": "Fast.mo"}, []),
    }
    for label, (options, peers) in formats.items():
        for states in (4, 40):
            renew = partial(_new_surrogate, states)
            yield Job(
                f"{label}, {states} states", "export", ["fast.fmu"], {"output": "out.fmu"} | options, peers, renew
            )
    yield Job("Unchanged, 40 states", "export", ["fast.fmu"], {"output": "out.fmu"})


def check():
    """All probes, which run the FMU in three importers. `fmpy validate` only reads the XML, so it does far less."""
    for label, fmu in {"Surrogate, 4 states": _new_surrogate(4), "Chain, 10 masses": chain_fmu(10)}.items():
        fmpy = Peer("FMPy", "fmpy_validate", {"fmu": fmu}, command=[program("fmpy"), "validate", fmu])
        yield Job(label, "check", [fmu], peers=[fmpy])


def compose():
    """The crane with a law in each actuator, built anew each time."""
    from tests.surrogates.cases.hydraulic import law

    def renew():
        plain = law("hydraulic")
        ends = np.array([0.3, 1.8 + random.random()])
        pysurr.export(replace(plain, arrays=plain.arrays | {"ends": ends}), "law.fmu", platforms=["none"])

    laws = {"lift": "law.fmu", "tilt": "law.fmu"}
    yield Job("Crane", "compose", ["crane"], {"laws": laws, "output": "crane.fmu"}, renew=renew)


CASES = build, export, check, compose, first_use
