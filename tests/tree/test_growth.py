"""The options that shape trees: gain ratio, bins, monotonic constraints, random splits and sparse input."""

import itertools

import numpy as np
import pytest
from samples import CRITERIA, FORESTS, TREES, assert_same_trees, forest_for, output, table, tree_for
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.preprocessing import KBinsDiscretizer

import quickwood as qw


def best_gain(x, y):
    """The information gain, split information and threshold of a feature's best split."""

    def entropy(counts):
        return special.entr(counts / np.sum(counts)).sum()

    found = []
    for low, high in itertools.pairwise(np.unique(x)):
        sides = [y[x <= low], y[x > low]]
        within = sum(len(side) * entropy(np.bincount(side)) for side in sides) / len(y)
        found.append((entropy(np.bincount(y)) - within, entropy(np.bincount(x > low)), (low + high) / 2))
    return max(found)


def test_gain_ratio_follows_its_definition():
    differences = 0
    for seed in range(12):
        X, y = table(rows=40, seed=seed)
        y = np.random.default_rng(seed).permutation(y)
        gains, informations, thresholds = np.array([best_gain(x, y) for x in X.T]).T
        merits = np.where(gains >= gains.mean(), gains / informations, 0)
        root = tree_for("gain_ratio", max_depth=1).fit(X, y).tree_
        assert merits[root.feature[0]] == pytest.approx(merits.max())
        assert root.threshold[0] == thresholds[root.feature[0]]
        differences += merits.argmax() != gains.argmax()
    assert differences > 0


@pytest.mark.parametrize("binning", ["quantile", "uniform"])
def test_bins_equal_scikit_learns(binning):
    x = np.random.default_rng(0).beta(2, 3, (800, 1))
    bins = KBinsDiscretizer(8, encode="ordinal", strategy=binning).fit_transform(x)[:, 0]
    leaves = tree_for("squared_error", max_bins=8, binning=binning).fit(x, x[:, 0]).apply(x)
    np.testing.assert_array_equal(np.unique(leaves, return_inverse=True)[1], bins)


def test_k_means_bins_are_clusters():
    x = np.random.default_rng(0).lognormal(size=(800, 1))
    centres = tree_for("squared_error", max_bins=5, binning="kmeans").fit(x, x[:, 0]).predict(x)
    distinct = np.unique(centres)
    assert len(distinct) == 5
    np.testing.assert_array_equal(centres, distinct[np.abs(x - distinct).argmin(axis=1)])


@pytest.mark.parametrize("binning", ["quantile", "uniform", "kmeans"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_binned_trees_route_rows_as_they_were_trained(binning, splitter):
    X, y = table(missing=0.1)
    X[:2, 0] = np.inf, -np.inf
    tree = tree_for("gini", max_bins=6, binning=binning, splitter=splitter).fit(X, y)
    np.testing.assert_array_equal(tree.decision_path(X).sum(axis=0).A1, tree.tree_.n_node_samples)
    assert_same_trees(tree.set_params(max_bins=300).fit(X, y), tree_for("gini", splitter=splitter).fit(X, y))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "options",
    [{}, {"splitter": "random"}, {"max_leaf_nodes": 30}, {"ccp_alpha": 1e-3}, {"max_bins": 9}],
    ids=str,
)
def test_monotonic_predictions(criterion, options):
    X, y = table(criterion, classes=2, missing=0.1)
    X[:, 2] = np.round(X[:, 2] * 2)
    weights = np.random.default_rng(0).random(len(y))
    tree = tree_for(criterion, monotonic_cst=[1, -1, 0, 0, 0], categorical_features=[2], **options)
    tree.fit(X, y, weights)
    for feature, sign in ((0, 1), (1, -1)):
        grid = np.repeat(X[:60], 40, axis=0)
        grid[:, feature] = np.tile(np.linspace(-2, 2, 40), 60)
        steps = sign * np.diff(output(tree, grid).reshape(60, 40, -1)[..., -1])
        assert steps.min() >= 0
        assert feature == 1 or steps.max() > 0


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"monotonic_cst": [1] * 5}, {"classes": 3}, "multiclass"),
        ({"monotonic_cst": [1] * 5}, {"outputs": 2}, "multiple outputs"),
        ({"monotonic_cst": [1] * 4}, {}, "has 5 features"),
        ({"monotonic_cst": []}, {}, "has 5 features"),
        ({"monotonic_cst": [2] * 5}, {}, "-1, 0 or 1"),
        ({"monotonic_cst": [1] * 5, "categorical_features": [0]}, {}, "no order"),
    ],
)
def test_meaningless_constraints_are_refused(options, data, message):
    with pytest.raises(ValueError, match=message):
        forest_for("gini", **options).fit(*table(**{"classes": 2, **data}))


