"""Has OpenModelica turn a model into the C sources and description of an FMU."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from lxml import etree

from cosim.errors import InputError, RunError, unknown_name
from pysurr.modelica.omc import Omc, quoted
from pysurr.modelica.request import Request

# Without this flag, co-simulation takes one Euler step per communication step.
_OPTIONS = "--fmiFlags=s:cvode"
_MISSING_CLASS = re.compile(r"\w\.\w+ not found in scope|Failed to load package|Import .* not found")
_MESSAGE = re.compile(r"^(?:\[(.*):(\d+):(\d+)-\d+:\d+:\w+\] )?(Error|Warning|Notification): ", re.MULTILINE)
_SECTION = "\n=== pysurr ===\n"


@dataclass(frozen=True)
class Translation:
    model: str
    name: str
    """The FMU's model identifier."""
    folder: Path
    """Where OpenModelica worked."""
    loaded: tuple[Path, ...]
    """The file of each top-level class that was read."""
    warnings: tuple[str, ...] = ()

    @property
    def tree(self) -> Path:
        """The unpacked FMU, with no binary yet."""
        return next(self.folder.glob("*.fmutmp"))


def translate(omc: Omc, request: Request, folder: Path, *, compiled: bool = False) -> Translation:
    """With `compiled`, OpenModelica goes on to build NAME.fmu in `folder` with its own tools."""
    # Listing a library's classes is slow, so a class that the request names is first simply tried.
    model = request.model if request.model and not request.values else _exportable(omc, request, folder)
    name = request.name or re.sub(r"\W", "_", model.rsplit(".", 1)[-1], flags=re.ASCII)
    exported, wrapper = model, ""
    if request.values:
        exported = f"{name}_with_values"
        wrapper = f'loadString({quoted(_with_values(omc, request, model, exported, folder))}, "--set");\n'
    call = f'ModelFMU({exported}, version = "2.0", fmuType = "me_cs", fileNamePrefix = "{name}")'
    export = f'build{call} <> ""' if compiled else f"translate{call}"
    # After a failed export, any other command loses the messages, and most fail too.
    commands = f'setCommandLineOptions("{_OPTIONS}");\n{wrapper}'
    commands += f"exportWorked := {export};\nexportMessages := getErrorString();\n"
    listing = 'if exportWorked then for top in getClassNames() loop print(getSourceFile(top) + "\\n"); end for; end if;'
    messages, loaded = _ask(omc, request, folder, commands, "print(exportMessages);", listing)
    if loaded:
        files = tuple(Path(file) for file in loaded.splitlines() if file != "--set")
        translation = Translation(model, name, folder, files, _warnings(messages))
        if not compiled:
            _check_parameters(translation, [key for key, _ in request.values])
        return translation

    if model == request.model and not request.values and (meant := _exportable(omc, request, folder)) != model:
        return translate(omc, replace(request, model=meant), folder, compiled=compiled)
    if request.values and "Modified element" in messages:
        unchanged = translate(omc, replace(request, model=model, values=()), folder)
        _check_parameters(unchanged, [key for key, _ in request.values], must_exist=True)
    hint = "\nIf a class comes from a library, give that with --library." if _MISSING_CLASS.search(messages) else ""
    raise InputError(f"Cannot build {model}:\n{_errors(messages)}{hint}")


def _check_parameters(translation: Translation, names: list[str], *, must_exist: bool = False) -> None:
    """Modelica lets a value bind an input or a variable too, which would quietly make another model."""
    variables = etree.parse(translation.tree / "modelDescription.xml").iterfind("ModelVariables/ScalarVariable")
    causality = {re.sub(r"\[.*?\]", "", each.attrib["name"]): each.get("causality", "local") for each in variables}
    for name in names:
        if causality.get(name) in ("input", "output", "local"):
            raise InputError(f"'{name}' is not a parameter of {translation.model}, so it cannot be set when building.")
        if must_exist and name not in causality:
            parameters = [key for key, kind in causality.items() if kind.lower().endswith("parameter")]
            raise unknown_name("parameter", name, parameters, translation.model)


