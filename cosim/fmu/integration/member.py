"""A Model Exchange FMU together with its solver."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from cosim.errors import InputError
from cosim.fmu.description import Variable
from cosim.fmu.instance import new_instance
from cosim.fmu.integration import events
from cosim.fmu.integration.fixed import fixed_solver
from cosim.fmu.integration.model import CHATTERS, EVENT_LOOPS, STEP_TOO_SMALL, Accuracy, Model, Solver
from cosim.fmu.integration.radau import radau_solver
from cosim.fmu.member import Call, Member, Rollback, Setup, Stepper
from cosim.fmu.values import Texts
from cosim.native.language import WARNING, WORD

DEFAULT_TOLERANCE = 1e-6
MAX_IMPLICIT_STATES = 10_000

_NEVER_SET = np.iinfo("i8").max - 1
_TROUBLES = {
    STEP_TOO_SMALL: "its solver cannot get past t = {time:.9g} s. Look for a singularity or a failed assertion there",
    CHATTERS: "it switches without end at t = {time:.9g} s. Give the switch a hysteresis, or use solver = 'rk4'",
    EVENT_LOOPS: "its discrete states do not settle at t = {time:.9g} s",
}


class Integrated(Member):
    def __init__(self, setup: Setup, texts: Texts) -> None:
        super().__init__(setup, texts)
        self._instance = new_instance(setup, texts)
        description = setup.description
        self._states = [description.variables[name] for name in description.states]
        n = sum(map(setup.size, self._states))
        indicators = description.event_indicators
        if not isinstance(indicators, int):
            indicators = sum(setup.size(description.variables[name]) for name in indicators)

        # The states, the indicators and the inputs held lie together, so that one copy saves them.
        self._held_at: dict[str, int] = {}
        end = n + indicators
        for variable in description.with_causality("input", "parameter"):
            self._held_at[variable.name], end = end, end + setup.size(variable)
        self._words = np.full(end + 1, _NEVER_SET)
        first = self.memory.keep(self._words)
        self._model = Model(
            state_count=n,
            states=first,
            indicator_count=indicators,
            indicators=first + WORD * n,
            trial_indicators=self.memory.zeros(indicators),
            event_info=self.memory.zeros(events.EVENT_INFO_WORDS),
        )
        self._address = self.memory.keep(self._model)
        self._solver = self._new_solver()
        self._model.solver, self._model.advance = self._solver.context, self._solver.advance
        self._model.interpolate = self._solver.interpolate
        # Compiled now, so that the time this takes is not mistaken for a hung FMU.
        for entry in (events.start, events.set_inputs, events.get_outputs, events.do_step):
            entry.load()

    def _new_solver(self) -> Solver:
        setup, n = self.setup, self._model.state_count
        relative = setup.solver_tolerance or min(setup.description.experiment.tolerance or 1, DEFAULT_TOLERANCE)
        if setup.solver == "cvode" and setup.driven and not setup.solver_tolerance:
            relative = max(1e-12, 1e-4 * relative)  # every restart adds a first-order step's error
        # A nominal of 1 is mostly one that nobody set, on a state that may be far smaller.
        sizes = [1e-3 if state.nominal in (None, 0, 1) else abs(state.nominal or 0) for state in self._states]
        absolute = relative * np.repeat(sizes, [setup.size(state) for state in self._states])
        accuracy = Accuracy(relative, absolute, setup.solver_step or math.inf)
        if setup.solver in ("euler", "rk4"):
            return fixed_solver(self._model, accuracy, self.memory, stages=4 if setup.solver == "rk4" else 1)
        if n > MAX_IMPLICIT_STATES:
            raise InputError(
                f"'{setup.label}' has {n} states, and the limit for {setup.solver} is {MAX_IMPLICIT_STATES}. "
                "Use solver = 'rk4' or mode = 'co-simulation'."
            )
        if setup.solver == "cvode" and n:
            from cosim.fmu.integration.cvode import cvode_solver

            return cvode_solver(self._model, accuracy, self.memory)
        return radau_solver(self._model, accuracy, self.memory)

    def enter_initialisation(self, start: float, stop: float | None) -> None:
        instance, model, fmi3 = self._instance, self._model, self.setup.description.fmi == 3
        # A time event within rounding of the stop is still taken, and an FMU must refuse to go past what it is told.
        instance.enter_initialisation(start, None if stop is None else stop + 2e-10 * abs(stop) + 1e-12)
        model.instance, model.time = instance.handle, start
        model.set_time = instance.address("SetTime")
        model.set_states = instance.address("SetContinuousStates")
        model.get_states = instance.address("GetContinuousStates")
        model.get_derivatives = instance.address("GetContinuousStateDerivatives" if fmi3 else "GetDerivatives")
        model.get_indicators = instance.address("GetEventIndicators")
        model.completed_step = instance.address("CompletedIntegratorStep") * instance.interface.needs_completed_step
        model.enter_event_mode = instance.address("EnterEventMode")
        model.update_discrete_states = instance.address("UpdateDiscreteStates" if fmi3 else "NewDiscreteStates")
        model.enter_continuous_mode = instance.address("EnterContinuousTimeMode")

    def exit_initialisation(self) -> None:
        self._instance.exit_initialisation()
        status = events.start(self._address)
        if status > WARNING:
            raise self.failure("in its first event", status)

    def access(self, variables: Sequence[Variable], writing: bool) -> Call:
        inner = self._instance.access(variables, writing)
        if not writing:
            outputs = events.Access(self._address, inner.function, inner.context)
            return Call(events.get_outputs.address, self.memory.keep(outputs), inner.references, inner.count)
        held = [self._held_at[each.name] + i for each in variables for i in range(self.setup.size(each))]
        inputs = events.Access(
            model=self._address,
            function=inner.function,
            context=inner.context,
            discrete=any(variable.variability != "continuous" or not variable.is_real for variable in variables),
            held=self.memory.keep(self._model.states + WORD * np.array(held, "i8")),
        )
        return Call(events.set_inputs.address, self.memory.keep(inputs), inner.references, inner.count)

    def stepper(self, may_roll_back: bool) -> Stepper:
        self._model.may_roll_back = may_roll_back
        return Stepper(events.do_step.address, self._address)

    def rollback(self) -> Rollback | None:
        own, model = self._instance.rollback(), self._model
        snapshot = events.Snapshot(self._address, self.memory.zeros(len(self._words)), len(self._words))
        blocked = 0
        if own:
            snapshot.save, snapshot.restore, snapshot.free = own.save, own.restore, own.free
        elif self.setup.description.from_openmodelica:
            # Between events its continuous states are all that changes. Its inputs do not go back.
            snapshot.count = model.state_count + model.indicator_count
            blocked = ctypes.addressof(model) + Model.event_since_save.offset  # type: ignore[attr-defined]
        else:
            return None
        functions = (each.address for each in (events.save, events.restore, events.free))
        return Rollback(self.memory.keep(snapshot), *functions, blocked)

    def explain(self, status: int) -> str:
        trouble = _TROUBLES.get(self._model.trouble)
        return trouble.format(time=self._model.time) if trouble else self._instance.explain(status)

    def note_failure(self, status: int) -> None:
        self._instance.note_failure(status)

    def close(self, healthy: bool) -> None:
        self._solver.close()
        self._instance.close(healthy)
