import os
import subprocess
import sys
from contextlib import closing

import pytest

import cosim
import pysurr
from cosim.process import Process
from tests.master.fmus import lag, scripted

OUTPUT = {"y": ("Real", "output", 0.0)}


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_a_small_run_loads_no_heavy_library(tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import pysurr.__main__"
    loaded = set(python(code, "run", lag(), "-o", tmp_path / "out.csv").split())
    assert "cosim.master.run" in loaded
    assert not loaded & {"polars", "pyarrow", "pydantic", "rich", "scipy", "fmpy", "llvmlite", "numba"}


@pytest.mark.skipif(sys.platform == "win32", reason="calls the C library")
def test_what_c_code_prints_survives_a_crash_of_the_commands_worker(cli):
    fmu = scripted(OUTPUT, "ctypes.CDLL(None).puts(b'from C')\nprint('from Python')\nctypes.string_at(0)")
    complaint = cli("run", fmu, "-o", "out.csv", status=1).stderr
    assert "crashed (segmentation fault)" in complaint
    assert "from C" in complaint
    assert "from Python" in complaint


@pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
def test_children_are_copies_only_until_there_is_a_thread():
    code = """
from pathlib import Path
from cosim.process import Process
children = [Process("pathlib:Path", "/proc/self/cmdline", fork=True) for _ in range(2)]
children[0].call("exists")
children.append(Process("pathlib:Path", "/proc/self/cmdline", fork=True))
print(*(child.call("read_text") == Path("/proc/self/cmdline").read_text() for child in children))
children[0].dismiss()
print(*(child.alive for child in children))
"""
    assert python(code).splitlines() == ["True True False", "False True True"]


def test_a_child_finds_what_the_caller_put_first_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "own_library.py").write_text("Text = str")
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Process("own_library:Text", "found")) as child:
        assert child.call("upper") == "FOUND"


def test_the_first_run_says_that_it_is_compiling(tmp_path):
    code = "import cosim, sys; cosim.run(sys.argv[1], progress=lambda activity, _: 'Compiling' in activity and exit())"
    python(f"{code}; exit(1)", lag(), env=os.environ | {"PYSURR_CACHE": str(tmp_path)})


@pytest.mark.parametrize("package", [cosim, pysurr])
def test_public_names_can_be_completed(package):
    assert {"run", "read_table", "RunFailed"} <= set(dir(package))
    with pytest.raises(AttributeError, match=f"'{package.__name__}' has no attribute 'simulate'"):
        package.simulate  # noqa: B018


def test_a_plot_is_refused_if_the_output_cannot_be_read_back(tmp_path):
    with pytest.raises(cosim.InputError, match="must be a file"):
        cosim.run(lag(), output=os.devnull, plot=tmp_path / "plot.png")
