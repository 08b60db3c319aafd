"""How a free run's outputs depend on the weights and on the state that it began in.

With the states known from a rollout, torch differentiates thousands of steps at once. A compiled loop then chains those
steps' derivatives through time.
"""

from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch

from pysurr.fitting.learning.model import Model
from pysurr.fitting.learning.records import Records
from pysurr.fitting.learning.threads import SHARES, in_parallel
from pysurr.surrogates.backends import torch_backend

_CHUNK = 2040  # not a power of two, with which the rows of a column would all compete for the same cache lines


class _Tap:
    """Stands in for a weight matrix. The derivative by entry (i, j) is that by `product[i]`, times `features[j]`."""

    def __init__(self, array: np.ndarray) -> None:
        self.matrix, self.shape = torch.from_numpy(array), array.shape

    def __matmul__(self, features: torch.Tensor) -> torch.Tensor:
        self.features = features.detach()
        self.product = (self.matrix @ features).requires_grad_()
        return self.product


def jacobian(
    model: Model, records: Records, bounds: np.ndarray, states: np.ndarray, trained_states: list[int], out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out` with the weighted errors' derivatives by the weights: a row for each error that counts.

    Returns their derivatives by their segment's start, and those of each segment's end by the weights and its start.
    """
    count = out.shape[1]
    layout = (*_positions(model), np.array(trained_states, dtype=np.int64))
    segment_of_row = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    by_start = np.empty((len(out), model.order))
    ends = np.empty((len(bounds) - 1, model.order, count + model.order))

    def fill(rows: tuple[int, int]) -> None:
        running = np.empty((2, *ends.shape[1:]))
        filled = np.count_nonzero(records.emphasis[: rows[0]])
        for first in range(*rows, _CHUNK):
            chunk = slice(first, min(first + _CHUNK, rows[1]))
            local = _local_derivatives(model, records, states[chunk], records.drive[chunk], trained_states)
            place = (first, bounds, segment_of_row[chunk], records.emphasis[chunk])
            filled = _chain(local, layout, place, running, out, by_start, ends, filled)

    cuts = np.linspace(0, len(records), min(SHARES, 1 + len(records) // _CHUNK) + 1)
    in_parallel(fill, list(pairwise(np.unique(bounds[np.searchsorted(bounds, cuts)]).tolist())))
    return by_start, ends


def _positions(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """For each weight, where its product and its feature stand among those of all trained arrays."""
    corner = np.zeros(2, dtype=int)
    positions = []
    for mask in model.free.values():
        if mask.any():
            positions.append(np.argwhere(mask) + corner)
            corner += mask.shape
    rows, columns = np.concatenate(positions).T.astype(np.uint32, order="C")
    return rows, columns


def _local_derivatives(
    model: Model, records: Records, states: np.ndarray, drive: np.ndarray, trained_states: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each row: the next state and the outputs by the state, the same by the taps' products, and the features."""
    taps = {name: _Tap(model.arrays[name]) for name, mask in model.free.items() if mask.any()}
    arrays = {name: torch.from_numpy(array) for name, array in model.arrays.items()} | taps
    x = torch.from_numpy(states.T.copy()).requires_grad_()
    following, outputs = model.tick(torch_backend(), arrays, x, torch.from_numpy(drive.T.copy()), records.inputs)

    products = [tap.product for tap in taps.values()]
    edges = np.cumsum([0, *(len(product) for product in products)])
    by_state = np.empty((model.order + len(outputs), model.order, len(states)))
    by_product = np.zeros((len(trained_states) + len(outputs), edges[-1], len(states)))
    results = [(row, following[row]) for row in trained_states] + list(enumerate(outputs, model.order))
    for index, (row, result) in enumerate(results):
        slopes = torch.autograd.grad(result.sum(), [x, *products], retain_graph=True, allow_unused=True)
        by_state[row] = slopes[0].numpy()
        for first, slope in zip(edges, slopes[1:], strict=False):
            if slope is not None:
                by_product[index, first : first + len(slope)] = slope.numpy()
    if handed_on := [row for row in range(model.order) if row not in trained_states]:
        # These rows are linear, so one column for each of them gives their slopes everywhere.
        x = torch.zeros((model.order, len(handed_on)), dtype=torch.float64, requires_grad=True)
        constants = {name: torch.from_numpy(array) for name, array in model.arrays.items()}
        same_drive = torch.from_numpy(drive[[0] * len(handed_on)].T.copy())
        following, _ = model.tick(torch_backend(), constants, x, same_drive, records.inputs)
        by_state[handed_on] = torch.autograd.grad(following[handed_on].trace(), x)[0].numpy().T[:, :, None]
    return by_state, by_product, torch.vstack([tap.features for tap in taps.values()]).numpy()


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _chain(
    local: Any, layout: Any, place: Any, running: Any, out: np.ndarray, by_start: np.ndarray, ends: Any, filled: int
) -> int:
    by_state, by_product, features = local
    rows, columns, trained = layout
    first, bounds, segment_of_row, emphasis = place
    order, count = running.shape[1], len(rows)
    feature, product, total = np.empty(count), np.empty(by_product.shape[1]), np.empty(count + order)
    for row in range(len(segment_of_row)):
        segment = segment_of_row[row]
        now, following = running[(first + row) % 2], running[(first + row + 1) % 2]
        if first + row == bounds[segment]:
            now[:] = 0
            for state in range(order):
                now[state, count + state] = 1
        for weight in range(count):
            feature[weight] = features[columns[weight], row]
        for output in range(emphasis.shape[1]):
            if emphasis[row, output]:
                _combine(total, by_state[order + output, :, row], now)
                _add_direct(total, by_product[len(trained) + output, :, row], product, rows, feature)
                for weight in range(count):
                    out[filled, weight] = emphasis[row, output] * total[weight]
                for state in range(order):
                    by_start[filled, state] = emphasis[row, output] * total[count + state]
                filled += 1
        for state in range(order):
            _combine(following[state], by_state[state, :, row], now)
        for index in range(len(trained)):
            _add_direct(following[trained[index]], by_product[index, :, row], product, rows, feature)
        if first + row + 1 == bounds[segment + 1]:
            ends[segment] = following
    return filled


@numba.njit(inline="always")
def _combine(total: np.ndarray, factors: np.ndarray, terms: np.ndarray) -> None:
    for at in range(len(total)):
        total[at] = 0
    for index in range(len(factors)):
        factor = factors[index]
        if factor:
            for at in range(len(total)):
                total[at] += factor * terms[index, at]


@numba.njit(inline="always")
def _add_direct(total: np.ndarray, slopes: np.ndarray, product: np.ndarray, rows: Any, feature: np.ndarray) -> None:
    for at in range(len(product)):
        product[at] = slopes[at]
    for weight in range(len(rows)):
        total[weight] += product[rows[weight]] * feature[weight]
