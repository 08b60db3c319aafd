"""The hydraulic reference models against independent solutions, with the master's default solver settings.

python benchmarks/models.py DATA

DATA holds crane_input.csv, crane_reference.csv, fourbar_input.csv, fourbar_reference.csv and
hydraulic_arm_reference.csv, the last being manoeuvre 1 of github.com/fgonzalezLIM/cosim-benchmarks.
"""

import sys
import time
from pathlib import Path

import numpy as np

import cosim
from cosim import System, Table
from pysurr.modelica.build import build

ARM_TIME, ARM_SPOOL = np.array([0, 2, 2.001, 6, 6.002, 10]), np.array([0, 0, -0.01, -0.01, 0.02, 0.02])


def timed_run(source, **options):
    began = time.perf_counter()
    return cosim.run(source, **options), time.perf_counter() - began


def machines(data):
    print(f"{'NRMSE in % at a 1 ms step':34}{'Model Exchange':>16}{'co-simulation':>16}")
    for name in ("crane", "fourbar"):
        fmu, reference = build(name), cosim.read_table(data / f"{name}_reference.csv")
        options = {"input": data / f"{name}_input.csv", "step": 1e-3, "values": {"friction": 0}}
        cosim.run(fmu, **options, stop=0.01)
        results, seconds = zip(timed_run(fmu, **options), timed_run(fmu, **options, mode="co-simulation"), strict=True)
        for column in reference.names:
            errors = [np.interp(reference.time, result.time, result[column]) - reference[column] for result in results]
            cells = [100 * np.sqrt(np.mean(error**2)) / np.ptp(reference[column]) for error in errors]
            print(f"{f'{name} {column}':34}" + "".join(f"{cell:16.4f}" for cell in cells))
        print(f"{f'{name}, seconds for {reference.time[-1]:g} s':34}" + "".join(f"{each:16.2f}" for each in seconds))


def arm(data):
    published = np.genfromtxt(data / "hydraulic_arm_reference.csv", delimiter=",", names=True, skip_header=1)
    whole = System().add("mechanism", build("arm")).feed(Table(ARM_TIME, {"mechanism.u": ARM_SPOOL}))
    split = System().add("mechanism", build("arm_mechanism")).add("actuator", build("arm_actuator"))
    split.connect("actuator.F", "mechanism.F").feed(Table(ARM_TIME, {"actuator.u": ARM_SPOOL}))
    for port in ("s", "ds", "F0"):
        split.connect(f"mechanism.{port}", f"actuator.{port}")
    print(f"\n{'Arm: largest error in s, µm':34}{'one FMU':>16}{'split':>16}")
    for step in (1e-3, 5e-4, 2e-4, 1e-4, 5e-5):
        lengths = [cosim.run(system, step=step, stop=10, interval=0.01)["mechanism.s"] for system in (whole, split)]
        print(
            f"{f'step {step * 1e3:g} ms':34}"
            + "".join(f"{1e6 * abs(s - published['pos_7']).max():16.2f}" for s in lengths)
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    machines(Path(sys.argv[1]))
    arm(Path(sys.argv[1]))
