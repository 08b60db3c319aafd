"""`pysurr fit`: makes a surrogate FMU of an FMU or of measured logs, and says how good it is."""

import platform
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cosim.errors import InputError
from cosim.files import PathLike, Scratch, replacing, writable
from cosim.master.supervisor import Supervisor
from cosim.progress import Progress, silent
from cosim.reading import content_key
from cosim.system.system import Value
from pysurr.exporters.export import export
from pysurr.fitting.recipe import RIG_FAMILIES, Recipe, recipe_from
from pysurr.fitting.search import Budget, Candidate, Search
from pysurr.fitting.subjects import Measured, Simulated, Subject
from pysurr.sampling.plant import Range
from pysurr.surrogates.definition import Surrogate
from pysurr.validation import stability
from pysurr.validation.cases import Case, with_surrogate
from pysurr.validation.scores import DEFAULT_TOLERANCE, Comparison, Scores, Speed, Stability, errors_by_output
from pysurr.validation.speed import seconds_per_step
from pysurr.validation.summary import fit_summary

Ports = Sequence[str] | Mapping[str, Range | None]
_STABILITY_TRIES = 6


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A finished fit. It serves as the path of its FMU."""

    surrogate: Surrogate
    scores: Scores
    held_out: list[Comparison]
    closed_loop: list[Comparison]
    seconds: float
    """Of sampling and fitting, before the export and its tests."""
    fmu: Path | None
    report: Path | None

    @property
    def passed(self) -> bool:
        """Whether it is stable and meets the tolerance, or 1 % NRMSE if none was given."""
        return self.scores.passed

    def __repr__(self) -> str:
        return fit_summary(self.surrogate, self.scores)

    def __fspath__(self) -> str:
        if self.fmu is None:
            raise InputError('This fit wrote no FMU. Call fit with output="fast.fmu", or export its .surrogate.')
        return str(self.fmu)


def fit(
    source: PathLike | Sequence[PathLike] = (),
    *,
    inputs: Ports | None = None,
    outputs: Ports | None = None,
    parameters: Mapping[str, Range] | None = None,
    values: Mapping[str, Value] | None = None,
    step: float | None = None,
    duration: float | None = None,
    family: str | None = None,
    tolerance: float | None = None,
    budget: float | None = None,
    format: str | None = None,
    seed: int | None = None,
    sampling: Mapping[str, Any] | None = None,
    validation: Mapping[str, Any] | None = None,
    rig: Mapping[str, Any] | None = None,
    cylinder: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> Fit:
    """Fit a surrogate to an FMU, to one or more CSV or Parquet logs, or as a TOML recipe says.

    `inputs` and `outputs` are names, or map names to ranges. `sampling`, `validation`, `rig` and `cylinder` take the
    keys of the recipe's tables of those names. With `output`, the FMU is written there and its report beside it. The
    best surrogate is written even if it misses the tolerance, so look at the result's `passed`.
    """
    recipe = recipe_from(
        source,
        inputs=inputs,
        outputs=outputs,
        parameters=parameters,
        values=values,
        step=step,
        duration=duration,
        family=family,
        tolerance=tolerance,
        budget=budget,
        format=format,
        seed=seed,
        sampling=sampling,
        validation=validation,
        rig=rig,
        cylinder=cylinder,
    )
    clock = Budget(recipe.budget)
    fmu = report = None
    if output is not None:
        if Path(output).suffix.lower() != ".fmu":
            raise InputError(f"The surrogate is an FMU, so its name must end in .fmu, unlike {output}.")
        fmu = writable(output, *recipe.files, *recipe.scenario_fmus())
        report = writable(fmu.with_suffix(".report.html"), *recipe.files)
    if recipe.family in RIG_FAMILIES:
        from pysurr.fitting.hydraulic.actuator import fit_actuator

        return fit_actuator(recipe, fmu, report, progress)
    with Supervisor.hired():
        pass  # its worker starts while the data are read and fitted
    subject: Subject = Simulated(recipe, clock.until(0.3), progress) if recipe.of_fmu else Measured(recipe, progress)

    with Scratch() as scratch:
        bench = _Bench(subject, recipe, scratch)
        search = Search(subject, recipe, clock, bench.closed_loop_score, progress)
        baseline = search.run()
        seconds = clock.spent
        progress("Testing the exported surrogate", None)
        with ThreadPoolExecutor(1) as meanwhile:  # Matplotlib takes as long to load as the surrogate to compile
            meanwhile.submit(import_module, "pysurr.validation.report")
            chosen, stable = bench.first_stable(search.ranked())
        cases = subject.held_out(linear=chosen.family == "linear")
        held_out = bench.compare(cases, chosen.surrogate, baseline.surrogate)
        closed_loop = bench.compare(subject.scenarios, chosen.surrogate, baseline.surrogate)
        scores = Scores(
            held_out=errors_by_output(held_out, subject.outputs),
            closed_loop={each.case.name: errors_by_output([each], subject.outputs) for each in closed_loop},
            stability=stable,
            speed=bench.speed(chosen.surrogate),
            tolerance=recipe.tolerance or DEFAULT_TOLERANCE,
            doubts=subject.doubts,
        )
        surrogate = bench.exported(chosen.surrogate)[0]

    progress("Writing the report", None)
    from pysurr.validation.pictures import Attempt
    from pysurr.validation.report import fit_report

    provenance = _provenance(recipe, subject, chosen, seconds, search.chosen_in_scenarios)
    surrogate = replace(surrogate, provenance=provenance, scores={"passed": scores.passed} | asdict(scores))
    attempts = [Attempt(c.family, c.weights, c.error, c.found_after, c is chosen) for c in search.candidates]
    page = fit_report(surrogate, scores, held_out, closed_loop, attempts)
    surrogate = replace(surrogate, report=page)
    if fmu and report:
        export(surrogate, fmu, format=recipe.format, platforms=["host"], progress=progress)
        with replacing(report) as draft:
            draft.write_text(page, encoding="utf-8")
    return Fit(surrogate, scores, held_out, closed_loop, seconds, fmu, report)


class _Bench:
    """Exports candidates in the chosen format, and runs those FMUs."""

    def __init__(self, subject: Subject, recipe: Recipe, folder: Path) -> None:
        self.subject, self.recipe, self.folder = subject, recipe, folder
        self.exported = cache(self._export)

    def _export(self, surrogate: Surrogate) -> tuple[Surrogate, Path]:
        subject, source = self.subject, self.recipe.source[0]
        dressed = replace(
            surrogate,
            name=f"{source.stem}_surrogate",
            description=f"A {surrogate.family} surrogate of {source.name}",
            inputs=subject.inputs,
            outputs=subject.outputs,
            parameters=subject.parameters,
            envelope=subject.envelope(),
            duration=subject.problem.step * (len(subject.problem.validation[0]) - 1),
        )
        path = self.folder / f"{self.exported.cache_info().currsize}.fmu"
        return dressed, export(dressed, path, format=self.recipe.format, platforms=["host"])

    def compare(self, cases: Sequence[Case], surrogate: Surrogate, linear: Surrogate | None = None) -> list[Comparison]:
        def respond(case: Case, which: Surrogate | None) -> Any:
            return which and case.response(*self.exported(which))

        baseline = None if linear is surrogate else linear
        return [Comparison(case, respond(case, surrogate), respond(case, baseline)) for case in cases]

    def closed_loop_score(self, surrogate: Surrogate) -> float:
        comparisons = self.compare(self.subject.scenarios, surrogate)
        return max(e.nrmse for each in comparisons for e in errors_by_output([each], self.subject.outputs).values())

    def first_stable(self, ranked: Sequence[Candidate]) -> tuple[Candidate, Stability]:
        """The next best takes the place of one that diverges in the long run, and a linear one never does."""
        subject, verdicts = self.subject, []
        # The rounds of one network tend to share a fault.
        best_of_size: dict[tuple[str, int], Candidate] = {}
        for each in ranked:
            best_of_size.setdefault((each.family, each.weights), each)
        unlike = list(best_of_size.values())[:_STABILITY_TRIES]
        for candidate in dict.fromkeys([*unlike, *(each for each in ranked if each.family == "linear")]):
            surrogate, fmu = self.exported(candidate.surrogate)
            verdict = (
                stability.proved(surrogate)
                or stability.strayed(surrogate, fmu, subject.instance, subject.hardest)
                or stability.tested(surrogate, fmu, subject.long_system(stability.LONGER), subject.instance)
            )
            if verdict.verdict != "failed":
                return candidate, verdict
            verdicts.append(verdict)
        return ranked[0], verdicts[0]

    def speed(self, surrogate: Surrogate) -> Speed:
        subject, exported = self.subject, self.exported(surrogate)
        fast = seconds_per_step(lambda rows: with_surrogate(subject.lone_system(rows), "", *exported))
        return Speed(
            subject.problem.step, fast, seconds_per_step(subject.lone_system, 0.2) if self.recipe.of_fmu else None
        )


def _provenance(
    recipe: Recipe, subject: Subject, chosen: Candidate, seconds: float, in_scenarios: bool
) -> dict[str, Any]:
    facts = {
        "source": {path.name: f"SHA-256 {content_key(path)}…" for path in recipe.source},
        "step (s)": subject.problem.step,
        **subject.facts(),
        "family": chosen.family,
        "weights": chosen.weights,
        "training round": chosen.round,
        "chosen by": "the closed-loop scenarios, which are therefore not held out"
        if in_scenarios
        else "free-run error",
        "seed": recipe.seed,
        "sampling and fitting time (s)": round(seconds, 1),
        "made with": f"pysurr {version('pysurr')} on {platform.system()} {platform.machine()}",
    }
    return {name: value for name, value in facts.items() if value not in ({}, [], "")}
