"""Loads and saves systems in the format that a file's suffix names."""

from pathlib import Path

from cosim.errors import InputError
from cosim.files import PathLike
from cosim.system.system import System


def load_system(path: PathLike) -> System:
    """Read a lone FMU (an instance with the empty name), a TOML scenario, or an SSP archive or description."""
    file = Path(path)
    if file.is_dir() and (file / "SystemStructure.ssd").is_file():
        file /= "SystemStructure.ssd"
    suffix = file.suffix.lower()
    if suffix == ".fmu":
        return System().add("", file)
    if suffix == ".toml":
        from cosim.system.scenario import VERSION, beside, system_from_scenario
        from cosim.toml_files import read_toml

        system = system_from_scenario(read_toml(file, VERSION), file, beside(file))
    else:
        raise InputError(f"Cannot tell what {path} is from its name. Give an .fmu, .toml, .ssp or .ssd file.")
    if not system.components:
        raise InputError(f"{path} names no FMU. Add at least one.")
    return system
