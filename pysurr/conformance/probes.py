"""The probes that call an FMU's code. Each runs in a process of its own: `python -m pysurr.conformance.probes`."""

import contextlib
import ctypes
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil

from cosim.fmu.description import Description, Interface
from pysurr.conformance.driver import Driver, Ended
from pysurr.conformance.findings import EXACT, SOLVED, Verdict, compare, spans
from pysurr.conformance.trial import Trial

_LEAK_BYTES_PER_STEP, _LEAK_BYTES = 8, 200_000


@dataclass
class Bench:
    """An unpacked FMU, its trial, and its answer to that trial in a plain run."""

    description: Description
    folder: Path
    trial: Trial
    serialises: bool
    baseline: np.ndarray
    noise: float = 0.0
    """The share of an output's range by which the answer moves when the trial changes only by rounding."""

    @property
    def model_exchange(self) -> bool:
        return self.description.co_simulation is None

    @property
    def is_surrogate(self) -> bool:
        return self.description.tool in ("pysurr", "pysurr with PythonFMU")

    @property
    def interface(self) -> Interface:
        interface = self.description.co_simulation or self.description.model_exchange
        assert interface is not None
        return interface

    def started(self, trial: Trial | None = None, driver: Driver | None = None) -> Driver:
        driver = driver or Driver(self.description, self.folder, self.model_exchange)
        driver.initialise(self.trial.start, (trial or self.trial).input_rows()[0])
        return driver

    def play(self, driver: Driver, trial: Trial | None = None, rows: slice = slice(None)) -> Iterator[np.ndarray]:
        """For each row: step to its time, set its inputs, and yield the outputs."""
        trial = trial or self.trial
        for now, inputs in zip(trial.time.tolist()[rows], trial.input_rows()[rows], strict=True):
            if now > driver.time:
                driver.step_to(now)
            driver.set(inputs)
            yield driver.get(trial.outputs)

    def run(self, driver: Driver, rows: slice = slice(None)) -> np.ndarray:
        return np.array(list(self.play(driver, rows=rows)))

    def disturb(self, driver: Driver, rows: slice = slice(None)) -> None:
        """Run on other inputs, which may make the model end early."""
        with contextlib.suppress(Ended):
            list(self.play(driver, self.trial.with_other_inputs(), rows))

    def above_noise(self, limits: tuple[float, float]) -> tuple[float, float]:
        """Limits for a run whose arithmetic is not the plain run's, which an FMU's adaptive solver amplifies."""
        return max(limits[0], min(10 * self.noise, SOLVED[0])), max(limits[1], 10 * self.noise)

    def judge(
        self, runs: dict[str, np.ndarray], limits: tuple[float, float] = EXACT, rows: slice = slice(None)
    ) -> Verdict:
        return compare(runs, self.baseline[rows], self.trial.outputs, limits, spans(self.baseline))


def plain_run(bench: Bench) -> np.ndarray:
    driver, rows = bench.started(), []
    with contextlib.suppress(Ended):
        for row in bench.play(driver):
            rows.append(row)
    driver.close()
    return np.array(rows)


def rounding_noise(bench: Bench) -> float:
    trial, nudge = bench.trial, 1 - 1e-13
    ranges = {name: (low * nudge, high * nudge) for name, (low, high) in trial.ranges.items()}
    nudged = plain_run(replace(bench, trial=replace(trial, step=trial.step * nudge, ranges=ranges)))
    # A jump that moves to the next row is no noise.
    shares = np.quantile(np.abs(nudged - bench.baseline), 0.9, axis=0) / spans(bench.baseline)
    return float(shares.max(initial=0, where=np.isfinite(shares)))


def repeatability(bench: Bench) -> Verdict:
    first = bench.started()
    runs = {"in another process": bench.run(first)}
    if not bench.interface.single_instance:
        ctypes.CDLL(first.fmu.dll._name)  # keeps the library loaded, with whatever it remembers
        first.close()
        runs["in a later instance"] = bench.run(bench.started())
    return bench.judge(runs)


