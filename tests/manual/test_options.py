"""The commands and options that the pages mention anywhere, run or not, must exist."""

import pkgutil
import re
from importlib import import_module

import pytest
import typer

from pysurr.cli import commands as package
from tests.manual.blocks import PAGES, blocks, commands, inline_code


def options_of(name):
    app = typer.Typer(add_completion=False)
    app.command()(import_module(f"{package.__name__}.{name}").command)
    return {word for each in typer.main.get_command(app).params for word in each.opts + each.secondary_opts}


OPTIONS = {found.name: options_of(found.name) | {"--help"} for found in pkgutil.iter_modules(package.__path__)}


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "benchmarks.md"], ids=lambda page: page.name)
def test_mentioned_options_exist(page):
    lines = [" ".join(words) for block in blocks(page) if block.language == "sh" for words in commands(block.text)]
    unknown = []
    for line in lines + inline_code(page):
        if found := re.match(r"pysurr (\w+)", line):
            assert found[1] in OPTIONS, line
            known = OPTIONS[found[1]]
        elif line.startswith("--"):
            known = set().union(*OPTIONS.values(), {"--version"})
        else:
            continue
        unknown += [option for option in re.findall(r"(?<!\S)--[a-z-]+", line) if option not in known]
    assert unknown == []
