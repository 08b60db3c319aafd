"""How well a hybrid test keeps its deadlines. Run it on an idle machine: python benchmarks/realtime.py

The bicycle's surrogate runs against the virtual rig over UDP at 0.5 ms, and without a rig at 20 µs. A bare spin loop
shows what the machine itself misses. It runs just before, since beside the test it would take the rig's core: once
alone, and once with a twin, since the master and the rig also leave the system no free core of two.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cosim
from cosim.hil.rig import rig
from cosim.progress import silent
from pysurr.hil.adapter import adapter
from pysurr.studies import hil


def bare_loop(period, seconds):
    """The share of deadlines that had passed before the wait for them began, which is how overruns are counted."""
    steps, missed, clock = round(seconds / period), 0, time.perf_counter
    origin = clock()
    for step in range(1, steps + 1):
        deadline = origin + step * period
        missed += clock() > deadline
        while clock() < deadline:
            pass
    return missed / steps


def hybrid_test(frame, specimen, period, seconds):
    system = cosim.System().add("frame", frame).add("specimen", specimen)
    system.connect("frame.u", "specimen.u").connect("specimen.r", "frame.r")
    system.drive("frame.F", cosim.Sine(2.5, amplitude=400, phase=-1.5708, offset=400))
    return cosim.run(system, step=period, stop=seconds, realtime=True).timing


def row(name, period, seconds, missed, timing=None):
    figures = [timing.work[50], timing.work[99], timing.lateness[99.9], timing.lateness[100]] if timing else []
    cells = [f"{1e6 * each:.1f}" for each in figures] or [""] * 4
    print(f"| {name} | {1e6 * period:g} | {seconds:g} | {100 * missed:.3f} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the length of the main run")
    parser.add_argument("--folder", type=Path, help="the folder of an earlier `pysurr demo hil`, to save the fit")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not options.folder:
            hil.prepare(folder, 0, silent)
        native, python, shock = (folder / f"{name}.fmu" for name in ("hil_surrogate", "hil_surrogate_python", "shock"))
        print("| Run | Period, µs | Seconds | Missed, % | Median step, µs | 99 % step | 99.9 % lateness | Worst |")
        print("|---" * 8 + "|")

        def measure(name, frame, specimen, period, seconds):
            timing = hybrid_test(frame, specimen, period, seconds)
            row(name, period, seconds, timing.overruns / timing.steps, timing)

        long, short = options.seconds, options.seconds / 6
        row("bare spin loop", hil.STEP, long / 3, bare_loop(hil.STEP, long / 3))
        with ProcessPoolExecutor(2) as pool:
            shares = list(pool.map(bare_loop, [hil.STEP] * 2, [long / 3] * 2))
        # A frame is late if either the master or the rig is held up.
        row("two bare spin loops, together", hil.STEP, long / 3, sum(shares))
        with rig(shock) as virtual:
            fmu = adapter(folder / "hil_rig.toml", udp=virtual.address, output=Path(scratch) / "adapter.fmu")
            measure("native surrogate, adapter and rig", native, fmu, hil.STEP, long)
            measure("pythonfmu surrogate, adapter and rig", python, fmu, hil.STEP, short)
        row("bare spin loop", 20e-6, short, bare_loop(20e-6, short))
        measure("native surrogate and shock FMU", native, shock, 20e-6, short)


if __name__ == "__main__":
    main()
