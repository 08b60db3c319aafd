"""The three-storey benchmark for real-time hybrid testing, on the virtual rig."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cosim import Column, System, Table, read_table, rig, run
from cosim.files import PathLike
from pysurr import adapter, build, track

STEP = 1 / 4096
CASES = {1: (1000.0, 0.05), 2: (1100.0, 0.04), 3: (1300.0, 0.03), 4: (1000.0, 0.03)}
"""Each floor's mass, and the modal damping."""
SPREAD = {"ke": (1.19e6, 5e4), "a3": (3.3, 1.3), "beta1": (425.0, 3.3), "beta2": (9.9976e4, 3.3e3)}
"""The plant's uncertain parameters: mean and standard deviation."""
NOISE = {"x": math.sqrt(6.25e-14 / STEP), "r": math.sqrt(1.16e-3 / STEP)}
STROKE, FORCE_LIMIT = 0.007, 8900.0
RESOLUTION = {"x": 2 * STROKE / 2**18, "r": 2 * FORCE_LIMIT / 2**18}


@dataclass(frozen=True)
class Trial:
    results: Table
    """The test's rows, with the actuator's true position as `true.x`."""
    reference: Table

    def scores(self, position: str = "true.x") -> dict[str, float]:
        floors = ["frame.x2", "frame.x3"]
        return track(self.results, target="frame.x1", measured=position, reference=self.reference, responses=floors)


def perturbed_plant(random: np.random.Generator) -> dict[str, float]:
    return {name: abs(random.normal(*spread)) for name, spread in SPREAD.items()}


def sweep(duration: float = 12.0) -> Table:
    """A ground acceleration that passes through the first mode."""
    time = np.arange(0, duration, 0.002)
    return Table(time, {"ag": 0.25 * np.minimum(time, 1) * np.sin(np.pi * 8 / duration * time**2)}, {"ag": "m/s2"})


def ground_motion(path: PathLike, scale: float = 1.0) -> Table:
    """A table's one column, or its column `ag`, as an acceleration."""
    table = read_table(path)
    name = table.names[0] if len(table.names) == 1 else "ag"
    units = {"ag": table.units[name]} if name in table.units else {}
    return Table(table.time, {"ag": scale * table[name]}, units)


def _frame(ground: Table, case: int, **values: float) -> System:
    mass, damping = CASES[case]
    system = System().add("frame", build("storeys"), {"m": mass, "zeta": damping, **values})
    system.drive("frame.ag", Column(ground, ground.names[0]))
    stop = math.floor((ground.time[-1] - ground.time[0]) / STEP) * STEP + ground.time[0]
    return system.configure(step=STEP, start=float(ground.time[0]), stop=float(stop), extrapolation="linear")


def trial(
    ground: Table, case: int, compensator: Path, plant: Mapping[str, float], folder: Path, seed: int, *, adaptive: bool
) -> Trial:
    """One test over UDP, as fast as it goes. The force comes back one sample late, as in the benchmark."""
    stiffness = {"ke": plant["ke"]} if plant else {}
    with rig(
        build("storeys_servo"),
        commands=["u"],
        measures=["x", "r"],
        values=plant,
        noise=NOISE,
        quantisation=RESOLUTION,
        delay={"r": STEP},
        start=float(ground.time[0]),
        watchdog=30,
        seed=seed,
    ) as virtual:
        fmu = adapter(
            output=folder / "storeys_rig.fmu",
            udp=virtual.address,
            commands={"u": (-2 * STROKE, 2 * STROKE)},
            measures={"x": (-STROKE, STROKE), "r": (-FORCE_LIMIT, FORCE_LIMIT)},
            units={"u": "m", "x": "m", "r": "N"},
            rates={"u": 10.0},
            timeout=10,
        )
        system = _frame(ground, case, **stiffness).add("compensator", compensator).add("rig", fmu)
        system.connect("frame.x1", "compensator.target").connect("compensator.command", "rig.u")
        system.connect("rig.r", "frame.r")
        if adaptive:
            system.connect("rig.x", "compensator.measured")
        results = run(system, realtime=False)
        true = np.concatenate([[0], virtual.wait().table["x"]])
    reference = run(_frame(ground, case, me=0, ke=0))
    return Trial(Table(results.time, results.columns | {"true.x": true}, results.units), reference)
