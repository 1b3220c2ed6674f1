"""Small tables and models for the tests of the boosting estimators."""

import numpy as np
from sklearn.base import is_classifier

import quickwood as qw

HistClassifier = qw.HistGradientBoostingClassifier
HistRegressor = qw.HistGradientBoostingRegressor
ExactClassifier = qw.GradientBoostingClassifier
ExactRegressor = qw.GradientBoostingRegressor
BOOSTERS = [HistClassifier, HistRegressor, ExactClassifier, ExactRegressor]


def is_exact(model):
    return "n_estimators" in model.get_params()


def with_rounds(model, n_rounds):
    return model.set_params(**{"n_estimators" if is_exact(model) else "max_iter": n_rounds})


def booster(estimator_class, n_rounds=10, **parameters):
    """A small seeded model."""
    return with_rounds(estimator_class(**{"random_state": 0, **parameters}), n_rounds)


def stopping_early(model, patience=3):
    model.set_params(n_iter_no_change=patience)
    return model if is_exact(model) else model.set_params(early_stopping=True)


def rounds_of(model):
    return model.n_estimators_ if is_exact(model) else model.n_iter_


def numbers(n_rows=400, seed=0, noise=0.5):
    """Five columns of 40 values each, so that each value has its own bin, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-20, 20, (n_rows, 5)) / 8
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + noise * rng.normal(size=n_rows)


def classes(n_rows=400, n_classes=2, seed=0, noise=0.5):
    X, y = numbers(n_rows, seed, noise)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def table_for(model, n_rows=400, seed=0, noise=0.5):
    """Numbers for a regressor, and three classes for a classifier."""
    return classes(n_rows, 3, seed, noise) if is_classifier(model) else numbers(n_rows, seed, noise)


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def assert_same_bits(first, second, X):
    assert rounds_of(first) == rounds_of(second)
    np.testing.assert_array_equal(scores(first, X), scores(second, X))
