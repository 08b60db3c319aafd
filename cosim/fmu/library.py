"""Unpacked and loaded copies of FMUs.

Each live instance has a copy to itself, since many FMUs keep global state. A copy stays loaded and on disk for the next
instance: unloading is where FMUs crash, and some read their resources late.
"""

import atexit
import contextlib
import ctypes
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cosim.errors import InputError
from cosim.fmu.archive import library_path, unpack
from cosim.fmu.description import Description, Interface


@dataclass
class Library:
    key: tuple[Description, Interface]
    folder: Path
    functions: ctypes.CDLL
    parked: int = 0
    """An instance that was reset instead of freed."""


_idle: defaultdict[tuple[Description, Interface], list[Library]] = defaultdict(list)


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="pysurr-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def unpacked(description: Description, interface: Interface) -> Library | Path:
    """An idle copy, or else a fresh folder to `load`. No code of the FMU runs yet."""
    with contextlib.suppress(IndexError):
        return _idle[description, interface].pop()
    folder = Path(tempfile.mkdtemp(dir=_scratch()))
    unpack(description, folder)
    return folder


def load(description: Description, interface: Interface, folder: Path) -> Library:
    path = library_path(description, interface.identifier, folder)
    try:
        return Library((description, interface), folder, ctypes.CDLL(str(path)))
    except OSError as error:
        cause = str(error).removeprefix(f"{path}: ")
        raise InputError(
            f"The binary in {description.path} cannot be loaded: {cause}. "
            "Install what it needs, or export the FMU again for this machine."
        ) from None


def release(library: Library) -> None:
    if not library.key[1].single_instance:
        _idle[library.key].append(library)