def two_instances(bench: Bench) -> Verdict:
    if bench.interface.single_instance:
        return "skip", "The FMU allows one instance per process."
    other = bench.trial.with_other_inputs()
    first = Driver(bench.description, bench.folder, bench.model_exchange)
    bench.started(other).close()  # a whole life before the first is initialised
    first, second = bench.started(driver=first), bench.started(other)

    def whole_life() -> Iterator[object]:
        with contextlib.suppress(Ended):
            yield from bench.play(second, other)
        second.close()

    beside, rows = whole_life(), []
    for row in bench.play(first):
        rows.append(row)
        next(beside, None), next(beside, None)  # at twice the pace, so that it is freed while the first still runs
    return bench.judge({"beside a second instance": np.array(rows)})


def threads(bench: Bench) -> Verdict:
    if bench.interface.single_instance:
        return "skip", "The FMU allows one instance per process."
    runs: list[np.ndarray] = []
    end = time.monotonic() + 0.5
    with ThreadPoolExecutor(4) as pool:
        while not runs or time.monotonic() < end:
            drivers = [bench.started() for _ in range(4)]
            runs += pool.map(bench.run, drivers)
    worst = max(runs, key=lambda run: np.nan_to_num(np.abs(run - bench.baseline), nan=np.inf).sum())
    return bench.judge({"when four instances run in threads": worst})


def reset(bench: Bench) -> Verdict:
    driver = bench.started(bench.trial.with_other_inputs())
    bench.disturb(driver)
    driver.fmu.reset()
    return bench.judge({"after a reset": bench.run(bench.started(driver=driver))})


def rollback(bench: Bench) -> Verdict:
    if not bench.interface.saves_state:
        return "skip", "The FMU does not claim to save its state."
    middle = bench.trial.rows // 2
    runs = {}
    for serialise, detour in [(False, 2), (False, middle), *[(True, middle)] * bench.serialises]:
        driver = bench.started()
        bench.run(driver, slice(middle + 1))
        restore = driver.save(serialise)
        bench.disturb(driver, slice(middle, middle + detour))
        restore()
        runs[f"after restoring a {'serialised' if serialise else 'saved'} state {detour - 1} steps back"] = bench.run(
            driver, slice(middle, None)
        )
        driver.close()
    # An adaptive solver inside the FMU may start afresh from a restored state.
    limits = SOLVED if bench.model_exchange else EXACT if bench.is_surrogate else (EXACT[0], SOLVED[1])
    return bench.judge(runs, limits, slice(middle, None))


