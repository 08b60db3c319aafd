"""What is to be imitated, an FMU or logs, behind one interface: data to learn from and cases to be tested on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cosim.errors import InputError, RunError
from cosim.fmu.describe import describe
from cosim.hil.devices import refuse_adapters
from cosim.progress import Progress
from cosim.system.load import load_system
from cosim.system.system import System
from pysurr.fitting.problem import Problem
from pysurr.fitting.recipe import Recipe
from pysurr.runs import Run, move_together
from pysurr.sampling import logs, probe
from pysurr.sampling.campaign import Campaign, default_folder
from pysurr.sampling.design import Sampler
from pysurr.sampling.plant import Range, plant_of
from pysurr.sampling.switches import refuse_cut_off_inputs
from pysurr.surrogates.definition import Port, Surrogate, names
from pysurr.validation.cases import Case
from pysurr.validation.free_run import free_run
from pysurr.validation.metrics import span

InTime = Callable[[], bool]
_LONGEST_LOG_RUN = 10_000
_MOST_SAMPLED_ROWS = 8_000_000


class Subject(Protocol):
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    parameters: tuple[Port, ...]
    instance: str
    problem: Problem
    scenarios: list[Case]
    doubts: tuple[str, ...]
    """Why good scores would prove too little."""

    def held_out(self, linear: bool) -> list[Case]:
        """The cases that a `linear` or another surrogate is scored on."""

    def lengthen(self, linear: Surrogate, seconds_left: Callable[[], float]) -> bool:
        """Samples afresh with longer runs if the surrogate's slowest modes prove wrong, and says whether it did."""

    def widen(self, in_time: InTime) -> bool:
        """Gathers the further data that a nonlinear family needs, and says whether there were any."""

    def more_runs(self, worst: Sequence[Run], count: int, in_time: InTime) -> Sequence[Run]: ...

    def envelope(self) -> dict[str, Range]: ...

    def long_system(self, times: int) -> System:
        """Drives the original for so many times the length of a held-out run."""

    def hardest(self, difficulty: Callable[[System], float]) -> Case | None:
        """Of many new signals the most difficult, if any is above 0 and the original can be run on it."""

    def lone_system(self, rows: int) -> System:
        """The original alone, with inputs for so many rows."""

    def facts(self) -> dict[str, Any]:
        """How the data came about."""


def _observed(ports: Sequence[Port], records: Sequence[np.ndarray]) -> dict[str, Range]:
    """With a small margin, so that the flag does not trip on the very data that were trained on."""
    rows = np.concatenate(records)
    margins = 0.02 * span(rows)
    lows, highs = (rows.min(axis=0) - margins).tolist(), (rows.max(axis=0) + margins).tolist()
    return dict(zip(names(ports), zip(lows, highs, strict=True), strict=True))


def _repeated(runs: Sequence[Run], rows: int) -> np.ndarray:
    inputs = np.concatenate([run.inputs for run in runs])
    return inputs[np.arange(rows) % len(inputs)]


