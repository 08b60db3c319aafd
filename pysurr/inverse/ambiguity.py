"""What no linearisation shows: other forces, some way off, that act on the FMU exactly as the recovered one does."""

from dataclasses import replace

import numpy as np

from cosim.errors import InputError, RunError
from cosim.fmu.batched.model import BatchedModel
from pysurr.inverse.experiment import Experiment
from pysurr.inverse.linearise import Trajectory, spots, tangents


class Probe:
    """Tries other values of the unknowns on the fitted motion."""

    def __init__(self, model: BatchedModel, experiment: Experiment, path: Trajectory, sizes: np.ndarray) -> None:
        self._model, self._unknowns, self._sizes = model, experiment.unknowns, sizes
        self._points, self._spots = path.points(experiment), spots(len(experiment.time))

    def _effect(self, index: int, force: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives and sensors under this force, and their slopes in it. NaN where the FMU is not defined."""
        pieces = self._points.pieces[:, :, :1].copy()
        pieces[:, index, 0] = force
        try:
            response = tangents(self._model, replace(self._points, pieces=pieces), rows, self._sizes)
        except RunError:
            undefined = np.full((len(force[rows]), 1), np.nan)
            return undefined, undefined
        return np.hstack([response.rates, response.outputs]), response.jacobians[:, :, len(self._model.states) + index]

    def check_signs(self) -> None:
        for index, port in enumerate(self._unknowns):
            force, low, high = self._points.pieces[:, index, 0], port.variable.minimum, port.variable.maximum
            if (low is not None and low >= 0 <= force.mean()) or (high is not None and high <= 0 >= force.mean()):
                continue
            (own, slopes), (mirrored, _) = (self._effect(index, way * force, self._spots) for way in (1, -1))
            effect = np.abs(slopes * force[self._spots, None]).max(axis=0)
            if (effect > 1e-6 * np.abs(own).max(axis=0)).any() and (np.abs(own - mirrored) <= 1e-6 * effect).all():
                raise InputError(
                    f"No sensor can determine the sign of '{port.name}': in this model both signs act alike. "
                    "Declare it with min = 0, or make the quantity that it causes the input."
                )

    def flat_rows(self, index: int, force: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Where a force within `reach` of this one has no further effect, as at a limit or in a dead zone."""

        def flat(rows: np.ndarray | slice) -> np.ndarray:
            slopes = [self._effect(index, force + way * reach, rows)[1] for way in (-1, 0, 1)]
            return np.asarray(np.any([~each.any(axis=1) for each in slopes], axis=0))

        telling = np.append(self._spots, [force.argmin(), force.argmax()])
        return flat(slice(None)) if flat(telling).any() else np.zeros(len(force), bool)
