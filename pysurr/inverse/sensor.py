"""The virtual force sensor: a steady-state Kalman filter on the FMU's linearisation, as a linear surrogate."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.linalg import block_diag, solve_discrete_are

from cosim.errors import InputError, RunError
from cosim.signals.table import Table
from pysurr.inverse.estimate import Estimate
from pysurr.inverse.experiment import Experiment, described
from pysurr.inverse.linearise import discretised
from pysurr.inverse.smoother import spline_maps
from pysurr.sampling.logs import resampled
from pysurr.surrogates.definition import Surrogate
from pysurr.surrogates.simulate import simulate

MAX_TUNING_ROWS = 20_000
_QUIETEST = 1e-4


def check_possible(experiment: Experiment) -> None:
    if experiment.held:
        raise InputError(
            f"A virtual sensor is linear, so it cannot follow the discrete input '{experiment.held[0].name}'. "
            "Give that input a value with --set instead of a column."
        )


def virtual_sensor(experiment: Experiment, estimate: Estimate) -> Surrogate:
    """Of a range of filters, the one that follows the recovered force best on this log, seeing only the past."""
    step = float(f"{experiment.step:.9g}")
    time = experiment.time[0] + step * np.arange(min(int(np.ptp(experiment.time) / step + 1.001), MAX_TUNING_ROWS))

    def even(values: np.ndarray) -> np.ndarray:
        columns = [resampled(Table(experiment.time, {"": column}), "", time) for column in values.T]
        return np.reshape(columns, (values.shape[1], len(time))).T

    inputs, force = even(np.hstack([experiment.measured, experiment.smooth_inputs])), even(estimate.force)
    design = _Design(experiment, estimate, step, even(estimate.path.states), force, inputs)
    # The first rows show how the filter settles, which a long test never sees.
    scored, size = slice(len(time) // 20, None), np.sqrt(np.mean(force**2, axis=0)) + 1e-300
    found = []
    for order, roughness in product((1, 2, 3), np.geomspace(1e-7, 10, 17)):
        if sensor := design.filter(order, roughness):
            errors = np.sqrt(np.mean((simulate(sensor, inputs) - force)[scored] ** 2, axis=0)) / size
            found.append((float(np.nan_to_num(errors.max(), nan=np.inf)), sensor))
    if not found:
        raise RunError("No stable filter follows the force from these sensors. Measure a displacement too.")
    error, best = min(found, key=lambda each: each[0])
    return replace(best, scores={"relative error against the recovered force, %": 100 * error})


class _Design:
    """Works on signals less their means over the log, divided by their sizes."""

    def __init__(
        self,
        experiment: Experiment,
        estimate: Estimate,
        step: float,
        states: np.ndarray,
        force: np.ndarray,
        inputs: np.ndarray,
    ) -> None:
        self._experiment, self._step = experiment, step
        n, m, p, sizes = states.shape[1], force.shape[1], len(experiment.sensors), estimate.sizes
        scaled = estimate.jacobian * sizes / np.append(sizes[:n], experiment.spread)[:, None]
        transition, response = discretised(scaled[None, :n], np.array([step]), np.ones(len(sizes)))
        self._transition, self._response, self._known = transition[0], response[0, :, :m], response[0, :, m:]
        self._sensing, self._direct, self._known_direct = np.hsplit(scaled[n:], [n, n + m])
        self._noise = np.maximum(estimate.prior.noise / experiment.spread, _QUIETEST)
        self._input_mean, self._input_size = inputs.mean(axis=0), np.append(experiment.spread, sizes[n + m :])
        self._force_mean, self._force_size = force.mean(axis=0), sizes[n : n + m]
        self._start = np.append(
            (states[0] - states.mean(axis=0)) / sizes[:n], (force[0] - self._force_mean) / sizes[n : n + m]
        )
        # The mean motion is no equilibrium unless the log is stationary; what is left over drives the states.
        known = (inputs - self._input_mean)[:, p:] / sizes[n + m :]
        centred = (states - states.mean(axis=0)) / sizes[:n]
        pushes = (force - self._force_mean) / self._force_size
        self._drift = np.mean(
            centred[1:]
            - centred[:-1] @ self._transition.T
            - sum(
                each[:-1] @ response[:, :, 0].T + np.diff(each, axis=0) @ response[:, :, 1].T
                for each, response in ((pushes, self._response), (known, self._known))
            ),
            axis=0,
        )
        self._corner = 1 / len(states)

    def filter(self, order: int, roughness: float) -> Surrogate | None:
        (n, m), p = self._response.shape[:2], len(self._noise)
        piece, following = (each[0] for each in spline_maps(order, self._corner, False, np.ones(1)))
        driven, values = self._response @ piece, n + order * np.arange(m)
        transition = block_diag(self._transition, *[following[:order, :order]] * m)
        transition[:n, n:] = driven[:, :, :order].reshape(n, m * order)
        shocks = roughness * np.vstack(
            [driven[:, :, order + 1], np.kron(np.eye(m), following[:order, order + 1, None])]
        )
        sensing = np.pad(self._sensing, ((0, 0), (0, m * order)))
        sensing[:, values] = self._direct
        noise = np.diag(self._noise**2)
        try:
            covariance = solve_discrete_are(transition.T, sensing.T, shocks @ shocks.T, noise)
            gain = np.linalg.solve(sensing @ covariance @ sensing.T + noise, sensing @ covariance).T
        except ValueError:
            return None
        # A known input ramps to its next value, so the state that is kept lacks that part of the prediction.
        level, ramp = (np.pad(self._known[:, :, power], ((0, m * order), (0, 0))) for power in (0, 1))
        keep = np.eye(len(transition)) - gain @ sensing
        learn = np.hstack([gain, keep @ ramp - gain @ self._known_direct])
        a, b = transition @ keep, transition @ learn + np.pad(level - ramp, ((0, 0), (p, 0)))
        if not np.isfinite(a).all() or np.abs(np.linalg.eigvals(a)).max() >= 1:
            return None
        b, d = b / self._input_size, self._force_size[:, None] * learn[values] / self._input_size
        start = np.zeros(len(a))
        start[np.r_[:n, values]] = self._start
        experiment = self._experiment
        return Surrogate(
            family="linear",
            arrays={
                "A": a,
                "B": b,
                "c": np.pad(self._drift, (0, m * order)) - b @ self._input_mean,
                "C": self._force_size[:, None] * keep[values],
                "D": d,
                "d": self._force_mean - d @ self._input_mean,
                "x0": start,
            },
            inputs=tuple(map(described, experiment.sensors + experiment.smooth)),
            outputs=tuple(replace(described(port), minimum=None, maximum=None) for port in experiment.unknowns),
            step=self._step,
            continuous=False,
            name=f"{experiment.fmu.stem}_sensor",
            description=f"Virtual sensor for {', '.join(port.name for port in experiment.unknowns)}",
            provenance={"linearised from": experiment.fmu.name},
        )