def step_size(bench: Bench) -> Verdict:
    if bench.model_exchange:
        return "skip", "In Model Exchange the importer integrates."
    trial, random = bench.trial, np.random.default_rng(bench.trial.seed)
    changes = slice(None, None, trial.hold)
    partitions: dict[str, Callable[[], np.ndarray]] = {
        f"at {trial.hold} times the step": lambda: np.ones(1),
        "at a quarter of the step": lambda: np.ones(4 * trial.hold),
    }
    if bench.interface.variable_step:
        partitions["at varying steps"] = lambda: random.uniform(0.1, 3, trial.hold // 2 + 1)
    runs = {}
    for how, partition in partitions.items():
        driver, rows = bench.started(), []
        try:
            for now, inputs in zip(trial.time[changes].tolist(), trial.input_rows()[changes], strict=True):
                if now > driver.time:
                    shares = partition().cumsum()
                    for stop in [*(driver.time + (now - driver.time) * shares[:-1] / shares[-1]).tolist(), now]:
                        driver.step_to(stop)
                driver.set(inputs)
                rows.append(driver.get(trial.outputs))
        except Exception as error:
            if bench.interface.variable_step:
                return "fail", f"It claims to take any step, but fails {how}: {error}"
            return "skip", "The FMU needs a fixed step, and refuses others."
        runs[how] = np.array(rows)
        driver.close()
    status, detail = bench.judge(runs, EXACT if bench.is_surrogate else bench.above_noise(SOLVED), changes)
    if status == "fail" and not bench.interface.variable_step:
        return "warn", f"{detail} It declares a fixed step, but does not refuse others."
    return status, detail


def extra_calls(bench: Bench) -> Verdict:
    driver, rows = bench.started(), []
    for _, inputs in zip(bench.play(driver), bench.trial.input_rows(), strict=True):
        for _ in range(2):
            driver.set(inputs)
            driver.get(bench.trial.outputs)
        rows.append(driver.get(bench.trial.outputs))
    return bench.judge({"when inputs are set and outputs read repeatedly": np.array(rows)}, bench.above_noise(EXACT))


def feed_through(bench: Bench) -> Verdict:
    trial, variables = bench.trial, bench.description.variables
    if not trial.ranges:
        return "skip", "The FMU has no real inputs."
    driver, scale = bench.started(), spans(bench.baseline)
    rows = zip(bench.play(driver), trial.input_rows(), trial.with_other_inputs().input_rows(), strict=True)
    for row, (_, inputs, others) in enumerate(rows):
        for name in inputs if row % trial.hold == 1 else ():
            before = driver.get(trial.outputs)
            driver.set({name: others[name]})
            for output, change in zip(trial.outputs, np.abs(driver.get(trial.outputs) - before) / scale, strict=True):
                declared = variables[output].depends_on
                if change > EXACT[1] and declared is not None and name not in declared:
                    return "fail", f"'{output}' follows '{name}' at once, but the model structure says it does not."
            driver.set({name: inputs[name]})
    return "pass", "Outputs follow only the inputs that they declare."


def memory(bench: Bench) -> Verdict:
    """Growth must show in both of the last two thirds of a long run, since a model may fill buffers at first."""
    driver, trial, process = bench.started(), bench.trial, psutil.Process()
    inputs, sizes, end = trial.input_rows(), [], time.monotonic() + 3
    with contextlib.suppress(Exception):  # a model need not last beyond its own experiment
        for step in count(1):
            driver.step_to(trial.start + step * trial.step)
            driver.set(inputs[step % trial.rows])
            driver.get(trial.outputs[:1])
            if step % 100 == 0:
                sizes.append(process.memory_info().rss)
                if step == 60_000 or time.monotonic() > end:
                    break
    third = len(sizes) // 3
    if not third:
        return "skip", "The FMU does not run for long enough to tell."
    growth = min(sizes[-1] - sizes[-1 - third], sizes[-1 - third] - sizes[-2 * third - 1])
    if growth > max(_LEAK_BYTES, _LEAK_BYTES_PER_STEP * 100 * third):
        return "fail", f"Memory grows by {growth / (100 * third):,.0f} bytes a step."
    return "pass", f"No growth in {100 * len(sizes):,} steps."


def model_exchange(bench: Bench) -> Verdict:
    if bench.model_exchange or bench.description.model_exchange is None:
        return "skip", "The FMU has one interface."
    driver = bench.started(driver=Driver(bench.description, bench.folder, model_exchange=True))
    # Which of the two is right cannot be told: a coarse solver in the FMU is no breach of the standard.
    return bench.judge({"between Model Exchange and co-simulation": bench.run(driver)}, (SOLVED[0], np.inf))


def model_description(bench: Bench) -> Verdict:
    from fmpy.validation import validate_fmu

    problems = [" ".join(problem.split()) for problem in validate_fmu(str(bench.description.path))]
    if problems:
        return "fail", problems[0][:300] + (f" ({len(problems) - 1} more)" if len(problems) > 1 else "")
    return "pass", "Schema, variables, units and model structure are valid."


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler waits for a hung FMU to return
    try:
        answer = globals()[sys.argv[1]](pickle.loads(Path(sys.argv[2]).read_bytes()))
    except Ended:
        answer = "warn", "The model ended the simulation earlier than in a plain run."
    except Exception as error:
        print(error or type(error).__name__, flush=True)
        os._exit(1)
    Path("answer").write_bytes(pickle.dumps(answer))
    os._exit(0)  # what a library does while the process ends is not what was asked
