"""The C headers and libraries that a model's external functions name."""

import re
from dataclasses import dataclass
from pathlib import Path

from cosim.errors import InputError
from pysurr.modelica.translate import Translation

_IN_EVERY_LINK = ("m", "c", "dl", "rt", "pthread")


@dataclass(frozen=True)
class ExternalCode:
    include_folders: tuple[str, ...] = ()
    libraries: tuple[Path, ...] = ()


def external_code(translation: Translation, library_folder: Path) -> ExternalCode | None:
    """Read from the CMake project that OpenModelica writes; None where the model is all Modelica."""
    sources = translation.tree / "sources"
    project = (sources / "CMakeLists.txt").read_text(encoding="utf-8")
    names = re.findall(r"NAMES (.+)\n\s*PATHS \$\{EXTERNAL_LIBDIRECTORIES\}", project)
    if not names and not (sources / f"{translation.name}_includes.h").read_bytes().strip():
        return None

    def paths_after(start: str) -> list[str]:
        listed = re.search(re.escape(start) + r'(?:\s|\w|"[^"]*")*', project)
        return re.findall(r'"(?:\$\{DOCKER_VOL_DIR\})?([^"]*)"', listed[0] if listed else "")

    folders = [library_folder, *map(Path, paths_after("set(EXTERNAL_LIBDIRECTORIES"))]
    libraries = [_find(name, folders) for name in names if name not in _IN_EVERY_LINK]
    return ExternalCode(tuple(paths_after("PRIVATE ${FMI_INTERFACE_HEADER_FILES_DIRECTORY}")), tuple(libraries))


def _find(name: str, folders: list[Path]) -> Path:
    for suffix in (".a", ".so"):
        for folder in folders:
            if (path := folder / f"lib{name}{suffix}").is_file():
                return path
    raise InputError(f"The model needs the C library '{name}'. Put lib{name}.a or lib{name}.so in Resources/Library.")
