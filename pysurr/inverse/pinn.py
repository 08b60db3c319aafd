"""A physics-informed network: time in, states and forces out. Its residual comes from the FMU's derivatives."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from cosim.errors import InputError, RunError
from cosim.fmu.batched.host import Points
from cosim.fmu.batched.model import BatchedModel
from cosim.progress import Progress
from pysurr.inverse.estimate import Estimate
from pysurr.inverse.experiment import Experiment
from pysurr.inverse.linearise import Trajectory

PUBLISHED_LAYERS = (15, 30, 60, 120, 240, 120, 60, 30, 15)
PUBLISHED_EPOCHS, PUBLISHED_BATCH, PUBLISHED_RATE = 60_000, 250, 1e-3
EPOCHS = 60
MAX_UNITS = 200
MAX_JACOBIAN_ENTRIES = 60_000_000


@dataclass(frozen=True)
class Training:
    published: bool = False
    epochs: int | None = None
    physics_weight: float = 0.1
    seed: int = 0


class _Losses:
    """The FMU as a function that torch can differentiate."""

    def __init__(self, model: BatchedModel, experiment: Experiment, rough: Estimate) -> None:
        self._model, self._points = model, rough.path.points(experiment)
        self._differences = 1e-5 * rough.sizes
        self.n, self.m = len(model.states), len(experiment.unknowns)
        self.start = torch.tensor(rough.path.states[0])
        self._measured = torch.tensor(experiment.measured)
        self.present = self._measured.isfinite()

    def at(self, rows: np.ndarray, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the states and forces `values`: their derivatives, the sensors' misfit, and the Jacobians of both."""
        points, plain, n = self._points, values.detach().double().numpy(), self.n
        inputs = points.pieces[rows, :, :1]
        inputs[:, : self.m, 0] = plain[:, n:]
        batch = Points(points.time[rows], inputs, points.held[rows], plain[:, :n])
        response = self._model.differentiate(batch, self._differences)
        jacobians = torch.tensor(response.jacobians[:, :, : n + self.m])
        jacobians[:, n:] *= self.present[rows, :, None]
        misfit = torch.where(self.present[rows], torch.tensor(response.outputs) - self._measured[rows], 0)
        change = (jacobians @ (values - values.detach()).double()[:, :, None])[:, :, 0]
        return torch.tensor(response.rates) + change[:, :n], misfit + change[:, n:], jacobians


def train(
    model: BatchedModel, experiment: Experiment, rough: Estimate, training: Training, progress: Progress
) -> Estimate:
    """Of the `rough` estimate, only the start state and the sizes of the signals are used."""
    losses = _Losses(model, experiment, rough)
    with torch.random.fork_rng():
        torch.manual_seed(training.seed)
        if training.published:
            values = _published(losses, experiment, training, progress)
        else:
            values = _Shallow(losses, experiment, rough, training.physics_weight).train(training.epochs, progress)
    if not np.isfinite(values).all():
        raise RunError("The network's training diverged. Use the default method, or another seed.")
    states, force = np.hsplit(values, [losses.n])
    pieces = np.stack([force, np.diff(force, axis=0, append=force[-1:])], axis=2)
    return replace(rough, force=force, deviation=None, path=Trajectory(states, pieces))


