"""Compiles an FMU that has sources but no binary for this machine, once for each content."""

import os
import posixpath
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from lxml.etree import _Element as Element

from cosim.errors import InputError, RunError
from cosim.files import Scratch, cached
from cosim.fmu.archive import Archive, inner_path
from cosim.fmu.description import Description
from cosim.fmu.toolchain import compile_library, fmi_headers, host_platform
from cosim.reading import content_key

# Exporters' C is older than today's compilers, which have turned its habits into errors.
_LENIENT = ("-w", "-Wno-implicit-function-declaration", "-Wno-incompatible-pointer-types", "-Wno-int-conversion")
_HEADERS = (".h", ".hh", ".hpp")
_OPENMODELICA = ("OMC_MINIMAL_RUNTIME=1", "OMC_FMI_RUNTIME=1", "CMINPACK_NO_DLL", "OM_HAVE_PTHREADS", "NDEBUG")
# These call SUNDIALS, which the FMU's sources do not include. Model Exchange needs neither.
_OPENMODELICA_CVODE = ("cvode_solver.c", "sundials_error.c")


@dataclass
class _Recipe:
    """Paths are relative to the FMU's `sources` folder."""

    files: list[str]
    include: list[str] = field(default_factory=list)
    defined: list[str] = field(default_factory=list)


def compiled(description: Description, identifier: str) -> Path:
    """The library of one of the FMU's interfaces, in the cache."""

    def make(library: Path) -> None:
        with Archive(description.path) as archive, Scratch() as scratch:
            recipe = _recipe(archive, description, identifier)
            archive.extract(archive.under("sources"), scratch)
            _compile(description, recipe, scratch / "sources", library)

    name = f"{content_key(description.path)}-{identifier}-{host_platform().name}"
    return cached("compiled", name, make, f"Compiling the sources of {description.path.name} (once)")


def _recipe(archive: Archive, description: Description, identifier: str) -> _Recipe:
    def names(element: Element, path: str) -> list[str]:
        return [inner_path(each.get("name", ""), archive.path) for each in element.iterfind(path)]

    recipe = _Recipe([])
    if "sources/buildDescription.xml" in archive.entries:
        configurations = archive.xml("sources/buildDescription.xml").xpath(
            "BuildConfiguration[@modelIdentifier = $name][not(@platform) or @platform = $host]",
            name=identifier,
            host=host_platform().name,
        )
        if configurations:
            chosen = max(configurations, key=lambda each: "platform" in each.attrib)
            definitions = chosen.xpath("SourceFileSet/PreprocessorDefinition[not(@optional='true' or @optional='1')]")
            recipe = _Recipe(
                names(chosen, "SourceFileSet/SourceFile"),
                names(chosen, "SourceFileSet/IncludeDirectory"),
                [f"{each.get('name')}={each.get('value', '1')}" for each in definitions],
            )
    if not recipe.files:
        for interface in archive.xml("modelDescription.xml").xpath("*[@modelIdentifier = $name]", name=identifier):
            recipe.files += names(interface, "SourceFiles/File")
    # Some exporters list their headers among the sources.
    headers = [name for name in recipe.files if name.lower().endswith(_HEADERS)]
    recipe.include += dict.fromkeys(map(posixpath.dirname, headers))
    recipe.files = [name for name in recipe.files if name not in headers]
    if not recipe.files:
        raise InputError(
            f"{description.path} has no binary for this machine, and does not say which of its sources to compile. "
            f"Export it for {host_platform().folder(description.fmi)}."
        )
    if description.from_openmodelica:
        recipe.files = [name for name in recipe.files if not name.endswith(_OPENMODELICA_CVODE)]
        recipe.include.append("include")
        recipe.defined += _OPENMODELICA
    return recipe


def _compile(description: Description, recipe: _Recipe, folder: Path, output: Path) -> None:
    # The importer supplies the standard's headers. Older copies cannot drop the prefix from the functions' names.
    for header in fmi_headers().glob("fmi[23]Functions.h"):
        for own in folder.rglob(header.name):
            shutil.copyfile(header, own)
    defined = [f"FMI{description.fmi}_OVERRIDE_FUNCTION_PREFIX", *recipe.defined]
    flags = [*_LENIENT, "-fcommon", "-fno-strict-aliasing", *(f"-D{definition}" for definition in defined)]
    if any(not name.endswith(".c") for name in recipe.files):
        flags.append("-lc++")
    if host_platform().suffix == ".so":
        flags.append("-Wl,-z,defs")  # a missing function is reported now, by name
    try:
        files = [folder / name for name in dict.fromkeys(recipe.files)]
        compile_library(files, output, include=[folder, *(folder / name for name in recipe.include)], flags=flags)
    except RunError as error:
        raise InputError(
            f"{description.path} has no binary for this machine, and its sources do not compile. "
            f"Export it for {host_platform().folder(description.fmi)}.\n{str(error).replace(f'{folder}{os.sep}', '')}"
        ) from None
