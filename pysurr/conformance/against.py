"""Compares an FMU with the one that it is meant to replace."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import cosim
from cosim.fmu.description import Description, Variable
from cosim.master.run import RunFailed
from cosim.toml_files import validated
from pysurr.conformance.findings import Verdict, spans
from pysurr.conformance.trial import HOLDS, Ranges, Trial, is_envelope_flag

_MOST_ROWS = 200_000
_JUMPING_RUNS, _INNER_LEVELS = 3, 4
_LONGER = 3
"""Held inputs last so many default experiments, since a latch may take its time. Only the first counts in the NRMSE."""
_RUNAWAY, _NEAR = 0.25, 0.05
"""The candidate may not leave an output's trained range by the first share while the original is within the second."""


def compare_ports(candidate: Description, reference: Description) -> Verdict:
    faults, notes = [], []
    for variable in candidate.with_causality("input", "output"):
        original = reference.variables.get(variable.name)
        if original is None:
            if not is_envelope_flag(variable.name):
                faults.append(f"The original has no '{variable.name}'.")
        elif difference := _difference(variable, original):
            faults.append(f"'{variable.name}' differs in {difference}.")
        elif variable.causality == "input" and not _same_start(variable, original):
            notes.append(f"'{variable.name}' starts at {variable.start}, not {original.start}.")
    missing = [
        each.name
        for each in reference.with_causality("input", "output")
        if each.name not in candidate.variables and not each.alias_of and not is_envelope_flag(each.name)
    ]
    if missing:
        notes.append(f"It lacks {', '.join(missing[:8])}{', ...' if len(missing) > 8 else '.'}")
    if faults or notes:
        return "fail" if faults else "warn", " ".join((faults + notes)[:4])
    return "pass", "Same names, directions, types and units."


def compare_responses(
    candidate: Description,
    reference: Description,
    trial: Trial,
    trained: Ranges,
    values: Mapping[str, Any],
    tolerance: float,
    limit: float,
) -> Verdict:
    """Both run the trial's inputs, stretched over the candidate's whole default experiment.

    Further runs cover the `trained` ranges of inputs and parameters. Each counts until the original leaves those of the
    outputs, as an integrator under a held input soon does.
    """
    span = (candidate.experiment.stop or trial.start) - trial.start
    hold = max(trial.hold, round(min(span / trial.step, _MOST_ROWS) / HOLDS))
    inputs = {each.name for each in reference.with_causality("input")}
    trial = replace(
        trial,
        hold=hold,
        rows=HOLDS * hold + 1,
        ranges={name: limits for name, limits in trial.ranges.items() if name in inputs},
        outputs=[name for name in trial.outputs if name in reference.variables],
    )
    if not trial.outputs:
        return "fail", "They have no output in common."
    settable = {each.name for each in candidate.with_causality("parameter")}
    low, high = np.array([trained.get(name, (-math.inf, math.inf)) for name in trial.outputs]).T

    def beyond(rows: np.ndarray, share: float) -> np.ndarray:
        margin = share and share * (high - low)
        return np.asarray((rows < low - margin) | (rows > high + margin))

    pairs = []
    for each, varied in [(trial, {}), *_covering(candidate, reference, trial, trained)]:
        given = {**values, **varied}
        try:
            expected = run_in_master(reference, each, limit, given)
        except RunFailed as failure:
            if each is trial and not (trained and failure.table):
                raise
            # That the original cannot go on, as at the end of a stroke, is no fault of the candidate.
            expected = failure.table.matrix(each.outputs) if failure.table else np.empty((0, len(each.outputs)))
        inside, near = (int(np.r_[beyond(expected, share).any(axis=1), True].argmax()) for share in (0, _NEAR))
        if inside < 2 and each is not trial:
            continue
        # The trial is judged in full if it begins outside, as where a surrogate of a log starts elsewhere.
        rows, scored = (near, min(inside, trial.rows)) if inside >= 2 else (len(expected),) * 2
        own_values = {name: value for name, value in given.items() if name in settable}
        until = {"stop": float(each.time[rows - 1])} if trained else {}
        actual = run_in_master(candidate, each, limit, own_values, **until)
        if len(actual) != rows:
            return "fail", f"One ends after {(min(len(actual), rows) - 1) * trial.step:g} s, and the other goes on."
        if len(astray := np.argwhere(beyond(actual[:near], _RUNAWAY))):
            row, column = astray[0]
            at = ", ".join(f"{name}={float(signal[row]):g}" for name, signal in list(each.inputs.items())[:8])
            return "fail", (
                f"'{trial.outputs[column]}' runs away to {actual[row, column]:.4g} at t = {each.time[row]:g} s, "
                f"where the original has {expected[row, column]:.4g}{f' ({at})' * bool(at)}."
            )
        pairs.append((actual[:scored], expected[:scored]))
    actual, expected = (np.concatenate(side) for side in zip(*pairs, strict=True))
    errors = 100 * np.sqrt(np.mean((actual - expected) ** 2, axis=0)) / spans(expected)
    worst = int(errors.argmax())
    runs = f" in {len(pairs)} runs" * (len(pairs) > 1)
    return (
        "pass" if errors[worst] <= tolerance else "fail",
        f"NRMSE {errors[worst]:.2g} % on '{trial.outputs[worst]}' over {(len(actual) - len(pairs)) * trial.step:g} s"
        f"{runs} (limit {tolerance:g} %).",
    )


