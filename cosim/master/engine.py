"""Takes a system from its plan through initialisation and stepping to its end. Every kind of run goes through here."""

import ctypes
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from operator import itemgetter

import numpy as np

from cosim.errors import RunError
from cosim.fmu.member import Call, Member, Outcome
from cosim.fmu.start import new_member
from cosim.fmu.values import Scalar, Texts
from cosim.master import loop
from cosim.master.board import Board
from cosim.master.clock import MAX_TICKS, plan_clock
from cosim.master.control import Control, controlled_step
from cosim.master.layout import Layout
from cosim.master.order import direct_inputs, order_exchange
from cosim.master.program import Program
from cosim.master.realtime import RealTime, wants_real_time
from cosim.master.schemes import Stepping
from cosim.master.team import Team, Trial, spare_cores, step_together
from cosim.master.timing import Logbook
from cosim.master.watch import Watch
from cosim.native.language import DISCARD
from cosim.system.names import Key, Port
from cosim.system.system import System
from cosim.system.wiring import Link, TimedValue, is_changeable, wire

CHUNK_SECONDS = 0.05
"""How long the loop runs before Python has a turn, for Ctrl-C among other things."""


class Engine:
    def __init__(
        self, system: System, board: Board, texts: Texts, interactive: bool = False, logbook: Logbook | None = None
    ) -> None:
        """Plan the run. No code of an FMU runs before `start`."""
        self.wiring = wire(system, interactive)
        self.clock = clock = plan_clock(system, self.wiring, open_ended=interactive)
        setups = self.wiring.names.setups
        columns = {port.name: port.variable for port in self.wiring.recorded}
        labels = [setup.label for setup in setups]
        self.layout = Layout(columns, labels, clock.start, clock.stop, clock.rows, readings=self.wiring.readings)
        self.realtime: RealTime | None = None
        if wants_real_time(system.settings, setups):
            self.realtime = RealTime(system.settings, setups, clock, logbook or Logbook())
            self.layout = self.realtime.extended(self.layout)
        self._interactive = interactive
        self.members: list[Member] = []
        self.finished = False
        self.ended_by: str | None = None
        """The FMU that asked to end the run early, if one did."""
        self._settings, self._board, self._texts = system.settings, board, texts
        self._changes = deque(sorted(((self._due(each), each) for each in self.wiring.changes), key=itemgetter(0)))
        self._ending: tuple[int, int, float] | None = None
        """Once an FMU has asked to end the run: the last tick, that member, and the time that it reached."""
        self._failed: set[int] = set()
        self.control: Control | None = None
        self._team: Team | None = None
        self._trial = Trial()
        self._chunk = 1
        self._periods = np.array(sorted({clock.step, *clock.periods}), "i8")
        self.run = loop.Run(
            header=ctypes.addressof(board.header),
            lane=board.lane_address(0),
            origin=clock.start * clock.tick.denominator,
            numerator=clock.tick.numerator,
            denominator=clock.tick.denominator,
            stop_time=math.inf if clock.stop is None else clock.stop,
            stop_tick=clock.stop_tick,
            stop_on_tick=clock.stop_on_tick,
            periods=self._periods.ctypes.data,
            period_count=len(self._periods),
            time=clock.start,
            width=self.layout.width,
            ring=board.ring.ctypes.data,
            capacity=board.capacity(self.layout.width),
            row_every=clock.row_every,
        )
        self._address = ctypes.addressof(self.run)
        board.header.time = clock.start

    @contextmanager
    def inside(self, member: int) -> Iterator[Member]:
        """Note on the board whose code is running, so that a crash or a hang can be named."""
        self._board.lanes[0] = member + 1
        try:
            yield self.members[member]
        except RunError:
            self._failed.add(member)
            raise
        finally:
            self._board.lanes[0] = 0

    def _for_each_member(self, action: Callable[[Member], None]) -> None:
        for index in range(len(self.members)):
            with self.inside(index) as member:
                action(member)

    def start(self) -> None:
        for setup in self.wiring.names.setups:
            self.members.append(new_member(setup, self._texts))
        links = list(self.wiring.links.values())
        realtime = self.realtime
        with realtime.instantiating() if realtime else nullcontext():
            self._for_each_member(lambda member: member.enter_initialisation(self.clock.start, self.clock.stop))
        self._exchange_initially([link for link in links if not isinstance(link.source, Port)])
        self._for_each_member(lambda member: member.allow_reading())
        self._exchange_initially([link for link in links if isinstance(link.source, Port)])
        try:
            self._for_each_member(lambda member: member.exit_initialisation())
        except RunError as error:
            raise RunError((realtime and realtime.explain(self.clock.start)) or str(error)) from None

        links = [link for link in links if is_changeable(link.target.variable)]
        program = self._load_exchange(links, [port.key for port in self.wiring.recorded], initial=False)
        cells = [program.time_cell, *map(program.cell, self.wiring.recorded), *(realtime.cells if realtime else ())]
        self.columns = np.array(cells, "i8")
        self.run.columns = self.columns.ctypes.data
        self._stepping = stepping = Stepping(program, self._settings, self.clock, realtime.adapters if realtime else ())
        self.run.stepping = self._serial = program.block(stepping.preparation + stepping.steps)
        if self._settings.tolerance:
            self.control = stepping.controller()
            self.run.controller, self.run.controller_context = controlled_step.address, ctypes.addressof(self.control)
        if realtime:
            self.exchange()
            # A worker hears of Ctrl-C through the board, so it need not leave the loop at all.
            self._chunk = max(1, int(CHUNK_SECONDS / realtime.longest_wait)) if self._interactive else MAX_TICKS
            realtime.take_over(self.run, stepping.adapter_steps)

    def set_step(self, ticks: int) -> None:
        """From now on take steps of this length. All members must share one step."""
        self._periods[0] = ticks

    def _exchange_initially(self, links: list[Link]) -> None:
        if links:
            # An array is set whole, so the signals on its other elements come along.
            targets = {link.target.key for link in links if link.target.variable.dimensions}
            siblings = [link for link in self.wiring.links.values() if link.target.key in targets]
            self._load_exchange(list(dict.fromkeys([*links, *siblings])), [], initial=True)
            self.exchange()

    def _load_exchange(self, links: list[Link], wanted: list[Key], initial: bool) -> Program:
        names = self.wiring.names
        linear = self._settings.extrapolation == "linear"
        self._program = program = Program(names, self.members, links, self.clock, self.run, linear)
        self.run.exchange = program.block(program.exchange(order_exchange(names, links, wanted, initial)))
        self.run.exchanged = False
        ports = [port for key in program.cells for port in names.elements(key[0], names.variable(key))]
        self._watch = Watch({port: program.cell(port) for port in ports}, links, self._settings.divergence_check)
        self.run.bounds, self.run.bound_count = ctypes.addressof(self._watch.bounds), len(self._watch.bounds)
        return program

    def exchange(self) -> None:
        """Bring all inputs and outputs up to date at the current time."""
        while self._call_loop(MAX_TICKS, 0) != loop.PAUSED:
            pass

    def change(self, ports: Sequence[Port], values: Sequence[Scalar]) -> None:
        variable = self.wiring.names.variable(ports[0].key)
        with self.inside(ports[0].member) as member:
            whole = member.read(variable) if len(ports) < member.setup.size(variable) else np.empty(len(ports), object)
            whole[[port.element for port in ports]] = values
            member.write(variable, whole)
        self.run.exchanged = False

    def _due(self, change: TimedValue) -> int:
        due, period = self.clock.ticks_until(change.time), self.clock.periods[change.ports[0].member]
        return -(-due // period) * period if self.clock.multi_rate else due  # until then that member is ahead

    def apply_due_changes(self) -> int:
        """Returns the tick at which there is next something to do."""
        if self._ending and self.run.tick >= self._ending[0]:
            self._end_early(*self._ending[1:])
        while self._changes and self._changes[0][0] <= self.run.tick:
            change = self._changes.popleft()[1]
            self.change(change.ports, change.values)
        return min(self._changes[0][0] if self._changes else MAX_TICKS, self._ending[0] if self._ending else MAX_TICKS)

    def exchanged_cell(self, port: Port) -> int | None:
        """The address at which the exchange leaves a port's value, if it handles that port."""
        program = self._program
        return program.cell(port) if port.key in program.cells or port.key in program.written else None

    def feeds_through(self, port: Port) -> bool:
        """Whether setting an undriven input or parameter can change what the exchange reads."""
        read = (self.wiring.names.variable(key) for key in self._program.cells if key[0] == port.member)
        is_input = port.variable.causality == "input"
        return not is_input or any((inputs := direct_inputs(each)) is None or port.key[1] in inputs for each in read)

    def advance(self, make_room: Callable[[], None], until: int = MAX_TICKS) -> None:
        """Run to the tick `until`, the stop time or a stop on the board. `make_room` is called on a full ring."""
        run = self.run
        try:
            while not self.finished and run.tick < until and not self._board.header.stop:
                pause = min(until, self.apply_due_changes())
                began = time.perf_counter()
                outcome = self._call_loop(pause, self._chunk)
                if outcome == loop.RING_FULL:
                    make_room()
                elif outcome == loop.PAUSED and run.tick < pause and not self.realtime:
                    self._after_chunk(time.perf_counter() - began)
        except BaseException:
            self._stop_rigs()
            raise
        if self.realtime and run.tick >= run.stop_tick:
            self.realtime.stop()

    def _stop_rigs(self) -> None:
        if self.realtime and self.realtime.adapters:
            self.finished = True
            self.realtime.stop()

    def _after_chunk(self, seconds: float) -> None:
        per_step = seconds / self._chunk
        self._chunk = max(1, min(4 * self._chunk, int(CHUNK_SECONDS / per_step)))
        steps = self._stepping.steps
        if seconds < CHUNK_SECONDS / 4 or not self._settings.parallel or len(steps) < 2 or not spare_cores():
            return
        self._trial.observe(per_step)
        if self._trial.parallel and not self._team:
            program = self._program
            self._team = Team(self._address, program.block(steps), len(steps), self._board, program.memory)
            together = program.call(Call(step_together.address, self._team.address), 0, None)
            self._parallel = program.block([*self._stepping.preparation, together])
        self.run.stepping = self._parallel if self._trial.parallel else self._serial

    def _call_loop(self, until: int, steps: int) -> int:
        outcome = loop.advance(self._address, until, steps)
        self._board.lanes[0] = 0
        if outcome == loop.FINISHED:
            self.finished = True
        elif outcome == loop.ENDED:
            self._note_ending()
        elif outcome == loop.FAILED:
            self.finished = True
            self._stop_rigs()
            raise RunError(self._explain_failure())
        elif outcome == loop.OUT_OF_BOUNDS and (problem := self._watch.review(self.run.time)):
            self.finished = True
            self._stop_rigs()
            raise RunError(problem)
        return outcome

    def _note_ending(self) -> None:
        """A slow member may have ended ahead of the others, which then run on to that time."""
        run, op = self.run, loop.Op.from_address(self.run.ending_op)
        member, run.ending_op = op.member - 1, 0
        reached = self.members[member].end_time(Outcome.from_address(op.cells))
        step_end = min(run.stop_tick, -(-run.tick // op.period) * op.period) if op.period else run.tick
        last = min(step_end, self.clock.ticks_until(reached)) if math.isfinite(reached) else step_end
        self._ending = min((last, member, reached), self._ending or (MAX_TICKS, 0, 0))

    def _end_early(self, member: int, reached: float) -> None:
        """Leave only a last row to be read, since an FMU that has ended accepts no inputs."""
        run, self._ending = self.run, None
        self.ended_by = self.layout.labels[member]
        if len(self.members) == 1 and reached < run.time:
            self._board.header.time = run.time = reached
        run.stop_tick, run.stop_time = run.tick, run.time
        readout = [op for op in self._program.readout if op.member == member + 1 or not run.tick % (op.period or 1)]
        run.exchange, run.exchanged = self._program.block(readout), False
        self._changes.clear()

    def _explain_failure(self) -> str:
        run, now = self.run, f"t = {self.run.time:.9g} s"
        if self.control and self.control.failed_member:
            self.members[index := self.control.failed_member - 1].note_failure(run.failed_status)
            return f"'{self.layout.labels[index]}' could not save or restore its state at {now}. Set rollback to false."
        if self.realtime and (cause := self.realtime.explain(run.time)):
            self._failed.update(self.realtime.failed)
            return cause
        op = loop.Op.from_address(run.failed_op)
        if op.member:
            action = f"in the step from {now}" if op.kind == loop.STEP else f"to exchange values at {now}"
            message = str(self.members[op.member - 1].failure(action, run.failed_status))
            message += " Try a shorter step." * (op.kind == loop.STEP and run.failed_status == DISCARD)
        else:
            message = (
                f"No solution of the algebraic loop {self._program.loops[op.context]} was found at {now}. "
                "Give its inputs start values near the solution, or break it with a state in one of the models."
            )
        # A bad value from elsewhere is the likelier cause than the FMU that choked on it.
        cause = self._watch.review(run.time) or self._watch.suspect(run.time)
        return f"{cause}\n{message}" if cause else message

    @contextmanager
    def closing(self, only_on_error: bool = False) -> Iterator[None]:
        """Close after the block, without letting a failure to terminate hide an earlier one."""
        try:
            yield
        except BaseException:
            with suppress(RunError):
                self.close()
            raise
        if not only_on_error:
            self.close()

    def close(self) -> None:
        if self.realtime:
            self.realtime.stop()
        if self._team:
            self._team.close()
            self._team = None
        errors = []
        for index in range(len(self.members)):
            try:
                with self.inside(index) as member:
                    member.close(healthy=index not in self._failed)
            except RunError as error:
                errors.append(error)
        self.members, self.finished = [], True
        if self.realtime and (unreached := self.realtime.unreached()):
            errors.insert(0, RunError(f"The stop did not reach '{unreached}'. Stop that rig by hand."))
        if errors:
            raise errors[0]
