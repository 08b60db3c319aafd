"""One instance of an FMU in this process, for FMI 1, 2 and 3."""

import contextlib
import ctypes
import itertools
import os
from abc import abstractmethod
from collections.abc import Sequence
from ctypes import c_double, c_void_p
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import numpy as np

from cosim.errors import InputError, RunError
from cosim.fmu import library, messages
from cosim.fmu.description import Interface, Variable
from cosim.fmu.member import FATAL, Call, Member, Outcome, Rollback, Setup, Stepper
from cosim.fmu.narrow import C_TYPES, Narrow, get_narrow, set_narrow
from cosim.fmu.values import Texts
from cosim.native.language import WARNING, function_address

MAX_FRESH_OPENMODELICA_INSTANCES = 400
"""Each uses up one of a process's 1,024 thread keys for good. Beyond this many, instances are reset and reused."""

_LAST_SUCCESSFUL_TIME = 2
_REASONS = ("logStatusError", "logStatusFatal")
_openmodelica_instances = itertools.count()


class Instance(Member):
    """As it stands, a co-simulation member; `Integrated` wraps it for Model Exchange."""

    type_names: ClassVar[dict[str, tuple[str, str]]]
    """Where a type differs from FMI 3's: its name in the functions, and its C type."""
    free_name: ClassVar[str] = "FreeInstance"
    terminate_name: ClassVar[str] = "Terminate"

    def __init__(self, setup: Setup, texts: Texts) -> None:
        super().__init__(setup, texts)
        description = setup.description
        interface = description.model_exchange if setup.solver else description.co_simulation
        assert interface is not None
        self.interface: Interface = interface
        self.handle = 0
        self._initialised = self._reusable = False
        self._library = library.borrow(description, interface)
        self._callbacks = messages.callbacks(setup.label.encode(), description)

    @property
    @abstractmethod
    def _prefix(self) -> str: ...

    @abstractmethod
    def _instantiate(self, name: bytes, token: bytes) -> int: ...

    @abstractmethod
    def _enter_initialisation(self, start: float, stop: float | None) -> None: ...

    def function(self, name: str) -> Any:
        try:
            return self._library.functions[self._prefix + name]
        except AttributeError:
            raise InputError(
                f"The binary in {self.setup.description.path} lacks {self._prefix}{name}. Export the FMU again."
            ) from None

    def address(self, name: str) -> int:
        return function_address(self.function(name))

    def call(self, name: str, *arguments: Any) -> None:
        status = self.function(name)(c_void_p(self.handle), *arguments)
        if status > WARNING:
            raise self.failure(f"in {self._prefix}{name}", status)

    def _construct(self, name: str, *arguments: Any) -> int:
        constructor = self.function(name)
        constructor.restype = c_void_p
        return constructor(*arguments) or 0

    def _write_values(self, *causalities: str) -> None:
        for name, values in self.setup.values.items():
            variable = self.setup.description.variables[name]
            if variable.causality in causalities:
                self.write(variable, values)

    def enter_initialisation(self, start: float, stop: float | None) -> None:
        description, parked = self.setup.description, self._library.parked.pop(bool(self.setup.solver), 0)
        self.handle = parked or self._instantiate(self.setup.label.encode(), description.token.encode())
        if description.from_openmodelica and description.fmi == 2:
            self._reusable = next(_openmodelica_instances) > MAX_FRESH_OPENMODELICA_INSTANCES
        if not self.handle:
            raise RunError(f"'{self.setup.label}' could not be instantiated.")
        self._ask_for_reasons()
        self._configure()
        # Some FMUs ignore start values that arrive in initialisation mode.
        self._write_values("parameter", "calculatedParameter", "local", "output")
        self._enter_initialisation(start, stop)
        self._write_values("input")

    def _ask_for_reasons(self) -> None:
        """An FMU need not say why it fails unless these log categories are on. Debug logging as a whole is slow."""
        if wanted := [name.encode() for name in _REASONS if name in self.setup.description.log_categories]:
            categories = (ctypes.c_char_p * len(wanted))(*wanted)
            with contextlib.suppress(InputError):
                self.function("SetDebugLogging")(c_void_p(self.handle), 1, ctypes.c_size_t(len(wanted)), categories)

    def _configure(self) -> None:
        """Set structural parameters, where the FMI version has them."""

    def exit_initialisation(self) -> None:
        self.call("ExitInitializationMode")
        self._initialised = True

    def access(self, variables: Sequence[Variable], writing: bool) -> Call:
        kind = variables[0].type
        name, c_type = self.type_names.get(kind, (kind, kind))
        function = self.address(f"{'Set' if writing else 'Get'}{name}")
        references = self.memory.keep(np.array([variable.reference for variable in variables], "u4"))
        size = sum(map(self.setup.size, variables))
        if kind == "String":
            return self._text_access(Call(function, self.handle, references, len(variables)), variables[0], writing)
        if c_type not in C_TYPES:
            return Call(function, self.handle, references, len(variables))
        port = Narrow(function, self.handle, C_TYPES.index(c_type), self.memory.zeros(size))
        return Call((set_narrow if writing else get_narrow).address, self.memory.keep(port), references, len(variables))

    def _text_access(self, raw: Call, variable: Variable, writing: bool) -> Call:
        function = raw.in_python()

        def transfer(cells: np.ndarray) -> int:
            strings = (ctypes.c_char_p * len(cells))()
            if writing:
                strings[:] = [text.encode() for text in self.texts.decode(variable, cells)]
            status = function(np.frombuffer(memoryview(strings), "i8"))
            if not writing and status <= WARNING:
                cells[:] = self.texts.encode(variable, [(text or b"").decode(errors="replace") for text in strings])
            return status

        return self._interpreted(transfer)

    def stepper(self, may_roll_back: bool) -> Stepper:
        return Stepper(self.address("DoStep"), self.handle, flag=not may_roll_back)

    def rollback(self) -> Rollback | None:
        # OpenModelica's saved states are incomplete, and plain pythonfmu's hold only the declared variables.
        description = self.setup.description
        if not self.interface.saves_state or description.from_openmodelica or description.tool.startswith("PythonFMU"):
            return None
        state = "FMUState" if description.fmi == 3 else "FMUstate"
        return Rollback(self.handle, *(self.address(verb + state) for verb in ("Get", "Set", "Free")))

    def note_failure(self, status: int) -> None:
        super().note_failure(status)
        self._library.corrupted |= status == FATAL

    def close(self, healthy: bool) -> None:
        if not self.handle or self._library.corrupted:
            return
        healthy &= not self.has_failed
        try:
            if healthy and self._initialised:
                self.call(self.terminate_name)
                if self._reusable:
                    self.call("Reset")
                    self._library.parked[bool(self.setup.solver)], self.handle = self.handle, 0
        finally:
            if self.handle and not self._library.corrupted:
                self.function(self.free_name)(c_void_p(self.handle))
            self.handle = 0
        self._library.in_use = not healthy or self.interface.single_instance


