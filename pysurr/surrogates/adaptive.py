"""The adaptive time series compensator of Chae, Kazemibidokhti and Ricles. Discrete in time.

    command = a0·x + a1·x' + a2·x''

`x` is the target, `p[1]` seconds ahead, and the derivatives are backward differences. The inputs are the target and
the measured position, and the outputs are the command and the three coefficients. These are fitted so that the same
sum of the measured position gives the command, after all signals have passed the same low-pass filter.

The fit differs from the published least squares. The target, which has no sensor noise, serves as an instrument, so
noise does not bias the coefficients. And their first guess (`p[0]` is the delay) counts as a prior that is weighed
against the fit's own residual, so they stay put while nothing moves, at any scale of the signals. They keep within
`low` and `high`, and approach each new fit with the time constant `settling`.
"""

from typing import Any

TERMS = 3
_FILTER_ORDER = 4
_TINY = 1e-60


def _rows(x: Any) -> dict[str, list[Any]]:
    sizes = {"past": 2, "target": _FILTER_ORDER, "measured": _FILTER_ORDER, "command": _FILTER_ORDER}
    sizes |= {"cross": TERMS * TERMS, "own": TERMS * TERMS, "right": TERMS, "residual": 1, "a": TERMS, "origin": 2}
    rows, first = {}, 0
    for name, size in sizes.items():
        rows[name] = [x[at : at + 1, :] for at in range(first, first + size)]
        first += size
    return rows


def _guess(p: Any) -> list[Any]:
    delay = p[:1, :]
    return [1 + 0 * delay, delay, delay * delay / 2]


def start(xp: Any, m: Any, u: Any, p: Any) -> Any:
    target = u[:1, :]
    zero = 0 * p[:1, :]
    sums = 3 * _FILTER_ORDER + 2 * TERMS * TERMS + TERMS + 1
    return xp.vstack([target + zero] * 2 + [zero] * sums + _guess(p) + [target + zero, zero])


def _command(m: Any, rows: dict[str, list[Any]], u: Any, p: Any) -> Any:
    target, (last, before), a, lead = u[:1, :], rows["past"], rows["a"], p[1:, :]
    origin = rows["origin"][0]
    speed, acceleration = (target - last) / m.step, (target - 2 * last + before) / m.step**2
    return origin + a[0] * (target - origin + lead * speed) + a[1] * (speed + lead * acceleration) + a[2] * acceleration


def outputs(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    rows = _rows(x)
    return xp.vstack([_command(m, rows, u, p), *rows["a"]])


def _filtered(m: Any, stages: list[Any], signal: Any) -> tuple[list[Any], list[Any]]:
    """The next state of a chain of first-order lags, and its output with that output's backward differences."""
    following = []
    for stage in stages:
        signal = stage + m.smoothing * (signal - stage)
        following.append(signal)
    # In such a chain, each stage's difference is `rate` times its distance from the stage before.
    rate, (third_last, second_last, last) = m.smoothing / (1 - m.smoothing) / m.step, following[-3:]
    return following, [last, rate * (second_last - last), rate**2 * (third_last - 2 * second_last + last)]


def _solve(matrix: list[list[Any]], columns: list[list[Any]]) -> list[list[Any]]:
    """Elimination without pivoting, which a positive definite matrix allows."""
    rows = [[*matrix[i], *(column[i] for column in columns)] for i in range(TERMS)]
    for i in range(TERMS):
        inverse = 1 / rows[i][i]
        rows[i] = [each * inverse for each in rows[i]]
        for j in set(range(TERMS)) - {i}:
            rows[j] = [rows[j][k] - rows[j][i] * rows[i][k] for k in range(len(rows[i]))]
    return [[rows[i][TERMS + k] for i in range(TERMS)] for k in range(len(columns))]


def _dot(left: list[Any], right: list[Any]) -> Any:
    return sum(left[i] * right[i] for i in range(TERMS))


def evolve(xp: Any, m: Any, x: Any, u: Any, p: Any) -> Any:
    rows, terms = _rows(x), range(TERMS)
    origin, age = rows["origin"]
    target_stages, z = _filtered(m, rows["target"], u[:1, :] - origin)
    measured_stages, phi = _filtered(m, rows["measured"], u[1:, :] - origin)
    command_stages, (command, _, _) = _filtered(m, rows["command"], _command(m, rows, u, p) - origin)

    keep = 1 - m.step / m.memory
    cross = [[keep * rows["cross"][TERMS * j + i] + z[i] * phi[j] for i in terms] for j in terms]
    own = [[keep * rows["own"][TERMS * j + i] + z[i] * z[j] for i in terms] for j in terms]
    right = [keep * rows["right"][i] + z[i] * command for i in terms]
    weight = xp.maximum(1 / (age + 1), m.step / m.memory)
    residual = (1 - weight) * rows["residual"][0] + weight * (command - _dot(rows["a"], phi)) ** 2

    # Two-stage least squares. Neighbouring samples share their errors, which `correlation` counts.
    ridged = [[own[i][j] * (1 + 1e-9) + _TINY if i == j else own[i][j] for j in terms] for i in terms]
    projected = _solve(ridged, cross)
    prior = [(residual * m.correlation + _TINY) / spread**2 for spread in m.spread]
    normal = [
        [_dot(projected[i], cross[j]) * (1 + 1e-9 * (i == j)) + prior[i] * (i == j) for j in terms] for i in terms
    ]
    anchor = [guess + (rows["a"][i] - guess) * (age * m.step > m.memory) for i, guess in enumerate(_guess(p))]
    (fit,) = _solve(normal, [[_dot(projected[i], right) + prior[i] * anchor[i] for i in terms]])
    pace = m.step / m.settling
    a = [rows["a"][i] + pace * (xp.minimum(xp.maximum(fit[i], m.low[i]), m.high[i]) - rows["a"][i]) for i in terms]

    stages = [*target_stages, *measured_stages, *command_stages]
    sums = [*(each for column in cross + own for each in column), *right, residual]
    return xp.vstack([u[:1, :], rows["past"][0], *stages, *sums, *a, origin, age + 1])
