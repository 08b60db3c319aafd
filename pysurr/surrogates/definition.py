"""The one definition of a surrogate, from which every export, check and report is made.

To add a family, put `NAME.py` in this folder. It imports nothing of ours, since it is copied as it is into
pythonfmu FMUs, and it holds three functions:

    start(xp, m, u, p)        the state at the start time
    evolve(xp, m, x, u, p)    the next state, or the state's derivative if the surrogate is continuous
    outputs(xp, m, x, u, p)   the outputs

`x`, `u` and `p` are the state, inputs and parameters, in engineering units and in the order of the ports, with
features on axis 0 and the batch on axis 1. `m` has the surrogate's arrays and settings as attributes, and `m.step`.
`xp` is NumPy, or a stand-in with the functions listed in `backends`. To run on NumPy, torch and CasADi alike:

- keep everything two-dimensional: biases are columns, and rows are taken as `x[a:b, :]` or `x[[i, j], :]`;
- use `+ - * / ** @`, `.T`, comparisons and `xp`, never assignment to elements;
- branch on settings and shapes, and use `xp.where` for values.

A result may have one column where the batch has many. Then add `tests/surrogates/cases/NAME.py` with a function
`cases()` that returns example surrogates by name, and all exporters are tested on them.

The rest follows from the equations. An output has feed-through only from inputs that reach it through non-zero
weights. A derivative that is affine with constant coefficients is stepped exactly, and any other by the classical
Runge-Kutta method on the grid `step`. Every state's start is a parameter of the FMU.
"""

import math
import pkgutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Literal

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.describe import BASE_UNITS
from cosim.fmu.description import Unit, Variable


@dataclass(frozen=True)
class Port:
    """An input, output or parameter, as the original FMU declares it."""

    name: str
    unit: Unit | None = None
    description: str = ""
    start: float = 0.0
    """Of an input or a parameter."""
    minimum: float | None = None
    maximum: float | None = None
    nominal: float | None = None
    relative: bool = False
    type: Literal["Float64", "Int32", "Boolean"] = "Float64"
    """The equations see floats whatever the type; integer and Boolean outputs are rounded."""
    tunable: bool = False
    """Whether a parameter may change during a run."""
    discrete: bool = False
    """Whether an input is a series of samples, which a master must hold over a step and never predict."""

    @classmethod
    def of(cls, variable: Variable) -> "Port":
        """The port that stands in for a numeric or Boolean variable of an FMU."""
        text = (variable.start or "0").strip()
        return cls(
            name=variable.name,
            unit=variable.unit,
            description=variable.description,
            start=float({"true": "1", "false": "0"}.get(text, text)),
            minimum=variable.minimum,
            maximum=variable.maximum,
            nominal=variable.nominal,
            relative=variable.relative,
            type="Float64" if variable.is_real else "Boolean" if variable.type == "Boolean" else "Int32",
            tunable=variable.variability == "tunable",
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Surrogate:
    """A family's equations with their numbers and ports. Change one with `dataclasses.replace`."""

    family: str
    arrays: dict[str, np.ndarray]
    """Stored as two-dimensional floats; a vector becomes a column."""
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    step: float
    """In seconds: the sample time of a discrete surrogate, or the internal grid of a continuous one."""
    continuous: bool
    parameters: tuple[Port, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    """JSON values that shape the equations, such as lags or index lists."""
    envelope: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The trained range of any ports, by name. If there is one, the FMU has an output that flags leaving it."""
    state_nominals: tuple[float, ...] = ()
    """The states' typical sizes, for solvers. By default they are estimated from a trial run."""
    name: str = "surrogate"
    description: str = ""
    duration: float | None = None
    """The stop time that the FMU suggests."""
    provenance: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    """JSON values, as is `provenance`. `pysurr info` shows both."""
    report: str | None = field(default=None, repr=False)
    """A self-contained HTML page, which becomes the FMU's documentation."""

    def __post_init__(self) -> None:
        family(self.family)
        arrays = {name: _matrix(name, array) for name, array in self.arrays.items()}
        object.__setattr__(self, "arrays", arrays)
        object.__setattr__(self, "step", float(self.step))
        for group in ("inputs", "outputs", "parameters", "state_nominals"):
            object.__setattr__(self, group, tuple(getattr(self, group)))
        if not 1e-30 < self.step < 1e30:
            raise InputError(f"A surrogate's step must be positive, from 1e-30 to 1e30 seconds, not {self.step}.")
        if self.duration is not None and not math.isfinite(self.duration):
            raise InputError(f"A surrogate's duration must be a finite number of seconds, not {self.duration}.")
        if not self.outputs:
            raise InputError("A surrogate needs at least one output.")
        port_names = names(self.ports)
        for name, count in Counter(port_names).items():
            if count > 1 or not name or not name.isprintable():
                raise InputError(f"The port name {name!r} is empty, unprintable or used twice. Rename the port.")
        for port in self.ports:
            if not math.isfinite(port.start):
                raise InputError(f"The start value of '{port.name}' is {port.start}. Give a finite number.")
            if port.unit and port.unit.exponents is not None and len(port.unit.exponents) != len(BASE_UNITS):
                raise InputError(f"The unit of '{port.name}' needs an exponent for each of {', '.join(BASE_UNITS)}.")
        for name, (low, high) in self.envelope.items():
            if name not in port_names:
                raise unknown_name("port", name, port_names, "the envelope")
            if not -math.inf < low <= high < math.inf:
                raise InputError(f"The trained range of '{name}' is {low} to {high}. Give finite limits in order.")

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.inputs + self.parameters + self.outputs

    @property
    def equations(self) -> ModuleType:
        return family(self.family)

    def model(self, **arrays: Any) -> SimpleNamespace:
        """The `m` of the equations. Keywords replace arrays, for example by the tensors being trained."""
        return SimpleNamespace(**{**self.settings, **self.arrays, **arrays, "step": self.step})


def names(ports: Iterable[Port]) -> list[str]:
    return [port.name for port in ports]


def starts(ports: Iterable[Port]) -> np.ndarray:
    """The ports' start values as a column."""
    return np.array([port.start for port in ports], dtype=float).reshape(-1, 1)


@cache
def family(name: str) -> ModuleType:
    """The module with a family's equations."""
    known = name.isidentifier() and find_spec(f"{__package__}.{name}")
    if known and hasattr(module := import_module(f"{__package__}.{name}"), "evolve"):
        return module
    raise unknown_name("surrogate family", name, family_names())


def family_names() -> list[str]:
    files = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    return [name for name in files if hasattr(import_module(f"{__package__}.{name}"), "evolve")]


def _matrix(name: str, array: Any) -> np.ndarray:
    matrix = np.array(array, dtype=float)
    if matrix.ndim > 2 or not np.isfinite(matrix).all():
        raise InputError(f"The surrogate's array '{name}' must have at most two dimensions and finite values.")
    return matrix if matrix.ndim == 2 else matrix.reshape(-1, 1)
