"""What the sensors can tell about the unknown inputs, judged from the model's frequency response."""

import numpy as np

from cosim.errors import InputError, RunError
from pysurr.inverse.experiment import Experiment

_NEGLIGIBLE = 1e-7


def transfer(jacobian: np.ndarray, sizes: np.ndarray, m: int, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[frequency, state or sensor, input] for the first `m` inputs. `sizes` are those of the states."""
    n = len(sizes)
    # Off the imaginary axis, where an undamped mode could be hit.
    pencil = (0.05 + 1j) * frequencies[:, None, None] * np.eye(n) - jacobian[:n, :n] * sizes / sizes[:, None]
    states = sizes[:, None] * np.linalg.solve(pencil, (jacobian[:n, n : n + m] / sizes[:, None])[None])
    return states, jacobian[n:, :n] @ states + jacobian[n:, n : n + m]


def frequencies_of(experiment: Experiment) -> np.ndarray:
    """The band that the log covers, in rad/s."""
    return np.geomspace(2 * np.pi / np.ptp(experiment.time), 1 / experiment.step, 12)


def check_count(experiment: Experiment) -> None:
    if len(experiment.sensors) < len(experiment.unknowns):
        raise InputError(
            f"{_sensors(experiment)} cannot determine {len(experiment.unknowns)} unknown inputs: that takes at least "
            "as many sensors. Measure more outputs, or give the other inputs as columns."
        )


def check_agreement(experiment: Experiment, noise: np.ndarray) -> None:
    """Of sensors that contradict each other the fit believes one and calls the others noise, perhaps wrongly."""
    wrong = experiment.contradicts(noise / experiment.spread)
    if listed := ", ".join(port.name for port, is_wrong in zip(experiment.sensors, wrong, strict=True) if is_wrong):
        raise RunError(
            f"No force makes the model follow every sensor, so none is reported: the best leaves most of {listed} "
            "unexplained, and it is not noise. The fault may lie in another column. Check the parameters and each "
            "column's sign and unit, and remove the column of any dead sensor."
        )


def blind_inputs(experiment: Experiment, jacobians: np.ndarray, sizes: np.ndarray) -> list[str]:
    """The unknowns in a combination that no sensor feels, at any frequency and under any of the Jacobians."""
    best, names = -1.0, []
    for jacobian in jacobians:
        gains = transfer(jacobian, sizes, len(experiment.unknowns), frequencies_of(experiment))[1]
        gains = gains / experiment.spread[:, None]
        gains /= np.linalg.norm(gains, axis=1, keepdims=True) + 1e-300
        _, values, directions = np.linalg.svd(gains)
        if values[at := values[:, -1].argmax(), -1] > _NEGLIGIBLE:
            return []
        if values[at, -1] > best:
            weights = np.abs(directions[at, values[at] <= _NEGLIGIBLE]).max(axis=0)
            best = values[at, -1]
            names = [port.name for port, weight in zip(experiment.unknowns, weights, strict=True) if weight > 1e-3]
    return names


def blindness(experiment: Experiment, names: list[str]) -> InputError:
    listed = " and ".join(f"'{name}'" for name in names)
    cause = "it has no effect on them" if len(names) == 1 else "their effects cannot be told apart"
    return InputError(
        f"{_sensors(experiment)} cannot determine {listed}: in this model {cause}. "
        "Measure other outputs, or give an input as a column."
    )


def misses_offset(experiment: Experiment, jacobian: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether a constant force goes unseen, once the start state is moved to match: a zero at the origin."""
    frequencies = np.array([1e-2, 1e-1]) / np.ptp(experiment.time)
    gains = transfer(jacobian, sizes, len(experiment.unknowns), frequencies)[1] / experiment.spread[:, None]
    slower, faster = np.linalg.svd(gains / (np.linalg.norm(gains[1], axis=0) + 1e-300), compute_uv=False)[:, -1]
    return bool(slower < 0.3 * faster)


def unknown_offset(experiment: Experiment) -> InputError:
    return InputError(
        f"{_sensors(experiment)} cannot determine an offset in the force unless the start state is known, and the log "
        "does not begin in the FMU's. Give the start state with --set, or measure a displacement too. "
        "To use the FMU's start state anyway, add --start-state model."
    )


def _sensors(experiment: Experiment) -> str:
    return f"The sensor{'s' * (len(experiment.sensors) > 1)} {', '.join(port.name for port in experiment.sensors)}"
