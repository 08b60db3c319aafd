"""The short run, with inputs that jump and hold, that every probe repeats in its own way."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.description import Description, Variable
from cosim.signals.table import Table

Ranges = Mapping[str, tuple[float, float]]

HOLDS = 10
_MOST_PORTS = 50


@dataclass(frozen=True)
class Trial:
    start: float
    step: float
    hold: int
    """Rows between changes of the inputs."""
    rows: int
    ranges: Ranges
    outputs: list[str]
    seed: int
    whole: tuple[Variable, ...] = ()
    """The integers and Booleans among the inputs that move."""

    @property
    def time(self) -> np.ndarray:
        return self.start + self.step * np.arange(self.rows)

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(self.seed)
        levels = {name: random.uniform(*limits, self.rows // self.hold + 1) for name, limits in self.ranges.items()}
        for each in self.whole:
            levels[each.name] = levels[each.name].round().astype(bool if each.type == "Boolean" else int)
        return {name: np.repeat(each, self.hold)[: self.rows] for name, each in levels.items()}

    def input_rows(self) -> list[dict[str, float]]:
        columns = {name: column.tolist() for name, column in self.inputs.items()}
        return [{name: column[row] for name, column in columns.items()} for row in range(self.rows)]

    def input_table(self) -> Table | None:
        """The inputs with their jumps spelt out as repeated times."""
        changes = np.arange(self.hold, self.rows, self.hold)
        at, before = np.r_[0, changes.repeat(2), self.rows - 1], np.r_[0, np.tile([1, 0], len(changes)), 0]
        columns = {name: column[at - before] for name, column in self.inputs.items()}
        return Table(self.time[at], columns) if columns else None

    def with_other_inputs(self) -> "Trial":
        return replace(self, seed=self.seed + 1)


def design_trial(description: Description, trained: Ranges, given: Ranges, step: float | None, seed: int) -> Trial:
    """Inputs move in the ranges that are `given`, else in the middle of those `trained`, else near their start."""
    experiment = description.experiment
    start = experiment.start or 0.0
    span = experiment.stop - start if experiment.stop and start < experiment.stop < math.inf else None
    step = step if step is not None else experiment.step or (span / 500 if span else 1e-3)
    if not 0 < step < math.inf:
        raise InputError(f"The step must be a positive number of seconds, not {step}. Give one with --step.")
    inputs = {each.name: each for each in _scalars(description, "input") if each.is_real}
    for name, (low, high) in given.items():
        if name not in inputs:
            raise unknown_name("real input", name, inputs, description.path.name)
        if not -math.inf < low <= high < math.inf:
            raise InputError(f"The range of '{name}' is {low}:{high}. Give two finite numbers, the lower first.")
    ranges = {name: _range(variable, trained.get(name)) for name, variable in list(inputs.items())[:_MOST_PORTS]}
    hold = 20 if span is None else min(20, max(2, int(span / step / HOLDS)))
    return Trial(start, step, hold, HOLDS * hold + 1, ranges | dict(given), _watched(description), seed)


def is_envelope_flag(name: str) -> bool:
    """A surrogate's own output, which a Modelica block spells with an underscore."""
    return re.search(r"(\.|^surrogate_+)outside_envelope$", name) is not None


def _scalars(description: Description, causality: str) -> list[Variable]:
    return [
        each
        for each in description.with_causality(causality)
        if each.type not in ("String", "Binary", "Clock")
        and not (each.dimensions or each.alias_of or each.clocked or each.negated)
    ]


def _watched(description: Description) -> list[str]:
    """Real outputs if there are any, since others jump when an event moves by a hair."""
    outputs = [each for each in _scalars(description, "output") if not is_envelope_flag(each.name)]
    inner = [each for each in _scalars(description, "local") if each.variability == "continuous"]
    return [each.name for each in [each for each in outputs if each.is_real] or outputs or inner][:_MOST_PORTS]


def _range(variable: Variable, trained: tuple[float, float] | None) -> tuple[float, float]:
    if trained:
        low, high = trained
        return low + (high - low) / 4, high - (high - low) / 4
    start = _start(variable)
    low = -math.inf if variable.minimum is None else variable.minimum
    high = math.inf if variable.maximum is None else variable.maximum
    if low > high:
        return start, start
    reach = 0.1 * (high - low if high - low < 1e9 else max(abs(start), abs(variable.nominal or 1)))
    start = min(max(start, low), high)
    return max(low, start - reach), min(high, start + reach)


def _start(variable: Variable) -> float:
    """A start value that is no number is for the probe of the description to report."""
    try:
        start = float(variable.start or 0)
    except ValueError:
        return 0.0
    return start if math.isfinite(start) else 0.0
