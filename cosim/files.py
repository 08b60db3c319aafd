"""Where files are cached, and how they are written without harming what was there."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from cosim.errors import InputError

PathLike = str | os.PathLike[str]


def cache_folder(purpose: str) -> Path:
    """A folder in the user's cache, which the environment variable PYSURR_CACHE can move."""
    folder = Path(os.environ.get("PYSURR_CACHE") or user_cache_path("pysurr")).absolute() / purpose
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def writable(destination: PathLike, *sources: PathLike) -> Path:
    """Check before a long job that its result can be written, and that it would not replace one of its `sources`."""
    path = Path(destination)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path} is also an input of this job. Write the result to another file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}. Choose another place.") from None
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"No permission to write in {path.parent}. Choose another place.")
    return path


@contextmanager
def replacing(destination: PathLike) -> Iterator[Path]:
    """Yield a draft path that takes the place of `destination` only if the block completes."""
    path = writable(destination).resolve()
    if path.exists() and not path.is_file():
        yield path  # a device or a pipe must be written, never replaced
        return
    draft = path.with_name(f"{path.stem}.partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
