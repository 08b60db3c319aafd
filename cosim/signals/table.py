"""The time series that every command reads and writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cosim.errors import unknown_name


@dataclass(frozen=True, eq=False)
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

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        if name == "time":
            return self.time
        raise unknown_name("column", name, self.columns)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """The named columns as floats, one row per time."""
        return np.array([self[name] for name in names], dtype=float).reshape(len(names), len(self)).T
