"""FMUs with one deliberate fault each, made by editing the sources of a sound one."""

import shutil
import zipfile
from dataclasses import replace

from cosim.fmu.binaries import library_path
from cosim.fmu.describe import describe
from cosim.fmu.toolchain import compile_library
from tests.exporters.support import exported
from tests.surrogates.cases.linear import lag

SOUND = replace(lag(), arrays=lag().arrays | {"D": 0.5})

SHELL, XML, X = "sources/instance.h", "modelDescription.xml", "values[FIRST_STATE]"
ADVANCE = "ADVANCE(&instance->stepper, h);"


def in_step(before, after=""):
    return [(SHELL, ADVANCE, before + ADVANCE + after)]


FAULTS = {
    "lists no outputs": ("model-description", [(XML, "Outputs>", "Results>")]),
    "crashes": ("run", in_step("if (time > 1) *(volatile int *)0 = 1;")),
    "hangs": ("run", in_step("for (volatile int ever = 1; ever;) {}")),
    "exits": ("run", in_step("exit(0);")),
    "gives NaN": ("run", [(SHELL, "values[i] = (Value)VALUES", "values[i] = (Value)NAN * VALUES")]),
    "needs Python": ("c-host", in_step("extern int Py_IsInitialized(void); Py_IsInitialized();")),
    "depends on its address": ("repeatability", in_step(f"{X} += 1e-5 * ((size_t)instance / 16 % 1013);")),
    "shares its state": ("two-instances", in_step(f"static double x; if (time > 0) {X} = x;", f"x = {X};")),
    "frees what another instance still needs": (
        "two-instances",
        [
            (SHELL, "typedef struct {\n    Stepper", "static int is_freed;\ntypedef struct {\n    Stepper"),
            (SHELL, "    instance->host = *host;", "    is_freed = 0; instance->host = *host;"),
            (SHELL, "    REQUIRE(instance, INITIALIZING, function);", "    if (is_freed) return REFUSED;"),
            ("sources/fmi2.c", "{ free(c); }", "{ free(c); is_freed = 1; }"),
        ],
    ),
    "shares a work array": (
        "threads",
        in_step(f"static volatile double work; work = {X}; extern int usleep(unsigned); usleep(1); {X} = work;"),
    ),
    "keeps its state on reset": (
        "reset",
        [
            (SHELL, "REFUSED;\n    rewind_stepping(&instance->stepper);", "REFUSED;"),
            *in_step("", f"values[FIRST_START] = {X};"),
        ],
    ),
    "restores only the time": (
        "rollback",
        [(SHELL, "instance->stepper.state = saved->state;", "VALUES(instance)[TIME] = saved->state.values[TIME];")],
    ),
    "takes one own step per call": ("step-size", in_step("h = STEP;")),
    "advances when read": (
        "extra-calls",
        [(SHELL, "if (reference - FIRST_OUTPUT <", f"double h = STEP; {ADVANCE} if (reference - FIRST_OUTPUT <")],
    ),
    "hides feed-through": ("feed-through", [(XML, 'index="2" dependencies="1 4"', 'index="2" dependencies="4"')]),
    "leaks": ("memory", in_step("char *volatile lost = malloc(64); *lost = 1;")),
    "fails on a hint that FMPy does not give": (
        "pyfmi",
        [("sources/fmi2.c", '"fmi2DoStep", time, h)', '"fmi2DoStep", time, h) + (no_rollback ? 3 : 0)')],
    ),
}


def edited(folder, edits):
    """A stranger's FMU: the sound one with each `(file, old, new)` edit, and without pysurr's definition."""
    sound = exported(SOUND)
    source = shutil.copytree(sound.parent, folder / "source", ignore=shutil.ignore_patterns("*.fmu", "resources"))
    for name, old, new in [*edits, (XML, 'Tool="pysurr"', 'Tool="other"')]:
        file = source / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
    description = describe(sound)
    library = library_path(description, description.co_simulation.identifier, source)
    compile_library([source / "sources/fmi2.c"], library, flags=["-O0", "-fno-sanitize=all"], lean=True)
    with zipfile.ZipFile(folder / "edited.fmu", "w") as archive:
        for path in source.rglob("*.*"):
            archive.write(path, path.relative_to(source))
    return folder / "edited.fmu"
