"""Starts a surrogate where a new log starts, and scores it on the rest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cosim.errors import InputError
from cosim.files import PathLike
from pysurr.runs import Run
from pysurr.sampling.logs import MAX_ROWS, read_signals, resampled
from pysurr.surrogates import storage
from pysurr.surrogates.definition import Surrogate, names, starts
from pysurr.validation.cases import Case, start_values
from pysurr.validation.scores import Comparison, Error, errors_by_output
from pysurr.validation.summary import aligned, number


@dataclass(frozen=True, repr=False)
class LogScore:
    errors: dict[str, Error]
    start: dict[str, float]
    """The `values` that start the surrogate where the log starts."""

    def __repr__(self) -> str:
        rows = [["Output", "RMSE", "Largest error", "NRMSE"]]
        for name, error in self.errors.items():
            rows.append(
                [name, number(error.rmse, error.unit), number(error.largest, error.unit), number(error.nrmse, "%")]
            )
        options = " ".join(f'--set "{name}={value!r}"' for name, value in self.start.items())
        return aligned(rows) + f"\n\nTo start `pysurr run` where the log starts:\n{options}" * bool(options)


def score(source: PathLike, log: PathLike, *, rows: int = 50) -> LogScore:
    """Run a surrogate FMU freely on a log's inputs, from a start estimated on `rows` steps, and score the rest."""
    surrogate = storage.load(source)
    run = _run(surrogate, log, rows)
    if len(run) == rows:
        raise InputError(f"{log} has no rows left to score after the first {rows}. Ask for fewer with --rows.")
    case = Case.of_log("", run, surrogate.inputs, surrogate.step, rows)
    comparison = Comparison(case, case.response(surrogate, Path(source).absolute()))
    return LogScore(
        errors_by_output([comparison], surrogate.outputs), start_values(surrogate, run, surrogate.step, rows)
    )


def _run(surrogate: Surrogate, log: PathLike, rows: int) -> Run:
    ports = surrogate.inputs + surrogate.outputs
    table = read_signals(log, surrogate.inputs, surrogate.outputs)
    available = int((table.time[-1] - table.time[0]) / surrogate.step + 0.1) + 1
    if available > MAX_ROWS:
        raise InputError(f"{log} spans more than {MAX_ROWS:,} of the surrogate's steps. Give a part of it.")
    if not 1 <= rows <= available:
        raise InputError(
            f"{log} spans {available} of the surrogate's steps. Ask for 1 to {available} rows, not {rows}."
        )
    time = table.time[0] + surrogate.step * np.arange(available)
    columns = np.array([resampled(table, name, time) for name in names(ports)]).T
    inputs, outputs = np.hsplit(columns, [len(surrogate.inputs)])
    return Run(inputs, outputs, starts(surrogate.parameters).ravel())
