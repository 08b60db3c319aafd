import ctypes

from cosim.fmu.describe import describe
from cosim.fmu.sources import compiled
from tests.files.archives import description, zipped


def test_headers_listed_among_the_sources_are_included_not_compiled(tmp_path):
    listed = '<SourceFiles><File name="m.c"/><File name="lib/part.h"/></SourceFiles>'
    files = {
        "sources/lib/part.h": "static number part = 7;",  # no unit by itself
        "sources/m.c": 'typedef int number;\n#include "part.h"\nint answer(void) { return part; }',
    }
    files["modelDescription.xml"] = description(before=f'<CoSimulation modelIdentifier="m">{listed}</CoSimulation>')
    path = zipped(tmp_path / "m.fmu", files)
    assert ctypes.CDLL(str(compiled(describe(path), "m"))).answer() == 7
