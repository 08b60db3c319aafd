"""Runs many systems, on this machine's cores or on a Dask cluster, and stores each result under a key."""

import hashlib
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from cosim.errors import InputError, RunError
from cosim.files import Scratch, cached, replacing
from cosim.hil.devices import refuse_adapters
from cosim.process import usable_cores
from cosim.progress import Progress, silent
from cosim.reading import content_key
from cosim.signals.statistics import Statistics
from cosim.signals.table import Table
from cosim.system.plain import plain
from cosim.system.signals import Column
from cosim.system.system import System

_CONNECT_SECONDS = 10

Failure = InputError | RunError
Start = Callable[[System, Path], Future]
"""Starts a run, whose future gives a `_Report`."""


class _Report(NamedTuple):
    failure: Failure | None = None
    statistics: Statistics | None = None
    content: bytes = b""
    """Of the result file, if that is not in place yet."""


@dataclass(frozen=True)
class Outcome:
    key: str
    path: Path
    """The Parquet file with the result or, after a failure, with the rows before it if there were any."""
    failure: Failure | None = None
    reused: bool = False
    """It was found in the folder, not run."""
    statistics: Statistics | None = None
    """If they came with the run, which saves reading the file."""


def run_batch(
    systems: Iterable[tuple[str, System]], folder: Path, *, workers: int | None = None, cluster: str | None = None
) -> Generator[Outcome, None, None]:
    """Run each system unless `folder` holds a result for its key, and yield the outcomes as they come.

    Only complete results count as stored, so a batch resumes after a kill and tries its failures again.
    Systems are taken from the iterable a few at a time; closing the generator ends those under way.
    The caller keeps other batches out of the folder.
    """
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be at least 1, not {workers}.")
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob("*.partial-????????.parquet"):
        leftover.unlink()
    with _on_cluster(cluster) if cluster else _on_threads(workers) as (start, capacity):
        pending: dict[Future, str] = {}

        def finished() -> Iterator[Outcome]:
            done: set[Future] = set()
            while not done:  # once Polars is imported, Ctrl-C no longer ends a wait that has no time limit
                done = wait(pending, 0.1, FIRST_COMPLETED).done
            for future in done:
                yield _outcome(pending.pop(future), folder, future)

        for key, system in systems:
            refuse_adapters(system.fmus)
            if (path := _stored(folder, key)).exists():
                yield Outcome(key, path, reused=True)
                continue
            if len(pending) >= capacity:
                yield from finished()
            # The cores are busy with other runs already.
            pending[start(system.copy().configure(parallel=False), path)] = key
        while pending:
            yield from finished()


def fingerprint(system: System) -> str:
    """A hash of all that decides a system's results: FMUs and tables count by their content, not by their paths."""
    components = {name: replace(each, fmu=Path(content_key(each.fmu))) for name, each in system.components.items()}
    signals = {
        name: (_table_key(signal.table), signal.name) if isinstance(signal, Column) else signal
        for name, signal in system.signals.items()
    }
    values = {name: plain(value) for name, value in system.values.items()}
    relevant = asdict(replace(system.settings, parallel=True, timeout=0))
    settings = [float(each) if type(each) is int else plain(each) for each in relevant.values()]
    tables = [_table_key(table) for table in system.tables]
    links = system.connections, system.connectors
    parts = components, links, sorted(values.items()), signals, tables, system.changes, settings
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _table_key(table: Table) -> str:
    digest = hashlib.sha256(repr((table.names, table.units)).encode())
    for array in (table.time, *table.columns.values()):
        digest.update(repr(array.tolist()).encode() if array.dtype.kind in "OT" else array.tobytes())
    return digest.hexdigest()


def _stored(folder: Path, key: str) -> Path:
    return folder / f"{key}.parquet"


def _failed(path: Path) -> Path:
    return path.with_suffix(".failed.parquet")


def _outcome(key: str, folder: Path, future: Future) -> Outcome:
    try:
        failure, statistics, content = future.result()
    except CancelledError:
        raise RunError("The cluster dropped a run. Start the same job again to resume it.") from None
    stored = _stored(folder, key)
    path = _failed(stored) if failure else stored
    if content:
        with replacing(path) as draft:
            draft.write_bytes(content)
    if not failure:
        _failed(stored).unlink(missing_ok=True)
    return Outcome(key, path, failure, statistics=statistics)


def _run_into(system: System, path: Path, progress: Progress = silent) -> _Report:
    from cosim.master.run import store

    try:
        return _Report(statistics=store(system, path, _failed(path), progress))
    except (InputError, RunError) as error:
        return _Report((InputError if isinstance(error, InputError) else RunError)(str(error)))


def _run_elsewhere(system: System, fmus: dict[str, tuple[str, bytes]]) -> _Report:
    """Runs on a worker that may share no files with us. `fmus` gives each instance's content key and content."""
    system = system.copy()
    for name, (key, content) in fmus.items():
        component = system.components[name]
        fmu = cached("received", f"{key}-{component.fmu.name}", partial(Path.write_bytes, data=content))
        system.components[name] = replace(component, fmu=fmu)
    with Scratch() as scratch:
        report = _run_into(system, stored := _stored(scratch, "result"))
        path = _failed(stored) if report.failure else stored
        return report._replace(content=path.read_bytes() if path.exists() else b"")


@contextmanager
def _on_threads(workers: int | None) -> Iterator[tuple[Start, int]]:
    """Threads are enough, since each run has a worker process of its own."""
    cores = usable_cores()
    executor = ThreadPoolExecutor(workers or cores)
    abandoned = threading.Event()

    def keep_going(activity: str, fraction: float | None) -> None:
        if abandoned.is_set():
            raise CancelledError  # Ctrl-C reaches only the main thread, and a run may take hours

    try:
        yield lambda system, path: executor.submit(_run_into, system, path, keep_going), 2 * (workers or cores)
    finally:
        abandoned.set()
        executor.shutdown(cancel_futures=True)


@contextmanager
def _on_cluster(address: str) -> Iterator[tuple[Start, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("Running on a cluster needs Dask. Install it with: pip install 'pysurr[cluster]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise RunError(f"The cluster at {address} has no workers. Start some with: dask worker {address}") from None
        executor = client.get_executor(pure=False)

        @cache
        def sent(fmu: Path) -> tuple[str, object]:
            return content_key(fmu), client.scatter([fmu.read_bytes()], broadcast=True, hash=False)[0]

        def start(system: System, path: Path) -> Future:
            fmus = {name: sent(component.fmu) for name, component in system.components.items()}
            return executor.submit(_run_elsewhere, system, fmus)

        try:
            yield start, max(64, 2 * sum(client.nthreads().values()))
        finally:
            executor.shutdown(wait=False)
