"""What stands on a virtual rig: FMUs that advance by the frames' time, and the flaws of real channels."""

import math
import random
from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import call
from pathlib import Path

import numpy as np

from cosim.errors import InputError, RunError, unknown_name
from cosim.files import PathLike
from cosim.fmu.describe import describe
from cosim.master.simulation import Simulation
from cosim.signals.table import Table
from cosim.system.assemble import assemble
from cosim.system.names import Port
from cosim.system.system import System, Value
from cosim.system.wiring import wire

TICK = 1 / 768e6
"""Seconds. It divides a microsecond, 1/60 s and 1/4096 s."""
_MAX_STEPS = 2**61
_STEPS_PER_ROW = 2**30
"""Next to no rows, since the rig keeps its own."""


@dataclass(frozen=True)
class Bench:
    """The system, and its variables by the names of the channels."""

    system: System
    commands: dict[str, str]
    measures: dict[str, str]
    noise: Mapping[str, float]
    quantisation: Mapping[str, float]
    delay: Mapping[str, float]
    units: dict[str, str]
    seed: int


def specimen_system(
    source: System | PathLike, actuator: PathLike | None, connect: Mapping[str, str], values: Mapping[str, Value]
) -> System:
    """An actuator is joined to the specimen as `connect` says, and wherever an output and an input share a name."""
    if actuator is None:
        system = assemble(source)
    elif isinstance(source, System) or Path(source).suffix.lower() != ".fmu":
        raise InputError("An actuator goes with a specimen FMU. Add it to the scenario instead.")
    else:
        system = System().add("actuator", actuator).add("specimen", source)
        fmus = {name: describe(component.fmu) for name, component in system.components.items()}
        for giver, taker in (("actuator", "specimen"), ("specimen", "actuator")):
            offered = {variable.name for variable in fmus[giver].with_causality("output")}
            for variable in fmus[taker].with_causality("input"):
                if variable.name in offered and f"{taker}.{variable.name}" not in connect:
                    system.connect(f"{giver}.{variable.name}", f"{taker}.{variable.name}")
        if not system.connections and not connect:
            raise InputError("The actuator and the specimen share no names. Join them: --connect specimen.u=actuator.x")
    for target, origin in connect.items():
        system.connect(origin, target)
    system.values.update(values)
    return system


def bench(
    system: System,
    commands: Sequence[str] | None,
    measures: Sequence[str] | None,
    flaws: Mapping[str, Mapping[str, float] | float | None],
    seed: int,
) -> Bench:
    """By default the commands are the inputs that nothing drives, and the measurements are all outputs."""
    wiring = wire(system, interactive=True)
    inputs = [port for port in wiring.names.with_causality("input") if port not in wiring.links]
    outputs = wiring.names.with_causality("output")

    def choose(wanted: Sequence[str] | None, usual: list[Port], kind: str) -> dict[str, Port]:
        usual = [port for port in usual if port.variable.is_real and not port.key[1].startswith("surrogate.")]
        known = {port.key[1]: port for port in usual} | {port.name: port for port in usual}  # the specimen's win
        for name in wanted or ():
            if name not in known:
                raise unknown_name(kind, name, known)
        if not (chosen := {name: known[name] for name in wanted or [port.name for port in usual]}):
            raise InputError(f"The rig has no real {kind}. It needs an input to command and an output to measure.")
        return chosen

    commanded, measured = choose(commands, inputs, "free input"), choose(measures, outputs, "output")
    by_channel = {}
    for flaw, given in flaws.items():
        sizes = (
            given if isinstance(given, Mapping) else dict.fromkeys(commanded if flaw == "delay" else measured, given)
        )
        known = commanded | measured if flaw == "delay" else measured
        by_channel[flaw] = {name: size for name, size in sizes.items() if size}
        for name, size in by_channel[flaw].items():
            if name not in known:
                raise unknown_name("channel", name, known, f"the {flaw}")
            if not 0 < size < math.inf:
                raise InputError(f"The {flaw} of '{name}' must be a finite number, 0 or more, not {size}.")
    units = {name: port.variable.unit.name for name, port in (commanded | measured).items() if port.variable.unit}
    inward, outward = ({name: port.name for name, port in ports.items()} for ports in (commanded, measured))
    noise, quantisation, delay = (by_channel[flaw] for flaw in ("noise", "quantisation", "delay"))
    return Bench(system, inward, outward, noise, quantisation, delay, units, seed)


