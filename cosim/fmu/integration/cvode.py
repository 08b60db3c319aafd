"""CVODE's BDF method, from the SUNDIALS binaries that FMPy ships."""

import ctypes
from ctypes import byref, c_double, c_int64, c_void_p
from functools import cache
from typing import Any

from cosim.fmu.binaries import HOST_PLATFORMS, LIBRARY_SUFFIX
from cosim.fmu.integration.model import STEP_TOO_SMALL, Accuracy, Model, Solver, derivatives, model_at
from cosim.fmu.toolchain import package_folder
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


@cache
def _libraries() -> list[ctypes.CDLL]:
    """Each after those that it needs."""
    folder = package_folder("fmpy") / "sundials" / HOST_PLATFORMS[0]
    names = "core", "nvecserial", "sunmatrixdense", "sunlinsoldense", "cvode"
    return [ctypes.CDLL(str(folder / f"sundials_{name}{LIBRARY_SUFFIX}")) for name in names]


def _create(library: Any, name: str, *arguments: Any) -> c_void_p:
    function = library[name]
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def cvode_solver(model: Model, accuracy: Accuracy, memory: Memory) -> Solver:
    core, vectors, matrices, linear_solvers, cvode = _libraries()
    n, context = c_int64(model.state_count), c_void_p()
    core["SUNContext_Create"](0, byref(context))
    states = _create(vectors, "N_VMake_Serial", n, c_void_p(model.states), context)
    absolute = _create(vectors, "N_VMake_Serial", n, c_void_p(memory.keep(accuracy.absolute)), context)
    matrix = _create(matrices, "SUNDenseMatrix", n, n, context)
    linear_solver = _create(linear_solvers, "SUNLinSol_Dense", states, matrix, context)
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
