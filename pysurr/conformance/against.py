"""Compares an FMU with the one that it is meant to replace."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import cosim
from cosim.fmu.description import Description, Variable
from pysurr.conformance.findings import Verdict, spans
from pysurr.conformance.trial import HOLDS, Trial

_MOST_ROWS = 200_000


def compare_ports(candidate: Description, reference: Description) -> Verdict:
    faults, notes = [], []
    for variable in candidate.with_causality("input", "output"):
        original = reference.variables.get(variable.name)
        if original is None:
            if not variable.name.endswith(".outside_envelope"):
                faults.append(f"The original has no '{variable.name}'.")
        elif difference := _difference(variable, original):
            faults.append(f"'{variable.name}' differs in {difference}.")
        elif variable.causality == "input" and not _same_start(variable, original):
            notes.append(f"'{variable.name}' starts at {variable.start}, not {original.start}.")
    missing = [
        each.name
        for each in reference.with_causality("input", "output")
        if each.name not in candidate.variables and not each.alias_of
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
    values: Mapping[str, Any],
    tolerance: float,
    limit: float,
) -> Verdict:
    """Both run the trial's inputs, stretched over the candidate's whole default experiment."""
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
    own_values = {name: value for name, value in values.items() if name in settable}
    actual, expected = (
        run_in_master(candidate, trial, limit, own_values),
        run_in_master(reference, trial, limit, values),
    )
    rows = min(len(actual), len(expected))
    errors = 100 * np.sqrt(np.mean((actual[:rows] - expected[:rows]) ** 2, axis=0)) / spans(expected)
    worst = int(errors.argmax())
    return (
        "pass" if errors[worst] <= tolerance and len(actual) == len(expected) else "fail",
        f"NRMSE {errors[worst]:.2g} % on '{trial.outputs[worst]}' over {(rows - 1) * trial.step:g} s "
        f"(limit {tolerance:g} %).",
    )


def run_in_master(
    description: Description, trial: Trial, time_limit: float, values: Mapping[str, Any] | None = None, **settings: Any
) -> np.ndarray:
    settings |= {"start": trial.start, "stop": float(trial.time[-1]), "step": trial.step, "timeout": time_limit}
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
