"""The one guarded way into an FMU or SSP archive and its XML."""

import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Self

from lxml import etree

from cosim.errors import InputError
from cosim.files import PathLike
from cosim.reading import unreadable

MAX_ENTRIES = 100_000
MAX_INDEX_BYTES = 24 << 20
MAX_UNPACKED_BYTES = 8 << 30
MAX_XML_BYTES = 256 << 20
# Past this size an archive must also not expand more than real content does.
LARGE_BYTES, MAX_EXPANSION = 512 << 20, 200

_CHUNK = 1 << 20
# RuntimeError is how zipfile reports encryption and unknown compression methods.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError, OverflowError)


class _BoundedFile(io.BufferedReader):
    """zipfile reads an archive's whole index in one call, which is the chance to refuse a huge one unparsed."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_INDEX_BYTES:
            raise InputError(f"{self.name} has too many files in it. The limit is {MAX_ENTRIES:,}.")
        return super().read(size)


class Archive:
    """A zip file whose names are known to stay inside it, and whose size is within the limits."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        try:
            self._file = _BoundedFile(io.FileIO(self.path))
        except OSError as error:
            raise unreadable(path, error) from None
        try:
            with self._reporting_damage():
                self._zip = zipfile.ZipFile(self._file)
            self.entries = self._checked_entries()
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def under(self, *folders: str) -> list[str]:
        """The names of all files below the given folders."""
        prefixes = tuple(f"{folder}/" for folder in folders)
        return [name for name in self.entries if name.startswith(prefixes)]

    def require(self, name: str) -> None:
        if name not in self.entries:
            if deeper := next((entry for entry in self.entries if entry.endswith(f"/{name}")), None):
                raise InputError(f"{self.path} has {deeper}, not {name}. Zip the folder's contents, not the folder.")
            raise InputError(f"{self.path} has no {name} in it. Check that it is the right file, or export it again.")

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        self.require(name)
        with self._reporting_damage(), self._zip.open(self.entries[name]) as stream:
            yield stream

    def xml(self, name: str) -> etree._Element:
        with self.open(name) as stream:
            return _parse_xml(stream, self.entries[name].file_size, f"{name} in {self.path}")

    def extract(self, names: Iterable[str], folder: Path) -> None:
        for name in names:
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            with self.open(name) as stream, target.open("wb") as file:
                shutil.copyfileobj(stream, file, _CHUNK)
            if self.entries[name].external_attr >> 16 & 0o100:
                target.chmod(0o755)  # some FMUs start a program from their resources

    def _checked_entries(self) -> dict[str, zipfile.ZipInfo]:
        listed = self._zip.infolist()
        if len(listed) > MAX_ENTRIES:
            raise InputError(f"{self.path} has too many files in it. The limit is {MAX_ENTRIES:,}.")
        size = sum(entry.file_size for entry in listed)
        if size > min(MAX_UNPACKED_BYTES, max(LARGE_BYTES, MAX_EXPANSION * self.path.stat().st_size)):
            raise InputError(
                f"{self.path} is too large: it would unpack to {size / 2**30:.1f} GiB. The limit is "
                f"{MAX_UNPACKED_BYTES >> 30} GiB, and at most {MAX_EXPANSION} times the archive's own size."
            )
        entries = {}
        for entry in listed:
            name = inner_path(entry.filename, self.path)
            if entry.header_offset < 0:
                raise self._damaged("its index is wrong")
            if name and not entry.filename.endswith(("/", "\\")):
                entries[name] = entry
        folders = {name.rpartition("/")[0] for name in entries}
        return {name: entry for name, entry in entries.items() if name not in folders}

    def _damaged(self, cause: object) -> InputError:
        return InputError(f"{self.path} is not a readable zip archive ({cause}). Copy or export it again.")

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self._damaged(error) from None


def inner_path(name: str, archive: PathLike) -> str:
    """A path within an archive in its plain form, with forward slashes."""
    forward = name.replace("\\", "/")
    parts = [part for part in forward.split("/") if part not in ("", ".")]
    if forward.startswith("/") or any(part == ".." or re.match("[A-Za-z]:", part) for part in parts):
        raise InputError(f"{archive} has the path '{name}', which leads outside the archive. Ask for a sound copy.")
    return "/".join(parts)


def read_xml(path: Path, label: str) -> etree._Element:
    """An XML file outside an archive, under the same guards."""
    try:
        with path.open("rb") as stream:
            return _parse_xml(stream, path.stat().st_size, label)
    except OSError as error:
        raise unreadable(path, error) from None


def _parse_xml(stream: IO[bytes], size: int, where: str) -> etree._Element:
    if size > MAX_XML_BYTES:
        raise InputError(f"{where} is too large: {size >> 20} MiB. The limit for XML is {MAX_XML_BYTES >> 20} MiB.")
    parser = etree.XMLParser(
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=True,
        collect_ids=False,
        recover=True,
    )
    try:
        tree = etree.parse(io.BufferedReader(stream, _CHUNK), parser)  # type: ignore[type-var]
    except etree.XMLSyntaxError as error:
        raise InputError(f"{where} is not XML ({error.msg}). Export it again.") from None
    root = tree.getroot()
    if root is not None and (tree.docinfo.internalDTD is not None and tree.docinfo.internalDTD.entities()):
        raise InputError(f"{where} declares XML entities, which are refused as unsafe. Remove its DOCTYPE.")
    # Exporters often put a Latin-1 degree sign in UTF-8 text, or leave a vendor prefix undeclared.
    harmless = ("ERR_INVALID_ENCODING", "NS_ERR_UNDEFINED_NAMESPACE", "WAR_NS_URI")
    for fault in parser.error_log.filter_from_errors():
        if root is None or fault.type_name not in harmless:
            raise InputError(f"{where} is not valid XML (line {fault.line}: {fault.message.strip()}). Export it again.")
    if parser.error_log.filter_types(etree.ErrorTypes.NS_ERR_UNDEFINED_NAMESPACE):
        for element in root.iter(etree.Element):
            if ":" in element.tag.rpartition("}")[2]:  # or no search by name would find it
                element.tag = element.tag.rpartition(":")[2]
    return root
