"""Loads and saves systems in the format that a file's suffix names."""

import os
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from cosim.errors import InputError
from cosim.files import PathLike, Scratch, cache_folder, replacing, writable
from cosim.reading import content_key, refuse_modelica
from cosim.signals.table import Table
from cosim.system.system import System


def load_system(path: PathLike) -> System:
    """Read a lone FMU (an instance with the empty name), a TOML scenario, or an SSP archive, description or folder."""
    file = Path(path)
    if (file / "SystemStructure.ssd").is_file():
        file /= "SystemStructure.ssd"
    refuse_modelica(file)
    suffix = file.suffix.lower()
    if suffix == ".fmu":
        return System().add("", file)
    if suffix == ".toml":
        from cosim.system.scenario import VERSION, beside, system_from_scenario
        from cosim.toml_files import read_toml

        system = system_from_scenario(read_toml(file, VERSION), file, beside(file))
    elif suffix in (".ssp", ".ssd"):
        from cosim.system.ssp.read import read_ssp

        system = read_ssp(file)
    else:
        raise InputError(f"Cannot tell what {path} is from its name. Give an .fmu, .toml, .ssp or .ssd file.")
    if not system.components:
        raise InputError(f"{path} names no FMU. Add at least one.")
    return system


def save_system(system: System, path: PathLike) -> None:
    """Write a TOML scenario, or an SSP archive with the FMUs in it.

    A scenario points to the FMUs where they are. Its tables, and FMUs out of an archive, go to a folder `NAME_files`.
    """
    if Path(path).suffix.lower() not in (".toml", ".ssp"):
        raise InputError(f"Cannot tell the format of {path} from its name. End it in .toml or .ssp.")
    file = writable(path).resolve()
    if Path(path).suffix.lower() == ".ssp":
        from cosim.system.ssp.write import write_ssp

        with Scratch() as folder:
            write_ssp(system, file, cache(lambda item: _relative(_copy(item, folder / "resources"), folder)), folder)
        return

    import tomli_w

    from cosim.system.scenario import scenario_from_system

    @cache
    def store(item: Path | Table) -> str:
        if isinstance(item, Table) or item.resolve().is_relative_to(cache_folder("").resolve()):
            item = _copy(item, file.with_name(f"{file.stem}_files"))
        return _relative(item, file.parent)

    text = tomli_w.dumps(scenario_from_system(system, store))
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8")


def convert(source: PathLike, *, output: PathLike) -> Path:
    """Save a scenario, an SSP system or a lone FMU as an .ssp archive or a .toml scenario."""
    save_system(load_system(source), writable(output, source))
    return Path(output)


def _relative(file: Path, folder: Path) -> str:
    absolute = file.parent.resolve() / file.name
    with suppress(ValueError):  # no relative path leads to another drive
        return Path(os.path.relpath(absolute, folder.resolve())).as_posix()
    return absolute.as_posix()


def _copy(item: Path | Table, folder: Path) -> Path:
    """Put an FMU or a table into the folder, without replacing a different file of the same name."""
    if isinstance(item, Table):
        from cosim.signals.write import write_table

        with Scratch() as scratch:
            write_table(item, scratch / "inputs.parquet")
            return _copy(scratch / "inputs.parquet", folder)
    target, key = folder / item.name, content_key(item)
    if target.exists() and content_key(target) != key:
        target = target.with_stem(f"{item.stem}-{key[:8]}")
    if not target.exists():
        with replacing(target) as draft:
            shutil.copyfile(item, draft)
    return target
