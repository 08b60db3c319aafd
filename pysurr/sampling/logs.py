"""Turns measured logs into uniformly sampled runs, and divides them for training, choosing and testing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike
from cosim.signals.columns import match_columns, numeric_columns, select_columns
from cosim.signals.read import read_table
from cosim.signals.table import Table
from cosim.system.units import parse_unit
from pysurr.runs import Run, check_port_counts
from pysurr.surrogates.definition import Port

MAX_ROWS = 20_000_000
_FEWEST_ROWS = 100
_GAP = 20
"""A pause of so many usual intervals ends a run, since nobody knows what the inputs did meanwhile."""


@dataclass(frozen=True, eq=False)
class Logs:
    step: float
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    runs: list[Run]
    dropped: int
    """Rows in stretches that are too short to use."""


@dataclass(frozen=True, eq=False)
class Split:
    training: list[Run]
    validation: list[Run]
    test: list[Run]
    joined: list[Run]
    """The training and validation rows in unbroken runs."""
    warm_up: int


def read_signals(path: PathLike, inputs: Sequence[Port], outputs: Sequence[Port] = (), required: bool = True) -> Table:
    """The columns for these ports, under their names and in their units, with NaN in empty cells.

    All are floats, except those of true and false, and those without gaps for a Boolean port.
    """
    ports = {port.name: port for port in (*inputs, *outputs)}
    logged = select_columns(read_table(path, needed=list(ports), keep_gaps=True), ports)
    table = numeric_columns(logged, ports)
    if required and (missing := [name for name in ports if name not in table.columns]):
        raise unknown_name("column", missing[0], read_table(path, keep_gaps=True).names, str(path))
    for name in table.columns.keys() & {port.name for port in inputs}:
        table.columns[name] = _held_if_logged_on_change(table.time, table[name])
    for name, column in table.columns.items():
        if logged[name].dtype == bool or (ports[name].type == "Boolean" and np.isfinite(column).all()):
            table.columns[name] = column > 0.5
    return table


def _held_if_logged_on_change(time: np.ndarray, column: np.ndarray) -> np.ndarray:
    """A sparse column is a smooth signal on a slower clock only if it comes regularly and moves little at a time."""
    known = np.isfinite(column)
    if known.mean() > 0.5:
        return column
    intervals, moves = np.diff(time[known]), np.abs(np.diff(column[known]))
    if len(moves) > 10 and intervals.std() < 0.3 * intervals.mean() and moves.mean() < 0.15 * np.ptp(column[known]):
        return column
    return column[np.maximum.accumulate(np.where(known, np.arange(len(column)), 0))]


def resampled(table: Table, name: str, time: np.ndarray, held: bool = False) -> np.ndarray:
    """Linear between the rows that have a value, or `held` from each. A Boolean takes the nearest row's."""
    known = np.isfinite(table[name])
    if held:
        return table[name][known][np.maximum(np.searchsorted(table.time[known], time, side="right") - 1, 0)]
    between = np.interp(time, table.time[known], table[name][known])
    return between.round() if table[name].dtype == bool else between


def read_logs(paths: Sequence[Path], inputs: Sequence[str], outputs: Sequence[str], step: float | None) -> Logs:
    """Without named inputs, every numeric column that is not an output is one. The first log's units count."""
    if not outputs or not inputs:
        first = read_table(paths[0], keep_gaps=True)
        numeric = [name for name in first.names if first[name].dtype.kind in "fiub"]
        if not outputs:
            raise InputError(
                f"Say which columns of {paths[0]} the surrogate is to reproduce, with --output NAME. "
                f"Its columns are: {', '.join(numeric[:20])}."
            )
        taken = match_columns(first, outputs).values()
        inputs = _default_inputs(paths, first, [name for name in numeric if name not in taken], list(taken))
        if not inputs:
            raise InputError(f"{paths[0]} has no column left to be an input. Add the signals that drove the system.")
    check_port_counts(len(inputs), len(outputs))
    if both := set(inputs) & set(outputs):
        raise InputError(f"'{min(both)}' is named as an input and as an output. Remove one of them.")
    table = read_signals(paths[0], list(map(Port, inputs)), list(map(Port, outputs)))
    ports = [Port(name, parse_unit(table.units[name]) if name in table.units else None) for name in table.names]
    ports = [replace(port, type="Boolean") if table[port.name].dtype == bool else port for port in ports]
    input_ports, output_ports = tuple(ports[: len(inputs)]), tuple(ports[len(inputs) :])
    tables = [table, *(read_signals(path, input_ports, output_ports) for path in paths[1:])]
    step = step or _usual_step(tables, paths[0])
    found = [runs_of(each, len(inputs), step, path) for each, path in zip(tables, paths, strict=True)]
    runs = [run for each, _ in found for run in each]
    starts = runs[0].inputs[0].tolist()
    input_ports = tuple(replace(port, start=start) for port, start in zip(input_ports, starts, strict=True))
    return Logs(step, input_ports, output_ports, runs, sum(dropped for _, dropped in found))


