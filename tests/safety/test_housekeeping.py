import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from cosim import housekeeping
from cosim.files import cache_folder, cached
from cosim.locking import MARK_FILE

KEY = "0123456789abcdef"


def aged(path, days, size=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    if size or not path.exists():
        path.write_bytes(bytes(size))
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


@contextmanager
def killed_afterwards(code, **environment):
    """Runs `code` in another process, which lives as long as the block. Yields the line that it prints."""
    script = f"from cosim.files import *\nimport time\n{code}\ntime.sleep(600)"
    command = [sys.executable, "-u", "-c", script]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture
def prune(tmp_path, monkeypatch):
    """Does what the first command of a new day does, in a cache with room for 250 kB."""
    monkeypatch.setattr(housekeeping, "MAX_CACHE_BYTES", 250_000)
    monkeypatch.setattr("cosim.files._use_cache", lambda root: None)  # or this process would count as a user
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path))
    for purpose in ("surrogates", "campaigns", "compiled", "systems"):
        cache_folder(purpose)

    def call():
        aged(tmp_path / MARK_FILE, 2)
        housekeeping.join_cache(tmp_path).close()

    return call


def test_the_longest_unused_entries_go_beyond_the_limit(tmp_path, prune):
    newer = [aged(tmp_path / f"surrogates/{KEY}{days}.so", days, 100_000) for days in (10, 20)]
    older = aged(tmp_path / f"campaigns/{KEY}/run.parquet", 30, 100_000).parent
    draft = aged(tmp_path / f"compiled/{KEY}.partial-0123abcd", 0)
    prune()
    assert all(path.exists() for path in newer)
    assert not any(older.parent.glob(f"*{KEY}"))
    assert not draft.exists()


def test_recent_work_tools_and_the_users_own_files_stay(tmp_path, prune):
    recent = aged(tmp_path / f"campaigns/{KEY}/new.parquet", 6, 300_000)
    names = f"campaigns/{KEY}/old.parquet", f"conda/tool-{KEY}/program", "systems/mine.ssp", f"results/{KEY}.csv"
    others = [aged(tmp_path / name, 400, 300_000) for name in names]
    prune()
    assert all(path.exists() for path in (recent, *others))


def test_the_users_files_stay_even_if_they_are_named_like_ours(tmp_path, prune):
    names = "systems/partial-load.ssp", "rigs/partial-load/rig.toml", f"training/{KEY}.csv"
    files = [aged(tmp_path / name, 400, 300_000) for name in names]
    cache_folder("training")
    prune()
    assert all(path.exists() for path in files)


def test_nothing_goes_while_another_process_uses_the_cache(tmp_path, prune):
    with killed_afterwards("print(cache_folder('systems'))", PYSURR_CACHE=str(tmp_path)):
        entry = aged(tmp_path / f"systems/{KEY}/model.fmu", 400, 300_000)
        prune()
        assert entry.exists()
    prune()
    assert not entry.exists()


def test_a_temporary_folder_is_cleared_once_its_process_is_dead(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    foreign = aged(tmp_path / f"{housekeeping.SCRATCH_PREFIX}notes/files/mine.txt", 400)
    with killed_afterwards("print((scratch := Scratch()).path)", TMPDIR=str(tmp_path)) as folder:
        aged(next(tmp_path.glob(f"*/{MARK_FILE}")), 400)
        housekeeping.clear_abandoned_scratch()
        assert (tmp_path / folder).is_dir()
    housekeeping.clear_abandoned_scratch()
    assert list(tmp_path.iterdir()) == [foreign.parent.parent]


def test_an_entry_whose_maker_was_killed_is_made_again_by_one_of_those_who_wait(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSURR_CACHE", str(tmp_path))
    drafts, activities = [], []

    def make(draft):
        drafts.append(draft)
        draft.write_text("whole")

    def use():
        return cached("compiled", KEY, make, "Compiling", lambda activity, _: activities.append(activity)).read_text()

    stalls = f"cached('compiled', '{KEY}', lambda draft: (draft.write_text('half'), print(), time.sleep(600)))"
    with ThreadPoolExecutor(3) as pool, killed_afterwards(stalls):
        contents = [pool.submit(use) for _ in range(3)]
        while len(activities) < 3:
            time.sleep(0.01)
        assert not drafts
    assert [each.result() for each in contents] == ["whole"] * 3
    assert len(drafts) == 1
