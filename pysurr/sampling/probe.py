"""Short experiments that find the original's time scales, its feed-through and how it starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from cosim.errors import InputError, RunError
from cosim.fmu.description import Description
from pysurr.runs import Run
from pysurr.sampling.campaign import Campaign, Result
from pysurr.sampling.plant import Plant

MAX_ROWS = 2_000_000
_PROBE_ROWS = 500
_WIDENINGS, _CLOSINGS = 6, 3
_MOST_CHOSEN_ROWS = 12_000
_MOST_ROWS_AT_A_FINE_STEP = 50_000
_OVERFLOWING = 1e100
_UNSETTLED = "time ran out before the FMU was seen to settle, so the runs may be too short (give --duration)"
_ACTIVITY = "Probing the FMU"


@dataclass(frozen=True)
class Timing:
    step: float
    rows: int
    bandwidth: float
    """The highest frequency of the smooth signals, in Hz."""
    doubts: tuple[str, ...] = ()
    """What such runs may fail to show."""


@dataclass(frozen=True)
class _Look:
    """What step responses over one window show, in seconds."""

    step: float
    window: float
    settling: float
    """Infinite if an output is still on its way at the end."""
    slope_settling: float
    """The same of the slopes, which settle in a system that integrates."""
    rise: float
    """The time in which the fastest output would cross its range at its steepest."""
    slowest_settled: float = 0.0
    """The longest settling time among the responses that do settle."""
    jumps: bool = False
    """Whether an output covers much of its range within the first step."""
    creeps: bool = False
    """Whether an output ends on a steady slope, however faint: the beginning of a much slower response."""

    @property
    def resolved(self) -> bool:
        return self.rise >= 3 * self.step


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(value) + 1e-9)
    return float(f"{max(digit for digit in (1, 2, 5) if digit * 10.0**power <= value * (1 + 1e-8))}e{power}")


def _far_end(low: float, high: float, value: float) -> float:
    return low if value - low > high - value else high


def _settling_rows(signals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """By column; infinite where it is still on its way."""
    away = np.abs(signals - signals[-1]) > 0.03 * sizes
    rows = (away * np.arange(1, len(signals) + 1)[:, None]).max(axis=0)
    return np.where(rows < 0.6 * len(signals), rows, np.inf)


def _creeps(signals: np.ndarray, sizes: np.ndarray) -> bool:
    earlier, later = np.diff([part.mean(axis=0) for part in np.array_split(signals, 5)[2:]], axis=0)
    return bool(((np.abs(later) > 1e-4 * sizes) & (np.abs(later - earlier) < 0.3 * np.abs(earlier))).any())


def _step_responses(plant: Plant, campaign: Campaign, window: float, step: float) -> list[Result]:
    """Idle, and then with each input stepped halfway to the far end of its range."""
    idle = plant.idle(step, max(round(window / step), 20) + 1)
    experiments = [idle]
    groups = min(len(plant.channels), 8)
    for group in range(groups):
        inputs = idle.inputs.copy()
        for index in range(group, len(plant.channels), groups):
            channel = plant.channels[index]
            far = _far_end(channel.low, channel.high, channel.idle)
            inputs[1:, index] = far if channel.whole else (far + channel.idle) / 2
        experiments.append(replace(idle, inputs=inputs))
    return campaign.results(plant, experiments, _ACTIVITY)


def _look(plant: Plant, campaign: Campaign, window: float, step: float) -> _Look | None:
    """None if nothing answers, or every run fails early."""
    runs = [result.run.outputs for result in _step_responses(plant, campaign, window, step) if result.run]
    # Row 1 is left out: a jump there is feed-through or a fast mode that no surrogate needs to resolve.
    responses = [outputs[2:] for outputs in runs if len(outputs) > 10]
    if not responses or max(np.abs(outputs).max() for outputs in runs) > _OVERFLOWING:
        return None
    largest = np.max([np.ptp(outputs, axis=0) for outputs in runs], axis=0)
    level = np.max([np.abs(response).max(axis=0) for response in responses], axis=0)
    jumps = any((np.abs(each[2] - each[1]) > 0.3 * largest + 1e-9 * level).any() for each in runs if len(each) > 2)
    settlings, slope_settling, rise, creeps = [0.0], 0.0, math.inf, False
    for response in responses:
        moving = np.ptp(response, axis=0) > np.maximum(0.01 * largest, 1e-9 * level)
        if moving.any():
            signals, slopes = response[:, moving], np.diff(response[:, moving], axis=0)
            sizes, steepest = np.ptp(signals, axis=0), np.abs(slopes).max(axis=0)
            settlings += _settling_rows(signals, sizes).tolist()
            slope_settling = max(slope_settling, float(_settling_rows(slopes, steepest).max()))
            rise = min(rise, float((sizes / steepest).min()))
            creeps |= _creeps(signals, sizes)
    if rise == math.inf:
        return _Look(step, window, 0, 0, step) if (largest > 1e-9 * level).any() else None
    settling, slowest_settled = max(settlings) * step, max(filter(math.isfinite, settlings)) * step
    return _Look(step, window, settling, slope_settling * step, rise * step, slowest_settled, jumps, creeps)


def _fixed_step(description: Description) -> float | None:
    return (
        description.co_simulation.fixed_step if description.co_simulation and not description.model_exchange else None
    )


def _looks(
    plant: Plant, campaign: Campaign, first: float, step: float | None, seconds_left: Callable[[], float]
) -> tuple[list[_Look], bool]:
    """From the shortest window to the longest: wider until the responses settle, and closer until they are resolved.

    Also says whether time ran out before they settled.
    """
    description = plant.description
    # An FMU that brings its own solver may take each step in one go, and then long steps mislead.
    safe_step = math.inf if description.model_exchange else step or description.experiment.step or math.inf
    grid = _fixed_step(description)

    def look(window: float) -> _Look | None:
        wanted = max(min(_round_down(window / _PROBE_ROWS), safe_step), _round_down(window / 20_000))
        return _look(plant, campaign, window, grid * math.ceil(wanted / grid - 1e-9) if grid else wanted)

    looks: list[_Look] = []
    took, cut_short = math.inf, False
    windows = first * 8.0 ** np.arange(_WIDENINGS + 1)
    for window in windows:
        left = seconds_left()
        seen = look(window)
        if seen is None and looks:
            break
        looks += [seen] if seen else []
        rings = seen and not seen.resolved and seen.slope_settling == math.inf
        growth, took = min(max((left - seconds_left()) / max(took, 0.1), 1), 8), left - seconds_left()
        if (seen and seen.settling < math.inf and not seen.creeps) or rings:
            break
        # However short of time, one wider look is taken: the first may have been slow only in starting up.
        if cut_short := first < window < windows[-1] and growth * took > seconds_left():
            break
    for _ in range(_CLOSINGS):
        if not looks or looks[0].resolved or seconds_left() < 0 or not (closer := look(looks[0].window / 20)):
            break
        looks.insert(0, closer)
    return looks, bool(cut_short and (not looks or looks[-1].settling == math.inf))


def _scales(looks: Sequence[_Look], first: float) -> tuple[float, float]:
    """The times in which the original settles, and in which it rises at its fastest."""
    resolved = [each for each in looks if each.resolved]
    if not resolved:  # static, or discrete
        return first / 4, first / 100
    # A window shorter than the response shows only part of its range, so the widest one that resolves it counts.
    rise = ([each for each in resolved if not each.jumps] or resolved)[-1].rise
    if looks[-1].settling < math.inf:
        return max(rise, *(each.settling for each in looks if each.settling < math.inf)), rise
    # Beside what never settles, such as a battery's charge, there may be slow responses that do.
    settled = max((each.slowest_settled for each in looks if each.slowest_settled > 3 * each.step), default=0)
    least = max(settled, first / 4)
    # A slope that has settled in a short window counts only if the longer ones bear that out.
    borne_out = takewhile(lambda each: each.slope_settling < math.inf, reversed(looks))
    if lag := next((each.slope_settling for each in borne_out if each.slope_settling > 3 * each.step), None):
        return max(4 * lag, least), min(rise, lag / 2)
    if looks[-1].resolved:  # nothing fast
        return least, min(rise, 0.16 * least)
    return max(50 * rise, least), rise


def find_timing(
    plant: Plant,
    campaign: Campaign,
    step: float | None,
    duration: float | None,
    bandwidth: float | None,
    seconds_left: Callable[[], float],
) -> Timing:
    """Whatever is not given comes from step responses. The FMU's own step is kept unless it is far off."""
    settings, suggested = plant.system.settings, plant.description.experiment.step
    step = step or settings.step
    duration = duration or (settings.stop and settings.stop - plant.start_time)
    doubts = []
    if not (step and duration and bandwidth):
        first = max((plant.description.experiment.stop or 0) - plant.start_time, 0)
        first = first or _PROBE_ROWS * (step or suggested or 0.002)
        looks, cut_short = _looks(plant, campaign, first, step, seconds_left)
        settling, rise = _scales(looks, first)
        doubts += [_UNSETTLED] * (cut_short and not duration)
        length = duration or 4 * settling
        if not step:
            step = _round_down(max(min(rise / 8, length / 800), 2 * length / _MOST_CHOSEN_ROWS))
            if step > rise:  # time scales far apart are worth more rows
                step = _round_down(max(rise, 1.5 * length / _MOST_ROWS_AT_A_FINE_STEP))
            if step > 8 * rise:
                doubts.append(
                    f"the FMU answers within {rise:.2g} s but settles only after {settling:.2g} s, which steps of "
                    f"{step:g} s cannot both show (give --step and --duration for the time scale that you need)"
                )
            if suggested and (duration or 3 * settling) / _MOST_ROWS_AT_A_FINE_STEP <= suggested <= 2.5 * step:
                step = suggested
            if fixed := _fixed_step(plant.description):
                step = fixed * max(round(step / fixed), 1)
        duration = duration or min(max(float(f"{length:.2g}"), 400 * step), _MOST_ROWS_AT_A_FINE_STEP * step)
        bandwidth = bandwidth or min(max(1 / rise, 15 / duration), 0.1 / step)
    if not 20 <= duration / step <= MAX_ROWS:
        raise InputError(
            f"A run of {duration:g} s in steps of {step:g} s has {duration / step:.3g} steps, where 20 to "
            f"{MAX_ROWS:,} are needed. Change --duration or --step."
        )
    return Timing(step, round(duration / step) + 1, min(bandwidth, 0.5 / step), tuple(doubts))


