"""Files of each format version go on loading, and give the answers that they gave when they were saved."""

import io
import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from model_samples import FOLDER, answers, answers_of_objects, training_data
from sklearn.base import BaseEstimator, clone

import quickwood as qw

EXPECTED = json.loads((FOLDER / "answers.json").read_text())


def from_file(name):
    return qw.load(FOLDER / f"{name}.qw")


def from_pickle(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def saved_again(name):
    file = io.BytesIO()
    from_file(name).save(file)
    return qw.load(io.BytesIO(file.getvalue()))


def pickled_again(name):
    return pickle.loads(pickle.dumps(from_pickle(name)))


def test_the_samples_have_every_estimator():
    exported = [getattr(qw, name) for name in qw.__all__]
    estimators = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    # Format 1 had no boosters.
    older = {cls for cls in estimators if "Boosting" not in cls.__name__}
    assert {type(from_file(name)) for name in EXPECTED} == older


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("load", [from_file, from_pickle, saved_again, pickled_again])
def test_version_1(name, load):
    model = load(name)
    assert repr(clone(model)) == repr(model)
    found = answers(model)
    for question, expected in EXPECTED[name].items():
        if question.startswith("predict"):
            assert found[question] == expected
        else:
            np.testing.assert_allclose(found[question], expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("load", [from_file, from_pickle])
def test_a_version_1_report_is_whole(load):
    forest = load("forest_classifier")
    confusion = forest.oob_report_.confusion_matrix
    assert np.trace(confusion) / confusion.sum() == pytest.approx(1 - forest.oob_report_.curve[-1])
    assert "middle" in str(forest.oob_report_)


@pytest.mark.parametrize("load", [from_file, from_pickle])
def test_a_version_1_report_in_a_users_attribute_is_whole(load):
    forest = load("forest_that_was_read")
    [report] = forest.history["reports"]
    assert report.confusion_matrix.sum() == report.n_rows > 0
    np.testing.assert_array_equal(report.confusion_matrix, forest.oob_report_.confusion_matrix)


@pytest.mark.parametrize("load", [from_file, from_pickle])
def test_a_version_1_tree_of_a_forest_still_predicts_places_from_bare_arrays(load):
    tree = load("tree_of_a_forest")
    assert tree.classes_.tolist() == [0, 1, 2]
    row = np.array([[9.5, "red", None]], object)
    assert tree.predict(row).tolist() == EXPECTED["tree_of_a_forest"]["predict"][:1]


@pytest.mark.parametrize("load", [from_file, from_pickle])
def test_a_version_1_forest_goes_on_growing(load):
    X, _, labels, _, _ = training_data()
    forest = load("forest_classifier")
    first_thresholds = forest[0].tree_.threshold
    forest.set_params(warm_start=True, n_estimators=5, random_state=None, oob_score=False).fit(X, labels)
    np.testing.assert_array_equal(forest[0].tree_.threshold, first_thresholds)
    longer = qw.RandomForestClassifier(5, random_state=0).fit(X, labels)
    assert [tree.random_state for tree in forest[3:]] == [tree.random_state for tree in longer[3:]]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["objects.pickle", "objects.joblib"])
def test_other_pickled_objects_of_version_1(name):
    path = FOLDER / name
    objects = joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())
    expected = json.loads((FOLDER / "objects.json").read_text())
    assert answers_of_objects(objects) == expected
    assert answers_of_objects(pickle.loads(pickle.dumps(objects))) == expected
    for model in objects["unfitted"]:
        assert vars(model) == vars(type(model)(max_depth=3))


def test_a_version_1_pickle_opens_before_quickwood_is_imported():
    code = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    command = [sys.executable, "-c", code, FOLDER / "forest_classifier.pickle"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "3"


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_a_version_1_forest_knows_its_training_rows_though_its_levels_are_in_another_order():
    forest = qw.load(FOLDER / "levels_in_mixed_case.qw")
    X, y = {"name": ["de Mulder", "Zabour", "abbott", "Young"] * 10}, [0, 1, 2, 3] * 10
    assert forest.categories_[0].tolist() == ["Young", "Zabour", "abbott", "de Mulder"]
    assert forest.oob_importances(X, y).mean[0] > 1
    assert forest.set_params(warm_start=True, n_estimators=30).fit(X, y).oob_score_ == 1
