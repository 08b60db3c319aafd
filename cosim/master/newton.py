"""Solves an algebraic loop: Newton's method with a line search, keeping its Jacobian for as long as that serves."""

import ctypes
import math

from cosim.master.loop import Run, execute, run_at
from cosim.native.dense import copy, factorise, solve
from cosim.native.entry import Entry
from cosim.native.language import ERROR, OK, compiled, floats, ints, struct, view

TOLERANCE = 1e-11
MAX_ITERATIONS = 100


@struct
class Loop(ctypes.Structure):
    run: int
    body: int
    """The block that sets the loop's inputs from the guesses, and reads its outputs."""
    peek: int
    """The block that only reads the guessed outputs."""
    real_count: int
    count: int
    """The real unknowns come first; the others are iterated until they rest."""
    guesses: int
    outputs: int
    """The address of each guessed output's cell."""
    perturbation: float
    """Relative; also the residual that is let pass when rounding inside the FMUs allows no better."""
    has_jacobian: int
    # One word for each real unknown:
    nominals: int
    sizes: int
    residual: int
    origin: int
    direction: int
    pivots: int
    jacobian: int


loop_at = view(Loop)


@compiled
def _residual_norm(loop: Loop) -> float:
    squares = 0.0
    for i in range(loop.real_count):
        floats(loop.residual)[i] = floats(ints(loop.outputs)[i])[0] - floats(loop.guesses)[i]
        squares += (floats(loop.residual)[i] / floats(loop.sizes)[i]) ** 2
    return math.sqrt(squares)


@compiled
def _rescale(loop: Loop) -> float:
    for i in range(loop.real_count):
        floats(loop.sizes)[i] = max(abs(floats(loop.guesses)[i]), 1e-3 * floats(loop.nominals)[i])
    return _residual_norm(loop)


@compiled
def _adopt_outputs(loop: Loop, first: int) -> bool:
    changed = False
    for i in range(first, loop.count):
        value = ints(ints(loop.outputs)[i])[0]
        changed |= ints(loop.guesses)[i] != value
        ints(loop.guesses)[i] = value
    return changed


@compiled
def _update_jacobian(loop: Loop, run: Run) -> bool:
    n, guesses, jacobian = loop.real_count, floats(loop.guesses), floats(loop.jacobian)
    for j in range(n):
        guess = guesses[j]
        guesses[j] += loop.perturbation * max(abs(guess), floats(loop.nominals)[j], abs(floats(loop.residual)[j]))
        if execute(run, loop.body):
            return False
        for i in range(n):
            residual = floats(ints(loop.outputs)[i])[0] - guesses[i]
            jacobian[j * n + i] = (residual - floats(loop.residual)[i]) / (guesses[j] - guess)
        guesses[j] = guess
    if not factorise(jacobian, ints(loop.pivots), n):
        # Where Newton has no direction, a plain substitution may still find one.
        for i in range(n * n):
            jacobian[i] = -1.0 if i % (n + 1) == 0 else 0.0
        factorise(jacobian, ints(loop.pivots), n)
    loop.has_jacobian = 1
    return True


@compiled
def _try(loop: Loop, run: Run, damping: float) -> float:
    """The residual after a part of Newton's step, or -1 if an FMU failed."""
    for i in range(loop.real_count):
        floats(loop.guesses)[i] = floats(loop.origin)[i] - damping * floats(loop.direction)[i]
    return -1.0 if execute(run, loop.body) else _residual_norm(loop)


@Entry
def solve_loop(address: int, references: int, count: int, cells: int, size: int) -> int:
    loop = loop_at(address)
    run, n = run_at(loop.run), loop.real_count
    # Many loops exist only because an FMU does not declare its dependencies; its outputs then solve them as they stand.
    if not loop.has_jacobian:
        if execute(run, loop.peek):
            return ERROR
        _adopt_outputs(loop, 0)
        for i in range(n):
            if not math.isfinite(floats(loop.guesses)[i]):
                floats(loop.guesses)[i] = floats(loop.nominals)[i]
    if execute(run, loop.body):
        return ERROR
    stale, stalled = not loop.has_jacobian, False
    for _ in range(MAX_ITERATIONS):
        norm = _rescale(loop)
        if norm <= TOLERANCE or (stalled and norm <= 10 * loop.perturbation):
            if not _adopt_outputs(loop, n):
                return OK
            if execute(run, loop.body):
                return ERROR
            stalled = False
            continue
        if stalled or not math.isfinite(norm) or (stale and not _update_jacobian(loop, run)):
            return ERROR
        copy(floats(loop.guesses), floats(loop.origin), n)
        copy(floats(loop.residual), floats(loop.direction), n)
        solve(floats(loop.jacobian), ints(loop.pivots), floats(loop.direction), n)
        damping = 1.0
        reached = _try(loop, run, damping)
        while not reached < norm and damping > 0:
            damping = damping / 2 if stale and damping > 1e-6 else 0.0
            reached = _try(loop, run, damping)
        if reached < 0:
            return ERROR
        stalled, stale = stale and damping == 0, reached > 0.02 * norm
    return ERROR
