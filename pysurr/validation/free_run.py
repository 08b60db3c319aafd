"""Runs a surrogate's definition freely on recorded inputs, in this process. The search chooses by this."""

from collections.abc import Sequence

import numpy as np

from pysurr.runs import Run
from pysurr.surrogates.definition import Surrogate, names
from pysurr.surrogates.simulate import trajectory
from pysurr.validation.metrics import nrmse, span
from pysurr.validation.start import best_start

_PRIOR_ROWS = 5_000


def _trajectory(surrogate: Surrogate, run: Run, step: float, start: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A surrogate with a longer step than the run's latches its inputs and holds its outputs, as its FMU does."""
    stride = max(round(surrogate.step / step), 1)
    values = dict(zip(names(surrogate.parameters), run.parameters.tolist(), strict=True))
    states, outputs = trajectory(surrogate, run.inputs[::stride], values=values, start=start)
    return states, np.repeat(outputs, stride, axis=0)[: len(run)]


def start_state(surrogate: Surrogate, run: Run, step: float, rows: int) -> np.ndarray:
    """The state from which the surrogate best follows the first `rows` outputs, or its own start if there are none.

    Later outputs are not looked at.
    """
    if not rows:
        return np.array(_trajectory(surrogate, run.part(0, 1), step, None)[0][0])
    visited, outputs = _trajectory(surrogate, run.part(0, max(rows, _PRIOR_ROWS)), step, None)
    if not (sound := (np.abs(visited) < 1e100).all(axis=1)).all():
        visited, outputs = visited[: np.argmin(sound) // 2 + 1], outputs[:1]
    head = run.part(0, rows)
    sizes = np.maximum(np.ptp(head.outputs, axis=0), span(outputs))
    # A network with a stride starts on one of its own ticks.
    visited = visited[:: surrogate.settings.get("stride", 1)]
    return best_start(lambda start: _trajectory(surrogate, head, step, start)[1] / sizes, head.outputs / sizes, visited)


def free_run(surrogate: Surrogate, run: Run, step: float, warm_up: int = 0) -> np.ndarray:
    """The outputs from the surrogate's own start or, with a `warm_up`, from one estimated on so many rows."""
    with np.errstate(all="ignore"):
        return _trajectory(surrogate, run, step, start_state(surrogate, run, step, warm_up) if warm_up else None)[1]


def worst_nrmse(surrogate: Surrogate, runs: Sequence[Run], step: float, warm_up: int = 0) -> float:
    """Of the outputs, over all runs together."""
    errors = [(free_run(surrogate, run, step, warm_up) - run.outputs)[warm_up:] for run in runs]
    return float(nrmse(np.concatenate(errors), np.concatenate([run.outputs[warm_up:] for run in runs])).max())
