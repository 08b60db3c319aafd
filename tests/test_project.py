import re

import pytest

import cosim
import pysurr
from pysurr.cli.app import command_names
from tests.manual.blocks import PAGES, ROOT, inline_code


@pytest.mark.parametrize("package", [cosim, pysurr])
def test_every_public_name_loads(package):
    assert [name for name in package.__all__ if getattr(package, name).__name__ != name] == []


def test_every_command_is_a_python_function_and_is_in_the_readme():
    commands = set(command_names())
    assert commands <= set(pysurr.__all__)
    assert commands <= set(re.findall(r"`(\w+)`", PAGES[0].read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(r"\b(?:cosim|pysurr|tests|examples|benchmarks|models|docs)/[\w./]+", " ".join(inline_code(page)))
    assert [path for path in paths if not ("NAME" in path or "/bundled/" in path or (ROOT / path).exists())] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_page_has_every_public_name():
    named = re.findall(r"\w+", " ".join(inline_code(ROOT / "docs" / "python.md")))
    assert {*pysurr.__all__, *cosim.__all__} - set(named) == set()
