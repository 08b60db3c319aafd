"""CVODE's BDF method, from the SUNDIALS binaries that FMPy ships."""

import ctypes
from ctypes import byref, c_double, c_int64, c_void_p
from typing import Any

from fmpy.sundials import libraries

from cosim.fmu.integration.model import STEP_TOO_SMALL, Accuracy, Model, Solver, derivatives, model_at
from cosim.native.entry import Entry
from cosim.native.language import (
    ERROR,
    OK,
    WARNING,
    Memory,
    call,
    compiled,
    floats,
    function_address,
    ints,
    struct,
    view,
)

_BDF, _ONE_STEP = 2, 2


@struct
class Cvode(ctypes.Structure):
    model: int
    memory: int
    states: int
    reached: int
    reinitialise: int
    set_stop_time: int
    integrate: int
    dense_output: int


cvode_at = view(Cvode)


@compiled
def _data(vector: int) -> int:
    """A serial N_Vector starts with its content, whose third word is the data."""
    return int(ints(ints(vector)[0])[2])


@Entry
def right_hand_side(time: float, states: int, rates: int, model: int) -> int:
    # A positive result asks CVODE to try a shorter step.
    return 1 if derivatives(model_at(model), time, _data(states), _data(rates)) > WARNING else 0


@Entry
def advance(address: int, target: float) -> int:
    solver = cvode_at(address)
    model = model_at(solver.model)
    if model.restart:
        call(solver.reinitialise, solver.memory, model.time, solver.states)
    call(solver.set_stop_time, solver.memory, target)
    flag = call(solver.integrate, solver.memory, target, solver.states, solver.reached, _ONE_STEP)
    if flag < 0 or not floats(solver.reached)[0] > model.time:
        model.trouble = STEP_TOO_SMALL
        return ERROR
    model.time = floats(solver.reached)[0]
    return OK


@Entry
def interpolate(address: int, time: float) -> int:
    solver = cvode_at(address)
    return call(solver.dense_output, solver.memory, time, 0, solver.states)


def _create(library: Any, name: str, *arguments: Any) -> c_void_p:
    function = library[name]
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def cvode_solver(model: Model, accuracy: Accuracy, memory: Memory) -> Solver:
    core, cvode, vectors = libraries.sundials_core, libraries.sundials_cvode, libraries.sundials_nvecserial
    n, context = c_int64(model.state_count), c_void_p()
    core["SUNContext_Create"](0, byref(context))
    states = _create(vectors, "N_VMake_Serial", n, c_void_p(model.states), context)
    absolute = _create(vectors, "N_VMake_Serial", n, c_void_p(memory.keep(accuracy.absolute)), context)
    matrix = _create(libraries.sundials_sunmatrixdense, "SUNDenseMatrix", n, n, context)
    linear_solver = _create(libraries.sundials_sunlinsoldense, "SUNLinSol_Dense", states, matrix, context)
    handle = _create(cvode, "CVodeCreate", _BDF, context)
    cvode["CVodeInit"](handle, c_void_p(right_hand_side.address), c_double(model.time), states)
    cvode["CVodeSetUserData"](handle, byref(model))
    cvode["CVodeSVtolerances"](handle, c_double(accuracy.relative), absolute)
    cvode["CVodeSetLinearSolver"](handle, linear_solver, matrix)
    cvode["CVodeSetMaxStep"](handle, c_double(accuracy.max_step))

    def close() -> None:
        cvode["CVodeFree"](byref(handle))
        core["SUNLinSolFree"](linear_solver)
        core["SUNMatDestroy"](matrix)
        core["N_VDestroy"](states)
        core["N_VDestroy"](absolute)
        core["SUNContext_Free"](byref(context))

    functions = (function_address(cvode[f"CVode{name}"]) for name in ("ReInit", "SetStopTime", "", "GetDky"))
    solver = Cvode(ctypes.addressof(model), handle.value, states.value, memory.zeros(1), *functions)
    return Solver(memory.keep(solver), advance.address, interpolate.address, close)
