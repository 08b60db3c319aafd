"""The hydraulic laws in the four-bar and the crane: errors and fitting times, worst of five seeds, and speed.

    python benchmarks/hydraulics.py [DATA] [--seeds N]

DATA is a folder with NAME_input.csv and NAME_reference.csv for each machine: manoeuvres that were solved elsewhere.
Without it, the demos' own manoeuvres take their place. Every error is that of an exported FMU at a step of 1 ms.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from cosim import read_table
from cosim.progress import silent
from pysurr import export
from pysurr.fitting.hydraulic.actuator import fit_law
from pysurr.fitting.recipe import recipe_from
from pysurr.studies import _hydraulics, _machines, crane, fourbar
from pysurr.validation.summary import aligned, number

RANDOM_MANOEUVRES = 3


def cases(study, original, data, seed):
    """Each with its label, manoeuvre, reference and payload."""
    given = read_table(data / f"{study.name}_input.csv") if data else study.manoeuvre
    truth = read_table(data / f"{study.name}_reference.csv") if data else _machines.respond(original, given)
    yield "given manoeuvre", given, truth, 0.0
    random = np.random.default_rng(seed)
    for _ in range(RANDOM_MANOEUVRES):
        manoeuvre = _machines.random_manoeuvre(study, original, random)
        yield "random manoeuvres", manoeuvre, _machines.respond(original, manoeuvre), 0.0
    yield "given, 200 kg payload", given, _machines.respond(original, given, _machines.PAYLOAD), _machines.PAYLOAD


def measure(study, folder, data, seeds):
    _hydraulics.prepare(study, folder, silent)
    original, worst = folder / f"{study.name}.fmu", defaultdict(lambda: defaultdict(float))
    native = {_hydraulics.FULL: _hydraulics.full_model_natively(study, folder / "full.fmu", silent)}
    for seed in range(seeds):
        tests = list(cases(study, original, data, seed))
        for law, label in _hydraulics.LABELS.items():
            recipes = {axis.component: folder / f"{axis.model}_recipe.toml" for axis in study.axes}
            fits = {part: fit_law(recipe_from(recipe, family=law, seed=seed)) for part, recipe in recipes.items()}
            machine = _hydraulics.machine_with(study, {part: each.surrogate for part, each in fits.items()})
            native[label] = fmu = export(machine.surrogate, folder / f"{law}{seed}.fmu", platforms=["host"])
            for case, manoeuvre, truth, payload in tests:
                scores = _machines.scores(study, manoeuvre, truth, fmu, payload)
                figures = {
                    "angle": max(scores[name] for name in study.angles),
                    "rate": max(scores[name] for name in study.rates),
                    "drift": scores["drift"],
                    "fit": max(each.seconds for each in fits.values()),
                }
                for key, value in figures.items():
                    worst[label, case][key] = max(worst[label, case][key], value)
    rows = [[study.name, "", "Angle NRMSE", "Rate NRMSE", "Drift in a hold", "Fitting one actuator"]]
    rows += [[*key, *map(number, figures.values(), ("%", "%", "°", "s"))] for key, figures in worst.items()]
    speeds = _hydraulics.speeds(study, original, native)
    print(aligned(rows), aligned(speeds.rows), speeds.shares, sep="\n\n", end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for study in (crane.STUDY, fourbar.STUDY):
        with tempfile.TemporaryDirectory() as folder:
            measure(study, Path(folder), arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
