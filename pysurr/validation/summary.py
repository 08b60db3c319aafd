"""A fit's result in words and as a plain table, for the terminal and the report."""

import math
from collections.abc import Sequence

from pysurr.surrogates.definition import Surrogate, names
from pysurr.surrogates.symbolic import trace
from pysurr.validation.scores import Error, Scores, Speed

_ADVICE_FOR_FMUS = (
    "A larger --budget or narrower ranges may help. An FMU that is unstable alone needs a sampling scenario."
)
_ADVICE_FOR_LOGS = "The error includes the logs' noise. More data or a missing input may help, or set --tolerance."


def number(value: float | None, unit: str = "") -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{float(f'{value:.3g}'):g} {unit}".strip() if math.isfinite(value) else "diverges"


def duration(seconds: float) -> str:
    factor, unit = next((pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * pair[0] >= 1), (1e9, "ns"))
    return number(seconds * factor, unit)


def size(surrogate: Surrogate) -> str:
    states = trace(surrogate).x.numel()
    return f"{surrogate.family}, {states} state{'s' * (states != 1)}"


def pace(speed: Speed) -> str:
    text = f"{duration(speed.surrogate)} per step of {duration(speed.step)}"
    if speed.original is None or not speed.factor or math.isnan(speed.factor):
        return text
    change = f"{number(speed.factor)} times faster" if speed.factor >= 1 else f"{number(1 / speed.factor)} times slower"
    return f"{text}, {change} than the original ({duration(speed.original)})"


def verdict(scores: Scores) -> str:
    if scores.passed:
        return f"Within the tolerance of {scores.tolerance:g} % NRMSE."
    more = f"; and {len(scores.misses) - 3} more" if len(scores.misses) > 3 else ""
    return f"Misses the tolerance of {scores.tolerance:g} % NRMSE: {'; '.join(scores.misses[:3])}{more}."


def error_rows(scores: Scores) -> list[list[str]]:
    """With a header."""

    def row(place: str, output: str, error: Error, single: bool) -> list[str]:
        percentages = error.nrmse, None if single else error.worst_run, error.linear
        return [place, output, number(error.rmse, error.unit), number(error.largest, error.unit)] + [
            number(each, "%") for each in percentages
        ]

    rows = [["Test", "Output", "RMSE", "Largest error", "NRMSE", "Worst run", "Linear baseline"]]
    rows += [row("held out", output, error, False) for output, error in scores.held_out.items()]
    rows += [row(name, *each, True) for name, errors in scores.closed_loop.items() for each in errors.items()]
    return rows if any(each[-1] != "-" for each in rows[1:]) else [each[:-1] for each in rows]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def fit_summary(surrogate: Surrogate, scores: Scores) -> str:
    facts = [
        ["Surrogate:", size(surrogate)],
        ["Inputs:", ", ".join(names(surrogate.inputs + surrogate.parameters))],
        ["Stability:", f"{scores.stability.verdict}: {scores.stability.evidence}"],
        ["Speed:", pace(scores.speed)],
    ]
    if length := surrogate.provenance.get("run length (s)"):
        facts.append(["Sampled:", f"in runs of {duration(length)}"])
    if left_out := surrogate.provenance.get("left out"):
        facts.append(["Left out:", left_out])
    if failures := surrogate.provenance.get("failed runs"):
        facts.append(["Left out:", f"{len(failures)} failed runs. The first: {failures[0].splitlines()[0]}"])
    advice = _ADVICE_FOR_LOGS if scores.speed.original is None else _ADVICE_FOR_FMUS
    return "\n\n".join(
        [aligned(error_rows(scores)), aligned(facts), verdict(scores) + f"\n{advice}" * (not scores.passed)]
    )
