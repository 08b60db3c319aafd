"""An FMU in a process of its own, behind calls that look to the loop like any other member's."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cosim.errors import RunError
from cosim.fmu.description import Variable
from cosim.fmu.member import Call, Member, Outcome, Setup, Stepper
from cosim.fmu.start import new_member
from cosim.fmu.values import Texts
from cosim.native.language import DISCARD, OK, WARNING
from cosim.process import Process, ProcessDied

_Step = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, *[ctypes.c_double] * 2, *[ctypes.c_int64] * 5, ctypes.c_double)


class Host:
    """Lives in the other process. Values cross as cells, or as strings where they are texts."""

    def __init__(self, setup: Setup) -> None:
        self._member = new_member(setup, Texts())
        self._calls: list[tuple[Any, Variable, int]] = []
        self._outcome = Outcome(time=np.nan)

    def invoke(self, method: str, *arguments: Any) -> None:
        getattr(self._member, method)(*arguments)

    def prepare_access(self, variables: Sequence[Variable], writing: bool) -> int:
        call = self._member.access(variables, writing).in_python()
        self._calls.append((call, variables[0], sum(map(self._member.setup.size, variables))))
        return len(self._calls) - 1

    def access(self, number: int, values: list[Any] | None) -> list[Any]:
        call, variable, size = self._calls[number]
        texts = self._member.texts
        cells = np.zeros(size, "i8") if values is None else texts.encode(variable, values)
        self._check(call(cells))
        return list(texts.decode(variable, cells).tolist()) if values is None else []

    def prepare_steps(self) -> None:
        self._stepper = self._member.stepper(may_roll_back=False)
        self._step = _Step(self._stepper.function)

    def step(self, time: float, step: float, end: float) -> tuple[int, float]:
        stepper, out = self._stepper, ctypes.addressof(self._outcome)
        status = self._step(stepper.context, time, step, stepper.flag, out, out + 8, out + 16, out + 24, end)
        if status == DISCARD and stepper.asks_to_end:
            ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 3)(stepper.asks_to_end)(stepper.context, 3, out + 8)
        self._check(OK if self._outcome.ends_run and status <= DISCARD else status)
        return self._outcome.ends_run, self._member.end_time(self._outcome) if self._outcome.ends_run else end

    def _check(self, status: int) -> None:
        if status > WARNING:
            raise RunError(self._member.explain(status))


class Isolated(Member):
    def __init__(self, setup: Setup, texts: Texts) -> None:
        super().__init__(setup, texts)
        self._process = Process(f"{__name__}:Host", replace(setup, isolated=False), capture=False)

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return self._process.call(method, *arguments)
        except ProcessDied as death:
            raise RunError(f"it {death}") from None

    def _invoke(self, method: str, *arguments: Any) -> None:
        try:
            self._process.call("invoke", method, *arguments)
        except ProcessDied as death:
            raise RunError(f"'{self.setup.label}' {death} while starting or ending.") from None

    def access(self, variables: Sequence[Variable], writing: bool) -> Call:
        number, variable = self._ask("prepare_access", variables, writing), variables[0]

        def transfer(cells: np.ndarray) -> None:
            if writing:
                self._ask("access", number, self.texts.decode(variable, cells).tolist())
            else:
                cells[:] = self.texts.encode(variable, self._ask("access", number, None))

        return self._interpreted(transfer)

    def stepper(self, may_roll_back: bool) -> Stepper:
        self._ask("prepare_steps")

        def step(context: int, time: float, length: float, flag: int, out: int, *rest: float) -> int:
            def remotely() -> None:
                outcome = Outcome.from_address(out)
                outcome.ends_run, outcome.time = self._ask("step", time, length, rest[-1])

            return self._as_status(remotely)

        return Stepper(self.memory.keep(_Step(step)), 0)

    def enter_initialisation(self, start: float, stop: float | None) -> None:
        self._invoke("enter_initialisation", start, stop)

    def allow_reading(self) -> None:
        self._invoke("allow_reading")

    def exit_initialisation(self) -> None:
        self._invoke("exit_initialisation")

    def close(self, healthy: bool) -> None:
        try:
            if healthy:
                self._invoke("close", healthy)
        finally:
            self._process.close()
