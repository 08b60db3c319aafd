"""Finds the files that an SSP description refers to, unpacking archives into the cache."""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lxml.etree import _Element as Element

from cosim.errors import InputError
from cosim.files import cache_folder, explaining_full_disk
from cosim.fmu.archive import MAX_UNPACKED_BYTES, Archive, read_xml
from cosim.fmu.describe import unit_definitions
from cosim.fmu.description import Unit
from cosim.reading import content_key

DEFAULT_DESCRIPTION = "SystemStructure.ssd"
ANNOTATION = "pysurr"


@dataclass(frozen=True)
class Document:
    """A system description, and where its references lead."""

    root: Element
    label: str
    folder: Path
    package: Path | None
    """The unpacked archive that it came in, which its references may not leave."""
    units: dict[str, Unit]
    _located: dict[str, Path] = field(default_factory=dict, init=False)

    def locate(self, source: str) -> Path:
        return self._located.get(source) or self._located.setdefault(source, self._checked_path(source))

    def _checked_path(self, source: str) -> Path:
        uri = urlsplit(source.replace("\\", "/"))
        relative = unquote(uri.path)
        if uri.scheme not in ("", "file") or uri.netloc or "\0" in relative:
            raise InputError(f"{self.label} refers to '{source}'. Only files beside the description can be used.")
        path = (self.folder / relative).resolve()
        if self.package and not path.is_relative_to(self.package):
            raise InputError(f"{self.label} refers to '{source}', which is outside the archive. Put the file into it.")
        if not path.is_file():
            raise InputError(f"{self.label} refers to '{source}', which is missing. Add the file or correct the name.")
        return path


class Library:
    """Opens each description of one system once, and keeps all its archives together within the size limit."""

    def __init__(self) -> None:
        self._documents: dict[tuple[Path, str], Document] = {}
        self._unpacked_bytes = 0

    def open(self, path: Path, variant: str = "", package: Path | None = None) -> Document:
        """An .ssd file, or one in an .ssp archive: the default one, unless `variant` names another."""
        if (path, variant) not in self._documents:
            file, label = path, str(path)
            if path.suffix.lower() != ".ssd":
                package = self._unpacked(path, variant or DEFAULT_DESCRIPTION)
                file = package / (variant or DEFAULT_DESCRIPTION)
            root = read_xml(file, label)
            if root.find("{*}System") is None:
                raise InputError(f"{label} describes no system. Check that it is the right file.")
            check_version(root, label)
            units = unit_definitions(root.findall("{*}Units/{*}Unit"))
            self._documents[path, variant] = Document(root, label, file.parent, package, units)
        return self._documents[path, variant]

    def _unpacked(self, path: Path, description: str) -> Path:
        with Archive(path) as archive:
            archive.require(description)
            self._unpacked_bytes += sum(entry.file_size for entry in archive.entries.values())
            if self._unpacked_bytes > MAX_UNPACKED_BYTES:
                raise InputError(f"With {path}, the system unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB.")
            folder = cache_folder("systems").resolve() / content_key(path)
            if folder.exists():
                return folder
            draft = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder.parent))
            try:
                with explaining_full_disk(folder):
                    archive.extract(archive.entries, draft)
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # otherwise another process was quicker
                    raise
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return folder


def check_version(root: Element, label: str) -> None:
    if (version := root.get("version", "1")).partition(".")[0] not in ("1", "2") and version[:5] != "Draft":
        raise InputError(f"{label} is written in SSP {version}. Save it as SSP 1 or 2.")


def annotated(owner: Element | None, tag: str, attribute: str) -> float | None:
    """A positive number from another tool's annotation of `owner`."""
    for element in () if owner is None else owner.iterfind(f"{{*}}Annotations//{{*}}{tag}[@{attribute}]"):
        if (number := float(element.attrib[attribute])) > 0:
            return number
    return None
