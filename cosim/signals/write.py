"""Writes tables as CSV or Parquet, a block of rows at a time."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from cosim.errors import InputError
from cosim.files import PathLike, replacing
from cosim.signals.escaping import escaped_text
from cosim.signals.table import Table

_ROW_GROUP_BYTES = 32 << 20
_FEW_CELLS = 100_000
"""Python writes so many in less time than Polars takes to load."""


def check_table_path(path: PathLike) -> None:
    """Refuse a file name whose suffix is no format that we write. A device or a pipe takes CSV."""
    file = Path(path)
    if file.suffix.lower() not in (".csv", ".parquet") and not (file.is_char_device() or file.is_fifo()):
        raise InputError(f"Cannot tell the format of {path} from its name. End it in .csv or .parquet.")


def write_table(table: Table, path: PathLike) -> None:
    """Save a table as CSV or Parquet, by the file's suffix. Only Parquet keeps the units."""
    with TableWriter(path, table.names, table.units, len(table)) as writer:
        writer.append(table)


class TableWriter:
    """Streams rows to a draft, which replaces `path` when the `with` block ends without an error.

    `rows` is the number expected, if known. It only decides what is quickest. `keep_draft` is as for `replacing`.
    """

    def __init__(
        self,
        path: PathLike,
        names: Sequence[str],
        units: Mapping[str, str] | None = None,
        rows: int | None = None,
        keep_draft: bool = False,
    ) -> None:
        check_table_path(path)
        self._path, self._names, self._units = Path(path), list(names), dict(units or {})
        self._keep_draft = keep_draft
        self._small = rows is not None and rows * (1 + len(names)) <= _FEW_CELLS

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            file = stack.enter_context(
                stack.enter_context(replacing(self._path, keep_draft=self._keep_draft)).open("wb")
            )
            names = ["time", *self._names]
            is_parquet = self._path.suffix.lower() == ".parquet"
            self._sink = _Parquet(file, names, self._units) if is_parquet else _Csv(file, names, self._small)
            stack.callback(self._sink.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def append(self, table: Table) -> None:
        """Write the table's rows. Its arrays may be reused as soon as this returns."""
        self._sink.write([np.asarray(table.time, dtype=float), *(np.asarray(table[name]) for name in self._names)])


class _Csv:
    def __init__(self, file: Any, names: list[str], small: bool) -> None:
        self._file = file
        self._polars = None if small else import_module("polars")  # now, rather than in the middle of a run
        self._write_rows([_cells(list(map(escaped_text, names)))])

    def write(self, arrays: list[np.ndarray]) -> None:
        columns = list(map(_csv_column, arrays))
        if self._polars:
            frame = self._polars.DataFrame({str(position): column for position, column in enumerate(columns)})
            frame.write_csv(self._file, include_header=False)
        else:
            self._write_rows(zip(*map(_cells, columns), strict=True))

    def _write_rows(self, rows: Iterable[Iterable[str]]) -> None:
        self._file.write("".join(f"{','.join(row)}\n" for row in rows).encode())

    def close(self) -> None:
        """Nothing is held back."""


def _csv_column(array: np.ndarray) -> np.ndarray | list[str]:
    if array.dtype.kind in "OUT":
        return list(map(escaped_text, array.tolist()))
    # The shortest text of a narrower float would read back as another number.
    return array.astype(float, copy=False) if array.dtype.kind == "f" else array


def _cells(column: np.ndarray | list[str]) -> Iterable[str]:
    """Letter for letter as Polars writes them."""
    if isinstance(column, list):  # the csv module would leave a carriage return unquoted
        return ('"' + text.replace('"', '""') + '"' if re.search('^$|[",\r\n]', text) else text for text in column)
    if column.dtype == bool:
        return ("true" if each else "false" for each in column.tolist())
    return (_respelt(text) if "e-0" in text or text == "nan" else text for text in map(str, column.tolist()))


def _respelt(number: str) -> str:
    digits, _, exponent = number.partition("e-0")
    if exponent == "5":
        return f"{'-' * (digits[0] == '-')}0.0000{digits.lstrip('-').replace('.', '')}"
    return f"{digits}e-{exponent}" if exponent else "NaN"


class _Parquet:
    """Gathers small blocks into row groups, since each group costs memory until the file is closed."""

    def __init__(self, file: Any, names: list[str], units: dict[str, str]) -> None:
        import_module("pyarrow.parquet")  # now, rather than in the middle of a run
        self._file, self._names, self._units = file, names, units | {"time": "s"}
        self._writer: Any = None
        self._held: list[list[np.ndarray]] = []
        self._held_bytes = 0

    def write(self, arrays: list[np.ndarray]) -> None:
        self._held_bytes += sum(array.nbytes + 128 for array in arrays)
        full = self._held_bytes >= _ROW_GROUP_BYTES
        self._held.append(arrays if full else [array.copy() for array in arrays])
        if full:
            self._flush()

    def close(self) -> None:
        if self._held or self._writer is None:
            self._flush()
        self._writer.close()

    def _flush(self) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        blocks, self._held, self._held_bytes = self._held or [[np.empty(0)] * len(self._names)], [], 0
        columns = [
            pa.chunked_array(parts, pa.string() if parts[0].dtype.kind in "OUT" else None)
            for parts in zip(*blocks, strict=True)
        ]
        if self._writer is None:
            fields = [
                pa.field(name, column.type, False, {"unit": self._units[name]} if self._units.get(name) else None)
                for name, column in zip(self._names, columns, strict=True)
            ]
            # Dictionaries and statistics cost more than the writing itself, and simulated signals rarely repeat.
            self._writer = ParquetWriter(self._file, pa.schema(fields), use_dictionary=False, write_statistics=["time"])
        self._writer.write_table(pa.table(columns, schema=self._writer.schema), row_group_size=1 << 22)
