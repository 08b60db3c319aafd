"""The callbacks that an FMU is given. Its log messages join whatever it prints, marked with the instance's name."""

import ctypes
import shutil
import sys
from typing import Any

from fmpy import calloc, fmi1, fmi2, fmi3, free
from fmpy.logging import logging as fmpy_proxy

from cosim.fmu.library import scratch


def _print(name: bytes | None, message: bytes | None) -> None:
    line = b"[%s] %s" % (name or b"", (message or b"").strip())
    print(line.decode(errors="replace"), file=sys.stderr, flush=True)


# FMPy's proxy fills in the printf arguments. It holds one function for the whole process, so this uses a copy.
_proxy = ctypes.CDLL(shutil.copy(fmpy_proxy._name, scratch()))
_logger = fmi2.fmi2CallbackLoggerTYPE(lambda _, name, status, category, message: _print(name, message))
_allocate, _free = fmi2.fmi2CallbackAllocateMemoryTYPE(calloc), fmi2.fmi2CallbackFreeMemoryTYPE(free)
FMI1_CALLBACKS = fmi1.fmi1CallbackFunctions(_logger, _allocate, _free)
FMI2_CALLBACKS = fmi2.fmi2CallbackFunctions(_logger, _allocate, _free)
_proxy.addLoggerProxy(ctypes.byref(FMI1_CALLBACKS))
_proxy.addLoggerProxy(ctypes.byref(FMI2_CALLBACKS))


def fmi3_logger(name: bytes) -> Any:
    return fmi3.fmi3LogMessageCallback(lambda _, status, category, message: _print(name, message))
