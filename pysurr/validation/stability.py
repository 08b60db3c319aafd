"""Whether a surrogate stays bounded: proved for a linear one, and otherwise tested on a long run of its FMU."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cosim.master.run import RunFailed, run
from cosim.system.system import System
from pysurr.surrogates.definition import Surrogate, names
from pysurr.surrogates.symbolic import trace
from pysurr.validation.cases import Case, with_surrogate
from pysurr.validation.scores import Stability

LONGER = 100
_RUNAWAY = 10 * LONGER
"""In trained ranges. An output that integrates may gain about one in each run's length, and that is no fault."""
_SUSPECT, _ASTRAY = 0.25, 0.5
"""Likewise: so far outside them that the original is asked, and so far from the original."""

Hardest = Callable[[Callable[[System], float]], Case | None]


def proved(surrogate: Surrogate) -> Stability | None:
    """From the poles, if the equations are linear and none lies to the right."""
    if surrogate.family == "linear" and not surrogate.continuous:
        factors = np.abs(np.linalg.eigvals(surrogate.arrays["A"]))
        poles = np.log(np.where(np.abs(factors - 1) < 1e-14, 1, np.maximum(factors, 1e-300))) / surrogate.step
    elif (affine := trace(surrogate).affine) is not None:
        poles = np.linalg.eigvals(affine[:, : len(affine)])
    else:
        return None
    if not len(poles):
        return Stability("proved", "it has no states")
    if (poles.real > 0).any():
        return None
    if not (lasting := int(np.sum(poles.real == 0))):
        slowest = -1 / poles.real.max(initial=-np.inf)
        return Stability("proved", f"all its poles decay, the slowest with a time constant of {slowest:.3g} s")
    return Stability("proved", f"no pole grows; {lasting} of its {len(poles)} integrate or are undamped")


def _beyond(surrogate: Surrogate, fmu: Path, system: System, instance: str) -> float:
    """How far the outputs go outside their trained ranges, in those ranges."""
    system = with_surrogate(system, instance, surrogate, fmu)
    try:
        outputs = run(system, divergence_check=False).matrix(list(system.settings.record))
    except RunFailed:
        return np.inf
    low, high, width = _ranges(surrogate)
    return float((np.maximum(low - outputs, outputs - high) / width).max())


def _ranges(surrogate: Surrogate) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = np.array([surrogate.envelope[name] for name in names(surrogate.outputs)]).T
    return low, high, np.maximum(high - low, 1e-300)


def strayed(surrogate: Surrogate, fmu: Path, instance: str, hardest: Hardest) -> Stability | None:
    """A bounded surrogate may still latch at a false level, on signals too rare to show among those it was chosen by.

    It is cheap to run, so it gets many. The original gets only the one that took it furthest out.
    """
    case = hardest(lambda system: _beyond(surrogate, fmu, system, instance) - _SUSPECT)
    if case is None:
        return None
    low, high, width = _ranges(surrogate)
    reference, real = case.reference.outputs, [port.type == "Float64" for port in surrogate.outputs]
    # Once the original itself has left the trained ranges, the surrogate cannot be blamed.
    rows = int(np.r_[((reference < low) | (reference > high)).any(axis=1), True].argmax())
    error = (np.abs(case.response(surrogate, fmu) - reference) / width)[:rows, real].max(initial=0)
    return None if error < _ASTRAY else Stability("failed", "it ran off on a signal on which the original does not")


def tested(surrogate: Surrogate, fmu: Path, system: System, instance: str) -> Stability:
    """`system` drives the original for LONGER times the length of a held-out run."""
    length = f"a run of {(system.settings.stop or 0) - (system.settings.start or 0):,.6g} s"
    beyond = _beyond(surrogate, fmu, system, instance)
    if not beyond < _RUNAWAY:
        return Stability("failed", f"it diverged in {length}")
    left = f"left their trained ranges by at most {100 * beyond:.3g} % of those"
    outcome = left if beyond > 0 else "stayed inside their trained ranges"
    return Stability("tested", f"in {length}, {LONGER} times the usual length, the outputs {outcome}")
