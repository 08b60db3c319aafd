"""Polynomial NARX. Discrete in time.

    w[k+1] = clip(weights [z; products of z's entries])        y = clip(y0(p) + readout [w[k]; v[k]; c])

`v` is the scaled inputs, `c` is a one followed by the scaled parameters, and `z = [c; v[k]; x]`. The state `x` is
`lags` values of `w`, the latest first, and then `lags - 1` earlier values of `v`. Product j multiplies the entries of
`z` that stand at place j of each list in `factors`. Clipping `w` bounds it for all time.
"""

from math import prod
from typing import Any


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    return m.x0


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    v, context = scaled(xp, m, u, p)
    following = xp.clip(m.weights @ terms(xp, m, xp.vstack([context, v, x])), m.lowest_state, m.highest_state)
    split = m.lags * m.weights.shape[0]
    return xp.vstack([xp.vstack([following, x])[:split, :], xp.vstack([v, x[split:, :]])[: x.shape[0] - split, :]])


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    v, context = scaled(xp, m, u, p)
    moved = m.readout @ xp.vstack([x[: m.weights.shape[0], :], v, context])
    return xp.clip(level(xp, m, context) + m.output_spread * moved, m.lowest_output, m.highest_output)


def scaled(xp: Any, m: Any, u: Any, p: Any) -> tuple[Any, Any]:
    context = xp.vstack([xp.ones_like(xp.sum(u, axis=0, keepdims=True)), (p - m.parameter_centre) / m.parameter_spread])
    return (u - m.input_centre) / m.input_spread, context


def terms(xp: Any, m: Any, z: Any) -> Any:
    return xp.vstack([z, prod(z[places, :] for places in m.factors)]) if m.factors else z


def level(xp: Any, m: Any, context: Any) -> Any:
    return m.level @ xp.vstack([prod(context[index : index + 1, :] for index in term) for term in m.level_terms])
