"""Does one job in a peer: `peers.py JOB OPTIONS [--processor]` writes peer.json.

A job imports its libraries and yields, works and yields, and then yields its answer. Only the work is the call's time.
The peers have Pythons of their own, so pysurr is not imported here.
"""

import json
import resource
import sys
import time
from pathlib import Path


def fmpy_info(fmu):
    from fmpy import dump

    yield
    dump(fmu)
    yield


def fmpy_validate(fmu):
    from fmpy.validation import validate_fmu

    yield
    validate_fmu(fmu)
    yield


def fmpy_run(fmu, name, input=None, **options):
    from fmpy import simulate_fmu
    from fmpy.util import read_csv, write_csv

    yield
    result = simulate_fmu(fmu, input=input and read_csv(input), validate=False, **options)
    write_csv("peer.csv", result)
    yield
    yield result[name] if len(result) < 50_000 else None


def pyfmi_run(fmu, name, stop, rows, solver=None, settings=None):
    import numpy as np
    from pyfmi import load_fmu

    yield
    model = load_fmu(fmu, kind="ME" if solver else "CS")
    options = model.simulate_options()
    options.update(ncp=rows, filter=name.replace("[", "[[]"), result_handling="binary")
    if solver:
        options["solver"] = solver
        options[f"{solver}_options"] = {**options.get(f"{solver}_options", {}), **settings, "verbosity": 50}
    result = model.simulate(final_time=stop, options=options)
    np.savetxt("peer.csv", np.column_stack([result["time"], result[name]]), "%.17g", ",")
    yield
    yield np.interp(np.linspace(0, stop, rows + 1), result["time"], result[name]) if solver else None


def _sweep_share(folder, name, values, options):
    import numpy as np
    from fmpy import instantiate_fmu, read_model_description, simulate_fmu

    description = read_model_description(folder, validate=False)
    instance = instantiate_fmu(folder, description, options["fmi_type"])
    for value in values:
        instance.reset()
        known = {"model_description": description, "fmu_instance": instance, "validate": False}
        np.save(f"peer-{value}.npy", simulate_fmu(folder, start_values={name: value}, **known, **options))


def fmpy_sweep(fmu, name, low, high, samples, workers, **options):
    """As in FMPy's own example: unpacked once, with one instance in each process that is reset between runs."""
    from multiprocessing import Pool

    import numpy as np
    from fmpy import extract

    yield
    folder, shares = extract(fmu, Path("unpacked").absolute()), np.array_split(np.linspace(low, high, samples), workers)
    with Pool(workers) as pool:
        pool.starmap(_sweep_share, [(folder, name, share, options) for share in shares])
    yield


def fmpy_calibrate(fmu, log, parameters):
    import numpy as np
    from fmpy import extract, read_model_description, simulate_fmu
    from fmpy.util import read_csv
    from scipy.optimize import least_squares

    yield
    table, folder = read_csv(log), extract(fmu, Path("unpacked").absolute())
    # FMPy holds an input over each step, so it gets the value at the step's middle. Its Model Exchange solver runs
    # ahead on stale inputs, which makes the misfit too rough for least squares.
    table["f"][:-1] = (table["f"][:-1] + table["f"][1:]) / 2
    options = {"model_description": read_model_description(folder), "validate": False, "input": table[["time", "f"]]}
    options |= {"stop_time": table["time"][-1], "output_interval": table["time"][1], "fmi_type": "CoSimulation"}

    def misfit(values):
        result = simulate_fmu(folder, start_values=dict(zip(parameters, values, strict=True)), **options)
        return np.interp(table["time"], result["time"], result["tip"]) - table["tip"]

    low, high = np.transpose(list(parameters.values()))
    found = least_squares(misfit, (low + high) / 2, bounds=(low, high), x_scale=high - low, diff_step=1e-3)
    yield
    yield found.x


def omc(model, program, version):
    import tempfile

    from pysurr.modelica.omc import Omc
    from pysurr.modelica.request import request
    from pysurr.modelica.translate import translate

    yield
    with tempfile.TemporaryDirectory() as folder:
        translate(Omc(Path(program), version), request(model, None, (), {}), Path(folder), compiled=True)
        assert list(Path(folder).glob("*.fmu"))
    yield


def _log(path):
    import numpy as np

    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, 1:-1], table[:, -1:]


def _free_run(a, b, c, d, test):
    from scipy.signal import dlsim

    return dlsim((a, b, c, d, 1), _log(test)[0])[1]


def sippy(log, test, order):
    from sippy_unipi import system_identification

    yield
    inputs, output = _log(log)
    model = system_identification(output.T, inputs.T, "N4SID", SS_fixed_order=order)
    yield
    yield _free_run(model.A, model.B, model.C, model.D, test)


def nfoursid(log, test, order):
    import pandas as pd
    from nfoursid.nfoursid import NFourSID

    yield
    method = NFourSID(pd.read_csv(log), output_columns=["y"], input_columns=["a", "b"], num_block_rows=20)
    method.subspace_identification()
    model, _ = method.system_identification(rank=order)
    yield
    yield _free_run(model.a, model.b, model.c, model.d, test)


def sysidentpy(log, test, lags, degree, terms):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    yield
    inputs, output = _log(log)
    delays = {"ylag": lags, "xlag": [list(range(1, lags + 1))] * inputs.shape[1]}
    model = FROLS(
        order_selection=False, n_terms=terms, estimator=LeastSquares(), basis_function=Polynomial(degree), **delays
    )
    model.fit(X=inputs, y=output)
    yield
    inputs, output = _log(test)
    yield model.predict(X=inputs, y=output[:lags])


def _now():
    if "--processor" in sys.argv:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return time.perf_counter()


if __name__ == "__main__":
    job = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    next(job)
    began = _now()
    next(job)
    ended = _now()
    answer = next(job, None)
    answer = None if answer is None else answer.ravel().tolist()
    Path("peer.json").write_text(json.dumps([ended - began, _now() - ended, answer]))
