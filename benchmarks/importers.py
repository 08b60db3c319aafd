"""Runs the example surrogates of every family in other people's importers, and prints each one's worst error.

    python benchmarks/importers.py

Needs the `bench` extra, libtbb12 for Ecos, and `wine` for the Windows binary.
Errors are shares of the output's range.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from cosim.fmu.describe import describe
from cosim.fmu.toolchain import PLATFORMS
from pysurr.conformance.c_host import run_in_c_host
from pysurr.conformance.pyfmi import run_in_pyfmi
from pysurr.exporters.export import export
from pysurr.surrogates.definition import names
from pysurr.surrogates.simulate import simulate
from tests.surrogates.cases.narx import network
from tests.surrogates.examples import EXAMPLES

STEPS = 100
SURROGATES = EXAMPLES | {"narx-17-27-4": network(4, 27)}
FORMS = {"FMI 2": {}, "FMI 3": {"fmi": 3}, "pythonfmu": {"format": "pythonfmu"}}


# Importers disagree on when an input starts to act, so each holds the inputs at their start values, and returns the
# outputs after every step. The start transient then exercises the equations.


def fmpy(fmu, surrogate):
    from fmpy import simulate_fmu

    result = simulate_fmu(
        str(fmu), stop_time=STEPS * surrogate.step, output_interval=surrogate.step, fmi_type="CoSimulation"
    )
    return np.column_stack([result[name][1 : STEPS + 1] for name in names(surrogate.outputs)])


def pyfmi(fmu, surrogate):
    outputs = names(surrogate.outputs)
    return run_in_pyfmi(fmu, surrogate.step * np.arange(STEPS + 1), {}, outputs).matrix(outputs)[1:]


def ecos(fmu, surrogate):
    from ecospy import EcosSimulation, EcosSimulationStructure

    structure, rows = EcosSimulationStructure(), []
    structure.add_model("m", str(fmu))
    with EcosSimulation(structure=structure, step_size=surrogate.step) as simulation:
        simulation.init()
        for _ in range(STEPS):
            simulation.step()
            rows.append([simulation.get_real(f"m::{name}") for name in names(surrogate.outputs)])
    return np.array(rows)


def libcosimpy(fmu, surrogate):
    from libcosimpy.CosimExecution import CosimExecution
    from libcosimpy.CosimObserver import CosimObserver
    from libcosimpy.CosimSlave import CosimLocalSlave

    execution = CosimExecution.from_step_size(step_size=round(surrogate.step * 1e9))
    slave = CosimLocalSlave(fmu_path=str(fmu), instance_name="m")
    index, observer, rows = execution.add_local_slave(slave), CosimObserver.create_last_value(), []
    execution.add_observer(observer)
    references = [describe(fmu).variables[name].reference for name in names(surrogate.outputs)]
    for _ in range(STEPS):
        execution.step(1)
        rows.append(list(observer.last_real_values(index, references)))
    return np.array(rows)


def c_host(fmu, surrogate, **options):
    return run_in_c_host(fmu, {}, names(surrogate.outputs), rows=STEPS, step=surrogate.step, **options).outputs


def wine(fmu, surrogate):
    return c_host(fmu, surrogate, platform=PLATFORMS["x86_64-windows"], emulator=["wine"], time_limit=300)


IMPORTERS = {
    fmpy: FORMS,
    pyfmi: ["FMI 2", "pythonfmu"],
    libcosimpy: ["FMI 2", "pythonfmu"],
    ecos: FORMS,
    c_host: ["FMI 2", "FMI 3"],
    wine: ["FMI 2", "FMI 3"],
}


def worst_error(importer, form, folder):
    errors = []
    for name, surrogate in SURROGATES.items():
        expected = simulate(surrogate, np.tile([port.start for port in surrogate.inputs], (STEPS + 1, 1)))
        actual = importer(folder / f"{name} {form}.fmu", surrogate)
        errors.append((np.abs(actual - expected[1:]) / np.maximum(np.ptp(expected, axis=0), 1e-6)).max())
    return np.max(errors)


def main(folder):
    os.environ |= {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all"}
    for name, surrogate in SURROGATES.items():
        for form, options in FORMS.items():
            export(surrogate, folder / f"{name} {form}.fmu", platforms=["host", "windows"], **options)
    print(f"{len(SURROGATES)} surrogates: {', '.join(SURROGATES)}\n")
    print(f"{'':12}" + "".join(f"{form:>16}" for form in FORMS))
    for importer, supported in IMPORTERS.items():
        cells = dict.fromkeys(FORMS, "not supported")
        for form in supported:
            if importer is wine and not shutil.which("wine"):
                cells[form] = "no wine"
                continue
            # A process each, since importers bring clashing copies of the same libraries.
            command = [sys.executable, Path(__file__).absolute(), importer.__name__, form, folder]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            cells[form] = "failed" if done.returncode else (folder / "error").read_text()
            if done.returncode:
                print(done.stderr[-1000:], file=sys.stderr)
        print(f"{importer.__name__:12}" + "".join(f"{cell:>16}" for cell in cells.values()), flush=True)
    if shutil.which("wine"):
        files = {folder / f"{name} FMI 2.fmu": surrogate for name, surrogate in SURROGATES.items()}
        same = sum(np.array_equal(wine(fmu, each), c_host(fmu, each)) for fmu, each in files.items())
        print(f"\nWindows and Linux binaries give the same bits for {same} of {len(files)} surrogates.")
        subprocess.run(["wineserver", "--wait"], check=False)  # it writes to the folder until it ends


if __name__ == "__main__":
    if len(sys.argv) > 1:
        error = worst_error(globals()[sys.argv[1]], sys.argv[2], Path(sys.argv[3]))
        Path(sys.argv[3], "error").write_text(f"{error:.0e}")
        os._exit(0)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
