import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from cosim.errors import InputError
from pysurr.surrogates import storage
from tests.surrogates.cases.linear import lag
from tests.surrogates.examples import EXAMPLES, awkward


def stored(folder, files):
    with zipfile.ZipFile(folder / "stored.fmu", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return folder / "stored.fmu"


@pytest.mark.parametrize("surrogate", [*EXAMPLES.values(), awkward()], ids=[*EXAMPLES, "awkward"])
def test_a_definition_comes_back_bit_for_bit(tmp_path, surrogate):
    surrogate = replace(surrogate, report="<p>é</p>")
    loaded = storage.load(stored(tmp_path, storage.files(surrogate)))
    assert vars(loaded) | {"arrays": None} == vars(surrogate) | {"arrays": None, "settings": loaded.settings}
    assert loaded.settings == json.loads(json.dumps(surrogate.settings, default=np.ndarray.tolist))
    for name, array in surrogate.arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)


def test_scores_become_standard_json(tmp_path):
    scores = {"nrmse": np.float32(0.5), "worst": np.array([1.0, np.nan]), "file": tmp_path}
    loaded = storage.load(stored(tmp_path, storage.files(replace(lag(), scores=scores))))
    assert loaded.scores == {"nrmse": 0.5, "worst": [1.0, None], "file": str(tmp_path)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Update pysurr"),
        ({"format": None}, "no format version"),
        ({"step": "fast"}, "damaged .step"),
        ({"inputs": [{"start": 1}]}, "damaged .inputs.0.name"),
        ({"family": "unheard_of"}, "Unknown surrogate family"),
        ({"arrays": {"A": {"shape": [10**9, 10**9], "values": [1]}}}, "arrays cannot be read"),
        ({"step": 1e308}, "step must be"),
        ({"duration": float("inf")}, "duration must be"),
        ({"inputs": [{"name": "u", "unit": {"name": "m", "exponents": [1]}}]}, "an exponent for each"),
        ({"arrays": []}, "arrays cannot be read"),
    ],
)
def test_a_damaged_or_newer_definition_is_refused(tmp_path, change, message):
    content = json.loads(storage.files(lag())[storage.DEFINITION]) | change
    with pytest.raises(InputError, match=message):
        storage.load(stored(tmp_path, {storage.DEFINITION: json.dumps(content)}))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"modelDescription.xml": ""}, "holds no surrogate"),
        ({storage.DEFINITION: "{"}, "damaged"),
        ({storage.DEFINITION: "[" * 100_000}, "damaged"),
        ({storage.DEFINITION: b" " * (storage.MAX_BYTES + 1)}, "too large"),
    ],
    ids=["none", "cut short", "nested", "huge"],
)
def test_other_content_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        storage.load(stored(tmp_path, files))
