"""Trees equal scikit-learn's wherever the best split is unique."""

import numpy as np
import pytest
import sklearn.tree
from samples import is_for_classes, table, tree_for

SHARED = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]
LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 25},
    {"min_samples_leaf": 0.04},
    {"min_samples_split": 150, "min_samples_leaf": 8},
    {"min_samples_split": 0.3, "min_samples_leaf": 8},
    {"min_weight_fraction_leaf": 0.04},
    {"max_leaf_nodes": 9, "min_samples_leaf": 8},
    {"min_impurity_decrease": 0.004, "min_samples_leaf": 15},
    {"ccp_alpha": 0.004, "min_samples_leaf": 15},
]


def twins(criterion, **options):
    ours = tree_for(criterion, **options)
    return ours, getattr(sklearn.tree, type(ours).__name__)(criterion=criterion, random_state=0, **options)


def weights_for(y, seed=0):
    """Irregular weights, under which no two splits tie."""
    return np.random.default_rng(seed).uniform(0.5, 2, len(y))


def assert_equal(ours, theirs, X):
    """Walks both trees together, since scikit-learn numbers a best-first tree in the order of growth."""
    a, b, pairs = ours.tree_, theirs.tree_, [(0, 0)]
    for i, j in pairs:
        assert a.feature[i] == b.feature[j]
        if a.feature[i] >= 0:
            pairs += [(a.children_left[i], b.children_left[j]), (a.children_right[i], b.children_right[j])]
    mine, yours = map(list, zip(*pairs, strict=True))
    for name in ("threshold", "n_node_samples", "weighted_n_node_samples", "impurity", "value"):
        np.testing.assert_allclose(getattr(a, name)[mine], getattr(b, name)[yours], atol=1e-10, err_msg=name)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)
    assert (ours.decision_path(X)[:, mine] != theirs.decision_path(X)[:, yours]).nnz == 0
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert ours.get_n_leaves() > 2


@pytest.mark.parametrize("criterion", SHARED)
@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("missing", [0.0, 0.15])
def test_weighted_trees_under_each_limit(criterion, limits, missing):
    X, y = table(criterion, 600, missing=missing)
    assert_equal(*(tree.fit(X, y, weights_for(y)) for tree in twins(criterion, **limits)), X)


@pytest.mark.parametrize("criterion", SHARED)
@pytest.mark.parametrize("digits", [1, 9])
def test_unweighted_trees(criterion, digits):
    # Under equal weights, absolute error often ties between splits that are one row apart.
    digits = min(digits, 2) if criterion == "absolute_error" else digits
    X, y = table(criterion, 3000)
    X = X.round(digits).astype(np.float32)
    assert_equal(*(tree.fit(X, y) for tree in twins(criterion, max_depth=3)), X)


@pytest.mark.parametrize("criterion", SHARED)
@pytest.mark.parametrize("missing", [0.0, 0.15])
def test_several_outputs(criterion, missing):
    X, y = table(criterion, 500, missing=missing, outputs=3)
    if is_for_classes(criterion):
        y[:, 1] = y[:, 1] > 0
    ours, theirs = (tree.fit(X, y, weights_for(y)) for tree in twins(criterion, min_samples_leaf=20))
    assert_equal(ours, theirs, X)
    if is_for_classes(criterion):
        for mine, yours in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
            np.testing.assert_allclose(mine, yours)


@pytest.mark.parametrize(
    ("outputs", "class_weight"),
    [(1, "balanced"), (1, {0: 3.3, 2: 0.4}), (2, "balanced"), (2, [{0: 2, 1: 1, 2: 5}, {0: 1, 1: 3, 2: 1}])],
)
def test_class_weights(outputs, class_weight):
    X, y = table("gini", 500, classes=6, outputs=outputs)
    y = np.minimum(y, 2)
    trees = twins("gini", min_samples_leaf=20, class_weight=class_weight)
    assert_equal(*(tree.fit(X, y, weights_for(y)) for tree in trees), X)


@pytest.mark.parametrize("criterion", SHARED)
def test_monotonic_trees(criterion):
    X, y = table(criterion, 500, classes=2)
    trees = twins(criterion, min_samples_leaf=20, monotonic_cst=[1, 0, -1, 1, 0])
    assert_equal(*(tree.fit(X, y, weights_for(y)) for tree in trees), X)


@pytest.mark.parametrize("criterion", SHARED)
def test_the_pruning_path(criterion):
    X, y = table(criterion, 1000)
    trees = twins(criterion, min_samples_leaf=15)
    ours, theirs = (tree.cost_complexity_pruning_path(X, y, weights_for(y)) for tree in trees)
    assert len(ours.ccp_alphas) > 20
    # Rounding makes scikit-learn split some pure nodes, which it then prunes at about 1e-17.
    for name in ("ccp_alphas", "impurities"):
        np.testing.assert_allclose(*(path[name][path.ccp_alphas > 1e-15] for path in (ours, theirs)))
    assert ours.impurities[0] == pytest.approx(theirs.impurities[0])


@pytest.mark.parametrize("share", [0.07, 0.3, 0.1 + 0.2, 0.5])
def test_a_share_of_whole_weights_is_not_rounded_down(share):
    X, y = np.arange(100.0)[:, None], np.arange(100) == 0
    ours, theirs = (tree.fit(X, y).tree_ for tree in twins("gini", min_weight_fraction_leaf=share))
    assert ours.n_node_samples[1] == theirs.n_node_samples[1] >= 100 * share
