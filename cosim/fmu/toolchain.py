"""Compiles C into a shared library for any platform, with the compiler in the `ziglang` wheel."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cosim.errors import InputError, RunError
from cosim.files import Scratch, cache_folder, require_room
from cosim.fmu.binaries import HOST_PLATFORMS


@dataclass(frozen=True)
class Platform:
    name: str
    """FMI 3's platform tuple, which is also its folder under `binaries`."""
    fmi2_folder: str
    suffix: str
    target: str
    """The compiler's name for it, with the oldest system version that the library must load on."""

    def folder(self, fmi: int) -> str:
        return self.name if fmi == 3 else self.fmi2_folder


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("x86_64-linux", "linux64", ".so", "x86_64-linux-gnu.2.17"),
        Platform("aarch64-linux", "linux64", ".so", "aarch64-linux-gnu.2.17"),
        Platform("x86_64-windows", "win64", ".dll", "x86_64-windows-gnu"),
        Platform("x86_64-darwin", "darwin64", ".dylib", "x86_64-macos.10.13"),
        Platform("aarch64-darwin", "darwin64", ".dylib", "aarch64-macos.11.0"),
    )
}

# What a lean library may import on Windows. The compiler probes large stack frames under another name than Windows.
_WINDOWS_IMPORTS = {
    "ucrtbase.dll": (
        *("calloc", "free", "memcmp", "memcpy", "memmove", "memset", "strcmp", "strlen"),
        *("acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "erf", "exp", "exp2", "expm1", "floor", "fmax"),
        *("fmin", "fmod", "hypot", "ldexp", "log", "log1p", "pow", "sin", "sinh", "sqrt", "tan", "tanh"),
    ),
    "ntdll.dll": ("__chkstk",),
}


def host_platform() -> Platform:
    name = HOST_PLATFORMS[0]
    if name not in PLATFORMS:
        raise InputError(f"C cannot be compiled for this machine ({name}), only for {', '.join(PLATFORMS)}.")
    return PLATFORMS[name]


def fmi_headers() -> Path:
    """The folder with the FMI standard's own header files."""
    return package_folder("fmpy") / "c-code"


def compile_library(
    sources: Sequence[Path],
    output: Path,
    platform: Platform | None = None,
    *,
    include: Iterable[Path] = (),
    flags: Sequence[str] = (),
    lean: bool = False,
) -> Path:
    """Build `output` for `platform`, by default this machine's. The FMI headers are on the include path.

    The first build for a platform also builds the compiler's support libraries, which takes seconds for Linux and
    minutes for Windows. A `lean` library does without them, so it may call only the memory and <math.h> functions of
    the system's C library. Raises RunError with the compiler's messages.
    """
    platform = platform or host_platform()
    options = ["-target", platform.target, "-O2", "-g0", *flags]
    options += [f"-I{folder.absolute()}" for folder in (*include, fmi_headers())]
    paths = [source.absolute() for source in sources]
    with Scratch() as folder:
        library = f"library{platform.suffix}"
        if lean:
            objects = [f"{index}.o" for index in range(len(paths))]
            # Without the last two, a sine and a cosine become one call that Windows does not have.
            options += ["-fno-stack-protector", "-fno-builtin-sin", "-fno-builtin-cos"]
            for path, name in zip(paths, objects, strict=True):
                run_zig(folder, "cc", *options, "-fPIC", "-c", path, "-o", name)
            _link_lean(folder, objects, library, platform)
        else:
            run_zig(folder, "cc", *options, "-shared", "-s", *paths, "-o", library)
        output.write_bytes((folder / library).read_bytes())
    return output


def compile_program(source: Path, output: Path, platform: Platform | None = None, *, flags: Sequence[str] = ()) -> Path:
    """Like `compile_library`, for a program of one file."""
    target = (platform or host_platform()).target
    with Scratch() as folder:
        options = ["-target", target, "-O2", "-s", *flags, f"-I{fmi_headers()}"]
        run_zig(folder, "cc", *options, source.absolute(), "-o", "program.exe")
        shutil.copy(folder / "program.exe", output)
    return output


def _link_lean(folder: Path, objects: list[str], library: str, platform: Platform) -> None:
    if platform.suffix != ".dll":
        options = ["-dynamic", "-OReleaseFast", "-fstrip", "-fno-compiler-rt", "-fno-ubsan-rt", "-fno-soname", "-lc"]
        run_zig(folder, "build-lib", "-target", platform.target, *options, *objects, f"-femit-bin={library}")
        return
    for dll, names in _WINDOWS_IMPORTS.items():
        (folder / f"{dll}.def").write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *names, ""]))
        run_zig(folder, "dlltool", "-m", "i386:x86-64", "-d", f"{dll}.def", "-l", f"{dll}.lib")
    options = ["-dll", "-noentry", "-nodefaultlib", "-brepro", "-alternatename:___chkstk_ms=__chkstk"]
    run_zig(folder, "lld-link", *options, *objects, *(f"{dll}.lib" for dll in _WINDOWS_IMPORTS), f"-out:{library}")


def run_zig(folder: Path, *arguments: str | Path) -> None:
    """Run one of zig's tools in `folder`. Raises RunError with its messages."""
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder("zig")), "ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(
        [package_folder("ziglang") / "zig", *arguments],
        cwd=folder,
        env=os.environ | caches,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        require_room(folder)
        require_room(cache_folder("zig"))
        lines = (done.stdout + done.stderr).splitlines()
        shown = [line for line in lines if "error" in line] or lines
        raise RunError("\n".join(["The C compiler failed:", *shown[:20]]))


def package_folder(name: str) -> Path:
    """Found without importing the package, which for FMPy is slow."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise RunError(f"The package {name} is missing. Install it with: pip install {name}")
    return Path(spec.origin).parent
