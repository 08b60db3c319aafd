"""The callbacks that an FMU is given. Its log messages join whatever it prints, marked with the instance's name."""

import contextlib
import ctypes
import re
import shutil
import sys
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from cosim.fmu.binaries import HOST_PLATFORMS, LIBRARY_SUFFIX
from cosim.fmu.description import Description
from cosim.fmu.library import scratch
from cosim.fmu.toolchain import package_folder
from cosim.native.language import function_address

_FMI2_TYPES = {"r": ("Float64",), "i": ("Int32", "Enumeration"), "b": ("Boolean",), "s": ("String",)}
_descriptions: dict[bytes, Description] = {}
"""By instance name, which is all that FMI 2's logger is told."""


def _variable_name(description: Description | None, mark: re.Match[str]) -> str:
    """FMUs write a variable as #r12# or, in FMI 3, as #12#, and a # of their own as ##."""
    letter, reference = mark.groups()
    if reference is None:
        return "#"
    for variable in description.variables.values() if description else ():
        if variable.reference == int(reference) and (not letter or variable.type in _FMI2_TYPES[letter]):
            return variable.name
    return mark[0]


def _print(name: bytes | None, message: bytes | None) -> None:
    text, description = (message or b"").strip().decode(errors="replace"), _descriptions.get(name or b"")
    text = re.sub(r"#(?:([ribs]?)(\d{1,10}))?#", lambda mark: _variable_name(description, mark), text)
    print(f"[{(name or b'').decode(errors='replace')}] {text}", file=sys.stderr, flush=True)


_logger = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_int, c_char_p, c_char_p)(
    lambda _, name, status, category, message: _print(name, message)
)


class _Callbacks(ctypes.Structure):
    _fields_ = [(name, c_void_p) for name in ("logger", "allocate", "free", "step_finished")]


class _Fmi2Callbacks(_Callbacks):
    _fields_ = [("environment", c_void_p)]


def _new_callbacks() -> _Fmi2Callbacks:
    c_library = ctypes.CDLL("msvcrt" if sys.platform == "win32" else None)
    functions = _Fmi2Callbacks(*map(function_address, (_logger, c_library.calloc, c_library.free)))
    # FMPy's proxy fills in the printf arguments. It holds one function for the whole process, so this uses a copy.
    proxy = package_folder("fmpy") / "logging" / HOST_PLATFORMS[1] / f"logging{LIBRARY_SUFFIX}"
    with contextlib.suppress(OSError):  # it has none for ARM Linux, where messages keep their placeholders
        ctypes.CDLL(str(shutil.copy(proxy, scratch()))).addLoggerProxy(ctypes.byref(functions))
    return functions


_CALLBACKS = _new_callbacks()


def callbacks(name: bytes, description: Description) -> Any:
    """The argument through which an instance logs, in its FMI version's form. It must outlive the instance."""
    _descriptions[name] = description
    if description.fmi == 3:
        logger = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p, c_char_p)
        return logger(lambda _, status, category, message: _print(name, message))
    return ctypes.byref(_CALLBACKS) if description.fmi == 2 else _Callbacks.from_buffer(_CALLBACKS)
