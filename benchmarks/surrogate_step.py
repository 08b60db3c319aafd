"""The cost of one set, step and get of exported surrogates from a C host, and how long exports take.

python benchmarks/surrogate_step.py
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from pysurr.conformance.c_host import run_in_c_host
from pysurr.exporters.export import export
from pysurr.surrogates.definition import names
from tests.surrogates.cases.linear import lag, modal
from tests.surrogates.cases.narx import network

ROWS = 1000
SURROGATES = {
    "first-order lag": lag(),
    "linear, 8 states": modal(4),
    "linear, 40 states": modal(20),
    "network 5-8-1": network(),
    "network 17-27-4": network(4, 27),
    "network 17-64-4": network(4, 64),
}


def nanoseconds(fmu, surrogate, step):
    inputs = {name: np.sin(np.arange(ROWS) / 7 + index) for index, name in enumerate(names(surrogate.inputs))}
    job = {"fmu": fmu, "inputs": inputs, "outputs": names(surrogate.outputs), "rows": ROWS, "step": step}
    return min(run_in_c_host(**job, repeats=300).nanoseconds for _ in range(5))


def seconds_to_export(surrogate, fmu, **options):
    began = time.perf_counter()
    export(surrogate, fmu, **options)
    return time.perf_counter() - began


def main(folder):
    os.environ["PYSURR_CACHE"] = str(folder / "cache")
    fmu = folder / "surrogate.fmu"
    print(f"First export with an empty cache: {seconds_to_export(lag(), fmu, platforms=['host']):.1f} s")
    print(f"Then the other four platforms: {seconds_to_export(lag(), fmu):.1f} s\n")
    columns = ["FMI 2, ns", "FMI 3, ns", "at 1.37 steps, ns", "export, s", "all platforms, s", "unchanged, s"]
    print(f"{'':20}" + "".join(f"{column:>19}" for column in columns))
    for label, surrogate in SURROGATES.items():
        one = seconds_to_export(replace(surrogate, name="one"), fmu, platforms=["host"])
        steps = [nanoseconds(fmu, surrogate, surrogate.step * ratio) for ratio in (1, 1.37)]
        every, again = (seconds_to_export(replace(surrogate, name="every"), fmu, fmi=3) for _ in range(2))
        steps.insert(1, nanoseconds(fmu, surrogate, surrogate.step))
        cells = [f"{each:19.1f}" for each in steps] + [f"{each:19.2f}" for each in (one, every, again)]
        print(f"{label:20}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
