"""Runs a scenario over a grid or a random design of parameters, and sums the runs up in one table."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from filelock import FileLock, Timeout

from cosim.errors import InputError
from cosim.files import PathLike, replacing, writable
from cosim.master.batch import Outcome, fingerprint, run_batch
from cosim.progress import Progress, silent
from cosim.signals.blocks import numeric_blocks
from cosim.signals.escaping import escaped
from cosim.signals.statistics import statistics
from cosim.signals.table import Table
from cosim.system.assemble import assemble
from cosim.system.plain import by_name, plain, ranges_by_name
from cosim.system.system import System, Value

FORMAT_VERSION = 1
MAX_RUNS = 1_000_000
_SAME_REFUSALS = 64
"""This many runs refused in the same words, and none accepted, show a fault in the scenario rather than in a point."""


@dataclass(frozen=True)
class SweepResult:
    summary: pl.DataFrame
    """A row per run: number, parameters, status, end time, each signal's final, min, max and mean, and any error."""
    folder: Path
    reused: int
    """How many runs were found in the folder."""

    @property
    def failed(self) -> pl.DataFrame:
        return self.summary.filter(pl.col("status") == "failed")

    def table(self, run: int) -> Table:
        """All rows of one run."""
        from cosim.signals.read import read_table

        return read_table(self.folder / "runs" / f"{_key(run)}.parquet", keep_gaps=True)


def sweep(
    source: PathLike | System,
    *,
    output: PathLike,
    grid: Mapping[str, Iterable[Value]] | None = None,
    parameters: Mapping[str, tuple[float, float]] | None = None,
    samples: int | None = None,
    seed: int = 0,
    input: PathLike | Table | None = None,
    values: Mapping[str, Value] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> SweepResult:
    """Run every combination of the `grid` values with `samples` random points from the ranges in `parameters`.

    The folder `output` receives each run's table and summary.csv. The same call again resumes it.
    `input`, `values` and the settings are those of `run`.
    """
    system = assemble(source, input, values, **settings)
    names, points = design(by_name("grid", grid, "[1, 2, 3]"), ranges_by_name("parameters", parameters), samples, seed)
    if fixed := set(names) & set(by_name("values", values)):
        raise InputError(f"'{min(fixed)}' is both set and swept. Choose one.")
    folder = Path(output)
    if folder.is_file() or folder.suffix.lower() in (".csv", ".parquet"):
        raise InputError(f"A sweep writes many files, so its output must be a folder, not {folder}.")
    writable(folder / "summary.csv")

    def systems() -> Iterable[tuple[str, System]]:
        # In mixed order, so that the first runs span the design and progress is even.
        for index in np.random.default_rng(0).permutation(len(points)).tolist():
            variant = system.copy()
            variant.values.update(zip(names, points[index], strict=True))
            yield _key(index + 1), variant

    try:
        with FileLock(folder / ".lock", timeout=0):
            _claim(folder, fingerprint(system), hashlib.sha256(repr((names, points)).encode()).hexdigest()[:24])
            with closing(run_batch(systems(), folder / "runs", workers=workers, cluster=cluster)) as outcomes:
                rows, reused = _gather(outcomes, len(points), progress)
            summary = _summary(names, points, rows)
            _write_summary(summary, folder / "summary.csv")
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"The finished runs are in {folder}. Start the same sweep again to resume.") from None
    except Timeout:
        raise InputError(f"Another sweep is running in {folder}. Wait for it, or choose another folder.") from None
    return SweepResult(summary, folder, reused)


def design(
    grid: Mapping[str, Iterable[Value]], ranges: Mapping[str, tuple[float, float]], samples: int | None, seed: int
) -> tuple[list[str], list[tuple[Value, ...]]]:
    """The swept names and each run's values. The random points are a Latin hypercube, the same at each grid point."""
    for name, given in grid.items():
        if isinstance(given, str) or not isinstance(plain(given), Iterable):
            raise InputError(f"The grid of '{name}' is the single value {given!r}. Give a list, such as [1, 2, 3].")
    levels = {name: [plain(each) for each in grid[name]] for name in grid}
    if not levels and not ranges:
        raise InputError("There is nothing to sweep. Give --grid NAME=A,B,C or --parameter NAME=LO:HI.")
    if both := levels.keys() & ranges.keys():
        raise InputError(f"'{min(both)}' is both on the grid and drawn at random. Choose one.")
    if bool(ranges) != (samples is not None):
        raise InputError(
            "--parameter NAME=LO:HI and --samples go together. For even steps use --grid NAME=LO:HI:COUNT."
        )
    for name, (low, high) in ranges.items():
        if not -math.inf < low < high < math.inf:
            raise InputError(f"The range of '{name}' must run from a lower to a higher number, not {low}:{high}.")
    if not isinstance(plain(samples), int | None):
        raise InputError(f"The number of samples must be whole, unlike {samples!r}.")
    if seed < 0:
        raise InputError(f"The seed must not be negative, as {seed} is.")
    draws = 1 if samples is None else samples
    if not 0 < (count := math.prod(map(len, levels.values())) * draws) <= MAX_RUNS:
        raise InputError(f"This sweep has {count:,} runs. It must have from 1 to {MAX_RUNS:,}.")
    random = np.random.default_rng(seed)
    columns = [
        low + (high - low) * (random.permutation(draws) + random.random(draws)) / draws for low, high in ranges.values()
    ]
    drawn = list(zip(*(column.tolist() for column in columns), strict=True)) or [()]
    return [*levels, *ranges], [(*node, *point) for node in itertools.product(*levels.values()) for point in drawn]


