"""A damaged or forged model file is refused with its cause."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from model_parts import pack, with_change
from model_samples import FOLDER

import quickwood as qw


def load(data):
    return qw.load(io.BytesIO(data))


def saved(model):
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


OLD_FOREST = (FOLDER / "forest_classifier.qw").read_bytes()
FOREST = saved(load(OLD_FOREST))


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
        (["parameters", "future"], 1, "future.*upgrade quickwood"),
        (["attributes", "predict"], 1, "expected an attribute"),
        (["attributes", "__class__"], 1, "expected an attribute"),
        (["attributes", "n_features_in_"], 1, "expected an attribute"),
        (["attributes", "_model"], [], "expected an attribute"),
        (["attributes", "_unedited"], [], "expected an attribute"),
        (["attributes", "estimators_"], [], "expected an attribute"),
        (["future"], 1, "unknown field `future`"),
        (["trees"], {"ensemble": 9}, "not valid"),
        (["trees"], {"multiway": 1}, "not a quickwood model"),
        (["warm_start", "seed"], -1, "not valid"),
        (["labels"], None, "labels in a classifier"),
        (["attributes", "classes_"], None, "not valid"),
        (["attributes", "x_"], {"eval": "1"}, "Invalid saved label"),
        (["attributes", "x_"], {"array": {"dtype": "|O", "shape": [1], "section": 1}}, "not valid"),
        (["attributes", "oob_decision_function_", "array", "dtype"], "|O", "the type of an array"),
        (["attributes", "oob_decision_function_", "array", "shape"], [2**40, 3], "the shape of an array"),
        (["n_outputs"], 2**28, "labels for each of the 268435456 outputs"),
        (["labels", 0, "values"], ["one"], "features, outputs and classes"),
        (["labels", 0, "width"], 2**26, "characters"),
        (["schema", "columns", 0, "levels"], ["blue"], "a level that its column lacks"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(path, value, cause):
    with pytest.raises(ValueError, match=cause):
        load(with_change(FOREST, path, value))


@pytest.mark.parametrize(
    "damage",
    [
        {"n_features": 0},
        {"n_features": True},
        {"names": ["a", "a"]},
        {"names": [[], []]},
        {"extra": 1},
        {"columns": [None]},
        {"columns": [{"index": 2, "kind": "date"}]},
        {"columns": [{"index": 0, "kind": "date"}] * 2},
        {"columns": [{"index": 0, "kind": ["date"]}]},
        {"columns": [{"index": 0, "kind": "date", "zone": "UTC"}]},
        {"columns": [{"index": 0, "kind": "date", "origin": str(2**62)}]},
        {"columns": [{"index": 0, "kind": "number", "origin": "x"}]},
        {"columns": [{"index": 0, "kind": "number", "origin": str(2**60 + 1)}]},
        {"columns": [{"index": 0, "kind": "category"}]},
        {"columns": [{"index": 0, "kind": "category", "levels": [1, "1"]}]},
        {"columns": [{"index": 0, "kind": "category", "levels": [None]}]},
        {"columns": [{"index": 0, "kind": "category", "levels": [{"eval": "1"}]}]},
        {"columns": [{"index": 0, "kind": "category", "levels": ["a"], "missing_level": "b"}]},
        {"notes": {"missing": [2]}},
        {"notes": {"rarities": [[0, 1, 1]]}},
    ],
)
def test_a_damaged_schema_is_refused(damage):
    tree = saved(qw.DecisionTreeRegressor().fit([[0, 0], [1, 1]], [0, 1]))
    assert load(with_change(tree, ["schema"], {"n_features": 2})).n_features_in_ == 2
    with pytest.raises(ValueError, match=r"damaged|Invalid saved label"):
        load(with_change(tree, ["schema"], {"n_features": 2, **damage}))


def test_a_false_number_of_outputs_allocates_nothing():
    tree = saved(qw.DecisionTreeRegressor().fit([[0], [1]], [0, 1]))
    with pytest.raises(ValueError, match="a number of outputs"):
        load(with_change(tree, ["n_outputs"], 2**28))


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["params", "future"], 1, "upgrade quickwood"),
        (["state", "predict"], 1, "expected an attribute"),
        (["state", "_model"], [], "not valid"),
        (["state", "_seed"], "x", "not valid"),
        (["schema", "gappy"], [3], "no column 3"),
        (["state", "oob_report_", "ClassReport", "confusion_matrix", "array", "shape"], [9], "confusion"),
    ],
)
def test_format_1_is_checked_as_closely(path, value, cause):
    with pytest.raises(ValueError, match=cause):
        load(with_change(OLD_FOREST, path, value))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("sections", [[], [b""], [b"\xff"], [b"[]"], [b"[" * 100_000]])
def test_a_description_that_is_no_description_is_refused(version, sections):
    with pytest.raises(ValueError, match="Cannot load"):
        load(pack(version, sections))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_fuzzing_behind_repaired_checksums():
    script = Path(__file__).with_name("fuzz_model_file.py")
    run = subprocess.run([sys.executable, script, "1500"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr[-3000:]
    assert min(json.loads(run.stdout)[outcome] for outcome in ("loaded", "refused")) > 200
