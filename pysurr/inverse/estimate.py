"""The default method: an iterated smoother through the FMU, under a prior that the data choose."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.special import ndtr

from cosim.errors import RunError
from cosim.fmu.batched.model import BatchedModel
from cosim.progress import Progress
from pysurr.inverse import identifiability
from pysurr.inverse.ambiguity import Probe
from pysurr.inverse.experiment import Experiment
from pysurr.inverse.glitches import pulse_responses
from pysurr.inverse.linearise import TERMS, Trajectory, linearise, spots, tangents
from pysurr.inverse.search import against_start, choose_prior, hedged, with_corner, with_other_start, with_transient
from pysurr.inverse.smoother import JUMP, MAX_ORDER, MEAN, Posterior, Prior, Scales, Smoother

StartState = Literal["auto", "model", "free"]

_PILOT_ORDER = 3
_QUIETEST = 1e-6
"""Of a signal's spread. The FMU's solver is not exact enough to trust a sensor further."""
_MAX_ITERATIONS = 25
_FEW_ROWS = 40
_ON_A_ROW = 0.5
"""The prior odds that a jump falls exactly on a row."""
_CONTRADICTION = 10.0
"""So much more evidence for another start state refutes the FMU's."""


@dataclass(frozen=True, eq=False)
class Estimate:
    force: np.ndarray
    deviation: np.ndarray | None
    path: Trajectory
    prior: Prior
    jacobian: np.ndarray
    """Of the FMU, averaged over the motion."""
    sizes: np.ndarray
    freedom: float
    """How many numbers the data determine about the forces."""
    notes: list[str]


