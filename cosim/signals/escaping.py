"""Keeps text as text in CSV files: a leading apostrophe stops a spreadsheet, or our reader, from interpreting it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Python's \s takes in four control characters that Polars' leaves out.
_RISKY = r"(?i:[=+\-@'\s\x1c-\x1f\d.,#−]|(?:true|false|nan|inf|infinity)[\s\x1c-\x1f]*$|(?s:.*)[\s\x1c-\x1f]$)"


def escaped_text(text: str) -> str:
    return f"'{text}" if re.match(_RISKY, text) else text


def escaped(text: "pl.Series") -> "pl.Series":
    return text.str.replace(f"^({_RISKY})", "'${1}")


def unescaped(text: "pl.Series") -> "pl.Series":
    return text.str.replace(f"^'({_RISKY})", "${1}")