class _Delay:
    """Linear between the samples that it is given."""

    def __init__(self, seconds: float, time: float, value: float) -> None:
        self._seconds = seconds
        self._samples = deque([(time, value)])

    def __call__(self, time: float, value: float) -> float:
        samples, past = self._samples, time - self._seconds
        if samples[-1][0] >= time:
            samples.pop()
        samples.append((time, value))
        while len(samples) > 2 and samples[1][0] <= past:
            samples.popleft()
        if past <= samples[0][0]:
            return samples[0][1]
        (before, old), (after, new) = samples[0], samples[1]
        return old + (new - old) * (past - before) / (after - before)


class Plant:
    """It follows the master's rule, so that a test on it gives what coupling the FMUs directly would."""

    def __init__(self, bench: Bench) -> None:
        system = bench.system
        steps = [each for each in (system.settings.step, *(fmu.step for fmu in system.components.values())) if each]
        self._step, self._leaps, self._steps_taken = min(steps, default=TICK), not steps, 0
        self.simulation = Simulation(system, step=self._step, interval=self._step * _STEPS_PER_ROW, parallel=False)
        self._start = self.simulation.time
        self.bench = bench
        self.is_hardware = self.simulation.moves_hardware
        self._inputs, self._outputs = list(bench.commands.values()), list(bench.measures.values())
        self._setters = [self.simulation.setter(name) for name in self._inputs]
        self._getters = [self.simulation.getter(name) for name in self._outputs]
        self._commands: Sequence[float] = tuple(self.simulation[name] for name in self._inputs)

        def delay(name: str, variable: str) -> _Delay | None:
            return _Delay(bench.delay[name], self._start, self.simulation[variable]) if name in bench.delay else None

        # Only the channels with flaws are listed, since a master waits while a frame is answered.
        self._late = [(index, each) for index, names in enumerate(bench.commands.items()) if (each := delay(*names))]
        sensors = [
            (index, delay(name, variable), bench.noise.get(name), bench.quantisation.get(name))
            for index, (name, variable) in enumerate(bench.measures.items())
        ]
        self._sensors = [sensor for sensor in sensors if any(sensor[1:])]
        self._gauss = random.Random(bench.seed).gauss
        self._log = array("d")

    def _read(self) -> list[float]:
        self.simulation.exchange()
        return list(map(call, self._getters))

    def _move_to(self, time: float) -> bool:
        if abs(time - self._start) > _MAX_STEPS * self._step:
            raise RunError(f"the time {time:g} s is too far from the start")
        steps = round((time - self._start) / self._step) - self._steps_taken
        if steps < 0:
            raise RunError(
                f"the time went back from {self.simulation.time:.9g} s to {time:.9g} s, which a specimen cannot"
            )
        self._steps_taken += steps
        if steps and self._leaps:
            self.simulation.leap(steps)
        elif steps:
            self.simulation.run_until(self._start + self._steps_taken * self._step)
        return steps > 0

    def respond(self, time: float, commands: Sequence[float]) -> list[float]:
        """The measurements at `time`, with the commands for that time."""
        if not math.isfinite(time + sum(commands)):
            raise RunError("a command or its time was not finite")
        applied = list(commands)
        for index, late in self._late:
            applied[index] = late(time, applied[index])
        if not self.is_hardware:
            self._move_to(time)
        for index, setter in enumerate(self._setters):
            setter(applied[index])
        if self.is_hardware:
            if not self._move_to(time) and tuple(commands) != self._commands:
                raise RunError(
                    f"a second, different command came for t = {time:.9g} s. Hardware cannot repeat a step: "
                    "use an explicit integrator, or a linear algorithm"
                )
            self._commands = tuple(commands)
        values = self._read()
        self._log.fromlist([time, *commands, *values])
        for index, delay, noise, step in self._sensors:
            value = delay(time, values[index]) if delay else values[index]
            if noise:
                value += self._gauss(0, noise)
            values[index] = round(value / step) * step if step else value
        return values

    def stiffness(self, size: int) -> np.ndarray:
        """Of the first measurements against the first commands, now. Hardware is never probed: its tangent is zero."""
        matrix = np.zeros((size, size))
        for column in range(0 if self.is_hardware else size):
            name = self._inputs[column]
            value = self.simulation[name]
            change, sides = 1e-6 * max(abs(value), 1e-3), []
            for probe in (value + change, value - change, value):
                self.simulation[name] = probe
                sides.append(np.array(self._read()[:size]))
            matrix[:, column] = (sides[0] - sides[1]) / (2 * change)
        return matrix

    def log(self) -> Table:
        """Each frame's commands, and the true values of what was measured."""
        names = [*self.bench.commands, *self.bench.measures]
        time, *columns = np.array(self._log).reshape(-1, 1 + len(names)).T
        return Table(time, dict(zip(names, columns, strict=True)), self.bench.units)