def longer_timing(
    plant: Plant,
    campaign: Campaign,
    timing: Timing,
    predicted: Callable[[Run, float], np.ndarray],
    seconds_left: Callable[[], float],
) -> Timing | None:
    """Runs that last until the original parts from what is `predicted`, if it does so within a thousand runs' length.

    A slow mode behind a fast one looks like an integrator in a short run.
    """
    length, own_solver = timing.step * (timing.rows - 1), not plant.description.model_exchange
    took = campaign.seconds / max(campaign.simulated, 1)
    for window in length * np.array([10, 100, 1000]):
        step = timing.step * (1 if own_solver else max(1, round(window / _PROBE_ROWS / timing.step)))
        if window / step > MAX_ROWS / 4 or 20 * took > (left := seconds_left()):
            break
        runs = [result.run for result in _step_responses(plant, campaign, window, step) if result.run]
        took = left - seconds_left()
        sizes = (
            np.max([np.ptp(run.outputs, axis=0) + 1e-6 * np.abs(run.outputs[0]) for run in runs] or [0], axis=0)
            + 1e-300
        )
        parted = [
            np.flatnonzero((np.abs(predicted(run, step) - run.outputs) > 0.01 * sizes).any(axis=1)) for run in runs
        ]
        if rows := [int(each[0]) for each in parted if len(each)]:
            duration = max(3 * min(rows) * step, 5 * length)
            step = timing.step * math.ceil(duration / timing.step / _MOST_CHOSEN_ROWS)
            return Timing(step, round(duration / step) + 1, min(timing.bandwidth, 0.1 / step))
    return None


