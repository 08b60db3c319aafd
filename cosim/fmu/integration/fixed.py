"""Explicit Euler and the classical Runge-Kutta method at a fixed step. Events take effect at the end of a step."""

import ctypes

from cosim.fmu.integration.model import Accuracy, Model, Solver, derivatives, even_step, model_at
from cosim.native.entry import Entry
from cosim.native.language import OK, WARNING, WORD, Memory, floats, struct, view


@struct
class Fixed(ctypes.Structure):
    model: int
    stages: int
    step: float
    work: int


fixed_at = view(Fixed)


@Entry
def advance(address: int, target: float) -> int:
    solver = fixed_at(address)
    model = model_at(solver.model)
    n = model.state_count
    step = even_step(target - model.time, solver.step)
    rates_at, trial_at = solver.work, solver.work + WORD * n
    states, rates, trial, mean = floats(model.states), floats(rates_at), floats(trial_at), floats(trial_at + WORD * n)
    for i in range(n):
        mean[i] = rates[i] = 0.0
    for stage in range(solver.stages):
        ahead = step * ((stage + 1) // 2) / 2
        weight = 1.0 if solver.stages == 1 else 1 / 3 if 0 < stage < 3 else 1 / 6
        for i in range(n):
            trial[i] = states[i] + ahead * rates[i]
        status = derivatives(model, model.time + ahead, trial_at, rates_at)
        if status > WARNING:
            return status
        for i in range(n):
            mean[i] += weight * rates[i]
    for i in range(n):
        states[i] += step * mean[i]
    model.time += step
    return OK


def fixed_solver(model: Model, accuracy: Accuracy, memory: Memory, stages: int) -> Solver:
    solver = Fixed(ctypes.addressof(model), stages, accuracy.max_step, memory.zeros(3 * model.state_count))
    return Solver(memory.keep(solver), advance.address)
