"""Lets the data choose the prior: how smooth the force is, where it breaks, and where it grows rougher or calmer.

Every choice is by evidence, less a price for each place that was picked out of all rows.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import chdtri, softmax

from pysurr.inverse.smoother import MAX_ORDER, ROUGHNESS, Break, Posterior, Prior, Smoother

_REACH = 300
"""The fewest rows on each side by which a break is judged."""
_STRONG_SCORE, _WEAK_SCORE = 25.0, 3.0
_HEAVY_TAILS = 3.8
"""A kurtosis, which is 3 for a Gaussian."""
_LOOKAHEAD = 3
"""Breaks to try on without gain: the roughness only falls, and with it the price is earned, once all are found."""
_FEW_DEGREES = 120
_MAX_ROUNDS = 30
_FALSE_ALARMS = 0.01
"""How often noise alone may speak against a start state that is right."""


def worth(posterior: Posterior) -> float:
    prior = posterior.prior
    places = len(prior.breaks) + 1.5 * len(prior.cuts)
    return posterior.evidence - _price(posterior) * places - 2 * bool(prior.corner)


def _price(posterior: Posterior) -> float:
    return math.log(posterior.force.size)


def _bandwidth(posterior: Posterior) -> np.ndarray:
    """Up to which frequency each force is resolved, in radians per step."""
    return np.pi * np.maximum(posterior.freedom.sum(axis=0), 1) / len(posterior.force)


def _with_order(smoother: Smoother, known: Posterior, order: int) -> Posterior:
    change = _bandwidth(known) ** (order - known.prior.order)
    return smoother.tune(replace(known.prior, order=order, roughness=known.prior.roughness * change))


def choose_prior(smoother: Smoother, pilot: Posterior) -> Posterior:
    best = plainest = pilot
    for orders in (range(pilot.prior.order, MAX_ORDER + 1), range(pilot.prior.order - 1, 0, -1)):
        plain, previous = pilot, -math.inf
        for order in orders:
            plain = _with_order(smoother, plain, order)
            broken = _with_breaks(smoother, plain)
            plainest, best = max(plainest, plain, key=worth), max(best, broken, key=worth)
            if order > pilot.prior.order and worth(broken) < previous - 2 * _price(best):
                break
            previous = worth(broken)
    rivals = [_refined(smoother, each) for each in ([best] if best is plainest else [best, plainest])]
    best = max(rivals, key=worth)
    held = smoother.tune(replace(best.prior, held=True), passes=6)
    # Only a log that was simulated with held inputs can show this, and it does so plainly.
    return smoother.tune(held.prior) if held.evidence > best.evidence + 20 + 0.2 * smoother.rows else best


def with_other_start(smoother: Smoother, chosen: Posterior, pilot: Prior) -> Posterior:
    """The best account from a free start if `chosen` is from the FMU's, and the reverse.

    It needs a search of its own, since a prior that was chosen under a wrong start has bent to excuse it.
    """
    borrowed, plain = (replace(each, known_start=not chosen.prior.known_start) for each in (chosen.prior, pilot))
    return max(smoother.tune(borrowed), choose_prior(smoother, smoother.tune(plain)), key=worth)


def with_transient(smoother: Smoother, posterior: Posterior) -> Posterior:
    """From the FMU's start state, with forces that begin rough and calm down, as decaying ones do."""
    prior, edges = posterior.prior, [row for row in (3**power for power in range(2, 12)) if row < smoother.rows / 3]
    cuts = {*prior.cuts, *((force, row) for force in range(smoother.forces) for row in edges)}
    roughness = prior.roughness.copy()
    for row in edges:
        # Enough to swing through the force's whole range by that row. Tuning lowers it faster than it raises it.
        roughness[:row] = np.maximum(roughness[:row], 10 * smoother.scales.jumps / row ** (prior.order - 0.5))
    return smoother.tune(replace(prior, roughness=roughness, cuts=tuple(sorted(cuts)), known_start=True), passes=8)


