"""Generated data, and ways to compare trees, for the tests of the estimators."""

import numpy as np

import quickwood as qw

TREES = [qw.DecisionTreeClassifier, qw.DecisionTreeRegressor, qw.ExtraTreeClassifier, qw.ExtraTreeRegressor]
FORESTS = [
    qw.RandomForestClassifier,
    qw.RandomForestRegressor,
    qw.ExtraTreesClassifier,
    qw.ExtraTreesRegressor,
]
CRITERIA = ["gini", "entropy", "gain_ratio", "squared_error", "absolute_error", "poisson"]
STRUCTURE = [
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "missing_go_to_left",
    "n_node_samples",
]


def is_for_classes(criterion):
    return criterion in CRITERIA[:3]


def tree_for(criterion, **options):
    kind = qw.DecisionTreeClassifier if is_for_classes(criterion) else qw.DecisionTreeRegressor
    return kind(criterion=criterion, **{"random_state": 0, **options})


def forest_for(criterion, n_estimators=5, **options):
    kind = qw.RandomForestClassifier if is_for_classes(criterion) else qw.RandomForestRegressor
    return kind(n_estimators, criterion=criterion, **{"random_state": 0, **options})


def table(criterion="gini", rows=300, columns=5, *, seed=0, missing=0.0, classes=3, outputs=1):
    """Features that float32 holds exactly, and noisy classes or positive numbers from the first three."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-(2**15), 2**15, (rows, columns)) / 2**14
    y = (X[:, :1] + X[:, 1:2] * X[:, 2:3] + rng.normal(0, 0.7, (rows, outputs))).squeeze()
    X[rng.random(X.shape) < missing] = np.nan
    if is_for_classes(criterion):
        return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return X, np.exp(y / 3)


def output(model, X):
    """The most exact prediction that the model has."""
    return getattr(model, "predict_proba", model.predict)(X)


def assert_same_trees(one, other, *, rtol=0.0, structure=STRUCTURE):
    trees = [getattr(model, "estimators_", [model]) for model in (one, other)]
    for a, b in zip(*trees, strict=True):
        for name in structure:
            np.testing.assert_array_equal(getattr(a.tree_, name), getattr(b.tree_, name), err_msg=name)
        np.testing.assert_allclose(a.tree_.value, b.tree_.value, rtol=rtol)
