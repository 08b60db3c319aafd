"""Chooses the order: grows the model until the free-run error stops falling, then takes modes away again."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pysurr.fitting.linear.modes import Modes, Trial, refined
from pysurr.fitting.linear.poles import fitted_from, more_poles, split
from pysurr.fitting.linear.records import Records, complex_columns, order_of, real_columns
from pysurr.fitting.problem import Problem
from pysurr.validation.metrics import nrmse
from pysurr.validation.start import best_start

EXACT = 1e-5
"""An NRMSE in percent below which there is nothing to gain: the original's own solver is no better."""
_EXACT_MISFIT = 1e-7
_CLOSE = 0.05
"""The NRMSE of a fit that can be believed beyond the length of the runs."""
_POLE_COUNTS = (1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 26, 32, 40, 50, 64)
_SEARCH_ROWS = 6_000
_MOST_OPERATIONS = 1e9
_NOISY_SEARCH_ROWS = 30_000


@dataclass(frozen=True, eq=False)
class Scored:
    modes: Modes
    errors: np.ndarray
    """Each output's NRMSE on the validation runs."""

    @property
    def typical(self) -> float:
        """The geometric mean, so that one noisy output does not hide what is gained on the others."""
        return float(np.exp(np.log(np.maximum(self.errors, EXACT)).mean()))


def start_of(modes: Modes, drive: np.ndarray, response: np.ndarray, rows: int) -> np.ndarray:
    """The state from which the modes best follow the first rows of a log."""
    poles = modes.poles
    visited = real_columns(modes.states(drive[:20_000], np.zeros(len(poles), complex)), poles)
    if not np.abs(visited).max() > 0:
        visited = np.eye(modes.order)

    def respond(start: np.ndarray) -> np.ndarray:
        return modes.respond(drive[:rows], complex_columns(start[None], poles)[0])

    return complex_columns(best_start(respond, response[:rows], visited)[None], poles)[0]