def _ask(
    omc: Omc, request: Request, folder: Path, commands: str, *questions: str, source_only: bool = False
) -> list[str]:
    """Load the request's files, run `commands`, and return what each question prints."""
    separator = f"print({quoted(_SECTION)});\n"
    script = (
        request.loading_script(source_only=source_only) + f"{separator}print(getErrorString());\n{separator}{commands}"
    )
    printed = omc.run(script + "".join(f"{separator}{question}\n" for question in questions), folder)
    sections = printed.split(_SECTION)
    if len(sections) != len(questions) + 3:
        raise RunError(f"OpenModelica {omc.version} gave an unexpected answer:\n{printed}")
    if any(match[4] == "Error" for match in _MESSAGE.finditer(sections[1])):
        raise InputError(f"Cannot load {request.source}:\n{_errors(sections[1])}")
    return [section.strip() for section in sections[3:]]


def _exportable(omc: Omc, request: Request, folder: Path) -> str:
    """The class to export. Raises an error that lists the choices where the request does not settle it."""
    classes = "getClassNames(recursive = true, qualified = true)"
    if model := request.model:
        kind = f"print(getClassRestriction({model}));"
        names = f'for name in {classes} loop print(typeNameString(name) + "\\n"); end for;'
        found, listed = _ask(
            omc, request, folder, "", kind, f"if not existClass({model}) then {names} end if;", source_only=True
        )
        if not found:
            endings = [name for name in listed.splitlines() if name.endswith(f".{model}")]
            if len(endings) != 1:
                raise unknown_name("model", model, endings or listed.splitlines(), str(request.source))
            return endings[0]
        if found != "package":
            return model
        classes = classes.replace("(", f"({model}, ")
    listing = (
        f"for name in {classes} loop\n"
        "  if (isModel(name) or isBlock(name) or isClass(name)) and not isPartial(name) then\n"
        '    print(typeNameString(name) + "\\t" + String(isExperiment(name)) + "\\n");\n'
        "  end if;\n"
        "end for;"
    )
    (answer,) = _ask(omc, request, folder, "", listing, source_only=True)
    own = {line.split("\t")[0]: line.endswith("true") for line in answer.splitlines()}
    outermost = [name for name in own if name.rpartition(".")[0] not in own]
    candidates = [name for name in outermost if own[name]] or outermost
    candidates.sort()
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{request.source} holds no model or block to export.")
    listed = ", ".join(candidates[:12]) + (", ..." if len(candidates) > 12 else "")
    raise InputError(f"{request.source} holds several models. Choose one with --model: {listed}")


def _with_values(omc: Omc, request: Request, model: str, name: str, folder: Path) -> str:
    """A model that extends `model`, and repeats its experiment and summary, which are not inherited."""
    commands = f"(itsStartTime, itsStopTime, itsTolerance, itsCount, itsInterval) := getSimulationOptions({model});\n"
    settings = "StartTime", "StopTime", "Tolerance", "Interval"
    questions = [f"print(String(its{setting}, significantDigits = 15));" for setting in settings]
    summary, *answers = _ask(
        omc, request, folder, commands, f"print(getClassComment({model}));", *questions, source_only=True
    )
    experiment = ", ".join(f"{setting} = {answer}" for setting, answer in zip(settings, answers, strict=True))
    changes = ", ".join(f"{key} = {value}" for key, value in request.values)
    return (
        f"model {name} {quoted(summary)} extends {model}({changes}); annotation(experiment({experiment})); end {name};"
    )


def _errors(messages: str) -> str:
    """Notifications and warnings that have a place often hold an error's second half."""
    lines = [
        f"{place}{'' if level == 'Error' else level.lower() + ': '}{text}"
        for place, level, text in _parsed(messages)
        if (level == "Error" or place) and not text.startswith(("Internal error", "Automatically loaded"))
    ]
    return "\n".join(lines) or messages or "OpenModelica gave no reason."


def _warnings(messages: str) -> tuple[str, ...]:
    """The advice on which of omc's flags to set is dropped, since it does not apply here."""
    found = (f"{place}warning: {text}" for place, level, text in _parsed(messages) if level != "Notification")
    return tuple(warning.partition(" For more information set -d")[0] for warning in found)


def _parsed(messages: str) -> list[tuple[str, str, str]]:
    """Each distinct message's `FILE:LINE:COLUMN: ` if it has one, its level and its text."""
    parts = _MESSAGE.split(messages)[1:]
    found = (
        ("--set: " if file == "--set" else f"{file}:{line}:{column}: " if file else "", level, text.strip())
        for file, line, column, level, text in zip(*(parts[i::5] for i in range(5)), strict=True)
    )
    return list(dict.fromkeys(found))
