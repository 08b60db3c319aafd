"""How well a hybrid test keeps its deadlines. Run it on an idle machine: python benchmarks/realtime.py

The bicycle's surrogate runs against the virtual rig over UDP at 0.5 ms, and without a rig at 20 µs. A bare spin loop
shows what the machine itself misses: beside the test, in another process, and then each by itself.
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


def hybrid_test(frame, specimen, period, seconds, progress=silent):
    system = cosim.System().add("frame", frame).add("specimen", specimen)
    system.connect("frame.u", "specimen.u").connect("specimen.r", "frame.r")
    system.drive("frame.F", cosim.Sine(2.5, amplitude=400, phase=-1.5708, offset=400))
    return cosim.run(system, step=period, stop=seconds, realtime=True, progress=progress).timing


def beside(pool, frame, specimen, period, seconds):
    """The bare loop starts once the test is under way and ends before it, so it suffers from neither's set-up."""
    bare = []

    def start_bare_loop(activity, fraction):
        if fraction and not bare:
            bare.append(pool.submit(bare_loop, period, 0.98 * (1 - fraction) * seconds))

    return hybrid_test(frame, specimen, period, seconds, start_bare_loop), bare[0].result()


def in_turn(pool, frame, specimen, period, seconds):
    return hybrid_test(frame, specimen, period, seconds), bare_loop(period, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the length of the main run")
    parser.add_argument("--folder", type=Path, help="the folder of an earlier `pysurr demo hil`, to save the fit")
    parser.add_argument("--only", choices=["beside", "in_turn"], help="one run of the native surrogate and the rig")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as pool:
        pool.submit(int).result()  # starts its process
        folder = options.folder or Path(scratch)
        if not options.folder:
            hil.prepare(folder, 0, silent)
        native, python, shock = (folder / f"{name}.fmu" for name in ("hil_surrogate", "hil_surrogate_python", "shock"))
        columns = ["Run", "Bare loop", "Period, µs", "Seconds", "Missed, %", "Bare loop missed, %", "Median step, µs"]
        print("|", " | ".join([*columns, "99 % step", "99.9 % lateness", "Worst"]), "|\n" + "|---" * 10 + "|")

        def measure(name, way, frame, specimen, period, seconds):
            timing, bare = way(pool, frame, specimen, period, seconds)
            figures = timing.work[50], timing.work[99], timing.lateness[99.9], timing.lateness[100]
            cells = [name, way.__name__.replace("_", " "), f"{1e6 * period:g}", f"{seconds:g}"]
            cells += [f"{100 * share:.3f}" for share in (timing.overruns / timing.steps, bare)]
            print("|", " | ".join(cells + [f"{1e6 * each:.1f}" for each in figures]), "|", flush=True)

        seconds, main_run = options.seconds, "native surrogate, adapter and rig"
        with rig(shock) as virtual:
            fmu = adapter(folder / "hil_rig.toml", udp=virtual.address, output=Path(scratch) / "adapter.fmu")
            measure(main_run, in_turn if options.only == "in_turn" else beside, native, fmu, hil.STEP, seconds)
            if options.only:
                return
            measure(main_run, in_turn, native, fmu, hil.STEP, seconds / 3)
            measure("pythonfmu surrogate, adapter and rig", in_turn, python, fmu, hil.STEP, seconds / 6)
        measure("native surrogate and shock FMU", in_turn, native, shock, 20e-6, seconds / 6)


if __name__ == "__main__":
    main()