class OrderSearch:
    def __init__(self, problem: Problem, seconds_left: Callable[[], float]) -> None:
        self.all_rows = Records.of(problem, problem.training)
        self.records = self.all_rows.thinned(_SEARCH_ROWS if problem.known_start else _NOISY_SEARCH_ROWS)
        self.validation = Records.of(problem, problem.validation)
        self.warm_up = problem.warm_up
        self.seconds_left = seconds_left
        # Noise sets a floor under the error of a log, so there a small gain is a real one.
        self.margin = 0.15 if problem.known_start else 0.01
        self.by_order: dict[int, Scored] = {}

    def run(self, target: float | None) -> Scored:
        """The smallest model that meets the target or, failing that, is nearly as good as the best."""
        best = self._keep(self._grow())
        if self._shows_static_gain(best):
            self.records = replace(self.records, static_gain=best.modes.static_gain)
            self.all_rows = replace(self.all_rows, static_gain=best.modes.static_gain)
            self.by_order = {best.modes.order: best}
        self._shrink(best.modes)
        largest = min((scored.modes for scored in self.by_order.values()), key=self._cost).order
        self.by_order = {order: scored for order, scored in self.by_order.items() if order <= largest}

        lowest = min(scored.typical for scored in self.by_order.values())

        def suffices(scored: Scored) -> bool:
            # A mode that hardly shows within a run may decide where the outputs settle.
            keeps_slow = self._slow_modes(scored) >= self._slow_modes(best) or best.errors.max() > _CLOSE
            meets_target = scored.errors.max() <= (target or 0) and keeps_slow
            return meets_target or scored.typical <= (1 + self.margin) * lowest

        chosen = min(filter(suffices, self.by_order.values()), key=lambda scored: scored.modes.order)
        if self.records.stride > 1 and chosen.errors.max() > EXACT and self._affordable(chosen.modes):
            polished = self._score(refined(self.all_rows, chosen.modes, 4, _EXACT_MISFIT, 1e-3).modes)
            chosen = polished if polished.typical <= 1.002 * chosen.typical else chosen
        chosen = self._with_exact_integrators(chosen)
        self.by_order[chosen.modes.order] = chosen
        return chosen

    def static(self, chosen: Scored) -> Modes | None:
        """A model with no states, if that is as good as the chosen one."""
        if chosen.modes.order > 1 or not self.records.direct.any(axis=1).all():
            return None
        data = self.all_rows.condense(chosen.modes.poles, chosen.modes.b)
        stateless = replace(data, filtered_drive=data.filtered_drive[:, :0])
        modes = Trial.of(self.all_rows, chosen.modes.poles[:0], chosen.modes.b[:0], stateless).modes
        return modes if self._score(modes).typical <= (1 + self.margin) * chosen.typical else None

    def _cost(self, modes: Modes) -> float:
        """The misfit, raised by what so many weights could gain from noise alone (Schwarz's criterion)."""
        outputs, channels = self.records.direct.shape
        starts = len(self.records.drives) * outputs * self.records.free_start
        weights, values = modes.order * (outputs + channels + starts), self.records.rows * outputs
        return max(modes.misfit, _EXACT_MISFIT) * values ** (weights / values / 2)

    def _grow(self) -> Modes:
        poles, best, previous = np.zeros(0, complex), None, None
        setbacks, lowest = 0, np.inf
        for count in _POLE_COUNTS:
            if count <= order_of(poles):
                continue
            added = more_poles(self.records, best, count - order_of(poles))
            poles, trial = fitted_from(self.records, np.r_[poles, added], _EXACT_MISFIT / 2)
            found = self._tidied(trial)
            advancing = previous is None or self._gains(found, previous)
            previous = found if advancing else previous
            small = best is not None and self._affordable(best) and best.order * min(self.records.direct.shape) <= 40
            if small and best and not self._gains(found, best) and (self.records.free_start or best.order <= 6):
                # Strong noise drives vector fitting to high frequencies, so the new poles get a try where they are.
                kept = np.r_[np.unique(best.poles), more_poles(self.records, best, 2)]
                other = self._tidied(refined(self.records, split(self.records, kept).modes, 10, 0, 1e-3))
                found = min(found, other, key=self._cost)
            scored = self._keep(found)
            exact = scored.errors.max() <= EXACT
            # On a nonlinear original, more modes keep gaining on the training runs and on no others.
            overfits = scored.typical > lowest > 1 and count > 4
            lowest = min(lowest, scored.typical)
            setbacks = 0 if (advancing or best is None or self._gains(found, best)) and not overfits else setbacks + 1
            best = found if best is None or exact or self._cost(found) < self._cost(best) else best
            if exact or setbacks >= (2 if count > 6 else 4) or self.seconds_left() < 0:
                break
        assert best is not None
        return best

    def _gains(self, modes: Modes, over: Modes) -> bool:
        return self._cost(modes) < (1 - self.margin / 2) * self._cost(over)

    def _tidied(self, trial: Trial) -> Modes:
        """Refined, without the modes that add nothing."""
        allowed = np.inf
        while len(trial.modes.poles) > 1 and self.seconds_left() > 0:
            allowed = min(allowed, (1 + self.margin / 5) * self._cost(trial.modes))
            less = trial.without_weakest(self.records)
            if self._cost(less.modes) > allowed:
                break
            trial = less
        return self._refined(trial.modes)

    def _shrink(self, modes: Modes) -> None:
        lowest = modes.misfit
        while len(modes.poles) > 1 and self.seconds_left() > 0:
            far = modes.misfit > 3 * max(lowest, _EXACT_MISFIT)
            trial = Trial.of(self.records, modes.poles, modes.b)
            for _ in range(1 + len(modes.poles) // (6 if far else 12)):
                trial = trial.without_weakest(self.records)
            modes = self._refined(trial.modes)
            modes = self.by_order[self._keep(modes).modes.order].modes

    def _affordable(self, modes: Modes) -> bool:
        """With many ports and modes, refining takes minutes, and vector fitting alone comes close."""
        outputs, channels = self.records.direct.shape
        weights = modes.order * (channels + 1)
        return weights**2 * (outputs * weights + self.records.rows) < _MOST_OPERATIONS and self.seconds_left() > 0

    def _refined(self, modes: Modes) -> Modes:
        if not self._affordable(modes):
            return modes
        modes = refined(self.records, modes, 15, _EXACT_MISFIT / 2, self.margin / 15).modes
        if self.records.free_start and modes.misfit < self.records.noise / 3:
            self.records = replace(self.records, noise=modes.misfit)
            self.all_rows = replace(self.all_rows, noise=modes.misfit)
            return self._refined(modes) if modes.misfit > _EXACT_MISFIT else modes
        return modes

    def _shows_static_gain(self, best: Scored) -> bool:
        """Only a close fit whose modes all decay within a run says where the outputs settle."""
        return not self.records.free_start and best.errors.max() < _CLOSE and not self._slow_modes(best)

    def _slow_modes(self, scored: Scored) -> int:
        return int(np.sum(np.abs(1 - scored.modes.poles) * self.records.longest < 0.5))

    def _with_exact_integrators(self, chosen: Scored) -> Scored:
        """A mode that the data cannot tell from an integrator becomes one, or it would leak in longer runs."""
        poles = chosen.modes.poles
        slow = np.abs(1 - poles) * self.records.longest < 0.01
        if not slow.any():
            return chosen
        exact = np.where(slow, np.where(poles.imag != 0, np.exp(1e-9j), 1), poles)
        trial = Trial.of(self.all_rows, exact, chosen.modes.b)
        scored = self._score(refined(self.all_rows, trial.modes, 4, _EXACT_MISFIT / 2, 1e-3, held=slow).modes)
        # Even below EXACT, a loss shows that the data can tell the mode from an integrator.
        return scored if (scored.errors <= (1 + 2 * self.margin) * chosen.errors + EXACT / 1000).all() else chosen

    def _score(self, modes: Modes) -> Scored:
        errors, references = [], []
        for drive, response in zip(self.validation.drives, self.validation.responses, strict=True):
            start = (
                start_of(modes, drive, response, self.warm_up) if self.validation.free_start and modes.order else None
            )
            errors.append((modes.respond(drive, start) - response)[self.warm_up :])
            references.append(response[self.warm_up :])
        return Scored(modes, nrmse(np.concatenate(errors), np.concatenate(references)))

    def _keep(self, modes: Modes) -> Scored:
        scored = self._score(modes)
        if modes.order not in self.by_order or scored.typical < self.by_order[modes.order].typical:
            self.by_order[modes.order] = scored
        return scored
