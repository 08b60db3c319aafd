"""`pysurr info`: what an FMU declares, and what a surrogate says of its own quality. No code of the FMU runs."""

import contextlib
import struct
from dataclasses import dataclass
from typing import Any

from cosim.files import PathLike
from cosim.fmu.archive import Archive
from cosim.fmu.describe import describe
from cosim.fmu.description import Description
from pysurr.surrogates.storage import REPORT, read_definition

_MACH_O_PROCESSORS = {0x01000007: "x86_64", 0x0100000C: "aarch64"}


@dataclass(frozen=True)
class Info:
    description: Description
    platforms: tuple[str, ...]
    """The folders under `binaries`, with the processors of a macOS binary that holds several."""
    has_report: bool
    surrogate: dict[str, Any] | None
    """For a surrogate made by pysurr, its stored definition without the arrays: family, scores, provenance, ..."""


def info(source: PathLike) -> Info:
    description = describe(source)
    with Archive(source) as archive:
        definition = read_definition(archive) if description.tool.startswith("pysurr") else None
        platforms = tuple(name + _processors(archive, name) for name in description.platforms)
        has_report = definition is not None and REPORT in archive.entries
    if definition is not None:
        definition.pop("arrays", None)
    return Info(description, platforms, has_report, definition)


def _processors(archive: Archive, platform: str) -> str:
    for name in archive.under(f"binaries/{platform}")[:1]:
        with archive.open(name) as stream, contextlib.suppress(struct.error, KeyError):
            magic, count, first, second = struct.unpack(">3I16xI", stream.read(32))
            if (magic, count) == (0xCAFEBABE, 2):
                return f" ({_MACH_O_PROCESSORS[first]} and {_MACH_O_PROCESSORS[second]})"
    return ""
