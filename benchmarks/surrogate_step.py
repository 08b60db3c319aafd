"""The cost of one set, step and get of exported surrogates from a C host.

python benchmarks/surrogate_step.py
"""

import sys
import tempfile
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


def main(folder):
    print("| Surrogate | FMI 2, ns | FMI 3, ns | At 1.37 of its own steps, ns |\n|---|---|---|---|")
    for label, surrogate in SURROGATES.items():
        fmi2, fmi3 = (export(surrogate, folder / f"{fmi}.fmu", fmi=fmi, platforms=["host"]) for fmi in (2, 3))
        runs = (fmi2, 1), (fmi3, 1), (fmi2, 1.37)
        cells = (f"{nanoseconds(fmu, surrogate, surrogate.step * ratio):.0f}" for fmu, ratio in runs)
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
