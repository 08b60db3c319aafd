"""What the master needs of anything that it steps: a few C functions, and Python methods for the rest."""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from cosim.errors import RunError
from cosim.fmu.description import Description, Variable
from cosim.fmu.values import Scalar, Texts
from cosim.native.language import ERROR, OK, WARNING, Memory, struct

FATAL = 4
STATUS_NAMES = {2: "discard", 3: "error", FATAL: "fatal", 5: "pending"}

_Access = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)


@dataclass(frozen=True)
class Setup:
    """All that it takes to start one instance of an FMU."""

    label: str
    description: Description
    values: Mapping[str, list[Scalar]]
    """Parameters and start values, by variable."""
    isolated: bool = False
    solver: Literal["cvode", "radau", "euler", "rk4"] | None = None
    """None runs it as co-simulation."""
    solver_step: float | None = None
    solver_tolerance: float | None = None
    driven: bool = False
    """Whether its continuous inputs may change at every step."""

    def shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else self._structural(size) for size in variable.dimensions)

    def size(self, variable: Variable) -> int:
        return math.prod(self.shape(variable))

    def _structural(self, name: str) -> int:
        return int(self.values[name][0] if name in self.values else self.description.variables[name].start or 0)


@dataclass(frozen=True)
class Call:
    """`function(context, references, count, cells, number of cells)`, which is how FMI gets and sets values."""

    function: int
    context: int
    references: int = 0
    count: int = 0

    def in_python(self) -> Callable[[np.ndarray], int]:
        function = _Access(self.function)
        return lambda cells: function(self.context, self.references, self.count, cells.ctypes.data, len(cells))

    def bound(self, cells: ctypes.Array[Any]) -> Callable[[], int]:
        """The quickest way to make this call from Python, again and again."""
        arguments = self.context, self.references, self.count, ctypes.addressof(cells), len(cells)
        return partial(_Access(self.function), *map(ctypes.c_int64, arguments))


@dataclass(frozen=True)
class Stepper:
    """`function(context, time, step, flag, *four addresses in an Outcome, end time)`, which is how FMI steps."""

    function: int
    context: int
    flag: int = 0
    asks_to_end: int = 0
    """FMI 2's getBooleanStatus, which tells a wish to end the run from a failed step."""


@struct
class Outcome(ctypes.Structure):
    """Where a step reports back, in the order of the last four arguments of fmi3DoStep."""

    needs_event: int
    ends_run: int
    returned_early: int
    time: float


@struct
class Rollback(ctypes.Structure):
    """The functions that save, restore and free a state, with the signatures of FMI."""

    context: int
    save: int
    restore: int
    free: int
    blocked: int
    """The address of a flag that is set while the saved state would be incomplete, or 0."""


class Member(ABC):
    def __init__(self, setup: Setup, texts: Texts) -> None:
        self.setup = setup
        self.texts = texts
        self.memory = Memory()
        self.fault = ""
        """Why a call failed, where more is known than its status."""
        self.has_failed = False
        self._calls: dict[tuple[bool, str], Callable[[np.ndarray], int]] = {}

    @abstractmethod
    def access(self, variables: Sequence[Variable], writing: bool) -> Call:
        """The call that sets or gets variables of one type."""

    @abstractmethod
    def stepper(self, may_roll_back: bool) -> Stepper: ...

    @abstractmethod
    def enter_initialisation(self, start: float, stop: float | None) -> None:
        """Instantiate the FMU, give it its start values, and let inputs be set."""

    def allow_reading(self) -> None:  # noqa: B027
        """Called once the signals are set, before outputs are first read."""

    @abstractmethod
    def exit_initialisation(self) -> None: ...

    @abstractmethod
    def close(self, healthy: bool) -> None:
        """Terminate, unless this member has failed, and free."""

    def rollback(self) -> Rollback | None:
        """How to repeat a step, where that is sound."""
        return None

    def end_time(self, outcome: Outcome) -> float:
        """How far it got in the step with which it ended the run, or NaN if it does not say."""
        return outcome.time

    def explain(self, status: int) -> str:
        return self.fault or f"it returned the status '{STATUS_NAMES.get(status, status)}'"

    def note_failure(self, status: int) -> None:
        """Remember which calls FMI allows no more."""
        self.has_failed = True

    def failure(self, action: str, status: int) -> RunError:
        self.note_failure(status)
        return RunError(f"'{self.setup.label}' failed {action}: {self.explain(status)}.")

    def read(self, variable: Variable) -> np.ndarray:
        cells = np.zeros(self.setup.size(variable), "i8")
        self._transfer(variable, cells, writing=False)
        return self.texts.decode(variable, cells)

    def write(self, variable: Variable, values: Sequence[Scalar] | np.ndarray) -> None:
        self._transfer(variable, self.texts.encode(variable, values), writing=True)

    def _transfer(self, variable: Variable, cells: np.ndarray, writing: bool) -> None:
        key = writing, variable.name
        if key not in self._calls:
            self._calls[key] = self.access([variable], writing).in_python()
        status = self._calls[key](cells)
        if status > WARNING:
            raise self.failure(f"to {'set' if writing else 'get'} '{variable.name}'", status)

    def _interpreted(self, action: Callable[[np.ndarray], int | None]) -> Call:
        """A call into Python, which is given the cells, for what is too rare to be worth compiling."""

        def callback(context: int, references: int, count: int, cells: int, size: int) -> int:
            return self._as_status(lambda: action(np.asarray((ctypes.c_int64 * size).from_address(cells))))

        return Call(self.memory.keep(_Access(callback)), 0)

    def _as_status(self, action: Callable[[], int | None]) -> int:
        # An exception cannot pass through compiled code.
        try:
            return action() or OK
        except BaseException as error:
            self.fault = str(error) or type(error).__name__
            return ERROR
