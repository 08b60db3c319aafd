"""`pysurr calibrate`: fits an FMU's parameters to a log in which the inputs are known."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import tomli_w
from threadpoolctl import threadpool_limits

from cosim.errors import InputError
from cosim.files import PathLike, replacing
from cosim.fmu.batched.model import names_of
from cosim.progress import Progress, silent
from cosim.signals.table import Table, TableSource
from cosim.system.plain import by_name, ranges_by_name
from cosim.system.setups import check_choice
from cosim.system.system import Value
from pysurr.inverse import glitches
from pysurr.inverse.confidence import half_widths
from pysurr.inverse.experiment import Interpolation, destinations, read_experiment
from pysurr.inverse.output_error import Box, OutputError

FORMAT = 1
MAX_PARAMETERS = 100
_TOO_WIDE = 0.25
"""A parameter is undetermined if its interval reaches this far, on each side, through its range."""


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    values: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    """At 95 % confidence, within the range that was given."""
    undetermined: list[str]
    """Parameters for which other values fit as well."""
    replay: Table
    replay_error: dict[str, float]
    """The RMS difference from the measurement, in percent of the signal's standard deviation."""
    interpolation: Interpolation
    notes: list[str]
    files: list[Path] = field(default_factory=list)

    def rows(self) -> list[list[str]]:
        return [
            [
                name,
                f"{self.values[name]:.7g}",
                "not determined" if name in self.undetermined else f"{lo:.7g} to {hi:.7g}",
            ]
            for name, (lo, hi) in self.intervals.items()
        ]

    def __repr__(self) -> str:
        lines = [f"{name} = {value}  ({interval})" for name, value, interval in self.rows()]
        lines += [
            f"{name}: off by {error:.3g} % of its standard deviation" for name, error in self.replay_error.items()
        ]
        written = [f"Wrote {', '.join(map(str, self.files))}."] if self.files else []
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes), *written])


def calibrate(
    source: TableSource,
    *,
    model: PathLike,
    parameters: Mapping[str, tuple[float, float]],
    values: Mapping[str, Value] | None = None,
    interpolation: Interpolation | Literal["auto"] = "auto",
    output: PathLike | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Calibration:
    """Find the `parameters`, each within its range, with which the FMU `model` best reproduces a log.

    `interpolation` is how the inputs move between rows; by default whichever fits clearly best, else linear.
    The values go to the TOML file `output`, and an HTML page to `report` (by default beside `output`).
    """
    values, parameters = by_name("values", values), ranges_by_name("parameters", parameters)
    if interpolation != "auto":
        check_choice("interpolation", interpolation, Interpolation)
    if output is not None:
        if Path(output).suffix.lower() != ".toml":
            raise InputError(f"The values are written as TOML, so {output} does not fit. End the name in .toml.")
        report = report or Path(output).with_suffix(".html")
    files = destinations([output, report], source, model)
    box = _checked_box(model, parameters, values)
    experiment = given = read_experiment(source, model, values, fitted=parameters)
    for port in experiment.smooth + experiment.held:
        if port.name in parameters:
            raise InputError(f"'{port.name}' is both a column of the log and to be fitted. Leave out one of the two.")
    if interpolation == "smooth" and not experiment.has_distinct_times:
        raise InputError("The log repeats a time, which is a jump, so its inputs cannot be smooth. Use 'linear'.")

    spikes = glitches.spikes_of(given)
    with given.model() as batched, threadpool_limits(1):
        while True:
            experiment = glitches.without(given, spikes)
            problem = OutputError(batched, experiment, box, progress)
            fit, *rivals = problem.solve(None if interpolation == "auto" else interpolation, seed)
            place, outputs = fit.place[: len(parameters)], problem.outputs(fit)
            # A spike that the model makes too, as in an impact, is real, and may be all that shows a parameter.
            if len(fewer := glitches.unexplained(spikes, given.time, outputs)) == len(spikes):
                break
            spikes = fewer
        progress("Estimating the confidence intervals", None)
        widths = half_widths(problem, fit)[: len(parameters)]
    widths += np.max([np.abs(each.place[: len(parameters)] - place) for each in (fit, *rivals)], axis=0)
    errors = experiment.misfit(outputs)
    if experiment.contradicts(errors).all():
        # The curvature around a fit that explains nothing says nothing of where the truth lies.
        widths[:] = 1
    lowest, highest = (box.values(np.clip(place + way * widths, 0, 1)) for way in (-1, 1))
    undetermined = [name for name, width in zip(parameters, widths, strict=True) if width > _TOO_WIDE]

    notes = [f"The log cannot determine {', '.join(undetermined)}: other values fit about as well."] * bool(
        undetermined
    )
    for name, at in zip(parameters, place, strict=True):
        if min(at, 1 - at) < 1e-4 and name not in undetermined:
            notes.append(f"'{name}' is at the end of its range. Widen the range, unless that end is physical.")
    if fit.interpolation != "linear" and interpolation == "auto":
        notes.append(f"The inputs fit best with the interpolation '{fit.interpolation}' between rows.")
    if len(fit.place) > len(parameters):
        notes.append("The log does not begin in the FMU's start state, so that state was fitted too.")
    if (errors > 0.3).any():
        notes.append("The model leaves much of the measurement unexplained. Check the ranges, inputs and units.")
    result = Calibration(
        box.values(place),
        {name: (lowest[name], highest[name]) for name in parameters},
        undetermined,
        experiment.table(outputs),
        {port.name: float(100 * error) for port, error in zip(experiment.sensors, errors, strict=True)},
        fit.interpolation,
        notes + glitches.notes(experiment, spikes) + experiment.notes(),
        files,
    )
    with ExitStack() as drafts:
        if output is not None:
            content = {"version": FORMAT, "undetermined": undetermined, "values": result.values}
            text = tomli_w.dumps(content | {"intervals": result.intervals})
            drafts.enter_context(replacing(output)).write_text(text, encoding="utf-8")
        if report is not None:
            from pysurr.inverse.report import calibration_report

            drafts.enter_context(replacing(report)).write_text(calibration_report(experiment, result), encoding="utf-8")
    return result


def _checked_box(model: PathLike, parameters: Mapping[str, tuple[float, float]], values: dict[str, Value]) -> Box:
    if not 0 < len(parameters) <= MAX_PARAMETERS:
        raise InputError(f"Name from 1 to {MAX_PARAMETERS} parameters with their ranges, as in --parameter k=1:10.")
    for name, (low, high) in parameters.items():
        if not -math.inf < low < high < math.inf:
            raise InputError(f"The range of '{name}' is {low:g} to {high:g}. Give finite limits, the lower one first.")
        if name in values:
            raise InputError(f"'{name}' is both to be fitted and set to a value. Leave out one of the two.")
        ports = names_of(model, values).ports(name)
        if len(ports) != 1 or not ports[0].variable.is_real:
            raise InputError(f"'{name}' is not one real number, so it cannot be fitted. Give it a value with --set.")
        for limit in (low, high):
            names_of(model, values | {name: limit})
    return Box(list(parameters), *np.array(list(parameters.values()), float).T)
