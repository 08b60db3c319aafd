"""Compiles an FMU's generated C.

OpenModelica compiles its whole runtime, about a hundred files, into every FMU. Here the runtime is compiled once,
with every solver in it, and each model adds only its own equations.
"""

import hashlib
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from cosim.files import Scratch, cached
from cosim.fmu.toolchain import PLATFORMS, run_zig
from cosim.process import usable_cores
from cosim.progress import Progress
from pysurr.modelica.external import ExternalCode
from pysurr.modelica.omc import Omc, installable
from pysurr.modelica.repairs import REPAIRS
from pysurr.modelica.translate import Translation

_TARGET = ("-target", PLATFORMS["x86_64-linux"].target)
_DEFINED = (
    "NDEBUG OMC_MINIMAL_RUNTIME=1 OMC_FMI_RUNTIME=1 CMINPACK_NO_DLL WITH_SUNDIALS OM_HAVE_PTHREADS "
    "FMI2_OVERRIDE_FUNCTION_PREFIX"
)
_FLAGS = (
    *_TARGET,
    *("-w", "-g0", "-fPIC", "-ffunction-sections", "-fdata-sections", "-fno-math-errno"),
    *("-fno-sanitize=undefined", "-fno-stack-protector", "-I.", "-Ifmi", "-Isundials"),
    *(f"-D{name}" for name in _DEFINED.split()),
)
_LINK_FLAGS = (*_TARGET, "-shared", "-s", "-Wl,--gc-sections,-z,defs,--version-script=exports")
_RUNTIME_FOLDERS = ("external_solvers", "gc", "math-support", "meta", "simulation", "util")
_INTERFACE = "fmi-export/fmu2_model_interface.c"
# These parts of a model run once, at the start, and are often the largest: optimising them is wasted time.
_RUN_ONCE = re.compile(r"_(init_fmu|06inz|08bnd)(_part\d+)?\.c$")
_UNIT_BYTES = 1_000_000


def library_folder(omc: Omc) -> Path | None:
    """Where `omc` keeps its static libraries; None where its layout is unknown, so that it must compile for itself."""
    archives = [*omc.home.glob("lib/omc/libsundials_cvode.a"), *omc.home.glob("lib/*/omc/libsundials_cvode.a")]
    is_known = installable() and omc.version.startswith("1.26.") and (omc.home / "share/omc/sources/c").is_dir()
    return archives[0].parent if archives and is_known else None


def recipe(omc: Omc) -> str:
    """A digest of all that shapes a binary, apart from the model."""
    parts = omc, version("ziglang"), _FLAGS, _LINK_FLAGS, _RUN_ONCE, REPAIRS
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def add_binary(omc: Omc, translation: Translation, external: ExternalCode, progress: Progress) -> None:
    """Compile the translation's sources into its `binaries` folder."""
    scratch = translation.folder / "compiling"
    shutil.copytree(translation.tree / "sources", scratch)
    _enable_all_solvers(scratch)
    runtime = _runtime(omc, scratch, progress)
    progress(f"Compiling {translation.name}", None)
    for header in scratch.glob(f"{translation.name}_*.h"):
        header.write_bytes(b"#pragma once\n" + header.read_bytes())
    own = sorted(path.name for path in scratch.glob("*.c"))
    # A user's C comes in through the functions file, and keeps its names to itself in a unit of its own.
    apart = [name for name in own if name.endswith("_functions.c") and external.include_folders]
    once = [name for name in own if _RUN_ONCE.search(name)]
    stepping = [name for name in own if name not in once + apart]
    jobs = [(unit, "-O0") for unit in _units(scratch, once)]
    jobs += [(unit, "-O2") for unit in (*_units(scratch, [*stepping, _INTERFACE]), *apart)]
    objects = _compile(scratch, jobs, [f"-I{folder}" for folder in external.include_folders])

    binaries = translation.tree / "binaries" / "linux64"
    binaries.mkdir(parents=True)
    shared = [Path(shutil.copy(library, binaries)) for library in external.libraries if library.suffix == ".so"]
    cvode = [f"{library_folder(omc)}/libsundials_{part}.a" for part in ("cvode", "nvecserial")]
    static = [library for library in external.libraries if library.suffix == ".a"]
    (scratch / "exports").write_text("{ global: fmi2*; Modelica*; local: *; };")
    beside = ["-Wl,-rpath,$ORIGIN", f"-L{binaries}", *(f"-l{path.stem[3:]}" for path in shared)] if shared else []
    output = binaries / f"{translation.name}.so"
    run_zig(scratch, "cc", *_LINK_FLAGS, *beside, *objects, *static, runtime, *cvode, "-lm", "-o", output)


def _enable_all_solvers(sources: Path) -> None:
    """Drop the counts by which the runtime's headers leave out the solvers that this one model does not need."""
    settings = sources / "omc_simulation_settings.h"
    settings.write_text(re.sub(r"#define OMC_(NUM_|NDELAY|NVAR_).*\n", "", settings.read_text()))


def _runtime(omc: Omc, sources: Path, progress: Progress) -> Path:
    """The runtime as a static library, compiled on first use."""

    def make(archive: Path) -> None:
        with Scratch() as folder:
            shutil.copytree(omc.home / "share/omc/sources/c", folder, dirs_exist_ok=True)
            shutil.copytree(sources, folder, dirs_exist_ok=True)
            paths = [path for name in _RUNTIME_FOLDERS for path in sorted((folder / name).rglob("*.c"))]
            names = [*(str(path.relative_to(folder)) for path in paths), "fmi-export/fmu_read_flags.c"]
            run_zig(folder, "ar", "rcs", archive, *_compile(folder, [(name, "-O2") for name in names], []))

    return cached("modelica", f"runtime-{recipe(omc)}.a", make, "Compiling OpenModelica's runtime (once)", progress)


def _units(folder: Path, names: Sequence[str]) -> list[str]:
    """Join small files into a few, since reading the runtime's headers takes longer than compiling most of them."""
    groups: list[list[str]] = []
    for name in names:
        if not groups or sum((folder / other).stat().st_size for other in (*groups[-1], name)) > _UNIT_BYTES:
            groups.append([])
        groups[-1].append(name)
    units = [f"unit-{Path(group[0]).name}" for group in groups]
    for unit, group in zip(units, groups, strict=True):
        (folder / unit).write_text("".join(f'#include "{name}"\n' for name in group))
    return units


def _compile(folder: Path, jobs: Sequence[tuple[str, str]], flags: Sequence[str]) -> list[str]:
    def one(job: tuple[str, str]) -> str:
        name, optimisation = job
        run_zig(folder, "cc", *_FLAGS, *flags, optimisation, "-c", name, "-o", f"{name}.o")
        return f"{name}.o"

    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(one, jobs))
