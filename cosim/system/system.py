"""What is connected to what, and how it is to be run. Plain data: nothing here opens an FMU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from cosim.errors import InputError
from cosim.files import PathLike
from cosim.signals.table import Table
from cosim.system.plain import by_name
from cosim.system.signals import Column, Signal

Value = float | int | bool | str | Sequence[float | int | bool | str]
"""Text is read according to the variable's type. A sequence fills an array, row by row."""

Mode = Literal["auto", "co-simulation", "model-exchange"]
Solver = Literal["auto", "cvode", "radau", "euler", "rk4"]
Scheme = Literal["jacobi", "gauss-seidel"]
Extrapolation = Literal["hold", "linear"]


@dataclass(frozen=True)
class Component:
    """One instance of an FMU."""

    fmu: Path
    step: float | None = None
    """Its own communication step, where that differs from the system's."""
    mode: Mode = "auto"
    solver: Solver = "auto"
    """For Model Exchange. By default what the FMU asks for; else Radau if inputs are driven, and CVODE if not."""
    solver_step: float | None = None
    """The longest step of that solver."""
    solver_tolerance: float | None = None
    isolated: bool = False
    """Run it in a process of its own."""


@dataclass(frozen=True)
class Connection:
    """Feeds `gain·source + offset` to `target`, with the source first converted to the target's unit."""

    source: str
    target: str
    gain: float = 1.0
    offset: float = 0.0
    convert_units: bool = True
    mapping: tuple[tuple[int | bool | str, int | bool | str], ...] = ()
    """Pairs of a source's value and what the target gets in its place, for Booleans, integers and enumerations."""


@dataclass(frozen=True)
class Connector:
    """A name of the system's own, for the variable that feeds it or for those that it feeds."""

    unit: str = ""
    connections: tuple[Connection, ...] = ()
    """Each has the connector's name at one end."""


@dataclass(frozen=True)
class Change:
    """Sets a tunable parameter or an undriven input at the first communication point from `time` on."""

    time: float
    name: str
    value: Value


@dataclass(frozen=True)
class Settings:
    """How a system is run. Times that are left out come from the input tables or the FMUs' default experiments."""

    start: float | None = None
    stop: float | None = None
    step: float | None = None
    """The communication step; under step control, the longest one."""
    interval: float | None = None
    """Time between recorded rows; every step if left out."""
    record: Sequence[str] = ()
    """Variable names, or patterns with `*`; all outputs if left out."""
    scheme: Scheme = "jacobi"
    extrapolation: Extrapolation = "hold"
    tolerance: float | None = None
    """Turns step control on: the error allowed in a connection per step, relative to the signal's size."""
    min_step: float | None = None
    rollback: bool = True
    """Under step control, repeat a step that missed the tolerance, if all FMUs can soundly do so."""
    parallel: bool = True
    """Step FMUs on several cores where that proves faster. The results are the same."""
    timeout: float = 60.0
    """Seconds without progress after which an FMU counts as hung."""
    divergence_check: bool = True
    realtime: bool | None = None
    """Follow the wall clock. By default a run does so if it has an adapter FMU."""
    speed: float = 1.0
    """In real time, the simulated seconds per second of the wall clock."""
    max_overruns: int | None = None
    """In real time, stop when more steps than this have missed their deadline. By default the run catches up."""


@dataclass
class System:
    """FMUs, their connections and their inputs. A variable is named `instance.variable`.

    An instance with the empty name adds no prefix, which is how a lone FMU runs.
    """

    components: dict[str, Component] = field(default_factory=dict)
    connections: list[Connection] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)
    """Parameters and start values."""
    signals: dict[str, Signal] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    """Each column drives the input of the same name."""
    changes: list[Change] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    connectors: dict[str, Connector] = field(default_factory=dict)

    def add(self, name: str, fmu: PathLike, values: Mapping[str, Value] | None = None, **options: Any) -> Self:
        """Add an instance of an FMU. The options are the fields of `Component`."""
        if name in self.components:
            raise InputError(f"There is already an instance named '{name}'. Give each its own name.")
        self.components[name] = Component(Path(fmu).absolute(), **options)
        self.values.update({qualified(name, variable): value for variable, value in by_name("values", values).items()})
        return self

    def connect(self, source: str, target: str, gain: float = 1.0, offset: float = 0.0) -> Self:
        self.connections.append(Connection(source, target, gain, offset))
        return self

    def drive(self, target: str, signal: Signal) -> Self:
        if target in self.signals:
            raise InputError(f"The input '{target}' is driven by two signals. Remove one of them.")
        self.signals[target] = signal
        return self

    def feed(self, table: Table) -> Self:
        self.tables.append(table)
        return self

    def change(self, time: float, name: str, value: Value) -> Self:
        self.changes.append(Change(time, name, value))
        return self

    def configure(self, **settings: Any) -> Self:
        """Set fields of `Settings`; None leaves a field as it is."""
        self.settings = replace(self.settings, **{key: value for key, value in settings.items() if value is not None})
        return self

    @property
    def fmus(self) -> list[Path]:
        return [component.fmu for component in self.components.values()]

    @property
    def files(self) -> list[Path]:
        """The FMUs and tables that it reads."""
        tables = [*self.tables, *(signal.table for signal in self.signals.values() if isinstance(signal, Column))]
        return [*self.fmus, *(each.origin for each in tables if each.origin)]

    def copy(self) -> "System":
        """A system that can be changed without touching this one."""
        return System(
            dict(self.components),
            list(self.connections),
            dict(self.values),
            dict(self.signals),
            list(self.tables),
            list(self.changes),
            self.settings,
            dict(self.connectors),
        )


def qualified(instance: str, variable: str) -> str:
    return f"{instance}.{variable}" if instance else variable
