"""Strips NumPy's types from values, so that they can be written, compared and hashed exactly."""

from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A value as Python's own numbers, text and lists."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(element) for element in value] if isinstance(value, list | tuple | range) else value
