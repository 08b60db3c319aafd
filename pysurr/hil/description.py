"""What an adapter is told about its rig, from a TOML file and from options."""

import ast
import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from cosim.errors import InputError, unknown_name
from cosim.files import PathLike
from cosim.hil.devices import VERSION, Config
from cosim.hil.runtime import wire
from cosim.reading import read_text
from cosim.toml_files import path_from, read_toml, validated

MAX_CHANNELS = 128
"""In each direction, so that a frame fits one Ethernet packet."""
MAX_DRIVER_BYTES = 4 << 20
FASTEST_STROKE_SECONDS = 0.02
"""Without a rate limit of its own, a command may cross its whole range in this time."""
LARGEST_JUMP = 0.1
"""And it may move by this share of its range in one step, however long."""
PROTOCOLS = ("udp", "tcp", "serial", "driver")
RESERVED = ("time", "timeout", "resend", "address", "paced", "resent", "rejected")

Channels = Mapping[str, tuple[float, float] | Mapping[str, Any] | None]
"""By name: the limits, or the keys of a channel's table in a rig file."""


class _Measure(BaseModel, extra="forbid"):
    limits: tuple[float, float] | None = None
    unit: str = ""
    start: float | None = None
    quantity: Literal["displacement", "velocity", "acceleration", "force"] | None = None
    description: str = ""


class _Command(_Measure):
    rate: float | None = None


class _Rig(BaseModel, extra="forbid"):
    udp: str | None = None
    tcp: str | None = None
    serial: str | None = None
    driver: str | None = None
    baud: int = 115200
    local_port: int = 0
    options: dict[str, Any] = {}
    timeout: float = 0.5
    resend: float = 0.05
    step: float | None = None
    commands: dict[str, _Command] = {}
    measures: dict[str, _Measure] = {}


def rig_configuration(
    source: PathLike | None,
    channels: Mapping[str, Channels | None],
    keys: Mapping[str, Mapping[str, Any]],
    **given: Any,
) -> Config:
    """`channels` add to the file's commands and measures, `keys` set one key by channel, and `given` the rest."""
    content = {} if source is None else read_toml(Path(source), VERSION)
    where = source or "the adapter's options"
    validated(_Rig, content, where)
    folder = Path() if source is None or given.get("driver") else Path(source).parent
    if any(given.get(protocol) for protocol in PROTOCOLS):
        content = {key: value for key, value in content.items() if key not in PROTOCOLS}
    content |= {key: value for key, value in given.items() if value is not None}
    for group, added in channels.items():
        for name, entry in (added or {}).items():
            update = entry if isinstance(entry, Mapping) else {} if entry is None else {"limits": entry}
            content.setdefault(group, {}).setdefault(name, {}).update(update)
    for key, values in keys.items():
        known = content.get("commands", {}) | ({} if key == "rate" else content.get("measures", {}))
        for name, value in values.items():
            if name not in known:
                raise unknown_name("command" if key == "rate" else "channel", name, known, f"the {key}s")
            known[name][key] = value
    rig = validated(_Rig, content, where)

    _check_names(rig)
    if not (0 < rig.timeout < math.inf and 0 <= rig.resend < math.inf and 0 < (rig.step or 1) < math.inf):
        raise InputError("The timeout and the step must be seconds above 0, and resend 0 or more.")
    if not (rig.baud > 0 and 0 <= rig.local_port < 65536):
        raise InputError("The baud rate must be above 0, and the local port from 0 to 65535.")
    config = {
        "version": VERSION,
        **_link(rig, folder),
        **rig.model_dump(include={"baud", "local_port", "timeout", "resend", "step"}),
        "paced": True,
        "commands": [_command(name, channel) for name, channel in rig.commands.items()],
        "measures": [_channel(name, channel, "force") for name, channel in rig.measures.items()],
    }
    for group in ("commands", "measures") if rig.tcp else ():
        order = [wire.QUANTITIES.index(channel["quantity"]) for channel in config[group]]
        if order != sorted(order):
            raise InputError(f"OpenFresco's protocol needs the {group} in the order {', '.join(wire.QUANTITIES)}.")
    return config


