"""`pysurr adapter`: builds the FMU that stands for a test rig."""

import hashlib
import json
import sys
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lxml.etree import Element, tostring

from cosim.files import PathLike, check_suffix, replacing, writable
from cosim.fmu.description import BASE_UNITS
from cosim.hil import runtime
from cosim.hil.devices import TOOL, Config
from cosim.hil.runtime.slave import CONFIG, COUNTERS, PARAMETERS
from cosim.system.units import parse_unit
from pysurr.exporters.model_description import add_element
from pysurr.exporters.python import pythonfmu_files
from pysurr.hil.description import Channels, rig_configuration

_OWN_VARIABLES = {
    "timeout": ("Real", "Seconds without a valid answer after which the rig is stopped"),
    "resend": ("Real", "Seconds without a valid answer after which a frame is sent again; 0 for never"),
    "address": ("String", "Where the rig is"),
    "paced": ("Boolean", "Hold each frame until its time has come by the wall clock"),
    "resent": ("Integer", "How many frames were sent again"),
    "rejected": ("Integer", "How many packets were no answer to their frame"),
}


def adapter(
    source: PathLike | None = None,
    *,
    output: PathLike,
    udp: str | None = None,
    tcp: str | None = None,
    serial: str | None = None,
    driver: str | None = None,
    commands: Channels | None = None,
    measures: Channels | None = None,
    units: Mapping[str, str] | None = None,
    rates: Mapping[str, float] | None = None,
    **settings: Any,
) -> Path:
    """Build an adapter FMU from a rig's TOML file, from the keywords, or from both. Nothing is sent to the rig.

    `commands` maps names to limits, which are required; `measures` maps names to limits or None. `settings` are the
    file's other keys: `timeout`, `resend`, `step`, `baud`, `local_port` and a driver's `options`.
    """
    path = writable(output, *filter(None, [source, driver and driver.rpartition(":")[0]]))
    check_suffix(path, "an FMU", ".fmu")
    channels, keys = {"commands": commands, "measures": measures}, {"unit": units or {}, "rate": rates or {}}
    config = rig_configuration(source, channels, keys, udp=udp, tcp=tcp, serial=serial, driver=driver, **settings)
    package = {file.name: file.read_bytes() for file in sorted(Path(runtime.__file__).parent.glob("*.py"))}
    stored = json.dumps(config, indent=1).encode()
    digest = hashlib.sha256(b"".join([*package.values(), stored])).hexdigest()
    identifier = f"adapter_{digest[:12]}"
    files = {
        "modelDescription.xml": _model_description(config, path.stem, identifier, f"{{{uuid.UUID(digest[:32])}}}"),
        f"resources/{CONFIG}": stored,
        **pythonfmu_files(identifier, package),
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def _model_description(config: Config, name: str, identifier: str, token: str) -> bytes:
    commands, measures = config["commands"], config["measures"]
    root = add_element(
        None,
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=name,
        guid=token,
        description=f"Moves the test rig at {config['address']} ({config['protocol']})",
        generationTool=TOOL,
        variableNamingConvention="flat",
    )
    flags = {"canHandleVariableCommunicationStepSize": True, "canNotUseMemoryManagementFunctions": True}
    add_element(root, "CoSimulation", modelIdentifier=identifier, canGetAndSetFMUstate=False, **flags)
    _add_units(root, ["s", *(channel["unit"] for channel in commands + measures)])
    if config["step"]:
        add_element(root, "DefaultExperiment", stepSize=config["step"])
    variables = add_element(root, "ModelVariables")

    def declare(name: str, kind: str, text: str, role: Mapping[str, str], **typed: Any) -> None:
        general = {"name": name, "valueReference": len(variables), "description": text or None}
        add_element(add_element(variables, "ScalarVariable", **general, **role), kind, **typed)

    for channel in commands + measures:
        limits = {"min": channel["low"], "max": channel["high"]}
        typed = {key: limit for key, limit in limits.items() if abs(limit) < sys.float_info.max}
        is_command = "rate" in channel
        typed |= {"unit": channel["unit"] or None, "start": channel["start"] if is_command else None}
        role = {"causality": "input" if is_command else "output"}
        declare(channel["name"], "Real", channel["description"], role, **typed)
    for each in PARAMETERS:
        kind, text = _OWN_VARIABLES[each]
        role = {"causality": "parameter", "variability": "fixed"}
        declare(each, kind, text, role, start=config[each], unit="s" if kind == "Real" else None)
    for each in COUNTERS:
        declare(each, *_OWN_VARIABLES[each], {"causality": "local", "variability": "discrete"})
    # No feed-through: a measurement changes only in a step, so no loop solver has a reason to probe the rig.
    structure = add_element(root, "ModelStructure")
    for group in (add_element(structure, "Outputs"), add_element(structure, "InitialUnknowns")):
        for index in range(len(measures)):
            add_element(group, "Unknown", index=len(commands) + index + 1, dependencies="")
    return bytes(tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True))


def _add_units(root: Element, names: list[str]) -> None:
    definitions = add_element(root, "UnitDefinitions")
    for unit in map(parse_unit, dict.fromkeys(filter(None, names))):
        element = add_element(definitions, "Unit", name=unit.name)
        if unit.exponents is not None:
            powers = {symbol: power for symbol, power in zip(BASE_UNITS, unit.exponents, strict=True) if power}
            add_element(element, "BaseUnit", **powers, factor=unit.factor, offset=unit.offset or None)
