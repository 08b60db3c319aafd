"""The two passes of a linear smoother, for `s[k+1] = A s[k] + G (spread·e[k]) + c` and `y[k] = H s[k] + noise`.

The backward pass is a square-root information filter. It inverts no transition matrix, so stiff models are safe, and
leaves each step's disturbance `e` as a function of the state. The forward pass then only adds covariances, so neither
clean data nor a vague start costs digits.

`steps[which[k]]` is `[A G]`. A disturbance whose spread is 0 is absent, and so is a measurement that is NaN.
"""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")


@_compiled
def _triangularise(work: np.ndarray, height: int, width: int, sums: np.ndarray) -> None:
    """Householder reflections on all columns but the last."""
    for j in range(min(height - 1, width - 1)):
        for c in range(j, width):
            sums[c] = 0.0
        for i in range(j + 1, height):
            entry = work[i, j]
            if entry != 0:
                for c in range(np.uint64(j), np.uint64(width)):
                    sums[c] += entry * work[i, c]
        if sums[j] < 1e-290:
            continue
        pivot = work[j, j]
        diagonal = -np.copysign(np.sqrt(pivot * pivot + sums[j]), pivot)
        head = pivot - diagonal
        factor = 1 / (diagonal * head)
        for c in range(j + 1, width):
            sums[c] = (sums[c] + head * work[j, c]) * factor
            work[j, c] += head * sums[c]
        work[j, j] = diagonal
        for i in range(j + 1, height):
            entry = work[i, j]
            if entry != 0:
                for c in range(np.uint64(j + 1), np.uint64(width)):
                    work[i, c] += entry * sums[c]


