"""`pysurr recover`: finds the inputs that caused a measured response."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from cosim.errors import InputError, RunError
from cosim.files import PathLike, Scratch, replacing
from cosim.fmu.batched.model import BatchedModel
from cosim.progress import Progress, silent
from cosim.signals.table import Table, TableSource
from cosim.signals.write import check_table_path, write_table
from cosim.system.names import Port
from cosim.system.setups import check_choice
from cosim.system.system import Value
from pysurr.inverse import glitches, identifiability
from pysurr.inverse.estimate import Estimate, Estimator, StartState
from pysurr.inverse.experiment import Experiment, destinations, read_experiment

if TYPE_CHECKING:
    from pysurr.surrogates.definition import Surrogate

Method = Literal["smoother", "pinn", "pinn-paper"]

BAND = 1.959964
"""Standard deviations on each side of the 95 % band."""


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    table: Table
    """At the log's times: each unknown NAME and, from the default method, its 95 % band NAME_lower and NAME_upper."""
    replay: Table
    """The sensors' signals when the FMU runs freely under the recovered force; NaN if it cannot."""
    replay_error: dict[str, float]
    """The RMS difference from the measurement, in percent of the signal's standard deviation."""
    noise: dict[str, float]
    """Each sensor's estimated standard deviation, which includes what the model cannot explain."""
    start: dict[str, float]
    """The state at the log's first row."""
    breaks: dict[str, list[float]]
    """The times near which each force or its slope jumps."""
    notes: list[str]
    sensor: "Surrogate | None" = None
    files: list[Path] = field(default_factory=list)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name]

    def __repr__(self) -> str:
        lines = []
        for name in self.breaks:
            size = f"{name}: RMS {np.sqrt(np.mean(self[name] ** 2)):.4g} {self.table.units.get(name, '')}".rstrip()
            if f"{name}_upper" in self.table.columns:
                size += f", typically ± {np.median(self[f'{name}_upper'] - self[name]):.2g} (95 %)"
            lines.append(size)
        lines += [
            f"{name}: noise {self.noise[name]:.2g}, replay off by {error:.3g} % of its standard deviation"
            for name, error in self.replay_error.items()
        ]
        written = [f"Wrote {', '.join(map(str, self.files))}."] if self.files else []
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes), *written])


def recover(
    source: TableSource,
    *,
    model: PathLike,
    unknown: str | Sequence[str],
    values: Mapping[str, Value] | None = None,
    method: Method = "smoother",
    start_state: StartState = "auto",
    output: PathLike | None = None,
    report: PathLike | None = None,
    sensor: PathLike | None = None,
    epochs: int | None = None,
    physics_weight: float = 0.1,
    seed: int = 0,
    progress: Progress = silent,
) -> Recovery:
    """Recover the inputs `unknown` of the FMU `model` from a log of its outputs and its other inputs.

    The table goes to `output`, an HTML page to `report` (by default beside `output`), and a virtual force sensor to the
    FMU `sensor`. `epochs` and `physics_weight` are the networks'; the default method uses `seed` only to probe an FMU
    that offers nothing but co-simulation.
    Raises `InputError` if the sensors cannot determine the force, and `RunError` if the FMU or the iteration fails
    or no force explains the log.
    """
    check_choice("method", method, Method)
    check_choice("start state", start_state, StartState)
    if not (names := [unknown] if isinstance(unknown, str) else list(unknown or ())):
        raise InputError("Name the input to recover, as in --unknown f.")
    if (epochs is not None and epochs < 1) or not 0 < physics_weight < np.inf:
        raise InputError("The number of epochs and the physics weight must be above 0.")
    if output is not None:
        check_table_path(output)
        report = report or Path(output).with_suffix(".html")
    files = destinations([output, report, sensor], source, model)
    if sensor is not None and Path(sensor).suffix.lower() != ".fmu":
        raise InputError(f"The virtual sensor is an FMU, so {sensor} does not fit. End the name in .fmu.")
    whole = read_experiment(source, model, values or {}, names)
    experiment = whole.until_last_measurement().with_gaps_filled()
    identifiability.check_count(experiment)
    if sensor is not None:
        from pysurr.inverse.sensor import check_possible

        check_possible(experiment)

    spikes = glitches.spikes_of(given := experiment)
    with ExitStack() as stack:
        experiment = glitches.without(given, spikes)
        original = batched = stack.enter_context(experiment.model())
        if not original.has_equations:
            from pysurr.inverse import stand_in

            progress("Identifying the FMU's equations", None)
            experiment = stand_in.with_stand_in(original, experiment, stack.enter_context(Scratch()), seed)
            batched = stack.enter_context(experiment.model())
        pulses = []
        if spikes:
            responses = Estimator(batched, experiment, start_state).pulse_responses()
            pulses = [spike for spike in spikes if glitches.may_be_a_pulse(experiment, spike, responses)]
        given = glitches.without(given, dropped := [spike for spike in spikes if spike not in pulses])
        experiment = replace(experiment, measured=given.measured)
        # The matrices are tiny, and threads only get in each other's way.
        with threadpool_limits(1):
            estimator = Estimator(batched, experiment, start_state)
            estimate = estimator.final(progress) if method == "smoother" else estimator.rough(progress)
        identifiability.check_agreement(experiment, estimate.prior.noise)
        if method != "smoother":
            from pysurr.inverse.pinn import Training, train

            training = Training(method == "pinn-paper", epochs, physics_weight, seed)
            estimate = train(batched, experiment, estimate, training, progress)
        estimate.notes.extend(glitches.notes(given, dropped, pulses))
        if batched is not original:
            estimate.notes.append(stand_in.confirm(original, batched, given, estimate))
        if experiment.logged.sum() < len(whole.time):
            estimate.notes.append(f"No sensor records after t = {experiment.time[-1]:.9g} s, so the force ends there.")
        recovery = replace(_summarised(batched, experiment, estimate), files=files)

    if sensor is not None:
        recovery = _with_sensor(recovery, experiment, estimate, progress)
    # Drafts first, so that a failure leaves the earlier results as they were, and all of them.
    with ExitStack() as drafts:
        if sensor is not None and recovery.sensor:
            from pysurr.exporters.export import export

            export(recovery.sensor, drafts.enter_context(replacing(sensor)), platforms=["host"], progress=progress)
        if report is not None:
            from pysurr.inverse.report import recovery_report

            progress("Writing the report", None)
            page = recovery_report(given, recovery, method)
            drafts.enter_context(replacing(report)).write_text(page, encoding="utf-8")
        if output is not None:
            write_table(recovery.table, output)
    return recovery


