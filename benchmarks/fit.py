"""Accuracy and time of `pysurr fit` with default settings on linear FMUs, and its memory on a long log.

python benchmarks/fit.py [CASE]... [--seeds 3] [--budget SECONDS]

Every fit samples afresh. The times are wall-clock, so run this on a quiet machine. families.py has the nonlinear cases.
"""

import argparse
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import cosim
import pysurr
from cosim.progress import silent
from pysurr.studies import _hybrid, beam, bicycle
from pysurr.validation.summary import size

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.third_party import gemseo_fmu

STUDIES = {"beam": beam, "bicycle": bicycle}


def hybrid(name, folder, fit, **options):
    STUDIES[name].prepare(folder, silent)
    scenarios = [folder / f"{scenario}.toml" for scenario in STUDIES[name].PAPER.mse]
    result = fit(folder / f"{name}_recipe.toml", validation={"scenarios": scenarios}, **options)
    worst = max(value for each in _hybrid.closed_loop_mse(result).values() for value in each.values())
    figures = {"closed-loop MSE (mm²)": worst, "closed-loop NRMSE (%)": result.scores.closed_loop_nrmse}
    return result, figures | {"times faster": result.scores.speed.factor}


def black_box(build, folder, fit, **options):
    result = fit(build(), **options)
    return result, {"held-out NRMSE (%)": result.scores.nrmse, "times faster": result.scores.speed.factor}


def million_rows(folder, fit):
    """A saturating resonance with 1 % noise. Memory is this process's peak, so run the case on its own."""
    random = np.random.default_rng(0)
    inputs = lfilter([0.1], [1, -0.95], random.normal(size=(1_000_000, 2)), axis=0)
    clean = lfilter([0, 0.01, 0.01], [1, -1.9, 0.92], np.tanh(2 * inputs[:, 0]) + inputs[:, 1])
    columns = {"a": inputs[:, 0], "b": inputs[:, 1], "y": clean + 0.01 * clean.std() * random.normal(size=len(clean))}
    cosim.write_table(cosim.Table(1e-3 * np.arange(len(clean)), columns), folder / "log.parquet")
    result = fit(folder / "log.parquet", outputs=["y"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return result, {"held-out NRMSE (%)": result.scores.nrmse, "peak memory (GB)": peak}


CASES = {
    "beam": partial(hybrid, "beam"),
    "beam-light": partial(hybrid, "beam", values={"beta": 3e-4}),
    "bicycle": partial(hybrid, "bicycle"),
    "beam-open-loop": partial(black_box, partial(pysurr.build, "beam"), inputs={"F": (0, 500), "r": (-200, 200)}),
    "mass-damper": partial(black_box, partial(gemseo_fmu, "Mass_Damper"), inputs={"f": (-2000, 2000)}),
    "million-rows": million_rows,
}


def measure(case, seed, budget):
    with tempfile.TemporaryDirectory() as scratch:
        folder, took = Path(scratch), []

        def fit(source, **options):
            if Path(source).suffix in (".fmu", ".toml"):
                options["sampling"] = {"campaign": folder / "campaign"}
            began = time.perf_counter()
            result = pysurr.fit(source, seed=seed, output=folder / "fast.fmu", budget=budget, **options)
            took.append(time.perf_counter() - began)
            return result

        result, figures = case(folder, fit)
        return size(result.surrogate), figures | {"sampling and fitting (s)": result.seconds, "in all (s)": took[-1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=float)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"No case {min(unknown)}. Choose from {', '.join(CASES)}.")
    print("| Case | Surrogate | Figure | Worst | Median |\n|---|---|---|---|---|")
    for name in arguments.cases or CASES:
        sizes, figures = zip(
            *(measure(CASES[name], seed, arguments.budget) for seed in range(arguments.seeds)), strict=True
        )
        for figure in figures[0]:
            values = [each[figure] for each in figures]
            worst = min(values) if figure == "times faster" else max(values)
            print(
                f"| {name} | {' or '.join(sorted(set(sizes)))} | {figure} | {worst:.3g} | {np.median(values):.3g} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