def _covering(
    candidate: Description, reference: Description, trial: Trial, trained: Ranges
) -> Iterator[tuple[Trial, dict[str, float]]]:
    """Trials with their parameters: some that jump through the whole ranges, and some that hold one level each."""
    inputs, parameters = (
        {
            each.name: _allowed(original, *trained[each.name])
            for each in candidate.with_causality(causality)
            if each.name in trained and (original := reference.variables.get(each.name)) and original.is_settable
        }
        for causality in ("input", "parameter")
    )
    if not inputs and not parameters:
        return
    whole = tuple(candidate.variables[name] for name in inputs if not candidate.variables[name].is_real)
    random = np.random.default_rng(trial.seed)
    alternating = np.arange(len(inputs)) % 2
    corners = np.unique([0 * alternating, alternating, 1 - alternating, 0 * alternating + 1], axis=0)
    inner = np.array([random.permutation(_INNER_LEVELS) + 0.5 for _ in inputs]).T / _INNER_LEVELS
    trials = [replace(trial, ranges={**trial.ranges, **inputs})] * _JUMPING_RUNS
    for shares in [*corners, *inner]:
        ends = zip(inputs.items(), shares, strict=True)
        levels = {name: float(np.interp(share, (0, 1), limits)) for (name, limits), share in ends}
        held = {name: (level, level) for name, level in levels.items()}
        trials.append(replace(trial, ranges={**trial.ranges, **held}, rows=_LONGER * (trial.rows - 1) + 1))
    settings = {name: random.permutation(np.linspace(*limits, len(trials))) for name, limits in parameters.items()}
    for run, each in enumerate(trials):
        varied = {name: float(drawn[run]) for name, drawn in settings.items()}
        yield replace(each, whole=whole, seed=trial.seed + 1 + run), varied


def _allowed(variable: Variable, low: float, high: float) -> tuple[float, float]:
    """A range that was observed has a margin, which may pass the original's limits."""
    low, high = np.clip([low, high], variable.minimum, math.inf if variable.maximum is None else variable.maximum)
    return low, high


def judge_fit(stored: Mapping[str, Any], tolerance: float) -> Verdict:
    """By the scores that a surrogate has of its own fit. Missing only a tolerance stricter than ours is a warning."""
    if stored["passed"]:
        return "pass", "It met the tolerance of its own fit."
    from pysurr.validation.scores import Scores

    numbers = _with_infinities({key: each for key, each in stored.items() if key != "passed"})
    scores = validated(Scores, numbers, "The scores of its fit, which did not pass")
    return (
        "fail" if replace(scores, tolerance=tolerance).misses else "warn",
        f"Its own fit did not pass, at a tolerance of {scores.tolerance:g} %: {'; '.join(scores.misses[:3])}.",
    )


def _with_infinities(stored: Any) -> Any:
    """JSON holds the error of a run that diverged as null."""
    if isinstance(stored, dict):
        return {key: _with_infinities(each) for key, each in stored.items()}
    return math.inf if stored is None else stored


def run_in_master(
    description: Description, trial: Trial, time_limit: float, values: Mapping[str, Any] | None = None, **settings: Any
) -> np.ndarray:
    settings = {"stop": float(trial.time[-1])} | settings
    settings |= {"start": trial.start, "step": trial.step, "timeout": time_limit}
    results = cosim.run(description.path, input=trial.input_table(), values=values, record=trial.outputs, **settings)
    return results.matrix(trial.outputs)


def _difference(variable: Variable, original: Variable) -> str | None:
    # A surrogate may expose a variable that the original keeps local.
    if variable.causality != original.causality and "input" in (variable.causality, original.causality):
        return f"direction ({variable.causality}, not {original.causality})"
    if variable.is_real != original.is_real or (variable.type == "Boolean") != (original.type == "Boolean"):
        return f"type ({variable.type}, not {original.type})"
    if variable.dimensions != original.dimensions:
        return "its dimensions"
    ours, theirs = variable.unit, original.unit
    if ours == theirs or not variable.is_real:
        return None
    if ours and theirs and ours.exponents and theirs.exponents:
        same = replace(ours, name="") == replace(theirs, name="")
    else:
        same = bool(ours and theirs and ours.name == theirs.name)
    return None if same else f"unit ({ours.name if ours else 'none'}, not {theirs.name if theirs else 'none'})"


def _same_start(variable: Variable, original: Variable) -> bool:
    try:
        return math.isclose(float(variable.start or 0), float(original.start or 0))
    except ValueError:
        return variable.start == original.start
