import ctypes
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosim import InputError, describe
from cosim.fmu import archive
from cosim.fmu.binaries import HOST_PLATFORMS, LIBRARY_SUFFIX, library_path, unpack
from tests.files.archives import description, scalar, zipped

XML = description(scalar("x", 1))
LIBRARY = f"binaries/{HOST_PLATFORMS[1]}/m{LIBRARY_SUFFIX}"


def fmu(tmp_path, entries=None, xml=XML):
    return zipped(tmp_path / "modèle 1.fmu", {"modelDescription.xml": xml} | (entries or {}))


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_only_what_runs_is_unpacked(tmp_path, slash):
    names = [LIBRARY, "binaries/other/m.dll", "resources/", "resources/a/b.txt", "sources/m.c", "documentation/a.html"]
    found = describe(fmu(tmp_path, {name.replace("/", slash): "" for name in names}))
    unpack(found, folder := tmp_path / "out")
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert files == {"modelDescription.xml", LIBRARY, "resources/a/b.txt"}
    assert library_path(found, "m", folder) == folder / LIBRARY


def test_a_lone_library_may_have_another_name(tmp_path):
    found = describe(fmu(tmp_path, {LIBRARY.replace("/m.", "/other."): ""}))
    unpack(found, tmp_path / "out")
    assert library_path(found, "m", tmp_path / "out").stem == "other"


@pytest.mark.parametrize("name", ["../x", "resources/../../x", "resources\\..\\..\\x", "/x", "C:\\x"])
def test_paths_that_escape_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="outside the archive"):
        describe(fmu(tmp_path, {name: ""}))


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "note.txt"'])
def test_entities_are_refused(tmp_path, entity):
    with pytest.raises(InputError, match="entities"):
        describe(fmu(tmp_path, xml=f"<!DOCTYPE a [<!ENTITY e {entity}>]>" + description("&e;")))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_ENTRIES", "too many files"),
        ("MAX_INDEX_BYTES", "too many files"),
        ("MAX_UNPACKED_BYTES", "too large"),
        ("LARGE_BYTES", "too large"),
        ("MAX_XML_BYTES", "too large"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, message):
    path = fmu(tmp_path, {f"resources/{number}": bytes(200_000) for number in range(101)})
    monkeypatch.setattr(archive, limit, 100)
    with pytest.raises(InputError, match=message):
        describe(path)


def test_wrong_files_are_named(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        describe(tmp_path / "absent.fmu")
    with pytest.raises(InputError, match="pysurr build"):
        describe(tmp_path / "Motor.mo")
    with pytest.raises(InputError, match="contents, not the folder"):
        describe(zipped(tmp_path / "a.fmu", {"model/modelDescription.xml": XML}))
    with pytest.raises(InputError, match="line 1"):
        describe(fmu(tmp_path, xml=XML[:-30]))


@given(position=st.integers(0, 10_000), byte=st.integers(0, 255), cut=st.booleans())
def test_damage_gives_a_message_or_the_true_content(tmp_path_factory, position, byte, cut):
    path = fmu(tmp_path_factory.mktemp("damaged"))
    content = bytearray(path.read_bytes())
    position %= len(content)
    content[position : None if cut else position + 1] = [byte]
    path.write_bytes(content)
    try:
        assert list(describe(path).variables) == ["x"]
    except InputError as error:
        assert path.name in str(error)


def test_an_fmu_for_other_machines_names_them(tmp_path):
    found = describe(fmu(tmp_path, {"binaries/win32/m.dll": "", "binaries/linux32/m.so": ""}))
    with pytest.raises(InputError, match="linux32, win32 only"):
        unpack(found, tmp_path / "out")


SOURCE = """
#define FMI{0}_FUNCTION_PREFIX m_
#include "fmi{0}Functions.h"
#include "answer.h"
const char* fmi{0}GetVersion(void) {{ return ANSWER; }}
"""
BUILD = """<fmiBuildDescription><BuildConfiguration modelIdentifier="m"><SourceFileSet><SourceFile name="m.c"/>
<PreprocessorDefinition name="ANSWER" value='"built"'/><IncludeDirectory name="inc"/>
</SourceFileSet></BuildConfiguration></fmiBuildDescription>"""
LISTED = '<CoSimulation modelIdentifier="m"><SourceFiles><File name="m.c"/></SourceFiles></CoSimulation>'


@pytest.mark.parametrize("fmi", [2, 3])
def test_sources_are_compiled_once(tmp_path, monkeypatch, fmi):
    if fmi == 2:
        path = fmu(tmp_path, {"sources/answer.h": '#define ANSWER "built"'}, description(before=LISTED))
    else:
        path = fmu(tmp_path, {"sources/inc/answer.h": "", "sources/buildDescription.xml": BUILD}, description(fmi=3))
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("sources/m.c", SOURCE.format(fmi))
    unpack(describe(path), tmp_path / "first")
    monkeypatch.setattr("cosim.fmu.sources.compile_library", None)
    unpack(describe(path), tmp_path / "second")
    library = ctypes.CDLL(str(library_path(describe(path), "m", tmp_path / "second")))
    assert ctypes.CFUNCTYPE(ctypes.c_char_p)((f"fmi{fmi}GetVersion", library))() == b"built"


def test_a_binary_for_another_processor_gives_way_to_the_sources(tmp_path):
    processor = b"\xb7\0" if HOST_PLATFORMS[0].startswith("x86_64") else b"\x3e\0"
    entries = {LIBRARY: b"\x7fELF".ljust(18, b"\0") + processor}
    with pytest.raises(InputError, match="another processor"):
        unpack(describe(fmu(tmp_path, entries)), tmp_path / "refused")
    entries |= {"sources/m.c": "int answer(void) { return 7; }"}
    unpack(found := describe(fmu(tmp_path, entries, description(before=LISTED))), tmp_path / "out")
    assert ctypes.CDLL(str(library_path(found, "m", tmp_path / "out"))).answer() == 7


def test_a_compiler_error_is_shown(tmp_path):
    with pytest.raises(InputError, match=r"(?s)do not compile.*m\.c:1"):
        unpack(describe(fmu(tmp_path, {"sources/m.c": "int ("}, description(before=LISTED))), tmp_path / "out")
