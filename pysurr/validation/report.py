"""Self-contained HTML reports."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from pysurr.surrogates.definition import Port, Surrogate
from pysurr.validation import pictures, summary
from pysurr.validation.pictures import Attempt
from pysurr.validation.scores import Comparison, Scores, run_errors


@cache
def _templates() -> Environment:
    loader = PackageLoader("pysurr.validation")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def page(
    title: str, verdict: str, passed: bool, tiles: Sequence[tuple[str, str]], sections: Sequence[dict[str, Any]]
) -> str:
    """`tiles` are figures with their captions. A section has a `title`, and any of `text`, `table` (rows of text, the
    first a header), `facts` (a mapping), `pictures` (pairs of caption and address) and `links` (of caption and file).
    """
    empty = {"text": "", "table": [], "facts": {}, "pictures": [], "links": []}
    filled = [empty | section for section in sections]
    template = _templates().get_template("page.html")
    return template.render(title=title, verdict=verdict, passed=passed, tiles=tiles, sections=filled)


def fit_report(
    surrogate: Surrogate,
    scores: Scores,
    held_out: Sequence[Comparison],
    closed_loop: Sequence[Comparison],
    attempts: Sequence[Attempt],
) -> str:
    of_logs = bool(held_out[0].case.warm_up)
    original = "measured" if of_logs else "original"

    def picture(comparison: Comparison) -> str:
        return pictures.responses({"surrogate": comparison}, surrogate.outputs, surrogate.inputs, original)

    ranking = np.argsort(run_errors(held_out).max(axis=1))
    shown = {ranking[len(ranking) // 2 - 1]: "A typical held-out run", ranking[-1]: "The worst held-out run"}
    tiles = [(summary.number(scores.nrmse, "%"), "held-out NRMSE of the worst output")]
    if scores.closed_loop_nrmse is not None:
        tiles.append((summary.number(scores.closed_loop_nrmse, "%"), "worst closed-loop NRMSE"))
    if scores.speed.factor:
        tiles.append((summary.number(scores.speed.factor, "×"), "the original's speed"))
    tiles += [(summary.size(surrogate), "surrogate"), (scores.stability.verdict, "stability")]

    start = (
        f"Each held-out stretch starts from a state estimated on its first {held_out[0].case.warm_up} rows, which are "
        "not scored. The errors include the noise of the measurement."
        if of_logs
        else "Each run starts from the surrogate's own start state."
    )
    failures = surrogate.provenance.get("failed runs", [])
    sections: list[dict[str, Any]] = [
        {
            "title": "Accuracy",
            "text": "The exported FMU ran free, on its own outputs. The held-out signals served neither to train nor "
            f"to choose it. {start} NRMSE is the RMS error in percent of the range of the {original} output.",
            "table": summary.error_rows(scores),
            "pictures": [(caption, picture(held_out[index])) for index, caption in reversed(shown.items())],
        },
        {
            "title": "In closed loop",
            "text": "Each scenario ran once with the original and once with the surrogate in its place.",
            "pictures": [(each.case.name, picture(each)) for each in closed_loop],
        },
        {
            "title": "Stability and speed",
            "facts": {
                "stability": f"{scores.stability.verdict}: {scores.stability.evidence}",
                "speed": f"{summary.pace(scores.speed)}, in pysurr's master on the machine that made the fit",
            },
        },
        {
            "title": "Where it can be trusted",
            "text": "These are the ranges that it was trained on. Outside them, the FMU's output "
            "surrogate.outside_envelope is 1. Inside them, signals unlike the trained ones can still be worse.",
            "table": [["Port", "Role", "From", "To", "Unit", "Description"], *_port_rows(surrogate)],
        },
        {
            "title": "The search",
            "table": [["Family", "Weights", "NRMSE when choosing", "Found after", ""], *_best_attempts(attempts)],
            "pictures": [("Every surrogate that was tried", pictures.search_history(attempts))]
            if len(attempts) > 1
            else [],
        },
        {
            "title": "Failed runs",
            "text": f"{len(failures)} runs of the original failed and were left out.",
            "facts": {f"failure {number}": text for number, text in enumerate(failures[:10], 1)},
        },
        {
            "title": "Provenance",
            "facts": {name: as_text(value) for name, value in surrogate.provenance.items() if name != "failed runs"},
        },
    ]
    sections = [each for each in sections if each.get("table") or each.get("facts") or each.get("pictures")]
    return page(surrogate.description, summary.verdict(scores), scores.passed, tiles, sections)


def _port_rows(surrogate: Surrogate) -> list[list[str]]:
    def row(role: str, port: Port) -> list[str]:
        limits = (f"{limit:.5g}" for limit in surrogate.envelope[port.name])
        return [port.name, role, *limits, port.unit.name if port.unit else "", port.description]

    groups = {"input": surrogate.inputs, "parameter": surrogate.parameters, "output": surrogate.outputs}
    return [row(role, port) for role, ports in groups.items() for port in ports]


def _best_attempts(attempts: Sequence[Attempt]) -> list[list[str]]:
    best = {each.family: each for each in sorted(attempts, key=lambda each: -each.error)}
    return [
        [
            each.family,
            str(each.weights),
            summary.number(each.error, "%"),
            summary.duration(each.seconds),
            "chosen" * each.chosen,
        ]
        for each in attempts
        if each.chosen or each is best[each.family]
    ]


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {as_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
