"""The reference models, by the names that users know them by."""

from pathlib import Path

from pysurr.bundled_files import bundled

LIBRARY = "PySurr"

CLASSES = {
    "beam": "Beam",
    "spring": "Spring",
}


def library_folder() -> Path:
    return bundled("models") / LIBRARY


def class_name(name: str) -> str:
    return f"{LIBRARY}.Reference.{CLASSES[name]}"
