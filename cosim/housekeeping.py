"""Bounds the cache, and clears away the temporary folders of killed processes. Neither touches what is in use."""

import platform
import re
import shutil
import tempfile
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

from cosim.locking import MARK_FILE, Mark

MAX_CACHE_BYTES = 1 << 30
KEPT_DAYS = 7
"""What was used this recently stays even beyond the limit, so that a large job can be resumed."""
SCRATCH_PREFIX = f"pysurr-{zlib.crc32(platform.node().encode()):08x}"
"""This machine's own, since those that share a temporary folder may not see each other's locks."""
SCRATCH_FILES = "files"

# Only what can be made again. PYSURR_CACHE may name a folder that also holds the user's own files.
_PRUNED = "campaigns compiled hosts machine-code modelica received rigs surrogates systems training"
_OWN_FOLDER_TAG = ".made-by-pysurr"
_DRAFT = re.compile(r"^\.partial-|\.partial-[0-9a-f]{8}")
_MADE_BY_US = re.compile(rf"[0-9a-f]{{16}}|{_DRAFT.pattern}")
_DAY = 86400
_BLOCK_BYTES = 4096
_MARKING_SECONDS = 10
"""A folder as new as this may be just about to get its mark."""


def join_cache(root: Path) -> Mark:
    """Mark the cache as in use. Before that, prune it, at most daily and only if no other process is using it."""
    mark, file = Mark(root), root / MARK_FILE
    with suppress(OSError):  # a read-only cache still serves what it has
        if file.exists() and time.time() - file.stat().st_mtime > _DAY and mark.take_alone():
            file.touch()
            _prune(root)
    mark.share()
    return mark


def claim(folder: Path) -> None:
    """Allow the pruning of a folder that was just made in the cache. One that was there before may be the user's."""
    if folder.name in _PRUNED.split():
        (folder / _OWN_FOLDER_TAG).touch()


def _prune(root: Path) -> None:
    """Remove drafts, and beyond the limit the entries that have lain unused for longest."""
    folders = (root / purpose for purpose in _PRUNED.split() if (root / purpose / _OWN_FOLDER_TAG).exists())
    entries = (entry for folder in folders for entry in folder.iterdir())
    total = 0
    for used, size, entry in sorted((_usage(each) for each in entries if _MADE_BY_US.search(each.name)), reverse=True):
        total += size
        is_surplus = total > MAX_CACHE_BYTES and time.time() - used > KEPT_DAYS * _DAY
        if is_surplus or _DRAFT.search(entry.name):
            with suppress(OSError):
                if entry.is_dir():
                    # Renamed first, so that a kill leaves no half entry under the name of a whole one.
                    shutil.rmtree(entry.rename(entry.with_name(f".partial-{entry.name}")))
                else:
                    entry.unlink()


def _usage(entry: Path) -> tuple[float, int, Path]:
    """When the entry was last read or written, as far as the file system tells, and the room that it takes."""
    files = [file.stat() for file in (entry, *entry.rglob("*")) if file.is_file()]
    used = max((max(file.st_atime, file.st_mtime) for file in files), default=0)
    return used, sum(file.st_size + _BLOCK_BYTES for file in files), entry


def clear_abandoned_scratch() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and time.time() - (folder / MARK_FILE).stat().st_mtime > _MARKING_SECONDS:
                with closing(Mark(folder)) as mark:
                    abandoned = mark.take_alone()
                if abandoned:
                    remove_scratch(folder)


def remove_scratch(folder: Path) -> None:
    """The mark goes last: Windows keeps a library that is still loaded, and a later process must find the rest."""
    shutil.rmtree(folder / SCRATCH_FILES, ignore_errors=True)
    if not (folder / SCRATCH_FILES).exists():
        shutil.rmtree(folder, ignore_errors=True)
