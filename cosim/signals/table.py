"""The time series that every command reads and writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cosim.errors import unknown_name


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns over time in seconds.

    Real columns are linear between rows and a repeated time is a jump; other columns hold their value.
    """

    time: np.ndarray
    columns: dict[str, np.ndarray]
    units: dict[str, str] = field(default_factory=dict)
    origin: Path | None = field(default=None, kw_only=True)
    """The file that it was read from."""

    @staticmethod
    def joined(parts: "Sequence[Table]") -> "Table":
        """Tables with the same columns, one after the other."""
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns}
        return Table(np.concatenate([part.time for part in parts]), columns, parts[0].units)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        span = f" from {self.time[0]:g} to {self.time[-1]:g} s" if len(self) else ""
        return f"<Table: {len(self):,} rows{span}; {', '.join(self.names[:20])}{', ...' * (len(self.columns) > 20)}>"

    def keys(self) -> list[str]:
        """With the time first, so that `dict(table)` is what a data frame is made from."""
        return ["time", *self.columns]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        if name == "time":
            return self.time
        raise unknown_name("column", name, self.columns)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """The named columns as floats, one row per time."""
        return np.array([self[name] for name in names], dtype=float).reshape(len(names), len(self)).T


class DataFrame(Protocol):
    """Of pandas, Polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


TableSource = Table | str | PathLike[str] | Mapping[str, Any] | DataFrame
