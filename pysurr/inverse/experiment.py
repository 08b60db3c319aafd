"""A log, matched to the inputs and outputs of an FMU."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.interpolate import make_interp_spline

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike, check_suffix, writable
from cosim.fmu.batched.host import Points
from cosim.fmu.batched.model import BatchedModel, names_of, start_of
from cosim.signals.columns import numeric_columns, refuse_misnamed_columns
from cosim.signals.read import read_table
from cosim.signals.table import Table, TableSource
from cosim.system.names import Port
from cosim.system.system import Value
from pysurr.sampling.logs import resampled
from pysurr.surrogates import definition
from pysurr.validation.metrics import rmse

Interpolation = Literal["linear", "hold", "smooth"]

MIN_ROWS = 12
MAX_ROWS = 5_000_000
_SPLINE_DEGREE = 5
_LONGEST_DROPOUT = 10
"""In a signal's own usual intervals: the longest run of empty cells that is not a dropout."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """Arrays have a row for each time, and are in the FMU's units."""

    fmu: Path
    values: Mapping[str, Value]
    unknowns: list[Port]
    smooth: list[Port]
    """The known inputs that are real and continuous."""
    held: list[Port]
    """The other known inputs."""
    sensors: list[Port]
    time: np.ndarray
    smooth_inputs: np.ndarray
    held_inputs: np.ndarray
    measured: np.ndarray
    """NaN where nothing was measured."""
    logged: np.ndarray
    """Which of the rows the log itself has."""
    resting: np.ndarray
    """The start values of the unknowns."""
    unfed: list[str]
    """The inputs that have no column, were given no value and are not fitted."""

    def notes(self) -> list[str]:
        listed = ", ".join(self.unfed[:12])
        return [f"Inputs with no column in the log keep their start values: {listed}."] * bool(listed)

    @property
    def step(self) -> float:
        """The usual time between rows."""
        steps = np.diff(self.time)
        steps = steps[steps > 0]
        return float(max(np.median(steps), steps[steps <= np.quantile(steps, 0.9)].mean()))

    @property
    def spread(self) -> np.ndarray:
        """A size for each sensor's signal, which is never 0."""
        deviation, size = np.nanstd(self.measured, axis=0), np.nanmax(np.abs(self.measured), axis=0)
        return np.where(deviation > 1e-10 * size, deviation, np.where(size > 0, 1e-3 * size, 1e-6))

    @property
    def has_distinct_times(self) -> bool:
        return bool(np.diff(self.time).all())

    def misfit(self, outputs: np.ndarray) -> np.ndarray:
        """Each sensor's RMS difference from the measurement, over its spread."""
        present = np.isfinite(self.measured)
        return np.asarray(
            rmse(np.where(present, outputs - self.measured, 0)) / present.mean(axis=0) ** 0.5 / self.spread
        )

    def contradicts(self, misfit: np.ndarray) -> np.ndarray:
        """For each sensor, whether this misfit is most of its signal and more than noise can account for."""
        # White noise shows in full in the differences between samples, which so bound it from above.
        noisiest = [np.sqrt(np.mean(np.diff(each[np.isfinite(each)]) ** 2) / 2) for each in self.measured.T]
        return np.asarray(misfit > np.clip(2 * np.array(noisiest) / self.spread, 0.5, 1.5))

    def table(self, outputs: np.ndarray) -> Table:
        """The sensors' signals at the log's own times."""
        columns = {port.name: column for port, column in zip(self.sensors, outputs[self.logged].T, strict=True)}
        units = {port.name: port.variable.unit.name for port in self.sensors if port.variable.unit}
        return Table(self.time[self.logged], columns, units)

    def model(self) -> BatchedModel:
        """Its smooth inputs are the unknowns and then the known ones."""
        return BatchedModel(self.fmu, self.values, self.unknowns + self.smooth, self.held, self.sensors)

    def points(self, unknown: np.ndarray | None = None, interpolation: Interpolation = "linear") -> Points:
        """All inputs, given the polynomial pieces of the unknown ones."""
        parts = [] if unknown is None else [unknown]
        parts.append(_pieces(self.time, self.smooth_inputs, interpolation))
        terms = max(part.shape[2] for part in parts)
        pieces = np.hstack([np.pad(part, ((0, 0), (0, 0), (0, terms - part.shape[2]))) for part in parts])
        return Points(self.time, pieces, self.held_inputs)

    def first(self, rows: int) -> "Experiment":
        arrays = ("time", "smooth_inputs", "held_inputs", "measured", "logged")
        return replace(self, **{name: getattr(self, name)[:rows] for name in arrays})

    def until_last_measurement(self) -> "Experiment":
        """Without a last stretch in which no sensor records, where a force would be pure extrapolation."""
        dropouts = _dropouts(np.isfinite(self.measured).any(axis=1))
        return self.first(dropouts[-1][0]) if dropouts and dropouts[-1][1] == len(self.time) else self

    def with_gaps_filled(self) -> "Experiment":
        """With rows of no measurement in long intervals, so that an unknown input is free to vary there too."""
        steps = np.diff(self.time)
        parts = np.where(steps > 1.75 * self.step, np.round(steps / self.step), 1)
        if parts.sum() > 5 * len(steps) + 10_000:
            raise InputError(
                f"The log pauses for {steps.max():.6g} s at t = {self.time[steps.argmax()]:.9g} s, far longer than "
                "it measures. Split it there, and recover each part by itself."
            )
        places, rows = np.append(0, np.cumsum(parts)).astype(int), np.arange(len(self.time))
        position = np.interp(np.arange(places[-1] + 1), places, rows)
        measured = np.full((len(position), len(self.sensors)), np.nan)
        measured[places] = self.measured
        between = [np.interp(position, rows, column) for column in self.smooth_inputs.T]
        return replace(
            self,
            time=np.interp(position, rows, self.time),
            smooth_inputs=np.reshape(between, (len(self.smooth), len(position))).T,
            held_inputs=self.held_inputs[position.astype(int)],
            measured=measured,
            logged=np.isin(np.arange(len(position)), places),
        )


