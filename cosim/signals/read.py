"""The one reader of tables: CSV as spreadsheets and data loggers save it, and Parquet."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cosim.errors import InputError
from cosim.reading import read_text, unreadable
from cosim.signals.cells import typed_columns
from cosim.signals.columns import match_columns
from cosim.signals.escaping import unescaped
from cosim.signals.headers import MAX_TITLE_ROWS, TIME_BASE, Heading, find_layout, find_time, headings
from cosim.signals.rows import data_rows
from cosim.signals.stamps import seconds_from_stamps, without_unit
from cosim.signals.table import Table, TableSource
from cosim.system.units import parse_unit

MAX_CSV_BYTES = 2 << 30
MAX_PARQUET_CELLS = 1 << 30
_DATE_WORDS = ("date", "datum", "fecha")
_SPREADSHEET_DAYS = 36_526, 73_051
"""The years 2000 to 2100, as spreadsheets count dates."""


@dataclass(frozen=True)
class _Sheet:
    """A file's columns before they are checked."""

    path: Path | str
    columns: dict[str, pl.Series]
    units: dict[str, str]
    time: str
    rows: np.ndarray
    """The number by which the user finds each row."""

    def place(self, name: str, position: int) -> str:
        return f"{self.path}, row {self.rows[position]}, column '{name}'"


def read_table(source: TableSource, *, needed: Sequence[str] | None = None, keep_gaps: bool = False) -> Table:
    """Read a CSV or Parquet file, a data frame or a mapping of columns. A `Table` comes back as it is.

    The time is in seconds, and the other columns are in the units that the source states.
    With `needed`, columns that match none of those variable names are left out unchecked.
    Empty cells, NaN and infinities are refused by row, unless `keep_gaps` lets them through (empty cells as NaN).
    """
    if isinstance(source, Table):
        return source
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    if file is None:
        sheet = _arrow_sheet("The table", _from_frame(source), needed)
    elif "=" in file.name and not file.exists():
        raise InputError(f"There is no table named {file}. To give an input a constant value, use --set {file}.")
    elif file.suffix.lower() in (".xlsx", ".xls", ".xlsm", ".ods"):
        raise InputError(f"{file} is a workbook. Save its sheet as CSV.")
    elif file.suffix.lower() == ".parquet":
        sheet = _arrow_sheet(file, _from_parquet(file), needed)
    else:
        sheet = _csv_sheet(file, needed)
    time = _seconds(sheet)
    names = [name for name in sheet.columns if name != sheet.time]
    columns = {name: _array(sheet, name, keep_gaps) for name in names}
    units = {name: sheet.units[name] for name in names if name in sheet.units}
    return Table(time, columns, units, origin=file and file.absolute())


def _no_time_column(path: Path | str) -> InputError:
    return InputError(
        f"{path} has no time column. It needs a header row, within its first {MAX_TITLE_ROWS} rows, "
        "that names one column 'time' (or 't', or for example 'Time [ms]') and the others after their variables."
    )


def _sheet(
    path: Path | str,
    heads: list[Heading],
    series: list[pl.Series],
    time: int,
    rows: np.ndarray,
    needed: Sequence[str] | None,
) -> _Sheet:
    if not len(rows):
        raise InputError(f"{path} has a header but no rows of data. Add at least one.")
    units = {head.name: head.unit for head in heads if head.unit not in ("", "-")}
    kept = {head.name for head in heads if head.name}  # a column with no name is a row index or a note
    if needed is not None:
        listing = Table(rows, dict.fromkeys(kept, rows), units)
        kept = {heads[time].name, *match_columns(listing, needed).values()}
    columns: dict[str, pl.Series] = {}
    for head, column in zip(heads, series, strict=True):
        if head.name != heads[time].name and TIME_BASE.fullmatch(head.name) and TIME_BASE.fullmatch(heads[time].name):
            if not column.equals(series[time]):
                raise InputError(
                    f"{path} has a second time column, '{head.name}', with other times. "
                    "Export the channels at one rate, or each rate to a file of its own."
                )
            continue
        if head.name in kept and not columns.setdefault(head.name, column).equals(column):
            raise InputError(f"{path} has two different columns named '{head.name}'. Rename or remove one.")
    return _Sheet(path, columns, units, heads[time].name, rows)


def _from_frame(frame: object) -> Any:
    import pyarrow as pa

    try:
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"A table must be a file, a data frame or a mapping of equal columns: {error}") from None


def _from_parquet(path: Path) -> Any:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        stream = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with stream, ParquetFile(stream) as file:
            if file.metadata.num_rows * file.metadata.num_columns > MAX_PARQUET_CELLS:
                raise InputError(f"{path} is too large: the limit is {MAX_PARQUET_CELLS:,} cells. Split it.")
            return file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Export it again.") from None


def _arrow_sheet(path: Path | str, stored: Any, needed: Sequence[str] | None) -> _Sheet:
    try:
        series = [pl.Series(column) for column in stored.columns]
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} has a column that cannot be read ({error}). Remove it.") from None
    units = [(field.metadata or {}).get(b"unit", b"").decode(errors="replace") for field in stored.schema]
    heads = headings(stored.column_names, units)
    if (found := find_time(heads)) is None:
        raise _no_time_column(path)
    time, unit = found
    if series[time].dtype.is_temporal() and len(stored):
        elapsed = series[time] if series[time].dtype == pl.Duration else series[time] - series[time][:1]
        series[time], unit = elapsed.dt.total_nanoseconds(), "ns"
    heads[time] = Heading(heads[time].name, unit)
    return _sheet(path, heads, series, time, np.arange(len(stored)) + 1, needed)


