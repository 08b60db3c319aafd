"""The actuator that a law is to replace: which of its ports is which, and what it does when held by its ends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cosim.errors import InputError, RunError, unknown_name
from cosim.fmu.describe import describe
from cosim.fmu.description import Description, Unit, Variable
from cosim.hil.devices import refuse_adapters
from cosim.master.run import run
from cosim.system.signals import Ramp
from cosim.system.system import System, Value
from cosim.system.units import conversion
from cosim.toml_files import validated
from pysurr.fitting.hydraulic.recipe import Cylinder, Roles
from pysurr.fitting.recipe import Recipe
from pysurr.modelica.build import build
from pysurr.surrogates.definition import Port

# Each role's causality, SI unit and usual names. The command is the input that is left over.
_ROLES = {
    "length": ("input", "m", ("s", "x", "length", "position")),
    "speed": ("input", "m/s", ("ds", "v", "speed", "velocity")),
    "start_force": ("input", "N", ("f0",)),
    "force": ("output", "N", ("f", "force", "thrust")),
}
_LONGEST_STALL = 64.0


def in_si(variable: Variable | Port, unit: str) -> float | None:
    """What one of the variable's units is in `unit`; None if it has no unit or measures something else."""
    try:
        return conversion(variable.unit, Unit(unit))[0] if variable.unit and variable.unit.name else None
    except InputError:
        return None


def si_factor(variable: Variable | Port, unit: str) -> float:
    """As `in_si`, for a variable that must measure what `unit` does. One without a unit counts as SI."""
    if not variable.unit or variable.unit.name in ("", "1"):
        return 1.0
    if factor := in_si(variable, unit):
        return factor
    raise InputError(
        f"'{variable.name}' is in {variable.unit.name}, which cannot be converted to {unit}. Check which port is "
        "which, or export the FMU with that unit defined."
    )


@dataclass(frozen=True, eq=False)
class Original:
    """Methods take and give SI units, and the command as an opening from -1 to 1 that extends when positive."""

    fmu: Path
    name: str
    values: dict[str, Value]
    command: Port
    """It starts where the valve is shut."""
    length: Port
    speed: Port
    force: Port
    start_force: Port | None
    command_range: tuple[float, float]
    length_range: tuple[float, float]
    parameters: dict[str, float]
    """The real top-level ones, at the values that the law is fitted for."""
    left_out: list[str]
    """The inputs and outputs that the law lacks."""
    polarity: float = 1.0

    def si(self, role: str) -> float:
        port = getattr(self, role)
        return si_factor(port, _ROLES[role][1]) if port else 1.0

    @property
    def ends(self) -> np.ndarray:
        return np.array(self.length_range) * self.si("length")

    @property
    def stroke(self) -> float:
        return float(np.ptp(self.ends))

    @property
    def full_command(self) -> float:
        """What an opening of 1 adds to the command."""
        return self.polarity * max(abs(limit - self.command.start) for limit in self.command_range)

    def commands(self, openings: np.ndarray | float) -> np.ndarray:
        return np.clip(self.command.start + self.full_command * np.asarray(openings), *self.command_range)

    def system(self, length: float, force: float, substitute: Path | None = None) -> System:
        """The FMU, or a substitute with its ports, as the instance `actuator`: at rest, and at `force` if it can be."""
        starts = {self.command.name: self.command.start, self.length.name: length / self.si("length")}
        starts |= {self.start_force.name: force / self.si("start_force")} if self.start_force else {}
        values = {} if substitute else self.values
        return System().add("actuator", substitute or self.fmu, {**values, **starts, self.speed.name: 0.0})

    def thrust(self, length: float, force: float, duration: float, opening: float = 0, speed: float = 0) -> np.ndarray:
        """At 201 times, while the ends are moved apart at a constant speed."""
        system = self.system(length, force)
        system.values[f"actuator.{self.command.name}"] = float(self.commands(opening))
        system.values[f"actuator.{self.speed.name}"] = speed / self.si("speed")
        start = float(system.values.pop(name := f"actuator.{self.length.name}"))  # type: ignore[arg-type]
        system.drive(name, Ramp(speed * duration / self.si("length"), duration, offset=start))
        parts = int(np.ceil(duration / 200 / 1e-3))
        record = f"actuator.{self.force.name}"
        times = {"start": 0, "stop": duration, "step": duration / 200 / parts, "interval": duration / 200}
        return run(system, record=[record], divergence_check=False, **times)[record] * self.si("force")  # type: ignore[arg-type]

    def stall(self, length: float, force: float, opening: float) -> tuple[float, float]:
        """The thrust at which it stalls when blocked, and the fastest rate at which the thrust gets there."""
        duration = 0.25
        while True:
            thrust = self.thrust(length, force, duration, opening)
            if abs(thrust[-1] - thrust[150]) <= 0.01 * np.ptp(thrust) and (np.ptp(thrust) or duration > 1):
                return float(thrust[-1]), float(np.abs(np.diff(thrust)).max() * 200 / duration)
            if (duration := 4 * duration) > _LONGEST_STALL:
                raise RunError(
                    f"When blocked, {self.name} still changes its thrust after {_LONGEST_STALL:g} s, which no "
                    "valve-driven cylinder does. Fit it with another family."
                )

    def stiffness(self, length: float, force: float) -> float:
        """With the valve shut. The move is too quick for leaks to count, and friction has settled by its middle."""
        duration, move = 2e-3, 1e-4 * self.stroke
        thrust = self.thrust(length, force, duration, speed=move / duration)
        return float(thrust[100] - thrust[200]) / (move / 2)


