"""A surrogate behind pythonfmu's interface."""

from __future__ import annotations

import ctypes
import json
import math
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from pythonfmu import Fmi2Slave

from .functions import Functions
from .stepping import Discrete, Exact, RungeKutta, State

_BEFORE_START = ("instantiated", "initializing")
_LIVE = (*_BEFORE_START, "stepping")


class Slave(Fmi2Slave):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        # This module may have come from another copy of the FMU, which its host has since deleted.
        resources = Path(self.resources)
        definition = json.loads((resources / "surrogate.json").read_bytes())
        layout = json.loads((resources / str(__package__) / "layout.json").read_bytes())
        self.functions = Functions(definition, layout["has_scalar_code"])
        self.continuous, step = definition["continuous"], definition["step"]
        self.longest_step, self.slack = layout["longest_step"] * step, layout["snap"] * step

        self.variables = [SimpleNamespace(**each) for each in layout["variables"][:-1]]
        trained = definition["envelope"]
        self.envelope = [(at, *trained[each.name]) for at, each in enumerate(self.variables) if each.name in trained]
        counts: dict[str, int] = {}
        for variable in self.variables:
            group = "input" if variable.role == "parameter" else variable.role
            variable.row = counts[group] = counts.get(group, -1) + 1
        self.state = State(self._start_values("input", "parameter"), self._start_values("start"))
        self.default_start = self.state.chosen_start
        self.outputs: list[float] | None = None
        self.stop = math.inf  # not part of a saved state, which a longer run may start from

        self.stepper: Exact | Discrete | RungeKutta
        if layout["shortest_increment"]:
            with np.errstate(all="ignore"):
                self.stepper = Exact(layout["shortest_increment"], step, layout["rungs"])
        else:
            self.stepper = (RungeKutta if self.continuous else Discrete)(self.functions.evolve, step, layout["snap"])

    def setup_experiment(self, start_time: float, stop_time: float | None = None, tolerance: Any = None) -> None:
        self._change_mode("fmi2SetupExperiment", ("instantiated",), "instantiated")
        if not math.isfinite(start_time):
            self._refuse("The start time is not a finite number.")
        self.state.time, self.stop = start_time, math.inf if stop_time is None else stop_time

    def enter_initialization_mode(self) -> None:
        self._change_mode("fmi2EnterInitializationMode", ("instantiated",), "initializing")

    def exit_initialization_mode(self) -> None:
        self._follow_start()
        self._change_mode("fmi2ExitInitializationMode", ("initializing",), "stepping")

    def terminate(self) -> None:
        self._change_mode("fmi2Terminate", ("stepping", "diverged"), "terminated")

    def do_step(self, current_time: float, step_size: float) -> bool:
        state = self.state
        if state.mode != "stepping":
            self._change_mode("fmi2DoStep", (), "stepping")
        if not 0 <= step_size <= self.longest_step:
            self._refuse("The step is negative, not finite or far too long.")
        slack = 0.01 * step_size + self.slack + 1e-7 * abs(state.time)
        if not abs(current_time - state.time) <= slack:
            self._refuse("The step does not begin where the last one ended.")
        if current_time + step_size > self.stop + slack:
            self._refuse("The step passes the stop time that was announced.")
        if step_size:
            state.time = current_time + step_size
            self.stepper.advance(state, step_size)
            self.outputs = None
            if not all(map(math.isfinite, state.x)):
                state.mode = "diverged"
                self._refuse("The surrogate has diverged. Keep its inputs in the trained ranges.")
        return True

    def get_real(self, references: list[int]) -> list[float]:
        return [self._get(reference, "Float64") for reference in references]

    def get_integer(self, references: list[int]) -> list[int]:
        return [math.floor(self._get(reference, "Int32") + 0.5) for reference in references]

    def get_boolean(self, references: list[int]) -> list[bool]:
        return [self._get(reference, "Boolean") >= 0.5 for reference in references]

    def get_string(self, references: list[int]) -> list[str]:
        return [str(self._get(reference, "String")) for reference in references]

    def set_real(self, references: list[int], values: list[float]) -> None:
        self._set(references, values, "Float64")

    def set_integer(self, references: list[int], values: list[int]) -> None:
        self._set(references, values, "Int32")

    def set_boolean(self, references: list[int], values: list[bool]) -> None:
        self._set(references, values, "Boolean")

    def set_string(self, references: list[int], values: list[str]) -> None:
        self._set(references, values, "String")

    def _get_fmu_state(self) -> dict[str, Any]:
        return {"owner": __package__, "state": dict(vars(self.state))}

    def _set_fmu_state(self, saved: dict[str, Any]) -> None:
        if saved.get("owner") != __package__:
            self._refuse("The state was saved by another FMU.")
        self.outputs = None
        vars(self.state).update(saved["state"])

    @staticmethod
    def _fmu_state_from_bytes(state: bytes) -> dict[str, Any]:
        """Raising here would corrupt pythonfmu's references, so damaged bytes are refused when they are restored."""
        try:
            return dict(json.loads(state))
        except (TypeError, ValueError):
            return {}

    def _refuse(self, cause: str) -> NoReturn:
        """An exception is the only way to an error status in pythonfmu.

        It releases these three on every exception and again with the instance, so each needs a spare reference.
        """
        for released in (self, type(self), self.log_queue):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(released))
        if sys.stderr:  # pythonfmu passes the cause to the host only while debug logging is on
            print(f"{self.instance_name}: {cause}", file=sys.stderr, flush=True)
        raise ValueError(cause.replace("%", "%%").replace("#", "##"))

    def _change_mode(self, function: str, allowed: tuple[str, ...], mode: str) -> None:
        if self.state.mode not in allowed:
            self._refuse(f"{function} is not allowed while the instance is {self.state.mode}.")
        self.state.mode = mode

    def _variable(self, reference: int, type_name: str) -> SimpleNamespace:
        if not 0 <= reference < len(self.variables) or self.variables[reference].type != type_name:
            self._refuse(f"{reference} is not the value reference of a variable that this call can take.")
        return self.variables[reference]

    def _set(self, references: list[int], values: list[Any], type_name: str) -> None:
        state = self.state
        knowns, chosen_start = state.knowns.copy(), state.chosen_start
        for reference, value in zip(references, values, strict=True):
            variable = self._variable(reference, type_name)
            modes = _LIVE if variable.role == "input" or variable.tunable else _BEFORE_START
            if variable.role not in ("input", "parameter", "start") or state.mode not in modes:
                self._refuse(f"{variable.name} cannot be set, or not in this mode.")
            if not math.isfinite(value):
                self._refuse(f"{variable.name} was given a value that is not finite.")
            if variable.role == "start":
                chosen_start = chosen_start.copy()
                chosen_start[variable.row] = float(value)
            else:
                knowns[variable.row] = float(value)
        state.knowns, state.chosen_start, self.outputs = knowns, chosen_start, None

    def _get(self, reference: int, type_name: str) -> float:
        variable, state = self._variable(reference, type_name), self.state
        if variable.role in ("input", "parameter", "start"):
            return (state.chosen_start if variable.role == "start" else state.knowns)[variable.row]
        if state.mode in _BEFORE_START:
            if state.mode == "instantiated":
                self._refuse(f"{variable.name} has no value before initialization mode.")
            self._follow_start()
        if variable.role == "output":
            if self.outputs is None:
                is_latched = state.phase and not self.continuous
                self.outputs = self.functions.outputs(state.x, state.held if is_latched else state.knowns)
            value = self.outputs[variable.row]
        elif variable.role == "flag":
            ports = state.held + self.functions.outputs(state.x, state.held)
            value = any(not low <= ports[at] <= high for at, low, high in self.envelope)
        else:
            value = (state.x if variable.role == "state" else self.functions.evolve(state.x, state.knowns))[
                variable.row
            ]
        if not math.isfinite(value):
            self._refuse(f"{variable.name} has overflowed. Stay in the trained ranges.")
        return float(value)

    def _follow_start(self) -> None:
        """Until initialization ends, the state follows the inputs and parameters."""
        state = self.state
        if state.mode == "initializing":
            parts = zip(self.functions.start(state.knowns), state.chosen_start, self.default_start, strict=True)
            state.x, state.held = [start + (chosen - default) for start, chosen, default in parts], state.knowns

    def _start_values(self, *roles: str) -> list[float]:
        return [float(each.start) for each in self.variables if each.role in roles]
