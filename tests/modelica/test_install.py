import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pysurr import RunError, conda
from pysurr.modelica import omc
from pysurr.modelica.build import build
from pysurr.modelica.request import request
from pysurr.modelica.translate import translate
from tests.modelica.support import needs_modelica


@pytest.fixture
def installs(tmp_path, monkeypatch):
    """Stands in for the download, in a cache of the test's own, and lists the prefixes installed into."""
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path / "a cache"))
    prefixes = []

    async def install(title, specs, without, prefix, downloads, progress):
        prefixes.append(prefix)
        (prefix / f"attempt-{len(prefixes)}").mkdir(parents=True)
        if specs == ["fails-once"] and len(prefixes) == 1:
            (downloads / "packages/.half-unpacked").mkdir(parents=True)
            raise RunError("cut off")

    monkeypatch.setattr(conda, "_install", install)
    return prefixes


def test_callers_at_once_share_one_install(installs):
    with ThreadPoolExecutor(4) as pool:
        prefixes = set(pool.map(lambda _: conda.environment("Tool", ["tool"]), range(4)))
    assert installs == list(prefixes)
    assert conda.environment("Tool", ["tool 2.*"]) not in prefixes


def test_broken_off_install_starts_afresh(installs):
    with pytest.raises(RunError):
        conda.environment("Tool", ["fails-once"])
    prefix = conda.environment("Tool", ["fails-once"])
    assert [path.name for path in prefix.glob("attempt*")] == ["attempt-2"]
    assert not any(prefix.parent.glob("downloads/packages/*"))


def test_platform_without_a_package_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(omc, "users_own", lambda: None)
    with pytest.raises(RunError, match=r"openmodelica\.org"):
        build("beam")


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_users_own_compiler_comes_first(tmp_path, monkeypatch, installs):
    program = tmp_path / "omc"
    program.write_text("#!/bin/sh\necho OpenModelica v1.25.1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert omc.find() == omc.Omc(program, "1.25.1")
    assert not installs


@needs_modelica
@pytest.mark.skipif(bool(omc.users_own()), reason="only an installed copy can be placed under a space")
def test_cache_may_have_a_space_in_its_path(tmp_path, monkeypatch):
    downloads = omc.find().home.parent / "downloads"
    (tmp_path / "a cache/conda").mkdir(parents=True)
    (tmp_path / "a cache/conda/downloads").symlink_to(downloads)
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path / "a cache"))
    fractions = []
    compiler = omc.find(lambda _, fraction: fractions.append(fraction))
    assert " " in str(compiler.home)
    assert fractions[-1] == 1
    assert (translate(compiler, request("spring", None, (), {}), tmp_path).tree / "sources/spring.c").is_file()
