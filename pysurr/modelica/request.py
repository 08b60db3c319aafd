"""What is to be built: which files to load, which class to export, and with which values."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike
from cosim.system.plain import by_name
from pysurr.modelica import reference
from pysurr.modelica.omc import installed_libraries, quoted

_IDENTIFIER = r"(?:[A-Za-z_]\w*|'[\w .+\-/]+')"
_NAME = re.compile(rf"{_IDENTIFIER}(?:\.{_IDENTIFIER})*", re.ASCII)
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ARRAY = re.compile(rf"\{{(?:[\s{{}},]|true|false|(?>{_NUMBER}))*+", re.ASCII)


@dataclass(frozen=True)
class Request:
    source: Path
    """A .mo file or a package's top folder."""
    model: str | None
    """The class; None where the source must be asked for it."""
    name: str | None
    """The FMU's identifier; None for the class's own."""
    libraries: tuple[Path, ...]
    """Files and package folders to load."""
    search_path: tuple[Path, ...]
    """Folders in which OpenModelica looks for the libraries that a model uses."""
    values: tuple[tuple[str, str], ...]
    """Parameters and their values as Modelica literals."""

    @property
    def roots(self) -> tuple[Path, ...]:
        return self.source, *self.libraries, *self.search_path

    def loading_script(self, *, source_only: bool = False) -> str:
        if source_only:
            return f"echo(false);\nloadFile({_loadable(self.source)}, uses = false);\n"
        # A package's dependencies often lie beside it, as Complex and ModelicaServices do beside Modelica.
        beside = [path.parent for path in (*self.libraries, self.source) if path.is_dir()]
        searched = dict.fromkeys((*self.search_path, *beside, installed_libraries()))
        folders = "".join(f"{folder}{os.pathsep}" for folder in searched)
        loads = "".join(f"loadFile({_loadable(path)});\n" for path in (*self.libraries, self.source))
        return f"echo(false);\nsetModelicaPath({quoted(folders)} + getModelicaPath());\n{loads}"

    def fingerprint(self) -> str:
        """A digest of this request and of all the Modelica text within its reach."""
        digest = hashlib.sha256(repr(self).encode())
        for file in self.modelica_files():
            digest.update(os.fsencode(file) + hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()

    def modelica_files(self) -> list[Path]:
        found = {file for root in self.roots for file in (_files_under(root) if root.is_dir() else [root])}
        return sorted(file for file in found if file.is_file())


def request(
    source: PathLike, model: str | None, library: PathLike | Iterable[PathLike], values: Mapping[str, object]
) -> Request:
    if model is not None and not _NAME.fullmatch(model):
        raise InputError(f"'{model}' is not the name of a Modelica class, such as Package.Model.")
    name = None
    if isinstance(source, str) and source in reference.CLASSES:
        if model is not None:
            raise InputError(f"'{source}' is a reference model, so --model does not apply. Give a .mo file or folder.")
        top, model, name = reference.library_folder(), reference.class_name(source), source
    else:
        top, inside = _outermost(_existing(source))
        model = model or inside
    folders = [_library(path) for path in ([library] if isinstance(library, str | os.PathLike) else library)]
    packages = [path for path in folders if _is_loadable(path)]
    collections = [path for path in folders if not _is_loadable(path)]
    literals = tuple(
        sorted((_parameter_name(key), _literal(value)) for key, value in by_name("values", values).items())
    )
    return Request(top, model, name, tuple(packages), (*collections, reference.library_folder().parent), literals)


def _files_under(root: Path) -> Iterator[Path]:
    """OpenModelica follows links to folders, which `rglob` does not."""
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
        else:
            seen.add(real)
            inner.sort()
            yield from (Path(folder, name) for name in names if name.endswith(".mo"))


def _existing(source: PathLike) -> Path:
    path = Path(source)
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{path} does not exist. Give a .mo file, a package's folder or a reference model's name.")
        raise unknown_name("reference model", str(source), reference.CLASSES)
    if not _is_loadable(path):
        raise InputError(f"{path} is neither a .mo file nor a folder with a package.mo in it.")
    return path.resolve()


def _library(library: PathLike) -> Path:
    path = Path(library)
    if not (_is_loadable(path) or any(path.glob("*.mo")) or any(path.glob("*/package.mo"))):
        raise InputError(f"No Modelica library at {path}. Give a package's folder, or the folder that holds packages.")
    return _outermost(path.resolve())[0] if _is_loadable(path) else path.resolve()


def _loadable(path: Path) -> str:
    return quoted((path / "package.mo" if path.is_dir() else path).as_posix())


def _is_loadable(path: Path) -> bool:
    return (path / "package.mo").is_file() or (path.suffix == ".mo" and path.is_file())


def _outermost(path: Path) -> tuple[Path, str | None]:
    """The top of the package that `path` lies in, and the name of the class at `path` if that is further down."""
    top = path.parent if path.name == "package.mo" else path
    names = [top.stem if top.is_file() else top.name]
    while top.parent != top and (top.parent / "package.mo").is_file():
        top = top.parent
        names.insert(0, top.name)
    names[0] = names[0].split()[0]  # a library's folder may carry its version: "Modelica 4.0.0"
    name = ".".join(names)
    return top, name if len(names) > 1 and _NAME.fullmatch(name) else None


def _parameter_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"'{name}' is not a parameter's name. Set an array whole, as in k={{1,2,3}}.")
    return name


def _literal(value: object) -> str:
    """Numbers, Booleans, arrays of them and dotted enumeration values stand as they are; all else is a string."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "{" + ", ".join(map(_literal, value)) + "}"
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    balanced = text.count("{") == text.count("}")
    if re.fullmatch(_NUMBER, text, re.ASCII) or (_ARRAY.fullmatch(text) and balanced):
        return text
    if "." in text and _NAME.fullmatch(text):
        return text
    return quoted(text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else value)