class Estimator:
    """Gauss-Newton on the whole trajectory at once, so that no step depends on a long, perhaps chaotic, simulation."""

    _smoother: Smoother
    _prior: Prior
    _posterior: Posterior
    _offset_unseen: bool

    def __init__(self, model: BatchedModel, experiment: Experiment, start_state: StartState) -> None:
        self._model, self._experiment, self._start_state = model, experiment, start_state
        self._n, self._m = len(model.states), len(experiment.unknowns)
        self._notes: list[str] = []
        self._start_in_doubt = False
        self._rival: Posterior | None = None
        """From the other start state, if the log allows both."""

    def rough(self, progress: Progress) -> Estimate:
        """Under a plain prior: enough to know the sizes of things, and whether the force can be found at all."""
        progress("Fitting the motion", None)
        self._begin()
        self._iterate(rough=True)
        self._settle_start()
        return self._estimate()

    def final(self, progress: Progress) -> Estimate:
        self.rough(progress)
        progress("Choosing the regularisation", None)
        pilot = self._smoother.tune(self._posterior.prior)
        chosen = choose_prior(self._smoother, pilot)
        progress("Refining", None)
        settled = self._refine(chosen)
        if settled and self._start_state == "auto" and self._n and not self._offset_unseen:
            progress("Weighing the start state", None)
            settled = self._weigh_start(pilot.prior)
        if not settled:
            raise RunError(
                "The force does not settle from one iteration to the next, so none is reported. The model may not "
                "describe this log, or may switch between modes that the sensors cannot tell apart. "
                "Check it against a log with known inputs (pysurr calibrate), or measure more outputs."
                + " These sensors also need the true start state: give it with --set."
                * self._offset_unseen
            )
        self._posterior = self._smoother.cautious(self._posterior)
        if np.isfinite(self._experiment.measured).any(axis=1).sum() <= _FEW_ROWS:
            self._posterior = hedged(self._smoother, self._posterior, self._prior.known_start)
        self._path = self._smoother.trajectory(self._posterior)
        return self._estimate()

    def pulse_responses(self) -> np.ndarray:
        """Of the FMU as first seen, before anything is fitted."""
        jacobian = self._begin()
        return pulse_responses(self._experiment, jacobian, self._sizes)

    def _begin(self) -> np.ndarray:
        """Returns the first Jacobian."""
        experiment, n, m, rows = self._experiment, self._n, self._m, len(self._experiment.time)
        pieces = np.zeros((rows, m, TERMS))
        pieces[:, :, 0] = experiment.resting
        start = self._model.run(experiment.first(1).points(pieces[:1])).states[0]
        self._path = Trajectory(np.tile(start, (rows, 1)), pieces)
        ports = self._model.states + experiment.unknowns + experiment.smooth
        self._sizes = np.array([abs(port.variable.nominal or 1.0) for port in ports])
        jacobian = self._first_sight()
        gains, sensed = identifiability.transfer(
            jacobian, self._sizes[:n], m, identifiability.frequencies_of(experiment)
        )
        force = 1 / np.median(np.linalg.norm(sensed / experiment.spread[:, None], axis=1), axis=0)
        states = np.abs(gains * force).max(axis=(0, 2))
        states = np.where(states > 1e-9 * self._sizes[:n], states, np.maximum(self._sizes[:n], np.abs(start)))
        self._sizes[: n + m] = np.append(states, force)
        self._first_sizes = self._sizes.copy()
        derivatives = np.tile(1e3 * force[:, None], MAX_ORDER)
        self._scales = Scales(
            experiment.resting, derivatives, 1e3 * force, 1e2 * states, start, _QUIETEST * experiment.spread
        )
        roughness, noise = np.tile(1e-2 * force, (rows, 1)), 1e-2 * experiment.spread
        self._offset_unseen = identifiability.misses_offset(experiment, jacobian, states)
        if self._offset_unseen and self._start_state == "free":
            raise identifiability.unknown_offset(experiment)
        known = self._start_state == "model" or self._offset_unseen
        self._prior = Prior(_PILOT_ORDER, roughness, noise, known_start=known)
        return jacobian

    def _guesses(self) -> Iterator[Trajectory]:
        """At rest; then in motion, where a multiplier has an effect; then pushed, which opens a shut valve."""
        n, experiment, resting = self._n, self._experiment, self._path
        yield resting
        first = tangents(self._model, resting.points(experiment), slice(1), self._sizes)
        sensing = first.jacobians[0, n:, :n] * self._sizes[:n] / experiment.spread[:, None]
        misfit = np.nan_to_num(experiment.measured - first.outputs) / experiment.spread
        states = resting.states + misfit @ np.linalg.pinv(sensing).T * self._sizes[:n]
        for push in (0, 0.1, -0.1, 1, -1, 10, -10, 1e3, -1e3):
            pieces = resting.pieces.copy()
            pieces[:, :, 0] += push * self._sizes[n : n + self._m]
            yield Trajectory(states, pieces)

    def _first_sight(self) -> np.ndarray:
        """Move to the first guess at which the sensors feel every unknown, and return its most telling Jacobian."""
        blind: list[str] = []
        for guess in self._guesses():
            self._path = guess
            try:
                jacobians = self._jacobians()
            except RunError:
                if not blind:
                    raise
                break
            if not (names := identifiability.blind_inputs(self._experiment, jacobians, self._sizes[: self._n])):
                return np.asarray(
                    jacobians[np.abs(jacobians[:, :, self._n : self._n + self._m]).sum(axis=(1, 2)).argmax()]
                )
            blind = blind or names
        raise identifiability.blindness(self._experiment, blind)

    def _jacobians(self) -> np.ndarray:
        points = self._path.points(self._experiment)
        return tangents(self._model, points, spots(len(points.time)), self._sizes).jacobians

    def _refine(self, posterior: Posterior) -> bool:
        self._posterior, self._path = posterior, self._smoother.trajectory(posterior)
        return self._iterate(rough=False)

    def _iterate(self, rough: bool) -> bool:
        """Returns whether the force has settled."""
        prior = self._prior if rough else self._posterior.prior
        share, last_change, accepted = 1.0, np.inf, None
        for iteration in range(_MAX_ITERATIONS):
            try:
                linear = linearise(self._model, self._experiment, self._path, self._sizes, bool(iteration) or not rough)
            except RunError:
                # The step went where the FMU is not defined.
                if accepted is None or share < 0.02:
                    raise
                share /= 2
                self._path = _between(accepted, self._path, 0.5)
                continue
            self._smoother = Smoother(linear, self._scales)
            posterior = self._smoother.tune(prior)
            if rough and self._offset_unseen and iteration < 2:
                # Otherwise the integrated noise carries the states far from where the linearisation holds.
                posterior = with_corner(self._smoother, posterior)
            self._posterior = posterior
            if not np.isfinite(posterior.evidence + posterior.states.sum()):
                return False
            prior, accepted, target = posterior.prior, self._path, self._smoother.trajectory(posterior)
            moved = _rms((target.pieces - accepted.pieces) @ (1 / np.arange(1, TERMS + 1)))
            size, doubt = posterior.force.std(axis=0), _rms(posterior.deviation)
            change = float((moved / ((0.5 * doubt + 1e-4 * size) if rough else (0.1 * doubt + 1e-6 * size))).max())
            share = share / 2 if iteration > 1 and change > 0.9 * last_change else min(1.0, 1.5 * share)
            self._path, last_change = _between(accepted, target, share), change
            if rough:
                self._rescale()
            if (change < 1 and (iteration or not rough)) or share < 0.05:
                break
        self._path = target
        return bool((moved < 3 * doubt + 0.02 * size).all() and (prior.noise < 3 * self._experiment.spread).all())

    def _rescale(self) -> None:
        posterior, n = self._posterior, self._n
        doubt = np.median(posterior.deviation, axis=0)
        orders = [np.diff(posterior.force - posterior.force.mean(axis=0), order, axis=0) for order in range(MAX_ORDER)]
        floors = doubt[:, None] * (10 / len(posterior.force)) ** np.arange(MAX_ORDER)
        derivatives = np.maximum(np.column_stack([_rms(each) for each in orders]), floors)
        # A steady force has hardly any spread, yet its level must be free to move until the linearisation settles.
        derivatives[:, 0] = np.maximum(derivatives[:, 0], np.abs(posterior.force.mean(axis=0) - self._scales.centre))
        moves = np.abs(self._path.states - self._scales.start).max(axis=0)
        moves = np.maximum(moves, 1e-3 * self._first_sizes[:n])
        self._sizes[: n + self._m] = np.append(moves, derivatives[:, 0])
        jumps = 3 * np.maximum(derivatives[:, 0], np.quantile(np.abs(orders[0]), 0.998, axis=0))
        sizes = {"derivatives": 3 * derivatives, "jumps": jumps, "states": 2 * moves}
        self._scales = replace(self._scales, centre=posterior.force.mean(axis=0), **sizes)
        self._smoother.scales = self._scales

    def _settle_start(self) -> None:
        if self._start_state != "auto":
            return
        known, free = (self._smoother.tune(replace(self._posterior.prior, known_start=each)) for each in (True, False))
        if self._offset_unseen:
            if free.evidence > known.evidence + _CONTRADICTION:
                identifiability.check_agreement(self._experiment, free.prior.noise)
                raise identifiability.unknown_offset(self._experiment)
            self._notes.append(
                "These sensors cannot tell an offset in the force from another start state. The force and its band "
                "hold only if the log begins in the FMU's start state, which --set changes."
            )
        else:
            # Only a first guess: under so plain a prior, a force can hide much of a wrong start.
            self._posterior = known if known.evidence > free.evidence + _CONTRADICTION / 2 else free
            self._start_in_doubt = free.evidence < known.evidence + _CONTRADICTION

    def _weigh_start(self, pilot: Prior) -> bool:
        """Move to the likelier start state, and keep the other for the band. Returns whether the force has settled."""
        first = self._posterior
        decaying = with_transient(self._smoother, first)
        if not self._start_in_doubt and decaying.evidence < first.evidence - 3 * _CONTRADICTION:
            return True
        second = with_other_start(self._smoother, first, pilot)
        known, free = (first, second) if first.prior.known_start else (second, first)
        # The first measure favours a free start. The second favours the FMU's: it does not charge for the breaks and
        # cuts that a decaying force needs, and such a force is no rarity at the start of a log.
        closest = max(known, decaying, key=lambda each: each.evidence)
        most, least = against_start(self._smoother, known, free), free.evidence - closest.evidence
        chosen = free if min(most, least) > 0 else known if max(most, least) < 0 else first
        if chosen is not first and not self._refine(chosen):
            return False
        # A log can refute the FMU's start, but never prove it more closely than it finds a free one.
        if min(most, least) < _CONTRADICTION:
            rival = closest if chosen is free else free
            self._rival = self._smoother.cautious(self._smoother.tune(rival.prior))
        return True

    def _cover_rival(self, rival: Posterior, force: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """The deviation about `force` whose band also covers the force from the other start state."""
        other, doubt = _at_rows(rival, self._smoother.spreads(rival.prior))
        return np.asarray(np.fmax(deviation, np.hypot(doubt, other - force)))

    def _estimate(self) -> Estimate:
        force, deviation = _at_rows(self._posterior, self._smoother.spreads(self._posterior.prior))
        notes = list(self._notes)
        if self._rival:
            deviation = self._cover_rival(self._rival, force, deviation)
        if len(unsolved := self._smoother.linear.unsolved):
            stuck = binary_dilation(np.isin(np.arange(len(force)), unsolved), iterations=3)
            deviation[stuck] = np.maximum(deviation[stuck], np.ptp(force, axis=0) / 2)
            notes.append(
                f"The FMU chatters in {len(unsolved)} steps, as when friction sticks. The force is not determined "
                "there, so its band is as wide as its range."
            )
        probe = Probe(self._model, self._experiment, self._path, self._sizes)
        probe.check_signs()
        for index, port in enumerate(self._experiment.unknowns):
            extent = np.abs(force[:, index]).max()
            if (flat := probe.flat_rows(index, force[:, index], 3 * deviation[:, index] + 1e-3 * extent)).any():
                deviation[flat, index] = np.maximum(deviation[flat, index], extent)
                notes.append(
                    f"In {flat.sum()} rows a change in '{port.name}' has no effect, as at a limit or in a dead zone. "
                    "It is not determined there: its band is widened, and it may lie beyond even that."
                )
        jacobian = self._jacobians().mean(axis=0)
        prior, freedom = self._posterior.prior, float(self._posterior.freedom.sum())
        return Estimate(force, deviation, self._path, prior, jacobian, self._sizes, freedom, notes)


def _rms(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


def _between(old: Trajectory, new: Trajectory, share: float) -> Trajectory:
    states, pieces = old.states + share * (new.states - old.states), old.pieces + share * (new.pieces - old.pieces)
    return replace(new, states=states, pieces=pieces)


def _at_rows(posterior: Posterior, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The force and its deviation, allowing for not knowing on which side of a row a jump fell."""
    force, variance = posterior.force.copy(), posterior.deviation**2
    shocks, doubts = posterior.shocks * spreads, np.sqrt(np.abs(posterior.shock_variances)) * spreads
    for index, row, _ in () if posterior.prior.held else posterior.prior.breaks:
        height, mean, doubt = shocks[row, index, JUMP], shocks[row, index, MEAN], doubts[row, index, MEAN]
        excess = mean - np.clip(mean, min(0, height), max(0, height))
        if abs(excess) > 4 * doubt + 2 * abs(height):
            # An impact between two rows, which share its impulse.
            force[row : row + 2, index] += excess / 2
            variance[row : row + 2, index] += (excess / 2) ** 2
        elif abs(height) > 4 * doubts[row, index, JUMP]:
            moment, blur = row + 1 - mean / height, max(doubt / abs(height), 1e-3)
            near = np.arange(max(0, int(moment - 5 * blur)), min(len(force), int(moment + 5 * blur) + 2))
            passed, nearest = ndtr((near - moment) / blur), near == round(moment)
            # A command often switches exactly at a row, which then has the new value.
            odds = _ON_A_ROW * np.exp(-(((round(moment) - moment) / blur) ** 2) / 2) / (blur * np.sqrt(2 * np.pi))
            passed[nearest] = (passed[nearest] + odds) / (1 + odds)
            force[near, index] += height * (passed - (near > row))
            variance[near, index] += height**2 * passed * (1 - passed)
    return force, np.sqrt(variance)
