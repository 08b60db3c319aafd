"""The eight cases of the force-recovery paper, and the usual way to solve them without a model-based estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import make_smoothing_spline

from cosim import Table

TIME = np.linspace(0, 50, 500)


@dataclass(frozen=True)
class Case:
    """`x'' + delta·x' + alpha·x + beta·x³ = force(t)`"""

    name: str
    delta: float
    alpha: float
    beta: float
    start: tuple[float, float]
    force: Callable[[np.ndarray], np.ndarray]
    corners: tuple[float, ...] = ()
    """The times at which the force or its slope jumps."""
    jumps: bool = False

    @property
    def values(self) -> dict[str, float]:
        """The parameters of the model `duffing`, without the start state."""
        return {"delta": self.delta, "alpha": self.alpha, "beta": self.beta}

    def restoring(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.delta * v + self.alpha * x + self.beta * x**3

    def response(self, time: np.ndarray = TIME) -> Table:
        """The exact x, v and a, from SciPy's solver, so that no error of the FMU's can cancel."""

        def rates(t: float, state: np.ndarray, last: float) -> list[float]:
            return [state[1], float(self.force(np.array(min(t, last))) - self.restoring(*state))]

        states, state = np.zeros((2, len(time))), np.array(self.start, float)
        for first, end in pairwise([time[0], *self.corners, time[-1]]):
            accuracy = {"method": "DOP853", "rtol": 1e-12, "atol": 1e-12, "dense_output": True}
            solution = solve_ivp(rates, (first, end), state, args=(np.nextafter(end, 0),), **accuracy)
            inside = (first <= time) & (time <= end)
            states[:, inside], state = solution.sol(np.clip(time, first, end))[:, inside], solution.y[:, -1]
        return Table(time, {"x": states[0], "v": states[1], "a": self.force(time) - self.restoring(*states)})

    def error(self, force: np.ndarray, time: np.ndarray = TIME, beside_jumps: bool = True) -> float:
        """The relative L2 norm of the error at the samples, in percent."""
        kept = np.ones(len(time), bool)
        for after in np.searchsorted(time, self.corners) if self.jumps and not beside_jumps else ():
            kept[after - 1 : after + 1] = False
        truth = self.force(time)[kept]
        return float(100 * np.linalg.norm(force[kept] - truth) / np.linalg.norm(truth))

    def baseline(self, log: Table) -> np.ndarray:
        """Smoothing splines, chosen by generalised cross-validation, put into the equation of motion."""
        x = make_smoothing_spline(log.time, log["x"])
        v = make_smoothing_spline(log.time, log["v"]) if "v" in log.columns else x.derivative()
        return np.asarray(v.derivative()(log.time) + self.restoring(x(log.time), v(log.time)))


def measured(response: Table, sensors: Sequence[str], noise: float, random: np.random.Generator) -> Table:
    """`noise` is a fraction of each signal's standard deviation."""
    signals = {name: response[name] for name in sensors}
    noisy = {name: each + noise * each.std() * random.standard_normal(len(each)) for name, each in signals.items()}
    return Table(response.time, noisy)


def _triangle(t: np.ndarray) -> np.ndarray:
    return np.asarray(np.interp(t, [5, 10, 30], [0, 5, 0]))


def _polynomials(t: np.ndarray) -> np.ndarray:
    return np.where(t < 10, t**2, np.where(t < 30, 120 - 2 * t, t**3 / 200 - t**2 / 2 + 12.5 * t))


def _step(t: np.ndarray) -> np.ndarray:
    return np.where((t < 5) | (t >= 30), 0.0, np.where(t < 10, 10.0, -10.0))


def _pulse(t: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-((t - 25) ** 2) / 8) / np.sqrt(8 * np.pi))


CASES = (
    Case("linear, sine", 0.2, 0.9, 0, (4.9, -2.2), lambda t: 3 * np.cos(0.4 * t)),
    Case("linear, triangle", 0.2, 0.9, 0, (4.4, -4.4), _triangle, (5, 10, 30)),
    Case("linear, polynomials", 0.2, 0.9, 0, (2.2, -3.8), _polynomials, (10, 30)),
    Case("linear, step", 0.2, 0.9, 0, (-3.4, -2.4), _step, (5, 10, 30), jumps=True),
    Case("Duffing, sine", 1, 1, 0.5, (0.6, 1.4), lambda t: 3 * np.cos(0.4 * t)),
    Case("Duffing, faster sine", 0.3, 0.6, 1.2, (0.2, 0.7), lambda t: 3 * np.cos(0.7 * t)),
    Case("Duffing, two sines", 0.5, 0.4, 0.9, (2.4, 0.7), lambda t: 5 * np.cos(0.4 * t) + 4 * np.cos(0.7 * t)),
    Case("Duffing, pulse", 0.6, 0.4, 1.4, (1, -2.2), _pulse),
)