class Fmi1Instance(Instance):
    type_names: ClassVar = {
        "Float64": ("Real", "Float64"),
        "Int32": ("Integer", "Int32"),
        "Enumeration": ("Integer", "Int32"),
        "Boolean": ("Boolean", "UInt8"),
    }
    free_name = "FreeSlaveInstance"
    terminate_name = "TerminateSlave"

    @property
    def _prefix(self) -> str:
        return f"{self.interface.identifier}_fmi"

    def _instantiate(self, name: bytes, token: bytes) -> int:
        location, kind = self._library.folder.as_uri().encode(), b"application/x-fmu-sharedlibrary"
        return self._construct("InstantiateSlave", name, token, location, kind, c_double(0), 0, 0, self._callbacks, 0)

    def _enter_initialisation(self, start: float, stop: float | None) -> None:
        self._span = c_double(start), stop is not None, c_double(stop or 0)

    def allow_reading(self) -> None:
        # FMI 1 has no initialisation mode, and no outputs before this call.
        self.call("InitializeSlave", *self._span)
        self._initialised = True

    def exit_initialisation(self) -> None:
        pass

    def access(self, variables: Sequence[Variable], writing: bool) -> Call:
        if not any(variable.negated for variable in variables):
            return super().access(variables, writing)
        plain = super().access(variables, writing).in_python()

        def negate(cells: np.ndarray) -> np.ndarray:
            for cell, variable in zip(cells[:, None], variables, strict=True):
                if variable.negated:
                    value = self.texts.decode(variable, cell)
                    cell[:] = self.texts.encode(variable, ~value if variable.type == "Boolean" else -value)
            return cells

        def get(cells: np.ndarray) -> int:
            status = plain(cells)
            negate(cells)
            return status

        return self._interpreted((lambda cells: plain(negate(cells.copy()))) if writing else get)

    def stepper(self, may_roll_back: bool) -> Stepper:
        return Stepper(self.address("DoStep"), self.handle, flag=True)


