"""Whether a surrogate stays bounded: proved for a linear one, and otherwise tested on a long run of its FMU."""

from pathlib import Path

import numpy as np

from cosim.master.run import RunFailed, run
from cosim.system.system import System
from pysurr.surrogates.definition import Surrogate, names
from pysurr.surrogates.symbolic import trace
from pysurr.validation.cases import with_surrogate
from pysurr.validation.scores import Stability

LONGER = 100
_RUNAWAY = 10 * LONGER
"""In trained ranges. An output that integrates may gain about one in each run's length, and that is no fault."""


def proved(surrogate: Surrogate) -> Stability | None:
    """From the poles, if the equations are linear and none lies to the right."""
    affine = trace(surrogate).affine
    if affine is None:
        return None
    if not len(affine):
        return Stability("proved", "it has no states")
    poles = np.linalg.eigvals(affine[:, : len(affine)])
    if (poles.real > 0).any():
        return None
    if not (lasting := int(np.sum(poles.real == 0))):
        slowest = -1 / poles.real.max(initial=-np.inf)
        return Stability("proved", f"all its poles decay, the slowest with a time constant of {slowest:.3g} s")
    return Stability("proved", f"no pole grows; {lasting} of its {len(poles)} integrate or are undamped")


def tested(surrogate: Surrogate, fmu: Path, system: System, instance: str) -> Stability:
    """`system` drives the original for LONGER times the length of a held-out run."""
    system = with_surrogate(system, instance, surrogate, fmu)
    length = f"a run of {(system.settings.stop or 0) - (system.settings.start or 0):,.6g} s"
    try:
        outputs = run(system, divergence_check=False).matrix(list(system.settings.record))
    except RunFailed:
        return Stability("failed", f"it diverged in {length}")
    low, high = np.array([surrogate.envelope[name] for name in names(surrogate.outputs)]).T
    beyond = float((np.maximum(low - outputs, outputs - high) / np.maximum(high - low, 1e-300)).max())
    if not beyond < _RUNAWAY:
        return Stability("failed", f"it diverged in {length}")
    left = f"left their trained ranges by at most {100 * beyond:.3g} % of those"
    outcome = left if beyond > 0 else "stayed inside their trained ranges"
    return Stability("tested", f"in {length}, {LONGER} times the usual length, the outputs {outcome}")
