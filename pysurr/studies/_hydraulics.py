"""What the two studies of "Simulation-Driven Universal Surrogates of Coupled Mechanical Systems" have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cosim import System, Table, load_system, run, write_table
from cosim.files import Scratch
from cosim.fmu.description import Unit
from cosim.progress import Progress
from cosim.system.system import Component
from pysurr import build, compose, export, fit
from pysurr.fitting.fit import Fit
from pysurr.fitting.hydraulic.compose import Machine, output_name
from pysurr.fitting.hydraulic.flat import FlatModel
from pysurr.runs import Run
from pysurr.studies import _animation, _machines, _solvers
from pysurr.studies._folder import examples, lay_out, write_text
from pysurr.studies._machines import FRICTIONLESS, PAYLOAD, STEP, Study
from pysurr.studies.demo import Outcome, labelled
from pysurr.surrogates.definition import Port, Surrogate, names
from pysurr.surrogates.simulate import simulate
from pysurr.validation import pictures
from pysurr.validation.cases import Case
from pysurr.validation.report import page
from pysurr.validation.scores import Comparison
from pysurr.validation.summary import aligned, duration, number

FULL = "full model"
LABELS = {"affine": "affine law", "hydraulic": "default law"}
_SUFFIXES = {"affine": "affine", "hydraulic": "surrogate"}
_RANDOM_MANOEUVRES = 3


@dataclass(frozen=True)
class Speeds:
    """Seconds for a whole run of the manoeuvre in the master, at a communication step of 1 ms."""

    original: float
    original_rk4: float
    native: dict[str, float]
    """Of the full model and of each law, compiled alike and stepped by the Runge-Kutta method."""

    @property
    def gain(self) -> float:
        return self.original / self.native[LABELS["hydraulic"]]

    @property
    def rows(self) -> list[list[str]]:
        times = {
            "OpenModelica's FMU of the full model, under its default solver": self.original,
            "The same FMU under RK4": self.original_rk4,
        } | {f"The {label}, as a native FMU under RK4": seconds for label, seconds in self.native.items()}
        rows = [[label, duration(each), number(self.original / each, "×")] for label, each in times.items()]
        return [["At a communication step of 1 ms", "Time", "Speed-up"], *rows]

    @property
    def shares(self) -> str:
        return (
            f"Of the {self.gain:.3g} ×, the solver gives {self.original / self.original_rk4:.2g} ×, compiling the "
            f"equations with pysurr {self.original_rk4 / self.native[FULL]:.3g} ×, and the law itself "
            f"{self.native[FULL] / self.native[LABELS['hydraulic']]:.2g} ×."
        )


def prepare(study: Study, folder: Path, progress: Progress) -> None:
    """The FMUs, the recipes, the scenario and the manoeuvre."""
    lay_out(examples(study.examples), folder)
    for model in (study.name, f"{study.name}_mechanism", *(axis.model for axis in study.axes)):
        build(model, output=folder / f"{model}.fmu", progress=progress)
    write_table(study.manoeuvre, folder / f"{study.name}_input.csv")
    write_table(split_input(study), folder / f"{study.name}_split_input.csv")


def split_input(study: Study) -> Table:
    """The manoeuvre, as the commands of the actuators' own FMUs."""
    return Table(study.manoeuvre.time, {f"{axis.component}.u": study.manoeuvre[axis.command] for axis in study.axes})


def machine_with(study: Study, laws: Mapping[str, Surrogate], **options: Any) -> Machine:
    return compose(study.name, laws, values=FRICTIONLESS, duration=study.manoeuvre.time[-1], **options)


def full_model_natively(study: Study, fmu: Path, progress: Progress) -> Path:
    """The lumped-fluid machine by the very route that the surrogates take."""
    surrogate = FlatModel(study.name, progress=progress).surrogate(FRICTIONLESS, STEP)
    return export(surrogate, fmu, platforms=["host"], progress=progress)


def speeds(study: Study, original: Path, native: Mapping[str, Path]) -> Speeds:
    """The FMUs take turns, so that a slow spell of the machine does not hit one side of a ratio alone."""

    def seconds(fmu: Path, **options: Any) -> float:
        return _solvers.timed(fmu, study.manoeuvre, study.manoeuvre.time[-1], runs=2, **options)[0]

    turns = [[seconds(original), seconds(original, solver="rk4"), *map(seconds, native.values())] for _ in range(4)]
    default, rk4, *others = np.min(turns, axis=0).tolist()
    return Speeds(default, rk4, dict(zip(native, others, strict=True)))


