"""Strips NumPy's types from values, so that they can be written, compared and hashed exactly; and checks their form."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from cosim.errors import InputError


def plain(value: Any) -> Any:
    """A value as Python's own numbers, text and lists."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(element) for element in value] if isinstance(value, list | tuple | range) else value


def by_name(keyword: str, given: Any, example: str = "2.5") -> dict[str, Any]:
    """A caller's mapping from names, where None is an empty one."""
    if given is None:
        return {}
    if not hasattr(given, "keys") or not all(isinstance(name, str) for name in dict(given)):
        raise InputError(f'{keyword} must be a mapping, as in {keyword}={{"NAME": {example}}}, unlike {given!r:.60}.')
    return dict(given)


def ranges_by_name(keyword: str, given: Mapping[str, tuple[float, float]] | None) -> dict[str, tuple[float, float]]:
    ranges = {}
    for name, limits in by_name(keyword, given, "(1, 10)").items():
        pair = plain(limits)
        if not isinstance(pair, list) or len(pair) != 2 or not all(isinstance(each, Real) for each in pair):
            raise InputError(f"{limits!r:.60} is no range for '{name}'. Give two numbers, such as (1, 10).")
        ranges[name] = pair[0], pair[1]
    return ranges
