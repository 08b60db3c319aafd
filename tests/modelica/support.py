"""For any test that needs an FMU built from Modelica."""

import hashlib

import pytest

from cosim.files import cache_folder, replacing
from pysurr.modelica import omc
from pysurr.modelica.build import build

needs_modelica = pytest.mark.skipif(
    not omc.installable() and not omc.users_own(), reason="conda-forge has no OpenModelica for this platform"
)


def built(source, **values):
    """The cached FMU of a reference model's name, or of Modelica text that holds one model. Do not change the file."""
    if source.isidentifier():
        return build(source, values=values)
    file = cache_folder("test-models") / hashlib.sha256(source.encode()).hexdigest()[:16] / "model.mo"
    if not file.exists():
        with replacing(file) as draft:
            draft.write_text(source, encoding="utf-8")
    return build(file, values=values)
