"""Exports Modelica models as FMUs, and keeps them in a cache."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from cosim.files import PathLike, Scratch, cache_folder, changing, check_suffix, replacing, writable
from cosim.process import usable_cores
from cosim.progress import Progress, silent
from pysurr.modelica import binary, packaging, reference
from pysurr.modelica.external import ExternalCode, external_code
from pysurr.modelica.omc import Omc, find
from pysurr.modelica.request import Request, request
from pysurr.modelica.translate import translate

_READS_OTHER_FILES = re.compile(rb"\b(external|loadResource|uriToFilename)\b")


def build(
    source: PathLike,
    *,
    model: str | None = None,
    library: PathLike | Iterable[PathLike] = (),
    values: Mapping[str, object] | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> Path:
    """Export a Modelica model as an FMI 2 FMU, for Model Exchange and for co-simulation with CVODE.

    `source` is a reference model's name, a .mo file or a package's folder, and `model` the class in it, needed only
    where there are several. `library` gives the libraries that it uses. `values` changes parameters, structural ones
    too. `output` is the file to write, or a folder to write NAME.fmu into. Returns that file; without an
    `output`, the FMU in the cache, which must not be changed. OpenModelica's warnings go to the logger `pysurr`.
    """
    wanted = request(source, model, library, values or {})
    is_folder = output is not None and (Path(output).is_dir() or not (Path(output).suffix or Path(output).exists()))
    if output is not None and not is_folder:
        check_suffix(writable(output, *wanted.modelica_files()), "an FMU", ".fmu")
    cached, warnings = _cached(find(progress), wanted, progress)
    for warning in warnings:
        logging.getLogger("pysurr").warning("%s", warning)
    if output is None:
        return cached
    path = Path(output, cached.name) if is_folder else Path(output)
    with replacing(path) as draft:
        shutil.copyfile(cached, draft)
    return path


def build_all(output: PathLike = "fmus", *, progress: Progress = silent) -> list[Path]:
    """Export every reference model into the folder `output`, in parallel."""
    paths = [writable(Path(output, f"{name}.fmu")) for name in reference.CLASSES]
    find(progress)
    activity = f"Building {len(paths)} models"
    progress(activity, 0.0)
    pool = ThreadPoolExecutor(usable_cores())
    try:
        for count, job in enumerate(as_completed(pool.submit(build, path.stem, output=path) for path in paths), 1):
            job.result()
            progress(activity, count / len(paths))
    finally:
        pool.shutdown(cancel_futures=True)
    return paths


def _cached(omc: Omc, wanted: Request, progress: Progress) -> tuple[Path, Sequence[str]]:
    """The FMU and OpenModelica's warnings.

    An FMU is stored under a digest of its generated code, so that edits which do not reach it cost no compiling.
    A shortcut, named by a digest of all the Modelica text, spares even the translation when nothing was edited.
    """
    cache = cache_folder("modelica")
    shortcut = cache / f"{_shortcut_key(omc, wanted)}.shortcut"
    if found := _follow(shortcut):
        return found
    with changing(shortcut, "Waiting for another process to build the same model", progress):
        if found := _follow(shortcut):
            return found
        with Scratch() as folder:
            fmu, warnings, is_all_modelica = _build(omc, wanted, folder.resolve(), progress)
        # Files edited during the build would pair the old text with the new FMU.
        if is_all_modelica and shortcut.stem == _shortcut_key(omc, wanted):
            with replacing(shortcut) as draft:
                draft.write_text(json.dumps([fmu.relative_to(cache).as_posix(), warnings]))
    return fmu, warnings


def _follow(shortcut: Path) -> tuple[Path, Sequence[str]] | None:
    if not shortcut.exists():
        return None
    name, warnings = json.loads(shortcut.read_bytes())
    return (shortcut.parent / name, warnings) if (shortcut.parent / name).is_file() else None


def _build(omc: Omc, wanted: Request, folder: Path, progress: Progress) -> tuple[Path, Sequence[str], bool]:
    """The FMU in the cache, the warnings, and whether it follows from the request's Modelica text alone."""
    progress(f"Translating {wanted.name or wanted.model or wanted.source.name}", None)
    libraries = binary.library_folder(omc)
    translation = translate(omc, wanted, folder, compiled=libraries is None)
    packed = folder / f"{translation.name}.fmu"
    if libraries is None:
        content = hashlib.sha256(packed.read_bytes()).hexdigest()
    elif external := external_code(translation, libraries):
        # Only the compiler knows which of the user's files go in, so these are compiled every time.
        packaging.tidy(omc, translation)
        binary.add_binary(omc, translation, external, progress)
        packaging.pack(translation.tree, packed)
        content = hashlib.sha256(packed.read_bytes()).hexdigest()
    else:
        content = packaging.tidy(omc, translation)
    fmu = cache_folder("modelica") / _key(omc, content) / packed.name
    if not fmu.exists():
        if not packed.exists():
            binary.add_binary(omc, translation, ExternalCode(), progress)
            packaging.pack(translation.tree, packed)
        with replacing(fmu) as draft:
            shutil.copyfile(packed, draft)
    known = wanted.modelica_files()
    is_closed = set(known) >= {file.resolve() for file in translation.loaded}
    reads_others = any(_READS_OTHER_FILES.search(file.read_bytes()) for file in known)
    return fmu, translation.warnings, is_closed and not reads_others


def _key(omc: Omc, content: str) -> str:
    return hashlib.sha256(f"{binary.recipe(omc)} {content}".encode()).hexdigest()[:24]


def _shortcut_key(omc: Omc, wanted: Request) -> str:
    """A shortcut skips translating and tidying, so it holds only for the code that does those."""
    steps = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("translate.py", "packaging.py"))
    return _key(omc, wanted.fingerprint() + hashlib.sha256(steps).hexdigest())
