"""What happens between two exchanges: the order in which members step, and what their inputs hold meanwhile."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cosim.fmu.member import Call, Outcome, Rollback
from cosim.master.clock import Clock
from cosim.master.control import Control
from cosim.master.loop import STEP, Op
from cosim.master.order import direct_inputs
from cosim.master.prediction import TRACK_BYTES, Moment, find_moment
from cosim.master.program import Cells, Program
from cosim.master.sources import sample_rows
from cosim.native.language import WORD
from cosim.system.names import Key, Port
from cosim.system.system import Settings
from cosim.system.wiring import Link


class Stepping:
    def __init__(self, program: Program, settings: Settings, clock: Clock, adapters: Sequence[int] = ()) -> None:
        """`adapters` are the members that move hardware. They step after the others, on values and not predictions."""
        self._program, self._settings, self._clock = program, settings, clock
        members = [member for member in range(len(program.members)) if member not in adapters]
        self._continuous = [link for links in program.links.values() for link in links if link.is_continuous]
        self._rollbacks = self._sound_rollbacks()
        steps = {member: self._step(member, program.periods[member]) for member in members}
        self.steps = list(steps.values())
        self.adapter_steps = [self._step(member, 0) for member in adapters]

        # In Gauss-Seidel, slow members go first, so that faster ones can interpolate.
        in_turn = settings.scheme == "gauss-seidel"
        order = sorted(members, key=lambda member: -clock.periods[member])
        turn = {member: index if in_turn else 0 for index, member in enumerate(order)}
        turn |= dict.fromkeys(adapters, len(order))
        self._predicted: defaultdict[int, dict[Key, None]] = defaultdict(dict)
        self._read_ahead: defaultdict[int, dict[Port, None]] = defaultdict(dict)
        for link in self._continuous:
            if link.target.member in adapters:
                continue
            ahead = isinstance(link.source, Port) and turn[link.source.member] < turn[link.target.member]
            if ahead or program.linear:
                self._predicted[link.target.member][link.target.key] = None
            if ahead and isinstance(link.source, Port):
                self._read_ahead[link.source.member][link.source] = None
        sources = dict.fromkeys(
            link.source
            for link in self._continuous
            if isinstance(link.source, Port) and link.target.key in self._predicted[link.target.member]
        )

        self.preparation = [program.remember(port, program.cell(port), program.time_cell) for port in sources]
        """What must be done before `steps`, which may then be taken in any order."""
        for member in order:
            self.preparation += self._predict(member, 0.5 if program.linear else 0.0)
            if in_turn:
                self.preparation += [steps[member], *self._look_ahead(member)]
        if in_turn:
            self.steps = []

    def _sound_rollbacks(self) -> list[Rollback]:
        if not (self._settings.tolerance and self._settings.rollback):
            return []
        offered = [rollback for member in self._program.members if (rollback := member.rollback())]
        return offered if len(offered) == len(self._program.members) else []

    def _step(self, member: int, period: int) -> Op:
        program = self._program
        stepper = program.members[member].stepper(may_roll_back=bool(self._rollbacks))
        outcome = program.memory.keep(Outcome(time=np.nan))
        return Op(
            STEP, member + 1, period, stepper.function, stepper.context, stepper.asks_to_end, stepper.flag, outcome
        )

    def _moment(self, member: int, fraction: float) -> Op:
        program = self._program
        moment = Moment(ctypes.addressof(program.run), program.periods[member], fraction)
        return program.call(Call(find_moment.address, program.memory.keep(moment)), program.memory.zeros(1), member)

    def _predict(self, member: int, fraction: float) -> list[Op]:
        """Set a member's inputs to what is expected a fraction of the way through its step."""
        program = self._program
        if not self._predicted[member]:
            return []
        moment = self._moment(member, fraction)

        def fill(link: Link, cell: int) -> list[Op]:
            if not isinstance(link.source, Port):
                return [program.signal(link, moment.cells, cell)]
            if not link.is_continuous:
                return [program.move(link, program.cell(link.source), cell)]
            return program.predict(link, moment.cells, cell)

        return [moment, *program.write(list(self._predicted[member]), fill)]

    def _look_ahead(self, member: int) -> list[Op]:
        """Read the outputs of a member that has stepped, for those that step after it."""
        program, ports = self._program, self._read_ahead[member]
        if not ports:
            return []
        feeds_through = any(direct_inputs(port.variable) != frozenset() for port in ports)
        ops = self._predict(member, 1.0) if program.linear and feeds_through else []
        end = self._moment(member, 1.0)
        cells: Cells = {}
        ops += [end, *program.read(list(dict.fromkeys(port.key for port in ports)), cells)]
        return ops + [program.remember(port, cells[port.key] + WORD * port.element, end.cells) for port in ports]

    def controller(self) -> Control:
        program, memory, clock = self._program, self._program.memory, self._clock
        signal_time = memory.zeros(1)
        by_signal = [link for link in self._continuous if not isinstance(link.source, Port)]
        signals = [program.signal(link, signal_time, memory.zeros(1)) for link in by_signal]
        sources = list(dict.fromkeys(link.source for link in self._continuous if isinstance(link.source, Port)))
        watched = [*(link.target for link in by_signal), *sources]
        return Control(
            run=ctypes.addressof(program.run),
            tolerance=self._settings.tolerance,
            linear=program.linear,
            length=max(clock.min_step, clock.step // 256),
            shortest=clock.min_step,
            longest=clock.step,
            signal_count=len(signals),
            count=len(watched),
            cells=memory.keep(np.array([*(op.cells for op in signals), *map(program.cell, sources)], "i8")),
            tracks=memory.zeros(len(watched) * TRACK_BYTES // WORD),
            # A signal that starts from rest has no size of its own yet.
            sizes=memory.keep(np.array([1e-3 * abs(port.variable.nominal or 1) for port in watched], float)),
            signals=program.block(signals),
            signal_time=signal_time,
            rows=memory.keep(np.array([op.context * (op.function == sample_rows.address) for op in signals], "i8")),
            rollbacks=memory.keep((Rollback * len(self._rollbacks))(*self._rollbacks)),
            rollback_count=len(self._rollbacks),
            states=memory.zeros(len(self._rollbacks)),
            history=program.history.ctypes.data,
            saved_history=memory.zeros(program.history.size),
            history_words=program.history.size,
        )