def original_of(recipe: Recipe, roles: Roles) -> Original:
    if not recipe.cylinder:
        if not recipe.of_fmu:
            raise InputError(f"The {recipe.family} family needs an actuator FMU, or a recipe with a [cylinder] table.")
        refuse_adapters(recipe.source)
        return _of_fmu(describe(recipe.source[0]), recipe.values, recipe.inputs, list(recipe.outputs), roles)
    if recipe.source or recipe.values:
        raise InputError("A recipe with a [cylinder] table takes no source and no values. Remove those, or the table.")
    data = validated(Cylinder, recipe.cylinder, "the recipe", "cylinder")
    ranges = {
        "u": (-data.rated_command, data.rated_command),
        "s": (data.closed_length, data.closed_length + data.stroke),
    }
    values = data.values() | {"s": data.closed_length + data.stroke / 2, "F0": 0.0}
    bench = _of_fmu(describe(build("crane_lift")), values, ranges | recipe.inputs, list(recipe.outputs), roles)
    return replace(bench, name="cylinder", parameters={}, left_out=[])


def _of_fmu(
    description: Description,
    values: Mapping[str, Value],
    ranges: Mapping[str, tuple[float, float] | None],
    outputs: list[str],
    roles: Roles,
) -> Original:
    where = description.path.name
    free = {
        causality: {
            each.name: each for each in description.with_causality(causality) if _is_number(each) and not each.alias_of
        }
        for causality in ("input", "output")
    }
    for causality, listed in (("input", ranges), ("output", outputs)):
        for name in listed:
            if name not in free[causality]:
                raise unknown_name(causality, name, free[causality], where)
    if outputs:
        free["output"] = {name: free["output"][name] for name in outputs}

    found: dict[str, Variable] = {}
    for role, name in roles.model_dump(exclude_none=True).items():
        causality = "output" if role == "force" else "input"
        if name not in free[causality]:
            raise unknown_name(causality, name, free[causality], where)
        found[role] = free[causality].pop(name)
    for role, (causality, unit, usual) in _ROLES.items():
        named = [name for name in free[causality] if name.lower() in usual]
        # Any other force input could as well be a load.
        measured = [name for name, each in free[causality].items() if in_si(each, unit) and role != "start_force"]
        fitting = [name for name in named if name in measured] or measured or named
        if role not in found and len(fitting) == 1:
            found[role] = free[causality].pop(fitting[0])
    left = [name for name in free["input"] if name in ranges] or [name for name in free["input"] if name not in values]
    if "command" not in found and len(left) == 1:
        found["command"] = free["input"][left[0]]
    if missing := [role for role in ("command", "length", "speed", "force") if role not in found]:
        raise InputError(
            f"A hydraulic law stands in for an FMU that takes a command, its length and its speed, and gives a force. "
            f"Cannot tell which variable of {where} is the {' or the '.join(missing)}. Name it in a recipe, "
            f'as {missing[0]} = "NAME" under [rig.ports].'
        )

    taken = {variable.name for variable in found.values()}
    if further := [name for name in (*ranges, *outputs) if name not in taken]:
        raise InputError(
            f"A hydraulic law has only a command, a length, a speed and a force, so it cannot have '{further[0]}' too. "
            "Leave that out, and fix a further input with --set."
        )
    ports = {role: Port.of(variable) for role, variable in found.items()}
    for role, port in ports.items():
        if port.name in values:
            ports[role] = replace(port, start=_number(port.name, values[port.name]))
    limits = {role: _range(ports[role], ranges) for role in ("command", "length")}
    for role, (low, high) in limits.items():
        if not low < ports[role].start < high:
            ports[role] = replace(ports[role], start=(low + high) / 2)
    return Original(
        fmu=description.path,
        name=description.path.stem,
        values={name: value for name, value in values.items() if all(name != port.name for port in ports.values())},
        start_force=ports.pop("start_force", None),
        command_range=limits["command"],
        length_range=limits["length"],
        parameters={
            each.name: _number(each.name, values.get(each.name, Port.of(each).start))
            for each in description.with_causality("parameter")
            if _is_number(each) and each.name.isidentifier()
        },
        left_out=[
            each.name
            for each in description.with_causality("input", "output")
            if each.name not in taken and not each.alias_of
        ],
        **ports,  # type: ignore[arg-type]
    )


def _is_number(variable: Variable) -> bool:
    return variable.is_real and not variable.dimensions


def _number(name: str, value: Value) -> float:
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f"The value of '{name}' must be a number, not {value!r}.") from None


def _range(port: Port, ranges: Mapping[str, tuple[float, float] | None]) -> tuple[float, float]:
    if given := ranges.get(port.name):
        return given
    if port.minimum is None or port.maximum is None or not 0 < port.maximum - port.minimum < 1e30:
        raise InputError(
            f"The range of '{port.name}' is not known. Give it with --input {port.name}=LO:HI: the command from one "
            "full opening to the other, and the length from one end of the stroke to the other."
        )
    return port.minimum, port.maximum
