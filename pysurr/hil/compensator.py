"""`pysurr compensator`: builds an FMU that makes up for an actuator's delay."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike
from cosim.progress import Progress, silent
from cosim.system.units import parse_unit
from pysurr.exporters.export import export
from pysurr.surrogates.definition import Port, Surrogate

METHODS = ("adaptive", "polynomial", "inverse")
MAX_ORDER, MAX_SPACING = 4, 200
LONGEST_DELAY = 0.08
"""Seconds that the adaptive method can reach, unless its first guess is over half of that."""


def compensator(
    method: str = "adaptive",
    *,
    step: float,
    output: PathLike,
    delay: float | None = None,
    order: int = 3,
    cutoff: float = 20.0,
    memory: float = 2.0,
    unit: str = "m",
    format: str = "native",
    fmi: int = 2,
    platforms: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write a compensator with the input `target` and the output `command`; the adaptive one also takes `measured`.

    `delay` is in seconds, and stays a parameter of the FMU. The adaptive method needs it only as a first guess. It
    fits its coefficients to the last `memory` seconds, below `cutoff` Hz. `order` is the polynomial's degree.
    """
    made = definition(method, step=step, delay=delay, order=order, cutoff=cutoff, memory=memory, unit=unit)
    return export(made, output, format=format, fmi=fmi, platforms=platforms, progress=progress)


def definition(
    method: str,
    *,
    step: float,
    delay: float | None = None,
    order: int = 3,
    cutoff: float = 20.0,
    memory: float = 2.0,
    unit: str = "m",
) -> Surrogate:
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if delay is None and method != "adaptive":
        raise InputError(f"The {method} method needs the actuator's delay in seconds, such as --delay 0.01.")
    delay = delay or 0.0
    if not (0 < step < math.inf and 0 <= delay < math.inf):
        raise InputError(f"The step must be seconds above 0 and the delay 0 or more, not {step} and {delay}.")
    length, seconds = parse_unit(unit), parse_unit("s")
    # Discrete, so that no master predicts them over the step: differences of such values are wrong derivatives.
    target = Port("target", length, "Where the specimen should be", discrete=True)
    command = Port("command", length, "What to tell the actuator")
    lag = Port("delay", seconds, "Of the actuator", start=delay, minimum=0.0, tunable=method != "adaptive")
    common: dict[str, Any] = {"arrays": {}, "step": step, "continuous": False, "name": f"{method}_compensator"}
    common["description"] = f"Compensates an actuator's delay by the {method} method"
    if method != "adaptive":
        if not 1 <= order <= MAX_ORDER:
            raise InputError(f"The order must be from 1 to {MAX_ORDER}, not {order}.")
        shape = {"order": order, "spacing": min(max(1, round(delay / step)), MAX_SPACING)}
        settings: dict[str, Any] = shape if method == "polynomial" else {"order": 1, "spacing": 1}
        ports: dict[str, Any] = {"inputs": (target,), "outputs": (command,), "parameters": (lag,)}
        return Surrogate(family="extrapolation", settings=settings, **ports, **common)

    if not (0 < cutoff < 0.25 / step and 10 * step <= memory < math.inf):
        raise InputError(f"The cutoff must be above 0 and below {0.25 / step:g} Hz, and the memory at least ten steps.")
    longest = max(LONGEST_DELAY, 2 * delay)
    settings = {
        "smoothing": 1 - math.exp(-2 * math.pi * cutoff * step),
        "correlation": 1 / (cutoff * step),
        "memory": memory,
        "settling": max(1 / cutoff, 2 * step),
        "low": [0.7, 0.0, 0.0],
        "high": [1.3, longest, longest**2 / 2],
        "spread": [0.1, longest / 2, longest**2 / 20],
    }
    coefficients = Port("a0", description="Gain"), Port("a1", seconds, "Delay"), Port("a2", parse_unit("s2"))
    return Surrogate(
        family="adaptive",
        settings=settings,
        inputs=(target, Port("measured", length, "Where the specimen is", discrete=True)),
        outputs=(command, *coefficients),
        parameters=(lag, Port("lead", seconds, "Further delay in the loop, which the measured position does not show")),
        **common,
    )
