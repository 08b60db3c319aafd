"""The errors that users see. Each message names the cause and the remedy."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file, name or setting is wrong. The command line exits with status 2."""


class RunError(RuntimeError):
    """The input was accepted but the job failed. The command line exits with status 1."""


def unknown_name(kind: str, name: str, valid: Iterable[str], where: str = "") -> InputError:
    """The error for a name that does not exist, pointing to the nearest one that does."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in valid}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        remedy = f"Did you mean '{by_folded[nearest[0]]}'?"
    elif by_folded:
        listed = list(by_folded.values())
        remedy = f"Choose from: {', '.join(listed[:12])}{', ...' if len(listed) > 12 else '.'}"
    else:
        remedy = "There are none."
    return InputError(f"Unknown {kind} '{name}'{f' in {where}' if where else ''}. {remedy}")
