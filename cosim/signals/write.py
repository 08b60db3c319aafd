"""Writes tables as CSV or Parquet, a block of rows at a time."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from cosim.errors import InputError
from cosim.files import PathLike, replacing
from cosim.signals.table import Table

_ROW_GROUP_BYTES = 32 << 20


def check_table_path(path: PathLike) -> None:
    """Refuse a file name whose suffix is no format that we write. A device or a pipe takes CSV."""
    file = Path(path)
    if file.suffix.lower() not in (".csv", ".parquet") and not (file.is_char_device() or file.is_fifo()):
        raise InputError(f"Cannot tell the format of {path} from its name. End it in .csv or .parquet.")


def load_writer(path: PathLike) -> None:
    """Import the library that writes this file now, for a caller who would otherwise wait idle."""
    import_module("pyarrow.parquet" if Path(path).suffix.lower() == ".parquet" else "polars")


def write_table(table: Table, path: PathLike) -> None:
    """Save a table as CSV or Parquet, by the file's suffix. Only Parquet keeps the units."""
    with TableWriter(path, table.names, table.units) as writer:
        writer.append(table)


class TableWriter:
    """Streams rows to a draft, which replaces `path` when the `with` block ends without an error."""

    def __init__(self, path: PathLike, names: Sequence[str], units: Mapping[str, str] | None = None) -> None:
        check_table_path(path)
        self._path, self._names, self._units = Path(path), list(names), dict(units or {})

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            file = stack.enter_context(stack.enter_context(replacing(self._path)).open("wb"))
            kind = _Parquet if self._path.suffix.lower() == ".parquet" else _Csv
            self._sink = kind(file, ["time", *self._names], self._units)
            stack.callback(self._sink.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def append(self, table: Table) -> None:
        """Write the table's rows. Its arrays may be reused as soon as this returns."""
        self._sink.write([np.asarray(table.time, dtype=float), *(np.asarray(table[name]) for name in self._names)])


class _Csv:
    def __init__(self, file: Any, names: list[str], units: dict[str, str]) -> None:
        import polars as pl

        from cosim.signals.escaping import escaped

        self._file = file
        header = escaped(pl.Series(names)).to_frame().transpose()
        file.write(header.write_csv(include_header=False).encode())

    def write(self, arrays: list[np.ndarray]) -> None:
        import polars as pl

        from cosim.signals.escaping import escaped

        columns = (
            escaped(pl.Series(array.tolist(), dtype=pl.String)) if array.dtype.kind in "OUT" else array
            for array in arrays
        )
        frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
        frame.write_csv(self._file, include_header=False)

    def close(self) -> None:
        """Nothing is held back."""


class _Parquet:
    """Gathers small blocks into row groups, since each group costs memory until the file is closed."""

    def __init__(self, file: Any, names: list[str], units: dict[str, str]) -> None:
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
