"""What the two studies of "Application of Artificial Neural Networks in Hybrid Simulation" have in common."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cosim.files import Scratch
from cosim.progress import Progress
from pysurr import build, export, fit
from pysurr.fitting.fit import Fit
from pysurr.studies._folder import write_text
from pysurr.studies.demo import Outcome, labelled
from pysurr.validation import pictures, summary
from pysurr.validation.report import page

_MM = 1e3
_OURS, _THEIRS = "pysurr's default", "the paper's method"


@dataclass(frozen=True)
class Paper:
    """A study's published results."""

    mse: dict[str, dict[str, float]]
    """In closed loop, in mm², by our scenario's name and the output."""
    captions: dict[str, str]
    size: str
    training: str
    speed_up: float


def build_models(models: Sequence[str], folder: Path, progress: Progress) -> None:
    first, *others = models
    with ThreadPoolExecutor() as pool:
        # Only one of them reports, so that their progress does not interleave.
        jobs = [pool.submit(build, name, output=folder / f"{name}.fmu") for name in others]
        build(first, output=folder / f"{first}.fmu", progress=progress)
        for job in jobs:
            job.result()


def closed_loop_mse(result: Fit) -> dict[str, dict[str, float]]:
    """In mm²."""
    return {
        scenario: {output: (_MM * error.rmse) ** 2 for output, error in errors.items()}
        for scenario, errors in result.scores.closed_loop.items()
    }


def paper_tolerance(paper: Paper, result: Fit) -> float:
    """The NRMSE at which every one of the paper's errors is met, from the ranges in any fit's scenarios."""
    return min(
        100 * paper.mse[each.case.name][port.name] ** 0.5 / _MM / float(size)
        for each in result.closed_loop
        for port, size in zip(result.surrogate.outputs, np.ptp(each.reference, axis=0), strict=True)
    )


def both_methods(
    name: str, paper: Paper, folder: Path, seed: int, narx_budget: float, progress: Progress
) -> tuple[Fit, Fit]:
    """Each samples afresh, so that its time is that of a first run."""

    def fitted(file: str, **options: Any) -> Fit:
        with Scratch() as campaign:
            return fit(
                folder / f"{name}_recipe.toml",
                sampling={"campaign": campaign} | options.pop("sampling", {}),
                validation={"scenarios": [folder / f"{scenario}.toml" for scenario in paper.mse]},
                seed=seed,
                output=folder / file,
                **options,
            )

    ours = fitted(f"{name}_surrogate.fmu", progress=progress)
    options = {"family": "narx", "tolerance": paper_tolerance(paper, ours), "budget": narx_budget}
    theirs = labelled(f"For {_THEIRS}", progress)
    return ours, fitted(f"{name}_narx.fmu", sampling={"runs": 16}, progress=theirs, **options)


def conclude(name: str, title: str, text: str, paper: Paper, ours: Fit, theirs: Fit, progress: Progress) -> Outcome:
    assert ours.fmu and ours.report and theirs.report
    folder = ours.fmu.parent
    export(ours.fmu, folder / f"{name}_surrogate_python.fmu", format="pythonfmu")
    progress("Writing the study's report", None)
    fits = {_OURS: ours, _THEIRS: theirs}
    measured = [closed_loop_mse(result) for result in fits.values()]
    errors = [["Closed-loop MSE in mm²", "Published", f"{_THEIRS.capitalize()} here", _OURS]]
    for scenario, published in paper.mse.items():
        for output, value in published.items():
            label = paper.captions[scenario] + f", {output}" * (len(published) > 1)
            errors.append([label, *(f"{each:.2e}" for each in (value, *(m[scenario][output] for m in measured[::-1])))])
    costs = [
        ["Surrogate", paper.size, *(_size(result) for result in (theirs, ours))],
        ["Sampling and fitting", paper.training, *(summary.duration(result.seconds) for result in (theirs, ours))],
        [
            "Faster than the full model",
            *(
                summary.number(each, "×")
                for each in (paper.speed_up, theirs.scores.speed.factor, ours.scores.speed.factor)
            ),
        ],
    ]
    worst, best_published = (
        pick(value for each in table.values() for value in each.values())
        for pick, table in ((max, measured[0]), (min, paper.mse))
    )
    passed = ours.passed and worst <= best_published
    verdict = f"The surrogate's worst closed-loop MSE is {worst:.1e} mm². The paper's best is {best_published:.1e} mm²."
    plots = [
        (
            paper.captions[own.case.name],
            pictures.responses({_THEIRS: other, _OURS: own}, ours.surrogate.outputs, original="full model"),
        )
        for own, other in zip(ours.closed_loop, theirs.closed_loop, strict=True)
    ]
    tiles = [
        (f"{worst:.1e} mm²", "worst closed-loop MSE"),
        (summary.duration(ours.seconds), f"to sample and fit (published: {paper.training})"),
        (summary.number(ours.scores.speed.factor, "×"), f"the full model's speed (published: {paper.speed_up:g} ×)"),
    ]
    sections: list[dict[str, Any]] = [
        {"title": "The study", "text": text},
        {"title": "Results", "table": errors + costs},
        {"title": "In closed loop", "text": "The errors are on a logarithmic scale.", "pictures": plots},
        {
            "title": "The surrogates' own reports",
            "links": [(label, result.report.name) for label, result in fits.items() if result.report],
        },
    ]
    report = write_text(page(title, verdict, passed, tiles, sections), folder / f"{name}_report.html")
    written = f"The surrogate is {ours.fmu}, and the report is {report}."
    return Outcome(f"{title}\n\n{summary.aligned(errors + costs)}\n\n{verdict}\n{written}", report, passed)


def _size(result: Fit) -> str:
    if result.surrogate.family != "narx":
        return summary.size(result.surrogate)
    neurons = len(result.surrogate.arrays["b1"])
    return f"{neurons} neuron{'s' * (neurons != 1)}"