def _default_inputs(
    paths: Sequence[Path], first: Table, candidates: Sequence[str], outputs: Sequence[str]
) -> list[str]:
    """Those that vary. Among several, a near copy of an output is more likely a second sensor than its cause."""
    tables = [first, *(select_columns(read_table(path, keep_gaps=True), candidates) for path in paths[1:])]

    def varies(name: str) -> bool:
        columns = [table[name] for table in tables if name in table.columns and table[name].dtype.kind in "fiub"]
        values = np.concatenate(columns).astype(float)
        return len(np.unique(values[np.isfinite(values)])) > 1

    inputs = list(filter(varies, candidates))
    for name, output in product(inputs if len(inputs) > 1 else (), outputs):
        pair = first.matrix([name, output]) if first[output].dtype.kind in "fiub" else np.empty((0, 2))
        pair = pair[np.isfinite(pair).all(axis=1)]
        if len(pair) > 2 and np.ptp(pair, axis=0).all() and np.abs(np.corrcoef(pair.T)).min() > 0.98:
            raise InputError(
                f"In {paths[0]}, '{name}' is nearly a copy of '{output}'. Name the true inputs with --input."
            )
    return inputs


def _intervals(time: np.ndarray) -> np.ndarray:
    intervals = np.diff(time)
    return intervals[intervals > 0]


def _usual_step(tables: Sequence[Table], path: Path) -> float:
    """The mean interval apart from dropouts, which rounded or jittering time stamps do not disturb."""
    intervals = np.concatenate([_intervals(table.time) for table in tables])
    if not len(intervals):
        raise InputError(f"The time in {path} does not advance. Check its first column.")
    median = np.median(intervals)
    regular = np.abs(intervals - median) < 0.01 * median
    usual = intervals[regular if regular.mean() > 0.8 else intervals < _GAP * median].mean()
    # Digits that would not move the last row by a twentieth of a step are only rounding.
    rows = max(map(len, tables))
    return next(
        short for digits in range(1, 18) if abs((short := float(f"{usual:.{digits}g}")) - usual) * rows <= usual / 20
    )


def runs_of(table: Table, input_count: int, step: float, path: Path) -> tuple[list[Run], int]:
    """The stretches of a log in which every column has values, on a uniform grid; and the rows that are in none."""
    pauses = []
    for name in table.names:
        time = table.time[np.isfinite(table[name])]
        usual = max(step, float(np.median(_intervals(time))) if len(_intervals(time)) else 0)
        long = np.flatnonzero(np.diff(time) > _GAP * usual)
        pauses += [(-np.inf, time[0]), *zip(time[long], time[long + 1], strict=True), (time[-1], np.inf)]
    stretches, reached = [], -np.inf
    for begin, end in sorted(pauses):
        if begin > reached:
            stretches.append((reached, int((begin - reached) / step + 0.1) + 1))
        reached = max(reached, end)
    if sum(rows for _, rows in stretches) > MAX_ROWS:
        raise InputError(f"{path} makes more than {MAX_ROWS:,} rows in steps of {step:g} s. Give a longer --step.")
    runs, dropped = [], len(table)
    for begin, rows in stretches:
        if rows >= _FEWEST_ROWS:
            dropped -= int(np.diff(np.searchsorted(table.time, [begin, begin + step * rows]))[0])
            time = begin + step * np.arange(rows)
            first = int(np.searchsorted(table.time, begin))
            # Stamps that are only rounded must not smear one row into the next.
            if len(stamps := table.time[first : first + rows]) == rows and np.abs(stamps - time).max() < step / 10:
                time = stamps
            columns = np.array([resampled(table, name, time) for name in table.names]).T
            runs.append(
                Run(np.ascontiguousarray(columns[:, :input_count]), np.ascontiguousarray(columns[:, input_count:]))
            )
    if not runs:
        raise InputError(
            f"{path} has no unbroken stretch of {_FEWEST_ROWS} steps of {step:g} s. "
            "Give a longer log, or a shorter --step."
        )
    if dropped > len(table) / 2:
        raise InputError(
            f"{dropped} of the {len(table)} rows of {path} lack a value or lie in stretches of under {_FEWEST_ROWS} "
            "steps between pauses, and cannot be used. Record longer stretches, or remove those rows."
        )
    return runs, dropped


