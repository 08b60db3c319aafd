"""Unpacked and loaded copies of FMUs.

Many FMUs keep global state without saying so. Each instance therefore has a freshly loaded copy to itself, unless the
binary has no variables at all, when sharing is safe and much kinder to the processor's caches. A copy stays on disk,
since some FMUs read their resources late.
"""

import contextlib
import ctypes
import shutil
import tempfile
import threading
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from llvmlite.binding import ObjectFileRef

from cosim.errors import InputError
from cosim.files import Scratch
from cosim.fmu.binaries import library_path, unpack
from cosim.fmu.description import Description, Interface
from cosim.native.language import WORD

_ELF_SYMBOL = np.dtype([("name", "<u4"), ("info", "<u2"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")])
_STARTUP_BYTES = 1
"""The C compiler's own start-up code has a flag, which is no state of the model."""
_BESIDE_IT_AND_ON_PATH = 8
"""Where Windows looks for what a binary needs. Python's default leaves out the PATH, on which FMUs' tools are."""


class Library:
    def __init__(self, description: Description, interface: Interface) -> None:
        """Unpack a copy. No code of the FMU runs before `functions` is used."""
        self.folder = Path(tempfile.mkdtemp(dir=scratch()))
        unpack(description, self.folder)
        self._path = library_path(description, interface.identifier, self.folder)
        self._description = description
        self._functions: ctypes.CDLL | None = None
        self._loads = 0
        self.in_use = False
        self.corrupted = False
        """After a fatal status FMI allows no call for any instance of the binary, not even to free it."""
        self.parked: dict[bool, int] = {}
        """An instance that was reset instead of freed, by whether it is for Model Exchange."""

    @property
    def functions(self) -> ctypes.CDLL:
        if self._functions is None:
            try:
                self._functions = ctypes.CDLL(str(self._path), winmode=_BESIDE_IT_AND_ON_PATH)
            except OSError as error:
                cause = str(error).removeprefix(f"{self._path}: ")
                raise InputError(
                    f"The binary in {self._description.path} cannot be loaded: {cause}. "
                    "Install what it needs, or export the FMU again for this machine."
                ) from None
        return self._functions

    def forget_last_run(self) -> None:
        """Have the binary loaded afresh, if its variables might carry anything over."""
        # These two keep all state in the instance, and do not survive being unloaded often.
        tidy = self._description.from_openmodelica or "PythonFMU" in self._description.tool
        if self._functions is None or tidy or self.has_no_variables:
            return
        from fmpy import freeLibrary

        freeLibrary(self._functions._handle)
        self._functions, self._loads = None, self._loads + 1
        # A new file, since the system may hold on to the old one and would hand it back.
        used, self._path = self._path, self._path.with_stem(f"load-{self._loads}")
        shutil.copy(used, self._path)
        with contextlib.suppress(OSError):
            used.unlink()

    @cached_property
    def has_no_variables(self) -> bool:
        content = self._path.read_bytes()
        if not content.startswith(b"\x7fELF"):
            return False
        writable, symbols, has_code = {}, None, False
        with ObjectFileRef.from_data(content) as binary:
            for index, section in enumerate(binary.sections()):
                has_code |= section.is_text()
                if section.name() in (b".data", b".bss", b".tdata", b".tbss"):
                    writable[index] = section.size()
                elif section.name() == b".symtab":
                    symbols = np.frombuffer(section.data(), _ELF_SYMBOL)
        size = sum(writable.values())
        if symbols is not None and size <= 2 * WORD:
            size = int(symbols["size"][np.isin(symbols["section"], list(writable))].sum())  # without the padding
        return has_code and size <= _STARTUP_BYTES


_copies: defaultdict[tuple[Description, Interface], list[Library]] = defaultdict(list)
_lock = threading.Lock()


@cache
def _scratch() -> Scratch:
    return Scratch()


def scratch() -> Path:
    """A folder for loaded binaries, which lasts as long as this process."""
    return _scratch().path


def borrow(description: Description, interface: Interface) -> Library:
    """A copy for one instance, which gives it back by clearing `in_use`."""
    with _lock:
        copies = _copies[description, interface]
        copies[:] = [copy for copy in copies if not copy.corrupted]
        library = next((copy for copy in copies if not copy.in_use or copies[0].has_no_variables), None)
        if library is None:
            copies.append(library := Library(description, interface))
        elif not library.in_use:
            library.forget_last_run()
        library.in_use = True
        return library