def _pieces(time: np.ndarray, values: np.ndarray, interpolation: Interpolation) -> np.ndarray:
    if interpolation == "hold" or not values.size:
        return values[:, :, None]
    if interpolation == "linear":
        return np.stack([values, np.diff(values, axis=0, append=values[-1:])], axis=2)
    spline, steps = make_interp_spline(time, values, k=_SPLINE_DEGREE), np.diff(time, append=time[-1])[:, None]
    factorials = np.cumprod([1, *range(1, _SPLINE_DEGREE + 1)])
    return np.stack([spline(time, power) * steps**power / each for power, each in enumerate(factorials)], axis=2)


def described(port: Port) -> definition.Port:
    """A variable, or one element of an array, as surrogates and reports name it."""
    return replace(definition.Port.of(replace(port.variable, start=None)), name=port.name)


def destinations(wanted: Sequence[PathLike | None], source: TableSource, fmu: PathLike) -> list[Path]:
    """Check before the work that each file can be written, and replaces neither an input nor another of them.

    The second that is `wanted` is the report.
    """
    read = [fmu, *filter(None, [_file_of(source)])]
    paths = [writable(path, *read) for path in wanted if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"Two results would go to the same file ({', '.join(map(str, paths))}). Give each its own.")
    if (report := wanted[1]) is not None:
        check_suffix(report, "an HTML report", ".html", ".htm")
    return paths


def _file_of(source: TableSource) -> PathLike | None:
    return source.origin if isinstance(source, Table) else source if isinstance(source, str | os.PathLike) else None


