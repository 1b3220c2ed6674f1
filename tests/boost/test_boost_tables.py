"""Categories, sparse matrices, and constraints on columns."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from boosters import (
    BOOSTERS,
    ExactClassifier,
    ExactRegressor,
    HistClassifier,
    HistRegressor,
    assert_same_bits,
    booster,
    numbers,
    scores,
    stopping_early,
    table_for,
    with_rounds,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, log_loss

every_booster = pytest.mark.parametrize("estimator_class", BOOSTERS)


def frame(X):
    """The five columns by name, with the first as an unordered category of 8 levels."""
    table = pd.DataFrame(X, columns=list("abcde"))
    return table.assign(a=[f"level {int(value * 8 + 20) // 5}" for value in X[:, 0]])


@every_booster
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_gives_the_model_of_its_dense_form(estimator_class, layout):
    model = stopping_early(booster(estimator_class, 5, subsample=0.8, warm_start=True), 20)
    X, y = table_for(model, 900)
    rng = np.random.default_rng(0)
    X = (X + rng.random(X.shape)) * (rng.random(X.shape) < [0.9, 0.5, 0.2, 0.05, 0])
    X[::50, 1] = np.nan
    dense = with_rounds(clone(model), 10).fit(X, y)
    with_rounds(model.fit(layout(X), y), 10).fit(layout(X), y)
    assert_same_bits(model, dense, X)
    assert_array_equal(list(model.staged_predict(layout(X)))[-1], dense.predict(X))


@pytest.mark.parametrize("estimator_class", [HistRegressor, ExactRegressor])
def test_a_sparse_matrix_is_never_made_dense(estimator_class):
    n_rows = 20_000  # With a million columns, the dense form would take 160 GB.
    rows = np.arange(n_rows)
    columns = np.where(rows % 2, 7, rows * 50)
    X = sparse.csr_array((np.ones(n_rows), (rows, columns)), shape=(n_rows, 1_000_000))
    tracemalloc.start()
    model = stopping_early(booster(estimator_class, 2, learning_rate=1.0)).fit(X, rows % 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    assert_allclose(model.predict(X), rows % 2, atol=1e-6)


@every_booster
def test_an_identifier_changes_nothing(estimator_class):
    model = stopping_early(booster(estimator_class, max_features=0.5))
    X, y = table_for(model)
    X = frame(X)
    with_id = X.assign(customer=[f"c{row}" for row in range(400)])
    assert_array_equal(scores(clone(model).fit(with_id, y), with_id), scores(model.fit(X, y), X))


@every_booster
def test_unseen_levels_are_missing_values(estimator_class):
    model = booster(estimator_class)
    X, y = table_for(model)
    X = frame(X)
    model.fit(X, y)
    with pytest.warns(UserWarning, match="not seen at fit, such as 'new'"):
        assert_array_equal(scores(model, X.assign(a="new")), scores(model, X.assign(a=None)))
    with pytest.raises(ValueError, match="not seen at fit"):
        model.set_params(unseen="error").predict(X.assign(a="new"))


def test_validation_rows_are_matched_by_column_name_and_level():
    X, y = numbers()
    X = frame(X)
    model = booster(HistRegressor).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    reordered = X[300:][list("edcba")].astype({"a": pd.CategoricalDtype(sorted(set(X["a"]), reverse=True))})
    other = clone(model).fit(X[:300], y[:300], X_val=reordered, y_val=y[300:])
    assert_array_equal(other.validation_score_, model.validation_score_)


def towns(n_rows, n_levels, effect_size):
    """A number and a category whose levels have very uneven sizes, with the true probabilities."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, n_levels + 1)
    codes = rng.choice(n_levels, n_rows, p=shares / shares.sum())
    x = rng.normal(size=n_rows)
    truth = expit(x - 2 + effect_size * rng.normal(size=n_levels)[codes])
    return pd.DataFrame({"x": x, "town": pd.Categorical(codes)}), rng.random(n_rows) < truth, truth


@pytest.mark.parametrize("estimator_class", [HistClassifier, ExactClassifier])
@pytest.mark.parametrize("n_levels", [100, 10_000])
@pytest.mark.parametrize("effect_size", [0, 1.5])
def test_a_category_of_many_levels_keeps_probabilities_calibrated(estimator_class, n_levels, effect_size):
    X, y, truth = towns(20_000, n_levels, effect_size)
    model = booster(estimator_class, 50, max_leaf_nodes=8, unseen="ignore")

    def predicted(X):
        return model.fit(X[:10_000], y[:10_000]).predict_proba(X[10_000:])[:, 1]

    with_town = predicted(X)
    without = predicted(X[["x"]])
    renamed = predicted(X.assign(town=[f"t{code * 7919 % 10_007}" for code in X["town"]]))
    assert with_town.mean() == pytest.approx(truth[10_000:].mean(), rel=0.06)
    for loss in (log_loss, brier_score_loss):
        assert loss(y[10_000:], with_town) < (0.93 if effect_size else 1.02) * loss(y[10_000:], without)
        assert loss(y[10_000:], renamed) == pytest.approx(loss(y[10_000:], with_town), rel=0.01)


