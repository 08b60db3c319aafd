"""The variables of a surrogate FMU and what depends on what, the same for every wrapper."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import casadi
import numpy as np

from cosim.errors import InputError
from cosim.fmu.description import Unit
from pysurr.surrogates.definition import Port, Surrogate, names
from pysurr.surrogates.simulate import trajectory
from pysurr.surrogates.symbolic import Symbolic, dependencies, trace

Role = Literal["input", "parameter", "output", "flag", "start", "state", "derivative", "time"]

SNAP = 1e-6
"""A time within this many steps of a grid point counts as being on it."""
LONGEST_STEP = 1e10
"""In steps of the grid."""
HALVINGS, RUNGS = 48, 61
"""An affine surrogate takes any step as a sum of RUNGS doubling lengths, from the grid's step halved HALVINGS times."""
MAX_NUMBERS = 200_000
"""In a surrogate's arrays."""
MAX_STATES, MAX_CONTINUOUS_STATES = 2000, 300


@dataclass(frozen=True)
class Slot:
    """A variable of the FMU. Its position in the layout is its value reference."""

    role: Role
    port: Port


class Layout:
    def __init__(self, surrogate: Surrogate) -> None:
        self.surrogate = surrogate
        if (numbers := sum(max(array.size, *array.shape) for array in surrogate.arrays.values())) > MAX_NUMBERS:
            raise InputError(f"The surrogate has {numbers:,} weights. The limit is {MAX_NUMBERS:,}; fit a smaller one.")
        self.traced = trace(surrogate)
        self.states: int = self.traced.x.numel()
        if self.states > (most := MAX_CONTINUOUS_STATES if surrogate.continuous else MAX_STATES):
            raise InputError(f"The surrogate has {self.states} states. The limit is {most}; fit a smaller one.")
        if not np.isfinite(self.traced.default_start).all():
            raise InputError("The surrogate's start state is not finite. Check the start values of its ports.")
        self.model_exchange = surrogate.continuous and all(port.type == "Float64" for port in surrogate.outputs)
        self.slots = self._slots()

    def references(self, *roles: Role) -> list[int]:
        return [reference for reference, slot in enumerate(self.slots) if slot.role in roles]

    def start(self, traced: Symbolic, chosen: Any) -> Any:
        """The start state, when the user has `chosen` what it is at the ports' start values."""
        return traced.start + (chosen - casadi.DM(self.traced.default_start))

    def flag(self, traced: Symbolic) -> Any:
        """1 if any port is outside the envelope, else 0."""
        ports = casadi.vertsplit(casadi.vertcat(traced.v, traced.outputs))
        values = dict(zip(names(self.surrogate.ports), ports, strict=True))
        envelope = self.surrogate.envelope.items()
        excesses = [casadi.fmax(low - values[name], values[name] - high) for name, (low, high) in envelope]
        return reduce(casadi.fmax, excesses or [type(traced.x)(0)]) > 0

    def dependencies(self, initially: bool) -> dict[int, list[int]]:
        """For each computed variable, the references of those that it directly depends on."""
        traced = self.traced
        flag = self.flag(traced) if self.surrogate.envelope else casadi.SX(0, 1)
        derivatives = traced.evolve if self.surrogate.continuous else casadi.SX(0, 1)
        unknowns = self.references("output", "flag", "state", "derivative")
        if initially:
            chosen = casadi.SX.sym("chosen", self.states)
            results = casadi.vertcat(traced.outputs, flag, traced.x, derivatives)
            results = casadi.substitute(results, traced.x, self.start(traced, chosen))
            symbols, knowns = casadi.vertcat(traced.v, chosen), self.references("input", "parameter", "start")
        else:
            # The flag judges the step that has just ended, so that it adds no feed-through.
            flag = casadi.substitute(flag, traced.v, casadi.SX.sym("held", traced.v.numel()))
            results = casadi.vertcat(traced.outputs, flag, traced.x, derivatives)
            symbols, knowns = casadi.vertcat(traced.v, traced.x), self.references("input", "parameter", "state")
        found = dependencies(results, symbols)
        return {unknown: [knowns[index] for index in row] for unknown, row in zip(unknowns, found, strict=True)}

    def _slots(self) -> list[Slot]:
        surrogate = self.surrogate
        taken = names(surrogate.ports)
        prefix, time = "surrogate", "time"
        while any(name.removeprefix("der(").startswith(f"{prefix}.") for name in taken):
            prefix += "_"
        while time in taken:
            time += "_"
        flag = Port(f"{prefix}.outside_envelope", description="1 if the last step ended outside the trained ranges")
        states = [
            Port(f"{prefix}.state[{number}]", nominal=nominal) for number, nominal in enumerate(self._nominals(), 1)
        ]
        starts = [
            replace(state, name=f"{prefix}.start[{number}]", start=start, description=f"Start of state {number}")
            for number, (state, start) in enumerate(zip(states, self.traced.default_start.tolist(), strict=True), 1)
        ]
        groups: dict[Role, Any] = {
            "input": surrogate.inputs,
            "parameter": surrogate.parameters,
            "output": surrogate.outputs,
            "flag": [flag] if surrogate.envelope else [],
            "start": starts,
            "state": states,
            "derivative": [Port(f"der({state.name})") for state in states if surrogate.continuous],
            "time": [Port(time, Unit("s", (0, 0, 1, 0, 0, 0, 0, 0)))],
        }
        return [Slot(role, port) for role, ports in groups.items() for port in ports]

    def _nominals(self) -> list[float | None]:
        """Solvers scale their tolerance by these, so a state in metres must not be left with the default of 1."""
        surrogate = self.surrogate
        if not surrogate.continuous or not self.states:
            return [None] * self.states
        sizes = np.array(surrogate.state_nominals, dtype=float)
        if len(sizes) != self.states:
            ranges = [
                surrogate.envelope.get(port.name, port.start + np.array([-1, 1]) * (port.nominal or 1))
                for port in surrogate.inputs
            ]
            low, high = np.array(ranges, dtype=float).reshape(-1, 2).T
            holds = np.repeat(np.random.default_rng(0).random((11, len(ranges))), 2 ** np.arange(11), axis=0)
            with np.errstate(all="ignore"):
                sizes = np.abs(trajectory(surrogate, low + (high - low) * holds)[0]).max(axis=0)
        return [float(f"{size:.2g}") if 0 < size < np.inf else 1.0 for size in sizes]
