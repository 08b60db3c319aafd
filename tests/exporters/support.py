"""Exports surrogates once per test process, and drives them through FMPy."""

import atexit
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

from cosim.fmu.describe import describe
from pysurr.conformance.driver import Driver
from pysurr.exporters.export import export
from pysurr.surrogates.definition import names

WRAPPERS = {"fmi2": {}, "fmi3": {"fmi": 3}, "pythonfmu": {"format": "pythonfmu"}}


@cache
def exported(surrogate, wrapper="fmi2"):
    """The FMU, which lies in a folder beside its own unpacked files."""
    folder = Path(tempfile.mkdtemp(prefix="pysurr-test-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    fmu = export(surrogate, folder / "surrogate.fmu", platforms=["host"], **WRAPPERS[wrapper])
    with zipfile.ZipFile(fmu) as archive:
        archive.extractall(folder)
    return fmu


def instance(surrogate, wrapper="fmi2", model_exchange=False):
    fmu = exported(surrogate, wrapper)
    return Driver(describe(fmu), fmu.parent, model_exchange)


def named(surrogate, row):
    return dict(zip(names(surrogate.inputs), row, strict=True))


def started(surrogate, wrapper, inputs, start=0.0, values=None, model_exchange=False):
    driver = instance(surrogate, wrapper, model_exchange)
    driver.initialise(start, named(surrogate, inputs[0]) | (values or {}))
    return driver


def play(driver, surrogate, inputs, times=None):
    """At each time, by default one grid step after the last: set that row of inputs, and read the outputs."""
    times = driver.time + surrogate.step * np.arange(len(inputs)) if times is None else times
    rows = []
    for time, row in zip(times, inputs, strict=True):
        if time > driver.time:
            driver.step_to(time)
        driver.set(named(surrogate, row))
        rows.append(driver.get(names(surrogate.outputs)))
    return np.array(rows)