def published_network(outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for number, (before, after) in enumerate(pairwise((1, *PUBLISHED_LAYERS, outputs))):
        layers.append(dense := nn.Linear(before, after))
        nn.init.kaiming_normal_(dense.weight)
        nn.init.zeros_(dense.bias)
        if number < len(PUBLISHED_LAYERS):
            layers += [nn.ELU(), nn.BatchNorm1d(after, eps=1e-3, momentum=0.01)][: 2 - number % 2]
    return nn.Sequential(*layers)


def _published(losses: _Losses, experiment: Experiment, training: Training, progress: Progress) -> np.ndarray:
    n, epochs = losses.n, training.epochs or PUBLISHED_EPOCHS
    network = published_network(n + losses.m)
    optimiser = torch.optim.Adam(network.parameters(), lr=PUBLISHED_RATE)
    time = torch.tensor(experiment.time - experiment.time[0], dtype=torch.float32)[:, None]
    with torch.no_grad():
        for _ in range(500):
            network(time[:: 1 + len(time) // 500])
    # Normalising by each batch's own statistics would make a row's output depend on the other rows' times.
    network.eval()
    for epoch in range(epochs):
        progress("Training the network", epoch / epochs)
        for batch in torch.randperm(len(time)).split(PUBLISHED_BATCH):
            rows = batch.sort().values
            times = time[rows].requires_grad_()
            values = network(times)
            rates = [torch.autograd.grad(values[:, i].sum(), times, create_graph=True)[0] for i in range(n)]
            derivatives, misfit, _ = losses.at(rows.numpy(), values)
            data = misfit.square().sum() / len(rows)
            initial = (network(time[:1])[0, :n] - losses.start).square().sum()
            physics = (torch.hstack([times[:, :0], *rates]) - derivatives).square().sum() / len(rows)
            optimiser.zero_grad()
            (data + initial + training.physics_weight * physics).backward()
            optimiser.step()
    return np.asarray(network(time).detach().double().numpy())


class _Shallow:
    """One layer of tanh units, spread over the log at first, on scaled signals, trained by Levenberg-Marquardt.

    The weights are a matrix with a row for each unit: its slope, its shift, and its weight in each output.
    """

    def __init__(self, losses: _Losses, experiment: Experiment, rough: Estimate, physics_weight: float) -> None:
        self._losses, n, rows = losses, losses.n, len(experiment.time)
        units, width = int(np.clip(rough.freedom, 12, min(MAX_UNITS, max(12, rows // 3)))), n + losses.m
        if rows * (width + len(experiment.sensors)) * units * (width + 2) > MAX_JACOBIAN_ENTRIES:
            raise InputError(
                f"{rows} rows of {n} states are too many for the network. Use the default method, or a shorter log."
            )
        self._spacing = np.ptp(experiment.time) / (units - 5)
        places = torch.arange(units, dtype=torch.float64) - 2
        self._time = torch.tensor((experiment.time - experiment.time[0]) / self._spacing)[:, None] - places
        self._weights = 1e-3 * torch.randn(units, 2 + width, dtype=torch.float64)
        self._weights[:, 0] += 0.7
        signals = np.hstack([rough.path.states, rough.force])
        self._centre, self._size = torch.tensor(signals.mean(axis=0)), torch.tensor(rough.sizes[:width])
        speeds = np.diff(rough.path.states, axis=0).std(axis=0) / experiment.step
        speeds = np.maximum(speeds, 1e-3 * rough.sizes[:n] / np.ptp(experiment.time))
        self._loss_weights = torch.tensor(np.append(physics_weight**0.5 / speeds, 1 / experiment.spread))

    def _residuals(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scaled physics, data and initial-condition residuals; the network's outputs; and the FMU's Jacobians."""
        n, slope, readout = self._losses.n, weights[:, 0], weights[:, 2:] * self._size
        hidden = torch.tanh(slope * self._time + weights[:, 1])
        values = self._centre + hidden @ readout
        rates = (1 - hidden**2) * slope / self._spacing @ readout[:, :n]
        derivatives, misfit, jacobians = self._losses.at(np.arange(len(values)), values)
        rows = torch.hstack([derivatives - rates, misfit]) * self._loss_weights
        return torch.cat([rows.ravel(), (values[0, :n] - self._losses.start) / self._size[:n]]), values, jacobians

    def _jacobian(self, weights: Tensor, of_model: Tensor) -> Tensor:
        """Written out, since the units are independent, which automatic differentiation would not exploit."""
        n, time, slope = self._losses.n, self._time, weights[:, 0]
        hidden = torch.tanh(slope * time + weights[:, 1])
        steep = 1 - hidden**2
        bend = -2 * hidden * steep * slope

        def through(unit: Tensor, by_slope: Tensor, by_shift: Tensor) -> Tensor:
            own = torch.stack([by_slope, by_shift], dim=2)[:, None] * weights[:, 2:].T[None, :, :, None]
            read = unit[:, None, :, None] * torch.eye(len(self._size))[None, :, None, :]
            return torch.cat([own, read], dim=3).flatten(2) * self._size[:, None]

        of_values = through(hidden, steep * time, steep)
        rows = of_model @ of_values
        rows[:, :n] -= through(steep * slope, steep + bend * time, bend)[:, :n] / self._spacing
        return torch.vstack(
            [(rows * self._loss_weights[:, None]).flatten(0, 1), of_values[0, :n] / self._size[:n, None]]
        )

    def train(self, epochs: int | None, progress: Progress) -> np.ndarray:
        weights, damping, history = self._weights, 10.0, []
        residuals, values, of_model = self._residuals(weights)
        for epoch in range(epochs or EPOCHS):
            progress("Training the network", epoch / (epochs or EPOCHS))
            jacobian = self._jacobian(weights, of_model)
            curvature, gradient = jacobian.T @ jacobian, jacobian.T @ residuals
            history.append(loss := float(residuals @ residuals))
            while damping < 1e12:
                factor, failed = torch.linalg.cholesky_ex(curvature + damping * torch.eye(len(gradient)))
                trial = weights - torch.cholesky_solve(gradient[:, None], factor).reshape(weights.shape)
                if not failed and (outcome := self._residuals(trial))[0].square().sum() < loss:
                    weights, (residuals, values, of_model), damping = trial, outcome, damping / 5
                    break
                damping *= 4
            # Beyond this it would only learn the noise.
            if not epochs and epoch > 8 and loss > 0.95 * history[-4]:
                break
        return np.asarray(values.numpy())
