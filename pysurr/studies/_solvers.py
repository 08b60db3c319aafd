"""The paper's solver study: what each solver costs on the full model and on each law, for the error that it leaves."""

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context

from cosim import RunError, RunFailed, Table, describe, run
from cosim.files import Scratch
from cosim.progress import Progress
from pysurr.conformance.child import run_child
from pysurr.conformance.pyfmi import pyfmi_python
from pysurr.studies._machines import FRICTIONLESS, STEP, Study, errors
from pysurr.validation import pictures, summary

HORIZON = 3.0
TOLERANCES = (1e-3, 1e-5, 1e-7)
FIXED_STEPS = (5e-3, 1e-3, 2.5e-4)
_SOLVERS = {
    "PyFMI": {"CVode BDF": "stiff", "Radau5ODE": "stiff", "CVode Adams": "non-stiff"},
    "SciPy": {"BDF": "stiff", "LSODA": "switching", "RK45": "non-stiff"},
}
_FIXED = "pysurr RK4 (fixed step)"
_TIME_LIMIT = 900.0


@dataclass(frozen=True)
class Solved:
    model: str
    solver: str
    setting: float
    """The tolerance, or the fixed step."""
    seconds: float = np.nan
    steps: int = 0
    evaluations: int = 0
    error: float = np.inf
    """NRMSE in percent of the worst angle or rate, against the full model solved tightly."""


def solver_study(study: Study, fmus: Mapping[str, Path], progress: Progress) -> list[Solved]:
    """The first of the native `fmus` is the full model."""
    times, names = np.linspace(0, HORIZON, 301), study.angles + study.rates
    paths = {label: str(path.absolute()) for label, path in fmus.items()}
    descriptions = {path: describe(path) for path in paths.values()}
    job = {
        "times": times.tolist(),
        "corners": study.manoeuvre.time.tolist(),
        "inputs": {name: study.manoeuvre[name].tolist() for name in study.manoeuvre.names},
        "outputs": names,
        "nominals": {
            path: [each.variables[state].nominal for state in each.states] for path, each in descriptions.items()
        },
    }

    def table(result: dict[str, Any]) -> Table:
        return Table(times, dict(zip(names, np.array(result["outputs"]), strict=True)))

    progress("Solving the full model tightly", None)
    (tight,) = _results(job, "SciPy", [(next(iter(paths.values())), "DOP853", 1e-10)], progress)
    if "failure" in tight:
        raise RunError(f"SciPy could not solve the full model: {tight['failure']}")
    reference, found = table(tight), []
    for library, solvers in _SOLVERS.items():
        progress(f"Timing {library}'s solvers", None)
        runs = [(label, solver, tolerance) for solver in solvers for label in fmus for tolerance in TOLERANCES]
        results = _results(job, library, [(paths[label], *rest) for label, *rest in runs], progress)
        for (label, solver, tolerance), result in zip(runs, results, strict=True):
            figures = []
            if "failure" not in result:
                figures = [result[key] for key in ("seconds", "steps", "evaluations")]
                figures.append(max(errors(reference, table(result), names).values()))
            found.append(Solved(label, f"{library} {solver} ({solvers[solver]})", tolerance, *figures))
    return found + [_fixed(study, reference, *model, step) for model in fmus.items() for step in FIXED_STEPS]


def _results(job: dict[str, Any], library: str, runs: Sequence[Any], progress: Progress) -> list[dict[str, Any]]:
    python = [pyfmi_python(progress), "-I"] if library == "PyFMI" else [Path(sys.executable), "-P"]
    with Scratch() as scratch:
        (scratch / "job.json").write_text(json.dumps(job | {"library": library, "runs": runs}))
        environment = os.environ | {"TMPDIR": str(scratch), "TEMP": str(scratch), "OMP_NUM_THREADS": "1"}
        run_child([*python, Path(__file__).with_name("_solver_job.py")], scratch, _TIME_LIMIT, environment)  # type: ignore[list-item]
        results: list[dict[str, Any]] = json.loads((scratch / "result.json").read_text())
    return results


def _fixed(study: Study, reference: Table, label: str, fmu: Path, step: float) -> Solved:
    # The master holds inputs over a step, so it is given those of the step's middle.
    centred = Table(study.manoeuvre.time - step / 2, study.manoeuvre.columns)
    try:
        seconds, result = timed(fmu, centred, HORIZON, step=step, solver="rk4", solver_step=step)
    except RunFailed:
        return Solved(label, _FIXED, step)
    steps, error = round(HORIZON / step), max(errors(reference, result, reference.names).values())
    return Solved(label, _FIXED, step, seconds, steps, 4 * steps, error if error < 100 else np.inf)


def timed(
    fmu: Path, manoeuvre: Table, stop: float, step: float = STEP, runs: int = 5, **options: Any
) -> tuple[float, Table]:
    """The best of some whole runs, from opening the FMU to having the rows."""
    durations = []
    for _ in range(runs):
        began = time.perf_counter()
        result = run(fmu, input=manoeuvre, start=0, stop=stop, step=step, values=FRICTIONLESS, **options)
        durations.append(time.perf_counter() - began)
    return min(durations), result


def solver_rows(found: Sequence[Solved]) -> list[list[str]]:
    """With a header, at each solver's middle setting. The gain is over the full model under the same solver."""
    rows = [["Solver", "Model", "Time", "Steps", "Evaluations", "NRMSE", "Gain"]]
    shown = [each for each in found if each.setting == (FIXED_STEPS if each.solver == _FIXED else TOLERANCES)[1]]
    for each in shown:
        full = next(other for other in shown if other.solver == each.solver)
        figures = ["unstable" if each.solver == _FIXED else "fails", "", "", "", ""]
        if np.isfinite(each.error):
            gain = "" if each is full else summary.number(full.seconds / each.seconds, "×")
            counts = str(each.steps), str(each.evaluations)
            figures = [summary.duration(each.seconds), *counts, summary.number(each.error, "%"), gain]
        rows.append([each.solver if each is full else "", each.model, *figures])
    return rows


def error_against_time(found: Sequence[Solved]) -> str:
    models, solvers = (list(dict.fromkeys(getattr(each, key) for each in found)) for key in ("model", "solver"))
    with rc_context(pictures.STYLE):
        figure = pictures.new_figure(3.8)
        figure.subplots_adjust(top=0.8, wspace=0.08)
        for model, axes in zip(models, figure.subplots(1, len(models), sharex=True, sharey=True), strict=True):
            for solver, marker in zip(solvers, "osDv^<P", strict=True):
                points = [(each.seconds, each.error) for each in found if (each.model, each.solver) == (model, solver)]
                axes.plot(*np.array(points).T, marker=marker, markersize=4, linewidth=1, label=solver)
            axes.set(title=model, xlabel="wall time [s]", xscale="log", yscale="log", xmargin=0.05)
            axes.minorticks_off()
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x:g}")
        figure.axes[0].set_ylabel("NRMSE of the worst output [%]")
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper left", ncols=4)
        return pictures.data_address(figure)
