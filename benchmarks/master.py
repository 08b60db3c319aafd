"""The master beside its peers: time per step on rings of trivial FMUs, and how it grows with their number.

Needs the `bench` extra, and libtbb12 for Ecos. Run it on an idle machine; each time is the best of three.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from master_peers import STEP
from timed.inputs import lag_fmu, ring

import cosim
from pysurr.conformance.pyfmi import pyfmi_python

REPEATS = 3
PEERS = {"ecos": "Ecos", "libcosim": "libcosimpy", "pyfmi": "PyFMI Master", "fmpy": "FMPy loop"}


def best(action):
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


def ours(fmu, count, **options):
    """The whole call of `run`, set-up included."""
    steps = 40_000_000 // count // (1 if "interval" in options else 10)

    def action():
        table = cosim.run(ring(fmu, count), step=STEP, stop=steps * STEP, **options)
        assert math.isclose(table["m0.y"][-1], 2)

    return best(action) / steps


def peer(name, fmu, count, folder):
    python = pyfmi_python() if name == "pyfmi" else sys.executable
    steps = 200_000 if name == "ecos" else 10_000
    command = [python, Path(__file__).with_name("master_peers.py").absolute(), name, fmu, str(count), str(steps)]
    times = []
    for _ in range(REPEATS):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds, value = json.loads((folder / "result.json").read_text())
        assert math.isclose(value, 2, rel_tol=1e-6), (name, value)
        times.append(seconds)
    return min(times)


def main(folder):
    fmu = lag_fmu(folder / "lag.fmu")
    print("| µs a step | pysurr | pysurr, recording every step |", " | ".join(PEERS.values()), "| Lead |")
    print("|---" * (4 + len(PEERS)) + "|")
    per_fmu = {}
    for count in (2, 20):
        own, recording = ours(fmu, count, interval=1e4 * STEP), ours(fmu, count)
        others = [peer(name, fmu, count, folder) for name in PEERS]
        per_fmu[count] = own / count
        cells = " | ".join(f"{seconds * 1e6:.3g}" for seconds in (own, recording, *others))
        print(f"| Ring of {count} | {cells} | {min(others) / own:.0f}× |", flush=True)
    large = ours(fmu, 200, interval=1e4 * STEP) / 200
    print(f"\nPer FMU and step: {per_fmu[20] * 1e9:.1f} ns in a ring of 20, {large * 1e9:.1f} ns in a ring of 200")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
