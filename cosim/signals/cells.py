"""Turns a CSV file's columns of text into numbers, truth values or text, whichever way the numbers are written."""

from collections.abc import Callable

import polars as pl

from cosim.errors import InputError
from cosim.signals.escaping import unescaped

Place = Callable[[str, int], str]
"""Names a cell for the user, given its column and its position in that column."""

_EXPONENT = r"(?:[eE][+-]?\d+)?$"
_WITH_POINT = r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?" + _EXPONENT
_WITH_COMMA = r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?" + _EXPONENT


def typed_columns(cells: dict[str, pl.Series], separator: str, place: Place) -> dict[str, pl.Series]:
    """Numeric columns come back with null for an empty cell. Text in the midst of numbers is refused."""
    plain = {name: _plain_numbers(column) for name, column in cells.items()}
    # Beside decimal commas, 1.250 may be a thousand and more. Between separating commas it cannot.
    textual = [name for name, column in cells.items() if column.dtype == pl.String]
    tidy = {name: _tidied(cells[name]) for name in textual if plain[name] is None or separator != ","}
    marks = dict.fromkeys(cells.keys() - textual, ".") | {name: _decimal_mark(text) for name, text in tidy.items()}
    shared = set(marks.values()) & {".", ","}
    if separator in ",\t" and "," not in shared:
        shared.add(".")
    columns = {}
    for name, column in cells.items():
        mark = marks.get(name, ".")
        if mark == "?":
            if len(shared) != 1 or (separator == "\t" and "." not in marks.values() and plain[name] is None):
                position = tidy[name].str.contains("[.,]").arg_true()[0]
                raise InputError(
                    f"{place(name, position)}: '{column[position]}' may have a decimal mark or a thousands separator. "
                    "Save the numbers without thousands separators, and with more or fewer than three decimals."
                )
            [mark] = shared
        numbers = plain[name] if mark != "," else None
        columns[name] = _interpreted(name, column, tidy[name], mark, place) if numbers is None else numbers
    return columns


def _plain_numbers(column: pl.Series) -> pl.Series | None:
    """The column as integers or floats, if all its cells are written as programs write them."""
    if column.dtype != pl.String:
        return column
    for dtype in (pl.Int64, pl.UInt64, pl.Float64):
        if not column.head(8).drop_nulls().cast(dtype, strict=False).has_nulls():
            numbers = column.cast(dtype, strict=False)
            if numbers.null_count() == column.null_count():
                return numbers
    return None


def _tidied(column: pl.Series) -> pl.Series:
    text = column.str.strip_chars()
    if text.str.contains(r"[\s'’−]").any():
        text = text.str.replace_all("−", "-", literal=True).str.replace_all(r"\b[\s'’](\d{3})\b", "${1}")
    return text.set(text == "", None)


def _decimal_mark(text: pl.Series) -> str:
    """The column's decimal mark, "?" if it reads both ways with different values, or "" if there is none to find."""
    for part in (text.head(100), text):
        marked = part.filter(part.str.contains("[.,]"))
        point, comma = marked.str.contains(_WITH_POINT), marked.str.contains(_WITH_COMMA)
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            return "." if points > commas else ","
    return "?" if (point & comma).any() else ""


def _interpreted(name: str, column: pl.Series, text: pl.Series, mark: str, place: Place) -> pl.Series:
    grouping, grammar = (".", _WITH_COMMA) if mark == "," else (",", _WITH_POINT)
    plain = text
    if (grouped := text.str.contains(grouping, literal=True)).any():
        malformed = (grouped & ~text.str.contains(grammar)).fill_null(False)
        plain = text.str.replace_all(grouping, "", literal=True).set(malformed, "?")
    plain = plain.str.replace(",", ".", literal=True)
    if (numbers := _plain_numbers(plain)) is not None:
        return numbers
    given = text.is_not_null()
    wrong = given & plain.cast(pl.Float64, strict=False).is_null()
    if 2 * wrong.sum() <= given.sum():
        position = wrong.arg_true()[0]
        like = " with a decimal comma, like the others" if mark == "," else ""
        raise InputError(f"{place(name, position)}: '{column[position][:60]}' is not a number{like}. Correct the cell.")
    words = text.str.to_lowercase()
    if words.drop_nulls().is_in(["true", "false"]).all():
        return words == "true"
    stripped = column.str.strip_chars().zip_with(~column.str.starts_with("'").fill_null(False), column)
    return unescaped(stripped).fill_null("")
