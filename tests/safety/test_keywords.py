"""Keywords of the wrong form get an InputError, and NumPy's forms are as good as Python's."""

import numpy as np
import pytest

import pysurr
from pysurr.fitting.recipe import recipe_from
from tests.exporters.support import exported
from tests.surrogates.cases.linear import lag


def test_ranges_and_names_may_be_arrays():
    recipe = recipe_from(exported(lag()), inputs={"u": np.array([-5, 5])}, outputs=np.array(["y"]))
    assert (recipe.inputs, recipe.outputs) == ({"u": (-5, 5)}, {"y": None})


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        ("calibrate", {"parameters": ["u"]}, "must be a mapping"),
        ("calibrate", {"parameters": {"u": 3}}, "no range for 'u'"),
        ("sweep", {"grid": {"u": 3}}, "Give a list"),
        ("sweep", {"grid": {"u": "12"}}, "Give a list"),
        ("sweep", {"grid": ["u"]}, "must be a mapping"),
        ("sweep", {"parameters": {"u": (1, 2, 3)}, "samples": 2}, "no range for 'u'"),
        ("sweep", {"parameters": {"u": (1, 2)}, "samples": 2.5}, "must be whole"),
        ("check", {"inputs": {"u": None}}, "no range for 'u'"),
        ("run", {"values": ["u=1"]}, "must be a mapping"),
        ("run", {"step": [1]}, "must be a number"),
    ],
)
def test_a_keyword_of_the_wrong_form_is_refused(tmp_path, function, keywords, message):
    source = exported(lag())
    if function == "calibrate":
        source, keywords = {"time": [0, 1], "y": [0, 1]}, keywords | {"model": source}
    with pytest.raises(pysurr.InputError, match=message):
        getattr(pysurr, function)(source, **keywords, **{"output": tmp_path} if function == "sweep" else {})