def read_experiment(
    source: TableSource,
    fmu: PathLike,
    values: Mapping[str, Value],
    unknown: Sequence[str] = (),
    fitted: Collection[str] = (),
) -> Experiment:
    """Columns are matched by name. A column of an `unknown` input is ignored."""
    names = names_of(fmu, values)
    inputs, outputs = names.with_causality("input"), names.with_causality("output")
    unknowns: list[Port] = []
    for name in unknown:
        found = [port for port in inputs if name in (port.name, port.variable.name)]
        if not found:
            raise unknown_name("input", name, [port.name for port in inputs], str(fmu))
        if not _is_smooth(found[0]):
            raise InputError(f"'{name}' is not a continuous real input, so it cannot be recovered. Name one that is.")
        if name in values:
            raise InputError(f"'{name}' is both unknown and set to a value. Leave out one of the two.")
        unknowns += [port for port in found if port not in unknowns]
    known = [port for port in inputs if port not in unknowns and port.variable.type != "String"]
    outputs = [port for port in outputs if port.variable.is_real]
    where = str(_file_of(source) or "The table")
    table = _signals(source, known + outputs, where)
    given = {*table.columns, *values, *fitted}
    unfed = {port.name: port.variable for port in known if given.isdisjoint([port.name, port.variable.name])}
    known, sensors = ([port for port in ports if port.name in table.columns] for ports in (known, outputs))
    if not sensors:
        listed = ", ".join(port.name for port in outputs[:12]) or "it has none"
        raise InputError(f"{where} has no column named after a real output of {fmu} ({listed}). Rename its columns.")
    for port in known:
        if port.name in values:
            raise InputError(f"'{port.name}' is both a column of the log and set to a value. Leave out one of the two.")
    if unfed:
        variables = [port.name for _, member, variable in names for port in names.elements(member, variable)]
        whole = read_table(source, keep_gaps=True)
        refuse_misnamed_columns(whole, variables, unfed)
    smooth, held = [port for port in known if _is_smooth(port)], [port for port in known if not _is_smooth(port)]
    for port in smooth:
        _refuse_dropouts(table, port.name, where)
    filled = {
        port.name: np.where(np.isnan(table[port.name]), resampled(table, port.name, table.time, port in held), column)
        for port in known
        for column in [table[port.name]]
    }
    smooth_inputs, held_inputs = (
        Table(table.time, filled).matrix([port.name for port in ports]) for ports in (smooth, held)
    )
    return Experiment(
        fmu=Path(fmu),
        values=values,
        unknowns=unknowns,
        smooth=smooth,
        held=held,
        sensors=sensors,
        time=table.time,
        smooth_inputs=smooth_inputs,
        held_inputs=held_inputs,
        measured=np.ascontiguousarray(table.matrix([port.name for port in sensors])),
        logged=np.ones(len(table), bool),
        unfed=list(unfed),
        resting=np.array([start_of(names.setups[0], port.variable)[port.element] for port in unknowns]),
    )


def _refuse_dropouts(table: Table, name: str, where: str) -> None:
    """Whatever a known input did while it went unrecorded would be put down to the force or the parameters."""
    present = np.isfinite(table[name])
    if (dropouts := _dropouts(present)) and np.ptp(table[name][present]):
        first, end = dropouts[0]
        raise InputError(
            f"{where} has no values for the input '{name}' from t = {table.time[first]:.9g} s to "
            f"{table.time[end - 1]:.9g} s. Fill them in, or use a part of the log that has them."
        )


def _dropouts(present: np.ndarray) -> list[tuple[int, int]]:
    """The first row of each, and the row after it."""
    rows = np.flatnonzero(present)
    firsts, ends = np.append(0, rows + 1), np.append(rows, len(present))
    long = ends - firsts > _LONGEST_DROPOUT * np.median(np.diff(rows))
    return list(zip(firsts[long].tolist(), ends[long].tolist(), strict=True))


def _is_smooth(port: Port) -> bool:
    return port.variable.is_real and port.variable.variability == "continuous"


def _signals(source: TableSource, ports: Sequence[Port], where: str) -> Table:
    """The columns that there are for these ports, in the ports' units, with NaN for what is missing."""
    wanted = [port.name for port in ports]
    table = read_table(source, needed=wanted, keep_gaps=True)
    time = np.asarray(table.time, float)
    if not np.isfinite(time).all() or (np.diff(time) < 0).any():
        raise InputError(f"{where} has times that are missing or run backwards. Sort its rows by time.")
    if not MIN_ROWS <= len(np.unique(time)) <= MAX_ROWS:
        raise InputError(f"{where} has {len(np.unique(time))} times. Give from {MIN_ROWS} to {MAX_ROWS}.")
    return numeric_columns(replace(table, time=time), {port.name: port.variable for port in ports}, MIN_ROWS // 2)
