"""A network with one sigmoid layer that predicts the outputs from their own past and the inputs. Discrete in time.

    y[k] = W2 tanh(W1 z + b1) + b2

The settings `output_lags` (a count) and `input_lags` (a list of lags per input, where 0 is feed-through) fix the
order of the regressors `z`:

    y[k-1], ..., y[k-output_lags], each with all outputs; then each input at each of its lags; then the parameters

With `output_lags = 3` and `input_lags = [[0], [1]]` for a load F and a restoring force r, this is the hybrid
simulation's u[k] = f(u[k-1], u[k-2], u[k-3], F[k], r[k-1]). Any scaling is folded into the weights, and so is the
difference between tanh and the logistic function.

The state is the past outputs in the order above, then for each input its values from lag 1 to its longest lag. It
starts at `x0`, plus `S [u; p]` if there is an array `S`.
"""

from typing import Any


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    return m.x0 + m.S @ xp.vstack([u, p]) if hasattr(m, "S") else m.x0


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    past_outputs = _past_outputs(m, x)
    rows = [xp.vstack([outputs(xp, m, x, u, p), past_outputs])[: past_outputs.shape[0], :]]
    for history in _input_histories(m, x, u):
        rows += history[:-1]
    return xp.vstack(rows)


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    histories = _input_histories(m, x, u)
    lagged = [history[lag] for history, lags in zip(histories, m.input_lags, strict=True) for lag in lags]
    return m.W2 @ xp.tanh(m.W1 @ xp.vstack([_past_outputs(m, x), *lagged, p]) + m.b1) + m.b2


def _past_outputs(m: Any, x: Any) -> Any:
    return x[: m.output_lags * m.b2.shape[0], :]


def _input_histories(m: Any, x: Any, u: Any) -> list[list[Any]]:
    """For each input, its rows at lags 0, 1, ... up to its longest."""
    row = m.output_lags * m.b2.shape[0]
    histories = []
    for index, lags in enumerate(m.input_lags):
        depth = max(lags, default=0)
        histories.append([u[index : index + 1, :], *(x[at : at + 1, :] for at in range(row, row + depth))])
        row += depth
    return histories
