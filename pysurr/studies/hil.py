"""Real-time hybrid tests on the virtual rig: the bicycle experiment of the paper, and the three-storey benchmark."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context

from cosim import Table, load_system, rig, run, write_table
from cosim.files import PathLike
from cosim.master.timing import PacedTable
from cosim.progress import Progress
from cosim.system.system import Component
from pysurr import adapter, compensator, export, fit, replay
from pysurr.hil.tracking import MEANINGS
from pysurr.studies import _hybrid, _storeys
from pysurr.studies._folder import examples, lay_out, write_text
from pysurr.studies.demo import Outcome
from pysurr.validation import pictures
from pysurr.validation.metrics import nrmse
from pysurr.validation.report import page
from pysurr.validation.summary import number

STEP, RAMP, STOP = 0.5e-3, 2.5, 5.0
SHOCK = {"k1": 100e3, "k3": 1e9}
TOLERANCE = 1.0
"""Percent NRMSE against the monolithic model."""
PATIENCE = 10.0
"""Seconds. A virtual rig can come to no harm, so a busy machine need not end the demo."""


def loads() -> dict[str, Table]:
    """The paper's saddle loads: a ramp to 500 N, then swings up to 900 N, swept from 0 to 4 Hz or at 2.5 Hz."""
    time = np.arange(round(STOP / STEP) + 1) * STEP
    since = np.maximum(time - RAMP, 0)
    cycles = {"sweep": 4 * since**2 / (2 * (STOP - RAMP)), "sine": 2.5 * since}
    ramp = 500 * np.minimum(time / RAMP, 1)
    return {
        name: Table(time, {"frame.F": ramp + 200 * (1 - np.cos(2 * np.pi * turns))}, {"frame.F": "N"})
        for name, turns in cycles.items()
    }


def prepare(folder: Path, seed: int, progress: Progress) -> dict[str, Path]:
    """The FMUs, files and loads of the bicycle test. Returns the surrogate in each format."""
    lay_out(examples("hil"), folder)
    _hybrid.build_models(["bicycle", "shock"], folder, progress)
    for name, load in loads().items():
        write_table(load, folder / f"load_{name}.csv")
    native = folder / "hil_surrogate.fmu"
    fit(folder / "hil_recipe.toml", family="linear", seed=seed, output=native, progress=progress)
    return {"native": native, "pythonfmu": export(native, folder / "hil_surrogate_python.fmu", format="pythonfmu")}


def study(folder: Path, seed: int, progress: Progress, input: PathLike | None = None) -> Outcome:
    """`input` is a table with a ground acceleration for the three-storey frame, in place of a sweep."""
    ground = _storeys.sweep() if input is None else _storeys.ground_motion(input)
    bicycle, worst, overruns = _bicycle(folder, prepare(folder, seed, progress), progress)
    storeys, scores = _three_storeys(ground, folder, seed, progress)
    passed = worst <= TOLERANCE
    verdict = (
        f"In real time, the bicycle's hybrid test is within {worst:.2g} % NRMSE of the monolithic model, and "
        f"{overruns:.2g} % of its steps overran. With adaptive compensation the three-storey benchmark scores "
        f"J2 = {scores['J2']:.2g} % and J4 = {scores['J4']:.2g} %. This is soft real time, on a virtual rig."
    )
    tiles = [(f"{worst:.2g} %", "worst NRMSE of the bicycle"), (f"{overruns:.2g} %", "of the steps overran")]
    tiles += [(f"{scores[name]:.2g} %", f"{name} of the three storeys") for name in ("J2", "J4")]
    title = "Real-time hybrid testing"
    report = write_text(page(title, verdict, passed, tiles, [bicycle, storeys]), folder / "hil_report.html")
    return Outcome(f"{verdict}\nThe report is {report}.", report, passed)