def _with_sensor(recovery: Recovery, experiment: Experiment, estimate: Estimate, progress: Progress) -> Recovery:
    from pysurr.inverse.sensor import virtual_sensor

    progress("Tuning the virtual sensor", None)
    sensor = virtual_sensor(experiment, estimate)
    (error,) = sensor.scores.values()
    note = f"On this log the virtual sensor, which is linear and sees only the past, is {error:.2g} % off this force."
    return replace(recovery, sensor=sensor, notes=[*recovery.notes, note])


def _summarised(batched: BatchedModel, experiment: Experiment, estimate: Estimate) -> Recovery:
    logged, notes = experiment.logged, list(estimate.notes)
    columns: dict[str, np.ndarray] = {}
    units: dict[str, str] = {}
    for index, port in enumerate(experiment.unknowns):
        force = estimate.force[logged, index]
        own = {port.name: force}
        if estimate.deviation is not None:
            half = BAND * estimate.deviation[logged, index]
            own |= {f"{port.name}_lower": force - half, f"{port.name}_upper": force + half}
            if np.median(half) > np.sqrt(np.mean(force**2)):
                notes.append(f"The band of '{port.name}' is wider than the force: this log cannot tell it from zero.")
        columns |= own
        units |= dict.fromkeys(own, port.variable.unit.name) if port.variable.unit else {}
    try:
        free = replace(estimate.path.points(experiment), states=None)
        outputs = batched.run(free, start_state=estimate.path.states[0]).outputs
    except RunError as error:
        outputs = np.full_like(experiment.measured, np.nan)
        notes.append(f"The replay failed, as it may where the model is unstable. {error}")
    errors = experiment.misfit(outputs)
    if (np.isfinite(errors) & (errors > 3 * estimate.prior.noise / experiment.spread + 0.01)).any():
        notes.append("The replay drifts from the measurement: the model is unstable or chaotic, or misses something.")
    elif (estimate.prior.noise > 0.3 * experiment.spread).any():
        notes.append("Much of the measurement is left over as noise. If it is not that noisy, check the model.")
    breaks = sorted(estimate.prior.breaks)
    return Recovery(
        Table(experiment.time[logged], columns, units),
        replay=experiment.table(outputs),
        replay_error=_by_name(experiment.sensors, 100 * errors),
        noise=_by_name(experiment.sensors, estimate.prior.noise),
        start=_by_name(batched.states, estimate.path.states[0]),
        breaks={
            port.name: [float(experiment.time[row : row + 2].mean()) for force, row, _ in breaks if force == index]
            for index, port in enumerate(experiment.unknowns)
        },
        notes=notes + experiment.notes(),
    )


def _by_name(ports: Sequence[Port], values: np.ndarray) -> dict[str, float]:
    return {port.name: float(value) for port, value in zip(ports, values, strict=True)}
