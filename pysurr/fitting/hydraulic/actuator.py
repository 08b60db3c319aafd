"""`pysurr fit` for the hydraulic laws: sizes the rig, fits the law on it, and tests the exported FMU there."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cosim.errors import InputError, RunError
from cosim.files import Scratch, replacing
from cosim.fmu.description import Unit
from cosim.master.run import RunFailed, run
from cosim.progress import Progress, silent
from cosim.reading import content_key
from cosim.system.signals import Sine
from cosim.system.system import System
from cosim.toml_files import validated
from pysurr.exporters.export import export
from pysurr.fitting.fit import Fit
from pysurr.fitting.hydraulic.evolution import evolve_law
from pysurr.fitting.hydraulic.laws import LAWS, ORIGINAL_PARAMETERS
from pysurr.fitting.hydraulic.original import original_of
from pysurr.fitting.hydraulic.recipe import RigRecipe
from pysurr.fitting.hydraulic.rig import Rig, Trial, sized_rig
from pysurr.fitting.recipe import Recipe
from pysurr.fitting.search import Budget
from pysurr.runs import Run
from pysurr.surrogates.definition import Port, Surrogate
from pysurr.validation import pictures, summary
from pysurr.validation.cases import Case
from pysurr.validation.report import as_text, page
from pysurr.validation.scores import (
    DEFAULT_TOLERANCE,
    Comparison,
    Scores,
    Speed,
    Stability,
    errors_by_output,
    run_errors,
)
from pysurr.validation.speed import seconds_per_step

_MOST_ROWS = 100_000
_HOLD_ROWS = 4000
_MOTION = (Port("travel", Unit("m")), Port("speed", Unit("m/s")))
_DRIVE = (Port("opening"), Port("load", Unit("N")))
_ADVICE = {
    "hydraulic": "Check that the valve is shut at the command's start value and the length's range is the stroke. "
    "A fast valve or a light load needs a shorter --step. The law has no leakage, relief valves or breakaway peak.",
    "affine": "The affine law cannot ring as oil does. Use --family hydraulic, or accept this with --tolerance.",
}


class _RigFit(Fit):
    def __str__(self) -> str:
        """With advice that suits the law, in place of the general last line."""
        text = super().__str__()
        return text if self.passed else "\n".join([*text.splitlines()[:-1], _ADVICE[self.surrogate.family]])


@dataclass(frozen=True, eq=False)
class FittedLaw:
    surrogate: Surrogate
    rig: Rig
    seconds: float


def fit_law(recipe: Recipe, progress: Progress = silent) -> FittedLaw:
    """The law alone, neither exported nor tested."""
    clock, name = Budget(recipe.budget), str(recipe.family)
    step = recipe.step or LAWS[name].step
    for key in ("parameters", "sampling", "validation"):
        if getattr(recipe, key) != Recipe.model_fields[key].default:
            raise InputError(f"The {name} family is fitted on its own rig, and takes no {key}. Leave that out.")
    wanted = validated(RigRecipe, recipe.rig, "the recipe", "rig")
    original = original_of(recipe, wanted.ports)
    progress("Sizing the rig", None)
    rig = sized_rig(original, wanted, step)
    if recipe.duration and not 50 <= recipe.duration / rig.step <= _MOST_ROWS:
        raise InputError(
            f"A run on this rig must last from {50 * rig.step:.3g} to {_MOST_ROWS * rig.step:.3g} s. "
            "Change the duration, or leave it out."
        )
    progress("Running the actuator on the rig", None)
    random = np.random.default_rng([recipe.seed, 0])
    runs = _runs(rig, LAWS[name].trials(rig, random, recipe.duration))
    found = evolve_law(name, rig, runs, random, lambda: clock.spent < recipe.budget, progress)
    load = rig.load
    provenance = {
        "source": {path.name: f"SHA-256 {content_key(path)}…" for path in recipe.source} or recipe.cylinder,
        "fixed values": recipe.values,
        ORIGINAL_PARAMETERS: original.parameters,
        "left out": ", ".join(original.left_out),
        "family": name,
        "rig sized by": rig.sized_by,
        "start length (m)": load.length,
        "static force (N)": load.static_force,
        "effective mass (kg)": load.mass,
        "force slope (N/m)": load.force_slope,
        "rig's damper (N·s/m)": rig.constants["damper"],
        "training runs": len(runs),
        "candidates tried by CMA-ES": found.evaluations,
        "training NRMSE (%)": found.error,
        "seed": recipe.seed,
        "sampling and fitting time (s)": round(clock.spent, 1),
        "made with": f"pysurr {version('pysurr')}",
    }
    provenance = {key: value for key, value in provenance.items() if value not in ({}, "")}
    return FittedLaw(replace(found.surrogate, provenance=provenance), rig, clock.spent)


def _runs(rig: Rig, trials: Sequence[Trial]) -> list[tuple[Trial, np.ndarray]]:
    try:
        return [(trial, rig.motion(trial)) for trial in trials]
    except RunError as error:
        raise RunError(
            f"{rig.original.name} fails on the rig. Check that the range of '{rig.original.length.name}' is its stroke."
            f"\n{error}"
        ) from None


def fit_actuator(recipe: Recipe, fmu: Path | None, report: Path | None, progress: Progress) -> Fit:
    fitted = fit_law(recipe, progress)
    surrogate, rig = fitted.surrogate, fitted.rig
    progress("Testing the exported surrogate", None)
    trials = LAWS[surrogate.family].trials(rig, np.random.default_rng([recipe.seed, 1]), recipe.duration)
    with Scratch() as scratch:
        exported = export(surrogate, scratch / "law.fmu", format=recipe.format, platforms=["host"])
        held_out = [_comparison(rig, trial, motion, exported) for trial, motion in _runs(rig, trials[:3])]
        scores = Scores(
            held_out=errors_by_output(held_out, _MOTION),
            closed_loop={},
            stability=_hold(rig, trials[0], exported),
            speed=_speed(rig, surrogate.step, exported),
            tolerance=recipe.tolerance or DEFAULT_TOLERANCE,
        )
    surrogate = replace(surrogate, scores={"passed": scores.passed} | asdict(scores))
    surrogate = replace(surrogate, report=(text := _report(surrogate, scores, held_out)))
    if fmu and report:
        with replacing(report) as draft:
            draft.write_text(text, encoding="utf-8")
            export(surrogate, fmu, format=recipe.format, platforms=["host"], progress=progress)
    return _RigFit(surrogate, scores, held_out, [], fitted.seconds, fmu, report)


def _response(system: System, rows: int) -> np.ndarray:
    """NaN if the run fails."""
    try:
        return run(system).matrix(list(system.settings.record))[:rows]
    except RunFailed:
        return np.full((rows, len(_MOTION)), np.nan)


def _comparison(rig: Rig, trial: Trial, motion: np.ndarray, fmu: Path) -> Comparison:
    system, rows = rig.system(trial, fmu), len(motion)
    reference = Run(np.c_[trial.openings, trial.loads][:rows], motion)
    name = f"From {trial.length:.3g} m under {trial.loads[-1]:.3g} N"
    return Comparison(Case(name, system, "actuator", rig.step * np.arange(rows), reference), _response(system, rows))


def _hold(rig: Rig, trial: Trial, fmu: Path) -> Stability:
    """After a trial, the valve stays shut for long. The first half of that lets the ringing die away."""
    rest = (0, _HOLD_ROWS)
    held = replace(trial, openings=np.pad(trial.openings, rest), loads=np.pad(trial.loads, rest, mode="edge"))
    rows = _HOLD_ROWS // 2
    creep = np.ptp(_response(rig.system(held, fmu), len(held.loads))[-rows:, 0])
    if not creep < rig.original.stroke:
        return Stability("failed", "with the valve shut, it let the load go")
    return Stability("tested", f"with the valve shut for {rows * rig.step:.3g} s, the load moved {1e3 * creep:.2g} mm")


def _speed(rig: Rig, step: float, fmu: Path) -> Speed:
    def per_step(substitute: Path | None) -> float:
        original = rig.original
        system = original.system(rig.load.length, rig.load.static_force, substitute).configure(start=0.0, step=step)
        neutral = system.values.pop(command := f"actuator.{original.command.name}")
        system.drive(command, Sine(0.005 / step, 0.1 * original.full_command, offset=float(neutral)))  # type: ignore[arg-type]
        return seconds_per_step(lambda rows: system, 0.03)

    return Speed(step, per_step(fmu), per_step(None))


def _report(surrogate: Surrogate, scores: Scores, held_out: Sequence[Comparison]) -> str:
    worst = held_out[int(np.argmax(run_errors(held_out).max(axis=1)))]
    coefficients = [
        [port.name, f"{port.start:.5g}", port.unit.name if port.unit else "", port.description]
        for port in surrogate.parameters
    ]
    tiles = [
        (summary.number(scores.nrmse, "%"), "held-out NRMSE on the rig"),
        (summary.size(surrogate), "surrogate"),
        (summary.duration(surrogate.provenance["sampling and fitting time (s)"]), "to sample and fit"),
    ]
    sections: list[dict[str, Any]] = [
        {
            "title": "Accuracy on the rig",
            "text": "The original and the exported FMU each pushed the same mass, spring and damper, under commands "
            "that the fit has not seen. NRMSE is the RMS error in percent of the range of the original's motion. A "
            "machine is not this rig: compare the two there too before you rely on the law.",
            "table": summary.error_rows(scores),
            "pictures": [
                (f"The worst run. {worst.case.name}", pictures.responses({"surrogate": worst}, _MOTION, _DRIVE))
            ],
        },
        {
            "title": "Stability and speed",
            "facts": {
                "stability": f"{scores.stability.verdict}: {scores.stability.evidence}",
                "speed": f"{summary.pace(scores.speed)}, for the actuator alone",
            },
        },
        {
            "title": "Coefficients",
            "text": "Each is a parameter of the FMU.",
            "table": [["Name", "Value", "Unit", "Meaning"], *coefficients],
        },
        {"title": "The rig and the fit", "facts": {key: as_text(each) for key, each in surrogate.provenance.items()}},
    ]
    return page(surrogate.description, summary.verdict(scores), scores.passed, tiles, sections)