class Simulated:
    """An FMU. A few runs come first, which are all that a linear one needs."""

    def __init__(self, recipe: Recipe, seconds_left: Callable[[], float], progress: Progress) -> None:
        def in_time() -> bool:
            return seconds_left() > 0

        self.recipe, wanted = recipe, recipe.sampling
        description = describe(recipe.source[0])
        scenario = (wanted.scenario, load_system(wanted.scenario)) if wanted.scenario else None
        refuse_adapters([description.path, *(scenario[1].fmus if scenario else ())])
        ports = recipe.inputs, recipe.outputs, recipe.parameters
        self.plant = plant = plant_of(description, *ports, recipe.values, scenario, wanted.vary)
        self.inputs, self.outputs, self.parameters = plant.inputs, plant.outputs, plant.parameters
        self.instance = plant.instance
        self.campaign = Campaign(
            wanted.campaign or default_folder(description.path), wanted.workers, wanted.cluster, progress
        )
        self.scenarios = []
        for path in recipe.validation.scenarios:
            progress("Running the scenarios with the original", None)
            fixed = plant.own_values()
            self.scenarios.append(
                Case.of_scenario(path, plant.description, self.inputs, self.outputs, self.parameters, fixed)
            )

        timing = probe.find_timing(plant, self.campaign, recipe.step, recipe.duration, wanted.bandwidth, seconds_left)
        self.doubts = timing.doubts
        self._sample(timing, in_time)

    def _sample(self, timing: probe.Timing, in_time: InTime) -> None:
        recipe, wanted, plant, description = self.recipe, self.recipe.sampling, self.plant, self.plant.description
        self.sampler = sampler = Sampler(plant, self.campaign, timing, wanted.shapes, recipe.seed)
        own = [
            [self._signals(path, timing.step) for path in paths]
            for paths in (wanted.signals, recipe.validation.signals)
        ]
        first = sampler.sample({"training": wanted.runs or 8, "validation": 4, "test": 4}, in_time, needed=True)
        training, validation = first["training"] + sampler.replay("training", own[0]), first["validation"]
        self.test = first["test"] + sampler.replay("test", own[1])
        self.alone = plant.alone(training)
        refuse_cut_off_inputs(self.alone, self.campaign, training[0], timing.step)
        if not np.ptp(np.concatenate([run.outputs for run in training]), axis=0).any():
            raise RunError(
                f"The outputs of {description.path.name} stay constant in all runs. "
                "Check the inputs and their ranges, and whether the runs are long enough (--duration)."
            )
        self.added: list[Run] = []
        self.aimed = 0
        if plant.fed_back and recipe.family != "narx":
            # In a loop the inputs follow from each other, and then many wrong models would fit just as well.
            apart = sampler.shaken(self.alone, (training * 8)[:8])
            training, validation = training + apart[2:], validation + apart[:2]
        idle, rest_inputs = probe.find_start(self.alone, self.campaign, timing, training)
        self.problem = Problem(
            step=timing.step,
            inputs=tuple(names(self.inputs)),
            outputs=tuple(names(self.outputs)),
            parameters=tuple(names(self.parameters)),
            training=training,
            validation=validation,
            known_start=True,
            feedthrough=probe.find_feedthrough(self.alone, self.campaign, training, timing.step),
            idle=idle,
            rest_inputs=rest_inputs,
            fed_back=plant.fed_back,
            limited=bool(plant.limits),
            start_follows_inputs=probe.start_follows_inputs(self.alone, self.campaign, timing.step),
        )

    def _signals(self, path: Path, step: float) -> np.ndarray:
        """The user's own inputs on the sampling grid. Those that the file lacks stay at their start values."""
        channels = self.plant.channels
        driven = [channel.name for channel in channels]
        table = logs.read_signals(path, [port for port in self.inputs if port.name in driven], required=False)
        rows = int((table.time[-1] - table.time[0]) / step + 1e-6) + 1
        if not table.names or not 2 <= rows <= probe.MAX_ROWS:
            raise InputError(
                f"{path} needs a column for one of {', '.join(driven)}, "
                f"over 1 to {probe.MAX_ROWS:,} steps of {step:g} s."
            )
        time = table.time[0] + step * np.arange(rows)
        columns = [
            logs.resampled(table, each.name, time, each.whole)
            if each.name in table.columns
            else np.full(rows, each.idle)
            for each in channels
        ]
        return np.array(columns).T

    def held_out(self, linear: bool) -> list[Case]:
        # A probed length may be too short. And stable modes can mimic a growing or timed response for one run's length.
        if linear or not (self.recipe.duration or self.recipe.sampling.scenario):
            self.test += self.sampler.longer()
        return [self._case(f"run {number}", run) for number, run in enumerate(self.test, 1)]

    def _case(self, name: str, run: Run) -> Case:
        time = self.plant.start_time + self.problem.step * np.arange(len(run))
        return Case(name, self.sampler.system_of([run]), self.instance, time, run)

    def hardest(self, difficulty: Callable[[System], float]) -> Case | None:
        run = self.sampler.hardest(difficulty)
        return self._case("hardest", run) if run else None

    def lengthen(self, linear: Surrogate, seconds_left: Callable[[], float]) -> bool:
        timing = self.sampler.timing
        length, poles = timing.step * timing.rows, np.linalg.eigvals(linear.arrays["A"])
        if self.recipe.duration or self.recipe.sampling.scenario or not (np.abs(poles) * length < 0.2).any():
            return False

        def predicted(run: Run, step: float) -> np.ndarray:
            return free_run(replace(linear, step=step), run, step)

        if longer := probe.longer_timing(self.plant, self.campaign, timing, predicted, seconds_left):
            step = self.recipe.step or longer.step
            self._sample(
                replace(longer, step=step, rows=min(round(longer.rows * longer.step / step), 50_000)),
                lambda: seconds_left() > 0,
            )
        return bool(longer)

    def widen(self, in_time: InTime) -> bool:
        sampler, problem = self.sampler, self.problem
        count = self.recipe.sampling.runs or min(32 + 8 * len(self.plant.channels) + 16 * len(self.plant.varied), 128)
        more = sampler.sample({"training": max(count - len(problem.training), 0), "validation": 8, "test": 6}, in_time)
        self.test += more["test"]
        self.problem = replace(
            problem,
            training=[*problem.training, *more["training"]],
            validation=[*problem.validation, *more["validation"]],
        )
        return any(more.values())

    def more_runs(self, worst: Sequence[Run], count: int, in_time: InTime) -> Sequence[Run]:
        rows = sum(map(len, [*self.problem.training, *self.added]))
        count = min(count, (_MOST_SAMPLED_ROWS - rows) // self.sampler.timing.rows)
        if count < 1 or not in_time():
            return ()
        alike = list(filter(self.sampler.made, worst))[: (count + 2) // 3]
        new = self.sampler.like(alike, in_time)
        self.aimed += len(new)
        new += self.sampler.sample({"training": count - len(alike)}, in_time)["training"]
        self.added += new
        return new

    def envelope(self) -> dict[str, Range]:
        runs = [*self.problem.training, *self.added]
        seen = _observed(self.inputs + self.outputs, [np.c_[run.inputs, run.outputs] for run in runs])
        driven = {channel.name: (channel.low, channel.high) for channel in self.plant.channels}
        return seen | driven | {port.name: self.alone.varied[port.name] for port in self.parameters}

    def long_system(self, times: int) -> System:
        runs = list(filter(self.sampler.made, self.problem.validation))
        return self.sampler.system_of(runs, times * (self.sampler.timing.rows - 1) + 1)

    def lone_system(self, rows: int) -> System:
        run = replace(self.test[0], inputs=_repeated(self.test, rows))
        return self.alone.system_for(self.alone.replay(run, self.problem.step))

    def facts(self) -> dict[str, Any]:
        timing, description, problem = self.sampler.timing, self.plant.description, self.problem
        scenario = self.recipe.sampling.scenario
        kept = names(self.inputs + self.outputs)
        ports = description.with_causality("input", "output")
        others = [each.name for each in ports if each.name not in kept and not (each.dimensions or each.alias_of)]
        return {
            "left out": "the ports " + ", ".join(others[:12]) + ", ..." * (len(others) > 12) if others else "",
            "model": description.name,
            "tool": description.tool,
            "fixed values": self.plant.own_values(),
            "sampled in": scenario.name if scenario else "open loop",
            "varied": {name: list(limits) for name, limits in self.recipe.sampling.vary.items()},
            "signals": [*self.sampler.shapes, *(path.name for path in self.recipe.sampling.signals)],
            "run length (s)": timing.step * (timing.rows - 1),
            "bandwidth (Hz)": float(f"{timing.bandwidth:.3g}"),
            "training runs": len(problem.training) + len(self.added),
            "of these, added where it was worst": self.aimed,
            "runs to choose by": len(problem.validation),
            "held-out runs": len(self.test),
            "runs reused from storage": self.campaign.reused,
            "failed runs": self.sampler.failures,
            "sampling time (s)": round(self.campaign.seconds, 1),
        }


class Measured:
    """Logs."""

    instance = ""
    parameters: tuple[Port, ...] = ()
    doubts: tuple[str, ...] = ()

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        progress("Reading the logs", None)
        read = logs.read_logs(recipe.source, list(recipe.inputs), list(recipe.outputs), recipe.step)
        self.inputs, self.outputs = read.inputs, read.outputs
        self.scenarios: list[Case] = []
        self.dropped = read.dropped
        ports = self.inputs + self.outputs
        for port, spread in zip(
            ports, np.ptp(np.concatenate([np.c_[r.inputs, r.outputs] for r in read.runs]), axis=0), strict=True
        ):
            if not spread and port in self.outputs:
                raise InputError(f"The output '{port.name}' never changes in the logs. Leave it out.")
        tests = [
            run
            for path in recipe.validation.logs
            for run in logs.runs_of(
                logs.read_signals(path, self.inputs, self.outputs), len(self.inputs), read.step, path
            )[0]
        ]
        self.split = split = logs.split(read.runs, tests)
        if move_together(split.joined):
            raise InputError(
                "In the logs, an input is constant or follows from the others, so its effect cannot be told apart. "
                f"Name fewer than {', '.join(names(self.inputs))} with --input."
            )
        self.problem = Problem(
            step=read.step,
            inputs=tuple(names(self.inputs)),
            outputs=tuple(names(self.outputs)),
            parameters=(),
            training=split.training,
            validation=split.validation,
            known_start=False,
            feedthrough=logs.find_feedthrough(split.joined),
            warm_up=split.warm_up,
            joined=split.joined,
        )

    def held_out(self, linear: bool) -> list[Case]:
        return [
            Case.of_log(f"stretch {number}", run, self.inputs, self.problem.step, self.split.warm_up)
            for number, run in enumerate(self.split.test, 1)
        ]

    def lengthen(self, linear: Surrogate, seconds_left: Callable[[], float]) -> bool:
        return False

    def widen(self, in_time: InTime) -> bool:
        return False

    def more_runs(self, worst: Sequence[Run], count: int, in_time: InTime) -> Sequence[Run]:
        return ()

    def envelope(self) -> dict[str, Range]:
        return _observed(self.inputs + self.outputs, [np.c_[run.inputs, run.outputs] for run in self.split.joined])

    def hardest(self, difficulty: Callable[[System], float]) -> Case | None:
        return None

    def long_system(self, times: int) -> System:
        return self.lone_system(times * min(max(map(len, self.split.test)), _LONGEST_LOG_RUN))

    def lone_system(self, rows: int) -> System:
        run = Run(_repeated(self.split.joined, rows), np.empty((rows, 0)))
        return Case.of_log("", run, self.inputs, self.problem.step, 0).system

    def facts(self) -> dict[str, Any]:
        split = self.split
        return {
            "left out": f"{self.dropped} rows without values or in short stretches" if self.dropped else "",
            "training rows": sum(map(len, split.training)),
            "rows to choose by": sum(len(run) - split.warm_up for run in split.validation),
            "held-out rows": sum(len(run) - split.warm_up for run in split.test),
            "rows that set a held-out start": split.warm_up,
        }
