"""Reads the TOML files that users write, and words what is wrong with them."""

import dataclasses
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from cosim.errors import InputError, unknown_name
from cosim.reading import read_text

MAX_TOML_BYTES = 16 << 20
MAX_DEPTH = 64

Kind = TypeVar("Kind")

_HINTS = {
    "\u00a0": "Replace its non-breaking spaces with plain ones.",
    r"[“”„‘’]": "Use straight quotation marks.",
    r'"[^"]*\\': "Write paths with forward slashes, or in 'single quotes'.",
    r"=\s*-?\d+,\d": "Write numbers with a decimal point.",
    r"=\s*-?(\.\d|\d+\.(\D|$))": "Put a digit on both sides of a decimal point.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"^\s*[\w.]+[\[(].*=": "Put a name that has brackets in quotation marks.",
    r"=\s*-?[\d.]+\s*[a-df-z]": "Write the number without its unit.",
    r"=\s*(?!true|false)[A-Za-z./]": "Put text in quotation marks.",
}
_ESCAPES = str.maketrans({"\b": "/b", "\t": "/t", "\n": "/n", "\f": "/f", "\r": "/r", "\\": "/"})


def read_toml(path: Path, version: int) -> dict[str, Any]:
    """The file's content without its `version` key, which may be left out but not be newer than `version`."""
    return parse_toml(read_text(path, MAX_TOML_BYTES), str(path), version)


def parse_toml(text: str, where: str, version: int) -> dict[str, Any]:
    too_deep = InputError(f"{where} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    # The parser takes quadratic time over a key of very many parts.
    if re.search(rf"(?m)^[ \t\[]*+(?:[^.=\n#,]*+\.){{{MAX_DEPTH}}}", text):
        raise too_deep
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1].strip()[:200]
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, line)), "Correct that line.")
        if re.search("overwrite|twice", str(error)):
            hint = "Give each key and each [table] only once."
        raise InputError(f"{where} is not valid TOML: {error}. {hint}\n    {line}") from None
    level: list[Any] = [content]
    for _ in range(MAX_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for each in nested for inner in each if isinstance(inner, dict | list)]
    if level:
        raise too_deep
    found = content.pop("version", version)
    if type(found) is not int or found < 1:
        raise InputError(f"{where}: the version must be a whole number, as in version = {version}.")
    if found > version:
        raise InputError(f"{where} has format version {found}, and this pysurr reads up to {version}. Upgrade pysurr.")
    return content


def validated(kind: type[Kind], content: object, where: object, key: str = "") -> Kind:
    """`content` as a dataclass or pydantic model. `where` names the file, and `key` the place in it.

    Dataclasses refuse unknown keys; a model must ask for that with `extra="forbid"`.
    """
    try:
        return _adapter(kind).validate_python([content])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the news.
        unknown = ("extra_forbidden", "unexpected_keyword_argument")
        fault = min(error.errors(), key=lambda each: each["type"] not in unknown)
    location = fault["loc"][1:]
    if fault["type"] in unknown:
        place = _dotted(key, location[:-1])
        raise unknown_name(
            "key", str(location[-1]), _keys_at(kind, location[:-1]), f"{place} of {where}".removeprefix(" of ")
        )
    place = _dotted(key, location)
    if fault["type"] == "missing":
        raise InputError(f"{where}: {place} is missing. Add it.")
    if fault["type"] == "value_error":
        raise InputError(f"{where}: {f'{place}: ' if place else ''}{fault['ctx']['error']}")
    wanted = re.sub("a (valid )?dictionary.*", "a table", fault["msg"].removeprefix("Input ").partition(", unable")[0])
    wanted = "should be a list" if "Sequence" in wanted else wanted
    raise InputError(f"{where}: {place} {wanted}, not {repr(fault['input'])[:60]}.")


def flattened(
    table: dict[str, Any], where: object, is_leaf: Callable[[dict], bool] = lambda _: False
) -> dict[str, Any]:
    """A table keyed by whole dotted names, so that `beam.alpha` and `"beam.alpha"` mean the same."""

    def leaves(prefix: str, inner: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in inner.items():
            if isinstance(value, dict) and not is_leaf(value):
                yield from leaves(f"{prefix}{key}.", value)
            else:
                yield prefix + key, value

    flat: dict[str, Any] = {}
    for name, value in leaves("", table):
        if name in flat:
            raise InputError(f"{where} gives '{name}' twice. Remove one.")
        flat[name] = value
    return flat


def path_from(folder: Path, text: str) -> Path:
    r"""A path written in a file in `folder`. In "fmus\beam.fmu" TOML sees a backspace, where the user meant none."""
    if "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    return (folder / os.path.expanduser(text.translate(_ESCAPES))).absolute()  # noqa: PTH111 (Path's may raise)


@cache
def _adapter(kind: Any) -> TypeAdapter:
    # Wrapped in a list because pydantic configures a plain dataclass only from outside.
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid"))


def _dotted(key: str, location: Sequence[str | int]) -> str:
    # Pydantic adds the name of each member of a union that it tried.
    steps = (step for step in location if not re.fullmatch(r"str|int|float|bool|[a-z-]+\[.*\]", str(step)))
    return (key + "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps)).lstrip(".")


def _keys_at(kind: Any, location: Sequence[str | int]) -> list[str]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    elif dataclasses.is_dataclass(kind):
        fields = get_type_hints(kind)
    else:
        return [key for inner in get_args(kind) for key in _keys_at(inner, location)]
    for position, step in enumerate(location):
        if step in fields:
            return _keys_at(fields[str(step)], location[position + 1 :])
    return list(fields)
