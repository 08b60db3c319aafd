"""Compiled functions with a C address, and the cache of their machine code.

Importing Numba and loading its own cache takes several times as long as a small run, so the machine code is stored as
plain object files, which llvmlite alone can load.
"""

import ctypes
import hashlib
import re
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from cosim.files import cached

_llvm_lock = threading.Lock()


class Entry:
    """Decorates a function of ints and floats that returns a status. It is compiled or loaded on first use."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.function = function
        self.parameters = [kind for name, kind in function.__annotations__.items() if name != "return"]

    @cached_property
    def address(self) -> int:
        with _llvm_lock:
            symbol = f"{self.function.__name__}_{_fingerprint(self.function.__module__)}"
            if not _linker().get_function_address(symbol):
                activity = "Compiling the simulation engine for this processor (once)"
                path = cached("machine-code", f"{symbol}.o", partial(self._compile, symbol), activity)
                _linker().add_object_file(llvm.ObjectFileRef.from_data(path.read_bytes()))
                _linker().finalize_object()
            return int(_linker().get_function_address(symbol))

    def _compile(self, symbol: str, file: Path) -> None:
        from cosim.native.compiler import object_code

        file.write_bytes(object_code(self.function, self.parameters, symbol, _target()))

    def load(self) -> int:
        """Pay for compiling now, not in the middle of something that is timed."""
        return self.address

    @cached_property
    def _from_python(self) -> Any:
        kinds = [ctypes.c_double if kind is float else ctypes.c_int64 for kind in self.parameters]
        return ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(self.address)

    def __call__(self, *arguments: int | float) -> int:
        return int(self._from_python(*arguments))


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target() -> Any:
    cpu, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=cpu, features=features, opt=3, codemodel="jitdefault", jit=True)


@cache
def _linker() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())


@cache
def _source(module: str) -> str:
    spec = find_spec(module)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).read_text(encoding="utf-8")


@cache
def _fingerprint(module: str) -> str:
    """Changes with the processor, LLVM, the module, and each module with compiled parts that it imports."""
    modules = [module, "cosim.native.compiler"]
    for name in modules:
        imported = re.findall(r"^from ((?:cosim|pysurr)[\w.]*) import", _source(name), re.MULTILINE)
        modules += [new for new in imported if new not in modules and "cosim.native" in _source(new)]
    parts = [llvmlite.__version__, llvm.get_process_triple(), *_processor(), *map(_source, modules)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]
