"""Runs an FMU in PyFMI, an importer that shares no code with ours. It is installed from conda-forge on first use."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cosim.files import PathLike, Scratch
from cosim.progress import Progress, silent
from cosim.signals.table import Table
from pysurr import conda
from pysurr.conformance.child import run_child


def pyfmi_python(progress: Progress = silent) -> Path:
    """The interpreter of an environment that has PyFMI and NumPy, but neither pysurr nor torch."""
    prefix = conda.environment("PyFMI", ["pyfmi>=2.16"], progress=progress)
    return prefix / ("python.exe" if sys.platform == "win32" else "bin/python")


def run_in_pyfmi(
    fmu: PathLike,
    time: ArrayLike,
    inputs: Mapping[str, ArrayLike],
    outputs: Sequence[str],
    *,
    values: Mapping[str, float] | None = None,
    model_exchange: bool = False,
    time_limit: float = 120.0,
    progress: Progress = silent,
) -> Table:
    """At each time: set that row's inputs, read the outputs, and step to the next time with the inputs held.

    `values` sets parameters. Raises RunError if PyFMI or the FMU fails, crashes or takes over `time_limit` seconds.
    """
    times = np.asarray(time, dtype=float)
    job = {
        "fmu": str(Path(fmu).absolute()),
        "kind": "ME" if model_exchange else "CS",
        "time": times.tolist(),
        "inputs": {name: np.broadcast_to(column, times.shape).tolist() for name, column in inputs.items()},
        "outputs": list(outputs),
        "values": dict(values or {}),
    }
    python = pyfmi_python(progress)
    with Scratch() as folder:
        (folder / "job.json").write_text(json.dumps(job))
        # PyFMI unpacks into the temporary folder, and leaves its files there if it is killed.
        environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP"), str(folder))
        run_child([python, "-I", Path(__file__).with_name("pyfmi_job.py")], folder, time_limit, environment)
        rows = np.array(json.loads((folder / "result.json").read_text())).reshape(len(times), len(outputs))
    return Table(times, dict(zip(outputs, rows.T, strict=True)))