def _key(run: int) -> str:
    return f"{run:06}"


def _claim(folder: Path, scenario: str, points: str) -> None:
    """Make sure that what the folder holds belongs to this sweep."""
    manifest, runs = folder / "sweep.json", folder / "runs"
    wanted = {"version": FORMAT_VERSION, "scenario": scenario, "design": points}
    elsewhere = "Choose another folder, or delete this one."
    if manifest.exists():
        try:
            found = json.loads(manifest.read_bytes())
            newer = found["version"] > FORMAT_VERSION
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{manifest} is not a sweep's record. {elsewhere}") from None
        if newer:
            raise InputError(f"{folder} was written by a newer pysurr. Upgrade pysurr, or choose another folder.")
        if found != wanted and any(path.stem.isdecimal() for path in runs.glob("*.parquet")):
            changed = "other parameter values" if found.get("scenario") == scenario else "a scenario that has changed"
            raise InputError(f"{folder} holds a sweep of {changed}, so it cannot be resumed. {elsewhere}")
        for leftover in runs.glob("*.failed.parquet"):
            leftover.unlink()
    elif runs.exists() or (folder / "summary.csv").exists():
        raise InputError(f"{folder} has a summary.csv or runs that no sweep wrote. Choose another folder.")
    with replacing(manifest) as draft:
        draft.write_text(json.dumps(wanted))


def _gather(outcomes: Iterable[Outcome], count: int, progress: Progress) -> tuple[list[dict[str, Any]], int]:
    rows: list[dict[str, Any]] = [{}] * count
    reused, verdicts = 0, set()
    activity = f"Running {count:,} simulations"
    progress(activity, 0.0)
    for done, outcome in enumerate(outcomes, 1):
        failure = outcome.failure
        row = {"error": str(failure)} if failure else outcome.statistics or statistics(numeric_blocks(outcome.path))
        rows[int(outcome.key) - 1] = row
        reused += outcome.reused
        verdicts.add(str(failure) if isinstance(failure, InputError) else None)
        if failure and None not in verdicts and (done == count or (done >= _SAME_REFUSALS and len(verdicts) == 1)):
            raise failure
        progress(activity, done / count)
    return rows, reused


def _summary(names: list[str], points: Sequence[tuple[Value, ...]], rows: list[dict[str, Any]]) -> pl.DataFrame:
    columns = {"run": pl.Series(range(1, len(points) + 1))}
    for name, levels in zip(names, zip(*points, strict=True), strict=True):
        heading = f"value({name})" if name in ("run", "status", "end_time", "error") else name
        columns[heading] = _parameter_column(levels)
    columns["status"] = pl.Series(["failed" if "error" in row else "ok" for row in rows])
    for heading in dict.fromkeys(key for row in rows if "error" not in row for key in row):
        columns[heading] = pl.Series([row.get(heading) for row in rows], dtype=pl.Float64)
    columns["error"] = pl.Series([row.get("error") for row in rows], dtype=pl.String)
    return pl.DataFrame(columns)


def _parameter_column(levels: Sequence[Value]) -> pl.Series:
    """Values from the command line are text, but numbers should sort and plot as numbers, and Booleans filter."""
    text = pl.Series([" ".join(map(str, each)) if isinstance(each, list | tuple) else str(each) for each in levels])
    if (folded := text.str.to_lowercase()).is_in(["true", "false"]).all():
        return folded == "true"
    casts = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((numbers for numbers in casts if not numbers.has_nulls()), text)


def _write_summary(summary: pl.DataFrame, path: Path) -> None:
    columns = (escaped(column) if column.dtype == pl.String else column for column in summary)
    with replacing(path) as draft:
        pl.DataFrame(dict(zip(escaped(pl.Series(summary.columns)), columns, strict=True))).write_csv(draft)
