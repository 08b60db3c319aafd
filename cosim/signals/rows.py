"""Splits the body of a CSV file into cells, and sets aside the rows that are not data."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from cosim.errors import InputError
from cosim.signals.headers import COMMENT, Layout

# A point that cannot be a thousands separator.
_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))([eE][+-]?\d+)?\r?")
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 50, 1 << 20
_SPARE = 2
"""Columns read past the header's last, to catch rows that are too long."""


def data_rows(path: Path, text: str, layout: Layout) -> tuple[pl.DataFrame, np.ndarray]:
    """The cells, without empty rows, comments and footers, and each row's number in the file."""
    width = len(layout.headings)
    frame = _cells(path, text, layout)
    rows = np.arange(len(frame)) + layout.first_row
    time = frame.to_series(layout.time)
    timed = time.str.contains(r"^[\s+\-−.,]*\d").fill_null(False) if time.dtype == pl.String else time.is_not_null()
    if not timed.all():
        kept = _without_notes(frame, timed.to_numpy(), layout)
        frame, rows = frame.filter(kept), rows[kept]
    if len(frame) and (long := frame.select(_filled(range(width, width + _SPARE))).to_series()).any():
        commas = " If its numbers have decimal commas, separate the columns with semicolons."
        raise InputError(
            f"{path}, row {rows[long.arg_true()[0]]}, has more cells than the header has names."
            + (commas if layout.separator == "," else " Name every column.")
        )
    return frame[:, :width], rows


def _cells(path: Path, text: str, layout: Layout) -> pl.DataFrame:
    """Columns of plain decimal numbers come as floats, which is several times faster. The others stay text."""
    names = [str(position) for position in range(len(layout.headings) + _SPARE)]
    body = f"{layout.separator.join(names)}\n{text[layout.offset :]}".encode()
    sample = text[layout.offset : layout.offset + _SAMPLE_CHARACTERS].split("\n", _SAMPLE_ROWS)[:-1]
    decimal = {
        name
        for line in sample
        if '"' not in line
        for name, cell in zip(names[:-_SPARE], line.split(layout.separator), strict=False)
        if _DECIMAL.fullmatch(cell)
    }
    for floats in (decimal, set()) if decimal else (decimal,):
        with suppress(pl.exceptions.PolarsError):
            schema = {name: pl.Float64 if name in floats else pl.String for name in names}
            return pl.read_csv(body, separator=layout.separator, schema=schema, truncate_ragged_lines=True)
    lines = enumerate(text[layout.offset :].split("\n"), layout.first_row)
    row = next((f", row {number}," for number, line in lines if line.count('"') % 2), "")
    raise InputError(f'{path}{row} has a stray quotation mark ("). Remove it.')


def _text(position: int) -> pl.Expr:
    return pl.col(str(position)).cast(pl.String)


def _filled(positions: Iterable[int]) -> pl.Expr:
    return pl.any_horizontal(_text(position).str.contains(r"\S") for position in positions).fill_null(False)


def _without_notes(frame: pl.DataFrame, timed: np.ndarray, layout: Layout) -> np.ndarray:
    """Which rows to keep. One with values but no time stays, so that it is reported."""
    untimed = frame.filter(~timed).select(
        content=_filled(range(len(layout.headings))) & ~_text(0).str.contains(COMMENT).fill_null(False),
        worded=~_text(layout.time).str.contains(r"(?i)^\s*(nan|n/a|inf|#|$)").fill_null(True),
        # A mistyped time in the last row is no closing line.
        mistyped=_text(layout.time).str.contains(r"^\s*\S*\d\S*\s*$").fill_null(False)
        & _filled(each for each in range(len(layout.headings) + 1) if each != layout.time),
    )
    last = np.flatnonzero(timed)[-1] if timed.any() else len(timed)
    footer = (untimed["worded"] & ~untimed["mistyped"]).to_numpy() & (np.flatnonzero(~timed) > last)
    kept = timed.copy()
    kept[~timed] = untimed["content"].to_numpy() & ~footer
    return kept