def against_start(smoother: Smoother, known: Posterior, free: Posterior) -> float:
    """By how much more than chance allows the log is likelier from its best start state than from the FMU's.

    The evidence charges a free start for every state that the sensors pin down. That charge is refunded, or else the
    states that are seen to be right would vouch for those whose error a force can mimic.
    """
    doubts = smoother.start_doubts(free.prior)
    chance = chdtri(max(1.0, np.sum(1 - doubts**2)), _FALSE_ALARMS) / 2
    return float(worth(free) - np.log(doubts).sum() - worth(known) - chance)


def hedged(smoother: Smoother, chosen: Posterior, known_start: bool) -> Posterior:
    """A short log leaves the prior itself in doubt. Widen the band by the forces of all the priors that it allows."""
    plain = smoother.tune(replace(chosen.prior, corner=0.0, cuts=(), known_start=known_start))
    rivals: list[tuple[float, Prior]] = []
    for order in range(1, MAX_ORDER + 1):
        tuned = _with_order(smoother, plain, order).prior
        for factor in np.geomspace(1 / 3, 81, 6):
            best = -math.inf
            for noise in 0.5 * 1.7 ** np.arange(30):
                prior = replace(tuned, noise=noise * tuned.noise, roughness=factor * tuned.roughness)
                # All sizes count alike beforehand. On a logarithmic scale, the countless tiny ones would prevail.
                rivals.append((smoother.evidence(prior) + math.log(factor) + np.log(prior.noise).mean(), prior))
                if not rivals[-1][0] > (best := max(best, rivals[-1][0])) - 3:
                    break
    variance = np.zeros_like(chosen.force)
    for share, (_, prior) in zip(softmax([weight for weight, _ in rivals]), rivals, strict=True):
        if share > 1e-3:
            rival = smoother.solve(prior)
            variance += share * (rival.deviation**2 + (rival.force - chosen.force) ** 2)
    return replace(chosen, deviation=np.fmax(chosen.deviation, np.sqrt(variance)))


def _refined(smoother: Smoother, best: Posterior) -> Posterior:
    best = _with_cuts(smoother, with_corner(smoother, best))
    while (best.prior.corner or best.prior.cuts) and best.prior.order < MAX_ORDER:
        smoother_still = with_corner(smoother, _with_order(smoother, best, best.prior.order + 1))
        if worth(smoother_still) <= worth(best):
            break
        best = smoother_still
    return best


def with_corner(smoother: Smoother, plain: Posterior) -> Posterior:
    best = trial = plain
    corner = plain.prior.corner / 1.5 or float(_bandwidth(plain).min()) / 8
    while corner < 2.5:
        previous, trial = trial, smoother.tune(replace(trial.prior, corner=corner), passes=4)
        best, corner = max(best, trial, key=worth), 1.35 * corner
        if previous is not plain and trial.evidence < previous.evidence - 1:
            break
    return smoother.tune(best.prior) if best is not plain else plain


def _with_cuts(smoother: Smoother, best: Posterior) -> Posterior:
    """Binary segmentation of the roughness."""
    trial, misses = best, 0
    for _ in range(8):
        new, freedom = [], trial.freedom
        for force in range(smoother.forces):
            edges = [0, *sorted(row for each, row in trial.prior.cuts if each == force), smoother.rows]
            for first, end in pairwise(edges):
                row, gain = _best_cut(trial.shocks[first:end, force, ROUGHNESS] ** 2, freedom[first:end, force])
                if gain > 0.5 * _price(best):
                    new.append((force, first + row))
        if not new:
            break
        trial = smoother.tune(replace(trial.prior, cuts=(*trial.prior.cuts, *new)))
        best, misses = (trial, 0) if worth(trial) > worth(best) else (best, misses + 1)
        if misses == 2:
            break
    return best


def _best_cut(squares: np.ndarray, freedom: np.ndarray) -> tuple[int, float]:
    def fit(total: np.ndarray, used: np.ndarray) -> np.ndarray:
        return np.asarray(-used / 2 * np.log((total + 1e-2) / (used + 1e-2)))

    total, used = np.cumsum(squares), np.cumsum(freedom)
    gains = (fit(total, used) + fit(total[-1] - total, used[-1] - used) - fit(total[-1], used[-1]))[:-1]
    return (int(gains.argmax()) + 1, float(gains.max())) if len(gains) > 3 else (0, 0.0)


