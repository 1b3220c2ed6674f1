"""How many trees a forest has: warm starts, "auto" and max_time."""

import numpy as np
import pytest
from samples import FORESTS, assert_same_trees, forest_for, table, tree_for

import quickwood as qw


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("seed", [lambda: 3, lambda: np.random.RandomState(3)], ids=["int", "RandomState"])
def test_50_and_50_trees_equal_100(kind, seed):
    X, y = table(rows=60, missing=0.1)
    options = {"bootstrap": True, "oob_score": True, "max_depth": 3}
    grown = kind(50, warm_start=True, random_state=seed(), **options).fit(X, y)
    grown.set_params(n_estimators=100).fit(X, y)
    whole = kind(100, random_state=seed(), **options).fit(X, y)
    assert_same_trees(grown, whole)
    assert grown.oob_score_ == whole.oob_score_


def test_a_warm_start_may_bring_new_rows():
    forest = forest_for("gini", 2, warm_start=True, bootstrap=False)
    forest.fit([["a"], ["b"], ["c"]], ["x", "y", "z"])
    forest.set_params(n_estimators=4).fit([["c"], ["b"]], ["z", "y"])
    assert forest.classes_.tolist() == ["x", "y", "z"]
    assert forest.predict_proba([["b"], ["c"]]).tolist() == [[0, 1, 0], [0, 0, 1]]


def test_bad_warm_starts_leave_the_forest_whole():
    X, y = table()
    forest = forest_for("gini", 30, warm_start=True).fit(X, y)
    before = forest.predict_proba(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, y)
    for options, data, message in [
        ({"n_estimators": 3}, (X, y), "must be larger"),
        ({"n_estimators": "auto"}, (X, y), "needs a number"),
        ({"n_estimators": 40}, (X, y + 1), "do not know"),
        ({}, (X[:, :3], y), "3 features"),
        ({"oob_score": True}, (X[::-1], y[::-1]), "same rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            forest.set_params(**options).fit(*data)
        np.testing.assert_array_equal(forest.predict_proba(X), before)


def test_a_warm_start_keeps_the_number_of_outputs():
    X, y = table("squared_error")
    forest = forest_for("squared_error", warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert forest.fit(X, np.c_[y, y]).predict(X).shape == y.shape
    with pytest.raises(ValueError, match="y has 2 outputs"):
        forest.set_params(n_estimators=9).fit(X, np.c_[y, y])


def test_the_list_of_trees_can_be_changed():
    X, y = table("squared_error")
    forest = forest_for("squared_error", 6).fit(X, y)
    each = np.array([tree.predict(X) for tree in forest])
    forest.estimators_ = forest.estimators_[:4]
    np.testing.assert_allclose(forest.predict(X), each[:4].mean(axis=0))
    del forest.estimators_[0]
    np.testing.assert_allclose(forest.predict(X), each[1:4].mean(axis=0))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_auto_is_as_good_as_500_trees(criterion):
    train, test = table(criterion, 500), table(criterion, 4000, seed=1)
    one, two = (forest_for(criterion, "auto", n_jobs=n_jobs).fit(*train) for n_jobs in (1, 3))
    assert 50 < one.n_estimators_ == two.n_estimators_ == len(one) < 500
    counted = forest_for(criterion, len(one)).fit(*train)
    np.testing.assert_array_equal(one.predict(test[0]), counted.predict(test[0]))
    assert one.score(*test) > forest_for(criterion, 500).fit(*train).score(*test) - 0.01


def test_auto_needs_rows_left_out():
    with pytest.raises(ValueError, match="needs bootstrap=True"):
        qw.ExtraTreesClassifier("auto").fit(*table())
    with pytest.raises(ValueError, match="leaves none"):
        qw.RandomForestClassifier("auto", replace=False, max_samples=1.0).fit(*table())


def test_max_time_keeps_the_first_trees_of_the_forest():
    X, y = table()
    forest = forest_for("gini", 10**9, max_time=0.2).fit(X, y)
    assert 1 < forest.n_estimators_ < 10**6
    np.testing.assert_array_equal(forest.apply(X[:9]), forest_for("gini", len(forest)).fit(X, y).apply(X[:9]))


@pytest.mark.parametrize(
    "model",
    [tree_for("gini"), tree_for("gini", ccp_alpha="cv"), forest_for("gini"), forest_for("gini", "auto")],
    ids=repr,
)
def test_no_time_at_all_gives_a_valid_model(model):
    X, y = table()
    np.testing.assert_allclose(model.set_params(max_time=1e-9).fit(X, y).predict_proba(X), 1 / 3, atol=0.1)


def test_time_to_spare_changes_nothing():
    X, y = table(missing=0.1)
    for make in (tree_for, forest_for):
        assert_same_trees(make("gini", max_time=1e6).fit(X, y), make("gini").fit(X, y))
