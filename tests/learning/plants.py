"""Small nonlinear plants, integrated here, as problems for the families."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from numba import njit

from pysurr.fitting.linear.identify import identify
from pysurr.fitting.problem import Job, Problem
from pysurr.runs import Run
from pysurr.sampling.excitation import Channel, excite
from pysurr.surrogates.simulate import simulate
from pysurr.validation.metrics import nrmse

SHAPES = ("steps", "multisine", "sweep", "ramps")


@njit
def _integrate(derivative, x, inputs, p, step, substeps):
    states, h = np.empty((len(inputs), len(x))), step / substeps
    for row, u in enumerate(inputs):
        states[row] = x
        for _ in range(substeps):
            x = x + h * derivative(x + h / 2 * derivative(x, u, p), u, p)
    return states


@dataclass(frozen=True)
class Plant:
    derivative: object
    start: object
    measure: object
    step: float
    rows: int
    highest: float
    """The highest frequency of the inputs, in Hz."""
    inputs: tuple = ((-1.0, 1.0),)
    parameters: tuple = ()
    feedthrough: object = None
    at_rest: bool = True
    substeps: int = 20

    def run(self, inputs, p=()):
        p = np.array(p, float)
        states = _integrate(self.derivative, np.array(self.start(p), float), inputs, p, self.step, self.substeps)
        return Run(inputs, np.column_stack(self.measure(states.T, inputs.T, p)), p)

    def runs(self, count, seed):
        random = np.random.default_rng(seed)
        channels = [Channel("u", low, high, 0.0) for low, high in self.inputs]
        runs = []
        for index in range(count):
            shapes = [SHAPES[(index + shift) % len(SHAPES)] for shift in range(len(channels))]
            inputs = excite(random, channels, shapes, self.rows, self.highest * self.step)
            inputs[0] = 0
            runs.append(self.run(inputs, [random.uniform(*limits) for limits in self.parameters]))
        return runs

    def problem(self, count):
        training = self.runs(count, 1)
        shape = (training[0].outputs.shape[1], len(self.inputs))
        return Problem(
            step=self.step,
            inputs=tuple(f"u{index}" for index in range(shape[1])),
            outputs=tuple(f"y{index}" for index in range(shape[0])),
            parameters=tuple(f"p{index}" for index in range(len(self.parameters))),
            training=training,
            validation=self.runs(max(4, count // 4), 2),
            known_start=True,
            feedthrough=np.array(self.feedthrough or np.zeros(shape), bool),
            idle=self.run(np.zeros((self.rows, shape[1])), [np.mean(limits) for limits in self.parameters]),
            rest_inputs=np.zeros(shape[1]) if self.at_rest else None,
        )


def respond(surrogate, run, **options):
    values = {port.name: value for port, value in zip(surrogate.parameters, run.parameters, strict=True)}
    return simulate(surrogate, run.inputs, values=values, **options)


def error(surrogate, runs):
    """NRMSE in percent of the worst output."""
    errors = np.concatenate([respond(surrogate, run) - run.outputs for run in runs])
    return float(nrmse(errors, np.concatenate([run.outputs for run in runs])).max())


def job(problem, seed=0, **options):
    linear = identify(problem)
    options = {
        "score": lambda surrogate: error(surrogate, problem.validation),
        "seconds_left": lambda: np.inf,
    } | options
    return Job(problem, seed, linear.core, linear.cores_by_order, **options)


def best(candidates, rounds=None):
    """The surrogate after so many rounds, or at the end."""
    return list(islice(candidates, rounds))[-1]


@njit
def _duffing(x, u, p):
    return np.array([x[1], 1.5 * u[0] - 0.5 * x[1] - x[0] - x[0] ** 3])


@njit
def _ram(x, u, p):
    """A valve whose gain depends on its direction and on the load, moving a ram that integrates its flow."""
    return np.array([u[0] * np.sqrt(1 - np.sign(u[0]) * p[0])])


@njit
def _tank(x, u, p):
    return np.array([0.4 * (1 + u[0]) - 0.5 * np.sqrt(max(x[0], 0.0))])


DUFFING = Plant(_duffing, lambda p: [0, 0], lambda x, u, p: [x[0]], step=0.2, rows=300, highest=0.5)
RAM = Plant(
    _ram,
    lambda p: [2 + p[0] ** 2],
    lambda x, u, p: [x[0], x[0] + u[1] * np.abs(u[1])],
    step=0.01,
    rows=300,
    highest=2,
    inputs=((-1, 1), (-1, 1)),
    parameters=((0.1, 0.7),),
    feedthrough=((False, False), (False, True)),
    substeps=1,
)
TANK = Plant(_tank, lambda p: [1.5], lambda x, u, p: [x[0]], step=0.2, rows=200, highest=0.3, at_rest=False)


@njit
def _motor(x, u, p):
    return np.array([x[1], 5 * (np.tanh(2 * u[0]) - x[1])])


MOTOR = Plant(_motor, lambda p: [0, 0], lambda x, u, p: [x[0], x[1]], step=0.04, rows=300, highest=1)


@njit
def _slide(x, u, p):
    """A carriage between two end stops."""
    return np.array([0.0 if x[0] * np.sign(u[0]) >= 1 else 1.5 * u[0]])


SLIDE = Plant(_slide, lambda p: [0], lambda x, u, p: [x[0]], step=0.04, rows=300, highest=0.5, substeps=200)
