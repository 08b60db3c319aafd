"""The side of a batch that lives in the child process, with the FMU."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from cosim.errors import RunError
from cosim.fmu.batched import loop
from cosim.fmu.description import Variable
from cosim.fmu.instance import new_instance
from cosim.fmu.integration.member import Integrated
from cosim.fmu.member import Member, Setup
from cosim.fmu.values import Scalar, Texts
from cosim.native.language import WARNING, Memory

SUBSTEPS = 8
"""Into how many held parts co-simulation divides the time between two rows."""
PATIENCE = 200_000


@dataclass(frozen=True)
class Points:
    """A row for each time."""

    time: np.ndarray
    pieces: np.ndarray
    """[row, smooth input, power]: a polynomial in the fraction of the way to the next row."""
    held: np.ndarray
    """[row, held input], as cells."""
    states: np.ndarray | None = None
    """The states to put the FMU in at each row. Without them it runs freely."""


@dataclass(frozen=True)
class Response:
    states: np.ndarray
    outputs: np.ndarray
    ends: np.ndarray
    """Where the states arrive at the next row; NaN where the solver gave up."""
    rates: np.ndarray
    jacobians: np.ndarray
    """[row, derivative or output, state or smooth input]"""


class _Driven(Integrated):
    """Its smooth inputs follow the solver's time, where the master holds them over a step."""

    def attach(self, batch: loop.Batch, start_state: np.ndarray | None) -> Member:
        """Returns the bare instance, on which inputs can be set from within a step."""
        model = self._model
        batch.model = self._address
        model.drive, model.driver = loop.drive.address, ctypes.addressof(batch)
        if start_state is not None:
            self._words[: model.state_count] = start_state.view("i8")
        return self._instance


class Host:
    def __init__(
        self, setup: Setup, smooth: Sequence[Variable], held: Sequence[Variable], outputs: Sequence[Variable]
    ) -> None:
        # Kept, since a loaded library serves again only for the very same description.
        self._setup = setup
        self._smooth, self._held, self._outputs = smooth, held, outputs
        self._member: Member | None = None
        self._healthy = False

    def compile(self) -> None:
        """Compile the loop, the solver and the FMU's sources now, so that this is not mistaken for a hang."""
        loop.evaluate.load()
        loop.drive.load()
        _new_member(self._setup).close(healthy=True)

    def evaluate(
        self,
        values: Mapping[str, list[Scalar]] | None,
        points: Points,
        start_state: np.ndarray | None,
        integrate: bool,
        differences: np.ndarray | None,
    ) -> Response:
        """Without `values`, the last call's instance serves again."""
        memory, rows = Memory(), len(points.time)

        def keep(array: np.ndarray | None) -> int:
            return 0 if array is None else memory.keep(np.ascontiguousarray(array))

        member = self._member if values is None else self._start(replace(self._setup, values=values), points)
        assert member is not None
        setup = member.setup
        n = sum(setup.size(setup.description.variables[name]) for name in setup.description.states) * bool(setup.solver)
        m, p = points.pieces.shape[1], sum(map(setup.size, self._outputs))
        wanted = rows * (differences is not None)
        states, outputs, ends = np.zeros((rows, n)), np.zeros((rows, p)), np.zeros((rows, n))
        rates, jacobians = np.zeros((wanted, n)), np.zeros((wanted, n + m, n + p))
        stepper = member.stepper(may_roll_back=False)
        interface = setup.description.co_simulation
        divides = not setup.solver and interface and interface.variable_step and points.pieces[:, :, 1:].any()
        batch = loop.Batch(
            step=stepper.function,
            stepped=stepper.context,
            step_flag=stepper.flag,
            substeps=SUBSTEPS if divides else 1,
            outcome=memory.zeros(4),
            smooth_count=m,
            held_count=points.held.shape[1],
            output_count=p,
            terms=points.pieces.shape[2],
            rows=rows,
            patience=PATIENCE if points.states is not None else 100 * PATIENCE,
            inputs=memory.zeros(m),
            differences=keep(differences),
            scratch=memory.zeros(n + p),
            times=keep(points.time),
            pieces=keep(points.pieces),
            held=keep(points.held),
            given_states=keep(points.states),
            states=keep(states),
            outputs=keep(outputs),
            rates=keep(rates),
            jacobians=keep(jacobians) if wanted else 0,
            ends=keep(ends) if integrate else 0,
        )
        bare = member.attach(batch, start_state) if isinstance(member, _Driven) else member
        batch.set_smooth = keep(_calls(bare, self._smooth, writing=True))
        batch.set_held = keep(_calls(member, self._held, writing=True))
        batch.get_outputs = keep(_calls(bare, self._outputs, writing=False))
        if (status := loop.evaluate(ctypes.addressof(batch))) > WARNING:
            if batch.evaluations > batch.patience:
                raise RunError(f"The solver of '{setup.label}' makes no headway at t = {points.time[batch.row]:.9g} s.")
            raise member.failure(f"after t = {points.time[batch.row]:.9g} s", status)
        ends[np.isnan(ends).any(axis=1)] = np.nan
        self._healthy = not np.isnan(ends).any()
        return Response(states, outputs, ends[:-1], rates, jacobians.transpose(0, 2, 1))

    def _start(self, setup: Setup, points: Points) -> Member:
        if self._member:
            previous, self._member = self._member, None
            previous.close(self._healthy)
        self._healthy = False
        member = self._member = _new_member(setup)
        member.enter_initialisation(float(points.time[0]), None)
        for variables, cells in (
            (self._smooth, points.pieces[0, :, 0].copy().view("i8")),
            (self._held, points.held[0]),
        ):
            for variable, end in zip(variables, np.cumsum([setup.size(each) for each in variables]), strict=True):
                member.write(variable, member.texts.decode(variable, cells[end - setup.size(variable) : end].copy()))
        member.allow_reading()
        member.exit_initialisation()
        return member


def _new_member(setup: Setup) -> Member:
    return _Driven(setup, Texts()) if setup.solver else new_instance(setup, Texts())


def _calls(member: Member, variables: Sequence[Variable], writing: bool) -> np.ndarray:
    words, first = [0], 0
    for _, group in groupby(variables, key=lambda variable: variable.type):
        alike = list(group)
        call, size = member.access(alike, writing), sum(map(member.setup.size, alike))
        words += [call.function, call.context, call.references, call.count, first, size]
        words[0], first = words[0] + 1, first + size
    return np.array(words, "i8")
