"""A surrogate's equations as functions of lists of floats, which is what a step mostly shuffles."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np


class Functions:
    """`start(knowns)`, `evolve(x, knowns)` and `outputs(x, knowns)`."""

    def __init__(self, definition: dict[str, Any], has_scalar_code: bool) -> None:
        arrays = {name: np.reshape(each["values"], each["shape"]) for name, each in definition["arrays"].items()}
        self._m = SimpleNamespace(**{**definition["settings"], **arrays, "step": definition["step"]})
        self._inputs = len(definition["inputs"])
        equations = import_module(f"{__package__}.equations")
        scalar = import_module(f"{__package__}.scalar") if has_scalar_code else None
        self.start = self._on_arrays(equations.start)
        self.evolve, self.outputs = (
            _preferring(getattr(scalar, name, None), self._on_arrays(getattr(equations, name)))
            for name in ("evolve", "outputs")
        )

    def _on_arrays(self, equation: Callable[..., np.ndarray]) -> Callable[..., list[float]]:
        def call(*vectors: list[float]) -> list[float]:
            *state, knowns = [np.array(vector, dtype=float).reshape(-1, 1) for vector in vectors]
            with np.errstate(all="ignore"):
                return equation(np, self._m, *state, knowns[: self._inputs], knowns[self._inputs :]).ravel().tolist()

        return call


def _preferring(
    scalar: Callable[..., list[float]] | None, on_arrays: Callable[..., list[float]]
) -> Callable[..., list[float]]:
    if scalar is None:
        return on_arrays

    def call(x: list[float], knowns: list[float]) -> list[float]:
        try:
            return scalar(x, knowns)
        except (ArithmeticError, ValueError):  # Python raises where NumPy and C go on with an infinity or NaN
            return on_arrays(x, knowns)

    return call
