"""Keeps text as text in CSV files: a leading apostrophe stops a spreadsheet, or our reader, from interpreting it."""

import polars as pl

_RISKY = r"(?i)(?:[=+\-@'\s\d.,#−]|(?:true|false|nan|inf|infinity)\s*$|(?s:.*)\s$)"


def escaped(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^({_RISKY})", "'${1}")


def unescaped(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^'({_RISKY})", "${1}")