@every_booster
def test_sampled_trees_on_categories_count_their_rows_right(estimator_class):
    model = booster(estimator_class, subsample=0.5, max_features=0.5, min_samples_leaf=12)
    X, y = table_for(model)
    trees = model.fit(frame(X), y)._model
    assert trees.uses(0)
    for nodes in map(trees.nodes, range(len(trees))):
        _, counts, _ = nodes.stats()
        is_split = nodes.children(0) >= 0
        in_children = counts[nodes.children(0)] + counts[nodes.children(1)]
        assert_array_equal(in_children[is_split], counts[is_split])
        assert counts.min() >= 12
        assert 150 < counts[0] < 250


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "squared_error"},
        {"loss": "absolute_error"},
        {"loss": "quantile", "quantile": [0.2, 0.8]},
        {"loss": "huber"},
        {"loss": "poisson"},
        {"loss": "log_loss"},
    ],
    ids=lambda parameters: parameters["loss"],
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_predictions_are_monotone_along_the_constrained_columns(parameters, splitter):
    X, y = numbers()
    X = frame(X)
    estimator_class, y = (
        (HistClassifier, y > 0) if parameters["loss"] == "log_loss" else (HistRegressor, y + 10)
    )
    signs = {"b": 1, "d": -1}
    model = booster(
        estimator_class, 30, monotonic_cst=signs, min_samples_leaf=5, splitter=splitter, **parameters
    )
    by_position = clone(model).set_params(monotonic_cst=[0, 1, 0, -1, 0])
    assert_same_bits(model.fit(X, y), by_position.fit(X, y), X)
    rows = X.loc[np.repeat(range(50), 40)]
    for name, sign in signs.items():
        swept = scores(model, rows.assign(**{name: np.tile(np.arange(-20, 20) / 8, 50)})).reshape(50, 40, -1)
        assert (sign * np.diff(swept, axis=1) >= 0).all()
        assert np.ptp(swept, axis=1).max() > 0


def test_an_ordered_category_takes_a_monotonic_constraint():
    grades = pd.Categorical(np.repeat(["poor", "fair", "good"], 40), ["poor", "fair", "good"], ordered=True)
    X = pd.DataFrame({"grade": grades})
    model = booster(HistRegressor, 30, learning_rate=0.5, monotonic_cst={"grade": 1})
    assert_allclose(model.fit(X, np.repeat([0, 5, 3], 40)).predict(X[::40]), [0, 4, 4], atol=1e-4)


@pytest.mark.parametrize(
    ("groups", "allowed"),
    [
        ("no_interactions", set()),
        ([["a", "b"], [1, "c"]], {"ab", "bc", "de"}),
    ],
    ids=["none", "two groups"],
)
def test_only_columns_of_one_group_interact(groups, allowed):
    X, _ = numbers(1500)
    y = sum(first * second for first, second in itertools.combinations(X.T, 2)) + X.sum(axis=1)
    X = frame(X)
    model = booster(HistRegressor, 40, interaction_cst=groups).fit(X, y)
    other = X[::-1].reset_index(drop=True)

    def changed(*names):
        return model.predict(X.assign(**{name: other[name] for name in names}))

    for first, second in itertools.combinations("abcde", 2):
        interaction = changed() - changed(first) - changed(second) + changed(first, second)
        assert (np.abs(interaction).max() > 1e-9) == (first + second in allowed)


def test_random_splits_follow_the_seed_and_still_learn():
    X, y = numbers(1000)
    first, second = (booster(HistRegressor, 80, splitter="random", random_state=seed) for seed in (0, 1))
    assert not np.array_equal(first.fit(X, y).predict(X), second.fit(X, y).predict(X))
    assert first.score(*numbers(seed=1)) > 0.8


def test_importances_are_shares_of_the_whole_gain():
    X = np.array(list(itertools.product([0, 1], repeat=2))).repeat(50, axis=0)
    model = booster(HistRegressor, 2, max_leaf_nodes=2, learning_rate=1.0).fit(X, X @ [3, 1])
    assert_allclose(model.feature_importances_, [0.9, 0.1], atol=1e-6)
