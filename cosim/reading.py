"""What the readers of users' files share."""

import hashlib
from functools import lru_cache
from pathlib import Path

from cosim.errors import InputError
from cosim.files import PathLike


def unreadable(path: PathLike, error: OSError) -> InputError:
    """The error for a file that cannot be opened."""
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path.")


def refuse_modelica(path: Path) -> None:
    """For commands that need an FMU."""
    if path.suffix.lower() == ".mo":
        raise InputError(f"{path} is a Modelica model. Make its FMU with `pysurr build` first.")


def read_text(path: Path, max_bytes: int) -> str:
    """A text file in UTF-8, or as Windows programs save it."""
    from charset_normalizer import from_bytes

    try:
        with path.open("rb") as file:
            # The size of a pipe is unknown until it has been read.
            content = b"" if (size := path.stat().st_size) > max_bytes else file.read(size or max_bytes + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    if max(size, len(content)) > max_bytes:
        raise InputError(f"{path} is too large: the limit for this kind of file is {max_bytes >> 20} MiB. Split it.")
    # With next to no text to judge by its looks, the library takes the first encoding that fits every byte.
    text = str(from_bytes(content, 1, 1, threshold=100, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "\0")
    if "\0" in text:
        raise InputError(f"{path} is not a text file, or is damaged. Save it as UTF-8 text.")
    return text if "\n" in text else text.replace("\r", "\n")


def version_of(path: Path) -> tuple[int, ...]:
    """Something that changes when the file does, for keying what was learnt from it."""
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    return status.st_size, status.st_mtime_ns, status.st_ino


def content_key(path: Path) -> str:
    """A hash of the file's content, short enough to name a folder."""
    return _content_key(path.absolute(), version_of(path))


@lru_cache(maxsize=1024)
def _content_key(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
