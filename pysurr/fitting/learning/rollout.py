"""Runs a model free over records, as C generated from its equations with the weights left open."""

import ctypes
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import casadi
import numba
import numpy as np

from cosim.files import Scratch, cached
from cosim.fmu.toolchain import compile_library, host_platform
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.surrogates.backends import casadi_backend


@dataclass(frozen=True, eq=False)
class Trajectory:
    states: np.ndarray
    outputs: np.ndarray
    ends: np.ndarray
    """The state after each segment's last row."""


class Rollout:
    """Serves every model with the settings and array shapes of the one that it is made for."""

    def __init__(self, model: Model, records: Records) -> None:
        self._names = list(model.arrays)
        symbols = {name: casadi.MX.sym(name, *array.shape) for name, array in model.arrays.items()}
        x, drive = casadi.MX.sym("x", model.order), casadi.MX.sym("drive", records.drive.shape[1])
        results = model.tick(casadi_backend(), symbols, x, drive, records.inputs)
        tick = casadi.Function("tick", [x, drive, *symbols.values()], [casadi.densify(part) for part in results])
        generator = casadi.CodeGenerator("tick")
        generator.add(tick)
        self._tick = _compiled(generator.dump())
        self._work_sizes = (tick.sz_arg(), tick.sz_res(), tick.sz_iw(), tick.sz_w())

        # Most states of a model with lags are only handed on, and need no differentiation at each row.
        trained = [2 + self._names.index(name) for name in model.free]
        self.trained_states = sorted({row for at in trained for row in tick.jac_sparsity(0, at).row()})

    def __call__(self, model: Model, records: Records, bounds: np.ndarray, starts: np.ndarray) -> Trajectory:
        """Run the rows from each of `bounds` to the next, beginning in the matching row of `starts`."""
        arrays = [np.asfortranarray(model.arrays[name], dtype=float) for name in self._names]
        arguments, results, integers = (np.zeros(size + 1, np.int64) for size in self._work_sizes[:3])
        arguments[2 : 2 + len(arrays)] = [array.ctypes.data for array in arrays]
        work = (arguments, results, integers, np.zeros(self._work_sizes[3] + 1))
        run = Trajectory(np.empty((len(records), model.order)), np.empty(records.targets.shape), starts.copy())
        _roll(self._tick, work, records.drive, bounds, run.states, run.outputs, run.ends)
        return run


@cache
def _compiled(source: str) -> Any:
    def make(library: Path) -> None:
        with Scratch() as folder:
            (folder / "tick.c").write_text(source)
            compile_library([folder / "tick.c"], library, lean=True, flags=["-fno-math-errno"])

    library = cached("training", hashlib.sha256(source.encode()).hexdigest()[:32] + host_platform().suffix, make)
    function = ctypes.CDLL(str(library)).tick
    function.argtypes, function.restype = [ctypes.c_void_p] * 4 + [ctypes.c_int], ctypes.c_int
    return function


@numba.njit(cache=True, nogil=True)
def _roll(
    tick: Any, work: Any, drive: np.ndarray, bounds: np.ndarray, states: np.ndarray, outputs: np.ndarray, ends: Any
) -> None:
    arguments, results, integers, reals = work
    for segment in range(len(bounds) - 1):
        results[0] = ends[segment].ctypes.data
        for row in range(bounds[segment], bounds[segment + 1]):
            for index in range(states.shape[1]):
                states[row, index] = ends[segment, index]
            arguments[0] = states[row].ctypes.data
            arguments[1] = drive[row].ctypes.data
            results[1] = outputs[row].ctypes.data
            tick(arguments.ctypes.data, results.ctypes.data, integers.ctypes.data, reals.ctypes.data, 0)
