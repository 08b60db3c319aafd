"""Tests of an exported surrogate: systems in which it takes the original's place, with what the original did there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cosim.errors import InputError, RunError
from cosim.fmu.description import Description, shown_name
from cosim.hil.devices import refuse_adapters
from cosim.master.run import RunFailed, run
from cosim.system.load import load_system
from cosim.system.system import Component, System, Value, qualified
from pysurr.exporters.layout import Layout
from pysurr.runs import Run, input_table, instance_of, without_rounding
from pysurr.surrogates.definition import Port, Surrogate, names
from pysurr.validation.free_run import start_state


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    system: System
    instance: str
    """The one that the surrogate replaces."""
    time: np.ndarray
    reference: Run
    warm_up: int = 0
    """Of a log: the first rows, from which the surrogate's start is estimated, and which are not scored."""

    @staticmethod
    def of_log(name: str, log: Run, inputs: Sequence[Port], step: float, warm_up: int) -> "Case":
        system = System({"": Component(Path())}).feed(input_table(inputs, log.inputs, step))
        system.configure(start=0.0, stop=step * (len(log) - 1), step=step)
        return Case(name, system, "", step * np.arange(len(log)), log, warm_up)

    @staticmethod
    def of_scenario(
        path: Path,
        original: Description,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        parameters: Sequence[Port],
        fixed: Mapping[str, Value],
    ) -> "Case":
        """Runs the scenario with the original, at the `fixed` values for which the surrogate is made."""
        system = load_system(path)
        refuse_adapters(system.fmus)
        instance = instance_of(original.path, system, path)
        kept = set(names([*inputs, *outputs, *parameters]))
        for name in sorted(_used(system, instance) - kept - fixed.keys()):
            value, variable = system.values.get(qualified(instance, name)), original.variables.get(name)
            if variable and not (
                isinstance(value, int | float) and variable.is_real and value == float(variable.start or "nan")
            ):
                raise InputError(
                    f"{path} uses '{name}' of {original.path.name}, which the surrogate would not have. "
                    "Add it to the inputs, outputs or parameters, or give it the same value with --set."
                )
        system.values |= {qualified(instance, name): value for name, value in fixed.items() if name not in kept}
        paths = [[qualified(instance, port.name) for port in ports] for ports in (inputs, outputs)]
        system.configure(record=paths[0] + paths[1])
        try:
            table = run(system)
        except RunError as error:
            raise RunError(f"The scenario {path} fails even with the original FMU. {error}") from None
        reference = Run(table.matrix(paths[0]), without_rounding(table.matrix(paths[1]), outputs))
        return Case(path.stem, system, instance, table.time, reference)

    def response(self, surrogate: Surrogate, fmu: Path) -> np.ndarray:
        """The outputs of the surrogate's FMU, which are NaN from where the run failed."""
        system = with_surrogate(self.system, self.instance, surrogate, fmu)
        if self.warm_up:
            system.values |= start_values(surrogate, self.reference, self.time[1] - self.time[0], self.warm_up)
        outputs = np.full(self.reference.outputs.shape, np.nan)
        try:
            table = run(system)
        except RunFailed as failure:
            if not failure.table:
                return outputs
            table = failure.table
        rows = table.matrix(list(system.settings.record))
        if system.settings.tolerance:  # under step control, the two runs have different rows
            return np.array([np.interp(self.time, table.time, column, right=np.nan) for column in rows.T]).T
        outputs[: len(rows)] = rows
        return outputs


def start_values(surrogate: Surrogate, log: Run, step: float, rows: int) -> dict[str, float]:
    """The values of the FMU's start parameters that fit the first rows of a log."""
    parameters = [slot.port.name for slot in Layout(surrogate).slots if slot.role == "start"]
    with np.errstate(all="ignore"):
        return dict(zip(parameters, start_state(surrogate, log, step, rows).tolist(), strict=True))


def with_surrogate(system: System, instance: str, surrogate: Surrogate, fmu: Path) -> System:
    """With the instance's FMU replaced, its outputs recorded, and the values that are built into it dropped."""
    system = system.copy()
    dropped = {qualified(instance, name) for name in _used(system, instance) - set(names(surrogate.ports))}
    started = {shown_name(name) for name in names(surrogate.parameters)}
    dropped |= {qualified(instance, name) for name in names(surrogate.outputs) if name not in started}
    system.values = {name: value for name, value in system.values.items() if name not in dropped}
    system.components[instance] = Component(fmu, step=system.components[instance].step)
    system.settings = replace(system.settings, record=[qualified(instance, name) for name in names(surrogate.outputs)])
    return system


def _used(system: System, instance: str) -> set[str]:
    """The instance's variables that the system sets, drives or connects."""
    ends = [name for connection in system.connections for name in (connection.source, connection.target)]
    driven = [*system.signals, *(name for table in system.tables for name in table.names)]
    used = [*system.values, *ends, *driven, *(change.name for change in system.changes)]
    prefix = qualified(instance, "")
    return {name.removeprefix(prefix) for name in used if name.startswith(prefix)}
