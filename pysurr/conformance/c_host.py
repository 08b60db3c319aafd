"""Runs an FMU in a small C program, as a tool without Python would."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cosim.errors import RunError
from cosim.files import PathLike, Scratch, cached
from cosim.fmu.archive import Archive
from cosim.fmu.binaries import library_path, unpack
from cosim.fmu.describe import describe
from cosim.fmu.toolchain import Platform, compile_program, host_platform
from pysurr.conformance.child import run_child

_SOURCE = Path(__file__).with_name("host.c")


@dataclass(frozen=True)
class HostRun:
    outputs: np.ndarray
    """A row for each step, read at its end. Empty for FMI 1 and Model Exchange, which are only loaded."""
    nanoseconds: float
    """Processor time for one set, step and get."""


def run_in_c_host(
    fmu: PathLike,
    inputs: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    *,
    rows: int,
    step: float,
    start: float = 0.0,
    repeats: int = 1,
    time_limit: float = 60.0,
    platform: Platform | None = None,
    emulator: Sequence[str] = (),
) -> HostRun:
    """Take `rows` steps, `repeats` times over, on Float64 variables. Another `platform` needs an `emulator`."""
    description = describe(fmu)
    interface = description.co_simulation or description.model_exchange
    assert interface is not None
    program = host_program(description.fmi, platform or host_platform())
    job = [description.co_simulation is None, start, step, repeats, len(inputs), len(outputs), rows]
    job += [description.variables[name].reference for name in (*inputs, *outputs)]
    job += np.array([column[:rows] for column in inputs.values()]).T.ravel().tolist()
    with Scratch() as folder:
        if platform is None:
            unpack(description, folder)
            library = library_path(description, interface.identifier, folder)
        else:
            name = f"binaries/{platform.folder(description.fmi)}/{interface.identifier}{platform.suffix}"
            with Archive(fmu) as archive:
                archive.extract([name, *archive.under("resources")], folder)
            library = folder / name
        resources = (folder / "resources").as_uri() if description.fmi == 2 else f"{folder / 'resources'}{os.sep}"
        (folder / "job").write_text("\n".join(repr(float(number)) for number in job))
        try:
            run_child([*emulator, program, library, description.token, resources, "job", "result"], folder, time_limit)
        except RunError as error:
            raise RunError(str(error).replace(f"{library}: ", "")) from None
        if not (folder / "result").exists():
            return HostRun(np.empty((0, len(outputs))), np.nan)
        numbers = np.array((folder / "result").read_text().split(), dtype=float)
    return HostRun(numbers[1:].reshape(rows, len(outputs)), numbers[0])


def host_program(fmi: int, platform: Platform) -> Path:
    digest = hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:16]
    make = partial(compile_program, _SOURCE, platform=platform, flags=[f"-DFMI={fmi}"])
    return cached("hosts", f"fmi{fmi}-{platform.name}-{digest}.exe", make)
