"""Turns an ordered exchange into the loop's tables of operations."""

import ctypes
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cosim.fmu.member import Call, Member
from cosim.master import prediction
from cosim.master.clock import Clock
from cosim.master.loop import CALL, COPY, OP_BYTES, SCALE, SCALE_INTEGER, Op, Run
from cosim.master.order import AlgebraicLoop, Transfer
from cosim.master.prediction import TRACK_BYTES
from cosim.master.sources import look_up, source_call
from cosim.native.language import WORD, Memory
from cosim.system.names import Key, Names, Port
from cosim.system.wiring import Link

Cells = dict[Key, int]
"""The address of each variable's first cell."""

Fill = Callable[[Link, int], list[Op]]
"""Makes the operations that put a link's value in the cell at an address."""


class Program:
    def __init__(
        self, names: Names, members: Sequence[Member], links: Sequence[Link], clock: Clock, run: Run, linear: bool
    ) -> None:
        self.names, self.members, self.run, self.linear = names, members, run, linear
        self.memory = Memory()
        self.links: defaultdict[Key, list[Link]] = defaultdict(list)
        for link in links:
            self.links[link.target.key].append(link)
        self.periods = clock.periods if clock.multi_rate else [0] * len(members)
        self.time_cell = ctypes.addressof(run) + Run.time.offset  # type: ignore[attr-defined]
        self.cells: Cells = {}
        """Where the exchange leaves what it reads."""
        self.written: Cells = {}
        """Where it keeps what it sets. These are not read back, since that disturbs some FMUs."""
        self.readout: list[Op] = []
        """The operations of the exchange that only read."""
        self.history = np.zeros((len(links), TRACK_BYTES // WORD))
        """Room for a `Track` of each source."""
        self.tracks: dict[Port, int] = {}
        self.loops: dict[int, str] = {}
        """The connections of each algebraic loop, by its context."""

    def block(self, ops: Sequence[Op]) -> int:
        for _, alike in itertools.groupby(ops, key=lambda op: (op.kind, op.period)):
            for followers, op in enumerate(reversed(list(alike))):
                op.followers = followers
        words = np.frombuffer(bytearray(WORD) + b"".join(map(bytes, ops)), "i8")
        address = self.memory.keep(words)
        words[0] = address + WORD + OP_BYTES * len(ops)
        return address

    def call(self, call: Call, cells: int, member: int | None, size: int = 1, foreign: bool = False) -> Op:
        """A call in a member's rhythm; `foreign` if it runs that member's code."""
        period = 0 if member is None else self.periods[member]
        number = member + 1 if foreign and member is not None else 0
        return Op(CALL, number, period, call.function, call.context, call.references, call.count, cells, size)

    def cell(self, port: Port) -> int:
        return (self.cells.get(port.key) or self.written[port.key]) + WORD * port.element

    def exchange(self, actions: Iterable[Transfer | AlgebraicLoop]) -> list[Op]:
        ops = []
        for action in actions:
            ops += [self._loop(action)] if isinstance(action, AlgebraicLoop) else self._transfer(action, {})
        return ops

    def _transfer(self, transfer: Transfer, guesses: Cells) -> list[Op]:
        if not transfer.writing:
            ops = self.read(transfer.keys, self.cells)
            self.readout += ops
            return ops

        def fill(link: Link, cell: int) -> list[Op]:
            if not isinstance(link.source, Port):
                return [self.signal(link, self.time_cell, cell)]
            if link.source.key in guesses:
                return [self.move(link, guesses[link.source.key] + WORD * link.source.element, cell)]
            source, target = self.periods[link.source.member], self.periods[link.target.member]
            if self.linear and link.is_continuous and source and target % source:
                # The source may be in the middle of a step.
                remember = self.remember(link.source, self.cell(link.source), self.time_cell)
                return [remember, *self.predict(link, self.time_cell, cell)]
            return [self.move(link, self.cell(link.source), cell)]

        return self.write(transfer.keys, fill, self.written)

    def signal(self, link: Link, time_cell: int, cell: int) -> Op:
        member = link.target.member
        return self.call(source_call(link, time_cell, self.members[member].texts, self.memory), cell, member)

    def move(self, link: Link, source: int, cell: int) -> Op:
        assert isinstance(link.source, Port)
        if link.lookup:
            pairs = self.memory.keep(np.array(link.lookup, "i8"))
            return self.call(Call(look_up.address, pairs, source, len(link.lookup)), cell, link.target.member)
        if link.target.variable.is_real and not link.source.variable.is_real:
            kind = SCALE_INTEGER
        else:
            kind = COPY if (link.gain, link.offset) == (1, 0) else SCALE
        period = self.periods[link.target.member]
        return Op(kind, period=period, source=source, cells=cell, gain=link.gain, offset=link.offset)

    def _track(self, port: Port) -> int:
        return self.tracks.setdefault(port, self.history.ctypes.data + TRACK_BYTES * len(self.tracks))

    def remember(self, port: Port, cell: int, time_cell: int) -> Op:
        return self.call(Call(prediction.remember.address, self._track(port), time_cell), cell, port.member)

    def predict(self, link: Link, time_cell: int, cell: int) -> list[Op]:
        assert isinstance(link.source, Port)
        call = Call(prediction.predict.address, self._track(link.source), time_cell, self.linear)
        return [self.call(call, cell, link.target.member), self.move(link, cell, cell)]

    def size(self, key: Key) -> int:
        return self.names.setups[key[0]].size(self.names.variable(key))

    def _accesses(self, keys: Sequence[Key], writing: bool) -> Iterable[tuple[Op, Cells]]:
        """One call for each type among a member's variables, with the cells that it uses."""
        groups = defaultdict(list)
        for key in keys:
            variable = self.names.variable(key)
            groups[variable.type, writing and variable.variability == "continuous"].append(key)
        for group in groups.values():
            member, (*offsets, size) = group[0][0], itertools.accumulate(map(self.size, group), initial=0)
            first = self.memory.zeros(size)
            call = self.members[member].access([self.names.variable(key) for key in group], writing)
            cells = {key: first + WORD * offset for key, offset in zip(group, offsets, strict=True)}
            yield self.call(call, first, member, size, foreign=True), cells

    def read(self, keys: Sequence[Key], into: Cells) -> list[Op]:
        ops = []
        for op, cells in self._accesses(keys, writing=False):
            ops.append(op)
            into.update(cells)
        return ops

    def write(self, keys: Sequence[Key], fill: Fill, into: Cells | None = None) -> list[Op]:
        ops = []
        for op, cells in self._accesses(keys, writing=True):
            fills = []
            for key, first in cells.items():
                if len(self.links[key]) < self.size(key):
                    # An array is set whole, so its undriven elements must be carried along.
                    call = self.members[key[0]].access([self.names.variable(key)], writing=False)
                    fills.append(self.call(call, first, key[0], self.size(key), foreign=True))
                fills += [each for link in self.links[key] for each in fill(link, first + WORD * link.target.element)]
            shifts = {each.source - each.cells if each.kind == COPY else None for each in fills}
            if len(shifts) == 1 and (shift := shifts.pop()) is not None:
                op.cells += shift  # the sources already lie in a row
                cells, fills = {key: first + shift for key, first in cells.items()}, []
            if into is not None:
                into.update(cells)
            ops += [*fills, op]
        return ops

    def _loop(self, loop: AlgebraicLoop) -> Op:
        from cosim.master.newton import Loop, solve_loop

        keys = sorted(loop.guessed, key=lambda key: not self.names.variable(key).is_real)
        ports = [port for key in keys for port in self.names.elements(key[0], self.names.variable(key))]
        first = self.memory.zeros(len(ports))
        guesses = {port.key: first + WORD * index for index, port in enumerate(ports) if port.element == 0}
        parts = [(transfer, self._transfer(transfer, guesses)) for transfer in loop.body]
        peek = [op for transfer, ops in parts if not transfer.writing and transfer.keys[0] in guesses for op in ops]
        reals = [port.variable for port in ports if port.variable.is_real]
        single_precision = any(self.names.variable(key).type == "Float32" for each in loop.body for key in each.keys)
        work = ("sizes", "residual", "origin", "direction", "pivots")
        solver = Loop(
            run=ctypes.addressof(self.run),
            body=self.block([op for _, ops in parts for op in ops]),
            peek=self.block(peek),
            real_count=len(reals),
            count=len(ports),
            guesses=first,
            outputs=self.memory.keep(np.array([self.cell(port) for port in ports], "i8")),
            perturbation=1e-4 if single_precision else 1e-7,
            nominals=self.memory.keep(np.array([abs(variable.nominal or 1) for variable in reals], float)),
            jacobian=self.memory.zeros(len(reals) ** 2),
            **{name: self.memory.zeros(len(reals)) for name in work},
        )
        context = self.memory.keep(solver)
        links = [link for each in loop.body if each.writing for key in each.keys for link in self.links[key]]
        self.loops[context] = ", ".join(map(str, links[:6])) + (", ..." if len(links) > 6 else "")
        return self.call(Call(solve_loop.address, context), 0, None)
