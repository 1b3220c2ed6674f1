"""A merged forest predicts the mean of its parts, weighted by their trees."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen at fit")

WORDS = np.array(list("abcdefg"))
MANY = np.array([f"v{index}" for index in range(300)])


def table(rng, n_rows, is_whole=False):
    """Rows with a random subset of each column's levels, or with all of them and missing values."""

    def some(levels, count):
        return levels if is_whole else levels[np.sort(rng.permutation(len(levels))[:count])]

    grades = some(WORDS[::-1], 4)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "pair": rng.choice(some(WORDS, 2), n_rows),
            "word": rng.choice(some(WORDS, 5), n_rows),
            "many": rng.choice(some(MANY, 90), n_rows),
            "grade": pd.Categorical(rng.choice(grades, n_rows), grades, ordered=True),
        }
    )
    for name in X.columns if is_whole else rng.choice(X.columns, 2):
        X.loc[rng.random(n_rows) < 0.15, name] = None
    return X


def mean_shares(parts, X, classes, output=None):
    total = np.zeros((len(X), len(classes)))
    for part in parts:
        shares, own = part.predict_proba(X), part.classes_
        shares, own = (shares, own) if output is None else (shares[output], own[output])
        total[:, [list(classes).index(label) for label in own]] += len(part) * shares
    return total / sum(map(len, parts))


def small(y=(0, 1, 0, 1), kind=qw.RandomForestClassifier, X=None, **params):
    X = pd.DataFrame({"x": [0.0, 1, 0, 1]} if X is None else X)
    return kind(3, bootstrap=False, random_state=0, **params).fit(X, np.array(y))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [qw.RandomForestClassifier, qw.ExtraTreesClassifier])
def test_classes_and_levels_are_aligned(kind, seed):
    rng = np.random.default_rng(seed)
    params = {"voting": ["soft", "hard"][seed % 2], "min_samples_leaf": 1 + seed % 3, "random_state": seed}
    parts = [
        kind(trees, **params).fit(table(rng, 200), rng.choice(rng.permutation(WORDS)[:trees], 200))
        for trees in (1, 3, 6)
    ]
    X = table(rng, 1000, is_whole=True)
    merged = qw.merge(parts)
    assert list(merged.classes_) == sorted({label for part in parts for label in part.classes_})
    assert len(merged) == merged.n_estimators == merged.n_estimators_ == 10
    assert_allclose(merged.predict_proba(X), mean_shares(parts, X, merged.classes_), atol=1e-14)
    assert_array_equal(pickle.loads(pickle.dumps(merged)).predict_proba(X), merged.predict_proba(X))
    assert_array_equal(qw.merge([qw.merge(parts[:2]), parts[2]]).predict_proba(X), merged.predict_proba(X))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_regressors_keep_their_predictions_and_importances(criterion):
    rng = np.random.default_rng(0)
    parts = [
        qw.RandomForestRegressor(trees, criterion=criterion).fit(table(rng, 150), rng.normal(size=(150, 2)))
        for trees in (2, 5)
    ]
    X, merged = table(rng, 500, is_whole=True), qw.merge(iter(parts))
    assert_allclose(merged.predict(X), (2 * parts[0].predict(X) + 5 * parts[1].predict(X)) / 7, atol=1e-14)
    importances = (2 * parts[0].feature_importances_ + 5 * parts[1].feature_importances_) / 7
    assert_allclose(merged.feature_importances_, importances)


def test_each_output_has_its_own_classes():
    rng = np.random.default_rng(1)
    parts = [
        qw.RandomForestClassifier(4, max_depth=4).fit(table(rng, 99), rng.integers(low, [4, 6], (99, 2)))
        for low in ([2, 0], [0, 3])
    ]
    X, merged = table(rng, 200, is_whole=True), qw.merge(parts)
    for output, shares in enumerate(merged.predict_proba(X)):
        assert_allclose(shares, mean_shares(parts, X, merged.classes_[output], output), atol=1e-14)


def test_a_deep_tree_is_aligned():
    X = np.arange(1500.0)[:, None]
    parts = [qw.RandomForestClassifier(1, bootstrap=False).fit(X, np.arange(1500) % 2 + k) for k in (0, 1)]
    assert_allclose(qw.merge(parts).predict_proba(X), mean_shares(parts, X, [0, 1, 2]))


