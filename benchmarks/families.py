"""What `fit` reaches with default settings on nonlinear plants, measured logs and the hybrid-simulation studies.

python benchmarks/families.py [CASE]... [--data FOLDER] [--seeds 3] [--budget SECONDS]

The Silverbox (Wigren and Schoukens, 2013) and the cascaded tanks (Schoukens and Noël, 2017) need a folder with
silverbox_{train,test_multisine,test_arrow}.csv and tanks_{train,test}.csv, each with the columns time, u and y.
Every fit samples afresh and may take its whole budget, so all cases with three seeds take about three hours.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import cosim
import pysurr
from cosim.progress import silent
from pysurr.runs import Run
from pysurr.studies import _hybrid, beam, bicycle
from pysurr.validation.cases import Case

PLANTS = Path(__file__).with_name("plants.mo")
OWN = {
    "Oven": {"inputs": {"voltage": (0, 230), "fan": (0, 1)}, "parameters": {"leak": (0.5, 2)}},
    "Friction": {"inputs": {"force": (-15, 15)}},
    "Saturation": {"inputs": {"command": (-1, 1)}},
    "Hysteresis": {"inputs": {"force": (-150, 150)}},
    "Cylinder": {"inputs": {"command": (-10, 10)}, "parameters": {"mass": (200, 600)}},
    "Cylinder-inside": {
        "inputs": {"command": (-10, 10)},
        "outputs": {"s": (0.02, 0.98)},
        "parameters": {"mass": (200, 600)},
    },
    "Reactor": {"inputs": {"coolant": (280, 310)}},
}
REFERENCE = {
    "duffing": {"inputs": {"f": (-5, 5)}, "values": {"delta": 0.3, "beta": 1.0}},
    "crane": {
        "inputs": {"u_lift": (-10, 10), "u_tilt": (-10, 10)},
        "outputs": {"z_lift": (-0.35, 1.5), "z_tilt": (-3.2, -0.1)},
        "parameters": {"payload": (0, 200)},
        "step": 0.001,
        "duration": 12,
    },
}
LOGS = {"silverbox": ["test_multisine", "test_arrow"], "tanks": ["test"]}
WARM_UP = 50


def simulated(name, folder, **options):
    fmu = pysurr.build(PLANTS, model=f"Plants.{name.partition('-')[0]}") if name in OWN else pysurr.build(name)
    result = pysurr.fit(fmu, **(OWN | REFERENCE)[name], sampling={"campaign": folder}, **options)
    linear = max(error.linear or error.nrmse for error in result.scores.held_out.values())
    return result, {"NRMSE %": result.scores.nrmse, "linear NRMSE %": linear, "speed-up": result.scores.speed.factor}


def measured(name, folder, data, **options):
    result = pysurr.fit(data / f"{name}_train.csv", outputs=["y"], output=folder / "fast.fmu", **options)
    surrogate, figures = result.surrogate, {}
    for test in LOGS[name]:
        table = cosim.read_table(data / f"{name}_{test}.csv")
        log = Run(table.matrix(["u"]), table.matrix(["y"]))
        outputs = Case.of_log(test, log, surrogate.inputs, surrogate.step, WARM_UP).response(surrogate, result.fmu)
        figures[f"{test} RMSE mV"] = 1e3 * np.sqrt(np.mean((outputs - log.outputs)[WARM_UP:] ** 2))
    return result, figures


def papers_method(name, folder, budget, seed):
    """With the tolerance at which every published closed-loop MSE is met, as in `pysurr demo`."""
    study = {"beam": beam, "bicycle": bicycle}[name]
    study.prepare(folder, silent)
    _, result = _hybrid.both_methods(
        name, study.PAPER, folder, seed, budget or {beam: 300, bicycle: 900}[study], silent
    )
    mse = _hybrid.closed_loop_mse(result)
    ratios = [mse[case][output] / value for case, row in study.PAPER.mse.items() for output, value in row.items()]
    return result, {"MSE over published": max(ratios), "neurons": len(result.surrogate.arrays["b1"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=float)
    arguments = parser.parse_args()
    cases = {name: partial(simulated, name) for name in OWN | REFERENCE}
    cases |= {name: partial(measured, name, data=arguments.data) for name in LOGS if arguments.data}
    cases |= {f"narx-{name}": partial(papers_method, name) for name in ("beam", "bicycle")}
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"No case {', '.join(unknown)}. Choose from {', '.join(cases)}; the logs need --data.")

    print("| Case | Figure | By seed | Family | Longest fit, s |\n|---|---|---|---|---|")
    for name in arguments.cases or cases:
        rows = []
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(cases[name](Path(folder), budget=arguments.budget, seed=seed))
        families = ", ".join(sorted({result.surrogate.family for result, _ in rows}))
        seconds = max(result.seconds for result, _ in rows)
        for figure in rows[0][1]:
            values = ", ".join(f"{figures[figure]:.3g}" for _, figures in rows)
            print(f"| {name} | {figure} | {values} | {families} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