def run_study(study: Study, folder: Path, seed: int, progress: Progress) -> Outcome:
    prepare(study, folder, progress)
    original = folder / f"{study.name}.fmu"
    fits = {law: _fit_actuators(study, law, folder, seed, progress) for law in LABELS}
    laws = {law: {part: result.surrogate for part, result in each.items()} for law, each in fits.items()}
    machines = {
        law: machine_with(study, laws[law], name=f"{study.name}_{_SUFFIXES[law]}", progress=progress) for law in LABELS
    }
    fmus = {law: folder / f"{machine.surrogate.name}.fmu" for law, machine in machines.items()}
    for law, machine in machines.items():
        export(machine.surrogate, fmus[law], platforms=["host"], progress=progress)
        write_text(machine.modelica, fmus[law].with_suffix(".mo"))

    progress("Running the manoeuvres", None)
    inner = study.forces + _animation.coordinates(study)
    reference = _machines.respond(original, study.manoeuvre, record=study.angles + study.rates + inner)
    runs = {law: _detailed_run(study, laws[law], inner, fmus[law]) for law in LABELS}
    accuracy, worst = _accuracy(study, original, fmus, reference, runs, seed)
    progress("Co-simulating the mechanism with the actuators", None)
    split = _split_rows(study, folder, reference)
    with Scratch() as scratch:
        native = {FULL: full_model_natively(study, scratch / "full.fmu", progress)}
        native |= {LABELS[law]: fmu for law, fmu in fmus.items()}
        progress("Timing the FMUs", None)
        speed, solved = speeds(study, original, native), _solvers.solver_study(study, native, progress)

    progress("Writing the report", None)
    fitting = {law: max(result.seconds for result in each.values()) for law, each in fits.items()}
    accuracy.append(["Fitting one actuator", "up to 238 s", *map(duration, fitting.values())])
    angle, rate = (max(worst[name] for name in group) for group in (study.angles, study.rates))
    passed = all(
        worst[axis.angle] <= axis.published[0] and worst[axis.rate] <= axis.published[1] for axis in study.axes
    )
    verdict = (
        f"In all manoeuvres, the default law is within {number(angle, '%')} NRMSE on the angles and "
        f"{number(rate, '%')} on the rates, which {'betters' if passed else 'misses'} the published figures."
    )
    tiles = [
        (number(angle, "%"), "worst NRMSE of an angle"),
        (number(rate, "%"), "worst NRMSE of a rate"),
        (duration(fitting["hydraulic"]), "to fit an actuator (published: up to 238 s)"),
        (number(speed.gain, "×"), f"the original FMU's speed (published: {study.published_speed_up:g} ×)"),
    ]
    drawn = {FULL: reference} | {LABELS[law]: table for law, table in runs.items()}
    sections: list[dict[str, Any]] = [
        {"title": "The study", "text": study.text, "pictures": [("The manoeuvre", _animation.animation(study, drawn))]},
        {
            "title": "Accuracy",
            "text": "The laws never saw the machine move: each was fitted to quick, random moves of its actuator on a "
            "rig. NRMSE is the RMS error in percent of the full model's range. The paper does not "
            "define its own measure, so its figures compare only roughly. Drift is what an angle gains on the full "
            "model's while its valve is shut.",
            "table": accuracy,
            "pictures": [("The manoeuvre, with errors on a logarithmic scale", _responses(study, reference, runs))],
        },
        {
            "title": "As actuator FMUs",
            "text": f"The default law, co-simulated with the mechanism's FMU as in {study.name}_split.toml.",
            "table": split,
        },
        {"title": "Speed", "text": speed.shares, "table": speed.rows},
        {
            "title": "Solvers",
            "text": f"The first {_solvers.HORIZON:g} s of the manoeuvre, with all three models compiled alike and run "
            "as Model Exchange, so that the gains here are the laws' alone. The plot has the tolerances 1e-3, 1e-5 "
            "and 1e-7, and the fixed steps 5, 1 and 0.25 ms; the table has the middle ones. The times of PyFMI and "
            "SciPy are mostly those of Python. The paper's gains come from one stiff solver at a tolerance of 1e-10, "
            "and it reports none under RK4.",
            "table": _solvers.solver_rows(solved),
            "pictures": [("Error against time", _solvers.error_against_time(solved))],
        },
        {
            "title": "The fits on the rig",
            "links": [
                (f"The {LABELS[law]} for {part}", result.report.name)
                for law, each in fits.items()
                for part, result in each.items()
                if result.report
            ],
        },
    ]
    report = write_text(page(study.title, verdict, passed, tiles, sections), folder / f"{study.name}_report.html")
    documented = replace(
        machines["hydraulic"].surrogate, report=page(study.title, verdict, passed, tiles, sections[:-1])
    )
    export(documented, fmus["hydraulic"], platforms=["host"], progress=progress)
    written = f"The surrogate is {fmus['hydraulic']}, and the report is {report}."
    parts = [study.title, aligned(accuracy), aligned(speed.rows), f"{verdict}\n{speed.shares}\n{written}"]
    return Outcome("\n\n".join(parts), report, passed)


