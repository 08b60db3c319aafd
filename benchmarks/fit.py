"""Accuracy and time of `pysurr fit` with its default settings, as the worst of several seeds.

    python benchmarks/fit.py [CASE ...] [--seeds 3] [--data FOLDER] [--budget SECONDS]

The measured cases need FOLDER to hold the Silverbox and cascaded-tanks logs. Every fit samples afresh. The times are
wall-clock, so run this on a quiet machine; all cases with three seeds take about two hours.
"""

import argparse
import resource
import shutil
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
from pysurr.bundled_files import bundled
from pysurr.fitting.start import estimate_start
from pysurr.studies import _hybrid, beam, bicycle
from pysurr.validation.speed import seconds_per_step
from pysurr.validation.summary import size

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.third_party import gemseo_fmu

PLANTS = {
    "Oven": {"voltage": (0, 230), "fan": (0, 1)},
    "Friction": {"force": (-20, 20)},
    "Saturation": {"command": (-1, 1)},
    "Hysteresis": {"force": (-150, 150)},
    "Cylinder": {"command": (-10, 10)},
    "Reactor": {"coolant": (285, 305)},
}
STUDIES = {"beam": beam, "bicycle": bicycle}


def study_fit(name, folder, fit, **options):
    STUDIES[name].prepare(folder, silent)
    scenarios = [folder / f"{scenario}.toml" for scenario in STUDIES[name].PAPER.mse]
    return fit(folder / f"{name}_recipe.toml", validation={"scenarios": scenarios}, **options)


def hybrid(name, folder, fit, **options):
    result = study_fit(name, folder, fit, **options)
    worst = max(value for each in _hybrid.closed_loop_mse(result).values() for value in each.values())
    figures = {"closed-loop MSE (mm²)": worst, "closed-loop NRMSE (%)": result.scores.closed_loop_nrmse}
    return result, figures | {"times faster": result.scores.speed.factor}


def papers_method(name, budget, folder, fit):
    paper = STUDIES[name].PAPER
    tolerance = _hybrid.paper_tolerance(paper, study_fit(name, folder, fit))
    result = study_fit(name, folder, fit, family="narx", tolerance=tolerance, budget=budget, runs=_hybrid.NARX_RUNS)
    measured = _hybrid.closed_loop_mse(result)
    ratio = max(measured[case][output] / value for case, each in paper.mse.items() for output, value in each.items())
    return result, {"closed-loop MSE over the paper's": ratio}


def black_box(build, folder, fit, **options):
    result = fit(build(), **options)
    return result, {"held-out NRMSE (%)": result.scores.nrmse, "times faster": result.scores.speed.factor}


def crane(folder, fit):
    """The speed is taken at a communication step of 1 ms, whatever the surrogate's own."""
    recipe = shutil.copy(bundled("examples") / "crane" / "crane_blackbox_recipe.toml", folder)
    original = pysurr.build("crane", output=folder)
    result = fit(recipe)

    def per_step(fmu):
        system = cosim.System().add("", fmu, {"payload": 100}).configure(start=0, step=1e-3)
        system.drive("u_lift", cosim.Sine(0.3, 4)).drive("u_tilt", cosim.Sine(0.4, 3))
        return seconds_per_step(lambda rows: system, 0.3)

    return result, {
        "held-out NRMSE (%)": result.scores.nrmse,
        "times faster": per_step(original) / per_step(result.fmu),
    }


def measured(data, name, tests, unit, folder, fit):
    """The published test logs, scored after the 50 rows from which the start is estimated."""
    result = fit(data / f"{name}_train.csv", outputs=["y"])
    figures = {}
    for test in tests:
        log = cosim.read_table(path := data / f"{name}_{test}.csv")
        step = (log.time[-1] - log.time[0]) / (len(log) - 1)
        drive, start = cosim.Table(log.time, {"u": log["u"]}), estimate_start(result.fmu, path)
        error = cosim.run(result.fmu, input=drive, step=step, values=start)["y"] - log["y"]
        figures[f"{test} RMSE ({unit})"] = np.sqrt(np.mean(error[50:] ** 2)) * {"V": 1, "mV": 1e3}[unit]
    return result, figures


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


def cases(data):
    plants = Path(__file__).parent / "plants" / "Plants.mo"
    found = {
        "beam": partial(hybrid, "beam"),
        "beam-light": partial(hybrid, "beam", values={"beta": 3e-4}),
        "beam-narx": partial(papers_method, "beam", 300),
        "bicycle": partial(hybrid, "bicycle"),
        "bicycle-narx": partial(papers_method, "bicycle", 900),
        "mass-damper": partial(black_box, partial(gemseo_fmu, "Mass_Damper"), inputs={"f": (-2000, 2000)}),
        "duffing": partial(black_box, partial(pysurr.build, "duffing"), inputs={"f": (-3, 3)}, values={"delta": 0.3}),
        "crane": crane,
    }
    for name, inputs in PLANTS.items():
        found[name.lower()] = partial(black_box, partial(pysurr.build, plants, model=f"Plants.{name}"), inputs=inputs)
    if data:
        found["silverbox"] = partial(measured, data, "silverbox", ["test_multisine", "test_arrow"], "mV")
        found["tanks"] = partial(measured, data, "tanks", ["test"], "V")
    return found | {"million-rows": million_rows}


def measure(case, seed, budget):
    with tempfile.TemporaryDirectory() as scratch:
        folder, took = Path(scratch), []

        def fit(source, runs=None, **options):
            sampling = {"campaign": tempfile.mkdtemp(dir=folder), "runs": runs}
            if Path(source).suffix in (".fmu", ".toml"):
                options["sampling"] = sampling
            began = time.perf_counter()
            result = pysurr.fit(source, seed=seed, output=folder / "fast.fmu", **{"budget": budget} | options)
            took.append(time.perf_counter() - began)
            return result

        result, figures = case(folder, fit)
        return size(result.surrogate), figures | {"sampling and fitting (s)": result.seconds, "in all (s)": took[-1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--budget", type=float)
    arguments = parser.parse_args()
    known = cases(arguments.data)
    if unknown := set(arguments.cases) - known.keys():
        parser.error(f"No case {min(unknown)}. Choose from {', '.join(known)}; the measured ones need --data.")
    print("| Case | Surrogate | Figure | Worst | Median |\n|---|---|---|---|---|")
    for name in arguments.cases or known:
        sizes, figures = zip(
            *(measure(known[name], seed, arguments.budget) for seed in range(arguments.seeds)), strict=True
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
