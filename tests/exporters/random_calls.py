"""Calls a surrogate's FMI functions in random order with random arguments: LIBRARY FMI TOKEN VARIABLES STATES STEP.

It is a program of its own, with no imports beyond the standard library, so that it can run under sanitisers.
"""

import ctypes
import math
import random
import sys
from ctypes import byref, c_bool, c_double, c_int, c_size_t, c_uint, c_void_p

path, fmi, token, variables, states, step = sys.argv[1:]
fmi, variables, states, step = int(fmi), int(variables), int(states), float(step)
library, choose = ctypes.CDLL(path), random.Random(0)
logger = ctypes.CFUNCTYPE(None)(lambda: None)
callbacks = (c_void_p * 5)(ctypes.cast(logger, c_void_p))
STATE = "FMUState" if fmi == 3 else "FMUstate"


def call(name, *arguments):
    return getattr(library, f"fmi{fmi}{name}")(instance, *arguments)


def instantiate(exchange):
    if fmi == 2:
        function, arguments = (
            library.fmi2Instantiate,
            (b"%n" * 200, not exchange, token.encode(), None, callbacks, 0, 0),
        )
    elif exchange:
        function, arguments = library.fmi3InstantiateModelExchange, (b"", token.encode(), None, 0, 0, None, logger)
    else:
        options = 0, 0, 0, 0, None, c_size_t(0), None, logger, None
        function, arguments = library.fmi3InstantiateCoSimulation, (b"", token.encode(), None, *options)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def number():
    return choose.choice([0.0, math.nan, math.inf, -1e308, 5e-324]) if choose.random() < 0.05 else choose.uniform(-2, 2)


def array(kind, values):
    return None if choose.random() < 0.02 else (kind * len(values))(*values)


def references():
    picks = [choose.choice([0, 0, choose.randrange(variables + 2), 2**32 - 1]) for _ in range(choose.randrange(4))]
    return array(c_uint, picks), c_size_t(len(picks))


def access():
    real, whole, truth = ("Real", "Integer", c_int) if fmi == 2 else ("Float64", "Int32", c_bool)
    name, kind = choose.choice([(real, c_double)] * 4 + [(whole, c_int), ("Boolean", truth), ("String", c_void_p)])
    picks, count = references()
    values = array(kind, [number() if kind is c_double else 1 for _ in range(count.value)])
    return call(choose.choice(["Get", "Set"]) + name, picks, count, values, count)


def do_step():
    global now
    h = step * choose.choice([1, 1, 1, 0.3, 0.3, 2.7, 1e-9, 40, number()])
    status = call("DoStep", c_double(now), c_double(h), 1, *(array(c_double, [0]) for _ in range(4)))
    now += 0 if status else h
    steps_taken.append(not status)
    return status


def vector():
    derivatives = "GetDerivatives" if fmi == 2 else "GetContinuousStateDerivatives"
    names = "SetContinuousStates", "GetContinuousStates", "GetNominalsOfContinuousStates", "GetEventIndicators"
    count = choose.choice([states, states, 0, states + 1])
    return call(
        choose.choice([*names, derivatives]), array(c_double, [number() for _ in range(count)]), c_size_t(count)
    )


def differentiate():
    (unknowns, rows), (knowns, columns) = references(), references()
    seed, result = array(c_double, [1] * columns.value), array(c_double, [0] * rows.value)
    tail = (seed, result) if fmi == 2 else (seed, columns, result, rows)
    return call("GetDirectionalDerivative", unknowns, rows, knowns, columns, *tail)


def save():
    global saved_at
    saved_at = now
    return call(f"Get{STATE}", byref(saved))


def restore():
    global now
    size, copy = c_size_t(), c_void_p()
    call(f"Serialized{STATE}Size", saved, byref(size))
    content = (ctypes.c_ubyte * (size.value - choose.choice([0, 0, 1])))()
    call(f"Serialize{STATE}", saved, content, c_size_t(len(content)))
    content[choose.randrange(len(content))] ^= choose.choice([0, 0, 255])
    call(f"{'DeSerialize' if fmi == 2 else 'Deserialize'}{STATE}", content, c_size_t(len(content)), byref(copy))
    status = call(f"Set{STATE}", copy)
    call(f"Free{STATE}", byref(copy))
    now = now if status else saved_at
    return status


def change_mode():
    global now
    names = ["EnterInitializationMode", "ExitInitializationMode", "EnterContinuousTimeMode", "CompletedIntegratorStep"]
    name = choose.choice(names * 8 + ["EnterEventMode", "Terminate", "Reset", "Reset"])
    now = 0.0 if name == "Reset" else now
    flags = 0, array(c_int, [0]), array(c_int, [0])
    return call(name, *((0, c_double(0), c_double(0), 0, c_double(0)) if name == names[0] else flags))


steps_taken = []
for attempt in range(60):
    instance, saved, now, saved_at = instantiate(attempt % 3 == 2), c_void_p(), 0.0, 0.0
    if instance:
        for _ in range(300):
            action = choose.choice(
                [access, access, do_step, do_step, change_mode, vector, differentiate, save, restore]
            )
            assert action() in (0, 3)
        call(f"Free{STATE}", byref(saved))
    call("FreeInstance")
print(sum(steps_taken))
