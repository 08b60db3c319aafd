"""Reads a time column that is not written as plain numbers: clock times, dates with times, or numbers with a unit."""

import re
from itertools import product

import numpy as np
import polars as pl

from cosim.errors import InputError
from cosim.signals.cells import Place

_CLOCK = r"^(?:(?<d>\d+) days? )?(?:(?<h>\d+):)?(?<m>\d\d?):(?<s>\d\d(?:\.\d+)?)$"
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d %b %Y"]
_DATES += ["%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]
_TIMES = ("%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_DAY = 86_400


def without_unit(cells: pl.Series) -> tuple[pl.Series, str] | None:
    """Cells such as `0.5 sec`, which MATLAB writes, as bare numbers and their unit."""
    if found := re.fullmatch(r"\s*-?[\d.,]+(?:[eE][+-]?\d+)? ?([a-zµ]+)\s*", str(cells[0])):
        return cells.str.strip_chars().str.strip_suffix(found[1]), found[1]
    return None


def seconds_from_stamps(cells: pl.Series, dates: pl.Series | None, place: Place) -> pl.Series | None:
    """Seconds since the first row, or None if the column starts with no stamp. `dates` may be a column beside it."""
    if ":" not in str(cells[0]):
        return None
    text = cells.str.strip_chars().str.replace(r"(\d),(\d)", "${1}.${2}").str.replace(r"(\d)T(\d)", "${1} ${2}")
    is_clock = re.match(r"\d+:", text[0])
    if is_clock and dates is not None:
        days = dates.cast(pl.String).str.strip_chars().fill_null(strategy="forward")
        readings = _dated(days + " " + text) or (_clock(text) if days.n_unique() == 1 else [])
    elif is_clock:
        has_noon = text[0].upper().endswith("M")
        readings = [_past_midnight(each) for each in (_dated("2000-01-01 " + text) if has_noon else _clock(text))]
    else:
        readings = _clock(text) or _dated(text)
    if not readings:
        return None
    seconds = min(readings, key=lambda each: (np.isnan(each).sum(), (np.diff(each) < 0).sum()))
    if len(unread := np.flatnonzero(np.isnan(seconds))):
        fault = "the cell is empty" if (cell := cells[int(unread[0])]) is None else f"'{cell[:60]}' is not a time"
        raise InputError(f"{place(cells.name, unread[0])}: {fault}. Write it like the first row's.")
    for other in readings:
        if (np.diff(other) >= 0).all() and len(differ := np.flatnonzero(other != seconds)):
            raise InputError(
                f"{place(cells.name, differ[0])}: the date may have its day or its month first. "
                "Save the dates in the form 2024-12-31."
            )
    return pl.Series(seconds)


def _clock(text: pl.Series) -> list[np.ndarray]:
    if not text[:1].str.contains(_CLOCK).item():
        return []
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    days, hours, minutes, seconds = (pl.col(name).cast(pl.Float64) for name in "dhms")
    # 12:30 could be hours and minutes; 12:30.5 cannot.
    hours = hours.fill_null(pl.when(pl.col("s").str.contains(".", literal=True)).then(0.0))
    total = days.fill_null(0) * _DAY + (hours * 60 + minutes) * 60 + seconds
    ticks = parts.select((total * 1e9).round()).to_series()
    return [] if ticks[0] is None else [(ticks - ticks[0]).to_numpy() / 1e9]


def _dated(text: pl.Series) -> list[np.ndarray]:
    """A reading for each format that the first cell fits."""
    readings = []
    for pattern in map(" ".join, product(_DATES, _TIMES)):
        if 1900 < (text[:1].str.to_datetime(pattern, strict=False).dt.year()[0] or 0) < 2200:
            ticks = text.str.to_datetime(pattern, time_unit="ns", strict=False, cache=False).dt.epoch("ns")
            readings.append((ticks - ticks[0]).to_numpy() / 1e9)
    return readings


def _past_midnight(seconds: np.ndarray) -> np.ndarray:
    steps = np.diff(seconds, prepend=0)
    days = np.cumsum((steps > -_DAY) & (steps < 3600 - _DAY))
    return np.round(seconds + _DAY * days, 9) if days.any() else seconds
