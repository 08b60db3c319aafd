"""Writes the text files of a study's folder."""

from collections.abc import Mapping
from pathlib import Path

from cosim import InputError
from cosim.files import replacing
from pysurr.bundled_files import bundled


def examples(study: str) -> dict[str, str]:
    """The text of its recipes and scenarios, by file name."""
    return {path.name: path.read_text(encoding="utf-8") for path in (bundled("examples") / study).glob("*.toml")}


def lay_out(files: Mapping[str, str], folder: Path) -> None:
    """Puts the files in the folder, unless that would undo someone's edits."""
    for name, text in files.items():
        if (path := folder / name).exists() and path.read_bytes() != text.encode():
            raise InputError(f"{path} differs from the demo's own. Move it away, or choose another folder with -o.")
    for name, text in files.items():
        write_text(text, folder / name)


def write_text(text: str, path: Path) -> Path:
    with replacing(path) as draft:
        draft.write_bytes(text.encode())
    return path
