"""Makes sense of the top of a table: its separator, its header row, the names, the units and the time column."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from cosim.errors import InputError
from cosim.system.units import parse_unit

MAX_TITLE_ROWS = 1000
MAX_COLUMNS = 200_000
COMMENT = r"^\s*(#([^A-Z]|$|[A-Z]+([a-z :=]))|//|%)"
"""Starts a comment, unlike a spreadsheet's #N/A or #DIV/0!."""
_MAX_ROWS_TO_UNITS, _MAX_ROWS_TO_DATA = 6, 100
_HEAD_CHARACTERS = 1 << 23
_TIME_WORDS = "time|times|timestamp|time.?stamp|date.?time|(?:elapsed|sim|simulation|rel|relative|test|run).?time"
_TIME_WORDS += "|time.?elapsed|zeit|uhrzeit|zeitstempel|temps|heure|tiempo|hora|tempo|tijd|tid|aika|czas|x_value"
TIME_BASE = re.compile(rf"(?i)(?:{_TIME_WORDS})(?:\s+\d+|(?:\s+\d+)? - .+)")
"""How loggers name one of several time columns, as in `Time 2 - slow sample rate`."""
_BRACKETED = re.compile(r"(.*?\S)(\s*)(?:\[([^\[\]]*)\]|\((.*)\)|(?<=\s)/\s(.+))", re.DOTALL)
_NUMBER_START = re.compile(r"\s*[+\-−]?[.,]?\d[\d.,:/eETZ+\-'’\s]*$")
_DIGIT_FIRST = re.compile(r"[+\-−]?[.,]?\d")
_VALUE = re.compile(r"(?i)[+\-−]?(?:[.,]?\d[\d.,]*(?:e[+-]?\d+)?|nan|inf)|#[A-Z/0]+[!?]?")
_SECOND = parse_unit("s").exponents


@dataclass(frozen=True)
class Heading:
    name: str
    unit: str = ""


@dataclass(frozen=True)
class Layout:
    separator: str
    headings: list[Heading]
    time: int
    """The position of the time column."""
    first_row: int
    """The number of the first data row, counted from 1 as a spreadsheet does."""
    offset: int
    """Where that row starts in the text."""
    certain: bool
    """Numbers run down beneath the time's name."""


def split_unit(cell: str) -> Heading:
    """`F [kN]` is F in kN. `y[m]` may be an FMU's name, so it stays whole but has a unit; `x[1]` and `der(s)` none."""
    found = _BRACKETED.fullmatch(cell) if len(cell) < 500 else None
    if found is None:
        return Heading(cell)
    name, space, square, *others = found.groups()
    unit = next(text for text in (square, *others) if text is not None).strip()
    known = parse_unit(unit).exponents is not None or parse_unit(unit.lower()).exponents == _SECOND or unit == "-"
    if space and (known or square is not None):
        return Heading(name, unit)
    indexed = unit.isdecimal() or re.search(r"(^|\.)(der|pre|previous)($|\()", name)
    return Heading(cell, unit if known and not indexed else "")


def bare_name(heading: Heading) -> str:
    """The name without the unit that may be attached to it."""
    return re.sub(rf"[\[(]\s*{re.escape(heading.unit)}\s*[\])]$", "", heading.name) if heading.unit else heading.name


def headings(names: list[str], units: list[str]) -> list[Heading]:
    """Columns' names and units, given the header's cells and those of a unit row."""
    split = [split_unit(name) for name in names]
    counts = Counter(heading.name for heading in split)
    return [
        Heading(name if counts[heading.name] > 1 else heading.name, unit.strip("-") or heading.unit)
        for name, heading, unit in zip(names, split, units + [""] * len(names), strict=False)
    ]


def find_time(columns: list[Heading], by_name: bool = False) -> tuple[int, str] | None:
    """The position and the unit of the time column: by its name, or else the first column if it has a time unit."""
    ranked = []
    for position, heading in enumerate(columns):
        name, unit = bare_name(heading), heading.unit
        if suffixed := re.fullmatch(rf"(?i:(t|{_TIME_WORDS}))(?:_| in | ?/ ?| )(\w+)", name):
            if parse_unit(suffixed[2].lower()).exponents == _SECOND:
                name, unit = suffixed[1], suffixed[2]
        elif position == 0 and name.lower() in ("seconds", "milliseconds", "minutes", "hours"):
            unit = name
        timed = parse_unit(unit.lower()).exponents == _SECOND
        if re.fullmatch(_TIME_WORDS, name, re.IGNORECASE):
            ranked.append((0 if name.lower() == "time" else 1, position, unit))
        elif name == "t" and (timed or not unit):
            ranked.append((2, position, unit))
        elif TIME_BASE.fullmatch(name) and (timed or position == 0):
            ranked.append((3, position, unit))
        elif position == 0 and not by_name and (timed or (name == "T" and not unit)):
            ranked.append((4, position, unit))
    return min(ranked)[1:] if ranked else None