def _with_breaks(smoother: Smoother, plain: Posterior) -> Posterior:
    best, trial, misses = plain, plain, 0
    # Many like jumps hide each other, since together they set the roughness. Heavy tails give them away.
    crowded = plain.prior.order <= 2 and np.mean(plain.scores**2) > _HEAVY_TAILS * np.mean(plain.scores) ** 2
    for attempt in range(_MAX_ROUNDS):
        few = trial.freedom.sum() < _FEW_DEGREES * smoother.forces
        bold = crowded and not few and attempt < 2 and trial.scores.max() < _STRONG_SCORE
        prior, refusals = trial.prior, 0
        for force, row in _candidates(trial, _WEAK_SCORE if bold else _STRONG_SCORE):
            placed, gain = _placed(smoother, trial, prior, Break(force, row, True))
            if gain > (-math.inf if bold or (few and prior is trial.prior) else _price(trial)):
                prior = replace(prior, breaks=(*prior.breaks, placed))
            elif (refusals := refusals + 1) > 2:
                break
        if prior is trial.prior or len(prior.breaks) > smoother.rows / 15:
            break
        trial = smoother.tune(prior, passes=6)
        if bold or (len(prior.breaks) <= 12 and worth(trial) > worth(best)):
            trial = _reviewed(smoother, trial, prune=False)
        best, misses = (trial, 0) if worth(trial) > worth(best) else (best, misses + 1)
        if misses >= (_LOOKAHEAD if few else 1 + bold):
            break
    return max(best, _reviewed(smoother, best, prune=True), key=worth) if best.prior.breaks else best


def _candidates(posterior: Posterior, strong: float) -> list[tuple[int, int]]:
    """The highest score, and other strong ones that stand apart."""
    scores = posterior.scores.copy()
    scores[[0, -2, -1]] = 0
    for force, row, _ in posterior.prior.breaks:
        scores[row, force] = 0
    apart = 2 * math.ceil(min(2 * np.pi / _bandwidth(posterior).min(), len(scores))) + 9
    peaks = scores == maximum_filter1d(scores.max(axis=1), apart)[:, None]
    rows, forces = np.nonzero(peaks & (scores >= min(scores.max(), max(strong, 0.1 * scores.max()))))
    order = np.argsort(-scores[rows, forces])[: len(scores) // 15 + 1]
    return list(zip(forces[order].tolist(), rows[order].tolist(), strict=True))


def _placed(smoother: Smoother, near: Posterior, prior: Prior, guess: Break) -> tuple[Break, float]:
    """The best break near a guess, and how much evidence it adds to the prior."""
    reach = _REACH * max(1, round(0.05 / float(_bandwidth(near).min())))
    rows = slice(max(0, guess.row - reach), min(smoother.rows, guess.row + reach))
    rows = rows if smoother.rows > 3 * reach else slice(0, smoother.rows)
    others = tuple(each for each in prior.breaks if rows.start <= each.row < rows.stop)
    tried: dict[Break, float] = {}

    def evidence(trial: Break) -> float:
        if trial not in tried:
            allowed = rows.start <= trial.row < rows.stop - 1 and all(trial[:2] != each[:2] for each in others)
            broken = replace(prior, breaks=(*others, trial))
            tried[trial] = smoother.evidence(broken, rows, near) if allowed else -math.inf
        return tried[trial]

    best, stride = max(guess, guess._replace(jumps=not guess.jumps), key=evidence), 1
    while stride:
        moved = max(best, *(best._replace(row=best.row + way * stride) for way in (-1, 1)), key=evidence)
        best, stride = moved, stride // 2 if moved == best else 2 * stride
    best = max(best, best._replace(jumps=not best.jumps), key=evidence)
    return best, evidence(best) - smoother.evidence(replace(prior, breaks=others), rows, near)


def _reviewed(smoother: Smoother, posterior: Posterior, prune: bool) -> Posterior:
    """Each break placed anew, given the others."""
    prior = posterior.prior
    for old in posterior.prior.breaks:
        prior = replace(prior, breaks=tuple(each for each in prior.breaks if each != old))
        placed, gain = _placed(smoother, posterior, prior, old)
        if gain > _price(posterior) or not prune:
            prior = replace(prior, breaks=(*prior.breaks, placed))
    return smoother.tune(prior)
