"""The polynomial NARX family: terms are picked by their one-step error, then trained on the free-run error."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from math import comb
from types import SimpleNamespace

import numpy as np

from pysurr.fitting.learning.frame import Frame
from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.threads import gram, single_threaded_libraries
from pysurr.fitting.learning.training import Prior, Training
from pysurr.fitting.problem import Job
from pysurr.surrogates import polynomial
from pysurr.surrogates.definition import Surrogate

_DEGREE = 3
_LAGS = (1, 2, 3, 5, 10)
_PRODUCTS = (2, 6, 12, 24, 48, 100)
_MOST_CANDIDATES = 1000
_MOST_STATES = 48
_ROWS = 60_000
_SELECTION_ROWS = 10_000
_NOISY_SELECTION_ROWS = 30_000
_SEGMENT = 200
_STATE_ROOM = 1.0
"""How many of their ranges the outputs may go beyond what was seen."""


@dataclass(frozen=True, eq=False)
class _Scored:
    model: Model
    states: np.ndarray
    surrogate: Surrogate
    score: float

    @property
    def merit(self) -> float:
        """Lower is better. Terms that gain little on the data go wrong first beyond them."""
        return float(self.score * len(self.model.weights) ** 0.12)


def candidates(job: Job) -> Iterator[Surrogate]:
    problem = job.problem
    if problem.start_follows_inputs:
        return  # its past, before the start, would have to follow them too
    frame, records = Frame(problem), Records.of(problem, problem.training).at_most(_ROWS)

    def scored(model: Model, states: np.ndarray) -> _Scored:
        surrogate = frame.surrogate(model if records.known_start else model.with_arrays(x0=states[:1].T))
        return _Scored(model, states, surrogate, job.score(surrogate))

    best: _Scored | None = None
    for lags in _LAGS:
        if lags * (len(problem.inputs) + len(problem.outputs)) > _MOST_STATES or 4 * lags > max(
            np.diff(records.bounds)
        ):
            break
        with single_threaded_libraries():
            regression = Regression(frame, records, lags)
            models = list(regression.models())
        for model in models:
            found = scored(model, regression.states)
            best = found if best is None or found.merit < best.merit else best
        if best:
            yield best.surrogate
            if best.score < 1e-3:
                return
    if best is None or not best.score < job.linear.error:
        return

    weights = best.model.weights
    training = Training(best.model, records, best.states, Prior(weights, np.full(len(weights), 10.0)), _SEGMENT)
    training.damping = 1e-9
    for _ in range(8):
        training.improve(2, lambda: job.seconds_left() < 0)
        found = scored(training.model, training.states)
        gained, best = found.score < 0.97 * best.score, min(best, found, key=lambda entry: entry.score)
        yield best.surrogate
        if not gained:
            return


class Regression:
    """The records as past values and the value that follows them."""

    def __init__(self, frame: Frame, records: Records, lags: int) -> None:
        self._frame, self._lags = frame, lags
        m = SimpleNamespace(**frame.arrays(), level_terms=frame.level_terms)
        v, context = polynomial.scaled(np, m, *np.vsplit(records.drive.T, [records.inputs, 2 * records.inputs])[1:])
        moved = (records.targets.T - polynomial.level(np, m, context)) / m.output_spread
        # Before a simulation's start all was calm; what went before a log is unknown.
        unknown = 0 if records.known_start else lags
        rows = np.concatenate([np.arange(first + unknown, end - 1) for first, end in pairwise(records.bounds)])
        count = min(len(rows), _SELECTION_ROWS if records.simulated else _NOISY_SELECTION_ROWS)
        rows = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
        firsts = np.repeat(records.bounds[:-1], np.diff(records.bounds))

        def past(signal: np.ndarray, lag: int) -> np.ndarray:
            wanted = np.arange(len(records)) - lag
            return signal[:, np.maximum(wanted, firsts)] * ((wanted >= firsts) | (not records.known_start))

        self._direct = np.zeros(frame.problem.feedthrough.shape)
        earlier = np.vstack([context, *(past(np.vstack([moved, v]), lag) for lag in range(1, lags + 1))])
        for output in np.flatnonzero(frame.problem.feedthrough.any(axis=1)):
            allowed = np.flatnonzero(frame.problem.feedthrough[output])
            columns = np.vstack([v[allowed], earlier])[:, rows].T
            self._direct[output, allowed] = np.linalg.lstsq(columns, moved[output, rows])[0][: len(allowed)]
        w = moved - self._direct @ v
        states = np.vstack([past(w, lag) for lag in range(lags)] + [past(v, lag) for lag in range(1, lags)])
        self.states = np.ascontiguousarray(states.T)
        self._z, self._following = np.vstack([context, v, states])[:, rows], w[:, rows + 1]
        self._constants = len(context)
        lags_of_w, lags_of_v = np.repeat(np.arange(lags), len(w)), np.repeat(np.arange(1, lags), len(v))
        self._age = np.r_[np.zeros(len(context) + len(v)), lags_of_w, lags_of_v]
        room = _STATE_ROOM * np.maximum(np.ptp(w, axis=1, keepdims=True), 1)
        self._limits = {"lowest_state": w.min(axis=1)[:, None] - room, "highest_state": w.max(axis=1)[:, None] + room}

    def models(self) -> Iterator[Model]:
        """With more and more products, each time those that explain most of what is left."""
        products = self._candidate_products()
        linear = np.arange(self._constants * self._frame.at_rest, len(self._z))
        columns = np.empty((len(products) + len(self._following), self._z.shape[1]))
        for column, product in zip(columns, products, strict=False):
            self._z[list(product)].prod(axis=0, out=column)
        columns[len(products) :] = self._following
        sizes = np.einsum("ij,ij->i", columns, columns)[: len(products)]
        basis = np.linalg.qr(self._z[linear].T)[0]
        for block in np.array_split(columns, 16):
            block -= block @ basis @ basis.T
        inner = gram(columns.T)
        chosen: list[tuple[int, ...]] = []
        while len(chosen) < min(_PRODUCTS[-1], self._z.shape[1] // 20):
            left, errors = np.split(np.diag(inner), [len(products)])
            explained = np.sum(
                inner[len(products) :, : len(products)] ** 2 / np.maximum(errors, 1e-300)[:, None], axis=0
            )
            gains = np.divide(explained, left, out=np.zeros(len(left)), where=left > 1e-11 * sizes)
            pick = int(np.argmax(gains))
            if gains[pick] < 10 / self._z.shape[1]:
                break  # no more than chance would give
            chosen.append(products[pick])
            inner = inner - np.outer(inner[pick], inner[pick] / left[pick])
            if len(chosen) in _PRODUCTS:
                yield self._model(chosen)
        if len(chosen) not in _PRODUCTS:
            yield self._model(chosen)

    def _candidate_products(self) -> list[tuple[int, ...]]:
        """All products of the latest values, as far back as can be afforded, and every value's own powers."""
        latest = np.argsort(self._age, kind="stable")
        count = max(size for size in range(1, len(latest) + 1) if comb(size + _DEGREE - 1, _DEGREE) <= _MOST_CANDIDATES)
        products = set(combinations_with_replacement(sorted(latest[:count].tolist()), _DEGREE))
        products |= {
            (0,) * (_DEGREE - power) + (place,) * power for place in range(len(latest)) for power in range(_DEGREE + 1)
        }
        lowest = self._constants if self._frame.at_rest else 0
        return sorted(product for product in products if product[-2] > 0 and product[-1] >= lowest)

    def _model(self, products: list[tuple[int, ...]]) -> Model:
        frame, outputs = self._frame, len(self._following)
        factors = [list(places) for places in zip(*products, strict=True)]
        settings = {"lags": self._lags, "factors": factors, "level_terms": frame.level_terms}
        terms = polynomial.terms(np, SimpleNamespace(**settings), self._z)
        used = np.arange(len(terms)) >= self._constants * frame.at_rest
        weights = np.zeros((outputs, len(terms)))
        weights[:, used] = np.linalg.lstsq(terms[used].T, self._following.T, rcond=1e-10)[0].T
        open_level = np.tile(frame.open_level[:, None] & frame.known_start, self._constants)
        arrays = {
            "weights": weights,
            "readout": np.c_[np.eye(outputs), self._direct, np.zeros(open_level.shape)],
            "x0": np.zeros((self.states.shape[1], 1)),
        }
        free = {
            "weights": np.tile(used, (outputs, 1)),
            "readout": np.c_[np.zeros((outputs, outputs)), frame.problem.feedthrough, open_level].astype(bool),
        }
        return Model(polynomial, settings, frame.arrays() | self._limits | arrays, free)
