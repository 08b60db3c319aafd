"""Systems whose responses come from SciPy, and FMUs of the same systems."""

import re
import zipfile
from functools import cache

import numpy as np
from scipy.integrate import solve_ivp

from cosim import Table
from pysurr.studies._force_cases import CASES
from tests.master.fmus import edited, linear
from tests.modelica.support import built

CASE = {case.name: case for case in CASES}

_STIFFNESS = 40 * np.array([[2.0, -1, 0], [-1, 2, -1], [0, -1, 1]])
CHAIN_A = np.block([[np.zeros((3, 3)), np.eye(3)], [-_STIFFNESS, -0.01 * _STIFFNESS - 0.3 * np.eye(3)]])
CHAIN_B = np.vstack([np.zeros((3, 3)), np.eye(3)])
CHAIN_C = np.vstack([np.eye(3, 6), CHAIN_A[5]])
CHAIN_D = np.vstack([np.zeros((3, 3)), CHAIN_B[5]])
CHAIN_OUTPUTS = ["x1", "x2", "x3", "a3"]

RUBBING = """
model Rubbing "A mass with Coulomb friction, and a stiff stop that a switch removes"
  input Real f(start = 0);
  input Boolean stopped(start = true);
  output Real x(start = 0, fixed = true);
  output Real v(start = 1, fixed = true);
  parameter Real friction = 0.4;
equation
  der(x) = v;
  der(v) = f - x - 0.3*v - (if v > 0 then friction else -friction) - (if stopped and x > 1 then 8*(x - 1) else 0);
end Rubbing;
"""


@cache
def duffing():
    return built("duffing")


@cache
def rubbing():
    return built(RUBBING)


def chain(fmi=2):
    """Three masses in a row, with a force on each."""
    return linear(["f1", "f2", "f3"], CHAIN_OUTPUTS, A=CHAIN_A, B=CHAIN_B, C=CHAIN_C, D=CHAIN_D, fmi=fmi)


def integrate(rates, start, time, **options):
    options = {"rtol": 1e-10, "atol": 1e-12, "max_step": np.ptp(time) / 500} | options
    return solve_ivp(rates, time[[0, -1]], start, t_eval=time, method="DOP853", **options).y


def chain_response(forces, time, start=(0,) * 6):
    states = integrate(lambda t, x: CHAIN_A @ x + CHAIN_B @ forces(t), start, time)
    return Table(time, dict(zip(CHAIN_OUTPUTS, CHAIN_C @ states + CHAIN_D @ forces(time), strict=True)))


def rubbing_response(force, time, stopped=lambda t: True):
    def rates(t, state):
        x, v = state
        return [v, force(t) - x - 0.3 * v - 0.4 * np.sign(v) - 8 * max(x - 1, 0) * stopped(t)]

    return Table(time, dict(zip("xv", integrate(rates, [0, 1], time, rtol=1e-9, atol=1e-9), strict=True)))


def co_simulation_only(fmu, path):
    with zipfile.ZipFile(fmu) as archive:
        description = archive.read("modelDescription.xml").decode()
    return edited(fmu, path, (re.search(r"<ModelExchange([^>]*/>|.*?</ModelExchange>)", description, re.S)[0], ""))


def with_columns(table, **columns):
    return Table(table.time, table.columns | columns, table.units)


def percent(found, truth):
    return 100 * np.linalg.norm(found - truth) / np.linalg.norm(truth)


def coverage(recovery, name, truth):
    return np.mean((recovery[f"{name}_lower"] <= truth) & (truth <= recovery[f"{name}_upper"]))
