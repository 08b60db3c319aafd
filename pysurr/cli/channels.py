"""Options that give a number for each channel of a rig."""

from cosim.errors import InputError
from pysurr.cli.terminal import assignments


def number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} needs a number, not '{text}'.") from None


def numbers(option: str, items: list[str] | None) -> dict[str, float]:
    return {name: number(option, text) for name, text in assignments(option, items).items()}


def numbers_or_one(option: str, items: list[str] | None) -> dict[str, float] | float:
    return number(option, items[0]) if items and len(items) == 1 and "=" not in items[0] else numbers(option, items)
