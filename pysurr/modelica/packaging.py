"""Prepares OpenModelica's output for others to use, and packs it."""

import hashlib
import os
import re
import uuid
import zipfile
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from pysurr.modelica.omc import Omc
from pysurr.modelica.repairs import repair
from pysurr.modelica.translate import Translation

_DESCRIPTION = "modelDescription.xml"
# In a model's code, a path that is neither a source file's nor a class's folder is a value, such as a table's file.
_ONLY_AS_SOURCE = rb'(?:(?=/[^"\n]*\.mo\b)|(?<=modelDir = "%(path)s)|(?<=_dir_data "%(path)s))'


def tidy(omc: Omc, translation: Translation) -> str:
    """Take this machine's paths, the date and known faults out of the FMU, and return a digest of what is left.

    The GUID, which OpenModelica draws at random, is derived from that digest.
    """
    tree = translation.tree
    repair(tree / "sources")
    description = etree.parse(tree / _DESCRIPTION)
    drawn = description.getroot().attrib["guid"].encode()
    description.getroot().set("modelName", translation.model)
    del description.getroot().attrib["generationDateAndTime"]
    for interface in description.iterfind("CoSimulation"):
        # The inputs' derivatives are accepted and then ignored.
        interface.set("canInterpolateInputs", "false")
    for variable in description.iterfind("ModelVariables/ScalarVariable"):
        variable.set("name", _standard_name(variable.attrib["name"]))
    description.write(tree / _DESCRIPTION, encoding="UTF-8", xml_declaration=True)

    private = {omc.program.parent.parent: "OpenModelica", omc.home: "OpenModelica", translation.folder: "."}
    users: set[Path] = set()
    # A model finds the files that it brings along under their original paths.
    if not any(path.is_dir() for path in (tree / "resources").iterdir()):
        folders = {file.parent.parent if file.name == "package.mo" else file.parent for file in translation.loaded}
        users = {folder for folder in folders if len(folder.parts) > 1}
    generated = [tree / _DESCRIPTION, *_files((tree / "sources").iterdir()), *_files(tree.glob("resources/*.json"))]
    for file in generated:
        text = file.read_bytes()
        for folder in sorted({*private, *users}, key=lambda path: -len(str(path))):
            path = re.escape(os.fsencode(folder))
            may_be_value = folder not in private and file.suffix in (".c", ".h", ".xml")
            rest = _ONLY_AS_SOURCE % {b"path": path} if may_be_value else b""
            text = re.sub(path + rb'(?=[/"\s])' + rest, private.get(folder, ".").encode(), text)
        file.write_bytes(text)

    digest = hashlib.sha256()
    for file in _files(tree.rglob("*")):
        content = file.read_bytes().replace(drawn, b"")
        digest.update(os.fsencode(file.relative_to(tree)) + hashlib.sha256(content).digest())
    derived = f"{{{uuid.UUID(bytes=digest.digest()[:16])}}}".encode()
    for file in generated:
        file.write_bytes(file.read_bytes().replace(drawn, derived))
    return digest.hexdigest()


def pack(tree: Path, destination: Path) -> None:
    with zipfile.ZipFile(destination, "w") as archive:
        for file in _files(tree.rglob("*")):
            entry = zipfile.ZipInfo(file.relative_to(tree).as_posix())
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)


def _standard_name(name: str) -> str:
    """FMI spells der(der(x)) as der(x,2)."""
    nested = re.match(r"(der\(){2,}", name)
    order = nested[0].count("(") if nested else 0
    return f"der({name[4 * order : -order]},{order})" if order else name


def _files(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if path.is_file())