def _check_names(rig: _Rig) -> None:
    if not rig.commands:
        raise InputError("An adapter needs a command with limits, such as --command u=-0.01:0.01.")
    if not rig.measures:
        raise InputError("An adapter needs a measurement, such as --measure r.")
    if max(len(rig.commands), len(rig.measures)) > MAX_CHANNELS:
        raise InputError(f"An adapter has at most {MAX_CHANNELS} commands and as many measurements.")
    for name in (*rig.commands, *rig.measures):
        if name in RESERVED or (name in rig.commands and name in rig.measures):
            raise InputError(f"The adapter already has a variable named '{name}'. Give the channel another name.")
        if not name.strip() or not name.isprintable():
            raise InputError(f"The channel name {name!r} is empty or unprintable. Give it another name.")


def _link(rig: _Rig, folder: Path) -> Config:
    chosen = [protocol for protocol in PROTOCOLS if getattr(rig, protocol)]
    if len(chosen) != 1:
        raise InputError(
            f"Name {'only ' * bool(chosen)}one way to the rig: --udp HOST:PORT, --tcp HOST:PORT, --serial DEVICE or "
            "--driver FILE.py:CLASS. There is no default."
        )
    protocol, address = chosen[0], getattr(rig, chosen[0])
    if protocol == "driver":
        driver = _driver(address, folder, rig.options)
        return {"protocol": protocol, "address": driver["name"], "driver": driver}
    if protocol != "serial":
        try:
            if not wire.split_address(address)[1]:
                raise ValueError(f"the address '{address}' has port 0")
        except ValueError as error:
            raise InputError(f"Cannot use the rig: {error}. Write it as in 127.0.0.1:5005.") from None
    return {"protocol": protocol, "address": address}


def _driver(text: str, folder: Path, options: dict[str, Any]) -> Config:
    """The file is parsed and not run, since importing a vendor's library may already touch the hardware."""
    file, _, name = text.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"The driver '{text}' needs the form FILE.py:CLASS.")
    path = path_from(folder, file)
    source = read_text(path, MAX_DRIVER_BYTES)
    try:
        classes = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
        json.dumps(options)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid Python: {error}.") from None
    except TypeError:
        raise InputError("A driver's options must be numbers, text, lists and tables.") from None
    if name not in classes:
        raise unknown_name("class", name, classes, str(path))
    methods = {node.name for node in classes[name].body if isinstance(node, ast.FunctionDef)}
    if not classes[name].bases and (missing := {"exchange", "stop"} - methods):
        raise InputError(
            f"The class {name} lacks the method {min(missing)}. It needs exchange(time, commands) and stop()."
        )
    return {"file": str(path.name), "name": name, "source": source, "options": options}


def _channel(name: str, channel: _Measure, quantity: str) -> Config:
    low, high = channel.limits or (-math.inf, math.inf)
    if not low < high:
        raise InputError(f"The limits of '{name}' are {low:g} to {high:g}. Give the lower one first.")
    # The largest floats let one comparison refuse infinity and NaN too.
    low, high = max(low, -sys.float_info.max), min(high, sys.float_info.max)
    start = min(max(0.0, low), high) if channel.start is None else channel.start
    if not low <= start <= high:
        raise InputError(f"'{name}' starts at {start:g}, outside its limits. Change one of them.")
    fields = {"unit": channel.unit, "description": channel.description, "quantity": channel.quantity or quantity}
    return {"name": name, "low": low, "high": high, "start": start, **fields}


def _command(name: str, channel: _Command) -> Config:
    if channel.limits is None or not math.isfinite(channel.limits[1] - channel.limits[0]):
        raise InputError(
            f"The command '{name}' needs finite limits, as in {name}=-0.01:0.01 or limits = [-0.01, 0.01]."
        )
    config = _channel(name, channel, "displacement")
    rate = (config["high"] - config["low"]) / FASTEST_STROKE_SECONDS if channel.rate is None else channel.rate
    if not 0 < rate < math.inf:
        raise InputError(f"The rate limit of '{name}' must be a finite number above 0, not {rate}.")
    if channel.start is None and config["start"]:
        raise InputError(
            f"The limits of '{name}' leave out 0. Give it a start in the rig file: where the actuator stands."
        )
    return config | {
        "rate": rate,
        "jump": LARGEST_JUMP * (config["high"] - config["low"]) if channel.rate is None else None,
    }
