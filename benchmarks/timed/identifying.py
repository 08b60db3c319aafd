"""The commands that learn from FMUs and logs."""

import random
import subprocess
import venv
from functools import cache, partial

import numpy as np

import cosim
import pysurr
from cosim.files import cache_folder
from timed.inputs import DAMPING, STIFFNESS, chain_fmu, chain_tip, disguise, noisy, plant_log, waves
from timed.measuring import Job, Peer, nrmse

PEERS = "sippy_unipi==1.0.1", "nfoursid==1.0.2", "sysidentpy==0.9.0"
ORDER = 4
LINEAR_TERMS, CUBIC_TERMS = {"lags": 10, "degree": 1, "terms": 30}, {"lags": 6, "degree": 3, "terms": 40}
"""For SysIdentPy. With no more lags than the order, noise on the output biases its least squares."""


@cache
def _peer_python():
    """They need an older NumPy than ours."""
    folder = cache_folder("identification-peers")
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", *PEERS], check=True, capture_output=True)
    return folder / "bin" / "python"


def _write_log(table, path):
    """Other last digits each time, so that the surrogate is compiled anew."""
    y = noisy(table["y"]) * (1 + 1e-9 * random.random())
    cosim.write_table(cosim.Table(table.time, {**table.columns, "y": y}), path)


def _log_job(label, rows, saturating, peers, **options):
    cosim.write_table(test := plant_log(2000, 1, saturating), "test.csv")
    files, inputs = {"log": "log.csv", "test": "test.csv"}, {name: test[name] for name in "ab"}
    settled = nrmse(test["y"][200:])
    return Job(
        f"{label}, {rows:,} rows",
        "fit",
        ["log.csv"],
        {"outputs": ["y"], "output": "fast.fmu", **options},
        [Peer(name, name.lower(), files | more, _peer_python()) for name, more in peers.items()],
        renew=partial(_write_log, plant_log(rows, 0, saturating), "log.csv"),
        error=lambda found: settled(found[200:]),
        answer=lambda _: cosim.run("fast.fmu", input=cosim.Table(test.time, inputs))["y"],
    )


def fit():
    """Logs of a fourth-order plant with 1 % noise; the error is the NRMSE of a free run on a new, clean record. The
    peers are told the order, or lags that suit them, and return a model. pysurr finds the order, and writes and tests
    an FMU and a report."""
    linear = {"SIPPY": {"order": ORDER}, "nfoursid": {"order": ORDER}, "SysIdentPy": LINEAR_TERMS}
    for rows in (2_000, 20_000):
        yield _log_job("Linear log, `--family linear`", rows, False, linear, family="linear")
        yield Job(f"`score`, {rows:,} rows", "score", ["fast.fmu", "log.csv"])
    yield _log_job("Linear log, no family given", 2_000, False, {})
    for rows in (2_000, 20_000):
        yield _log_job("Nonlinear log", rows, True, {"SysIdentPy": CUBIC_TERMS}, budget=15, tolerance=2)
    for masses in (1, 10):
        fmu = chain_fmu(masses, hardening=0, push=0)
        yield Job(
            f"Linear FMU, {2 * masses} states",
            "fit",
            [fmu],
            {"inputs": {"f": (-10, 10)}, "budget": 20, "output": "fast.fmu"},
            renew=partial(disguise, fmu),
            error=float,
            answer=lambda result: result.scores.nrmse,
        )


def _chain_log(rows):
    times = np.arange(rows) / 100
    return times, noisy(chain_tip(2, times, waves))


def recover():
    """The force on a chain of two masses, from the tip's displacement with 1 % noise. The error is the NRMSE."""
    fmu = chain_fmu(2, push=0)
    for rows in (1_000, 10_000):
        times, tip = _chain_log(rows)
        cosim.write_table(cosim.Table(times, {"tip": tip}), "log.csv")
        options = {"model": fmu, "unknown": "f", "output": "force.csv"}
        yield Job(
            f"Chain, {rows:,} rows",
            "recover",
            ["log.csv"],
            options,
            error=nrmse(waves(times)),
            answer=lambda found: found["f"],
        )


def calibrate():
    """Stiffness and damping of that chain. The peer is SciPy's `least_squares` around FMPy, from the middle of the
    ranges. pysurr searches the whole ranges, and writes a report. The error is the larger of the two parameters'."""
    fmu, ranges = chain_fmu(2, push=0), {"k": (200, 800), "c": (0.5, 5)}
    for rows in (500, 5_000):
        times, tip = _chain_log(rows)
        cosim.write_table(pysurr.Table(times, {"f": waves(times), "tip": tip}), "log.csv")
        yield Job(
            f"Chain, {rows:,} rows",
            "calibrate",
            ["log.csv"],
            {"model": fmu, "parameters": ranges, "output": "values.toml"},
            [Peer("SciPy and FMPy", "fmpy_calibrate", {"fmu": fmu, "log": "log.csv", "parameters": ranges})],
            error=lambda found: 100 * np.abs(found / [STIFFNESS, DAMPING] - 1).max(),
            answer=lambda result: [result.values[name] for name in ranges],
        )


CASES = fit, recover, calibrate