def test_a_column_of_missing_values_takes_the_kind_that_it_has_elsewhere():
    parts = [small(X={"x": [0, 1, 0, 1], "c": [None] * 4}), small(X={"x": [0] * 4, "c": list("abab")})]
    merged = qw.merge(parts)
    assert merged.feature_types_ == ["number", "category"]
    assert merged._schema.columns_with_missing == (1,)
    assert_allclose(merged.predict_proba({"x": [0, 1], "c": ["b", "b"]}), [[0.5, 0.5], [0, 1]])


def test_levels_match_as_they_do_at_predict():
    parts = [
        small(X={"zip": ["02134", "7", "02134", "7"]}),
        small(X={"zip": [7, 2134, 7, 2134]}, categorical_features=["zip"]),
    ]
    X = pd.DataFrame({"zip": pd.Series(["02134", 2134, "7", 7.0, "9"], dtype=object)})
    assert_allclose(qw.merge(parts).predict_proba(X), mean_shares(parts, X, [0, 1]))


def test_an_order_that_all_share_is_kept():
    X = {"size": pd.Categorical(["S", "L", "S", "L"], ["S", "M", "L"], ordered=True)}
    merged = qw.merge([small(X=X), small([1, 2, 1, 2], X=X)])
    assert merged.feature_types_ == ["ordered"]
    assert list(merged.categories_[0]) == ["S", "M", "L"]


def test_nothing_measured_on_the_training_rows_is_carried_over():
    X = np.random.default_rng(0).normal(size=(100, 3))
    a, b, other = (
        qw.RandomForestRegressor(40, oob_score=True, random_state=seed).fit(rows, X[:, 0])
        for seed, rows in enumerate([X, X, -X])
    )
    before = pickle.dumps(a)
    same, mixed = qw.merge([a, b]), qw.merge([a, other])
    assert pickle.dumps(a) == before
    for name in ("oob_score_", "oob_prediction_", "oob_report_"):
        assert not hasattr(same, name) and not hasattr(mixed, name)
    assert_array_equal(same.estimators_samples_[40], b.estimators_samples_[0])
    with pytest.raises(ValueError, match="not known"):
        _ = mixed.estimators_samples_
    more = {"warm_start": True, "n_estimators": 90, "oob_score": True}
    assert same.set_params(**more).fit(X, X[:, 0]).oob_score_ > 0.8
    with pytest.raises(ValueError, match="same rows"):
        mixed.set_params(**more).fit(X, X[:, 0])


NANOSECONDS = np.array([0, 1, 0, 1], "m8[ns]")
DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"] * 2)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"kind": qw.RandomForestRegressor}, "what they predict"),
        ({}, {"y": np.eye(4, 2)}, "number of outputs"),
        ({}, {"voting": "hard"}, "voting: 'soft' and 'hard'"),
        ({}, {"X": {"x": range(4), "z": range(4)}}, "number of columns: 1 and 2"),
        ({}, {"X": {"z": range(4)}}, "name of column 0: 'x' and 'z'"),
        ({}, {"X": {0: range(4)}}, "have names"),
        ({}, {"y": list("abab")}, "classes cannot be put together"),
        ({}, {"X": {"x": list("abab")}}, "'x' is of different kinds.*category and number"),
        (
            {"X": {"x": DAYS}},
            {"X": {"x": DAYS.tz_localize("Asia/Tokyo")}},
            "'x' has the time zone Asia/Tokyo",
        ),
        (
            {"X": {"x": np.datetime64("2024-01-01") + NANOSECONDS}},
            {"X": {"x": np.datetime64("2025-01-01") + NANOSECONDS}},
            "different points",
        ),
    ],
)
def test_forests_that_cannot_be_joined_are_refused_with_the_reason(first, second, reason):
    with pytest.raises(ValueError, match=reason):
        qw.merge([small(**first), small(**second)])


def test_only_a_list_of_fitted_forests_is_taken():
    with pytest.raises(ValueError, match="empty"):
        qw.merge([])
    with pytest.raises(TypeError, match="list of forests"):
        qw.merge(small())
    with pytest.raises(TypeError, match="item 1"):
        qw.merge([small(), small()[0]])
    with pytest.raises(NotFittedError):
        qw.merge([small(), qw.RandomForestClassifier()])


def test_forests_of_the_same_trees_are_refused():
    X = np.random.default_rng(0).random((100, 3))
    one, same, other_rows = (
        qw.RandomForestRegressor(3, random_state=0).fit(rows, rows[:, 0]) for rows in (X, X, X / 2)
    )
    with pytest.raises(ValueError, match="random_state"):
        qw.merge([one, same])
    assert len(qw.merge([one, other_rows]).estimators_) == 6
