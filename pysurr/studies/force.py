"""The eight cases of the force-recovery paper: clean as published, and with noise and fewer sensors."""

from pathlib import Path
from typing import Any

import numpy as np

from cosim import Table, write_table
from cosim.progress import Progress
from pysurr import build, recover
from pysurr.inverse.report import force_picture
from pysurr.studies._folder import write_text
from pysurr.studies._force_cases import CASES, TIME, measured
from pysurr.studies.demo import Outcome
from pysurr.surrogates.definition import Port
from pysurr.validation.report import page
from pysurr.validation.summary import aligned, number

CONDITIONS = {"clean": ("xv", 0.0), "1 % noise": ("xv", 0.01), "x alone, 1 % noise": ("x", 0.01)}
CLEAN_TOLERANCE = 0.1
_PICTURED = "1 % noise"
_TEXT = (
    'The cases are those of "Recovering the Forcing Function in Systems with One Degree of Freedom Using ANN and '
    'Physics Information": 500 samples of displacement and velocity over 50 s. The paper used clean data and known '
    "start states, and trained for 3 to 3.5 hours a case. Here neither the start state nor the noise is given. Errors "
    "are relative L2 norms at the samples. In brackets: cross-validated smoothing splines put into the equation of "
    "motion. Noise is in percent of each signal's standard deviation."
)


def study(folder: Path, seed: int, progress: Progress) -> Outcome:
    model = build("duffing", output=folder / "duffing.fmu", progress=progress)
    random = np.random.default_rng(seed)
    rows, pictures, errors, baselines = [["Case", *CONDITIONS]], [], [], []
    for index, case in enumerate(CASES):
        progress("Recovering the forces", index / len(CASES))
        response = case.response()
        rows.append([case.name])
        for condition, (sensors, noise) in CONDITIONS.items():
            log = measured(response, sensors, noise, random)
            shown = condition == _PICTURED and index == 0
            files: dict[str, Any] = (
                {"output": folder / "force.csv", "sensor": folder / "force_surrogate.fmu"} if shown else {}
            )
            recovery = recover(log, model=model, unknown="f", values=case.values, **files)
            errors.append(case.error(recovery["f"]))
            baselines.append(case.error(case.baseline(log)))
            rows[-1].append(f"{number(errors[-1], '%')} ({number(baselines[-1], '%')})")
            if condition == _PICTURED:
                write_table(log, folder / f"response_{index + 1}.csv")
                picture = force_picture(recovery.table, [Port("f")], Table(TIME, {"f": case.force(TIME)}))
                pictures.append((f"{index + 1}. {case.name}, {condition}", picture))

    by_condition, ratios = (np.reshape(each, (len(CASES), -1)) for each in (errors, np.divide(baselines, errors)))
    worst_clean, gain = float(by_condition[:, 0].max()), float(np.exp(np.log(ratios[:, 1:]).mean()))
    passed = worst_clean < CLEAN_TOLERANCE and bool(ratios.min() >= 1)
    verdict = (
        f"On clean data the worst error is {number(worst_clean, '%')}. With noise the error is {gain:.0f} times "
        "smaller than the splines', as a geometric mean."
    )
    tiles = [(number(worst_clean, "%"), "worst error on clean data"), (number(gain, "×"), "less error than splines")]
    links = [("The report that pysurr recover writes, for the first case", "force.html")]
    sections: list[dict[str, Any]] = [
        {"title": "Errors", "text": _TEXT, "table": rows, "links": links},
        {"title": "Forces", "pictures": pictures},
    ]
    title = "Recovering a force from its response"
    report = write_text(page(title, verdict, passed, tiles, sections), folder / "force_report.html")
    lines = [aligned(rows), "In brackets: smoothing splines.", verdict, f"The report is {report}."]
    return Outcome("\n".join(lines), report, passed)
