"""`pysurr demo`: runs a study from its Modelica models to its report.

To add a study, put `NAME.py` in this folder, with a function `study(folder, seed, progress) -> Outcome`. Modules whose
names begin with an underscore are what studies share.
"""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from pathlib import Path

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike, writable
from cosim.progress import Progress, silent


@dataclass(frozen=True, repr=False)
class Outcome:
    summary: str
    report: Path
    passed: bool = True

    def __repr__(self) -> str:
        return self.summary


def study_names() -> list[str]:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in found if module.name != "demo" and not module.name.startswith("_")]


def demo(
    study: str = "beam",
    *,
    input: PathLike | None = None,
    output: PathLike | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Outcome:
    """Run a study, and leave its FMUs, scenarios and HTML report in the folder `output` (by default STUDY_demo).

    `input` is a table of your own, for a study that takes one.
    """
    if study not in study_names():
        raise unknown_name("study", study, study_names())
    conduct = import_module(f"{__package__}.{study}").study
    options = {} if input is None else {"input": input}
    if options and "input" not in signature(conduct).parameters:
        raise InputError(f"The {study} study takes no input table. Leave out --input.")
    folder = Path(output or f"{study}_demo")
    writable(folder / f"{study}_report.html")
    outcome: Outcome = conduct(folder, seed, progress, **options)
    return outcome


def labelled(label: str, progress: Progress) -> Progress:
    return lambda activity, fraction: progress(f"{label}: {activity[0].lower()}{activity[1:]}", fraction)
