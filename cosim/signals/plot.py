"""Draws a table's signals over time, in bounded memory however long the table is."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cosim.errors import InputError
from cosim.files import PathLike, replacing
from cosim.signals.blocks import numeric_blocks
from cosim.signals.table import Table

MAX_PANELS, MAX_LINES = 8, 10
_BUCKETS = 2000

Line = tuple[np.ndarray, np.ndarray]


def check_plot_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot tell the format of the plot {path} from its name. End it in .png, .svg or .pdf.")


def plot_table(table: Table, path: PathLike) -> None:
    """Save a picture of the numeric columns: one panel per unit, and one per signal that has no unit."""
    _plot([table], path)


def plot_file(results: PathLike, path: PathLike, units: dict[str, str] | None = None) -> None:
    """The same for a file that `TableWriter` wrote. A CSV file does not know its `units`."""
    _plot(numeric_blocks(Path(results), units), path)


def decimated(time: np.ndarray, values: np.ndarray) -> Line:
    """A line that looks the same but is short: each sliver of time keeps its first, lowest, highest and last value."""
    if len(time) <= 4 * _BUCKETS:
        return time, values
    starts = np.unique(np.searchsorted(time, np.linspace(time[0], time[-1], _BUCKETS, endpoint=False)))
    ends = np.append(starts[1:], len(time)) - 1
    middles = (time[starts] + time[ends]) / 2
    kept = values[starts], np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts), values[ends]
    return np.column_stack((time[starts], middles, middles, time[ends])).ravel(), np.column_stack(kept).ravel()


def _panels(names: list[str], units: dict[str, str]) -> list[list[str]]:
    def grouped(apart: bool) -> list[list[str]]:
        groups: dict[tuple[str, str], list[str]] = {}
        for name in names:
            unit = units.get(name, "")
            groups.setdefault((unit, name if apart and not unit else ""), []).append(name)
        return list(groups.values())

    groups = grouped(apart=True) if len(grouped(apart=True)) <= MAX_PANELS else grouped(apart=False)
    # Every unit gets a panel before any gets a second one.
    starts = range(0, MAX_PANELS * MAX_LINES, MAX_LINES)
    return [group[start : start + MAX_LINES] for start in starts for group in groups if group[start:]][:MAX_PANELS]


def _plot(blocks: Iterable[Table], path: PathLike) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    check_plot_path(path)
    first, numeric = Table(np.empty(0), {}), []
    panels: list[list[str]] = []
    lines: dict[str, Line] = {}
    for block in blocks:
        if not panels:
            first, numeric = block, [name for name in block.names if block[name].dtype.kind in "fiub"]
            panels = _panels(numeric, block.units)
        for name in (name for panel in panels for name in panel):
            time, values = lines.get(name, (np.empty(0), np.empty(0)))
            more = decimated(block.time, np.asarray(block[name], dtype=float))
            lines[name] = np.append(time, more[0]), np.append(values, more[1])
            if len(lines[name][0]) > 40 * _BUCKETS:
                lines[name] = decimated(*lines[name])
    if not panels:
        raise InputError("There is nothing to plot. Record at least one numeric variable.")

    with rc_context({"text.parse_math": False}), replacing(path) as draft:
        figure = Figure(figsize=(10, max(4, 0.6 + 2.1 * len(panels))), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, panel in zip(column, panels, strict=True):
            handles = []
            for name in panel:
                time, values = decimated(*lines[name])
                style = "default" if first[name].dtype.kind == "f" else "steps-post"
                # Past this size the arithmetic on the axis limits overflows.
                shown = np.where(np.abs(values) < 1e300, values, np.nan)
                handles += axes.plot(time, shown, linewidth=1.1, drawstyle=style, marker="." if len(time) < 2 else "")
            labels = [name if len(name) <= 40 else f"…{name[-39:]}" for name in panel]
            axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
            axes.set_ylabel(first.units.get(panel[0], ""))
            axes.margins(x=0)
            axes.grid(alpha=0.3)
        column[-1].set_xlabel("time [s]")
        if len(lines) < len(numeric):
            figure.suptitle(f"{len(lines)} of {len(numeric)} signals")
        figure.savefig(draft, dpi=120)
