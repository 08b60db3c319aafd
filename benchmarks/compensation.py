"""The three-storey benchmark's criteria for each compensator: python benchmarks/compensation.py DATA_FOLDER

The folder holds el_centro.csv, which is scaled by 0.4. Each test runs through the adapter and the virtual rig, with a
new perturbed plant, sensor noise, quantisation, and the force one sample late. The scores are of the true position.
The adaptive compensator is told nothing of the plant; the other two are given its nominal delay.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from cosim import RunFailed, Table
from pysurr.hil.compensator import compensator
from pysurr.hil.tracking import MEANINGS
from pysurr.studies import _storeys

NOMINAL_DELAY = 0.025


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plants", type=int, default=1, help="perturbed plants per case")
    parser.add_argument(
        "--seconds", type=float, default=np.inf, help="use only the start of the record, whose motion may begin late"
    )
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    ground = _storeys.ground_motion(options.data / "el_centro.csv", scale=0.4)
    kept = ground.time <= options.seconds
    ground = Table(ground.time[kept], {"ag": ground["ag"][kept]}, ground.units)
    random = np.random.default_rng(options.seed)
    tests = [("adaptive", case) for _ in range(options.plants) for case in _storeys.CASES]
    print(f"| Compensator | Case | {' | '.join(MEANINGS)} | J2 as measured |\n" + "|---" * 12 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for method, case in [*tests, ("polynomial", 1), ("inverse", 1)]:
            adaptive, fmu = method == "adaptive", Path(scratch) / f"{method}.fmu"
            if not fmu.exists():
                delay = None if adaptive else NOMINAL_DELAY
                compensator(method, step=_storeys.STEP, delay=delay, output=fmu, platforms=["host"])
            plant, seed = _storeys.perturbed_plant(random), int(random.integers(1 << 30))
            try:
                trial = _storeys.trial(ground, case, fmu, plant, Path(scratch), seed, adaptive=adaptive)
            except RunFailed as failure:
                print(f"| {method} | {case} | {str(failure).splitlines()[0]} |", flush=True)
                continue
            scores = [*trial.scores().values(), trial.scores("rig.x")["J2"]]
            print(f"| {method} | {case} | {' | '.join(f'{score:.2f}' for score in scores)} |", flush=True)


if __name__ == "__main__":
    main()
