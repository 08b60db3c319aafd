"""A result never replaces a file of another kind that was named by mistake."""

import pytest

import pysurr
from tests.exporters.support import exported
from tests.surrogates.cases.linear import lag

LOG = {"time": [0, 1], "y": [0, 1]}
WRITERS = {
    "check": lambda path: pysurr.check(exported(lag()), output=path),
    "calibrate": lambda path: pysurr.calibrate(LOG, model=exported(lag()), parameters={"u": (0, 1)}, report=path),
    "recover": lambda path: pysurr.recover(LOG, model=exported(lag()), unknown="u", report=path),
    "build": lambda path: pysurr.build("beam", output=path),
    "export": lambda path: pysurr.export(lag(), path),
    "export as Modelica": lambda path: pysurr.export(lag(), path, format="modelica"),
    "compensator": lambda path: pysurr.compensator("polynomial", step=0.01, delay=0.02, output=path),
    "adapter": lambda path: pysurr.adapter(output=path),
    "plot": lambda path: pysurr.run(exported(lag()), plot=path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_name_of_another_kind_is_refused(tmp_path, writer):
    (path := tmp_path / "measured.csv").write_text("precious")
    with pytest.raises(pysurr.InputError, match=r"End it in \."):
        WRITERS[writer](path)
    assert path.read_text() == "precious"
