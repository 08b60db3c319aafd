"""The commands that read and run FMUs."""

import shutil
from functools import partial

import numpy as np

import cosim
from cosim.process import usable_cores
from pysurr.conformance.pyfmi import pyfmi_python
from timed.inputs import chain_fmu, chain_tip, lag_fmu, ring, waves
from timed.measuring import Job, Peer, nrmse, program

STEP = 0.01
_FMPY_FLAGS = {"fmi_type": "--interface-type", "input": "--input-file"}


def _fmpy(fmu, name, **options):
    flags = [
        word for key, value in options.items() for word in (_FMPY_FLAGS.get(key, f"--{key}".replace("_", "-")), value)
    ]
    command = [program("fmpy"), "simulate", fmu, *flags, "--output-file", "peer.csv"]
    return Peer("FMPy", "fmpy_run", {"fmu": fmu, "name": name, **options}, command=command)


def _pyfmi(fmu, name, stop, **options):
    return Peer(
        "PyFMI",
        "pyfmi_run",
        {"fmu": fmu, "name": name, "stop": stop, "rows": round(stop / STEP), **options},
        pyfmi_python(),
    )


def _ring(count):
    cosim.save_system(ring(lag_fmu(), count), path := f"ring{count}.toml")
    return path


def start():
    """Starting, and describing a chain of masses from OpenModelica."""
    yield Job("`--help`", "--help", peers=[Peer("FMPy", command=[program("fmpy"), "--help"])])
    for masses in (10, 100):
        fmu = chain_fmu(masses)
        fmpy = Peer("FMPy", "fmpy_info", {"fmu": fmu}, command=[program("fmpy"), "info", fmu])
        yield Job(f"`info`, {masses} masses", "info", [fmu], peers=[fmpy], renew=fmu.touch)


def run():
    """A first-order FMU in co-simulation, with every step written to a file."""
    fmu = lag_fmu()
    for steps in (100, 30_000, 300_000):
        stop = steps * STEP
        peers = [_fmpy(fmu, "y", stop_time=stop, output_interval=STEP), _pyfmi(fmu, "y", stop)]
        yield Job(f"To CSV, {steps:,} steps", "run", [fmu], {"stop": stop, "step": STEP, "output": "out.csv"}, peers)
    for steps in (10_000, 100_000):
        times = np.arange(steps + 1) * STEP
        cosim.write_table(cosim.Table(times, {"u": waves(times)}), "in.csv")
        peers = [_fmpy(fmu, "y", input="in.csv", stop_time=times[-1], output_interval=STEP)]
        yield Job(f"From CSV to CSV, {steps:,} steps", "run", [fmu], {"input": "in.csv", "output": "out.csv"}, peers)
    for steps in (10**7, 10**8):
        options = {"stop": steps * STEP, "step": STEP, "output": "out.parquet"}
        yield Job(f"To Parquet, {steps:,} steps", "run", [fmu], options)


def model_exchange():
    """A shaken chain of ten masses, with a row every 10 ms. Tolerances are 1e-6, and the fixed steps 1 ms. The error
    is the NRMSE against SciPy at 1e-10."""
    fmu, tolerance, fixed = chain_fmu(10), 1e-6, 1e-3
    stops = 20, 200
    truth = chain_tip(10, np.arange(round(stops[-1] / STEP) + 1) * STEP, lambda time: 10 * np.sin(7 * time))
    for solver in ("cvode", "radau", "rk4", "euler"):
        for stop in stops:
            fmpy = partial(_fmpy, fmu, "tip", fmi_type="ModelExchange", stop_time=stop, output_interval=STEP)
            pyfmi = partial(_pyfmi, fmu, "x[10]", stop)  # it records this FMU's outputs late
            peers = {
                "cvode": [fmpy(relative_tolerance=tolerance), pyfmi(solver="CVode", settings={"rtol": tolerance})],
                "radau": [pyfmi(solver="Radau5ODE", settings={"rtol": tolerance})],
                "rk4": [],
                "euler": [pyfmi(solver="ExplicitEuler", settings={"h": fixed})],
            }[solver]
            accuracy = {"solver_step": fixed} if solver in ("rk4", "euler") else {"solver_tolerance": tolerance}
            yield Job(
                f"`{solver}`, {stop} s",
                "run",
                [fmu],
                {"solver": solver, **accuracy, "stop": stop, "step": STEP, "output": "out.csv"},
                peers,
                error=nrmse(truth[: round(stop / STEP) + 1]),
                answer=lambda _: cosim.read_table("out.csv")["tip"],
            )


def coupling():
    """A scenario with a ring of ten first-order FMUs, and a row every 100 steps. master.py has the other masters."""
    scenario = _ring(10)
    algorithms = {
        "Jacobi": ({}, 10**5),
        "Gauss-Seidel": ({"scheme": "gauss-seidel"}, 10**5),
        "Linear extrapolation": ({"extrapolation": "linear"}, 10**5),
        "Step control": ({"tolerance": 1e-4}, 10**5),
        "Isolated": ({"isolated": True}, 100),
    }
    for label, (options, fewest) in algorithms.items():
        for steps in (fewest, 10 * fewest):
            times = {"stop": steps * STEP, "step": STEP, "interval": 100 * STEP}
            yield Job(f"{label}, {steps:,} steps", "run", [scenario], options | times | {"output": "out.csv"})


def sweep():
    """Runs of 1,000 steps on all cores, each stored in a file. FMPy has a pool of processes that reuse instances,
    and runs both FMUs in co-simulation, which is its quicker way."""
    models = {
        "First-order FMU": (lag_fmu(), "u", (0, 1), (100, 1000)),
        "Chain of ten masses": (chain_fmu(10), "k", (200, 800), (20, 200)),
    }
    for label, (fmu, name, (low, high), counts) in models.items():
        for samples in counts:
            theirs = {"fmu": fmu, "name": name, "low": low, "high": high, "samples": samples, "workers": usable_cores()}
            theirs |= {"fmi_type": "CoSimulation", "stop_time": 10, "output_interval": STEP, "relative_tolerance": 1e-6}
            yield Job(
                f"{label}, {samples:,} runs",
                "sweep",
                [fmu],
                {"parameters": {name: (low, high)}, "samples": samples, "stop": 10, "step": STEP, "output": "runs"},
                [Peer("FMPy", "fmpy_sweep", theirs)],
                renew=partial(shutil.rmtree, "runs", ignore_errors=True),
            )


def convert():
    """A ring of FMUs, from a scenario to SSP and back."""
    for count in (100, 1000):
        yield Job(f"To SSP, {count:,} FMUs", "convert", [_ring(count)], {"output": "ring.ssp"})
        yield Job(f"To TOML, {count:,} FMUs", "convert", ["ring.ssp"], {"output": "back.toml"})


CASES = start, run, model_exchange, coupling, sweep, convert
