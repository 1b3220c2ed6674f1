"""Quantiles against Meinshausen's definition, and intervals against new rows."""

import numpy as np
import pytest
from explain_cases import QUANTILES, case, messy
from numpy.testing import assert_allclose, assert_array_equal
from quantile_forest import RandomForestQuantileRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import train_test_split

import quickwood as qw

LEVELS = [0.9, 0, 0.05, 0.25, 0.5, 1]


def shares_of_rows(forest, X, factors=1):
    """The weight of each training row (across) in the distribution of each (down)."""
    leaves, shares = forest.apply(X), 0
    for column, bag in zip(leaves.T, forest.estimators_samples_, strict=True):
        weights = (column[:, None] == column) * np.bincount(bag, minlength=len(column)) * factors
        shares = shares + weights / weights.sum(axis=1, keepdims=True) / len(forest)
    return shares


def by_definition(y, shares, levels):
    order = np.argsort(y)
    totals = shares[:, order].cumsum(axis=1)
    return np.transpose([y[order][(totals >= max(level - 1e-10, 1e-10)).argmax(axis=1)] for level in levels])


def spreading(n_rows, seed):
    """The noise grows tenfold with the second feature."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4))
    return X, 5 * X[:, 0] + (0.1 + 0.9 * X[:, 1]) * rng.normal(size=n_rows)


def is_within(y, intervals):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


@pytest.mark.parametrize("name", QUANTILES)
def test_quantiles_are_their_definition(name):
    c = case(name)
    shares = shares_of_rows(c.forest, c.X, c.weights if "groups" in name else 1)
    if name != "medians":
        assert_allclose(shares @ c.y, c.forest.predict(c.X), atol=1e-12)
    # Large leaves are bisected for a few levels and sorted for many.
    for levels in LEVELS, [0.5], np.linspace(0, 1, 41):
        assert_array_equal(c.forest.predict_quantiles(c.X, levels), by_definition(c.y, shares, levels))
    assert_array_equal(
        c.forest.predict_quantiles(c.X, 0.5), by_definition(c.y, shares, [0.5])[:, 0], strict=True
    )


def test_weights_count_in_the_leaves_when_no_rows_are_drawn():
    c = case("weights")
    forest = qw.ExtraTreesRegressor(5, max_depth=3, quantiles=True, random_state=0).fit(c.X, c.y, c.weights)
    shares = shares_of_rows(forest, c.X, c.weights)
    assert_array_equal(forest.predict_quantiles(c.X, LEVELS), by_definition(c.y, shares, LEVELS))
    with pytest.raises(ValueError, match="every tree saw every row"):
        forest.predict_interval(c.X)


def test_quantiles_agree_with_the_quantile_forest_package():
    """With one feature and no draws both grow the same tree. Ours is its "lower" or its "higher"."""
    X, y = spreading(600, 0)
    X, options = X[:, :1].astype(np.float32), {"n_estimators": 2, "bootstrap": False, "min_samples_leaf": 25}
    theirs = RandomForestQuantileRegressor(max_samples_leaf=None, **options).fit(X, y)
    ours = qw.RandomForestRegressor(quantiles=True, **options).fit(X, y).predict_quantiles(X, LEVELS)
    low, high = (theirs.predict(X, LEVELS, way, weighted_leaves=True) for way in ("lower", "higher"))
    assert (np.isclose(ours, low) | np.isclose(ours, high)).all()


@pytest.mark.parametrize(
    "options", [{}, {"min_samples_leaf": 10}, {"max_depth": 3}, {"replace": False}], ids=str
)
def test_intervals_cover_what_is_asked_and_follow_the_noise(options):
    (X, y), (X_new, y_new) = spreading(4000, 0), spreading(8000, 1)
    forest = qw.RandomForestRegressor(quantiles=True, random_state=0, **options).fit(X, y)
    for coverage in 0.5, 0.8, 0.95:
        intervals = forest.predict_interval(X_new, coverage)
        assert is_within(y_new, intervals).mean() == pytest.approx(coverage, abs=0.025)
    if "max_depth" not in options:
        widths = np.diff(intervals)[:, 0]
        assert widths[X_new[:, 1] > 0.8].mean() > 1.5 * widths[X_new[:, 1] < 0.2].mean()


def test_intervals_hold_for_new_groups():
    (X, y), (X_new, y_new) = spreading(4000, 2), spreading(8000, 3)
    groups = np.repeat(np.arange(4000), 2)
    forest = qw.RandomForestRegressor(quantiles=True, random_state=0).fit(X[groups], y[groups], groups=groups)
    assert is_within(y_new, forest.predict_interval(X_new, 0.8)).mean() == pytest.approx(0.8, abs=0.025)


def test_rows_without_weight_have_no_say_in_intervals():
    (X, y), weights = spreading(600, 0), np.arange(600) % 3 > 0
    forests = [qw.RandomForestRegressor(20, quantiles=True, random_state=0) for _ in range(2)]
    masked, dropped = (
        forests[0].fit(X, np.where(weights, y, 1e6), weights),
        forests[1].fit(X[weights], y[weights]),
    )
    assert_array_equal(masked.predict_interval(X[weights]), dropped.predict_interval(X[weights]))


def test_a_constant_target_has_an_interval_of_no_width():
    X = messy()[0]
    forest = qw.RandomForestRegressor(20, quantiles=True).fit(X, np.full(len(X), 0.1))
    assert_array_equal(forest.predict_interval(X), np.full((len(X), 2), 0.1))


@pytest.mark.parametrize("name", ["california_housing", "diamonds", "bike_sharing"])
@pytest.mark.external_data
def test_intervals_cover_held_out_rows_of_real_data(name, real_data):
    table = real_data(name)
    X, X_new, y, y_new = train_test_split(table.drop(columns="target"), table.target, random_state=0)
    forest = qw.RandomForestRegressor(quantiles=True, random_state=0).fit(X, y)
    fifths = np.array_split(np.argsort(forest.predict(X_new)), 5)
    for coverage in 0.8, 0.95:
        covered = is_within(y_new.to_numpy(), forest.predict_interval(X_new, coverage))
        print(name, coverage, f"{covered.mean():.1%}", *(f"{covered[rows].mean():.1%}" for rows in fifths))
        assert covered.mean() == pytest.approx(coverage, abs=0.02)


def test_bad_requests_name_their_cause():
    c = case("numbers")
    for levels in [5, 95], [], "median", [[0.5]], [np.nan], None, True:
        with pytest.raises(ValueError, match="quantiles must be numbers from 0 to 1"):
            c.forest.predict_quantiles(c.X, levels)
    for coverage in 90, 1.0, 0, "0.9":
        with pytest.raises(ValueError, match="'coverage' parameter"):
            c.forest.predict_interval(c.X, coverage)
    with pytest.raises(ValueError, match=r"on 240 out-of-bag rows. Ask for at most 0.99585"):
        c.forest.predict_interval(c.X, 0.999)
    with pytest.raises(ValueError, match="quantiles=True needs one output"):
        qw.RandomForestRegressor(quantiles=True).fit(c.X, np.c_[c.y, c.y])
    with pytest.raises(NotFittedError):
        qw.RandomForestRegressor(quantiles=True).predict_interval(c.X)


def test_the_targets_go_with_the_trees_that_hold_them():
    X, y = messy()
    forest = qw.RandomForestRegressor(5, quantiles=True, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="quantiles needs all the trees to be grown on the same rows"):
        forest.set_params(n_estimators=8).fit(X, -y)
    forest.estimators_.reverse()
    with pytest.raises(ValueError, match="Fit with quantiles=True"):
        forest.predict_quantiles(X, [0.5])
    forest.set_params(warm_start=False).fit(X, y).set_params(quantiles=False).fit(X, y)
    with pytest.raises(ValueError, match="Fit with quantiles=True"):
        forest.predict_interval(X)


def test_quantiles_cannot_be_monotonic():
    with pytest.raises(ValueError, match="monotonic_cst"):
        qw.RandomForestRegressor(quantiles=True, monotonic_cst=[1]).fit([[0], [1]], [0, 1])
