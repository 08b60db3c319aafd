"""A co-simulation FMU hides its equations. If it is linear they can be identified, and the result checked on it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cosim.errors import InputError
from cosim.fmu.batched.host import Points
from cosim.fmu.batched.model import BatchedModel, names_of
from cosim.system.names import Port
from pysurr.exporters.export import export
from pysurr.fitting.linear.identify import identify
from pysurr.fitting.problem import Problem
from pysurr.inverse.estimate import Estimate
from pysurr.inverse.experiment import Experiment, described
from pysurr.runs import Run
from pysurr.sampling.excitation import steps
from pysurr.surrogates import definition
from pysurr.surrogates.simulate import simulate
from pysurr.validation.metrics import rmse

_MOST_ROWS = 4000
_RUNS = 4
_ALLOWED = 0.005
"""The RMS difference between the FMU and its stand-in, over the signal's spread."""


def _refusal(experiment: Experiment, cause: str) -> InputError:
    return InputError(
        f"{experiment.fmu} offers only co-simulation, which hides its equations, and {cause}. "
        "Export it for Model Exchange (FMI 2 or 3)."
    )


def _not_linear(experiment: Experiment, error: float) -> InputError:
    return _refusal(experiment, f"a linear model does not describe it (it is at least {100 * min(error, 1):.3g} % off)")


def with_stand_in(original: BatchedModel, experiment: Experiment, folder: Path, seed: int) -> Experiment:
    """The same experiment on a linear FMU with equations, which is written to the `folder`."""
    if experiment.held:
        raise _refusal(experiment, f"a linear model cannot follow its discrete input '{experiment.held[0].name}'")
    inputs, random = experiment.unknowns + experiment.smooth, np.random.default_rng(seed)
    step, rows = experiment.step, int(np.clip(len(experiment.time), 1000, _MOST_ROWS))
    centre = np.append(experiment.resting, experiment.smooth_inputs[0])

    def run(changes: np.ndarray) -> Run:
        time = experiment.time[0] + step * np.arange(rows)
        return Run(
            centre + changes, original.run(Points(time, (centre + changes)[:, :, None], np.zeros((rows, 0)))).outputs
        )

    def signal() -> np.ndarray:
        return np.asarray(steps(random, rows, 0.1) + 0.3 * random.uniform(-1, 1, rows))

    # Each input is scaled until it moves the sensors about as much as they move in the log.
    idle, sizes = run(np.zeros((rows, len(inputs)))), np.array([abs(port.variable.nominal or 1.0) for port in inputs])
    for index, alone in enumerate(np.eye(len(inputs))):
        effect = (run(np.outer(signal(), alone * sizes)).outputs - idle.outputs).std(axis=0) / experiment.spread
        sizes[index] /= effect.max() or 1
    runs = [run(sizes * np.column_stack([signal() for _ in inputs])) for _ in range(_RUNS)]
    depends = [port.variable.depends_on for port in experiment.sensors]
    problem = Problem(
        step,
        tuple(port.name for port in inputs),
        tuple(port.name for port in experiment.sensors),
        (),
        training=runs[1:],
        validation=runs[:1],
        known_start=True,
        feedthrough=np.array([[each is None or port.variable.name in each for port in inputs] for each in depends]),
        idle=idle,
    )
    linear = identify(problem).continuous
    spread = np.maximum(runs[0].outputs.std(axis=0), experiment.spread)
    error = float((rmse(simulate(linear, runs[0].inputs) - runs[0].outputs) / spread).max())
    if not error < _ALLOWED:
        raise _not_linear(experiment, error)

    def plain(ports: list[Port]) -> tuple[definition.Port, ...]:
        return tuple(replace(described(port), minimum=None, maximum=None) for port in ports)

    starts = tuple(replace(port, start=float(start)) for port, start in zip(plain(inputs), centre, strict=True))
    fmu = export(
        replace(linear, inputs=starts, outputs=plain(experiment.sensors)),
        folder / f"{experiment.fmu.stem}.fmu",
        platforms=["host"],
    )
    names = names_of(fmu, {})
    unknowns, smooth, sensors = (
        [names.ports(port.name)[0] for port in ports]
        for ports in (experiment.unknowns, experiment.smooth, experiment.sensors)
    )
    return replace(experiment, fmu=fmu, values={}, unknowns=unknowns, smooth=smooth, sensors=sensors)


def confirm(original: BatchedModel, stand_in: BatchedModel, experiment: Experiment, estimate: Estimate) -> str:
    """Both must answer the recovered force alike. Returns a note for the user."""
    points = replace(estimate.path.points(experiment), states=None)
    differences = original.run(points).outputs - stand_in.run(points).outputs
    error = float((rmse(differences) / experiment.spread).max())
    if not error < 4 * _ALLOWED:
        raise _not_linear(experiment, error)
    return (
        "The FMU offers only co-simulation, so a linear model was identified from it. "
        f"Under the recovered force the two differ by {100 * error:.2g} %, which the band leaves out."
    )
