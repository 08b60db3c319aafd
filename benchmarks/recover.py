"""The accuracy, the band's coverage and the cost of force recovery.

python benchmarks/recover.py [FOLDER WITH silverbox_*.csv] [--only cases network beam length silverbox] [--seeds N]
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

import cosim
from cosim import Table
from pysurr import build, calibrate, recover
from pysurr.studies._force_cases import CASES, TIME, measured


def timed(*arguments, **options):
    began = time.perf_counter()
    return recover(*arguments, **options), time.perf_counter() - began


def percent(found, truth):
    return 100 * np.linalg.norm(found - truth) / np.linalg.norm(truth)


def covered(recovery, name, truth):
    return 100 * np.mean((recovery[f"{name}_lower"] <= truth) & (truth <= recovery[f"{name}_upper"]))


def cases(options):
    print("Error in %, ours / smoothing splines', as the RMS over the seeds, for:", *(f"({c.name})" for c in CASES))
    model, responses, slowest = build("duffing"), [case.response() for case in CASES], 0
    recover(responses[0], model=model, unknown="f", values=CASES[0].values)  # compiles
    for sensors, noise in (("xv", 0), ("xv", 0.01), ("xv", 0.05), ("x", 0.01), ("x", 0.05)):
        ours, theirs, bands = [], [], []
        for seed in range(options.seeds if noise else 1):
            for index, (case, response) in enumerate(zip(CASES, responses, strict=True)):
                log = measured(response, sensors, noise, np.random.default_rng([seed, index, round(100 * noise)]))
                recovery, seconds = timed(log, model=model, unknown="f", values=case.values)
                ours.append(case.error(recovery["f"]))
                theirs.append(case.error(case.baseline(log)))
                bands += [] if case.corners else [covered(recovery, "f", case.force(TIME))]
                slowest = max(slowest, seconds)
        ratios = np.divide(ours, theirs)
        means = (np.sqrt(np.mean(np.reshape(each, (-1, len(CASES))) ** 2, axis=0)) for each in (ours, theirs))
        print(f"{sensors:>2}, {noise:.0%} noise:", *(f"{a:.2g}/{b:.2g}" for a, b in zip(*means, strict=True)), sep="  ")
        print(
            f"    ratio to splines: geometric mean {np.exp(np.log(ratios).mean()):.2g}, worst {ratios.max():.2g}; "
            f"the band covers {np.mean(bands):.1f} % of smooth forces"
        )
    print(f"Slowest case: {slowest:.1f} s")


def network(options):
    for case in CASES:
        log = measured(case.response(), "xv", 0, np.random.default_rng(0))
        recovery, seconds = timed(log, model=build("duffing"), unknown="f", values=case.values, method="pinn")
        print(f"Network, clean, {case.name}: {case.error(recovery['f']):.2g} % in {seconds:.1f} s")


def beam(options):
    def load(t):
        return (70 + 30 * np.sin(6 * np.pi * t)) * (1 - np.cos(200 * np.pi * t**2))

    step, model, values = 5e-6, build("beam"), {"beta": 3e-4}
    fine = np.arange(100_001) * step
    tip = cosim.run(model, input=Table(fine, {"F": load(fine + step / 2)}), values=values, step=step, interval=2e-4)
    for noise in (0, 0.01):
        log = measured(tip, "u", noise, np.random.default_rng(0))
        recovery, seconds = timed(log, model=model, unknown="F", values=values)
        print(
            f"Beam, swept load from {len(tip)} samples of the tip, {noise:.0%} noise: "
            f"{percent(recovery['F'], load(tip.time)):.2g} % in {seconds:.1f} s; "
            f"the band covers {covered(recovery, 'F', load(tip.time)):.0f} %"
        )


def length(options):
    case, model = CASES[6], build("duffing")
    for rows in (1_000, 10_000, 100_000)[: options.lengths]:
        times = np.arange(rows) / 25
        log = measured(case.response(times), "xv", 0.01, np.random.default_rng(0))
        recovery, seconds = timed(log, model=model, unknown="f", values=case.values)
        print(
            f"{rows} samples: {case.error(recovery['f'], times):.2g} % in {seconds:.1f} s "
            f"({1e3 * seconds / rows:.2f} ms a sample), peak {resource.getrusage(0).ru_maxrss / 1e6:.2f} GB"
        )


def silverbox(options):
    if options.data is None:
        print("Silverbox: no data folder given.")
        return
    training = cosim.read_table(options.data / "silverbox_train.csv")

    def centred(table):
        """The oscillator has no offsets, so the training record's means are taken off."""
        return Table(table.time, {"f": table["u"] - training["u"].mean(), "x": table["y"] - training["y"].mean()})

    ranges = {"delta": (1, 300), "alpha": (1e4, 1e6), "beta": (0, 5e6), "gain": (1e4, 1e6)}
    began, model = time.perf_counter(), build("duffing")
    calibration = calibrate(centred(training), model=model, parameters=ranges)
    print(f"Silverbox, calibrated in {time.perf_counter() - began:.0f} s:\n{calibration}")
    for name in ("multisine", "arrow"):
        record = centred(cosim.read_table(options.data / f"silverbox_test_{name}.csv"))
        recovery, seconds = timed(record, model=model, unknown="f", values=calibration.values)
        print(
            f"Silverbox {name}, {len(record)} samples: {percent(recovery['f'], record['f']):.2g} % in {seconds:.0f} s"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (length, cases, beam, silverbox, network)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--lengths", type=int, default=3, help="how many of 1,000, 10,000 and 100,000 samples")
    arguments = parser.parse_args()
    for chosen in arguments.only:
        parts[chosen](arguments)
