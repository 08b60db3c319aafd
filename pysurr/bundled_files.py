"""Finds the `models` and `examples` folders, which a wheel carries inside the package."""

from pathlib import Path


def bundled(folder: str) -> Path:
    package = Path(__file__).parent
    return package / "bundled" / folder if (package / "bundled").is_dir() else package.parent / folder
