"""Python and Rust read each other's model files. `tests/model_file.rs` is the other half of these tests."""

import io
import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from model_samples import FOLDER, answers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import quickwood as qw

CURRENT = FOLDER.with_name("current")
# The rows that Rust predicted, and those that it was trained on.
ROWS = pd.DataFrame({"age": [3, 15, np.nan, 12], "plan": ["plus", "basic", "premium", None]})
CODED_ROWS = np.array([[3, 0], [15, 1], [np.nan, 2], [12, np.nan]])
TRAINING = pd.DataFrame(
    {
        "age": [np.nan if row % 11 == 0 else row * 7 % 20 for row in range(60)],
        "plan": ["plus", "basic", "premium"] * 20,
    }
)
LABELS = np.array(["low", "middle", "high"])[(TRAINING.age > 9).astype(int) + (TRAINING.plan == "basic")]
NUMBERS = TRAINING.age.fillna(0) + 10 * (np.arange(60) % 3) + np.arange(60) % 7


def saved(model):
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


def rust_answers(name):
    return json.loads((CURRENT / "rust_answers.json").read_text())[name]


@pytest.fixture
def forest():
    with pytest.warns(UserWarning, match="classes are not in sorted order"):
        return qw.load(CURRENT / "rust_classifier.qw")


def test_the_file_that_rust_loads_is_the_one_that_python_writes():
    data = saved(qw.load(FOLDER / "forest_of_votes.qw"))
    if "QUICKWOOD_UPDATE_SAMPLES" in os.environ:
        (CURRENT / "python.qw").write_bytes(data)
    assert (CURRENT / "python.qw").read_bytes() == data, "set QUICKWOOD_UPDATE_SAMPLES=1"


def test_a_model_is_the_same_after_rust_has_saved_it_again():
    original = qw.load(FOLDER / "forest_of_votes.qw")
    returned = qw.load(CURRENT / "python_by_way_of_rust.qw")
    assert answers(returned) == answers(original)
    assert returned.get_params() == original.get_params()
    assert returned.classes_.dtype == original.classes_.dtype
    assert qw.export_text(returned[0]) == qw.export_text(original[0])


def test_a_forest_from_rust_predicts_the_same_and_knows_its_options(forest):
    assert forest.predict_proba(ROWS).ravel().tolist() == rust_answers("classifier")
    assert forest.classes_.tolist() == ["low", "middle", "high"]
    assert forest.feature_names_in_.tolist() == ["age", "plan"]
    assert forest.n_estimators_ == 3
    options = {"criterion": "entropy", "min_samples_leaf": 5, "random_state": 7, "voting": "hard"}
    expected = qw.RandomForestClassifier(3, categorical_features=[1], **options)
    assert forest.get_params() == expected.get_params()
    assert clone(forest).fit(TRAINING, LABELS).score(TRAINING, LABELS) > 0.6


def test_a_tree_from_rust_needs_no_names_or_options():
    tree = qw.load(CURRENT / "rust_regressor.qw")
    assert type(tree) is qw.DecisionTreeRegressor
    assert tree.predict(CODED_ROWS).tolist() == rust_answers("regressor")
    assert tree.prune(n_leaves=2).get_n_leaves() == 2


@pytest.mark.filterwarnings("ignore:The model's classes")
def test_a_forest_from_rust_can_be_explained_exported_and_saved(forest):
    shares = forest.predict_proba(ROWS)
    explanation = forest.explain(ROWS)
    assert_allclose(explanation.values.sum(axis=1) + explanation.expected_value, shares, atol=1e-12)
    assert "age" in qw.export_text(forest[0])
    assert [len(rows) for rows in forest.estimators_samples_] == [60] * 3
    assert [tensor.name for tensor in forest.to_onnx().graph.input] == ["age", "plan"]
    assert_array_equal(qw.load(io.BytesIO(saved(forest))).predict_proba(ROWS), shares)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict_proba(ROWS), shares)


def test_a_forest_from_rust_can_grow_and_be_merged(forest):
    shares = forest.predict_proba(ROWS)
    other = clone(forest).set_params(random_state=8).fit(TRAINING, LABELS)
    by_label = shares[:, np.argsort(forest.classes_)]
    merged = qw.merge([forest, other])
    assert_allclose(merged.predict_proba(ROWS), (by_label + other.predict_proba(ROWS)) / 2)

    first_trees = [tree.predict_proba(ROWS) for tree in forest]
    forest.set_params(warm_start=True, n_estimators=30).fit(TRAINING, LABELS)
    assert_array_equal([tree.predict_proba(ROWS) for tree in forest[:3]], first_trees)
    assert len({tree.random_state for tree in forest}) == 30
    assert forest.score(TRAINING, LABELS) > 0.8


def test_a_forest_from_rust_has_no_checksum_of_its_training_rows(forest):
    with pytest.raises(ValueError, match="rows"):
        forest.oob_importances(TRAINING, LABELS)
    with pytest.raises(ValueError, match="same rows"):
        forest.set_params(warm_start=True, n_estimators=5, oob_score=True).fit(TRAINING, LABELS)


def booster_answers():
    return json.loads((CURRENT / "rust_booster_answers.json").read_text())


def test_the_booster_that_rust_loads_is_in_the_format_that_python_writes():
    """It was fitted on `TRAINING` and `NUMBERS`, at so high a rate that its three quantiles cross."""
    path = CURRENT / "python_booster.qw"
    model = qw.load(path)
    if "QUICKWOOD_UPDATE_SAMPLES" in os.environ:
        model.save(path)
    assert saved(model) == path.read_bytes(), "set QUICKWOOD_UPDATE_SAMPLES=1"
    expected = json.loads((CURRENT / "python_booster_answers.json").read_text())
    for booster in model, qw.load(CURRENT / "python_booster_by_way_of_rust.qw"):
        assert booster.predict(TRAINING).ravel().tolist() == expected
        assert booster.get_params() == model.get_params()


@pytest.mark.parametrize(
    ("name", "y", "method"), [("histogram", LABELS, "predict_proba"), ("exact", NUMBERS, "predict")]
)
def test_a_booster_from_rust_is_the_one_that_python_would_fit(name, y, method):
    model = qw.load(CURRENT / f"rust_{name}_booster.qw")
    assert getattr(model, method)(ROWS).ravel().tolist() == booster_answers()[name]
    refitted = clone(model).fit(TRAINING, y)
    assert_allclose(getattr(refitted, method)(ROWS), getattr(model, method)(ROWS), rtol=1e-4)
    assert_allclose(refitted.shap_values(ROWS), model.shap_values(ROWS), atol=1e-4)
    assert "Booster" in model._repr_html_()
    assert_allclose(model[0, 0].predict(ROWS), refitted[0, 0].predict(ROWS), rtol=1e-4)
    assert saved(qw.load(io.BytesIO(saved(model)))) == saved(model)

    longer = {"warm_start": True, "max_iter" if name == "histogram" else "n_estimators": 6}
    grown = [getattr(one.set_params(**longer).fit(TRAINING, y), method)(ROWS) for one in (model, refitted)]
    assert_allclose(*grown, rtol=1e-4)
    assert len(model.report_.curve) == 6