def _csv_sheet(path: Path, needed: Sequence[str] | None) -> _Sheet:
    text = read_text(path, MAX_CSV_BYTES)
    layout = find_layout(text, path)
    if layout is None or len(layout.headings) == 1:  # perhaps the columns are aligned with spaces
        tabbed = pl.Series([text]).str.replace_all(r"(?m)^[ \t#%]+", "").str.replace_all(r" +([^ \[(\r\n])", "\t${1}")
        spaced = find_layout(tabbed[0], path)
        if spaced and len(spaced.headings) > 1 and tabbed[0].find(spaced.separator, spaced.offset) >= 0:
            text, layout = tabbed[0], spaced
    if layout is None:
        raise _no_time_column(path)
    frame, rows = data_rows(path, text, layout)
    del text
    names = unescaped(pl.Series([head.name for head in layout.headings]))
    heads = [Heading(name, head.unit) for name, head in zip(names, layout.headings, strict=True)]
    sheet = _sheet(path, heads, frame.get_columns(), layout.time, rows, needed)
    times = sheet.columns[sheet.time].alias(sheet.time)
    if bare := without_unit(times):
        sheet.columns[sheet.time], sheet.units[sheet.time] = bare
    dates = (column for head, column in zip(heads, frame, strict=True) if head.name.lower() in _DATE_WORDS)
    stamps = seconds_from_stamps(times, next(dates, None), sheet.place)
    cells = {name: column for name, column in sheet.columns.items() if stamps is None or name != sheet.time}
    sheet.columns.update(typed_columns(cells, layout.separator, sheet.place))
    if stamps is not None:
        sheet.columns[sheet.time], sheet.units[sheet.time] = stamps, "s"
    return sheet


def _array(sheet: _Sheet, name: str, keep_gaps: bool) -> np.ndarray:
    column = sheet.columns[name]
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise InputError(f"{sheet.path}: the column '{name}' holds {column.dtype}, not numbers. Remove it.")
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        return column.cast(pl.String).fill_null("").to_numpy()
    if column.null_count() == len(column) and name != sheet.time:
        return np.full(len(column), "", dtype=object)  # text, for all that can be told
    if column.dtype in (pl.Boolean, pl.UInt64) and not column.has_nulls():
        return column.to_numpy(writable=True)
    if column.dtype.is_integer() and not column.has_nulls():
        return column.cast(pl.Int64).to_numpy(writable=True)
    values = column.cast(pl.Float64).to_numpy(writable=True)
    if not keep_gaps and len(gaps := np.flatnonzero(~np.isfinite(values))):
        fault = "is empty" if column[int(gaps[0])] is None else f"holds {values[gaps[0]]}, not a finite number"
        more = f", and {len(gaps) - 1} more in this column" if len(gaps) > 1 else ""
        raise InputError(f"{sheet.place(name, gaps[0])}: the cell {fault}{more}. Fill it in, or remove the row.")
    return values


def _may_be_days(name: str, values: np.ndarray) -> bool:
    """Seconds of that size come in whole microseconds, and fractions of a day hardly ever."""
    if not _SPREADSHEET_DAYS[0] < values[0] < _SPREADSHEET_DAYS[1]:
        return False
    return bool(re.search("(?i)date|stamp|stempel", name) or np.abs(values - values.round(6)).max() > 1e-8)


def _seconds(sheet: _Sheet) -> np.ndarray:
    if sheet.columns[sheet.time].is_null().all():
        raise InputError(f"{sheet.path}: the column '{sheet.time}' is empty. Export the file with a time in each row.")
    values = _array(sheet, sheet.time, keep_gaps=False)
    if values.dtype.kind not in "fiu":
        raise InputError(
            f"{sheet.place(sheet.time, 0)}: '{values[0]}' is not a time. "
            "Write seconds, or a form such as 00:01:30.5 or 2024-12-31 12:01:30.5."
        )
    if sheet.time not in sheet.units and _may_be_days(sheet.time, values):
        raise InputError(
            f"{sheet.place(sheet.time, 0)}: {values[0]} may be seconds, or a spreadsheet's date in days. "
            f"Name the column '{sheet.time} [s]' or '{sheet.time} [d]'."
        )
    name = sheet.units.get(sheet.time, "s")
    unit = parse_unit(re.sub(r"^(.)s(ec)?$", r"\1s", name.lower()))
    if unit.exponents != parse_unit("s").exponents:
        raise InputError(f"{sheet.path}: the time is in '{name}', which is no unit of time. Use s, ms, us, min or h.")
    # Dividing by 1000 gives the float that the same time in seconds would be read as; multiplying by 0.001 does not.
    time = values / round(1 / unit.factor) if unit.factor < 1 else values * float(unit.factor)
    if len(back := np.flatnonzero(time[1:] < time[:-1])):
        position = back[0] + 1
        raise InputError(
            f"{sheet.place(sheet.time, position)}: time runs backwards, from {values[position - 1]} to "
            f"{values[position]}. Sort the rows, or keep each recording in a file of its own."
        )
    return time
