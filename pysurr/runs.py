"""The uniformly sampled records that sampling makes, fitting learns from and validation replays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cosim.errors import InputError
from cosim.reading import content_key
from cosim.signals.table import Table
from cosim.system.system import System
from pysurr.surrogates.definition import Port

MAX_KNOWNS, MAX_OUTPUTS = 40, 500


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

    def part(self, first: int, end: int) -> "Run":
        return Run(self.inputs[first:end], self.outputs[first:end], self.parameters)


def check_port_counts(knowns: int, outputs: int) -> None:
    if knowns > MAX_KNOWNS or outputs > MAX_OUTPUTS:
        raise InputError(
            f"{knowns} inputs and parameters with {outputs} outputs are too many for one surrogate: the limits are "
            f"{MAX_KNOWNS} and {MAX_OUTPUTS}. Choose among them with --input and --output."
        )


def without_rounding(outputs: np.ndarray, ports: Sequence[Port]) -> np.ndarray:
    """Zero for what is left when equal numbers cancel, as in a balance: tiny, and with only a few significant bits."""
    tiny = np.abs(outputs) < 1e-12 * np.array([abs(port.nominal or 1) for port in ports])
    with np.errstate(invalid="ignore"):
        return np.where(tiny & (np.frexp(outputs)[0] * 2**16 % 1 == 0), 0.0, outputs)


def move_together(runs: Sequence[Run]) -> bool:
    """Whether some input is constant or a fixed combination of the others."""
    inputs = np.concatenate([run.inputs for run in runs])
    if not np.ptp(inputs, axis=0).all():
        return True
    return bool(np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(inputs, rowvar=False)))[0] < 1e-9)


def input_table(ports: Sequence[Port], rows: np.ndarray, step: float, start: float = 0.0, prefix: str = "") -> Table:
    """The table that gives each port its value of row k at `start + k·step`."""
    time = start + step * np.arange(len(rows))
    if any(port.type != "Float64" for port in ports):
        # Whole values are held, so a rounding error in the time would otherwise pick the row before.
        time, rows = (time[:, None] + [-step / 4, step / 4]).ravel(), np.repeat(rows, 2, axis=0)
    types = {"Float64": np.float64, "Int32": np.int32, "Boolean": np.bool_}
    return Table(time, {prefix + port.name: rows[:, at].astype(types[port.type]) for at, port in enumerate(ports)})


def instance_of(fmu: Path, system: System, scenario: Path) -> str:
    """The name under which a scenario uses an FMU, or a copy of it."""
    found = [name for name, each in system.components.items() if content_key(each.fmu) == content_key(fmu)]
    if len(found) != 1:
        raise InputError(f"{scenario} uses {fmu.name} {len(found)} times. Give a scenario that uses it once.")
    return found[0]
