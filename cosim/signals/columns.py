"""Matches a table's columns to variables: by name, in their units, and with an eye for a misnamed one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from cosim.errors import InputError
from cosim.fmu.description import Unit, Variable
from cosim.signals.table import Table
from cosim.system.units import conversion


class Quantity(Protocol):
    """An FMU's variable or a surrogate's port."""

    @property
    def unit(self) -> Unit | None: ...

    @property
    def relative(self) -> bool: ...


def match_columns(table: Table, names: Iterable[str]) -> dict[str, str]:
    """For each of the variable `names` that the table has, the column that holds it.

    An exact name wins, then one that differs by an attached unit (`y[m]`), then one that differs in letter case.
    """
    from cosim.signals.headers import Heading, bare_name  # not for a run with no table

    spellings: list[dict[str, list[str]]] = [{}, {}, {}]
    for column in table.columns:
        unit = table.units.get(column, "")
        exact, by_unit, folded = spellings
        exact[column] = [column]
        others = {bare_name(Heading(column, unit)), f"{column} [{unit}]", f"{column} ({unit})"} if unit else set()
        for spelling in others:
            by_unit.setdefault(spelling, []).append(column)
        for spelling in {each.casefold() for each in (column, *others)}:
            folded.setdefault(spelling, []).append(column)
    wanted = list(dict.fromkeys(names))
    matched: dict[str, str] = {}
    for level in spellings:
        taken = set(matched.values())
        claims: dict[str, str] = {}
        for name in (name for name in wanted if name not in matched):
            key = name.casefold() if level is spellings[-1] else name
            columns = [column for column in level.get(key, ()) if column not in taken]
            if len(columns) > 1:
                raise InputError(f"The columns '{columns[0]}' and '{columns[1]}' could both be '{name}'. Rename one.")
            if columns and (rival := claims.setdefault(columns[0], name)) != name:
                raise InputError(f"The column '{columns[0]}' could be '{rival}' or '{name}'. Give it the exact name.")
        matched |= {name: column for column, name in claims.items()}
    return {name: matched[name] for name in wanted if name in matched}


def select_columns(table: Table, names: Iterable[str]) -> Table:
    """The columns that match `names`, under those names. Where a variable is itself called `y[m]`, m is no unit."""
    matched = match_columns(table, names)
    units = {
        name: unit
        for name, column in matched.items()
        if (unit := table.units.get(column)) and not name.endswith((f"[{unit}]", f"({unit})"))
    }
    return Table(table.time, {name: table[column] for name, column in matched.items()}, units, origin=table.origin)


def column_conversion(table: Table, column: str, target: Quantity) -> tuple[float, float]:
    """The gain and offset that take a column from the unit in its header to the target's."""
    try:
        return conversion(Unit(table.units.get(column, "")), target.unit, target.relative)
    except InputError as error:
        raise InputError(f"{_label(table)}, column '{column}': {error} Correct the unit in its header.") from None


def numeric_columns(table: Table, targets: Mapping[str, Quantity], fewest: int = 2) -> Table:
    """The columns that there are for the targets: under their names, as floats in their units, with NaN for gaps.

    Each needs at least `fewest` numbers. A column whose target has no unit keeps its own.
    """
    table = select_columns(table, targets)
    columns = {}
    for name, cells in table.columns.items():
        column = np.asarray(cells)
        if column.dtype.kind not in "fiub" or np.isfinite(column).sum() < fewest:
            raise InputError(f"{_label(table)} has text or too few numbers in the column '{name}'. Correct it.")
        gain, offset = column_conversion(table, name, targets[name])
        columns[name] = np.where(np.isfinite(column), gain * column.astype(float) + offset, np.nan)
    units = {name: unit.name for name in columns if (unit := targets[name].unit)}
    return replace(table, columns=columns, units=table.units | units)


def refuse_misnamed_columns(table: Table, variables: Iterable[str], unfed: Mapping[str, Variable]) -> None:
    """A log may carry other columns too. But while an input has no value, one that names no variable may be it.

    `variables` are all the model's names, and `unfed` the inputs that have neither a column nor a value.
    """
    if not unfed:
        return
    known = set(match_columns(table, variables).values())
    known |= {f"{column}_{side}" for column in known for side in ("lower", "upper")}  # a column's band
    takes_text = any(each.type in ("String", "Enumeration") for each in unfed.values())
    for column in table.names:
        if column not in known and (takes_text or np.asarray(table[column]).dtype.kind in "fiub"):
            from difflib import get_close_matches

            by_folded = {name.casefold(): name for name in unfed}
            name = by_folded[get_close_matches(column.casefold(), by_folded, n=1, cutoff=0)[0]]
            raise InputError(
                f"{_label(table)} has no column for the input '{name}', and its column '{column}' is no variable of "
                f"the model. Rename the column that holds the input, or give the input a value with --set {name}=VALUE."
            )


def _label(table: Table) -> str:
    return str(table.origin or "The table")
