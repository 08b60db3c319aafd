"""The vocabulary of compiled code: structs, pointers and calls by address.

Nothing here imports Numba. The primitives are declarations that `cosim.native.compiler` gives a meaning, and only when
the cache has no machine code yet. Compiled code allocates nothing and raises nothing: it returns a status.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=ctypes.Structure)

WORD = 8
"""Bytes in an int, a float or an address."""

# The FMI statuses, which all compiled code returns.
OK, WARNING, DISCARD, ERROR = 0, 1, 2, 3

helpers: list[Callable[..., Any]] = []
casts: dict[Callable[[int], Any], np.dtype] = {}


def compiled(function: F) -> F:
    """Mark a function that only other compiled code calls."""
    helpers.append(function)
    return function


def struct(layout: type[S]) -> type[S]:
    """Lay out a `ctypes.Structure` from its annotations; an `int` also holds an address or a flag."""
    kinds: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
    layout._fields_ = [(name, kinds[kind]) for name, kind in layout.__annotations__.items()]
    return layout


def _cast(element: Any) -> Callable[[int], Any]:
    def cast(address: int) -> Any:
        raise NotImplementedError("only compiled code can cast an address")

    casts[cast] = np.dtype(element)
    return cast


def view(layout: type[S]) -> Callable[[int], S]:
    """A function with which compiled code sees the struct at an address."""
    return _cast(layout)


# Each sees an address as the start of an array.
floats, complexes, float32s = _cast("f8"), _cast("c16"), _cast("f4")
ints, int32s, int16s, int8s = _cast("i8"), _cast("i4"), _cast("i2"), _cast("i1")
uint32s, uint16s, uint8s = _cast("u4"), _cast("u2"), _cast("u1")


def call(function: int, *arguments: int | float) -> int:
    """Call the C function at an address. Every C ABI ignores surplus arguments, so one call fits FMI 1, 2 and 3."""
    raise NotImplementedError("only compiled code can call by address")


def fetch_add(address: int, amount: int) -> int:
    """Add to an int atomically, after all earlier writes, and return its old value."""
    raise NotImplementedError("only compiled code has atomic access")


def publish(address: int, value: int) -> None:
    """Store an int so that whoever sees it also sees all earlier writes."""
    raise NotImplementedError("only compiled code has atomic access")


class Memory:
    """Keeps alive whatever compiled code knows only by its address."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def keep(self, thing: Any) -> int:
        """The address of an array, a struct or a C function."""
        self._kept.append(thing)
        if isinstance(thing, np.ndarray):
            return int(thing.ctypes.data)
        if isinstance(thing, ctypes.Structure | ctypes.Array):
            return ctypes.addressof(thing)
        return function_address(thing)

    def zeros(self, words: int) -> int:
        return self.keep(np.zeros(max(words, 1)))


def function_address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
