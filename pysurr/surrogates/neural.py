"""Neural state space on a linear core. Discrete in time.

    next x = clip(x + rate · change [x; v; h1; h2; c])        y = clip(y0(p) + readout [x; v; g; c])

`v` is the scaled inputs, and `c` is a one followed by the scaled parameters. The columns of `change` and `readout` that
meet `x` and `v` are the linear core. `h1`, `h2` and `g` are layers of gated units, each fed by all that stands before
it:

    s(gate z + bias c) · (slope z + height c) - s(bias c) · height c        s(a) = a / sqrt(1 + a²)

A gate times a slope gives the products that physical laws are made of, such as a valve's opening times a pressure.
Every unit is exactly zero at z = 0, so without the `c` columns the surrogate rests at x = 0, whatever the parameters.
Clipping the state bounds it for all time.

A limit may also be an end stop. The motion that it blocks then acts on the other states, through `reaction`.

With a `stride` above one, the network spans that many steps. In between, the state goes the matching share of the way
that the mean input so far calls for. That takes more states, which start at zero: the way gone, the inputs' sum and the
steps counted.
"""

from math import prod
from typing import Any


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    return m.x0 + m.start_weights @ _products(xp, xp.vstack(scaled(xp, m, u, p)[::-1]), m.start_terms)


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    v, context = scaled(xp, m, u, p)
    if m.stride == 1:
        return _advanced(xp, m, x, v, context)
    order = m.rate.shape[0]
    last_tick = x[:order, :] - x[order : 2 * order, :]
    total, count = x[2 * order : x.shape[0] - 1, :] + v, xp.maximum(x[x.shape[0] - 1 :, :] + 1, 1)
    gone = (_advanced(xp, m, last_tick, total / count, context) - last_tick) * (count / m.stride)
    between_ticks = xp.clip(m.stride - count, 0, 1)
    return xp.vstack([last_tick + gone, xp.vstack([gone, total, count]) * between_ticks])


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    v, context = scaled(xp, m, u, p)
    z = with_layer(xp, m, "g", xp.vstack([x[: m.rate.shape[0], :], v]), context)
    y = m.level @ _products(xp, context, m.level_terms) + m.output_spread * (m.readout @ xp.vstack([z, context]))
    return xp.clip(y, m.lowest_output, m.highest_output)


def scaled(xp: Any, m: Any, u: Any, p: Any) -> tuple[Any, Any]:
    context = xp.vstack([xp.ones_like(xp.sum(u, axis=0, keepdims=True)), (p - m.parameter_centre) / m.parameter_spread])
    return (u - m.input_centre) / m.input_spread, context


def _advanced(xp: Any, m: Any, x: Any, v: Any, context: Any) -> Any:
    z = with_layer(xp, m, "h2", with_layer(xp, m, "h1", xp.vstack([x, v]), context), context)
    wanted = x + m.rate * (m.change @ xp.vstack([z, context]))
    blocked = wanted - xp.clip(wanted, m.lowest_state, m.highest_state)
    return xp.clip(wanted + m.rate * (m.reaction @ (blocked / m.rate)), m.lowest_state, m.highest_state)


def with_layer(xp: Any, m: Any, layer: str, z: Any, context: Any) -> Any:
    gate, bias, slope, height = (getattr(m, f"{layer}_{part}") for part in ("gate", "bias", "slope", "height"))
    if not gate.shape[0]:
        return z
    at_rest, level = bias @ context, height @ context
    return xp.vstack([z, _sigmoid(xp, gate @ z + at_rest) * (slope @ z + level) - _sigmoid(xp, at_rest) * level])


def _products(xp: Any, factors: Any, terms: list[list[int]]) -> Any:
    return xp.vstack([prod(factors[index : index + 1, :] for index in term) for term in terms])


def _sigmoid(xp: Any, a: Any) -> Any:
    return a / xp.sqrt(1 + a * a)
