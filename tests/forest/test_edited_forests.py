"""A forest follows the changes that users make to its `estimators_`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quickwood as qw

X = np.random.default_rng(0).random((100, 2))
y = X[:, 0]


def forest(X=X, y=y):
    return qw.RandomForestRegressor(4, random_state=0).fit(X, y)


def test_trees_refitted_in_place_are_the_ones_that_predict():
    edited = forest()
    for tree in edited:
        tree.fit(X, -y)
    assert_allclose(edited.predict(X), -y)


def test_added_trees_bring_their_splits_that_float32_merges():
    edited, steps = forest(), np.arange(100.0)
    edited.estimators_ += forest(np.c_[1.7e9 + steps, y], steps).estimators_
    with pytest.raises(ValueError, match="float32"):
        edited.to_sklearn()


def test_a_refused_edit_can_be_undone():
    edited = forest()
    trees = list(edited)
    with pytest.raises(ValueError, match="must hold quickwood trees"):
        edited.estimators_ += [qw.DecisionTreeRegressor().fit(X[:, :1], y)]
    edited.estimators_ = trees
    assert_allclose(edited.predict(X), forest().predict(X))


def test_threads_that_read_the_trees_change_nothing():
    original = qw.RandomForestRegressor(300, oob_score=True, quantiles=True, random_state=0).fit(X, y)
    loaded = pickle.loads(pickle.dumps(original))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: (loaded.estimators_[0], loaded.predict(X)), range(8)))
    for tree, predictions in answers:
        assert tree is loaded.estimators_[0]
        np.testing.assert_array_equal(predictions, original.predict(X))
    assert loaded.oob_score_ == original.oob_score_
    np.testing.assert_array_equal(loaded.predict_quantiles(X, [0.5]), original.predict_quantiles(X, [0.5]))


@pytest.mark.parametrize("edit", [lambda trees: trees.pop(), lambda trees: trees[0].fit(X, -y)])
def test_an_edit_at_once_removes_what_it_outdates(edit):
    model = qw.RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, y)
    edit(model.estimators_)
    assert not hasattr(model, "oob_score_") and not hasattr(model, "oob_prediction_")
