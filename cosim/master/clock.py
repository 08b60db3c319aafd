"""Lays a run's times on one grid of integer ticks, so that no rounding accumulates."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from cosim.errors import InputError
from cosim.fmu.member import Setup
from cosim.system.names import Port
from cosim.system.signals import Column, Ramp, Signal, shortest_period
from cosim.system.system import System
from cosim.system.wiring import Wiring

MAX_TICKS = 2**62
MAX_STEPS = 10**13
MIN_RELATIVE_STEP = 2e-14
DEFAULT_STEPS = 1000
MAX_DEFAULT_STEPS = 100_000
DEFAULT_CONTROLLED_STEPS = 20
DEFAULT_STEP_RANGE = 2**16
"""Under step control, the longest step over the shortest."""


@dataclass(frozen=True)
class Clock:
    start: float
    stop: float | None
    """None for a simulation that is stepped for as long as the caller likes."""
    tick: Fraction
    """In seconds. All that follows is in ticks."""
    step: int
    min_step: int
    row_every: int
    """0 records each step, whatever its length."""
    periods: list[int]
    """Each member's step."""

    def ticks_until(self, time: float) -> int:
        """The first tick that is not before `time`, give or take rounding."""
        return math.ceil((time - self.start) / self.tick - self._rounding(time))

    def _rounding(self, time: float) -> float:
        return min(0.25, 1e-9 + 2e-15 * max(abs(time), abs(self.start)) / self.tick)

    @cached_property
    def stop_tick(self) -> int:
        return MAX_TICKS if self.stop is None else self.ticks_until(self.stop)

    @property
    def stop_on_tick(self) -> bool:
        stop = self.stop
        return stop is None or self.stop_tick - (stop - self.start) / self.tick <= self._rounding(stop)

    @property
    def multi_rate(self) -> bool:
        return any(period != self.step for period in self.periods)

    @property
    def rows(self) -> int:
        """Exact at a fixed step, and a lower bound under step control."""
        return -(-self.stop_tick // (self.row_every or self.step)) + 1


@lru_cache(maxsize=64)
def _exact(seconds: float) -> Fraction:
    """The simple fraction that a float stands for, such as 1/60."""
    for digits in range(2, 330):
        fraction = Fraction(seconds).limit_denominator(10**digits)
        if abs(fraction - Fraction(seconds)) <= 1e-14 * seconds:
            break
    return fraction


def _round_down(seconds: float) -> float:
    exponent = math.floor(math.log10(seconds) + 1e-9)
    return max(step for first in (1, 2, 5) if (step := float(f"{first}e{exponent}")) <= seconds * (1 + 1e-8))


def plan_clock(system: System, wiring: Wiring, open_ended: bool = False) -> Clock:
    settings, setups = system.settings, wiring.names.setups
    own_steps = [component.step for component in system.components.values()]
    given = [(name, getattr(settings, name)) for name in ("step", "interval", "min_step", "tolerance", "timeout")]
    for name, value in (*given, *(("step", step) for step in own_steps)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"The {name} must be a number above 0, not {value}.")

    start, stop = _span(system, wiring)
    step = _exact(settings.step) if settings.step else _default_step(system, wiring, stop - start)
    if settings.tolerance:
        # Step control looks at a wave only at the ends of a step, so it must not stride over a swing.
        waves = [shortest_period(link.source) for link in wiring.links.values() if not isinstance(link.source, Port)]
        while step > min(waves, default=math.inf) / 8:
            step /= 2
    interval = _exact(settings.interval) if settings.interval else None
    periods = [_exact(own) if own else step for own in own_steps]
    tick = _common_divisor([step, interval or step, *periods])
    if settings.tolerance:
        shortest = min(step, _exact(settings.min_step) if settings.min_step else step / DEFAULT_STEP_RANGE)
        tick /= 2 ** max(0, math.ceil(math.log2(tick / shortest)))
    else:
        shortest = min(step, *periods)
        if interval and interval % step:
            raise InputError(
                f"The interval {settings.interval:g} s is not a whole multiple of the step {float(step):g} s. "
                "Change one of them."
            )
    if (stop - start) / min(step, *periods) > MAX_STEPS or max(stop - start, float(step)) / tick > MAX_TICKS:
        raise InputError(
            f"From {start:g} to {stop:g} s is too many steps of {float(shortest):g} s (the limit is {MAX_STEPS:.0e}), "
            "or the steps have no useful common divisor. Choose longer, rounder steps."
        )
    if min(step, *periods) < MIN_RELATIVE_STEP * max(abs(start), abs(stop)):
        raise InputError(
            f"Near t = {stop:g} s a float cannot resolve steps of {float(min(step, *periods)):g} s. "
            "Count time from the start of the run, or take longer steps."
        )
    clock = Clock(
        start,
        None if open_ended and settings.stop is None else stop,
        tick,
        int(step / tick),
        max(1, int(shortest / tick)),
        int((interval or (0 if settings.tolerance else step)) / tick),
        [int(period / tick) for period in periods],
    )
    if settings.tolerance and clock.multi_rate:
        raise InputError("Step control moves all FMUs together. Remove the tolerance, or the FMUs' own steps.")
    for setup, period in zip(setups, clock.periods, strict=True):
        interface = setup.description.co_simulation
        if setup.solver or interface is None or interface.variable_step:
            continue
        if settings.tolerance:
            raise InputError(f"'{setup.label}' takes only steps of one length, so it rules out step control.")
        if clock.stop is not None and (clock.stop_tick % period or not clock.stop_on_tick):
            nearest = start + float(-(-clock.stop_tick // period) * period * tick)
            raise InputError(
                f"'{setup.label}' takes only whole steps of {float(period * tick):g} s, which miss the stop time. "
                f"Stop at {nearest:.12g} s, or choose another step."
            )
    return clock


def _common_divisor(lengths: list[Fraction]) -> Fraction:
    return Fraction(math.gcd(*(each.numerator for each in lengths)), math.lcm(*(each.denominator for each in lengths)))


def _span(system: System, wiring: Wiring) -> tuple[float, float]:
    experiments = [setup.description.experiment for setup in wiring.names.setups]
    tables = [table.time for table in wiring.tables if table.time[-1] > table.time[0]]
    starts = [time[0] for time in tables] or [each.start for each in experiments if each.start is not None]
    stops = [time[-1] for time in tables] or [each.stop for each in experiments if each.stop is not None]
    start, stop = system.settings.start, system.settings.stop
    start = float(min(starts, default=0) if start is None else start)
    stop = float(max((time for time in stops if start < time < math.inf), default=start + 1) if stop is None else stop)
    if not -math.inf < start <= stop < math.inf:
        raise InputError(f"The run would go from {start:g} s to {stop:g} s. Give a stop time after the start time.")
    return start, stop


def _default_step(system: System, wiring: Wiring, span: float) -> Fraction:
    """What the FMUs ask for, or else a round thousandth of the run; shorter if a signal has more detail."""
    settings, setups = system.settings, wiring.names.setups
    usual = _round_down((span or 1) / (DEFAULT_CONTROLLED_STEPS if settings.tolerance else DEFAULT_STEPS))
    own_steps = [component.step for component in system.components.values() if component.step]
    wishes, rigid = [], False
    for component, setup in zip(system.components.values(), setups, strict=True):
        interface = None if setup.solver else setup.description.co_simulation
        internal = interface.fixed_step if interface else None
        rigid |= interface is not None and not interface.variable_step
        wish = setup.description.experiment.step or (internal and internal * max(1, usual // internal))
        if wish and wish > 0 and not component.step:
            wishes.append(wish)
    fallback = [usual] if not wishes and len(own_steps) < len(setups) else []
    step = _exact(min(*wishes, *own_steps, *fallback, math.inf))
    if settings.tolerance:
        return step
    for link in wiring.links.values():
        if not isinstance(link.source, Port) and (detail := _detail(link.source, span)) < step:
            grid = _own_grid(setups[link.target.member])
            step = min(step, _exact(grid) * max(1, int(detail / grid + 1e-6))) if grid else _exact(detail)
    # It must divide the interval, and for an FMU that cannot shorten its last step, the run.
    whole = settings.interval or (span if rigid and not wishes else 0)
    return _exact(whole) / math.ceil(_exact(whole) / step) if whole else step


def _own_grid(setup: Setup) -> float | None:
    """The step of which an FMU wants whole multiples."""
    interface = setup.description.co_simulation
    if setup.solver or interface is None:
        return None
    grid = interface.fixed_step or (None if interface.variable_step else setup.description.experiment.step)
    return grid if grid and grid > 0 else None


def _detail(signal: Signal, span: float) -> float:
    """The longest step that misses nothing of a signal, within reason."""
    finest = span / MAX_DEFAULT_STEPS
    if isinstance(signal, Column):
        gaps, values = np.diff(signal.table.time), np.asarray(signal.table[signal.name])
        spaced = gaps[gaps > 0]
        if len(spaced) and np.ptp(spaced) < 1e-6 * spaced[0]:
            return float(f"{spaced.mean():.15g}")
        busy = gaps[(gaps > 0) & (values[1:] != values[:-1])] if len(values) == len(gaps) + 1 else spaced
        detail = (busy if len(busy) else spaced).min(initial=math.inf)
        finest = min(finest, spaced.mean()) if len(spaced) else finest
    else:
        detail = (signal.duration or math.inf) / 10 if isinstance(signal, Ramp) else shortest_period(signal) / 50
    return _round_down(max(detail * (1 + 1e-6), finest)) if 0 < detail < math.inf else math.inf
