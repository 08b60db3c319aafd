"""Times PyFMI's or SciPy's solvers on Model Exchange FMUs: job.json in, result.json out.

It imports nothing of pysurr, since PyFMI has a Python of its own.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

LONGEST_STEP = 0.01


def with_pyfmi(job: dict[str, Any], fmu: str, solver: str, tolerance: float) -> dict[str, Any]:
    from pyfmi import load_fmu

    model = load_fmu(fmu, kind="ME", log_file_name="log.txt")
    solver, _, method = solver.partition(" ")
    options = model.simulate_options()
    options.update(solver=solver, ncp=len(job["times"]) - 1, result_handling="memory", filter=job["outputs"])
    options["with_jacobian"] = False
    own = options[f"{solver}_options"]
    own.update(rtol=tolerance, atol=tolerance * np.array(job["nominals"][fmu]), maxsteps=10_000_000, verbosity=50)
    own.update({"discr": "Adams", "iter": "FixedPoint"} if method == "Adams" else {}, maxh=LONGEST_STEP)
    inputs = list(job["inputs"]), np.array([job["corners"], *job["inputs"].values()]).T
    began = time.perf_counter()
    result = model.simulate(0, job["times"][-1], input=inputs, options=options)
    seconds, statistics = time.perf_counter() - began, result.solver.statistics
    evaluations = statistics["nfcns"] + sum(max(0, statistics[key]) for key in statistics.keys() if key == "nfcnjacs")  # noqa: SIM118
    outputs = [np.interp(job["times"], result["time"], result[name]).tolist() for name in job["outputs"]]
    return {"seconds": seconds, "steps": int(statistics["nsteps"]), "evaluations": int(evaluations), "outputs": outputs}


def with_scipy(job: dict[str, Any], fmu: str, solver: str, tolerance: float) -> dict[str, Any]:
    from ctypes import POINTER, c_double

    from fmpy import extract, instantiate_fmu, read_model_description
    from scipy.integrate import solve_ivp

    description = read_model_description(fmu, validate=False)
    folder = Path(Path(fmu).stem).absolute()
    model = instantiate_fmu(folder if folder.exists() else extract(fmu, folder), description, "ModelExchange")
    references = {variable.name: variable.valueReference for variable in description.modelVariables}
    inputs, outputs = ([references[name] for name in job[kind]] for kind in ("inputs", "outputs"))
    corners, columns = np.array(job["corners"]), np.array(list(job["inputs"].values()))
    state, evaluations = np.empty(description.numberOfContinuousStates), 0
    rates = np.empty_like(state)
    state_at, rates_at = (each.ctypes.data_as(POINTER(c_double)) for each in (state, rates))
    model.setupExperiment(startTime=0)
    model.enterInitializationMode()
    model.exitInitializationMode()
    model.newDiscreteStates()
    model.enterContinuousTimeMode()
    model.getContinuousStates(state_at, len(state))

    def derivatives(now: float, x: np.ndarray) -> np.ndarray:
        nonlocal evaluations
        evaluations += 1
        state[:] = x
        model.setReal(inputs, [np.interp(now, corners, column) for column in columns])
        model.setContinuousStates(state_at, len(state))
        model.getDerivatives(rates_at, len(state))
        return rates.copy()

    accuracy = {"rtol": tolerance, "atol": tolerance * np.array(job["nominals"][fmu]), "max_step": LONGEST_STEP}
    began = time.perf_counter()
    solution = solve_ivp(derivatives, (0, job["times"][-1]), state.copy(), solver, dense_output=True, **accuracy)
    result = {"seconds": time.perf_counter() - began, "steps": len(solution.t) - 1, "evaluations": evaluations}
    if not solution.success:
        raise RuntimeError(solution.message)
    rows = []
    for now, x in zip(job["times"], solution.sol(job["times"]).T, strict=True):
        derivatives(now, x)
        rows.append(model.getReal(outputs))
    return result | {"outputs": np.array(rows).T.tolist()}


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    solve, results = {"PyFMI": with_pyfmi, "SciPy": with_scipy}[job["library"]], []
    for fmu, solver, tolerance in job["runs"]:
        try:
            results.append(solve(job, fmu, solver, tolerance))
        except Exception as error:  # a solver that gives up is one of the study's findings
            results.append({"failure": " ".join(str(error).split())})
    Path("result.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
