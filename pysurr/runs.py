"""The uniformly sampled records that sampling makes, fitting learns from and validation replays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cosim.signals.table import Table
from pysurr.surrogates.definition import Port


@dataclass(frozen=True, eq=False)
class Run:
    """One record in engineering units, a row per step.

    Row k holds the input that is applied from k·step to (k + 1)·step, and the output read at k·step with that input
    already set. Runs may differ in length.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    parameters: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __len__(self) -> int:
        return len(self.inputs)


def input_table(ports: Sequence[Port], rows: np.ndarray, step: float, start: float = 0.0, prefix: str = "") -> Table:
    """The table that gives each port its value of row k at `start + k·step`."""
    time = start + step * np.arange(len(rows))
    if any(port.type != "Float64" for port in ports):
        # Whole values are held, so a rounding error in the time would otherwise pick the row before.
        time, rows = (time[:, None] + [-step / 4, step / 4]).ravel(), np.repeat(rows, 2, axis=0)
    types = {"Float64": np.float64, "Int32": np.int32, "Boolean": np.bool_}
    return Table(time, {prefix + port.name: rows[:, at].astype(types[port.type]) for at, port in enumerate(ports)})