class Fmi2Instance(Instance):
    type_names: ClassVar = Fmi1Instance.type_names | {"Boolean": ("Boolean", "Int32")}
    _prefix = "fmi2"

    def _instantiate(self, name: bytes, token: bytes) -> int:
        resources = resource_uri(self._library.folder).encode()
        return self._construct("Instantiate", name, not self.setup.solver, token, resources, self._callbacks, 0, 0)

    def _enter_initialisation(self, start: float, stop: float | None) -> None:
        self.call("SetupExperiment", *_experiment(self.setup, start, stop))
        self.call("EnterInitializationMode")

    def stepper(self, may_roll_back: bool) -> Stepper:
        return Stepper(self.address("DoStep"), self.handle, not may_roll_back, self.address("GetBooleanStatus"))

    def end_time(self, outcome: Outcome) -> float:
        time = c_double(outcome.time)
        self.function("GetRealStatus")(c_void_p(self.handle), _LAST_SUCCESSFUL_TIME, ctypes.byref(time))
        return time.value


class Fmi3Instance(Instance):
    type_names: ClassVar = {"Enumeration": ("Int64", "Int64"), "Boolean": ("Boolean", "UInt8")}
    _prefix = "fmi3"

    def _instantiate(self, name: bytes, token: bytes) -> int:
        resources = os.fsencode(self._library.folder / "resources") + os.sep.encode()
        if self.setup.solver:
            return self._construct("InstantiateModelExchange", name, token, resources, 0, 0, None, self._callbacks)
        options = 0, 0, 0, 0, None, ctypes.c_size_t(0), None, self._callbacks, None
        return self._construct("InstantiateCoSimulation", name, token, resources, *options)

    def _configure(self) -> None:
        if any(variable.name in self.setup.values for variable in self._structural_parameters()):
            self.call("EnterConfigurationMode")
            self._write_values("structuralParameter")
            self.call("ExitConfigurationMode")

    def _structural_parameters(self) -> list[Variable]:
        return self.setup.description.with_causality("structuralParameter")

    def _enter_initialisation(self, start: float, stop: float | None) -> None:
        self.call("EnterInitializationMode", *_experiment(self.setup, start, stop))


def resource_uri(folder: Path) -> str:
    """FMI 2's name for the resources of an unpacked FMU."""
    resources = folder / "resources"
    # pythonfmu undoes no escape but that of a space, and crashes on a folder that it cannot find.
    return unquote(resources.as_uri()) if (resources / "slavemodule.txt").exists() else resources.as_uri()


def _experiment(setup: Setup, start: float, stop: float | None) -> tuple[Any, ...]:
    tolerance = setup.solver_tolerance
    return tolerance is not None, c_double(tolerance or 0), c_double(start), stop is not None, c_double(stop or 0)


def new_instance(setup: Setup, texts: Texts) -> Instance:
    versions: dict[int, Any] = {1: Fmi1Instance, 2: Fmi2Instance, 3: Fmi3Instance}
    instance: Instance = versions[setup.description.fmi](setup, texts)
    return instance
