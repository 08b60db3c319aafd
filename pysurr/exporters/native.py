"""The files of a native FMU: C sources, and binaries that need only the system's C library."""

import hashlib
import struct
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from cosim.errors import InputError, unknown_name
from cosim.files import Scratch, cached
from cosim.fmu.toolchain import PLATFORMS, Platform, compile_library, host_platform
from cosim.process import usable_cores
from cosim.progress import Progress
from pysurr.exporters.c_model import model_header
from pysurr.exporters.layout import Layout
from pysurr.exporters.model_description import build_description, model_description

# Without fused multiply-add, every platform rounds alike.
_FLAGS = ("-std=c99", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fomit-frame-pointer", "-fvisibility=hidden")
_NO_TOKEN = f"{{{uuid.UUID(int=0)}}}"
_SHELL = Path(__file__).with_name("shell")
_GROUPS = {
    "all": tuple(PLATFORMS),
    "linux": ("x86_64-linux",),
    "linux64": ("x86_64-linux",),
    "windows": ("x86_64-windows",),
    "win64": ("x86_64-windows",),
    "macos": ("x86_64-darwin", "aarch64-darwin"),
    "darwin64": ("x86_64-darwin", "aarch64-darwin"),
    "none": (),
    **{name: (name,) for name in PLATFORMS},
}


def choose_platforms(names: Iterable[str]) -> list[Platform]:
    chosen: set[str] = set()
    for name in names:
        if name.lower() not in ("host", *_GROUPS):
            raise unknown_name("platform", name, ["host", *_GROUPS])
        chosen.update([host_platform().name] if name.lower() == "host" else _GROUPS[name.lower()])
    return [platform for platform in PLATFORMS.values() if platform.name in chosen]


def native_files(
    layout: Layout, identifier: str, fmi: int, platforms: list[Platform], progress: Progress
) -> dict[str, bytes]:
    if fmi not in (2, 3):
        raise InputError(f"FMI {fmi} cannot be exported. Choose 2 or 3.")
    main = f"fmi{fmi}.c"
    sources = {name: (_SHELL / name).read_bytes() for name in (main, "instance.h", "stepping.h")}
    sources["model.h"] = model_header(layout, identifier, _NO_TOKEN).encode()
    # The token depends on the code alone, so new scores or a new report need no new binaries.
    digest = hashlib.sha256(b"".join(sources.values()))
    token = f"{{{uuid.UUID(digest.hexdigest()[:32])}}}"
    sources["model.h"] = sources["model.h"].replace(_NO_TOKEN.encode(), token.encode(), 1)
    digest.update(repr((_FLAGS, version("ziglang"))).encode())

    binaries: dict[Platform, bytes] = {}
    with ThreadPoolExecutor(usable_cores()) as pool:
        builds = pool.map(lambda platform: _binary(sources, fmi, platform, digest.hexdigest()[:32]), platforms)
        for platform in platforms:
            progress("Compiling the surrogate", len(binaries) / len(platforms))
            binaries[platform] = next(builds)
    files = {f"sources/{name}": content for name, content in sources.items()}
    if fmi == 3:
        files["sources/buildDescription.xml"] = build_description(identifier, main)
    for (folder, suffix), binary in _by_folder(binaries, fmi).items():
        files[f"binaries/{folder}/{identifier}{suffix}"] = binary
    return {"modelDescription.xml": model_description(layout, identifier, token, fmi, native=True), **files}


def _binary(sources: dict[str, bytes], fmi: int, platform: Platform, key: str) -> bytes:
    def make(draft: Path) -> None:
        with Scratch() as scratch:
            for name, content in sources.items():
                (scratch / name).write_bytes(content)
            flags = (*_FLAGS, f"-DFMI{fmi}_OVERRIDE_FUNCTION_PREFIX")
            compile_library([scratch / f"fmi{fmi}.c"], draft, platform, flags=flags, lean=True)

    return cached("surrogates", f"{key}-{platform.target}{platform.suffix}", make).read_bytes()


def _by_folder(binaries: dict[Platform, bytes], fmi: int) -> dict[tuple[str, str], bytes]:
    """FMI 2's own folders are for x86, and ARM has FMI 3's. Many importers look only in the first, so ARM goes there
    too: on macOS in one binary with x86, and on Linux if the folder is free."""
    placed: dict[tuple[str, str], bytes] = {}
    for platform, binary in binaries.items():
        place = platform.folder(fmi), platform.suffix
        if place in placed and platform.suffix == ".dylib":
            placed[place] = _universal([placed[place], binary])
        placed.setdefault(place, binary)
        if platform.name.startswith("aarch64"):
            placed[platform.name, platform.suffix] = binary
    return placed


def _universal(libraries: list[bytes]) -> bytes:
    """Mach-O libraries for several processors in one file: a big-endian index, then each on a 16 KiB boundary."""
    alignment = 14
    index, body = struct.pack(">II", 0xCAFEBABE, len(libraries)), bytes(1 << alignment)
    for library in libraries:
        body += bytes(-len(body) % (1 << alignment))
        index += struct.pack(">5I", *struct.unpack_from("<II", library, 4), len(body), len(library), alignment)
        body += library
    return index + body[len(index) :]
