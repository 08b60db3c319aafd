"""A system that the caller steps, reading and setting values in between."""

import ctypes
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from cosim.errors import InputError, RunError
from cosim.files import PathLike
from cosim.fmu.values import Texts
from cosim.master.board import Board
from cosim.master.engine import Engine
from cosim.master.timing import Timing
from cosim.native.language import WARNING
from cosim.signals.table import Table
from cosim.system.assemble import assemble
from cosim.system.connectors import passed, ways_onward
from cosim.system.names import Names, Port
from cosim.system.setups import checked_value
from cosim.system.system import System, Value
from cosim.system.wiring import check_changeable, connector_readings


class Simulation:
    """Takes what `run` takes, and follows the same rule: values set at a time show in that time's outputs and row.

    The FMUs run in this process, so one that crashes takes it along, unless it is `isolated`.
    Without a `stop`, stepping can go on for ever.
    """

    def __init__(
        self,
        source: System | PathLike,
        *,
        input: Table | PathLike | None = None,
        values: Mapping[str, Value] | None = None,
        **settings: Any,
    ) -> None:
        self._board, self._texts = Board(), Texts()
        self._system = assemble(source, input, values, **settings)
        self._engine = Engine(self._system, self._board, self._texts, interactive=True)
        self._run = self._engine.run
        self._rows: list[np.ndarray] = []
        self._getters: dict[str, Callable[[], Any]] = {}
        self._setters: dict[str, Callable[[Any], None]] = {}
        with self._engine.closing(only_on_error=True):
            self._engine.start()
            self._engine.apply_due_changes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def time(self) -> float:
        return self._run.time

    @property
    def finished(self) -> bool:
        """Whether the stop time is reached, an FMU has ended the run or failed, or the simulation is closed."""
        return self._engine.finished or self._run.tick >= self._run.stop_tick

    @property
    def repeated_steps(self) -> int:
        """How many steps step control has taken back."""
        return self._engine.control.repeated if self._engine.control else 0

    @property
    def timing(self) -> Timing | None:
        """How well a real-time simulation has kept its schedule so far."""
        realtime = self._engine.realtime
        return realtime.logbook.timing() if realtime and self._engine.layout.paced else None

    def step(self) -> None:
        """Advance by one communication step; under step control, by the longest one."""
        self._advance(self._run.tick + self._engine.clock.step)

    def run_until(self, time: float) -> None:
        """Advance to the first communication point that is not before `time`."""
        if not self.time <= time < math.inf:
            raise InputError(f"Cannot run until {time} s: the simulation is at {self.time} s, and only moves forward.")
        self._advance(self._engine.clock.ticks_until(time))

    def leap(self, steps: int) -> None:
        """Take one step that is as long as so many communication steps. The FMUs must allow any step length."""
        engine, step = self._engine, self._engine.clock.step
        if steps < 1 or self._run.period_count > 1 or engine.control:
            raise InputError("A leap needs at least one step, and a system with one fixed step for all its FMUs.")
        engine.set_step(steps * step)
        try:
            self._advance(self._run.tick + steps * step)
        finally:
            engine.set_step(step)

    def getter(self, name: str) -> Callable[[], Any]:
        """A quicker `get` of one variable, whose value is up to date only after `exchange`."""
        names = self._names()
        if name not in self._system.connectors:
            return self._getter(names.ports(name))
        links = connector_readings(names, self._system, name)
        get_behind = self._getter([link.source for link in links if isinstance(link.source, Port)])

        def get_connector() -> Any:
            values = links[0].applied(np.asarray(get_behind()))
            return values if values.ndim else values.item()

        return get_connector

    def setter(self, name: str) -> Callable[[Any], None]:
        """A quicker `set` of one variable. Like a getter, it must not be used after `close`."""
        names = self._names()
        if name not in self._system.connectors:
            return self._setter(names.ports(name))
        ways = [(way, self._setter(names.ports(way.target))) for way in ways_onward(self._system, names, name)]

        def set_connector(value: Any) -> None:
            for way, set_behind in ways:
                set_behind(passed(way, value))

        return set_connector

    def exchange(self) -> None:
        """Bring the outputs up to date with the time and the inputs."""
        if not self._run.exchanged and not self._engine.finished:
            self._engine.exchange()

    @property
    def moves_hardware(self) -> bool:
        return bool(self._engine.layout.rigs)

    def stop_rigs(self) -> None:
        """Send the stop to the rig of each adapter FMU, which ends the test. Any thread may call this."""
        if self._engine.realtime:
            self._engine.realtime.stop()

    def _advance(self, tick: int) -> None:
        if self.finished:
            raise RunError(f"The simulation has ended, at t = {self.time:.9g} s. Start a new one.")
        self._engine.advance(self._take_rows, tick)
        self._engine.apply_due_changes()

    def get(self, name: str) -> Any:
        """A variable's value now: a Python scalar, or a NumPy array for an array."""
        getter = self._getters.get(name) or self._getters.setdefault(name, self.getter(name))
        if not self._run.exchanged and not self._engine.finished:
            self._engine.exchange()
        return getter()

    def set(self, name: str, value: Value) -> None:
        """Set an undriven input or a tunable parameter, from now on."""
        if self._engine.ended_by:
            raise RunError(f"'{self._engine.ended_by}' has ended the simulation, so nothing can be set any more.")
        (self._setters.get(name) or self._setters.setdefault(name, self.setter(name)))(value)

    __getitem__, __setitem__ = get, set

    def results(self) -> Table:
        """The rows recorded so far, up to and including the current time."""
        self._take_rows()
        rows = list(self._rows)
        if not self._engine.finished and (self._run.tick >= self._run.next_row or self.finished):
            self._engine.exchange()
            rows.append(np.array([[ctypes.c_int64.from_address(cell).value] for cell in self._engine.columns.tolist()]))
        return self._engine.layout.table(np.hstack(rows), self._texts)

    def close(self) -> None:
        """Terminate and free the FMUs. The results stay."""
        with self._engine.closing():
            if not self._engine.finished:
                self._engine.exchange()
                self._run.stop_tick = self._run.tick
                self._engine.advance(self._take_rows)
        self._getters.clear()
        self._setters.clear()

    def _take_rows(self) -> None:
        self._rows.append(self._board.take(self._engine.layout.width))

    def _names(self) -> Names:
        if not self._engine.members:
            raise RunError("The simulation is closed. Its `results()` remain.")
        return self._engine.wiring.names

    def _getter(self, ports: list[Port]) -> Callable[[], Any]:
        member, variable = self._engine.members[ports[0].member], ports[0].variable
        # What the exchange has read is not read again: a slow member is ahead, and some FMUs are disturbed by it.
        address = self._engine.exchanged_cell(ports[0])
        if not variable.is_real or variable.dimensions:
            whole = variable.dimensions and len(ports) == member.setup.size(variable)

            def get_any() -> Any:
                if address:
                    values = self._texts.decode(variable, np.array((ctypes.c_int64 * len(ports)).from_address(address)))
                else:
                    values = member.read(variable)[ports[0].element :]
                return values.reshape(member.setup.shape(variable)) if whole else values[:1].tolist()[0]

            return get_any
        if address:
            return partial(getattr, ctypes.c_double.from_address(address), "value")
        cell = (ctypes.c_double * 1)()
        call = member.access([variable], writing=False).bound(cell)

        def get_real() -> float:
            if (status := call()) > WARNING:
                raise member.failure(f"to get '{variable.name}'", status)
            return float(cell[0])

        return get_real

    def _setter(self, ports: list[Port]) -> Callable[[Any], None]:
        engine, run = self._engine, self._run
        member, variable = engine.members[ports[0].member], ports[0].variable
        check_changeable(ports, engine.wiring.links)
        if not variable.is_real or variable.dimensions:
            return lambda value: engine.change(ports, checked_value(ports, value))
        cell = (ctypes.c_double * 1)()
        call = member.access([variable], writing=True).bound(cell)
        low = -math.inf if variable.minimum is None else variable.minimum
        high = math.inf if variable.maximum is None else variable.maximum

        feeds_through = engine.feeds_through(ports[0])

        def set_real(value: Any) -> None:
            if feeds_through:
                run.exchanged = False
            elif not run.exchanged and not engine.finished:
                self._engine.exchange()  # first, as in `run`
            fits = isinstance(value, float) and low <= value <= high
            cell[0] = value if fits else float(checked_value(ports, value)[0])
            if (status := call()) > WARNING:
                raise member.failure(f"to set '{variable.name}'", status)

        return set_real
