"""The files of a pythonfmu FMU, which needs Python and NumPy where it runs."""

import hashlib
import json
import uuid
from importlib.metadata import distribution
from pathlib import Path

import pythonfmu

from pysurr.exporters.layout import HALVINGS, LONGEST_STEP, RUNGS, SNAP, Layout
from pysurr.exporters.model_description import model_description
from pysurr.exporters.templating import render
from pysurr.surrogates import storage

_RUNTIME = Path(__file__).with_name("runtime")


def python_files(layout: Layout, identifier: str) -> dict[str, bytes]:
    surrogate = layout.surrogate
    increment, doublings = layout.traced.shortest_increment or (None, 0)
    plan = {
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
        "layout.json": json.dumps(plan).encode(),
        **{path.name: path.read_bytes() for path in sorted(_RUNTIME.glob("*.py"))},
    }
    digest = hashlib.sha256(b"".join([*package.values(), storage.files(surrogate)[storage.DEFINITION]])).hexdigest()
    # Python keeps one module per name, so two FMUs that shared a name would both run the first one's code.
    unique = f"{identifier}_{digest[:12]}"
    description = model_description(layout, unique, f"{{{uuid.UUID(digest[:32])}}}", fmi=2, native=False)
    return {"modelDescription.xml": description, **pythonfmu_files(unique, package)}


def pythonfmu_files(identifier: str, package: dict[str, bytes]) -> dict[str, bytes]:
    """pythonfmu's binaries and loader, around a package whose module `slave` has a class `Slave`."""
    home = Path(pythonfmu.__file__).parent
    licences = [path for path in distribution("pythonfmu").files or () if path.name.startswith("LICENSE")]
    files = {
        "resources/slavemodule.txt": identifier.encode(),
        f"resources/{identifier}.py": render("loader.py.jinja", identifier=identifier).encode(),
        **{f"resources/{identifier}_code/{name}": content for name, content in package.items()},
        **{f"resources/pythonfmu/{path.name}": path.read_bytes() for path in sorted(home.glob("*.py"))},
        **{f"documentation/licenses/pythonfmu/{path.name}": path.read_binary() for path in licences},
    }
    for binary in sorted(home.glob("resources/binaries/*/*")):
        files[f"binaries/{binary.parent.name}/{identifier}{binary.suffix}"] = binary.read_bytes()
    return files
