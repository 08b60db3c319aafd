"""The HTML reports of a recovery and of a calibration."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rc_context

from cosim.signals.plot import decimated
from cosim.signals.table import Table
from pysurr.inverse.experiment import Experiment, described
from pysurr.surrogates.definition import Port
from pysurr.validation.pictures import (
    COLOURS,
    MAX_OUTPUTS,
    REFERENCE_COLOUR,
    STYLE,
    axis_label,
    data_address,
    new_figure,
)
from pysurr.validation.report import page
from pysurr.validation.summary import number

if TYPE_CHECKING:
    from pysurr.inverse.calibrate import Calibration
    from pysurr.inverse.recover import Recovery

_BAND_POINTS = 2000


def force_picture(forces: Table, ports: Sequence[Port], truth: Table | None = None) -> str:
    """Each force on the left; on the right its band, and its error if the `truth` is known."""
    firsts = np.unique(np.linspace(0, len(forces) - 1, _BAND_POINTS).astype(int))
    with rc_context(STYLE):
        figure = new_figure(0.7 + 1.9 * len(ports))
        grid = figure.subplots(len(ports), 2, sharex=True, squeeze=False)
        for port, (signals, errors) in zip(ports, grid, strict=True):
            force = forces[port.name]
            if truth:
                signals.plot(
                    *decimated(truth.time, truth[port.name]), color=REFERENCE_COLOUR, linewidth=3, label="true"
                )
                errors.plot(*decimated(truth.time, truth[port.name] - force), color=COLOURS[1], linewidth=0.8)
            signals.plot(*decimated(forces.time, force), color=COLOURS[0], linewidth=0.9, label="recovered")
            if f"{port.name}_upper" in forces.columns:
                for axes, centre in ((signals, 0), (errors, force)):
                    low = np.minimum.reduceat(forces[f"{port.name}_lower"] - centre, firsts)
                    high = np.maximum.reduceat(forces[f"{port.name}_upper"] - centre, firsts)
                    style: Any = {"color": COLOURS[0], "alpha": 0.2, "linewidth": 0, "label": "95 % band"}
                    axes.fill_between(forces.time[firsts], low, high, **style)
            errors.set_visible(errors.has_data())
            signals.set(ylabel=axis_label(port))
            errors.set(ylabel=f"uncertainty of {axis_label(port)}")
        return _finished(figure, grid)


def _replay_picture(experiment: Experiment, replay: Table) -> str:
    shown = experiment.sensors[:MAX_OUTPUTS]
    with rc_context(STYLE):
        figure = new_figure(0.7 + 1.9 * len(shown))
        grid = figure.subplots(len(shown), 2, sharex=True, squeeze=False)
        for port, measured, (signals, errors) in zip(
            shown, experiment.measured[experiment.logged].T, grid, strict=False
        ):
            time, present, own = replay.time, np.isfinite(measured), replay[port.name]
            signals.plot(
                *decimated(time[present], measured[present]), color=REFERENCE_COLOUR, linewidth=3, label="measured"
            )
            signals.plot(*decimated(time, own), color=COLOURS[0], linewidth=0.9, label="replayed")
            errors.plot(*decimated(time[present], (own - measured)[present]), color=COLOURS[0], linewidth=0.8)
            signals.set(ylabel=axis_label(described(port)))
            errors.set(ylabel=f"error in {axis_label(described(port))}")
        return _finished(figure, grid)


def _finished(figure: Any, grid: np.ndarray) -> str:
    for axes in grid[-1]:
        axes.set_xlabel("time [s]")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=3)
    return data_address(figure)


def _page(
    title: str, experiment: Experiment, result: "Recovery | Calibration", own: dict[str, Any], facts: dict[str, str]
) -> str:
    worst = max(result.replay_error.values())
    replay = {
        "title": "Replay",
        "text": "The FMU ran freely from the first row to the last. What is left over should look like noise.",
        "pictures": [("The replay against the measurement", _replay_picture(experiment, result.replay))],
    }
    given = {
        "model": experiment.fmu.name,
        "set": ", ".join(f"{name} = {value}" for name, value in experiment.values.items()) or "nothing",
        "known inputs": ", ".join(port.name for port in experiment.smooth + experiment.held) or "none",
    }
    verdict = [f"The replay is off by {number(worst, '%')} of the signal's standard deviation.", *result.notes]
    tiles = [(number(error, "%"), f"replay error of {name}") for name, error in result.replay_error.items()]
    sections = [own, replay, {"title": "Details", "facts": given | facts}]
    return page(title, " ".join(verdict), worst < 30, tiles[:MAX_OUTPUTS], sections)


def recovery_report(experiment: Experiment, recovery: "Recovery", method: str) -> str:
    picture = force_picture(recovery.table, [described(port) for port in experiment.unknowns])
    force = {
        "title": "The force",
        "text": "The band allows for the noise, and takes the model and its parameters as exact."
        if method == "smoother"
        else "The network gives no band.",
        "pictures": [("Recovered from " + ", ".join(port.name for port in experiment.sensors), picture)],
    }
    facts = {
        "method": method,
        "noise": ", ".join(f"{name}: {noise:.3g}" for name, noise in recovery.noise.items()),
        "start state": ", ".join(f"{name} = {value:.6g}" for name, value in recovery.start.items()),
    }
    for name, times in recovery.breaks.items():
        facts |= {f"breaks in {name} [s]": ", ".join(f"{time:.6g}" for time in times[:100])} if times else {}
    return _page(
        f"{', '.join(recovery.breaks)} recovered through {experiment.fmu.name}", experiment, recovery, force, facts
    )


def calibration_report(experiment: Experiment, calibration: "Calibration") -> str:
    parameters = {"title": "Parameters", "table": [["Parameter", "Value", "95 % interval"], *calibration.rows()]}
    facts = {"inputs between rows": str(calibration.interpolation)}
    return _page(f"Calibration of {experiment.fmu.name}", experiment, calibration, parameters, facts)
