"""Finds an FMU's binaries for this machine, and unpacks them for running."""

import platform
import shutil
import sys
from pathlib import Path

from cosim.errors import InputError
from cosim.fmu.archive import Archive
from cosim.fmu.description import Description

_SYSTEM, _SHORT_SYSTEM, LIBRARY_SUFFIX = {
    "win32": ("windows", "win", ".dll"),
    "darwin": ("darwin", "darwin", ".dylib"),
}.get(sys.platform, ("linux", "linux", ".so"))
_MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine().lower())
HOST_PLATFORMS = (f"{_MACHINE}-{_SYSTEM}", f"{_SHORT_SYSTEM}64")
"""The names of this machine's folder under `binaries`, in FMI 3 and before it."""
_PROCESSORS = {b"\x3e\0": "x86_64", b"\xb7\0": "aarch64", b"\x07\0\0\x01": "x86_64", b"\x0c\0\0\x01": "aarch64"}
"""As ELF and Mach-O headers name them."""


def unpack(description: Description, folder: Path) -> None:
    """Put in `folder` what running the FMU needs, compiling its sources if it has no binary for this machine."""
    with Archive(description.path) as archive:
        binaries = archive.under(*(f"binaries/{name}" for name in HOST_PLATFORMS))
        libraries = [name for name in binaries if name.endswith(LIBRARY_SUFFIX)]
        foreign = [name for name in libraries if _is_for_another_processor(archive, name)]
        usable = [name for name in binaries if name not in foreign]
        archive.extract(["modelDescription.xml", *usable, *archive.under("resources")], folder)
    (folder / "resources").mkdir(exist_ok=True)
    if libraries != foreign:
        return
    host = HOST_PLATFORMS[description.fmi < 3]
    if not description.has_sources:
        offered = f"binaries for {', '.join(description.platforms)} only" if description.platforms else "no binaries"
        if foreign:
            offered, host = "a binary for another processor", HOST_PLATFORMS[0]
        raise InputError(
            f"{description.path} has {offered}, and no sources to compile. Export it for {host}, or with its sources."
        )
    from cosim.fmu.sources import compiled

    (folder / "binaries" / host).mkdir(parents=True, exist_ok=True)
    for identifier in {each.identifier for each in (description.co_simulation, description.model_exchange) if each}:
        shutil.copy(compiled(description, identifier), folder / "binaries" / host / f"{identifier}{LIBRARY_SUFFIX}")


def _is_for_another_processor(archive: Archive, library: str) -> bool:
    """Before FMI 3, x86 and ARM binaries have the same folder."""
    with archive.open(library) as stream:
        header = stream.read(20)
    processor = {b"\x7fELF": header[18:20], b"\xcf\xfa\xed\xfe": header[4:8]}.get(header[:4], b"")
    return _PROCESSORS.get(processor, _MACHINE) != _MACHINE


def library_path(description: Description, identifier: str, folder: Path) -> Path:
    """The shared library of one of the FMU's interfaces, in the folder that `unpack` filled."""
    for name in HOST_PLATFORMS:
        library = folder / "binaries" / name / f"{identifier}{LIBRARY_SUFFIX}"
        if library.is_file():
            return library
    libraries = [each for name in HOST_PLATFORMS for each in (folder / "binaries" / name).glob(f"*{LIBRARY_SUFFIX}")]
    if len(libraries) == 1:  # some exporters name it after the file instead
        return libraries[0]
    raise InputError(
        f"{description.path} has no {identifier}{LIBRARY_SUFFIX} for this machine, although its description "
        "names that library. Export it again."
    )
