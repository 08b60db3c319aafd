"""The plots of the reports, as data addresses that a page can hold."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from PIL import Image

from cosim.signals.plot import decimated
from pysurr.surrogates.definition import Port
from pysurr.validation.scores import Comparison

MAX_OUTPUTS = 6
REFERENCE_COLOUR, COLOURS = "#b3bac4", ("#1259c3", "#d9730d", "#1c8a5a", "#9746b3")
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.xmargin": 0,
    "axes.formatter.limits": (-3, 5),
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Attempt:
    """One of the surrogates that the search tried."""

    family: str
    weights: int
    error: float
    seconds: float
    chosen: bool


def new_figure(height: float) -> Figure:
    """With fixed margins, since an automatic layout takes longer than the drawing."""
    figure = Figure(figsize=(10, height + 0.4), dpi=130)
    top, bottom = 1 - 0.5 / (height + 0.4), 0.45 / (height + 0.4)
    figure.subplots_adjust(left=0.08, right=0.98, top=top, bottom=bottom, wspace=0.22, hspace=0.22)
    return figure


def data_address(figure: Figure) -> str:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    # A palette makes the picture a third of the size, and every surrogate FMU carries its report.
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(picture := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"


def _logarithmic(axes: Axes, fine: bool = False) -> None:
    axes.set_yscale("log", nonpositive="mask")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    if fine:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=99))


def axis_label(port: Port) -> str:
    name = port.name if len(port.name) <= 24 else f"…{port.name[-23:]}"
    return f"{name} [{port.unit.name}]" if port.unit and port.unit.name else name


def responses(
    comparisons: Mapping[str, Comparison],
    outputs: Sequence[Port],
    inputs: Sequence[Port] = (),
    original: str = "original",
) -> str:
    """For each output of one case, the signals on the left and the errors on the right. The keys label the lines."""
    case = next(iter(comparisons.values())).case
    # Two surrogates' errors may lie decades apart.
    shown, logarithmic = outputs[:MAX_OUTPUTS], len(comparisons) > 1
    with rc_context(STYLE):
        figure = new_figure(0.7 + 1.9 * len(shown) + 1.2 * bool(inputs))
        heights = [1.9] * len(shown) + [1.2] * bool(inputs)
        grid = figure.subplots(len(heights), 2, sharex=True, squeeze=False, height_ratios=heights)
        for index, (port, (signals, errors)) in enumerate(zip(shown, grid, strict=False)):
            reference = case.reference.outputs[:, index]
            signals.plot(*decimated(case.time, reference), color=REFERENCE_COLOUR, linewidth=3, label=original)
            for colour, (name, comparison) in zip(COLOURS, comparisons.items(), strict=False):
                # A surrogate that runs away must not flatten the rest of the picture.
                own = comparison.outputs[:, index]
                own = np.where(np.abs(own - reference) <= 5 * (np.ptp(reference) or np.inf), own, np.nan)
                signals.plot(*decimated(case.time, own), color=colour, linewidth=0.9, label=name)
                error = (own - reference)[case.warm_up :]
                error = np.abs(error) if logarithmic else error
                errors.plot(*decimated(case.time[case.warm_up :], error), color=colour, linewidth=0.8)
            if logarithmic:
                _logarithmic(errors)
                errors.set_ylim(bottom=max(errors.get_ylim()[0], 1e-11 * np.ptp(reference)))
            signals.set_ylabel(axis_label(port))
            errors.set_ylabel(f"error in {axis_label(port)}")
        if inputs:
            # The first input stands under the signals, and the second, or the first again, under the errors.
            for axes, index in zip(grid[-1], (0, min(1, len(inputs) - 1)), strict=True):
                axes.plot(*decimated(case.time, case.reference.inputs[:, index]), color="#4a5260", linewidth=0.8)
                axes.set_ylabel(axis_label(inputs[index]))
        for axes in grid[-1]:
            axes.set_xlabel("time [s]")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper left", ncols=4)
        return data_address(figure)


def search_history(attempts: Sequence[Attempt]) -> str:
    with rc_context(STYLE):
        figure = new_figure(2.8)
        axes = figure.subplots()
        for colour, family in zip(COLOURS, dict.fromkeys(each.family for each in attempts), strict=False):
            points = np.array([(each.seconds, each.error) for each in attempts if each.family == family])
            axes.plot(*points.T, "o", color=colour, markersize=4, label=family)
        chosen = next(each for each in attempts if each.chosen)
        axes.plot(chosen.seconds, chosen.error, "o", markersize=12, fillstyle="none", color="black", label="chosen")
        axes.set(xlabel="time since the fit began [s]", ylabel="NRMSE when choosing [%]")
        errors = [each.error for each in attempts if np.isfinite(each.error)]
        _logarithmic(axes, fine=max(errors, default=0) < 1e3 * min(errors, default=0))
        axes.set_xlim(0, 1.05 * max(each.seconds for each in attempts))
        figure.legend(loc="upper left", ncols=5)
        return data_address(figure)
