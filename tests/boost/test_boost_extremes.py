"""Weights, targets and rates far from the usual, and the ways in which equal data can be given."""

import numpy as np
import pytest
from scipy import sparse

import quickwood as qw

Regressor = qw.HistGradientBoostingRegressor


def rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return rng, X, X[:, 0] + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize("seed", range(4))
def test_weights_that_span_many_magnitudes(seed):
    rng, X, y = rows(1000, seed)
    for weights in (0.85 ** np.arange(1000), rng.lognormal(0, 6, 1000)):
        model = Regressor(min_samples_leaf=1).fit(X, y, weights)
        assert model.score(X, y, weights) > 0.95


@pytest.mark.parametrize("estimator", [Regressor, qw.GradientBoostingRegressor])
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_the_scale_of_whole_weights_changes_nothing_without_a_penalty(estimator, loss):
    rng, X, y = rows(300)
    weights = rng.integers(1, 4, 300)
    expected = estimator(loss=loss, random_state=0).fit(X, y, weights).predict(X)
    for scale in (0.1, 1 / 600, 7):
        found = estimator(loss=loss, random_state=0).fit(X, y, weights * scale).predict(X)
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_whole_weights_equal_repeated_rows_for_values_that_a_node_has_not_seen(loss):
    rng, X, y = rows(12_000)
    X[:, 2] = rng.integers(0, 5, len(X))
    X[:60, 0] = np.nan
    y += X[:, 2] % 2
    weights = np.where(X[:, 1] > 0.5, 5, 1)
    options = {"max_iter": 5, "min_samples_leaf": 1, "early_stopping": False, "categorical_features": [2]}
    weighted = Regressor(loss, **options).fit(X, y + X[:, 1], weights)
    repeated = Regressor(loss, **options).fit(X.repeat(weights, 0), (y + X[:, 1]).repeat(weights))
    new = np.where(rng.random((500, 3)) < 0.4, np.nan, X[:500])
    np.testing.assert_allclose(weighted.predict(new), repeated.predict(new), atol=1e-9)


@pytest.mark.parametrize("options", [{"max_features": 0.5}, {"splitter": "random"}])
def test_sparse_equals_dense_when_a_rare_value_has_most_of_the_weight(options):
    _, X, y = rows(2000)
    X = np.column_stack([np.arange(2000) < 3, X])
    weights = np.where(X[:, 0], 1000.0, 1.0)
    dense = Regressor(max_iter=5, random_state=0, **options).fit(X, y, weights)
    compressed = Regressor(max_iter=5, random_state=0, **options).fit(sparse.csr_array(X), y, weights)
    assert np.array_equal(dense.predict(X), compressed.predict(X))


@pytest.mark.parametrize("estimator", [Regressor, qw.GradientBoostingRegressor])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_a_rate_that_diverges_is_named(estimator, loss):
    _, X, y = rows(200)
    with pytest.raises(ValueError, match="learning_rate is too large"):
        estimator(loss=loss, learning_rate=1e10).fit(X, y)


def test_huber_learns_beside_any_outlier():
    _, X, y = rows(2000)
    y[0] = 1e100
    assert np.median(np.abs(Regressor("huber").fit(X, y).predict(X) - y)) < 0.25


def test_large_hessians_do_not_hide_the_small_ones():
    rng, X, y = rows(2000)
    hessians = np.where(np.arange(2000) == 0, 1e6, 1.0)
    model = Regressor(lambda y, raw: (hessians * (raw - y), hessians)).fit(X, y)
    assert model.score(X, y) > 0.9

    means = np.where(X[:, 1] > 1.3, 1e8, np.exp(X[:, 0]))
    counts = Regressor("poisson", max_iter=500).fit(X, rng.poisson(means)).predict(X)
    assert np.median(np.abs(np.log(counts / means))[means < 1e8]) < 0.6


def test_early_stopping_keeps_a_positive_count_in_every_output():
    rng, X, _ = rows(40)
    y = np.column_stack([rng.poisson(2, 40), np.arange(40) == 7])
    for seed in range(10):
        model = Regressor("poisson", early_stopping=True, validation_fraction=0.5, random_state=seed)
        assert model.fit(X, y).predict(X)[:, 1].mean() == pytest.approx(1 / 20, rel=0.1)


def test_large_levels_are_learnt_among_many_small_ones_that_teach_nothing():
    rng = np.random.default_rng(0)
    levels = np.where(rng.random(20_000) < 0.3, rng.integers(0, 20, 20_000), rng.integers(20, 5000, 20_000))
    effects = np.where(levels < 20, 0.4 * (levels % 2) - 0.2, 0.0)
    model = Regressor(categorical_features=[0], early_stopping=False)
    learnt = model.fit(levels[:, None], effects + rng.normal(size=20_000)).predict(levels[:, None])
    assert np.mean((learnt - effects)[levels < 20] ** 2) < 0.25 * np.mean(effects[levels < 20] ** 2)


def test_rounding_of_fractional_weights_makes_no_splits():
    x = np.arange(1000.0)[:, None] // 10
    weights = np.random.default_rng(0).random(1000)
    model = Regressor(max_iter=20).fit(x, x[:, 0] >= 37, weights)
    assert [len(set(leaves)) for leaves in model.apply(x).T] == [2] * 20
