"""Where results, cache entries and temporary files go, and how they are written without harming what was there."""

import atexit
import errno
import logging
import os
import re
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from cosim.errors import InputError
from cosim.housekeeping import SCRATCH_FILES, SCRATCH_PREFIX, claim, clear_abandoned_scratch, join_cache, remove_scratch
from cosim.locking import Mark, exclusively
from cosim.progress import Progress, silent

PathLike = str | os.PathLike[str]

making = logging.getLogger("cosim.cache")
"""Is told, at the level INFO, what is being made for the cache by code that has no `progress` to tell."""

_PRIVATE = 0o700
_PROBE_BYTES = 4 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOVE_CACHE = "set PYSURR_CACHE to another folder"
_joining = threading.Lock()
_clear_scratch_once = cache(clear_abandoned_scratch)


class WriteError(OSError):
    """A file could not be written. It is no RunError, since a batch would then blame the model."""


def check_suffix(destination: PathLike, content: str, *suffixes: str) -> None:
    """Refuse a name that is meant for another kind of file, which may be one to keep. A device or a pipe takes any."""
    path = Path(destination)
    if path.suffix.lower() not in suffixes and not (path.is_char_device() or path.is_fifo()):
        raise InputError(f"{path} is no name for {content}. End it in {' or '.join(suffixes)}.")


def writable(destination: PathLike, *sources: PathLike) -> Path:
    """Check before a long job that its result can be written, and that it would not replace one of its `sources`."""
    path = Path(destination)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists():
        if any(Path(source).exists() and path.samefile(source) for source in sources):
            raise InputError(f"{path} is also an input of this job. Write the result to another file.")
        if not os.access(path, os.W_OK):
            raise InputError(f"{path} is write-protected. Write the result to another file.")
        if not path.is_file():
            return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}. Choose another place.") from None
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"No permission to write in {path.parent}. Choose another place.")
    return path


@contextmanager
def replacing(destination: PathLike, *, keep_draft: bool = False) -> Iterator[Path]:
    """Yield a draft path that takes the place of `destination`, with its permissions, only if the block completes.

    With `keep_draft`, for what cannot be made again, a draft that filled the disk stays beside it.
    """
    path = writable(destination)
    if path.exists() and not path.is_file():
        yield path  # a device or a pipe must be written, never replaced
        return
    path = path.resolve()
    draft = path.with_name(f"{path.stem[:50]}.partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        with explaining_full_disk(path):
            if path.exists():
                draft.touch(0o600)
            yield draft
    except BaseException as error:
        if keep_draft and isinstance(error, WriteError) and draft.exists() and draft.stat().st_size:
            raise WriteError(f"{error} What was written is in {draft}, and may end in mid-row.") from None
        draft.unlink(missing_ok=True)
        raise
    with suppress(OSError):  # there may be no earlier file, or no permissions on its file system
        shutil.copymode(path, draft)
    try:
        draft.replace(path)
    except PermissionError as error:  # Windows refuses while a spreadsheet has the file open
        raise WriteError(f"Cannot replace {path}: {error.strerror}. The new result is in {draft}.") from None


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """Turn a lack of room for `path` into a WriteError with the remedy that suits the place."""
    try:
        yield
    except OSError as error:
        number = _error_number(error)
        if number not in _NO_ROOM:
            raise
        place, remedy = str(path), "choose another place"
        if path.resolve().is_relative_to(_cache_root()):
            remedy = _MOVE_CACHE
        elif scratch := re.match(rf"(.*?){SCRATCH_PREFIX}\w+.{SCRATCH_FILES}\b", place):
            place, remedy = f"temporary files in {scratch[1]}", "set TMPDIR to another folder"
        raise WriteError(f"Cannot write {place}: {os.strerror(number)}. Make room, or {remedy}.") from None


def _error_number(error: OSError) -> int:
    """Polars gives the system's own number, and only in its text."""
    if quoted := re.search(r"\(os error (\d+)\)", str(error)):
        error = OSError(int(quoted[1]), "", None, int(quoted[1]))
    return error.errno or 0


def require_room(folder: Path) -> None:
    """Raise WriteError if the disk is full, for after a tool that would not say so."""
    with explaining_full_disk(folder), tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(_PROBE_BYTES))


def cache_folder(purpose: str) -> Path:
    """A private folder in the user's cache, which the environment variable PYSURR_CACHE can move."""
    root = _cache_root()
    try:
        root.mkdir(_PRIVATE, parents=True, exist_ok=True)
        with _joining:
            _use_cache(root)
        if not (root / purpose).is_dir():
            (root / purpose).mkdir(_PRIVATE, exist_ok=True)
            claim(root / purpose)
    except OSError as error:
        raise WriteError(f"Cannot create {error.filename}: {error.strerror}. Mend that, or {_MOVE_CACHE}.") from None
    return root / purpose


def _cache_root() -> Path:
    return Path(os.environ.get("PYSURR_CACHE") or user_cache_path("pysurr", appauthor=False)).resolve()


@cache
def _use_cache(root: Path) -> None:
    atexit.register(join_cache(root).close)


def _log_activity(activity: str, fraction: float | None) -> None:
    making.info(activity)


@contextmanager
def changing(entry: Path, waiting: str = "", progress: Progress = silent) -> Iterator[None]:
    """Let one process at a time make an entry of the cache. The others report that they are `waiting`."""
    if not os.access(entry.parent, os.W_OK):
        raise WriteError(f"No permission to write in {entry.parent}. Mend that, or {_MOVE_CACHE}.")
    with exclusively(entry, waiting, progress):
        yield


def cached(
    purpose: str, name: str, make: Callable[[Path], object], activity: str = "", progress: Progress = _log_activity
) -> Path:
    """A file in the cache, whose `name` holds a hash of all that decides its content.

    If it is missing, the `activity` is reported and `make` is called with the path to write, in one process only.
    """
    path = cache_folder(purpose) / name
    if not path.exists():
        if activity:
            progress(activity, None)
        with changing(path):
            if not path.exists():
                with replacing(path) as draft:
                    make(draft)
    return path


class Scratch:
    """A private temporary folder, to use in `with` or to close. If its process is killed, a later one removes it."""

    def __init__(self) -> None:
        _clear_scratch_once()
        with self.explaining_full_disk():
            home = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX))
            mark = Mark(home)
            self.close = weakref.finalize(self, _remove_own, home, mark, os.getpid())
            mark.share()
            self.path = home / SCRATCH_FILES
            self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, OSError):
            with self.explaining_full_disk():
                raise error

    @staticmethod
    def explaining_full_disk() -> AbstractContextManager[None]:
        """For writing to a temporary folder that is not held in `with`."""
        return explaining_full_disk(Path(tempfile.gettempdir(), f"{SCRATCH_PREFIX}any", SCRATCH_FILES))


def _remove_own(home: Path, mark: Mark, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked copy
        mark.close()
        remove_scratch(home)
