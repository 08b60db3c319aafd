"""Makes single FMI calls through FMPy, so that a verdict on an FMU does not rest on our own master."""

import math
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, c_double
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from fmpy import fmi1, fmi2, fmi3

from cosim.errors import RunError
from cosim.fmu.binaries import library_path
from cosim.fmu.description import Description

_CLASSES = {1: (fmi1.FMU1Slave, None), 2: (fmi2.FMU2Slave, fmi2.FMU2Model), 3: (fmi3.FMU3Slave, fmi3.FMU3Model)}
_OLD_TYPE_NAMES = {"Float64": "Real", "Int32": "Integer", "Enumeration": "Integer"}
_MOST_EVENTS_PER_STEP = 10_000


class Ended(RunError):
    """The model ended the simulation itself, which is no fault."""


class Driver:
    """One instance of an unpacked FMU. Instances from one folder share its library, as in most importers."""

    def __init__(self, description: Description, folder: Path, model_exchange: bool = False) -> None:
        interface = description.model_exchange if model_exchange else description.co_simulation
        assert interface is not None
        self.description, self.model_exchange = description, model_exchange
        self.fmu = _CLASSES[description.fmi][model_exchange](
            guid=description.token,
            modelIdentifier=interface.identifier,
            unzipDirectory=str(folder),
            libraryPath=str(library_path(description, interface.identifier, folder)),
            instanceName=f"instance{id(self)}",
            requireFunctions=False,
        )
        self.fmu.instantiate()
        if not self.fmu.component:
            raise RunError("Instantiation failed.")
        self.time = 0.0
        self._solver: Any = None
        self._next_event = math.inf
        self._inputs: dict[str, float] = {}

    def initialise(self, start: float = 0.0, values: Mapping[str, float] | None = None) -> None:
        """`values` are parameters and the first inputs."""
        values = values or {}
        inputs = {name: value for name, value in values.items() if self._is_input(name)}
        self.time, self._solver, self._inputs = start, None, {}
        self.set({name: value for name, value in values.items() if name not in inputs})
        if self.description.fmi == 1:
            self.set(inputs)
            self.fmu.initialize(start)
            return
        if self.description.fmi == 2:
            self.fmu.setupExperiment(startTime=start)
            self.fmu.enterInitializationMode()
        else:
            self.fmu.enterInitializationMode(startTime=start)
        self.set(inputs)
        self.fmu.exitInitializationMode()
        if self.model_exchange:
            self._settle_events()

    def set(self, values: Mapping[str, float]) -> None:
        is_event = self._solver is not None and any(self._inputs.get(name) != each for name, each in values.items())
        if is_event:
            self.fmu.enterEventMode()
        for name, value in values.items():
            variable = self.description.variables[name]
            if self._solver is not None and not is_event and variable.variability != "continuous":
                continue  # it has that value already, and may be set only at events
            self._accessor("set", variable.type)([variable.reference], [value if variable.is_real else int(value)])
        self._inputs.update(values)
        if is_event:
            self._settle_events()

    def get(self, names: Sequence[str]) -> np.ndarray:
        variables = [self.description.variables[name] for name in names]
        return np.array([self._accessor("get", each.type)([each.reference])[0] for each in variables], dtype=float)

    def step_to(self, time: float) -> None:
        if self.model_exchange:
            self._integrate(time)
        elif self.description.fmi == 3:
            if self.fmu.doStep(self.time, time - self.time, noSetFMUStatePriorToCurrentPoint=False)[1]:
                raise Ended
        elif self.description.fmi == 2:
            try:
                self.fmu.doStep(self.time, time - self.time, noSetFMUStatePriorToCurrentPoint=False)
            except fmi1.FMICallException as error:
                if error.status == fmi2.fmi2Discard and self.fmu.getBooleanStatus(fmi2.fmi2Terminated):
                    raise Ended from None
                raise
        else:
            self.fmu.doStep(self.time, time - self.time)
        self.time = time

    def save(self, serialise: bool = False) -> Callable[[], None]:
        """Returns the function that takes the instance back to where it is now."""
        time, next_event, inputs = self.time, self._next_event, dict(self._inputs)
        state = self.fmu.getFMUState()
        if serialise:
            content = self.fmu.serializeFMUState(state)
            self.fmu.freeFMUState(state)
            state = self.fmu.deserializeFMUState(content)

        def restore() -> None:
            self.fmu.setFMUState(state)
            self.time, self._next_event, self._inputs = time, next_event, dict(inputs)
            if self._solver is not None:
                self._solver.reset(time)

        return restore

    def close(self) -> None:
        self.fmu.terminate()
        self.fmu.freeInstance()

    def _is_input(self, name: str) -> bool:
        return self.description.variables[name].causality == "input"

    def _accessor(self, verb: str, type_name: str) -> Any:
        renamed = {"Enumeration": "Int64"} if self.description.fmi == 3 else _OLD_TYPE_NAMES
        return getattr(self.fmu, verb + renamed.get(type_name, type_name))

    def _settle_events(self) -> None:
        update = self.fmu.updateDiscreteStates if self.description.fmi == 3 else self.fmu.newDiscreteStates
        again = True
        while again:
            again, ends, _, _, has_next, next_event = update()
            if ends:
                raise Ended
        self._next_event = next_event if has_next else math.inf
        self.fmu.enterContinuousTimeMode()
        if self._solver is None:
            self._solver = self._new_solver()
        self._solver.reset(self.time)

    def _new_solver(self) -> Any:
        from fmpy.sundials import CVodeSolver

        fmu, description = self.fmu, self.description
        if description.fmi == 3:
            states, indicators = fmu.getNumberOfContinuousStates(), fmu.getNumberOfEventIndicators()
        else:
            states, indicators = len(description.states), description.event_indicators

        def nominals(into: "POINTER[c_double]", count: int) -> None:  # type: ignore[valid-type]
            fmu.getNominalsOfContinuousStates(into, count)
            # OpenModelica's FMUs answer 1 whatever their description says.
            for index, name in enumerate(description.states if len(description.states) == count else ()):
                into[index] = abs(description.variables[name].nominal or into[index])  # type: ignore[index]

        derivatives = fmu.getContinuousStateDerivatives if description.fmi == 3 else fmu.getDerivatives
        calls = fmu.getContinuousStates, fmu.setContinuousStates, derivatives, fmu.getEventIndicators, nominals
        held_inputs = SimpleNamespace(apply=lambda time: None)
        settings = {"relativeTolerance": 1e-8, "maxNumSteps": 100_000}
        return CVodeSolver(states, indicators, *calls, fmu.setTime, held_inputs, self.time, **settings)

    def _integrate(self, end: float) -> None:
        rounding = 1e-13 * max(abs(end), abs(self.time))
        for _ in range(_MOST_EVENTS_PER_STEP):
            target, crossed = self._next_event if self._next_event <= end + rounding else end, False
            if target - self.time > rounding:
                crossed, _, target = self._solver.step(self.time, target)
            self.time = target
            self.fmu.setTime(target)
            wants_event, ends = self.fmu.completedIntegratorStep()
            if ends:
                raise Ended
            if crossed or wants_event or target >= self._next_event:
                self.fmu.enterEventMode()
                self._settle_events()
            if target >= end - rounding:
                return
        raise RunError(f"More than {_MOST_EVENTS_PER_STEP} events in one step at {self.time:g} s.")