def _fit_actuators(study: Study, law: str, folder: Path, seed: int, progress: Progress) -> dict[str, Fit]:
    def fitted(model: str) -> Fit:
        output, own = folder / f"{model}_{_SUFFIXES[law]}.fmu", labelled(f"{model}, {LABELS[law]}", progress)
        return fit(folder / f"{model}_recipe.toml", family=law, seed=seed, output=output, progress=own)

    return {axis.component: fitted(axis.model) for axis in study.axes}


def _detailed_run(study: Study, laws: Mapping[str, Surrogate], inner: list[str], fmu: Path) -> Table:
    """The FMU's outputs, and the inner variables from a twin that has them as outputs too."""
    twin, outer = machine_with(study, laws, record=inner).surrogate, _machines.respond(fmu, study.manoeuvre)
    held = np.array([np.interp(outer.time, study.manoeuvre.time, study.manoeuvre[port.name]) for port in twin.inputs]).T
    parts = round(STEP / twin.step)
    columns = dict(zip(names(twin.outputs), simulate(twin, np.repeat(held, parts, axis=0))[::parts].T, strict=True))
    return Table(outer.time, outer.columns | {name: columns[output_name(name)] for name in inner})


def _accuracy(
    study: Study, original: Path, fmus: Mapping[str, Path], reference: Table, runs: Mapping[str, Table], seed: int
) -> tuple[list[list[str]], dict[str, float]]:
    """The table, and the default law's worst scores without a payload."""

    def scored(manoeuvre: Table, payload: float = 0.0) -> list[Mapping[str, float]]:
        truth = _machines.respond(original, manoeuvre, payload)
        return [_machines.scores(study, manoeuvre, truth, fmu, payload) for fmu in fmus.values()]

    def row(
        label: str, keys: list[str], *cases: list[Mapping[str, float]], published: float | None = None
    ) -> list[str]:
        worst = [max(scores[key] for scores in law for key in keys) for law in zip(*cases, strict=True)]
        return [label, number(published, "%"), *(number(each, "°" if keys == ["drift"] else "%") for each in worst)]

    random = np.random.default_rng([seed, 2])
    given, loaded = scored(study.manoeuvre), scored(study.manoeuvre, PAYLOAD)
    drawn = [scored(_machines.random_manoeuvre(study, original, random)) for _ in range(_RANDOM_MANOEUVRES)]
    forces: list[Mapping[str, float]] = [_machines.errors(reference, table, study.forces) for table in runs.values()]
    rows = [["NRMSE", "Published", *(label.capitalize() for label in LABELS.values())]]
    rows += [row(f"Angle {axis.angle}", [axis.angle], given, published=axis.published[0]) for axis in study.axes]
    rows += [row(f"Rate {axis.rate}", [axis.rate], given, published=axis.published[1]) for axis in study.axes]
    rows += [row(f"Force {name}", [name], forces) for name in study.forces]
    rows += [
        row(f"Worst angle in {len(drawn)} random manoeuvres", study.angles, *drawn),
        row(f"Worst rate in {len(drawn)} random manoeuvres", study.rates, *drawn),
        row(f"Worst angle with {PAYLOAD:g} kg of payload, not fitted for", study.angles, loaded),
        row("Worst drift in a hold", ["drift"], given, *drawn),
    ]
    return rows, {key: max(case[-1][key] for case in (given, *drawn)) for key in given[-1]}


def _split_rows(study: Study, folder: Path, reference: Table) -> list[list[str]]:
    native = load_system(folder / f"{study.name}_split.toml")
    in_python = native.copy()
    for axis in study.axes:
        fmu = export(native.components[axis.component].fmu, folder / f"{axis.model}_python.fmu", format="pythonfmu")
        in_python.components[axis.component] = Component(fmu.absolute())
    outputs = study.angles + study.rates

    def row(label: str, system: System) -> list[str]:
        table = run(system, interval=STEP, record=[f"mechanism.{name}" for name in outputs])
        table = Table(table.time, {name: table[f"mechanism.{name}"] for name in outputs})
        return [label, *(number(each, "%") for each in _machines.errors(reference, table, outputs).values())]

    return [["NRMSE", *outputs], row("Native", native), row("pythonfmu", in_python)]


def _responses(study: Study, reference: Table, runs: Mapping[str, Table]) -> str:
    units = {"rad": study.angles, "rad/s": study.rates, "N": study.forces}
    ports = [Port(name, Unit(unit)) for unit, group in units.items() for name in group]
    manoeuvre = study.manoeuvre
    inputs = np.array([np.interp(reference.time, manoeuvre.time, manoeuvre[name]) for name in manoeuvre.names]).T
    case = Case("", System(), "", reference.time, Run(inputs, reference.matrix(names(ports))))
    lines = {LABELS[law]: Comparison(case, table.matrix(names(ports))) for law, table in reversed(runs.items())}  # type: ignore[call-overload]
    return pictures.responses(lines, ports, [Port(name, Unit("V")) for name in manoeuvre.names], FULL)
