"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""Called with the current activity and the fraction of it that is done, or None where that is unknown."""


def silent(activity: str, fraction: float | None) -> None:
    """The default: report nothing."""
