import re
from pathlib import Path

import pytest

import cosim
import pysurr
from pysurr.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("package", [cosim, pysurr])
def test_every_public_name_loads(package):
    assert [name for name in package.__all__ if getattr(package, name).__name__ != name] == []


def test_every_command_is_a_python_function_and_is_in_the_readme():
    commands = {command.name for command in app.registered_commands}
    assert commands <= set(pysurr.__all__)
    assert commands <= set(re.findall(r"`(\w+)`", PAGES[0].read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
