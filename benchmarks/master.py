"""The master beside its peers: time per step on rings of trivial FMUs, start-up time, scaling and memory.

Needs the `bench` extra, and libtbb12 for Ecos. Run it on an idle machine; each time is the best of three.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from master_peers import STEP

import cosim
from pysurr.conformance.pyfmi import pyfmi_python
from pysurr.exporters.export import export
from pysurr.surrogates.definition import Port, Surrogate

REPEATS = 3
PEERS = {"ecos": "Ecos", "libcosim": "libcosimpy", "pyfmi": "PyFMI Master", "fmpy": "FMPy loop"}
PYSURR = Path(sys.executable).with_name("pysurr")


def trivial_fmu(folder):
    """y' = 1 - y + u/2, so every member of a ring settles at 2 whatever the master."""
    arrays = {"A": -1, "B": 0.5, "c": 1, "C": 1, "D": 0, "d": 0, "x0": 0}
    model = Surrogate(
        family="linear", arrays=arrays, inputs=[Port("u")], outputs=[Port("y")], step=STEP, continuous=True
    )
    return export(model, folder / "lag.fmu", platforms=["host"])


def ring(fmu, count):
    system = cosim.System()
    for i in range(count):
        system.add(f"m{i}", fmu).connect(f"m{i}.y", f"m{(i + 1) % count}.u")
    return system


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


def peak_megabytes(command):
    """Of the command and its worker together."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
        except psutil.NoSuchProcess:
            break
        time.sleep(0.05)
    assert process.wait() == 0
    return peak / 1e6


def main(folder):
    fmu = trivial_fmu(folder)
    print("| µs a step | pysurr | pysurr, recording every step |", " | ".join(PEERS.values()), "| lead |")
    per_fmu = {}
    for count in (2, 20):
        own, recording = ours(fmu, count, interval=1e4 * STEP), ours(fmu, count)
        others = [peer(name, fmu, count, folder) for name in PEERS]
        per_fmu[count] = own / count
        cells = " | ".join(f"{seconds * 1e6:.3g}" for seconds in (own, recording, *others))
        print(f"| ring of {count} | {cells} | {min(others) / own:.0f}× |", flush=True)
    large = ours(fmu, 200, interval=1e4 * STEP) / 200
    print(f"\nPer FMU and step: {per_fmu[20] * 1e9:.1f} ns in a ring of 20, {large * 1e9:.1f} ns in a ring of 200")

    for steps in (100, 1_000_000):
        span = ["--stop", str(steps * STEP), "--step", str(STEP)]
        fmpy_span = ["--stop-time", str(steps * STEP), "--output-interval", str(STEP)]
        commands = {
            "pysurr run": [PYSURR, "run", fmu, *span, "-o", folder / "out.csv"],
            "fmpy simulate": [
                PYSURR.with_name("fmpy"),
                "simulate",
                fmu,
                *fmpy_span,
                "--output-file",
                folder / "out.csv",
            ],
        }
        times = {
            name: best(lambda command=command: subprocess.run(command, check=True, capture_output=True))
            for name, command in commands.items()
        }
        print(f"One FMU, {steps} steps, to CSV:", ", ".join(f"{name} {each:.2f} s" for name, each in times.items()))

    for steps in (10**7, 10**8):
        began = time.perf_counter()
        span = ["--stop", str(steps * STEP), "--step", str(STEP)]
        peak = peak_megabytes([PYSURR, "run", fmu, *span, "-o", folder / "out.parquet"])
        print(f"{steps:.0e} steps, all recorded to Parquet: {time.perf_counter() - began:.1f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
