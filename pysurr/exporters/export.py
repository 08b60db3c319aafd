"""`pysurr export`: writes a surrogate in any of its forms."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike, check_suffix, replacing, writable
from cosim.progress import Progress, silent
from pysurr.exporters.layout import Layout
from pysurr.exporters.modelica import modelica_block
from pysurr.exporters.native import choose_platforms, native_files
from pysurr.exporters.python import python_files, require_binaries
from pysurr.surrogates import storage
from pysurr.surrogates.definition import Surrogate

FORMATS = ("native", "pythonfmu", "modelica")


def export(
    source: PathLike | Surrogate,
    output: PathLike,
    *,
    format: str = "native",
    fmi: int = 2,
    platforms: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write a surrogate, or the one inside a surrogate FMU, as a native FMU, a pythonfmu FMU or a Modelica block.

    `platforms` chooses a native FMU's binaries: `all` (the default), `host`, `linux`, `windows`, `macos`, `none`, or
    FMI 3 names such as `aarch64-linux`.
    """
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if format != "native" and fmi != 2:
        raise InputError(f"Only the native format comes in FMI {fmi}. Leave out --fmi, or use --format native.")
    if Path(output).suffix.lower() == (".fmu" if format == "modelica" else ".mo"):
        raise InputError(f"{output} is no name for the {format} format. Use .mo with --format modelica, else .fmu.")
    asked = [platforms] if isinstance(platforms, str) else platforms or ["all"]
    chosen = choose_platforms(asked)
    if format == "pythonfmu":
        require_binaries(choose_platforms(name for name in asked if name.lower() != "all"))
    path = writable(output) if isinstance(source, Surrogate) else writable(output, source)
    check_suffix(path, f"the {format} format", ".mo" if format == "modelica" else ".fmu")
    surrogate = source if isinstance(source, Surrogate) else storage.load(source)
    layout = Layout(surrogate)
    if format == "modelica":
        # Tools look for a class in the file of the same name.
        with replacing(path) as draft:
            draft.write_text(modelica_block(layout, path.stem), encoding="utf-8")
        return path
    identifier = _identifier(surrogate.name)
    if format == "native":
        files = native_files(layout, identifier, fmi, chosen, progress)
    else:
        files = python_files(layout, identifier)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in (files | storage.files(surrogate)).items():
            # No time stamp, so that the same surrogate gives the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def _identifier(name: str) -> str:
    """A name that C, Python and every file system accept."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)[:60]
    return plain if plain[:1].isalpha() and plain.endswith("surrogate") else f"{plain}_surrogate".lstrip("_0123456789")
