"""What the worker tells the watcher of a run, and how its rows of cells become a table."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cosim.fmu.description import Variable
from cosim.fmu.values import Texts
from cosim.signals.statistics import Statistics
from cosim.signals.table import Table
from cosim.system.wiring import Link


class Ending(NamedTuple):
    notices: list[str]
    """For the user."""
    reusable: bool
    """Whether the worker can take another run."""
    statistics: Statistics | None
    """Of the rows, if the worker has stored them itself."""


@dataclass(frozen=True)
class Layout:
    """What the watcher of a run needs to know of it."""

    columns: dict[str, Variable]
    labels: list[str]
    """Of the members."""
    start: float
    stop: float | None
    rows: int
    paced: bool = False
    rigs: tuple[dict[str, Any], ...] = ()
    """The configuration of each adapter FMU."""
    longest_wait: float = 0.0
    """Seconds for which a paced run may stand still between two steps."""

    readings: dict[str, Link] = field(default_factory=dict, kw_only=True)
    """How the columns of a system's own connectors follow from their cells."""

    @property
    def width(self) -> int:
        return 1 + len(self.columns)

    @property
    def units(self) -> dict[str, str]:
        return {name: variable.unit.name for name, variable in self.columns.items() if variable.unit}

    def table(self, cells: np.ndarray, texts: Texts) -> Table:
        columns = {
            name: texts.decode(each, row) for (name, each), row in zip(self.columns.items(), cells[1:], strict=True)
        }
        columns |= {name: link.applied(columns[name]) for name, link in self.readings.items()}
        return Table(cells[0].view(float), columns, self.units)
