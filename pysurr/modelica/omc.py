"""Finds or installs the OpenModelica compiler, and runs scripts in it."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cosim.errors import RunError
from cosim.files import require_room
from cosim.progress import Progress, silent
from pysurr import conda

PACKAGE = "omcompiler 1.26.*"
# The generated C is compiled with zig, which spares four fifths of the download.
_UNUSED = ("openjdk", "cmake", "make", "gcc_linux-64", "gxx_linux-64", "sysroot_linux-64")


@dataclass(frozen=True)
class Omc:
    program: Path
    version: str

    @property
    def home(self) -> Path:
        return self.program.resolve().parent.parent

    def run(self, script: str, folder: Path) -> str:
        """Run a script in `folder` and return what it printed. omc exits with 0 even when a command fails."""
        (folder / "script.mos").write_text(script, encoding="utf-8")
        path = f"{self.program.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        # Collecting garbage seldom, and on one thread, halves the time to translate a large model.
        settings = {"PATH": path, "GC_MARKERS": "1", "GC_INITIAL_HEAP_SIZE": "256M"}
        settings |= _offline(folder)
        command = [str(self.program), "--locale=C", "--numProcs=1", "script.mos"]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | settings, capture_output=True, encoding="utf-8", errors="replace"
        )
        require_room(folder)  # omc goes on with files that are cut short
        if done.returncode:
            raise RunError(f"OpenModelica stopped with status {done.returncode}:\n{done.stdout}{done.stderr}".strip())
        return done.stdout


def installed_libraries() -> Path:
    """Where OpenModelica's package manager keeps the user's libraries."""
    return Path(os.environ.get("APPDATA") or Path.home(), ".openmodelica", "libraries")


def _offline(folder: Path) -> dict[str, str]:
    """Without an index of libraries, omc downloads one unasked, and fails if it cannot. A dummy prevents that."""
    if (installed_libraries() / "index.json").is_file():
        return {}
    libraries = folder / "home" / ".openmodelica" / "libraries"
    libraries.mkdir(parents=True, exist_ok=True)
    (libraries / "index.json").write_text('{"libs": {"none": {"versions": {"0": {"version": "0"}}}}}')
    return dict.fromkeys(("HOME", "APPDATA"), str(folder / "home"))


def installable() -> bool:
    """Whether conda-forge has OpenModelica for this platform."""
    return sys.platform == "linux" and platform.machine() == "x86_64"


def users_own() -> str | None:
    home = os.environ.get("OPENMODELICAHOME")
    return shutil.which("omc") or (shutil.which("omc", path=Path(home, "bin")) if home else None)


def find(progress: Progress = silent) -> Omc:
    """The user's `omc`, or else conda-forge's, installed into the cache on first use."""
    if program := users_own():
        return _identify(Path(program).absolute())
    if not installable():
        raise RunError(
            "Building Modelica needs OpenModelica, which pysurr can install only on x86-64 Linux. Install it from "
            "https://openmodelica.org/download and put omc on the PATH. Existing FMUs run and fit without it."
        )
    return _identify(conda.environment("OpenModelica", [PACKAGE], without=_UNUSED, progress=progress) / "bin" / "omc")


@cache
def _identify(program: Path) -> Omc:
    done = subprocess.run([program, "--version"], capture_output=True, text=True)
    version = re.search(r"\d+\.\d+\S*", done.stdout)
    if done.returncode or not version:
        raise RunError(f"{program} does not run. Repair it or take it off the PATH.\n{done.stderr}".strip())
    return Omc(program, version[0])


def quoted(text: object) -> str:
    """A Modelica string literal."""
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
