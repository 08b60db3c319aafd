"""The commands under a limit on the size of files, which fails their writes as a full disk does."""

import os
import subprocess
import sys

import pytest

from cosim.master.board import BOARD_BYTES
from tests.master.fmus import lag
from tests.modelica.support import built, needs_modelica

resource = pytest.importorskip("resource")
_LIMITED = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0})); import pysurr.__main__"


@pytest.fixture
def without_room(tmp_path):
    """Runs a command whose output exists, checks that it fails and leaves all as it was, and returns its message."""

    def call(limit, *arguments, output):
        (tmp_path / output).write_text("earlier")
        (temporary := tmp_path / "temporary").mkdir()
        before = set(tmp_path.rglob("*"))
        command = [sys.executable, "-B", "-c", _LIMITED.format(limit), *map(str, arguments), "-o", output]
        environment = os.environ | {"TMPDIR": str(temporary)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
        assert (tmp_path / output).stat().st_size == len("earlier")
        assert set(tmp_path.rglob("*")) == before
        return done.stderr

    return call


def test_a_run_that_fills_the_disk_half_way(without_room):
    message = without_room(BOARD_BYTES, "run", lag(), "--stop", 20, "--step", 1e-5, output="result.csv")
    assert "result.csv: File too large. Make room" in message


def test_a_run_with_no_room_for_temporary_files(without_room):
    assert "TMPDIR" in without_room(1000, "run", lag(), "--stop", 1, output="result.csv")


def test_an_export(without_room):
    assert "Make room" in without_room(1000, "export", lag(), "--platform", "host", output="copy.fmu")


@needs_modelica
def test_a_build_does_not_blame_the_model(without_room, tmp_path):
    built("spring")  # installs the compiler
    (tmp_path / "M.mo").write_text("model M Real x(start = 1, fixed = true); equation der(x) = -x; end M;")
    assert "TMPDIR" in without_room(20_000, "build", "M.mo", output="M.fmu")
