"""Prepares a run that follows the wall clock or moves hardware, and stops that hardware when the run ends."""

import contextlib
import ctypes
import gc
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cosim.errors import InputError, RunError
from cosim.fmu.description import Unit, Variable
from cosim.fmu.member import Setup
from cosim.hil import devices
from cosim.hil.cores import is_local, shared_core
from cosim.hil.runtime.guard import Guard
from cosim.master.clock import Clock
from cosim.master.layout import Layout
from cosim.master.loop import Op, Run
from cosim.master.pacing import Device, Pace, paced_step, system_clock
from cosim.master.timing import LATENESS, MAX_RIGS, OVERRUNS, Logbook, Tally
from cosim.native.language import Memory
from cosim.system.system import Settings

_POPULATE_READ, _POPULATE_WRITE = 22, 23
_LARGEST_MAPPING = 48 << 20
"""Larger ones are reserves of address space, or compilers."""


def wants_real_time(settings: Settings, setups: Sequence[Setup]) -> bool:
    if not 0 < settings.speed < math.inf:
        raise InputError(f"The speed must be a number above 0, not {settings.speed}.")
    if settings.max_overruns is not None and settings.max_overruns < 0:
        raise InputError(f"max_overruns must be 0 or more, not {settings.max_overruns}.")
    if settings.realtime or any(devices.is_adapter(setup.description) for setup in setups):
        return True
    if settings.realtime is None and (settings.speed != 1 or settings.max_overruns is not None):
        raise InputError("The speed and max_overruns apply to a run in real time. Add --realtime, or leave them out.")
    return False


class RealTime:
    def __init__(self, settings: Settings, setups: list[Setup], clock: Clock, logbook: Logbook) -> None:
        self.adapters = [index for index, setup in enumerate(setups) if devices.is_adapter(setup.description)]
        if settings.tolerance:
            cause = "Real time needs a fixed step"
            if self.adapters:
                cause = f"'{setups[self.adapters[0]].label}' moves hardware, which cannot repeat or shorten a step"
            raise InputError(f"{cause}, so it rules out step control. Remove the tolerance.")
        if len(self.adapters) > MAX_RIGS:
            raise InputError(f"The system has {len(self.adapters)} adapters. The limit is {MAX_RIGS}.")
        for index in self.adapters:
            setups[index] = replace(setups[index], isolated=False)  # its guard must be within reach
        self._rigs = [devices.configuration(setups[index]) for index in self.adapters]
        self.paced = settings.realtime is not False
        self.longest_wait = float(min(clock.step, *clock.periods) * clock.tick) / settings.speed
        self.logbook = logbook
        self._settings, self._clock = settings, clock
        self._labels = [setups[index].label for index in self.adapters]
        self._guards: list[Guard] = []
        self._memory = Memory()
        self._pace = Pace()
        self._undo = contextlib.ExitStack()

    def extended(self, layout: Layout) -> Layout:
        lateness = Variable(LATENESS, 0, "Float64", "output", "continuous", unit=Unit("s"))
        overruns = Variable(OVERRUNS, 0, "Int64", "output", "discrete")
        columns = layout.columns | ({LATENESS: lateness, OVERRUNS: overruns} if self.paced else {})
        return replace(
            layout, columns=columns, paced=self.paced, rigs=tuple(self._rigs), longest_wait=self.longest_wait
        )

    @property
    def cells(self) -> list[int]:
        names = ("recent_lateness", "overruns") if self.paced else ()
        return [ctypes.addressof(self.logbook.tally) + getattr(Tally, name).offset for name in names]

    @contextlib.contextmanager
    def instantiating(self) -> Iterator[None]:
        with devices.announcements() as self._guards:
            yield
        if len(self._guards) != len(self.adapters):
            raise RunError("An adapter FMU did not report to the master, so it could not be stopped. Build it again.")
        for guard, journal in zip(self._guards, self.logbook.journals, strict=False):
            guard.journal = journal
            guard.config.update(paced=False, host_reports_faults=True)

    def take_over(self, run: Run, adapter_steps: Sequence[Op]) -> None:
        """Put the paced step in the loop, and get all that could delay it out of the way."""
        memory, clock, limit = self._memory, self._clock, self._settings.max_overruns
        steps = zip(self.adapters, adapter_steps, strict=True)
        listed = [Device(memory.keep(op), clock.periods[index], clock.start) for index, op in steps]
        self._pace = Pace(
            run=ctypes.addressof(run),
            devices=memory.keep((Device * len(listed))(*listed)),
            device_count=len(listed),
            paced=self.paced,
            speed=self._settings.speed,
            max_overruns=-1 if limit is None else limit,
            tally=ctypes.addressof(self.logbook.tally),
            histograms=self.logbook.histograms.ctypes.data,
            overruns=self.logbook.overruns.ctypes.data,
            **system_clock(memory.zeros(2)),
        )
        run.controller, run.controller_context = paced_step.address, ctypes.addressof(self._pace)
        local = [
            each.link for each in self._guards if each.config["protocol"] == "udp" and is_local(each.config["address"])
        ]
        shares_core = self._undo.enter_context(shared_core(bool(local)))
        for link in filter(None, local):
            link.shares_core = shares_core
        if self.paced:
            gc.collect()
            if gc.isenabled():
                self._undo.callback(gc.enable)
            gc.disable()
            _fault_in_pages()

    def stop(self) -> None:
        for guard in self._guards:
            guard.stop()
        self._undo.close()

    @property
    def notices(self) -> list[str]:
        """What the operator must hear of the rigs, even after a run that went well."""
        return [guard.notice for guard in self._guards if guard.notice]

    def unreached(self) -> str | None:
        """An adapter whose rig had commands but could not be sent the stop."""
        journals = zip(self._labels, self.logbook.journals, strict=False)
        return next((label for label, journal in journals if devices.is_moving(journal)), None)

    @property
    def failed(self) -> list[int]:
        return [index for index, guard in zip(self.adapters, self._guards, strict=False) if guard.fault]

    def explain(self, time: float) -> str | None:
        """Why the run failed, if a rig or the schedule is the cause."""
        for label, guard in zip(self._labels, self._guards, strict=False):
            if guard.fault:
                return f"'{label}': {guard.fault}."
        if self._pace.gave_up:
            return (
                f"The step to t = {time:.9g} s was overrun number {self.logbook.tally.overruns}, and max_overruns is "
                f"{self._pace.max_overruns}. Lengthen the step, use faster models, or close other programs."
            )
        return None


def _fault_in_pages() -> None:
    """Have Linux map now what the loop would otherwise map, or read from the disk, on first use."""
    if sys.platform != "linux":
        return
    advise = ctypes.CDLL(None).madvise
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, _, *name = line.split(maxsplit=5)
        first, end = (int(each, 16) for each in span.split(b"-"))
        # Writing to a caller's shared file would send it to the disk.
        ours = access.endswith(b"p") or any(b"pysurr-" in each or b"/dev/zero" in each for each in name)
        if access.startswith(b"r") and end - first <= _LARGEST_MAPPING:
            advice = _POPULATE_WRITE if b"w" in access and ours else _POPULATE_READ
            advise(ctypes.c_void_p(first), ctypes.c_size_t(end - first), advice)
