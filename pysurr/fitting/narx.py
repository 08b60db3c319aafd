"""The method of "Application of Artificial Neural Networks in Hybrid Simulation".

A network with one sigmoid layer learns to predict one step ahead. Networks are trained from random starts, up to twenty
of each size and from one neuron upwards, until one passes a test in closed loop.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from threadpoolctl import threadpool_limits

from pysurr.fitting.problem import Job, Problem, Run
from pysurr.surrogates.definition import Port, Surrogate

OUTPUT_LAGS = 3
ATTEMPTS = 20
_REPEATS = 4
_MOST_NEURONS = 40
_DEFAULT_TARGET = 1.0
_SAMPLES = 5000
"""Neighbouring rows are nearly alike, so a random draw teaches a small network as much as all of them would."""
_SPANS = (0.003, 0.03, 1.0, 0.01, 0.3)
"""How much of the sigmoid the samples span at the start of an attempt. A nearly linear plant needs very little."""
_SPLIT = (0.70, 0.85)
_EPOCHS = 1000
_VALIDATION_FAILURES = 6
_STALL_EPOCHS = 50


@dataclass(frozen=True, eq=False)
class Network:
    """Each matrix has its layer's biases as a last column. Samples are rows."""

    hidden: np.ndarray
    output: np.ndarray

    @staticmethod
    def nguyen_widrow(inputs: int, neurons: int, outputs: int, random: np.random.Generator) -> "Network":
        """Random directions, with lengths and biases that spread the neurons' steep parts over the inputs' range."""
        length = 0.7 * neurons ** (1 / inputs)
        directions = random.uniform(-1, 1, (neurons, inputs))
        directions *= length / np.linalg.norm(directions, axis=1, keepdims=True)
        hidden = np.c_[directions, random.uniform(-length, length, neurons)]
        return Network(hidden, random.uniform(-0.5, 0.5, (outputs, neurons + 1)))

    def activity(self, regressors: np.ndarray) -> np.ndarray:
        return _with_ones(np.tanh(_with_ones(regressors) @ self.hidden.T))

    def errors(self, samples: "Samples") -> np.ndarray:
        return self.activity(samples.regressors) @ self.output.T - samples.targets

    def normal_equations(self, samples: "Samples") -> tuple[np.ndarray, np.ndarray]:
        """JᵀJ and Jᵀe. The outputs share the hidden layer's derivatives up to a factor, so J is never formed."""
        regressors, activity, errors = (
            _with_ones(samples.regressors),
            self.activity(samples.regressors),
            self.errors(samples),
        )
        by_hidden = ((1 - activity[:, :-1] ** 2)[:, :, None] * regressors[:, None, :]).reshape(len(errors), -1)
        factors = np.repeat(self.output[:, :-1], regressors.shape[1], axis=1)
        shared = by_hidden.T @ activity
        mixed = np.hstack([factor[:, None] * shared for factor in factors])
        of_hidden = by_hidden.T @ by_hidden * (factors.T @ factors)
        of_output = np.kron(np.eye(len(factors)), activity.T @ activity)
        gradient = np.r_[np.sum(errors.T @ by_hidden * factors, axis=0), (errors.T @ activity).ravel()]
        return np.block([[of_hidden, mixed], [mixed.T, of_output]]), gradient

    def moved(self, step: np.ndarray) -> "Network":
        hidden, output = np.split(step, [self.hidden.size])
        return Network(self.hidden + hidden.reshape(self.hidden.shape), self.output + output.reshape(self.output.shape))


@dataclass(frozen=True, eq=False)
class Samples:
    regressors: np.ndarray
    targets: np.ndarray

    def split(self, random: np.random.Generator) -> list["Samples"]:
        """At random into training, validation and test samples."""
        order = random.permutation(len(self.targets))
        parts = np.split(order, [int(share * len(order)) for share in _SPLIT])
        return [Samples(self.regressors[part], self.targets[part]) for part in parts]


def candidates(job: Job) -> Iterator[Surrogate]:
    problem, random = job.problem, np.random.default_rng(job.seed)
    target, loop_test = job.target or _DEFAULT_TARGET, job.closed_loop_score or job.score
    layout = _Layout(problem, random)
    best, lowest, spans = None, (np.inf, np.inf), cycle(_SPANS)
    for neurons in range(1, _MOST_NEURONS + 1):
        tried: list[float] = []
        while len(tried) < ATTEMPTS and not _repeats_itself(tried):
            with threadpool_limits(1):
                network, one_step = _attempt(layout, neurons, next(spans), random, lambda: job.seconds_left() < 0)
            surrogate = layout.surrogate(network)
            # A network that misses the target one step ahead is spared the loop.
            score = loop_test(surrogate) if one_step <= target else np.inf
            tried.append(score if one_step <= target else one_step)
            if best is None or (score, one_step) < lowest:
                best, lowest = surrogate, (score, one_step)
            yield best
            if score <= target:
                return


def _attempt(
    layout: "_Layout", neurons: int, span: float, random: np.random.Generator, give_up: Callable[[], bool]
) -> tuple[Network, float]:
    """A trained network, and its one-step NRMSE on the test samples.

    Past outputs are nearly alike, and a loop is unstable unless their small differences are learnt too. So training
    sees principal components of equal size, while the network starts as it would on the regressors themselves.
    """
    regressors, targets = layout.samples.regressors, layout.samples.targets
    _, sizes, directions = np.linalg.svd(regressors, full_matrices=False)
    shares = sizes[sizes > 1e-6 * sizes[0]] / sizes[0]
    directions = directions[: len(shares)].T
    components = span * directions / shares
    training, validation, test = Samples(regressors @ components, targets).split(random)
    drawn = Network.nguyen_widrow(len(directions), neurons, targets.shape[1], random)
    start = Network(
        np.c_[drawn.hidden[:, :-1] @ directions * shares, span * drawn.hidden[:, -1]],
        np.c_[drawn.output[:, :-1] / span, drawn.output[:, -1]],
    )
    found = levenberg_marquardt(start, training, validation, give_up)
    network = Network(np.c_[found.hidden[:, :-1] @ components.T, found.hidden[:, -1]], found.output)
    return network, 50 * float(np.sqrt(np.mean(found.errors(test) ** 2, axis=0)).max())  # the targets span 2