def _bicycle(folder: Path, surrogates: dict[str, Path], progress: Progress) -> tuple[dict[str, Any], float, float]:
    rows = [["Load", "Surrogate", "NRMSE, %", "Replayed, %", "Median step, µs", "99 % lateness, µs", "Overruns"]]
    drawn, errors, timings = [], [], []
    with rig(folder / "shock.fmu", values=SHOCK, watchdog=PATIENCE) as virtual:
        adapter(folder / "hil_rig.toml", udp=virtual.address, output=folder / "hil_rig.fmu")
        for name, load in loads().items():
            forces = Table(load.time, {"F": load["frame.F"]})
            whole = run(folder / "bicycle.fmu", input=forces, values=SHOCK, step=STEP)["u"]
            curves = {"monolithic model": whole}
            for format, fmu in surrogates.items():
                progress(f"Testing in real time: {name}, {format} surrogate", None)
                system = load_system(folder / "hil_test.toml").feed(load)
                system.components["frame"] = Component(fmu.absolute())
                results = run(system, values={"rig.timeout": PATIENCE})
                assert isinstance(results, PacedTable)
                write_table(results, folder / f"test_{name}_{format}.csv")
                replayed = replay(results, scenario=system, model=folder / "bicycle.fmu")
                error, replay_error = (float(nrmse(each["frame.u"] - whole, whole)) for each in (results, replayed))
                timing = results.timing
                figures = error, replay_error, 1e6 * timing.work[50], 1e6 * timing.lateness[99]
                rows.append([name, format, *map(number, figures), f"{timing.overruns} of {timing.steps}"])
                curves[f"{format} surrogate"] = results["frame.u"]
                errors.append(error)
                timings.append(timing)
            drawn.append((f"Elongation of the shock under the {name}", _picture(load.time, curves)))
    text = (
        "The experiment of section 3.3 of “Application of Artificial Neural Networks in Hybrid Simulation”, at 0.5 ms "
        "over UDP. The surrogate learnt from linear shocks, and the rig holds a cubic one. The monolithic model has "
        "that shock built in. “Replayed” is the full frame under the recorded forces. The frame's geometry is this "
        "project's own. Overruns depend on what else the machine is doing."
    )
    share = 100 * sum(each.overruns for each in timings) / sum(each.steps for each in timings)
    return {"title": "The bicycle in real time", "text": text, "table": rows, "pictures": drawn}, max(errors), share


def _three_storeys(
    ground: Table, folder: Path, seed: int, progress: Progress
) -> tuple[dict[str, Any], dict[str, float]]:
    progress("Running the three-storey benchmark", None)
    fmu = compensator(step=_storeys.STEP, output=folder / "compensator.fmu", platforms=["host"])
    plant = _storeys.perturbed_plant(np.random.default_rng(seed))
    trial = _storeys.trial(ground, 1, fmu, plant, folder, seed, adaptive=True)
    write_table(trial.results, folder / "storeys.parquet")
    scores, measured = trial.scores(), trial.scores("rig.x")
    rows = [[name, MEANINGS[name], f"{score:.2f}", f"{measured[name]:.2f}"] for name, score in scores.items()]
    curves = {"whole frame": trial.reference["frame.x1"], "specimen": trial.results["true.x"]}
    delay = {"a1": trial.results["compensator.a1"]}
    section = {
        "title": "The three-storey benchmark",
        "text": "Case 1 of the benchmark by Silva, Gomez, Maghareh, Dyke and Spencer, with a perturbed actuator and "
        "noisy sensors, at 4096 Hz over UDP but not paced. The adaptive compensator starts with no knowledge of the "
        "actuator, and sees only the noisy position.",
        "table": [["Criterion", "Meaning", "On the true position", "On the measured one"], *rows],
        "pictures": [
            ("The first floor", _picture(trial.results.time, curves)),
            ("The delay that the compensator has found", _picture(trial.results.time, delay, "ms")),
        ],
    }
    return section, scores


def _picture(time: np.ndarray, curves: Mapping[str, np.ndarray], unit: str = "mm") -> str:
    with rc_context(pictures.STYLE):
        figure = pictures.new_figure(2.6)
        axes = figure.subplots()
        for (label, values), style in zip(curves.items(), ("-", "--", ":"), strict=False):
            axes.plot(time, 1e3 * values, style, label=label, linewidth=1.2)
        axes.set(xlabel="time [s]", ylabel=unit)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
        return pictures.data_address(figure)
