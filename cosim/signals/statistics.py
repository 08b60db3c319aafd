"""Sums up a run's rows in a few numbers for each signal."""

from collections.abc import Iterable

import numpy as np

from cosim.signals.table import Table

Statistics = dict[str, float]


def statistics(blocks: Iterable[Table]) -> Statistics:
    """The end time, and each numeric signal's final, lowest and highest value and its mean over time."""
    names: list[str] = []
    start = None
    for table in filter(len, blocks):
        if start is None:
            start, names = table.time[0], [name for name in table.names if table[name].dtype.kind in "fiub"]
            low, high, area = np.full((3, 1 + len(names)), [[np.inf], [-np.inf], [0.0]])
            last = np.empty((1 + len(names), 0))
        block = np.hstack((last, [table.time, *(table[name] for name in names)]))
        low, high = np.minimum(low, block.min(axis=1)), np.maximum(high, block.max(axis=1))
        area, last = area + np.trapezoid(block, block[0]), block[:, -1:]
    if start is None:
        return {}
    final = last[:, 0]
    mean = area / (final[0] - start) if final[0] > start else final
    figures = {"final": final, "min": low, "max": high, "mean": mean}
    ended = {"end_time": float(final[0])}  # an FMU may end a run early
    return ended | {
        f"{kind}({name})": float(figures[kind][row]) for row, name in enumerate(names, 1) for kind in figures
    }
