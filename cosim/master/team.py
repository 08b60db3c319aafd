"""Steps heavy FMUs on several cores, for as long as that is measured to be faster."""

import ctypes
import threading

import numpy as np

from cosim.master.board import LANES, Board
from cosim.master.loop import OP_BYTES, execute_range, run_at, step_times
from cosim.native.entry import Entry
from cosim.native.language import (
    ERROR,
    OK,
    WORD,
    Memory,
    call,
    compiled,
    fetch_add,
    function_address,
    ints,
    struct,
    view,
)
from cosim.process import usable_cores

WORTHWHILE_STEP = 100e-6
"""Seconds. Waking a thread takes a good part of this."""
CHUNKS_BETWEEN_TRIALS = 40


@struct
class Crew(ctypes.Structure):
    next_op: int
    run: int
    steps: int
    """The block of steps to share out."""
    helpers: int
    start_locks: int
    done_locks: int
    acquire: int
    release: int
    dismissed: int


crew_at = view(Crew)


@compiled
def _work(address: int, lane: int) -> None:
    crew = crew_at(address)
    run = run_at(crew.run)
    step, end = step_times(run, run.length)
    while True:
        op = fetch_add(address, OP_BYTES)
        if op >= ints(crew.steps)[0]:
            break
        execute_range(run, op, op + OP_BYTES, lane, step, end)
    ints(lane)[0] = 0


@Entry
def help_out(address: int, helper: int, lane: int) -> int:
    crew = crew_at(address)
    while True:
        call(crew.acquire, ints(crew.start_locks)[helper], 1)
        if crew.dismissed:
            return OK
        _work(address, lane)
        call(crew.release, ints(crew.done_locks)[helper])


@Entry
def step_together(address: int, references: int, count: int, cells: int, size: int) -> int:
    crew = crew_at(address)
    crew.next_op = crew.steps + WORD
    for helper in range(crew.helpers):
        call(crew.release, ints(crew.start_locks)[helper])
    _work(address, run_at(crew.run).lane)
    for helper in range(crew.helpers):
        call(crew.acquire, ints(crew.done_locks)[helper], 1)
    return ERROR if run_at(crew.run).failed_op else OK


def spare_cores() -> int:
    return usable_cores() - 1


class Team:
    """Helper threads that sleep on Python's own C locks, which are portable and need no interpreter."""

    def __init__(self, run: int, steps: int, members: int, board: Board, memory: Memory) -> None:
        helpers = min(spare_cores(), members - 1, LANES - 1)
        allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
        self._locks = [ctypes.c_void_p(allocate()) for _ in range(2 * helpers)]
        for lock in self._locks:
            ctypes.pythonapi.PyThread_acquire_lock(lock, 1)
        locks = memory.keep(np.array([lock.value for lock in self._locks], "i8"))
        acquire, release = (
            function_address(ctypes.pythonapi[f"PyThread_{verb}_lock"]) for verb in ("acquire", "release")
        )
        self._crew = Crew(0, run, steps, helpers, locks, locks + WORD * helpers, acquire, release)
        self.address = memory.keep(self._crew)
        self._threads = [
            threading.Thread(target=help_out, args=(self.address, helper, board.lane_address(helper + 1)), daemon=True)
            for helper in range(helpers)
        ]
        help_out.load()
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._crew.dismissed = True
        for lock, thread in zip(self._locks, self._threads, strict=False):
            ctypes.pythonapi.PyThread_release_lock(lock)
            thread.join()
        for lock in self._locks:
            ctypes.pythonapi.PyThread_free_lock(lock)


class Trial:
    """Decides, from the time per step of each chunk of a run, whether the next chunk is stepped in parallel."""

    def __init__(self) -> None:
        self.parallel = False
        self._chunks = 0
        self._before = 0.0

    def observe(self, seconds_per_step: float) -> None:
        phase = self._chunks % CHUNKS_BETWEEN_TRIALS
        self._chunks += 1
        if phase == 2 and (self.parallel or seconds_per_step > WORTHWHILE_STEP):
            self._before, self.parallel = seconds_per_step, not self.parallel
        elif phase == 3 and self._before:
            serial, parallel = (self._before, seconds_per_step) if self.parallel else (seconds_per_step, self._before)
            self._before, self.parallel = 0.0, parallel < 0.85 * serial
