"""What an FMU declares about itself, in one shape for FMI 1, 2 and 3."""

from dataclasses import dataclass, field
from pathlib import Path

BASE_UNITS = ("kg", "m", "s", "A", "K", "mol", "cd", "rad")


def shown_name(name: str) -> str:
    """Without what OpenModelica puts before the name of a state that is also an output."""
    return name.replace("_D_outputAlias_", "")


@dataclass(frozen=True)
class Unit:
    """`value in SI = factor·value + offset`."""

    name: str
    exponents: tuple[int, ...] | None = None
    """Of the `BASE_UNITS`; None where only the name is known."""
    factor: float = 1.0
    offset: float = 0.0


@dataclass(slots=True, unsafe_hash=True)
class Variable:
    """Treat it as frozen. Declaring it so would double the time that a large description takes to read."""

    name: str
    reference: int
    type: str
    """The FMI 3 name: Float64, Float32, Int8 to UInt64, Boolean, Enumeration, String, Binary or Clock."""
    causality: str
    """As in FMI 2 and 3: parameter, calculatedParameter, structuralParameter, input, output, local or independent."""
    variability: str
    """As in FMI 2 and 3: constant, fixed, tunable, discrete or continuous."""
    initial: str | None = None
    """exact, approx or calculated, with the standard's default filled in."""
    start: str | None = None
    """As written in the description; an array's elements are separated by spaces."""
    description: str = ""
    unit: Unit | None = None
    relative: bool = False
    """A difference, such as a temperature rise, to which a unit's offset does not apply."""
    minimum: float | None = None
    maximum: float | None = None
    nominal: float | None = None
    items: dict[str, int] = field(default_factory=dict, compare=False)
    """An enumeration's values by name."""
    dimensions: tuple[int | str, ...] = ()
    """Of an FMI 3 array: each a size, or the name of the structural parameter that gives it."""
    depends_on: frozenset[str] | None = None
    """The inputs that an output depends on directly; None where the FMU does not say, which means all."""
    initially_depends_on: frozenset[str] | None = None
    """The same during initialisation."""
    negated: bool = False
    """An FMI 1 negated alias: its value is minus (if Boolean, not) the one behind its reference."""
    alias_of: str | None = None
    """For an FMI 3 alias, the variable that it is another name for. Dependencies use that variable's name."""
    clocked: bool = False
    """It has a value only when an FMI 3 clock ticks."""
    start_in: str | None = None
    """For an output that OpenModelica copies from a hidden state, that state, which takes its start value."""

    @property
    def is_real(self) -> bool:
        return self.type in ("Float64", "Float32")

    @property
    def is_settable(self) -> bool:
        """Whether it may be given a value before a run."""
        has_start = self.initial in ("exact", "approx") and self.variability != "constant"
        return self.causality == "input" or has_start or self.start_in is not None


@dataclass(frozen=True)
class Interface:
    """One way to run an FMU: co-simulation or Model Exchange."""

    identifier: str
    variable_step: bool = True
    saves_state: bool = False
    single_instance: bool = False
    directional_derivatives: bool = False
    needs_completed_step: bool = True
    fixed_step: float | None = None
    """FMI 3's fixedInternalStepSize."""


@dataclass(frozen=True)
class Experiment:
    start: float | None = None
    stop: float | None = None
    step: float | None = None
    tolerance: float | None = None


@dataclass(frozen=True, eq=False)
class Description:
    path: Path
    fmi: int
    name: str
    token: str
    """The GUID or instantiation token."""
    tool: str
    summary: str
    variables: dict[str, Variable]
    co_simulation: Interface | None
    model_exchange: Interface | None
    scheduled_execution: bool
    experiment: Experiment
    states: tuple[str, ...]
    """The continuous states' names, in the order of the state vector (an FMI 3 array counts once)."""
    event_indicators: tuple[str, ...] | int
    """Their names in FMI 3, where arrays decide the count; otherwise the count."""
    platforms: tuple[str, ...]
    """The folders under `binaries`."""
    has_sources: bool
    solver: tuple[str, float] | None = None
    """The fixed-step method (euler or rk4) and step that the FMU's annotation asks for in Model Exchange."""
    log_categories: tuple[str, ...] = ()

    def with_causality(self, *causalities: str) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.causality in causalities]

    def start_name(self, name: str) -> str:
        """The variable that takes a value which is given under this name before a run."""
        variable = self.variables.get(name)
        return (variable and variable.start_in) or name

    @property
    def from_openmodelica(self) -> bool:
        return self.tool.startswith("OpenModelica")

    @property
    def instances_per_process(self) -> int:
        """After so many, one after the other, a process is better renewed: FMUs stay loaded, and many leak memory.

        OpenModelica's also use up one of the process's 1,024 thread keys with each instance.
        """
        if any(each and each.single_instance for each in (self.co_simulation, self.model_exchange)):
            return 1
        return 300 if self.from_openmodelica else 2000