def _repeats_itself(errors: list[float]) -> bool:
    """Whether several attempts have ended at the same lowest error, so that the size is at fault and not the start."""
    return sum(error <= 1.15 * min(errors) for error in errors) >= _REPEATS


def levenberg_marquardt(
    network: Network, training: Samples, validation: Samples, give_up: Callable[[], bool] = lambda: False
) -> Network:
    """The network with the lowest validation error on the way."""

    def cost(network: Network, samples: Samples) -> float:
        return float(np.sum(network.errors(samples) ** 2))

    damping, costs = 1e-3, [cost(network, training)]
    best, lowest, failures = network, np.inf, 0
    while len(costs) <= _EPOCHS and failures < _VALIDATION_FAILURES and not give_up():
        curvature, gradient = network.normal_equations(training)
        while True:
            try:
                trial = network.moved(-cho_solve(cho_factor(curvature + damping * np.eye(len(gradient))), gradient))
                if (lower := cost(trial, training)) < costs[-1]:
                    break
            except LinAlgError:
                pass
            damping *= 10
            if damping > 1e10:
                return best
        network, damping = trial, max(damping / 10, 1e-20)
        costs.append(lower)
        failures += 1
        if (held_out := cost(network, validation)) < lowest:
            best, lowest, failures = network, held_out, 0
        if len(costs) > _STALL_EPOCHS and lower > 0.98 * costs[-_STALL_EPOCHS]:
            break
    return best


def input_lags(problem: Problem) -> list[list[int]]:
    """In a loop, as in the paper: the forces fed back at the last step, and the loads at this one.

    Without a loop there is no telling which is which, so each input acts when it does in the original.
    """
    if problem.fed_back:
        return [[1] if name in problem.fed_back else [0] for name in problem.inputs]
    return [[0, 1] if direct.any() else [1] for direct in problem.feedthrough.T]


class _Layout:
    """Between runs in engineering units and samples that span -1 to 1."""

    def __init__(self, problem: Problem, random: np.random.Generator) -> None:
        self._problem, self._lags = problem, input_lags(problem)
        share = min(1.0, _SAMPLES / sum(map(len, problem.training)))
        regressors, targets = [], []
        for run in problem.training:
            usable = np.arange(OUTPUT_LAGS, len(run))
            rows = random.choice(usable, int(np.ceil(share * len(usable))), replace=False)
            columns = [run.outputs[rows - lag] for lag in range(1, OUTPUT_LAGS + 1)]
            columns += [run.inputs[rows - lag, index] for index, lags in enumerate(self._lags) for lag in lags]
            regressors.append(np.column_stack([*columns, np.tile(run.parameters, (len(rows), 1))]))
            targets.append(run.outputs[rows])
        both = np.concatenate(regressors), np.concatenate(targets)
        self._centres = [(values.max(axis=0) + values.min(axis=0)) / 2 for values in both]
        self._halves = [np.where(np.ptp(values, axis=0) > 0, np.ptp(values, axis=0) / 2, 1.0) for values in both]
        self.samples = Samples(*((both[side] - self._centres[side]) / self._halves[side] for side in (0, 1)))
        self._start = self._start_arrays()

    def _start_arrays(self) -> dict[str, np.ndarray]:
        """As if the first row had held for some time. A simulation's may depend on the inputs and parameters."""
        problem = self._problem
        runs = problem.training if problem.known_start else problem.training[:1]

        def state(run: Run) -> np.ndarray:
            inputs = (
                run.inputs[0] if problem.start_follows_inputs or problem.rest_inputs is None else problem.rest_inputs
            )
            return np.r_[np.tile(run.outputs[0], OUTPUT_LAGS), np.repeat(inputs, list(map(max, self._lags)))]

        states = np.array([state(run) for run in runs])
        knowns = np.array([np.r_[run.inputs[0] * problem.start_follows_inputs, run.parameters] for run in runs])
        slopes = np.linalg.lstsq(knowns - knowns.mean(axis=0), states - states.mean(axis=0), rcond=1e-9)[0].T
        return {"x0": states.mean(axis=0) - slopes @ knowns.mean(axis=0), "S": slopes}

    def surrogate(self, network: Network) -> Surrogate:
        problem = self._problem
        first = network.hidden[:, :-1] / self._halves[0]
        second = network.output * self._halves[1][:, None]
        arrays = {
            "W1": first,
            "b1": network.hidden[:, -1] - first @ self._centres[0],
            "W2": second[:, :-1],
            "b2": second[:, -1] + self._centres[1],
        }
        return Surrogate(
            family="narx",
            arrays=arrays | self._start,
            settings={"output_lags": OUTPUT_LAGS, "input_lags": self._lags},
            inputs=tuple(map(Port, problem.inputs)),
            outputs=tuple(map(Port, problem.outputs)),
            parameters=tuple(map(Port, problem.parameters)),
            step=problem.step,
            continuous=False,
        )


def _with_ones(columns: np.ndarray) -> np.ndarray:
    return np.concatenate([columns, np.ones((len(columns), 1))], axis=1)
