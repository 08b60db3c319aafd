"""Unpacked and loaded copies of FMUs.

Many FMUs keep global state without saying so. Each live instance therefore has a copy to itself, unless the binary has
no variables at all, when sharing is safe and much kinder to the processor's caches. A copy stays loaded and on disk for
the next instance: unloading is where FMUs crash, and some read their resources late.
"""

import atexit
import ctypes
import shutil
import tempfile
import threading
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from llvmlite.binding import ObjectFileRef

from cosim.errors import InputError
from cosim.fmu.archive import library_path, unpack
from cosim.fmu.description import Description, Interface

_STARTUP_BYTES = 8
"""What the C compiler's own start-up code puts in each of .data and .bss."""


class Library:
    def __init__(self, description: Description, interface: Interface) -> None:
        """Unpack a copy. No code of the FMU runs before `functions` is used."""
        self.folder = Path(tempfile.mkdtemp(dir=_scratch()))
        unpack(description, self.folder)
        self._path = library_path(description, interface.identifier, self.folder)
        self._fmu = description.path
        self.in_use = False

    @cached_property
    def functions(self) -> ctypes.CDLL:
        try:
            return ctypes.CDLL(str(self._path))
        except OSError as error:
            cause = str(error).removeprefix(f"{self._path}: ")
            raise InputError(
                f"The binary in {self._fmu} cannot be loaded: {cause}. "
                "Install what it needs, or export the FMU again for this machine."
            ) from None

    @cached_property
    def has_no_variables(self) -> bool:
        content = self._path.read_bytes()
        if not content.startswith(b"\x7fELF"):
            return False
        with ObjectFileRef.from_data(content) as binary:
            sizes = {section.name(): section.size() for section in binary.sections()}
        writable = (sizes.get(name, 0) for name in (b".data", b".bss"))
        return b".text" in sizes and max(writable) <= _STARTUP_BYTES and not sizes.keys() & {b".tdata", b".tbss"}


_copies: defaultdict[tuple[Description, Interface], list[Library]] = defaultdict(list)
_lock = threading.Lock()


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="pysurr-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def borrow(description: Description, interface: Interface) -> Library:
    """A copy for one instance, which gives it back by clearing `in_use`."""
    with _lock:
        copies = _copies[description, interface]
        library = next((copy for copy in copies if not copy.in_use or copies[0].has_no_variables), None)
        if library is None:
            copies.append(library := Library(description, interface))
        library.in_use = True
        return library
