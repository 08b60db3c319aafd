"""How a surrogate FMU carries its definition: one JSON file, and the report as its documentation."""

import dataclasses
import json
import math
from typing import TYPE_CHECKING, Any

from cosim.errors import InputError
from cosim.files import PathLike
from cosim.fmu.archive import Archive

if TYPE_CHECKING:
    from pysurr.surrogates.definition import Surrogate

FORMAT = 1
DEFINITION = "resources/surrogate.json"
REPORT = "documentation/index.html"
MAX_BYTES = 64 << 20


def files(surrogate: "Surrogate") -> dict[str, bytes]:
    """What to put in an FMU so that `load` gives the surrogate back."""
    stored = {each.name: getattr(surrogate, each.name) for each in dataclasses.fields(surrogate)}
    report = stored.pop("report")
    arrays = stored.pop("arrays")
    stored = {"format": FORMAT, **_plain(stored)}
    stored["arrays"] = {name: {"shape": each.shape, "values": each.ravel().tolist()} for name, each in arrays.items()}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in stored.items())
    return {DEFINITION: f"{{\n{lines}\n}}\n".encode()} | ({REPORT: report.encode()} if report else {})


def load(path: PathLike) -> "Surrogate":
    """The surrogate in an FMU that pysurr wrote. None of the FMU's code is run."""
    # Imported here because `info` reads definitions too, and must start at once.
    import numpy as np
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    from pysurr.surrogates.definition import Surrogate

    with Archive(path) as archive:
        stored = read_definition(archive)
        if stored is None:
            raise InputError(f"{path} holds no surrogate. Make one from it with: pysurr fit {path} ...")
        if REPORT in archive.entries:
            stored["report"] = _read(archive, REPORT).decode(errors="replace")
    try:
        stored["arrays"] = {
            name: np.array(each["values"], dtype=float).reshape(each["shape"])
            for name, each in stored["arrays"].items()
        }
        return TypeAdapter(list[Surrogate], config=ConfigDict(arbitrary_types_allowed=True)).validate_python([stored])[
            0
        ]
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, " ".join([".".join(map(str, first["loc"][1:])), first["msg"]]).strip()) from None
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise _damaged(path, "its arrays cannot be read") from None


def read_definition(archive: Archive) -> dict[str, Any] | None:
    """The stored JSON object, or None if the FMU is not a surrogate."""
    if DEFINITION not in archive.entries:
        return None
    content = _read(archive, DEFINITION)
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _damaged(archive.path, error) from None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise _damaged(archive.path, "it has no format version")
    if stored["format"] > FORMAT:
        raise InputError(
            f"{archive.path} holds a surrogate in format {stored['format']}, and this pysurr reads up to format "
            f"{FORMAT}. Update pysurr."
        )
    return stored


def _read(archive: Archive, name: str) -> bytes:
    if archive.entries[name].file_size > MAX_BYTES:
        raise InputError(f"{name} in {archive.path} is too large. The limit is {MAX_BYTES >> 20} MiB.")
    with archive.open(name) as stream:
        return stream.read()


def _damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"The surrogate's definition in {path} is damaged ({cause}). Copy or fit it again.")


def _plain(value: Any) -> Any:
    """Standard JSON, in which a number that is not finite becomes null."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, int | float) else str(value)
