"""Runs every block of README.md and docs/*.md, each in a folder of its own. A new block is found by itself.

If it names a new file of the reader's, add that to `files.py`. To pin down its result, add a check to `results.py`.
"""

import re
import subprocess
import tomllib
from fnmatch import fnmatchcase

import pytest

import cosim
import pysurr
from pysurr.conformance.pyfmi import pyfmi_python
from pysurr.fitting.recipe import recipe_from
from tests.manual.blocks import BLOCKS, commands
from tests.manual.files import provide
from tests.manual.results import CHECKS
from tests.manual.shell import PATIENCE, Shell, assert_sound
from tests.modelica.support import needs_modelica

NOT_RUN = {
    "make demo": "It installs the project, and then is `pysurr demo`.",
    "make test": "It is this suite.",
    "pysurr demo": "tests/studies/test_hybrid.py runs it.",
    "pysurr demo bicycle *": "The paper's search takes minutes. It shares its code with the beam's study.",
    "pysurr demo crane": "It takes minutes. tests/hydraulic/test_demo.py runs the same code on the four-bar.",
    "element(*": "It is a line of an OpenSees script.",
    "Modelica --build--> *": "It is a diagram.",
}
"""Patterns of commands, or of whole blocks."""
SHORTENED = {"pysurr sweep * --samples *": ["--samples", "8"]}


def matching(patterns, text):
    return [pattern for pattern in patterns if fnmatchcase(text, pattern)]


def in_shell(block, folder):
    with Shell(folder) as shell:
        for words in commands(block.text):
            line = " ".join(words)
            if not matching(NOT_RUN, line):
                provide(line, block.page, shell.folder)
                shell.run(words + [word for pattern in matching(SHORTENED, line) for word in SHORTENED[pattern]])
    return {"printed": shell.printed}


def in_python(block, folder):
    provide(block.text, block.page, folder)
    if "pyfmi" in block.text:  # which has a Python of its own
        check = "\nassert abs(result['u'][-1] - 100 / 2e4) < 1e-9"
        subprocess.run([pyfmi_python(), "-I", "-c", block.text + check], check=True)
        return {}
    variables = {"pysurr": pysurr, "cosim": cosim}
    exec(compile("\n" * block.line + block.text, block.page, "exec"), variables)
    return variables


def as_toml(block, folder):
    content, path = tomllib.loads(block.text), folder / "block.toml"
    path.write_text(block.text, encoding="utf-8")
    provide(block.text, block.page, folder)
    if "fmus" in content:
        return {"table": cosim.run(path)}
    if "commands" in content:
        pysurr.adapter(path, output="rig.fmu")
    elif "intervals" in content:
        provide("log.csv duffing.fmu", block.page, folder)
        ranges = {name: (0.9 * low, 1.1 * high) for name, (low, high) in content["intervals"].items()}
        pysurr.calibrate("log.csv", model="duffing.fmu", parameters=ranges, interpolation="smooth", output="out.toml")
        written = tomllib.loads((folder / "out.toml").read_text(encoding="utf-8"))
        assert written.keys() == content.keys() and written["values"] == pytest.approx(content["values"], rel=0.01)
    else:
        recipe_from(path)
    return {}


def as_modelica(block, folder):
    name = re.match(r"model (\w+)", block.text)[1]
    (folder / f"{name}.mo").write_text(block.text, encoding="utf-8")
    provide(" ".join(f"{word}.mo" for word in re.findall(r"\w+", block.text)), block.page, folder)
    libraries = [path for path in folder.glob("*.mo") if path.stem != name]
    return {"table": cosim.run(pysurr.build(f"{name}.mo", library=libraries), stop=1, record="*")}


def as_table(block, folder):
    (folder / "block.csv").write_text(block.text, encoding="utf-8")
    return {"table": cosim.read_table("block.csv")}


RUNNERS = {"sh": in_shell, "python": in_python, "toml": as_toml, "modelica": as_modelica, "csv": as_table}


def parts(block):
    return [" ".join(words) for words in commands(block.text)] if block.language == "sh" else [block.text]


@needs_modelica
@pytest.mark.parametrize(
    "block", [each for each in BLOCKS if not all(matching(NOT_RUN, p) for p in parts(each))], ids=str
)
def test_a_block_runs_and_gives_its_result(block, tmp_path, monkeypatch):
    assert block.language in RUNNERS, "Name the block's language, or list it in NOT_RUN with the reason."
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cosim.hil.rig.WATCHDOG_SECONDS", PATIENCE)
    outcome = RUNNERS[block.language](block, tmp_path)
    assert_sound(tmp_path.iterdir())
    for page, marker, check in CHECKS:
        if page == block.page and marker in block.text:
            check(**outcome | {"at": tmp_path})


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_not_run(pattern):
    places = [str(block) for block in BLOCKS if any(fnmatchcase(part, pattern) for part in parts(block))]
    assert places, "No block has this any more."
    pytest.skip(f"{pattern} ({', '.join(places)}): {NOT_RUN[pattern]}")


def test_every_check_has_its_block():
    assert [
        (page, marker) for page, marker, _ in CHECKS if not any(b.page == page and marker in b.text for b in BLOCKS)
    ] == []
