"""Finds the blocks of the manual's pages, and the commands in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """An indented block is taken for shell."""
    return [
        Block(page.name, token.map[0] + 1, token.info.strip() if token.type == "fence" else "sh", token.content)
        for token in tokens(page)
        if token.type in ("fence", "code_block")
    ]


def inline_code(page):
    return [child.content for token in tokens(page) for child in token.children or () if child.type == "code_inline"]


def commands(text):
    """Each as a list of words. An option in brackets is taken."""
    lines = re.split(r"\n|&&", re.sub(r"\[(--[^]]+)]", r"\1", text).replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


BLOCKS = [block for page in PAGES for block in blocks(page)]