@_compiled
def backward(
    steps: np.ndarray,
    which: np.ndarray,
    offsets: np.ndarray,
    spreads: np.ndarray,
    sensors: np.ndarray,
    measured: np.ndarray,
    noise: np.ndarray,
    probes: np.ndarray,
    rules: np.ndarray,
    slopes: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Returns `[R b]` and a cost, such that the data's negative log-likelihood is `cost + |R s[0] - b|²/2`.

    Unless they are empty, `rules` gets a row `[T U d]` for each disturbance, meaning `T e + U s = d + unit noise`,
    and `slopes` the rows `probes` of `Rᵀ[R b]` at each time.
    """
    count, n, p, kinds = len(measured), steps.shape[1], len(noise), spreads.shape[1]
    work, sums = np.zeros((kinds + n + p, kinds + n + 1)), np.zeros(kinds + n + 1)
    root, active = np.zeros((n, n + 1)), np.zeros(kinds, np.int64)
    cost, rule = 0.0, len(rules)
    for k in range(count - 1, -1, -1):
        r = 0
        if k < count - 1:
            for kind in range(kinds):
                if spreads[k, kind] != 0:
                    active[r] = kind
                    r += 1
        height, width, at = r + n, r + n + 1, which[k]
        for i in range(height):
            for c in range(width):
                work[i, c] = 0.0
        for i in range(r):
            work[i, i] = 1.0
        for i in range(n if k < count - 1 else 0):
            target = root[i, n]
            for j in range(i, n):
                entry = root[i, j]
                target -= entry * offsets[k, j]
                for c in range(r):
                    work[r + i, c] += entry * steps[at, j, n + active[c]] * spreads[k, active[c]]
                for c in range(np.uint64(n)):
                    work[r + i, np.uint64(r) + c] += entry * steps[at, j, c]
            work[r + i, r + n] = target
        for i in range(p):
            if not np.isnan(measured[k, i]):
                for c in range(r):
                    work[height, c] = 0.0
                for c in range(n):
                    work[height, r + c] = sensors[at, i, c] / noise[i]
                work[height, r + n] = measured[k, i] / noise[i]
                height += 1
        _triangularise(work, height, width, sums)
        for i in range(r):
            cost += np.log(abs(work[i, i]))
        for i in range(r + n, height):
            cost += work[i, r + n] ** 2 / 2
        for i in range(n):
            for c in range(i, n + 1):
                root[i, c] = work[r + i, r + c]
        if len(slopes):
            rule -= r
            for i in range(r):
                for c in range(r):
                    rules[rule + i, c] = work[i, c]
                for c in range(n + 1):
                    rules[rule + i, kinds + c] = work[i, r + c]
            for probe in range(len(probes)):
                for c in range(n + 1):
                    total = 0.0
                    for i in range(min(c, probes[probe]) + 1):
                        total += root[i, probes[probe]] * root[i, c]
                    slopes[k, probe, c] = total
    return root, cost


@_compiled
def _quadratic(vector: np.ndarray, matrix: np.ndarray) -> float:
    total = 0.0
    for i in range(len(matrix)):
        if vector[i] != 0:
            row = 0.0
            for j in range(len(matrix)):
                row += matrix[i, j] * vector[j]
            total += vector[i] * row
    return total


@_compiled
def forward(
    steps: np.ndarray,
    which: np.ndarray,
    offsets: np.ndarray,
    spreads: np.ndarray,
    sensors: np.ndarray,
    probes: np.ndarray,
    rules: np.ndarray,
    slopes: np.ndarray,
    start: np.ndarray,
    covariance: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The means and variances of the states, the outputs and the disturbances, given all data.

    Also, for each of the states `probes`, the squared t statistic of a shock to it at each time.
    """
    count, n, p, kinds = len(which), steps.shape[1], sensors.shape[1], spreads.shape[1]
    states, state_variances = np.zeros((count, n)), np.zeros((count, n))
    outputs, output_variances = np.zeros((count, p)), np.zeros((count, p))
    shocks, shock_variances = np.zeros((count, kinds)), np.ones((count, kinds))
    scores, active = np.zeros((count, len(probes))), np.zeros(kinds, np.int64)
    # Each row is a disturbance as [its weights on the state, its mean, its weights on unit noise].
    solved, closed, product = np.zeros((kinds, n + 1 + kinds)), np.zeros((n, n + 1 + kinds)), np.zeros((n, n))
    rule = 0
    for i in range(n):
        states[0, i] = start[i]
    for k in range(count):
        at = which[k]
        for i in range(n):
            state_variances[k, i] = covariance[i, i]
        for i in range(p):
            output_variances[k, i] = _quadratic(sensors[at, i], covariance)
            for j in range(n):
                outputs[k, i] += sensors[at, i, j] * states[k, j]
        for i in range(len(probes)):
            pull, own = slopes[k, i, n], slopes[k, i, probes[i]]
            for j in range(n):
                pull -= slopes[k, i, j] * states[k, j]
            scores[k, i] = pull * pull / (max(own - _quadratic(slopes[k, i], covariance), 1e-12 * own) + 1e-300)
        if k == count - 1:
            break
        r = 0
        for kind in range(kinds):
            if spreads[k, kind] != 0:
                active[r] = kind
                r += 1
        for i in range(r - 1, -1, -1):
            for c in range(n):
                solved[i, c] = -rules[rule + i, kinds + c]
            solved[i, n] = rules[rule + i, kinds + n]
            for c in range(r):
                solved[i, n + 1 + c] = c == i
            for j in range(i + 1, r):
                for c in range(n + 1 + r):
                    solved[i, c] -= rules[rule + i, j] * solved[j, c]
            for c in range(n + 1 + r):
                solved[i, c] /= rules[rule + i, i]
            mean, variance = solved[i, n], _quadratic(solved[i], covariance)
            for c in range(n):
                mean += solved[i, c] * states[k, c]
            for c in range(r):
                variance += solved[i, n + 1 + c] ** 2
            shocks[k, active[i]], shock_variances[k, active[i]] = mean, variance
        rule += r
        for i in range(n):
            following = offsets[k, i]
            for c in range(n):
                closed[i, c] = steps[at, i, c]
                following += steps[at, i, c] * states[k, c]
            for c in range(n, n + 1 + r):
                closed[i, c] = 0.0
            for j in range(r):
                weight = steps[at, i, n + active[j]] * spreads[k, active[j]]
                following += weight * shocks[k, active[j]]
                for c in range(n + 1 + r):
                    closed[i, c] += weight * solved[j, c]
            states[k + 1, i] = following
            for c in range(n):
                total = 0.0
                for j in range(n):
                    total += closed[i, j] * covariance[c, j]
                product[i, c] = total
        for i in range(n):
            for c in range(i + 1):
                total = 0.0
                for j in range(n):
                    total += product[i, j] * closed[c, j]
                for j in range(r):
                    total += closed[i, n + 1 + j] * closed[c, n + 1 + j]
                covariance[i, c] = covariance[c, i] = total
    return states, state_variances, outputs, output_variances, shocks, shock_variances, scores
