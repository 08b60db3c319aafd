"""Has OpenModelica turn a model into the C sources and description of an FMU."""

import re
from dataclasses import dataclass
from pathlib import Path

from cosim.errors import InputError, RunError, unknown_name
from pysurr.modelica.omc import Omc, quoted
from pysurr.modelica.request import Request

# Without this flag, co-simulation takes one Euler step per communication step.
_OPTIONS = "--fmiFlags=s:cvode"
_EXPORTABLE = ("model", "block", "class")
_MESSAGE = re.compile(r"^(?:\[(.*):(\d+):(\d+)-\d+:\d+:\w+\] )?(Error|Warning|Notification): ", re.MULTILINE)
_SECTION = "\n=== pysurr ===\n"


@dataclass(frozen=True)
class Translation:
    name: str
    """The FMU's model identifier."""
    folder: Path
    """Where OpenModelica worked."""
    loaded: tuple[Path, ...]
    """The file of each top-level class that was read."""

    @property
    def tree(self) -> Path:
        """The unpacked FMU, with no binary yet."""
        return next(self.folder.glob("*.fmutmp"))


def translate(omc: Omc, request: Request, folder: Path, *, compiled: bool = False) -> Translation:
    """With `compiled`, OpenModelica goes on to build NAME.fmu in `folder` with its own tools."""
    model, experiment = request.model, ""
    if model is None or request.values:
        model = _exportable(omc, request, folder)
    name = request.name or re.sub(r"\W", "_", model.rsplit(".", 1)[-1], flags=re.ASCII)
    exported, wrapper = model, ""
    if request.values:
        # A model that extends another does not inherit its experiment.
        experiment = _experiment(omc, request, model, folder)
        changes = ", ".join(f"{key} = {value}" for key, value in request.values)
        exported = f"{name}_with_values"
        text = f"model {exported} extends {model}({changes}); annotation(experiment({experiment})); end {exported};"
        wrapper = f'loadString({quoted(text)}, "--set");\n'
    command = "buildModelFMU" if compiled else "translateModelFMU"
    found, result, loaded, messages = _ask(
        omc,
        request,
        folder,
        f'setCommandLineOptions("{_OPTIONS}");\n{wrapper}'
        f'result := {command}({exported}, version = "2.0", fmuType = "me_cs", fileNamePrefix = "{name}");\n',
        f"print(getClassRestriction({model}));",
        "print(String(result));" if not compiled else 'print(String(result <> ""));',
        'for name in getClassNames() loop print(getSourceFile(name) + "\\n"); end for;',
        "print(getErrorString());",
    )
    if result == "true":
        files = tuple(Path(file) for file in loaded.splitlines() if file != "--set")
        return Translation(name, folder, files)
    if found not in _EXPORTABLE:
        _exportable(omc, request, folder)
    raise InputError(f"Cannot build {model}:\n{_errors(messages)}")


def _ask(omc: Omc, request: Request, folder: Path, commands: str, *questions: str) -> list[str]:
    """Load the request's files, run `commands`, and return what each question prints."""
    separator = f"print({quoted(_SECTION)});\n"
    script = request.loading_script() + f"{separator}print(getErrorString());\n{separator}{commands}"
    printed = omc.run(script + "".join(f"{separator}{question}\n" for question in questions), folder)
    sections = printed.split(_SECTION)
    if len(sections) != len(questions) + 3:
        raise RunError(f"OpenModelica {omc.version} gave an unexpected answer:\n{printed}")
    if any(match[4] == "Error" for match in _MESSAGE.finditer(sections[1])):
        raise InputError(f"Cannot load {request.source}:\n{_errors(sections[1])}")
    return [section.strip() for section in sections[3:]]


def _exportable(omc: Omc, request: Request, folder: Path) -> str:
    """The class to export. Raises an error that lists the choices where the request does not settle it."""
    listing = (
        "for name in getClassNames(recursive = true, qualified = true) loop\n"
        "  if (isModel(name) or isBlock(name) or isClass(name)) and not isPartial(name) then\n"
        '    print(typeNameString(name) + "\\t" + String(isExperiment(name)) + "\\t" + getSourceFile(name) + "\\n");\n'
        "  end if;\n"
        "end for;"
    )
    rows = [line.split("\t", 2) for line in _ask(omc, request, folder, "", listing)[0].splitlines()]
    if any(name == request.model for name, _, _ in rows):
        return str(request.model)
    own = {name: flag == "true" for name, flag, file in rows if Path(file).is_relative_to(request.source)}
    if request.model is not None:
        within = {name: flag for name, flag in own.items() if name.startswith(f"{request.model}.")}
        if not within:
            endings = [name for name in own if name.endswith(f".{request.model}")]
            if len(endings) == 1:
                return endings[0]
            raise unknown_name("model", request.model, own, str(request.source))
        own = within
    outermost = [name for name in own if name.rpartition(".")[0] not in own]
    candidates = [name for name in outermost if own[name]] or outermost
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{request.source} holds no model or block to export.")
    listed = ", ".join(candidates[:12]) + (", ..." if len(candidates) > 12 else "")
    raise InputError(f"{request.source} holds several models. Choose one with --model: {listed}")


def _experiment(omc: Omc, request: Request, model: str, folder: Path) -> str:
    commands = f"(t0, t1, tolerance, count, interval) := getSimulationOptions({model});\n"
    names = {"StartTime": "t0", "StopTime": "t1", "Tolerance": "tolerance", "Interval": "interval"}
    questions = [f"print(String({variable}, significantDigits = 15));" for variable in names.values()]
    answers = _ask(omc, request, folder, commands, *questions)
    return ", ".join(f"{name} = {answer}" for name, answer in zip(names, answers, strict=True))


def _errors(messages: str) -> str:
    """OpenModelica's errors, each as FILE:LINE:COLUMN: text. Its notifications often hold an error's second half."""
    parts = _MESSAGE.split(messages)[1:]
    lines = []
    for file, line, column, level, text in zip(*(parts[i::5] for i in range(5)), strict=True):
        place = "--set: " if file == "--set" else f"{file}:{line}:{column}: " if file else ""
        if (level == "Error" or file) and not text.startswith(("Internal error", "Automatically loaded")):
            lines.append(f"{place}{'' if level == 'Error' else level.lower() + ': '}{text.strip()}")
    return "\n".join(dict.fromkeys(lines)) or messages or "OpenModelica gave no reason."