def split(runs: Sequence[Run], test: Sequence[Run] = ()) -> Split:
    """Holds out whole runs where there are many, else two tenths of each."""
    shortest = min(map(len, [*runs, *test]))
    warm_up = min(int(np.clip(shortest // 400, 50, 500)), shortest // 10)
    if len(runs) >= 7 and shortest > max(map(len, runs)) / 5:
        choosing, testing = list(runs[2::7]), [] if test else list(runs[5::7])
        training = [run for run in runs if run not in choosing + testing]
        return Split(training, choosing, testing or list(test), training + choosing, warm_up)
    parts = Split([], [], list(test), [], warm_up)
    for run in runs:
        edges = np.linspace(0, len(run), 11).astype(int)
        held = [(edges[block], edges[block + 1]) for block in _typical_blocks(run, edges)[: 1 if test else 2]]
        # The rows from which a held-out block's start is estimated are not scored, so they may be shared.
        blocks = [run.part(first - warm_up, end) for first, end in held]
        parts.test.extend(blocks[:-1])
        parts.validation.append(blocks[-1])
        parts.training.extend(_without(run, held))
        parts.joined.extend(_without(run, held[:-1]))
    return parts


def _typical_blocks(run: Run, edges: np.ndarray) -> list[int]:
    """Liveliest first, but those with the log's extremes last: they are what training can least do without."""
    rows = np.c_[run.inputs, run.outputs]
    lows, highs = np.minimum.reduceat(rows, edges[:-1]), np.maximum.reduceat(rows, edges[:-1])
    spans = np.maximum(highs.max(axis=0) - lows.min(axis=0), 1e-300)

    def merit(block: int) -> float:
        below = np.delete(lows, block, axis=0).min(axis=0) - lows[block]
        above = highs[block] - np.delete(highs, block, axis=0).max(axis=0)
        extreme = (highs[block] == highs.max(axis=0)) | (lows[block] == lows.min(axis=0))
        activity = ((highs[block] - lows[block]) / spans)[run.inputs.shape[1] :].min()
        return float(
            activity * (0.5 if extreme[run.inputs.shape[1] :].any() else 1)
            - 5 * np.max(np.maximum(below, above) / spans, initial=0)
        )

    return sorted(range(1, len(edges) - 1), key=merit, reverse=True)


def _without(run: Run, blocks: Sequence[tuple[int, int]]) -> list[Run]:
    bounds = [0, *(edge for block in sorted(blocks) for edge in block), len(run)]
    return [run.part(first, end) for first, end in zip(bounds[::2], bounds[1::2], strict=True) if end > first]


def find_feedthrough(runs: Sequence[Run]) -> np.ndarray:
    """Where an input's present row predicts an output clearly better than all past rows alone."""
    inputs, outputs = runs[0].inputs.shape[1], runs[0].outputs.shape[1]
    lags = int(np.clip(sum(map(len, runs)) // (20 * (inputs + outputs)), 2, min(20, max(2, 200 // (inputs + outputs)))))
    windows = []
    for run in runs:
        rows = np.c_[run.inputs, run.outputs][: 50_000 // len(runs) + 5 * lags]
        windows.append(np.lib.stride_tricks.sliding_window_view(rows, lags + 1, axis=0))
    window = np.concatenate(windows)
    window = (window - window.mean(axis=0)) / np.maximum(window.std(axis=0), 1e-300)
    past, now = window[:, :, :-1].reshape(len(window), -1), window[:, :, -1]
    news = now - past @ np.linalg.lstsq(past, now, rcond=1e-10)[0]

    def unexplained(channels: np.ndarray) -> np.ndarray:
        fitted = news[:, channels] @ np.linalg.lstsq(news[:, channels], news[:, inputs:])[0]
        return np.mean((news[:, inputs:] - fitted) ** 2, axis=0) + 1e-14

    every = np.arange(inputs)
    gains = np.array([unexplained(np.delete(every, channel)) / unexplained(every) for channel in every]).T
    return gains > 1.02 + 20 / len(window)
