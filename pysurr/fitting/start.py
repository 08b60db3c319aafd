"""Starts a surrogate where a new log starts."""

import numpy as np

from cosim.errors import InputError
from cosim.files import PathLike
from pysurr.runs import Run
from pysurr.sampling.logs import read_signals, resampled
from pysurr.surrogates import storage
from pysurr.surrogates.definition import names, starts
from pysurr.validation.cases import start_values
from pysurr.validation.free_run import PRIOR_ROWS


def estimate_start(surrogate: PathLike, log: PathLike, *, rows: int = 50) -> dict[str, float]:
    """The values that make a surrogate FMU follow the outputs of a log over its first `rows` steps.

    The log needs a column for each of the surrogate's inputs and outputs. Pass the result as `values` to `run`.
    """
    definition = storage.load(surrogate)
    table = read_signals(log, definition.inputs + definition.outputs)
    step = definition.step
    available = int((table.time[-1] - table.time[0]) / step + 0.1) + 1
    if not 1 <= rows <= available:
        raise InputError(
            f"{log} spans {available} of the surrogate's steps. Ask for 1 to {available} rows, not {rows}."
        )
    time = table.time[0] + step * np.arange(min(available, max(rows, PRIOR_ROWS)))
    columns = np.array([resampled(table, name, time) for name in names(definition.inputs + definition.outputs)]).T
    inputs, outputs = np.hsplit(columns, [len(definition.inputs)])
    return start_values(definition, Run(inputs, outputs, starts(definition.parameters).ravel()), step, rows)
