import errno
import os
import stat
import sys
from pathlib import Path

import pytest

from cosim.errors import InputError
from cosim.files import Scratch, WriteError, cache_folder, cached, replacing, writable

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def fill_disk(draft):
    draft.write_text("half")
    raise OSError(errno.ENOSPC, "full")


@pytest.fixture
def earlier(tmp_path):
    (path := tmp_path / "result.csv").write_text("earlier")
    return path


def test_a_full_disk_is_named_and_leaves_only_the_earlier_result(earlier):
    with pytest.raises(WriteError, match=r"result\.csv.*Make room"), replacing(earlier) as draft:
        fill_disk(draft)
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


def test_a_draft_that_cannot_be_made_again_survives_a_full_disk(earlier):
    with pytest.raises(WriteError, match=r"is in .*partial"), replacing(earlier, keep_draft=True) as draft:
        fill_disk(draft)
    assert (earlier.read_text(), draft.read_text()) == ("earlier", "half")


def test_a_result_is_kept_when_another_program_holds_its_file(earlier, monkeypatch):
    def refuse(*paths):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(WriteError, match=r"new result is in .*partial"), replacing(earlier) as draft:
        draft.write_text("new")
    assert (earlier.read_text(), draft.read_text()) == ("earlier", "new")


def test_a_full_cache_and_a_full_temporary_folder_have_their_own_remedies(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path))
    with pytest.raises(WriteError, match="PYSURR_CACHE"):
        cached("compiled", "entry", fill_disk)
    assert cached("compiled", "entry", lambda draft: draft.write_text("whole")).read_text() == "whole"
    with pytest.raises(WriteError, match="TMPDIR"), replacing(tmp_path / "result.csv"), Scratch() as folder:
        fill_disk(folder / "file")
    assert not folder.parent.exists()


def test_the_longest_file_name_can_be_written(tmp_path):
    with replacing(path := tmp_path / f"{'n' * (251 if os.name == 'posix' else 99)}.csv") as draft:
        draft.write_text("new")
    assert path.read_text() == "new"


@posix_only
@pytest.mark.parametrize("permissions", [0o600, 0o664])
def test_a_replaced_result_keeps_its_permissions(earlier, permissions):
    earlier.chmod(permissions)
    with replacing(earlier) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600
    assert mode(earlier) == permissions


@posix_only
def test_the_cache_and_temporary_folders_are_private(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path))
    tmp_path.chmod(0o755)
    with Scratch() as folder:
        assert mode(cache_folder("campaigns")) == mode(folder.parent) == 0o700


def test_write_protection_is_honoured(earlier, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path))
    entry = cached("compiled", "old", Path.touch)
    monkeypatch.setattr(os, "access", lambda path, mode: path == Path(os.devnull))  # root may write anywhere
    with pytest.raises(InputError, match="write-protected"):
        writable(earlier)
    assert cached("compiled", "old", Path.touch) == entry
    with pytest.raises(WriteError, match="PYSURR_CACHE"):
        cached("compiled", "new", Path.touch)
    assert writable(os.devnull)
