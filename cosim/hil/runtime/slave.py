"""The adapter behind pythonfmu's interface."""

from __future__ import annotations

import ctypes
import json
import sys
import weakref
from pathlib import Path
from typing import Any, NoReturn

from pythonfmu import Fmi2Slave

from .guard import Guard
from .links import Fault

CONFIG = "adapter.json"
PARAMETERS = ("timeout", "resend", "address", "paced")
COUNTERS = ("resent", "rejected")
"""Value references count through the commands, the measurements, the parameters and these."""


class Slave(Fmi2Slave):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.config = config = json.loads((Path(self.resources) / CONFIG).read_bytes())
        self.guard = Guard(config)
        self.commands = [channel["start"] for channel in config["commands"]]
        self.first_measure = len(self.commands)
        self.first_parameter = self.first_measure + len(config["measures"])
        self.inputs = list(range(self.first_measure))
        self.measures = list(range(self.first_measure, self.first_parameter))
        self.start_time = 0.0
        # For a host that resets or frees the FMU, or exits, without terminating it.
        weakref.finalize(self, self.guard.stop)
        if master := sys.modules.get("cosim.hil.devices"):
            master.announce(self.guard)

    def setup_experiment(self, start_time: float, stop_time: float | None = None, tolerance: Any = None) -> None:
        self.start_time = start_time

    def exit_initialization_mode(self) -> None:
        try:
            self.guard.start(self.start_time)
        except Fault as fault:
            self._refuse(str(fault))

    def do_step(self, current_time: float, step_size: float) -> bool:
        try:
            self.guard.step(current_time, step_size, self.commands)
        except Fault as fault:
            self._refuse(str(fault))
        return True

    def terminate(self) -> None:
        if not self.guard.stop():
            self._refuse("The rig was NOT STOPPED, so stop it by hand")

    def get_real(self, references: list[int]) -> list[Any]:
        if references == self.measures:  # what a master asks at every step
            return list(self.guard.measured)
        values = (*self.commands, *self.guard.measured)
        return [values[each] if each < self.first_parameter else self._other(each) for each in references]

    def set_real(self, references: list[int], values: list[Any]) -> None:
        if references == self.inputs:
            self.commands = list(values)
            return
        for reference, value in zip(references, values):  # noqa: B905  (the host's Python may be older than ours)
            if reference < self.first_measure:
                self.commands[reference] = value
            elif 0 <= reference - self.first_parameter < len(PARAMETERS) and self.guard.link is None:
                self.config[PARAMETERS[reference - self.first_parameter]] = value
            else:
                self._refuse("The host set a variable that cannot be set, or not during a test")

    get_integer = get_boolean = get_string = get_real
    set_integer = set_boolean = set_string = set_real

    def _other(self, reference: int) -> Any:
        names = (*PARAMETERS, *COUNTERS)
        if reference - self.first_parameter >= len(names):
            self._refuse(f"{reference} is not the value reference of a variable")
        name = names[reference - self.first_parameter]
        return self.config[name] if name in PARAMETERS else getattr(self.guard.link, name, 0)

    def _get_fmu_state(self) -> NoReturn:
        self._refuse("The state of hardware cannot be saved or restored")

    def _set_fmu_state(self, state: Any) -> NoReturn:
        self._get_fmu_state()

    def _refuse(self, cause: str) -> NoReturn:
        """pythonfmu releases these three on an exception and again with the instance, so each needs a spare."""
        self.guard.stop()
        for released in (self, type(self), self.log_queue):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(released))
        # pythonfmu passes the cause to the host only while debug logging is on.
        if sys.stderr and not self.config.get("host_reports_faults"):
            print(f"{self.instance_name}: {cause}.", file=sys.stderr, flush=True)
        raise RuntimeError(cause.replace("%", "%%").replace("#", "##"))
