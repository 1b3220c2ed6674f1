"""A forest follows the changes that users make to its `estimators_`."""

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
