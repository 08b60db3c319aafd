"""Installs conda-forge packages into the user's cache, for the programs that PyPI does not carry."""

import asyncio
import hashlib
import shutil
from collections.abc import Collection, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from cosim.errors import RunError
from cosim.files import cache_folder, changing
from cosim.progress import Progress, silent

if TYPE_CHECKING:
    from rattler import RepoDataRecord


def environment(
    title: str, specs: Sequence[str], *, without: Collection[str] = (), progress: Progress = silent
) -> Path:
    """The prefix of an environment with the conda-forge packages `specs`, installed on first use.

    `title` names it in messages. `without` lists dependencies that the caller never uses: they are left out, with
    whatever only they need. Several processes may call this at once, and an interrupted install starts afresh.
    """
    wanted = hashlib.sha256(repr((sorted(specs), sorted(without))).encode()).hexdigest()[:12]
    prefix = cache_folder("conda") / f"{title.lower()}-{wanted}"
    complete = prefix / ".complete"
    if not complete.exists():
        downloads = cache_folder("conda/downloads")
        with changing(downloads / "install", f"Waiting for another installation before that of {title}", progress):
            if not complete.exists():
                # An interrupted install also leaves half-unpacked packages, under hidden names.
                for leftover in (prefix, *downloads.glob("packages/.*/")):
                    shutil.rmtree(leftover, ignore_errors=True)
                _wait_for(_install(title, specs, without, prefix, downloads, progress))
                complete.touch()
    return prefix


def _wait_for(job: Coroutine[None, None, None]) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook's event loop has this thread. Elsewhere the job stays in it, where Ctrl-C can cancel it.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, job).result()
    return asyncio.run(job)


async def _install(
    title: str, specs: Sequence[str], without: Collection[str], prefix: Path, downloads: Path, progress: Progress
) -> None:
    import rattler
    from rattler import exceptions

    progress(f"Looking up {title} on conda-forge", None)
    try:
        solved = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        records = _needed(solved, [rattler.MatchSpec(spec).name.normalized for spec in specs], without)
        sizes = {record.name.normalized: record.size or 0 for record in records}
        activity = f"Installing {title} ({sum(sizes.values()) / 1e6:.0f} MB, once) into {prefix.parent}"
        progress(activity, 0.0)

        class Reporter(rattler.InstallerReporter):
            done = 0

            def on_link_start(self, operation: int, package_name: str) -> int:
                self.done += sizes.get(package_name, 0)
                progress(activity, self.done / max(1, sum(sizes.values())))
                return operation

        await rattler.install(records, prefix, cache_dir=downloads / "packages", reporter=Reporter())  # type: ignore[abstract]
    except exceptions.SolverError as error:
        raise RunError(f"conda-forge has no {title} for this machine. Install it yourself.\n{error}") from None
    except (exceptions.GatewayError, exceptions.InstallerError, exceptions.IoError) as error:
        remedy = f"Check the network and the free space in {prefix.parent}, then try again."
        raise RunError(f"Could not install {title} from conda-forge: {error}\n{remedy}") from None


def _needed(solved: "list[RepoDataRecord]", roots: list[str], without: Collection[str]) -> "list[RepoDataRecord]":
    remaining = {record.name.normalized: record for record in solved if record.name.normalized not in without}
    needed = []
    while roots:
        if record := remaining.pop(roots.pop(), None):
            needed.append(record)
            roots += [dependency.split()[0] for dependency in record.depends]
    return needed
