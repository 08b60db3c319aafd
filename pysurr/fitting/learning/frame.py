"""What is read off the data and not trained: the point that a surrogate rests at, and the limits of its outputs."""

from functools import cached_property
from itertools import combinations_with_replacement
from math import ceil, comb

import numpy as np

from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import output_ranges
from pysurr.fitting.problem import Problem
from pysurr.surrogates.definition import Port, Surrogate

_HIGHEST_DEGREE = 6
_ROOM = 10.0
"""How many of their ranges the outputs may go beyond what was seen, where they do not saturate."""


class Frame:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.known_start = problem.known_start and not problem.start_follows_inputs
        self.at_rest = self.known_start and problem.rest_inputs is not None
        start_inputs = problem.idle.inputs[0] if problem.idle and problem.feedthrough.any() else None
        centres = (problem.rest_inputs, start_inputs, problem.input_scale.centre)
        self.input_centre = next(centre for centre in centres if centre is not None)
        self.level_terms, self.level = [[0]], problem.output_scale.centre[:, None]
        self.open_level = np.ones(len(problem.outputs), bool)
        """Where the outputs at the start are not known exactly, and a constant is trained."""
        if self.known_start:
            self._read_start()

    def _read_start(self) -> None:
        problem = self.problem
        runs = [*problem.training, *([problem.idle] if problem.idle else [])]
        calm = [run for run in runs if np.array_equal(run.inputs[0], self.input_centre)]
        enough = len(calm) >= (min(len(runs), 10) if problem.parameters else 1)
        if enough and problem.feedthrough.any():
            runs = calm
        context = np.array([np.r_[1, problem.parameter_scale(run.parameters)] for run in runs])
        self.open_level &= problem.feedthrough.any(axis=1) & (not enough)
        first = np.array([run.outputs[0] for run in runs])
        first[:, self.open_level] = problem.output_scale.centre[self.open_level]
        self.level_terms, weights = polynomial_through(context, (first - first[-1]) / output_ranges(problem))
        self.level = weights * output_ranges(problem)[:, None]
        self.level[:, 0] += first[-1]

    def arrays(self) -> dict[str, np.ndarray]:
        problem = self.problem
        lowest, highest = self._output_limit(-1), self._output_limit(1)
        columns = {
            "input_centre": self.input_centre,
            "input_spread": problem.input_scale.spread,
            "parameter_centre": problem.parameter_scale.centre,
            "parameter_spread": problem.parameter_scale.spread,
            "output_spread": problem.output_scale.spread,
            "lowest_output": lowest,
            "highest_output": highest,
        }
        return {name: np.array(column, float)[:, None] for name, column in columns.items()} | {"level": self.level}

    def _output_limit(self, side: int) -> np.ndarray:
        """An output that often sits at its very extreme, under many different inputs, saturates there."""
        problem = self.problem
        outputs = side * np.concatenate([run.outputs for run in problem.training])
        inputs = np.concatenate([run.inputs for run in problem.training])
        extreme, ranges = outputs.max(axis=0), output_ranges(problem)
        limits = extreme + _ROOM * ranges
        for index, there in enumerate((outputs >= extreme - 1e-6 * ranges).T):
            if there.mean() > 0.005 and len(np.unique(inputs[there][:: there.sum() // 5000 + 1], axis=0)) > 10:
                at_start = self.known_start and any(
                    side * run.outputs[0, index] >= extreme[index] for run in problem.training
                )
                # A model that begins on a limit could not learn to leave it.
                limits[index] = extreme[index] + at_start * 1e-9 * ranges[index]
        return side * limits

    @cached_property
    def stops(self) -> dict[int, tuple[float, float]]:
        """Outputs that seem to have end stops, with the lower and the upper one. A missing one is infinite."""
        problem, found = self.problem, {}
        rows = np.concatenate([np.c_[run.outputs, run.inputs] for run in problem.training])
        outputs, inputs = np.hsplit(rows[:: ceil(len(rows) / 200_000)], [len(problem.outputs)])
        for index, values in enumerate(outputs.T):
            limits = -_plateau(-values, inputs), _plateau(values, inputs)
            fixed = np.abs(self.level[index, 1:]).sum() <= 1e-6 * np.ptp(values)
            if np.isfinite(limits).any() and fixed and not problem.feedthrough[index].any():
                found[index] = limits
        return found

    def surrogate(self, model: Model) -> Surrogate:
        problem = self.problem
        return Surrogate(
            family=model.equations.__name__.rpartition(".")[2],
            arrays=model.arrays,
            settings=model.settings,
            inputs=tuple(map(Port, problem.inputs)),
            outputs=tuple(map(Port, problem.outputs)),
            parameters=tuple(map(Port, problem.parameters)),
            step=problem.step,
            continuous=False,
        )


def _plateau(values: np.ndarray, inputs: np.ndarray) -> float:
    """A level near the top, at which the values pile up under varying inputs. A bounce may take them a little above."""
    depth = (values.max() - values) / max(np.ptp(values), 1e-300)
    counts = np.histogram(depth, 100, (0, 0.2))[0]
    fullest = np.argmax(counts[:15])
    there = np.abs(depth - 0.002 * (fullest + 0.5)) <= 0.002
    piled = counts[fullest] > max(0.01 * len(values), 10, 5 * np.mean(counts[15:]))
    varying = piled and (inputs[there].std(axis=0) > 0.2 * inputs.std(axis=0)).any()
    return float(np.median(values[there])) if varying else np.inf


def polynomial_through(factors: np.ndarray, values: np.ndarray) -> tuple[list[list[int]], np.ndarray]:
    """The terms and weights of the polynomial that best predicts each row from the others. Factor 0 is all ones."""
    best, lowest = ([[0]], values.mean(axis=0)[:, None]), float(np.mean(np.var(values, axis=0)))
    for degree in range(1, _HIGHEST_DEGREE + 1):
        if lowest < 1e-24 or comb(factors.shape[1] + degree - 1, degree) > min(len(factors) - 2, 200):
            break
        terms = [list(term) for term in combinations_with_replacement(range(factors.shape[1]), degree)]
        columns = np.transpose([factors[:, term].prod(axis=1) for term in terms])
        inverse = np.linalg.pinv(columns, rcond=1e-10)
        leverage = np.minimum(np.einsum("ij,ji->i", columns, inverse), 1 - 1e-9)
        left_out = float(np.mean(((values - columns @ (inverse @ values)) / (1 - leverage[:, None])) ** 2))
        if left_out < 0.8 * lowest:
            best, lowest = (terms, (inverse @ values).T), left_out
    return best
