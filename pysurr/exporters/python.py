"""The files of a pythonfmu FMU, which needs Python and NumPy where it runs."""

import hashlib
import json
import uuid
from importlib.metadata import distribution
from pathlib import Path

import casadi

from cosim.errors import InputError
from cosim.fmu.toolchain import Platform, host_platform, package_folder
from pysurr.exporters.layout import HALVINGS, LONGEST_STEP, RUNGS, SNAP, Layout
from pysurr.exporters.model_description import model_description
from pysurr.exporters.scalar_code import ARITHMETIC, Writer
from pysurr.exporters.templating import render
from pysurr.surrogates import storage
from pysurr.surrogates.symbolic import operation_count, trace

_RUNTIME = Path(__file__).with_name("runtime")
_DEPENDENCIES = """This FMU needs Python 3.10 or later in the process that loads it, and a surrogate also needs NumPy.
A program that is not written in Python must have Python's library loaded: on Linux through LD_PRELOAD, and on Windows
by having Python on the PATH. Unpack the FMU to a folder whose path has only ASCII letters.
"""
_OPERATIONS = {
    **ARITHMETIC,
    **dict.fromkeys(("POW", "CONSTPOW"), "pow({0}, {1})"),
    "SQ": "({0}**2)",
    "SIGN": "(((signed := {0}) > 0) - (signed < 0))",
    "FLOOR": "floor({0})",
    "LT": "({0} < {1})",
    "LE": "({0} <= {1})",
    "EQ": "({0} == {1})",
    "NE": "({0} != {1})",
    "NOT": "(not {0})",
    "AND": "bool({0} and {1})",
    "OR": "bool({0} or {1})",
    "IF_ELSE_ZERO": "({1} if {0} else 0.0)",
}
_FLOAT_OPERATIONS_PER_NUMPY_CALL = 40
"""About how many take the same time."""


def require_binaries(platforms: list[Platform]) -> None:
    """The FMU gets whichever binaries pythonfmu brings, so a platform that was asked for must be among them."""
    binaries = package_folder("pythonfmu") / "resources" / "binaries"
    for platform in platforms:
        is_other_processor = platform.name == "aarch64-linux" and platform != host_platform()
        if is_other_processor or not (binaries / platform.fmi2_folder).is_dir():
            raise InputError(f"pythonfmu has no binary for {platform.name}. Use --format native.")


def python_files(layout: Layout, identifier: str) -> dict[str, bytes]:
    surrogate = layout.surrogate
    increment, doublings = layout.traced.shortest_increment or (None, 0)
    scalar_code = _scalar_code(layout)
    plan = {
        "has_scalar_code": scalar_code is not None,
        "variables": [
            {key: getattr(slot.port, key) for key in ("name", "type", "start", "tunable")} | {"role": slot.role}
            for slot in layout.slots
        ],
        "shortest_increment": None if increment is None else increment.tolist(),
        "rungs": {"below": doublings - HALVINGS, "halvings": HALVINGS, "count": RUNGS},
        "snap": SNAP,
        "longest_step": LONGEST_STEP,
    }
    package = {
        "equations.py": Path(str(surrogate.equations.__file__)).read_bytes(),
        **({"scalar.py": scalar_code.encode()} if scalar_code else {}),
        "layout.json": json.dumps(plan).encode(),
        **{path.name: path.read_bytes() for path in sorted(_RUNTIME.glob("*.py"))},
    }
    digest = hashlib.sha256(b"".join([*package.values(), storage.files(surrogate)[storage.DEFINITION]])).hexdigest()
    # Python keeps one module per name, so two FMUs that shared a name would both run the first one's code.
    unique = f"{identifier}_{digest[:12]}"
    description = model_description(layout, unique, f"{{{uuid.UUID(digest[:32])}}}", fmi=2, native=False)
    return {"modelDescription.xml": description, **pythonfmu_files(unique, package)}


def _scalar_code(layout: Layout) -> str | None:
    traced, matrices = layout.traced, trace(layout.surrogate, casadi.MX)
    scalar_count, matrix_count = (operation_count(each.evolve, each.outputs) for each in (traced, matrices))
    if scalar_count > _FLOAT_OPERATIONS_PER_NUMPY_CALL * matrix_count:
        return None
    arguments = {name: [f"{name}{index}" for index in range(getattr(traced, name).numel())] for name in ("x", "v")}
    functions = []
    for name in ("evolve", "outputs"):
        writer = Writer(_OPERATIONS, "t{}")
        function = casadi.Function(name, [traced.x, traced.v], [getattr(traced, name)], {"cse": True})
        (results,) = writer.expressions(function, list(arguments.values()))
        functions.append({"name": name, "arguments": arguments.items(), "shared": writer.shared, "results": results})
    return render("scalar.py.jinja", functions=functions)


def pythonfmu_files(identifier: str, package: dict[str, bytes]) -> dict[str, bytes]:
    """pythonfmu's binaries and loader, around a package whose module `slave` has a class `Slave`."""
    home = package_folder("pythonfmu")
    licences = [path for path in distribution("pythonfmu").files or () if path.name.startswith("LICENSE")]
    files = {
        "documentation/externalDependencies.txt": _DEPENDENCIES.encode(),
        "resources/slavemodule.txt": identifier.encode(),
        f"resources/{identifier}.py": render("loader.py.jinja", identifier=identifier).encode(),
        **{f"resources/{identifier}_code/{name}": content for name, content in package.items()},
        **{f"resources/pythonfmu/{path.name}": path.read_bytes() for path in sorted(home.glob("*.py"))},
        **{f"documentation/licenses/pythonfmu/{path.name}": path.read_binary() for path in licences},
    }
    for binary in sorted(home.glob("resources/binaries/*/*")):
        files[f"binaries/{binary.parent.name}/{identifier}{binary.suffix}"] = binary.read_bytes()
    return files
