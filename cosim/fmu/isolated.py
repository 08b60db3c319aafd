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
from cosim.native.language import WARNING
from cosim.process import Process, ProcessDied

_Step = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, *[ctypes.c_double] * 2, *[ctypes.c_int64] * 5, ctypes.c_double)
_Query = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 3)


class Host:
    """Lives in the other process. Values cross as cells, or as strings where they are texts."""

    def __init__(self, setup: Setup) -> None:
        self._member = new_member(setup, Texts())
        self._calls: list[tuple[Any, Variable, int]] = []
        self._outcome = Outcome(time=np.nan)

    def invoke(self, method: str, *arguments: Any) -> Any:
        return getattr(self._member, method)(*arguments)

    def prepare_access(self, variables: Sequence[Variable], writing: bool) -> int:
        call = self._member.access(variables, writing).in_python()
        self._calls.append((call, variables[0], sum(map(self._member.setup.size, variables))))
        return len(self._calls) - 1

    def access(self, number: int, values: list[Any] | None) -> tuple[int, list[Any] | None]:
        call, variable, size = self._calls[number]
        texts = self._member.texts
        cells = np.zeros(size, "i8") if values is None else texts.encode(variable, values)
        status = call(cells)
        return status, texts.decode(variable, cells).tolist() if values is None and status <= WARNING else None

    def prepare_steps(self) -> bool:
        self._stepper = self._member.stepper(may_roll_back=False)
        self._step = _Step(self._stepper.function)
        return bool(self._stepper.asks_to_end)

    def step(self, time: float, step: float, end: float) -> tuple[int, bytes]:
        stepper, out = self._stepper, ctypes.addressof(self._outcome)
        status = self._step(stepper.context, time, step, stepper.flag, out, out + 8, out + 16, out + 24, end)
        return status, bytes(self._outcome)

    def query(self, kind: int) -> tuple[int, bytes]:
        answer = ctypes.c_int64()
        return _Query(self._stepper.asks_to_end)(self._stepper.context, kind, ctypes.addressof(answer)), bytes(answer)


class Isolated(Member):
    def __init__(self, setup: Setup, texts: Texts) -> None:
        super().__init__(setup, texts)
        self._process = Process(f"{__name__}:Host", replace(setup, isolated=False), capture=False)

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return self._process.call(method, *arguments)
        except ProcessDied as death:
            raise RunError(f"it {death}") from None

    def _invoke(self, method: str, *arguments: Any) -> Any:
        try:
            return self._process.call("invoke", method, *arguments)
        except ProcessDied as death:
            raise RunError(f"'{self.setup.label}' {death} while starting or ending.") from None

    def _relay(self, address: int, method: str, *arguments: Any) -> int:
        """Make a call that answers through a pointer, and leave its answer at `address`."""

        def remotely() -> int:
            status, answer = self._ask(method, *arguments)
            ctypes.memmove(address, answer, len(answer))
            return int(status)

        return self._as_status(remotely)

    def access(self, variables: Sequence[Variable], writing: bool) -> Call:
        number, variable = self._ask("prepare_access", variables, writing), variables[0]

        def transfer(cells: np.ndarray) -> int:
            given = self.texts.decode(variable, cells).tolist() if writing else None
            status, values = self._ask("access", number, given)
            if values is not None:
                cells[:] = self.texts.encode(variable, values)
            return int(status)

        return self._interpreted(transfer)

    def stepper(self, may_roll_back: bool) -> Stepper:
        def step(context: int, time: float, length: float, flag: int, out: int, *rest: float) -> int:
            return self._relay(out, "step", time, length, rest[-1])

        query = _Query(lambda context, kind, answer: self._relay(answer, "query", kind))
        asks_to_end = self.memory.keep(query) if self._ask("prepare_steps") else 0
        return Stepper(self.memory.keep(_Step(step)), 0, asks_to_end=asks_to_end)

    def end_time(self, outcome: Outcome) -> float:
        return float(self._invoke("end_time", outcome))

    def explain(self, status: int) -> str:
        return self.fault or str(self._invoke("explain", status))

    def enter_initialisation(self, start: float, stop: float | None) -> None:
        self._invoke("enter_initialisation", start, stop)

    def allow_reading(self) -> None:
        self._invoke("allow_reading")

    def exit_initialisation(self) -> None:
        self._invoke("exit_initialisation")

    def close(self, healthy: bool) -> None:
        try:
            if healthy and not self.has_failed:
                self._invoke("close", healthy)
        finally:
            self._process.close()
