"""`pysurr track`: the criteria J1 to J9 of the benchmark by Silva, Gomez, Maghareh, Dyke and Spencer."""

from collections.abc import Sequence

import numpy as np

from cosim.errors import InputError, unknown_name
from cosim.fmu.description import Unit, Variable
from cosim.signals.columns import numeric_columns, select_columns
from cosim.signals.read import read_table
from cosim.signals.table import Table, TableSource

LONGEST_LAG = 0.1
"""Seconds, either way."""
MEANINGS = {
    "J1": "lag of the specimen behind its target, ms",
    "J2": "RMS tracking error, %",
    "J3": "peak tracking error, %",
    "J4": "RMS error of the specimen against the reference, %",
    "J5": "peak error of the specimen against the reference, %",
    "J6": "RMS error of the first further response, %",
    "J7": "RMS error of the second further response, %",
    "J8": "peak error of the first further response, %",
    "J9": "peak error of the second further response, %",
}


def track(
    source: TableSource,
    *,
    target: str,
    measured: str,
    reference: TableSource | None = None,
    responses: Sequence[str] = (),
) -> dict[str, float]:
    """Score a test's results. J1 to J3 compare the columns `measured` and `target`.

    A `reference` is the whole structure's response, with a column named like `target`. It gives J4 and J5, and for up
    to two further `responses` J6 to J9. As in the benchmark's code, an RMS error is a ratio of standard deviations.
    """
    results = read_table(source)
    steps = np.diff(results.time[:-1])  # the stop time may cut the last one short
    if len(steps) < 2 or not np.ptp(steps) < 0.01 * steps.mean():
        raise InputError("The results need at least four rows at a fixed step.")
    if len(responses) > 2 or (responses and reference is None):
        raise InputError("Further responses need a reference, and at most two are scored.")
    units = select_columns(results, [target, *responses]).units
    wanted, reached = (_column(results, name, units.get(target)) for name in (target, measured))
    rms, peak = _errors(reached, wanted, target)
    scores = {"J1": 1e3 * _lag(reached, wanted, steps.mean()), "J2": rms, "J3": peak}
    if reference is None:
        return scores
    whole = read_table(reference)
    if whole.time[0] > results.time[0] + steps[0] or whole.time[-1] < results.time[-1] - steps[0]:
        raise InputError("The reference does not cover the whole test. Run it over the same time.")
    pairs = [(measured, target), *((name, name) for name in responses)]
    for (ours, theirs), keys in zip(pairs, [("J4", "J5"), ("J6", "J8"), ("J7", "J9")], strict=False):
        truth = np.interp(results.time, whole.time, _column(whole, theirs, units.get(theirs)))
        scores.update(zip(keys, _errors(_column(results, ours, units.get(theirs)), truth, theirs), strict=True))
    return dict(sorted(scores.items()))


def _column(table: Table, name: str, unit: str | None) -> np.ndarray:
    quantity = Variable(name, 0, "Float64", "output", "continuous", unit=Unit(unit) if unit else None)
    if not (found := numeric_columns(table, {name: quantity}).columns):
        raise unknown_name("column", name, table.names, str(table.origin or "the table"))
    return found[name]


def _errors(signal: np.ndarray, truth: np.ndarray, name: str) -> tuple[float, float]:
    error = signal - truth
    if not np.isfinite(error).all() or not np.ptp(truth):
        raise InputError(f"'{name}' does not move, or it or its counterpart has gaps. Choose other columns.")
    return float(100 * error.std() / truth.std()), float(100 * np.abs(error).max() / np.abs(truth).max())


def _lag(signal: np.ndarray, truth: np.ndarray, step: float) -> float:
    reach = min(len(truth) - 1, max(1, round(LONGEST_LAG / step)))
    size = 1 << (len(truth) + reach).bit_length()
    spectrum = np.fft.rfft(signal - signal.mean(), size) * np.fft.rfft(truth - truth.mean(), size).conj()
    likeness = np.fft.irfft(spectrum, size)[np.arange(-reach, reach + 1)]
    return float((likeness.argmax() - reach) * step)