def find_layout(text: str, path: Path) -> Layout | None:
    """Where the table lies in the text, or None if no separator brings a time column to light."""
    head = text[:_HEAD_CHARACTERS]
    lines = list(islice(io.StringIO(head), MAX_TITLE_ROWS + _MAX_ROWS_TO_DATA))
    found = [layout for separator in ";\t,|" if (layout := _layout(lines, separator))]
    layout = max(found, key=lambda each: (len(each.headings) > 1, each.certain, len(each.headings)), default=None)
    if layout and len(layout.headings) > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Keep only those that are needed.")
    return layout


def _layout(lines: list[str], separator: str) -> Layout | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    starts = [0]  # the line on which each row starts

    def row_at(index: int) -> list[str] | None:
        try:
            while len(rows) <= index:
                rows.append([cell.strip() for cell in next(reader)])
                starts.append(reader.line_num)
        except (StopIteration, csv.Error):
            return None
        return rows[index]

    # Each row may be looked at for a hundred headers above it.
    @cache
    def is_unit_row(index: int) -> bool:
        return _is_unit_row(row_at(index) or [])

    @cache
    def is_remark(index: int, time: int) -> bool:
        return is_unit_row(index) or _is_remark(rows[index], time)

    best: tuple[tuple[bool, bool, bool], Layout] | None = None
    units_above: list[str] = []
    index = 0
    while (row := row_at(index)) is not None and not (best and best[1].certain and index + 1 >= best[1].first_row):
        index += 1
        if not any(row) or _NUMBER_START.match(next(cell for cell in row if cell)):
            continue
        if row[0] == "Y_Unit_Label":  # LabVIEW
            units_above = ["", *row[1:]]
        is_dspace = row[:2] == ["trace_names", ""]
        names = ["", "time", *row[2:]] if is_dspace else [re.sub(r"^[#%]\s*", "", row[0]), *row[1:]]
        units = next(
            (rows[each] for each in range(index, index + _MAX_ROWS_TO_UNITS) if is_unit_row(each)), units_above
        )
        columns = headings(names, list(map(_without_brackets, units)))
        if (time := find_time(columns)) is None:
            continue
        first = index
        while (each := row_at(first)) is not None and (
            not any(each) or (first < index + _MAX_ROWS_TO_DATA and is_remark(first, time[0]))
        ):
            first += 1
        # A title block may hold a "Time" too, but not one with numbers running down beneath it.
        following = [each for step in range(6) if any(each := row_at(first + step) or [])][:3]
        numbers = [len(each) > time[0] and bool(_DIGIT_FIRST.match(each[time[0]])) for each in following]
        certain = bool(numbers) and all(numbers)
        merit = certain, not any(map(_NUMBER_START.match, row)), find_time(columns, by_name=True) is not None
        columns[time[0]] = Heading(columns[time[0]].name, time[1])
        if best and best[1].headings == columns and index >= best[1].first_row:
            return best[1]  # a second recording follows, which is for the reader to report
        if best is None or merit >= best[0]:
            best = merit, Layout(separator, columns, time[0], first + 1, sum(map(len, lines[: starts[first]])), certain)
    return best and best[1]


def _is_remark(row: list[str], time: int) -> bool:
    """Whether a row under the header tells of the columns: their sensors, filters or starting dates."""
    if re.match(COMMENT, row[0]):
        return True
    filled = [cell for cell in row if cell]
    all_dates = len(filled) > 1 and all(":" in cell and _NUMBER_START.match(cell) for cell in filled)
    return all_dates or not (any(map(_VALUE.fullmatch, filled)) or (row[time:] and _DIGIT_FIRST.match(row[time])))


def _without_brackets(cell: str) -> str:
    return cell[1:-1].strip() if cell[:1] + cell[-1:] in ("[]", "()") else cell


def _is_unit_row(row: list[str]) -> bool:
    cells = [_without_brackets(cell) for cell in row if cell]
    if not cells or any(_NUMBER_START.match(cell) for cell in (cells[0], *(cell for cell in cells if cell != "1"))):
        return False
    if any(re.fullmatch(_TIME_WORDS, cell, re.IGNORECASE) for cell in cells) or cells[0] == "t":
        return False  # a header: t is also the tonne
    understood = [cell == "-" or parse_unit(cell).exponents is not None for cell in cells if cell != "1"]
    return parse_unit(cells[0].lower()).exponents == _SECOND or 2 * sum(understood) >= len(understood)
