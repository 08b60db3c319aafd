"""Runs experiments on all cores or on a cluster, and keeps their results, so that a repeated fit resumes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np

from cosim.errors import InputError
from cosim.files import cache_folder
from cosim.locking import exclusively
from cosim.master.batch import Outcome, fingerprint, run_batch
from cosim.progress import Progress, silent
from cosim.reading import content_key
from cosim.signals.read import read_table
from cosim.system.system import System
from pysurr.runs import Run
from pysurr.sampling.plant import Experiment, Plant


@dataclass(frozen=True, eq=False)
class Result:
    experiment: Experiment
    run: Run | None
    """After a failure, the rows before it, if there were any."""
    failure: str | None = None


def default_folder(fmu: Path) -> Path:
    return cache_folder("campaigns") / f"{version('pysurr')}-{content_key(fmu)}"


@dataclass
class Campaign:
    folder: Path
    workers: int | None = None
    cluster: str | None = None
    progress: Progress = silent
    simulated: int = field(default=0, init=False)
    reused: int = field(default=0, init=False)
    seconds: float = field(default=0.0, init=False)

    def results(
        self,
        plant: Plant,
        experiments: Sequence[Experiment],
        activity: str,
        enough: Callable[[int], bool] = lambda started: False,
    ) -> list[Result]:
        """In the order of the experiments. No more are started once there are `enough`."""
        began = time.monotonic()
        keys: list[str] = []
        self.progress(activity, 0.0)

        def systems() -> Iterator[tuple[str, System]]:
            for experiment in experiments:
                if enough(len(keys)):
                    return
                system = plant.system_for(experiment)
                keys.append(key := fingerprint(system))
                if keys.count(key) == 1:
                    yield key, system

        outcomes: dict[str, Outcome] = {}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep the campaign in {self.folder}: {error.strerror}. Name another.") from None
        with exclusively(self.folder / "campaign", "Waiting for another fit of the same FMU", self.progress):
            for outcome in run_batch(systems(), self.folder, workers=self.workers, cluster=self.cluster):
                if isinstance(outcome.failure, InputError):
                    raise outcome.failure
                outcomes[outcome.key] = outcome
                self.reused += outcome.reused
                self.simulated += not outcome.reused
                self.progress(activity, len(outcomes) / len(experiments))
            results = [_result(plant, each, outcomes[key]) for each, key in zip(experiments, keys, strict=False)]
        self.seconds += time.monotonic() - began
        return results


def _result(plant: Plant, experiment: Experiment, outcome: Outcome) -> Result:
    failure = str(outcome.failure) if outcome.failure else None
    if not outcome.path.exists():
        return Result(experiment, None, failure)
    run = plant.run_from(read_table(outcome.path, keep_gaps=True), experiment)
    finite = np.isfinite(np.c_[run.inputs, run.outputs]).all(axis=1)
    if not finite.all():
        rows = int(np.argmin(finite))
        run, failure = run.part(0, rows), failure or f"An output is not finite after {rows * experiment.step:g} s."
    elif len(run) < len(experiment.inputs):
        failure = failure or f"The FMU ended the run after {len(run) * experiment.step:g} s."
    return Result(experiment, run if len(run) else None, failure)
