"""The original as a black box: its ports and ranges, and the system that runs one experiment on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.description import Description, Variable
from cosim.signals.table import Table
from cosim.system.system import System, Value, qualified
from pysurr.runs import Run, check_port_counts, input_table, instance_of, without_rounding
from pysurr.sampling.elements import by_element, spread
from pysurr.sampling.excitation import Channel
from pysurr.surrogates.definition import Port, names

Range = tuple[float, float]
_NO_BOUND = 1e30
"""Some tools write the largest float where a variable has no limit."""


@dataclass(frozen=True, eq=False)
class Experiment:
    step: float
    inputs: np.ndarray
    """A row per step and a column per driven input."""
    values: dict[str, float] = field(default_factory=dict)
    """The varied values, by their names in the system."""


@dataclass(frozen=True, eq=False)
class Plant:
    description: Description
    system: System
    """The original alone or inside a scenario, with all fixed values set."""
    instance: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    parameters: tuple[Port, ...]
    channels: tuple[Channel, ...]
    """The inputs that experiments drive. A scenario feeds the others."""
    varied: dict[str, Range]
    """The original's parameters and the scenario's other varied values, by their names in the system."""
    limits: dict[str, Range]
    """Of outputs that the runs are to stay within."""

    @property
    def start_time(self) -> float:
        start = self.system.settings.start
        return (self.description.experiment.start or 0.0) if start is None else start

    @property
    def fed_back(self) -> tuple[str, ...]:
        targets = {connection.target for connection in self.system.connections}
        return tuple(name for name in names(self.inputs) if self.path(name) in targets)

    def path(self, name: str) -> str:
        return qualified(self.instance, name)

    def own_values(self) -> dict[str, Value]:
        """What the original is set to in every run."""
        prefix = self.path("")
        values = {name: value for name, value in self.system.values.items() if name not in self.varied}
        return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}

    def idle(self, step: float, rows: int) -> Experiment:
        """All inputs and parameters at their start values, or as near as their ranges allow."""
        starts = {self.path(port.name): port.start for port in self.parameters}
        values = {name: float(np.clip(start, *self.varied[name])) for name, start in starts.items()}
        return Experiment(step, np.tile([channel.idle for channel in self.channels], (rows, 1)), values)

    def replay(self, run: Run, step: float) -> Experiment:
        """For a plant that is `alone`."""
        return Experiment(step, run.inputs, dict(zip(names(self.parameters), run.parameters.tolist(), strict=True)))

    def system_for(self, experiment: Experiment) -> System:
        system = self.system.copy()
        ports = {port.name: port for port in self.inputs}
        driven = [ports[channel.name] for channel in self.channels]
        if driven:
            system.feed(input_table(driven, experiment.inputs, experiment.step, self.start_time, self.path("")))
        system.values |= experiment.values
        system.settings = replace(
            system.settings,
            start=self.start_time,
            stop=self.start_time + experiment.step * (len(experiment.inputs) - 1),
            step=experiment.step,
            interval=None,
            tolerance=None,
            extrapolation="hold",
            record=[self.path(port.name) for port in self.inputs + self.outputs],
        )
        return system

    def run_from(self, table: Table, experiment: Experiment) -> Run:
        inputs, outputs = (
            table.matrix([self.path(port.name) for port in ports]) for ports in (self.inputs, self.outputs)
        )
        outputs = without_rounding(outputs, self.outputs)
        return Run(inputs, outputs, np.array([experiment.values[self.path(port.name)] for port in self.parameters]))

    def alone(self, runs: Sequence[Run]) -> "Plant":
        """Out of its scenario, with all inputs driven over the ranges that they took in the runs."""
        if not self.instance:
            return self
        rows = np.concatenate([run.inputs for run in runs])
        given = {channel.name: channel for channel in self.channels}
        channels = [
            given.get(port.name) or _channel(port, (column.min(), column.max()))
            for port, column in zip(self.inputs, rows.T, strict=True)
        ]
        fixed = {name: value for name, value in self.own_values().items() if name not in names(self.inputs)}
        system = System({"": self.system.components[self.instance]}, values=fixed)
        return replace(
            self,
            system=system.configure(start=self.start_time),
            instance="",
            channels=tuple(channels),
            varied={port.name: self.varied[self.path(port.name)] for port in self.parameters},
        )


def plant_of(
    description: Description,
    inputs: Mapping[str, Range | None],
    outputs: Mapping[str, Range | None],
    parameters: Mapping[str, Range],
    values: Mapping[str, Value],
    scenario: tuple[Path, System] | None = None,
    vary: Mapping[str, Range] | None = None,
) -> Plant:
    """Without named inputs or outputs, all real ones are taken."""
    description, members = by_element(description, values)
    inputs, outputs, parameters = spread(inputs, members), spread(outputs, members), spread(parameters, members)
    system = scenario[1].copy() if scenario else System().add("", description.path)
    instance = instance_of(description.path, system, scenario[0]) if scenario else ""
    if twice := values.keys() & parameters.keys():
        raise InputError(f"'{min(twice)}' has both a value and a range. Remove one of them.")
    system.values |= {qualified(instance, name): value for name, value in values.items()}

    def port(variable: Variable) -> Port:
        start = system.values.get(qualified(instance, variable.name), variable.start)
        try:
            return Port.of(replace(variable, start=None if start is None else str(start).lower()))
        except ValueError:
            raise InputError(f"The value of '{variable.name}' must be a number, not '{start}'.") from None

    input_ports = tuple(map(port, _chosen(description, "input", inputs)))
    output_ports = tuple(map(Port.of, _chosen(description, "output", outputs)))
    if not output_ports:
        raise InputError(f"{description.path} has no real outputs. Name the variables to reproduce with --output.")
    parameter_ports = []
    for variable in _chosen(description, "parameter", parameters) if parameters else ():
        _checked(port(variable), parameters[variable.name])
        if not variable.is_real:
            raise InputError(f"Only real parameters can vary, and '{variable.name}' is not one. Fix it with --set.")
        parameter_ports.append(replace(port(variable), tunable=False))

    check_port_counts(len(input_ports) + len(parameter_ports), len(output_ports))
    whole_arrays = {
        qualified(instance, name): [qualified(instance, each) for each in members[name]] for name in members
    }
    connected = set(spread(dict.fromkeys(connection.target for connection in system.connections), whole_arrays))
    fed = connected | system.signals.keys() | {name for table in system.tables for name in table.names}
    for variable in description.with_causality("input"):
        if qualified(instance, variable.name) in fed and variable.name not in names(input_ports):
            raise InputError(f"The scenario feeds '{variable.name}', so the surrogate needs it. Add it to the inputs.")
    driven = [
        each
        for each in input_ports
        if qualified(instance, each.name) not in (connected if inputs.get(each.name) else fed)
    ]
    if unbounded := [each.name for each in driven if not (inputs.get(each.name) or _declared_range(each))]:
        flags = " ".join(f"--input {name}=LO:HI" for name in unbounded[:6])
        raise InputError(
            f"{description.path.name} declares no range for {', '.join(unbounded[:12])}. "
            f"Give the ranges in which the surrogate will be used: {flags}"
        )
    channels = tuple(_channel(each, _checked(each, inputs.get(each.name) or _declared_range(each))) for each in driven)
    _undrive(system, {qualified(instance, channel.name) for channel in channels})
    varied = {qualified(instance, name): limits for name, limits in parameters.items()} | dict(vary or {})
    if not channels and not varied:
        raise InputError(
            f"Nothing varies from one run of {description.path.name} to the next, so there is nothing to learn. "
            "Give an input a range with --input NAME=LO:HI, or a parameter with --parameter NAME=LO:HI."
        )
    limits = {name: limits for name, limits in outputs.items() if limits}
    return Plant(
        description, system, instance, input_ports, output_ports, tuple(parameter_ports), channels, varied, limits
    )


def _chosen(description: Description, role: str, wanted: Mapping[str, object]) -> list[Variable]:
    def fits(variable: Variable) -> bool:
        if role == "output":
            return variable.causality in ("output", "local")
        if role == "parameter":
            start_value = variable.causality in ("local", "output") and variable.initial == "exact"
            return variable.causality == role or (start_value and variable.variability != "constant")
        return variable.causality == role

    if not wanted:
        plain = (each for each in description.with_causality(role) if each.is_real and not each.dimensions)
        return [each for each in plain if not each.alias_of and not each.name.startswith("surrogate.")]
    for name in wanted:
        if (variable := description.variables.get(name)) is None:
            valid = [each.name for each in description.with_causality(role)]
            raise unknown_name(
                role,
                name,
                valid or [each.name for each in description.variables.values() if fits(each)],
                description.path.name,
            )
        if not fits(variable):
            raise InputError(
                f"'{name}' cannot serve as {'a' if role == 'parameter' else 'an'} {role}: in {description.path.name} "
                f"its causality is {variable.causality}. List the variables with: pysurr info {description.path}"
            )
        if variable.dimensions or variable.type in ("String", "Binary", "Clock"):
            raise InputError(f"'{name}' is not a single number or Boolean, which is all a surrogate has. Leave it out.")
    return [description.variables[name] for name in wanted]


def _declared_range(port: Port) -> Range | None:
    if port.type == "Boolean":
        return 0, 1
    low = port.minimum if port.minimum is not None and port.minimum > -_NO_BOUND else -math.inf
    high = port.maximum if port.maximum is not None and port.maximum < _NO_BOUND else math.inf
    if math.isinf(high - low) and port.nominal:
        low, high = max(low, port.start - abs(port.nominal)), min(high, port.start + abs(port.nominal))
    return (low, high) if 0 < high - low < math.inf else None


def _checked(port: Port, limits: Range | None) -> Range:
    assert limits is not None
    low, high = limits
    if (port.minimum is not None and low < port.minimum) or (port.maximum is not None and high > port.maximum):
        allowed = ":".join("" if bound is None else f"{bound:g}" for bound in (port.minimum, port.maximum))
        raise InputError(f"The range {low:g}:{high:g} of '{port.name}' exceeds the FMU's own, {allowed}. Narrow it.")
    if port.type != "Float64" and (low % 1 or high % 1):
        raise InputError(f"'{port.name}' takes whole numbers only. Give it a range of whole numbers.")
    return low, high


def _channel(port: Port, limits: Range) -> Channel:
    low, high = limits
    return Channel(port.name, low, high, min(max(port.start, low), high), port.type != "Float64")


def _undrive(system: System, inputs: set[str]) -> None:
    """Takes away whatever the scenario itself gives these inputs."""
    system.signals = {name: signal for name, signal in system.signals.items() if name not in inputs}
    system.changes = [change for change in system.changes if change.name not in inputs]
    system.values = {name: value for name, value in system.values.items() if name not in inputs}
    rest = ({name: column for name, column in table.columns.items() if name not in inputs} for table in system.tables)
    system.tables = [replace(table, columns=left) for table, left in zip(system.tables, rest, strict=True) if left]
