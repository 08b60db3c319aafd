"""The commands of a hybrid test."""

import numpy as np

import cosim
import pysurr
from timed.inputs import lag_fmu, waves
from timed.measuring import Job

STEP = 1e-3


def hybrid_test():
    """Two first-order FMUs at 1 ms, one of them on the virtual rig. realtime.py counts the missed deadlines."""
    for channels in (2, 20):
        commands, measures = ({f"{letter}{n}": (-1, 1) for n in range(channels)} for letter in "uy")
        options = {"udp": "127.0.0.1:5005", "commands": commands, "measures": measures, "output": "rig.fmu"}
        yield Job(f"`adapter`, {channels} channels", "adapter", [], options)
    yield Job("`compensator`, unchanged", "compensator", ["adaptive"], {"step": STEP, "output": "compensator.fmu"})

    def scenario(specimen):
        system = cosim.System().add("frame", fmu).add("rig", specimen)
        cosim.save_system(system.connect("frame.y", "rig.u").connect("rig.y", "frame.u"), "test.toml")
        return "test.toml"

    fmu = lag_fmu()
    with pysurr.rig(fmu) as rig:
        pysurr.adapter(udp=rig.address, commands={"u": (-9, 9)}, measures={"y": None}, output="rig.fmu")
        for stop in (0.2, 2):
            options = {"stop": stop, "step": STEP, "output": "out.csv"}
            yield Job(f"In real time, {stop} s", "run", [scenario("rig.fmu")], options)
    for rows in (100_000, 1_000_000):
        times = np.arange(rows) * STEP
        cosim.write_table(cosim.Table(times, {"frame.y": waves(times), "rig.y": waves(times - 0.004)}), "test.csv")
        yield Job(f"`track`, {rows:,} rows", "track", ["test.csv"], {"target": "frame.y", "measured": "rig.y"})
        options = {"scenario": scenario("rig.fmu"), "model": fmu, "instance": "frame", "output": "whole.csv"}
        yield Job(f"`replay`, {rows:,} rows", "replay", ["test.csv"], options)


CASES = (hybrid_test,)
