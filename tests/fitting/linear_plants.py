"""Linear systems discretised exactly by SciPy, as truth for the linear fit."""

import numpy as np
from scipy import signal
from scipy.linalg import expm

from pysurr.fitting.problem import Problem, Run
from pysurr.sampling.excitation import SHAPES, Channel, excite


def respond(system, step, inputs, start=None):
    a, b, c, d = system
    held = expm(step * np.pad(np.c_[a, b], ((0, b.shape[1]), (0, 0))))[: len(a)]
    return signal.dlsim((held[:, : len(a)], held[:, len(a) :], c, d, step), inputs, x0=start)[1]


def problem_of(system, step, rows=1500, runs=8, start=None, noise=0.0, known_start=True, seed=0):
    random = np.random.default_rng(seed)
    count, outputs = system[1].shape[1], len(system[2])
    channels = [Channel(f"u{index}", -1, 1, 0) for index in range(count)]
    records = []
    for index in range(runs + 3):
        inputs = excite(random, channels, [list(SHAPES)[index % 4]] * count, rows, 0.05)
        first = start if known_start else 0.3 * random.normal(size=len(system[0]))
        records.append(Run(inputs, respond(system, step, inputs, first)))
    spread = np.concatenate([run.outputs for run in records]).std(axis=0)
    records = [Run(run.inputs, run.outputs + noise * spread * random.normal(size=(rows, outputs))) for run in records]
    still = np.zeros((rows, count))
    return Problem(
        step=step,
        inputs=tuple(channel.name for channel in channels),
        outputs=tuple(f"y{index}" for index in range(outputs)),
        parameters=(),
        training=records[:runs],
        validation=records[runs:],
        known_start=known_start,
        feedthrough=system[3] != 0,
        warm_up=0 if known_start else 50,
        idle=Run(still, respond(system, step, still, start)) if known_start else None,
        rest_inputs=still[0] if known_start and start is None else None,
    )


def transfer(numerator, denominator):
    return signal.tf2ss(numerator, denominator)


def chain(masses, damping, forces, measured, grounded=True):
    """Unit masses in a row, joined by springs of 100 N/m with proportional damping."""
    stiffness = 100 * (2 * np.eye(masses) - np.eye(masses, k=1) - np.eye(masses, k=-1))
    stiffness[-1, -1] = 100
    stiffness[0, 0] -= 0 if grounded else 100
    zero, one = np.zeros((masses, masses)), np.eye(masses)
    a = np.block([[zero, one], [-stiffness, -damping * stiffness]])
    return a, np.r_[zero, one][:, forces], np.c_[one, zero][measured], np.zeros((len(measured), len(forces)))


def random_stable(random, order, inputs, outputs):
    a = random.normal(size=(order, order))
    a -= (np.linalg.eigvals(a).real.max() + random.uniform(0.1, 1)) * np.eye(order)
    d = random.normal(size=(outputs, inputs)) * (random.random((outputs, inputs)) < 0.3)
    return a, random.normal(size=(order, inputs)), random.normal(size=(outputs, order)), d
