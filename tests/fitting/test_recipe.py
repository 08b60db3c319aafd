import re
import shutil

import pytest

from cosim.errors import InputError
from pysurr.bundled_files import bundled
from pysurr.fitting.recipe import recipe_from


@pytest.fixture
def recipe(tmp_path):
    def write(text):
        (tmp_path / "model.fmu").touch()
        (tmp_path / "recipe.toml").write_text(f'source = "model.fmu"\n{text}')
        return tmp_path / "recipe.toml"

    return write


def test_keywords_go_before_the_recipe_name_by_name(recipe):
    path = recipe("budget = 9\nseed = 3\n[inputs]\nbus.a = [0, 1]\nb = [0, 2]\n[values]\nk = 1\nm = 2")
    read = recipe_from(path, inputs={"b": (5, 6), "bus.a": None}, values={"k": "7"}, seed=4, budget=None)
    assert read.source == [path.with_name("model.fmu")]
    assert (read.inputs, read.values) == ({"bus.a": (0, 1), "b": (5, 6)}, {"k": "7", "m": 2})
    assert (read.budget, read.seed) == (9, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "Upgrade pysurr"),
        ("tolerence = 1", "Did you mean 'tolerance'"),
        ("[sampling]\nshapes = ['step']", "Did you mean 'steps'"),
        ("[sampling]\nscenario = 'gone.toml'", "gone.toml does not exist"),
        ("[sampling]\nvary = { a.k = [0, 1] }", "needs a sampling.scenario"),
        ("[inputs]\nf = '-1:1'", "is not a range"),
        ("[inputs]\nf = [1, 2, 3]", "is not a range"),
        ("[fmus]\na = 'model.fmu'", "is a scenario, not a recipe"),
    ],
)
def test_a_fault_is_named(recipe, text, message):
    with pytest.raises(InputError, match=message):
        recipe_from(recipe(text))


@pytest.mark.parametrize("example", sorted(bundled("examples").glob("*/*_recipe.toml")), ids=lambda path: path.stem)
def test_the_examples_are_valid(example, tmp_path):
    shutil.copytree(example.parent, tmp_path, dirs_exist_ok=True)
    for model in re.findall(r'"(\w+\.fmu)"', example.read_text("utf-8")):
        (tmp_path / model).touch()
    read = recipe_from(tmp_path / example.name)
    assert read.source or read.cylinder
