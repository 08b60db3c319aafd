"""Decides which experiments to run, and turns their results into runs to train, choose and test on."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cosim.errors import RunError
from cosim.system.system import System
from pysurr.runs import Run
from pysurr.sampling.campaign import Campaign, Result
from pysurr.sampling.excitation import Channel, excite
from pysurr.sampling.plant import Experiment, Plant
from pysurr.sampling.probe import Timing
from pysurr.surrogates.definition import names

Role = Literal["training", "validation", "test"]
_STREAMS = {"training": 0, "validation": 1, "test": 2, "added": 3, "shaken": 4, "trial": 5}
_TRIALS, _TRIAL_SECONDS = 100, 3
"""In a scenario, the surrogate's partners may be slow."""
_TURNS = 5
_SHORTEST_RUN = 20


@dataclass
class Sampler:
    """Each role has its own random stream, so an experiment is the same however many others there are."""

    plant: Plant
    campaign: Campaign
    timing: Timing
    shapes: Sequence[str]
    seed: int
    failures: list[str] = field(default_factory=list, init=False)
    _drawn: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_STREAMS, 0), init=False)
    _origins: dict[Run, Experiment] = field(default_factory=dict, init=False)

    def sample(
        self, counts: Mapping[Role, int], in_time: Callable[[], bool], needed: bool = False
    ) -> dict[Role, list[Run]]:
        """So many new runs for each role. Failed ones are replaced, a few times over.

        When time is up, all roles fall short alike; but if they are `needed`, none is left without a run.
        """
        runs: dict[Role, list[Run]] = {role: [] for role in counts}
        activity = "Simulating the FMU" if needed else "Simulating more runs"
        for _ in range(4):
            missing = {role: count - len(runs[role]) for role, count in counts.items()}
            places = sorted(
                (bool(runs[role]), at / count, role) for role, count in missing.items() for at in range(count)
            )
            roles = [role for _, _, role in places]
            at_least = needed * sum(not each for each in runs.values())
            if roles and (at_least or in_time()):
                wanted = [self._experiment(role) for role in roles]
                for role, run in zip(roles, self._runs(wanted, activity, at_least, in_time), strict=False):
                    runs[role] += [run] if run else []
        if needed and not all(runs.values()):
            raise RunError(
                f"{len(self.failures)} runs of {self.plant.description.path.name} failed, which leaves too few. "
                f"Narrow the input ranges, or shorten --duration. The first: {self.failures[0]}"
            )
        return runs

    def replay(self, role: Role, signals: Sequence[np.ndarray]) -> list[Run]:
        """Runs on the user's own signals, each with a few sets of the varied values."""
        repeats = 3 if self.plant.varied else 1
        wanted = [replace(self._experiment(role), inputs=inputs) for inputs in signals for _ in range(repeats)]
        results = self.campaign.results(self.plant, wanted, "Simulating your signals") if wanted else []
        return list(filter(None, map(self._usable, results)))

    def like(self, runs: Sequence[Run], in_time: Callable[[], bool]) -> list[Run]:
        """A new run for each given one: its signals moved in time and partly new, its varied values nearby."""
        wanted = []
        for old in (self._origins[run] for run in runs):
            random = np.random.default_rng([self.seed, _STREAMS["added"], self._drawn["added"], 1])
            new = self._experiment("added")
            rows = np.arange(self.timing.rows) + random.integers(self.timing.rows // 10 + 1)
            kept = old.inputs[rows % len(old.inputs)]
            whole = np.array([channel.whole for channel in self.plant.channels], dtype=bool)
            inputs = np.where(whole, kept, 0.8 * kept + 0.2 * new.inputs)
            values = {name: 0.8 * old.values[name] + 0.2 * value for name, value in new.values.items()}
            wanted.append(Experiment(old.step, inputs, values))
        return list(filter(None, self._runs(wanted, "Adding runs where the surrogate is worst", 0, in_time)))

    def longer(self) -> list[Run]:
        """A test run of three times the usual length, or as much of it as there is before it fails."""
        parts = [self._experiment("test") for _ in range(3)]
        wanted = replace(parts[0], inputs=np.concatenate([part.inputs for part in parts]))
        (result,) = self.campaign.results(self.plant, [wanted], "Simulating a longer run")
        if result.failure and result.run and len(result.run) > self.timing.rows:
            self.failures.append(result.failure)
            result = replace(result, failure=None)
        return list(filter(None, [self._usable(result)]))

    def shaken(self, alone: Plant, runs: Sequence[Run]) -> list[Run]:
        """Replays the starts of closed-loop runs in open loop, with each input disturbed on its own."""
        wanted = []
        for index, run in enumerate(runs):
            random = np.random.default_rng([self.seed, _STREAMS["shaken"], index])
            rows = max(len(run) // 5, min(len(run), 100))
            reach = [Channel(each.name, -0.1, 0.1, 0) for each in alone.channels]
            shake = excite(
                random, reach, ["steps"] * len(reach), rows, 5 * self.timing.bandwidth * self.timing.step, True
            )
            shake *= [0 if each.whole else each.high - each.low for each in alone.channels]
            wanted.append(alone.replay(replace(run, inputs=run.inputs[:rows] + shake), self.timing.step))
        results = self.campaign.results(alone, wanted, "Simulating the FMU")
        outputs = np.concatenate([run.outputs for run in runs])
        low, high = outputs.min(axis=0), outputs.max(axis=0)
        kept = []
        for run in (result.run for result in results if result.run):
            # Without its partner the original may run away, to where no surrogate needs to follow.
            near = (np.abs(run.outputs - (low + high) / 2) <= high - low).all(axis=1)
            kept.append(run.part(0, len(run) if near.all() else int(np.argmin(near))))
        return [run for run in kept if len(run) >= _SHORTEST_RUN]

    def hardest(self, difficulty: Callable[[System], float]) -> Run | None:
        """The original's run on the most difficult of many new experiments, which are the same at each call."""
        if self.plant.limits:  # the most difficult would be one that runs into them
            return None
        found: list[float] = []
        deadline = time.monotonic() + _TRIAL_SECONDS
        while not found or (len(found) < _TRIALS and time.monotonic() < deadline):
            found.append(difficulty(self.plant.system_for(self._numbered("trial", len(found)))))
        if not max(found) > 0:
            return None
        (result,) = self.campaign.results(
            self.plant, [self._numbered("trial", int(np.argmax(found)))], "Simulating the FMU"
        )
        return self._usable(result)

    def made(self, run: Run) -> bool:
        return run in self._origins

    def system_of(self, runs: Sequence[Run], rows: int | None = None) -> System:
        """What made the first of the runs; with `rows`, their signals end to end, repeated up to that length."""
        inputs = np.concatenate([self._origins[run].inputs[: len(run)] for run in runs])
        inputs = inputs[np.arange(rows) % len(inputs)] if rows else inputs
        return self.plant.system_for(replace(self._origins[runs[0]], inputs=inputs))

    def _experiment(self, stream: str) -> Experiment:
        self._drawn[stream] += 1
        return self._numbered(stream, self._drawn[stream] - 1)

    def _numbered(self, stream: str, index: int) -> Experiment:
        random = np.random.default_rng([self.seed, _STREAMS[stream], index])
        channels, timing = self.plant.channels, self.timing
        # The shapes take turns, and in every other round the inputs differ in shape.
        mixed = index // len(self.shapes) % 2
        shapes = [self.shapes[(index + mixed * at) % len(self.shapes)] for at in range(len(channels))]
        inputs = excite(random, channels, shapes, timing.rows, timing.bandwidth * timing.step, full=index < 2)
        if index % 3 == 2 and not self.plant.fed_back:
            inputs[: max(1, timing.rows // 30)] = [channel.idle for channel in channels]
        return Experiment(timing.step, inputs, self._values(stream, index))

    def _values(self, stream: str, index: int) -> dict[str, float]:
        """Points of an additive sequence, which fill the box evenly however many are taken."""
        varied = self.plant.varied
        ratio = 2.0
        for _ in range(30):
            ratio = (1 + ratio) ** (1 / (len(varied) + 1))
        first = np.random.default_rng([self.seed, _STREAMS[stream]]).random(len(varied))
        shares = (first + index / ratio ** np.arange(1, len(varied) + 1)) % 1
        if stream == "training":  # on a face, a held-out run could repeat a training run
            shares = np.clip(1.1 * shares - 0.05, 0, 1)
        return {
            name: float(min(low + share * (high - low), high))
            for share, (name, (low, high)) in zip(shares, varied.items(), strict=True)
        }

    def _runs(
        self, wanted: Sequence[Experiment], activity: str, at_least: int, in_time: Callable[[], bool]
    ) -> list[Run | None]:
        results = self.campaign.results(
            self.plant, wanted, activity, lambda started: started >= at_least and not in_time()
        )
        for _ in range(_TURNS):
            leaving = [at for at, result in enumerate(results) if self._exit(result) is not None]
            if not leaving or not in_time():
                break
            again = self.campaign.results(self.plant, [self._turned(results[at]) for at in leaving], activity)
            for at, result in zip(leaving, again, strict=True):
                results[at] = result
        return list(map(self._usable, results))

    def _exit(self, result: Result) -> int | None:
        """The first row at which an output is outside its limits."""
        if not result.run or not self.plant.limits:
            return None
        columns = [names(self.plant.outputs).index(name) for name in self.plant.limits]
        low, high = np.array(list(self.plant.limits.values())).T
        outputs = result.run.outputs[:, columns]
        outside = np.flatnonzero(((outputs < low) | (outputs > high)).any(axis=1))
        return int(outside[0]) if len(outside) else None

    def _turned(self, result: Result) -> Experiment:
        """Reverses the inputs that drove an output out, from shortly before it left, as an operator would."""
        assert result.run is not None
        row, inputs = self._exit(result) or 0, result.experiment.inputs.copy()
        first = max(row - len(inputs) // 25, 0)
        idle, low, high = np.array([(each.idle, each.low, each.high) for each in self.plant.channels]).reshape(-1, 3).T
        outputs = result.run.outputs[: row + 1, [names(self.plant.outputs).index(name) for name in self.plant.limits]]
        lowest, highest = np.array(list(self.plant.limits.values())).T
        left = outputs[:, np.argmax((outputs[-1] < lowest) | (outputs[-1] > highest))]
        pushes = (inputs[:row] - idle) / (high - low)
        shares = np.abs(np.linalg.lstsq(pushes, np.diff(left))[0] * pushes[first:].sum(axis=0))
        guilty = shares >= 0.5 * shares.max(initial=0)
        inputs[first:] = np.where(guilty, np.clip(2 * idle - inputs[first:], low, high), inputs[first:])
        return replace(result.experiment, inputs=inputs)

    def _usable(self, result: Result) -> Run | None:
        """Up to where it left the limits. A run that failed inside them is noted and left out."""
        row = self._exit(result)
        if row is not None and row < _SHORTEST_RUN:
            self.failures.append(f"An output was outside its limits after {row * self.timing.step:g} s.")
        elif result.run and (row or not result.failure):
            run = result.run.part(0, row or len(result.run))
            self._origins[run] = result.experiment
            return run
        else:
            self.failures.append(result.failure or "")
        return None
