"""A damaged or forged model file is refused with its cause."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from model_samples import FOLDER

import quickwood as qw
from quickwood import _core

FOREST = (FOLDER / "forest_classifier.qw").read_bytes()


def load(data):
    return qw.load(io.BytesIO(data))


def test_every_cut_and_every_changed_byte_is_refused():
    for at in range(len(FOREST)):
        for data in (FOREST[:at], FOREST[:at] + bytes([FOREST[at] ^ 1 << at % 8]) + FOREST[at + 1 :]):
            with pytest.raises(ValueError, match=r"damaged|not a quickwood model|format version"):
                load(data)


def test_a_newer_version_says_so():
    with pytest.raises(ValueError, match=r"format version 3.*upgrade quickwood"):
        load(FOREST[:8] + b"\3" + FOREST[9:])


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["estimator"], "os.system", "has no 'os.system'"),
        (["estimator"], "RandomForestRegressor", "with these parameters"),
        (["params", "future"], 1, "upgrade quickwood"),
        (["state", "predict"], 1, "expected an attribute"),
        (["state", "__class__"], 1, "expected an attribute"),
        (["state", "n_features_in_"], 1, "expected an attribute"),
        (["state", "_model"], [], "expected trees"),
        (["state", "classes_"], None, "not valid"),
        (["state", "x_"], {"eval": "1"}, "Invalid saved label"),
        (["state", "x_"], {"array": {"dtype": "|O", "shape": [1], "section": 1}}, "not valid"),
        (["state", "oob_decision_function_", "array", "dtype"], "|O", "the type of an array"),
        (["state", "oob_decision_function_", "array", "shape"], [2**40, 3], "the shape of an array"),
        (["n_outputs"], 2**28, "a number of outputs"),
        (["labels", 0, "values"], ["one"], "features, outputs and classes"),
        (["labels", 0, "width"], 2**26, "characters"),
        (["schema", "columns", 0, "levels"], ["blue"], "a level that its column lacks"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(path, value, cause):
    text, *sections = _core.unpack(FOREST)
    part = description = json.loads(text)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    with pytest.raises(ValueError, match=cause):
        load(_core.pack([json.dumps(description).encode(), *sections]))


@pytest.mark.parametrize("sections", [[], [b""], [b"\xff"], [b"[]"], [b"[" * 100_000]])
def test_a_description_that_is_no_description_is_refused(sections):
    with pytest.raises(ValueError, match="Cannot load"):
        load(_core.pack(sections))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_fuzzing_behind_repaired_checksums():
    script = Path(__file__).with_name("fuzz_model_file.py")
    run = subprocess.run([sys.executable, script, "1500"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr[-3000:]
    assert min(json.loads(run.stdout)[outcome] for outcome in ("loaded", "refused")) > 200