def find_feedthrough(plant: Plant, campaign: Campaign, runs: Sequence[Run], step: float) -> np.ndarray:
    """Where the FMU both declares and shows it: replays the starts of runs with one input changed in the last row."""
    variables = plant.description.variables
    depends = [variables[port.name].depends_on for port in plant.outputs]
    declared = np.array([[on is None or port.name in on for port in plant.inputs] for on in depends], dtype=bool)
    shown = np.zeros(declared.shape, bool)
    sizes = np.ptp(np.concatenate([run.outputs for run in runs]), axis=0)
    suspects = np.flatnonzero(declared.any(axis=0))
    for number, run in enumerate(runs[:3] if len(suspects) else []):
        base = plant.replay(run.part(0, min(len(run) // 3, 20 * 4**number) + 2), step)
        experiments = [base]
        for index in suspects:
            channel, inputs = plant.channels[index], base.inputs.copy()
            inputs[-1, index] = _far_end(channel.low, channel.high, inputs[-1, index])
            experiments.append(replace(base, inputs=inputs))
        first, *changed = campaign.results(plant, experiments, _ACTIVITY)
        for index, result in zip(suspects, changed, strict=True):
            if first.run and result.run and not first.failure and not result.failure:
                shown[:, index] |= np.abs(result.run.outputs[-1] - first.run.outputs[-1]) > 1e-8 * sizes
    return declared & shown


def start_follows_inputs(plant: Plant, campaign: Campaign, step: float) -> bool:
    """Whether inputs that are there from the start act otherwise than the same inputs one step later."""
    idle = plant.idle(step, 12)
    at_once = idle.inputs.copy()
    for index, channel in enumerate(plant.channels):
        far = _far_end(channel.low, channel.high, channel.idle)
        at_once[:, index] = far if channel.whole else channel.idle + (far - channel.idle) * 0.5 * 0.9**index
    later = np.concatenate([idle.inputs[:1], at_once[1:]])
    results = campaign.results(plant, [idle, replace(idle, inputs=at_once), replace(idle, inputs=later)], _ACTIVITY)
    if any(result.failure for result in results):
        return False
    still, first, second = (result.run.outputs for result in results if result.run)
    early, late = (first - still)[:-1], (second - still)[1:]
    return bool((np.abs(early - late).max(axis=0) > 0.3 * np.abs(early).max(axis=0) + 1e-9 * np.abs(still[0])).any())


def find_start(plant: Plant, campaign: Campaign, timing: Timing, runs: Sequence[Run]) -> tuple[Run, np.ndarray | None]:
    """The run with all inputs idle, and those inputs if the original then rests, whatever its parameters."""
    idle = plant.idle(timing.step, timing.rows)
    others = [replace(idle, values=plant.replay(run, timing.step).values) for run in runs[: 3 * bool(plant.parameters)]]
    results = campaign.results(plant, [idle, *others], _ACTIVITY)
    if results[0].run is None:
        raise RunError(
            f"{plant.description.path.name} fails with its inputs at their start values. {results[0].failure}"
        )
    sizes = np.ptp(np.concatenate([run.outputs for run in runs]), axis=0)
    rests = all(
        result.run and not result.failure and (np.ptp(result.run.outputs, axis=0) <= 1e-6 * sizes).all()
        for result in results
    )
    return results[0].run, idle.inputs[0] if rests else None