def test_random_thresholds_are_uniform():
    x = np.geomspace(1, 100, 50)[:, None]
    forest = qw.ExtraTreesRegressor(500, max_depth=1, random_state=0).fit(x, x[:, 0])
    assert stats.kstest([tree.tree_.threshold[0] for tree in forest], stats.uniform(1, 99).cdf).pvalue > 0.01


def test_constant_features_use_up_no_draws():
    X = np.zeros((100, 30))
    X[:, 17] = np.arange(100)
    forest = forest_for("gini", 20, max_features=1).fit(X, X[:, 17] > 36)
    assert {(tree.tree_.feature[0], tree.get_n_leaves()) for tree in forest} == {(17, 2)}


@pytest.mark.parametrize(
    ("option", "count"), [("sqrt", 5), ("log2", 4), (0.5, 15), (0.01, 1), (7, 7), (None, 30)]
)
def test_max_features(option, count):
    assert tree_for("gini", max_features=option).fit(*table(columns=30)).max_features_ == count


@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_equals_dense(kind, form):
    X, y = table(columns=12, missing=0.02)
    X[np.random.default_rng(0).random(X.shape) < np.linspace(0.3, 0.98, 12)] = 0
    model = kind(random_state=0, **({"n_estimators": 4} if kind in FORESTS else {}))
    dense, thin = clone(model).fit(X, y), clone(model).fit(form(X), y)
    assert_same_trees(dense, thin)
    np.testing.assert_array_equal(output(dense, X), output(thin, form(X)))
    np.testing.assert_array_equal(dense.apply(X), thin.apply(form(X)))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "options", [{}, {"max_bins": 7}, {"min_samples_leaf": 4, "monotonic_cst": [1, -1, 0, 0, 1]}], ids=str
)
def test_sparse_equals_dense_under_each_criterion(criterion, options):
    X, y = table(criterion, classes=2, missing=0.02)
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.85] = 0
    weights = rng.integers(0, 3, len(y))
    assert_same_trees(*(tree_for(criterion, **options).fit(x, y, weights) for x in (X, sparse.csr_array(X))))


def test_the_nodes_take_rows_as_the_tree_does():
    X, y = table()
    tree = tree_for("gini").fit(X, y)
    for rows in (X, sparse.csr_array(X), X.tolist()):
        np.testing.assert_array_equal(tree.tree_.apply(rows), tree.apply(X))
        np.testing.assert_array_equal(tree.tree_.predict(rows), tree.predict_proba(X))
        assert (tree.tree_.decision_path(rows) != tree.decision_path(X)).nnz == 0


@pytest.mark.parametrize("end", [-np.inf, np.inf, 1.7e308])
def test_random_splits_of_an_unbounded_column_are_the_same_when_it_is_sparse(end):
    X = np.r_[end, -1.7e308, np.arange(-10.5, 10)][:, None]
    for seed in range(20):
        tree = qw.ExtraTreeRegressor(random_state=seed)
        dense, packed = (
            tree.fit(form, np.arange(len(X))).tree_.threshold for form in (X, sparse.csc_array(X))
        )
        assert np.array_equal(dense, packed)


@pytest.mark.parametrize("common", [[-1], [999], [149.5], [-1, 99.5, 999]], ids=str)
def test_common_values_take_one_bin_each_wherever_they_lie(common):
    x = np.r_[np.arange(300.0), np.repeat(common, 700)][:, None]
    leaves = tree_for("squared_error", max_bins=6 + len(common)).fit(x, x[:, 0]).apply(x)
    assert sorted(np.unique(leaves, return_counts=True)[1]) == [50] * 6 + [700] * len(common)
