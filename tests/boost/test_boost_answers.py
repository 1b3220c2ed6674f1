"""The boosters against independent answers: a brute-force Newton booster, and scikit-learn."""

import numpy as np
import pytest
import sklearn.ensemble
from boosters import ExactClassifier, ExactRegressor, HistClassifier, HistRegressor, classes, numbers, scores
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 400)


def best_split(X, rows, gradients, hessians, penalty, min_rows):
    """The gain and the two sides of the best split of these rows, by trying every one."""

    def worth(part):
        return gradients[part].sum() ** 2 / (hessians[part].sum() + penalty)

    best = (0.0, None)
    for column in X[rows].T:
        is_missing = np.isnan(column)
        for threshold in np.unique(column[~is_missing]):
            below = column <= threshold
            for goes_left in (below, below | is_missing) if is_missing.any() else (below,):
                sides = rows[goes_left], rows[~goes_left]
                if min(map(len, sides)) >= min_rows:
                    gain = worth(sides[0]) + worth(sides[1]) - worth(rows)
                    best = max(best, (gain, sides), key=lambda split: split[0])
    return best


def newton_step(X, gradients, hessians, *, n_leaves, penalty, min_rows):
    """Each row's value in the tree that is grown best first."""
    leaves = [np.arange(len(X))]
    splits = [best_split(X, leaves[0], gradients, hessians, penalty, min_rows)]
    while len(leaves) < n_leaves and max(gain for gain, _ in splits) > 0:
        chosen = np.argmax([gain for gain, _ in splits])
        del leaves[chosen]
        for side in splits.pop(chosen)[1]:
            leaves.append(side)
            splits.append(best_split(X, side, gradients, hessians, penalty, min_rows))
    step = np.empty(len(X))
    for rows in leaves:
        step[rows] = -gradients[rows].sum() / (hessians[rows].sum() + penalty)
    return step


def derivatives(loss, y, raw):
    """Gradients and Hessians, for y and raw of shape (rows, scores)."""
    if loss == "squared_error":
        return raw - y, np.ones_like(raw)
    if loss == "log_loss":
        probabilities = expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)
        return probabilities - y, probabilities * (1 - probabilities)
    power = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}[loss]
    rising = np.exp((2 - power) * raw)
    falling = y * np.exp((1 - power) * raw)
    return rising - falling, (2 - power) * rising - (1 - power) * falling


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("case", ["squared_error", "poisson", "tweedie", "gamma", 2, 3])
def test_the_trees_are_the_brute_force_newton_trees(case, is_weighted):
    options = {"max_iter": 3, "max_leaf_nodes": 5, "min_samples_leaf": 15, "l2_regularization": 2.0}
    weights = WEIGHTS if is_weighted else np.ones(400)
    if isinstance(case, int):
        X, y = classes(n_classes=case)
        model = HistClassifier(learning_rate=0.5, **options)
        targets = np.eye(case)[y]
        logs = np.log(np.average(targets, axis=0, weights=weights))
        targets, bias = (targets[:, 1:], logs[1:] - logs[0]) if case == 2 else (targets, logs - logs.mean())
    else:
        X, y = numbers()
        y = y if case == "squared_error" else np.exp(y / 2)
        model = HistRegressor(case, learning_rate=0.5, **options)
        targets = y[:, None]
        mean = np.average(y, weights=weights)
        bias = mean if case == "squared_error" else np.log(mean)
    X[::7, 0] = np.nan

    raw = np.zeros(targets.shape) + bias
    for _ in range(3):
        gradients, hessians = (weights * part.T for part in derivatives(model.loss, targets, raw))
        for score in range(raw.shape[1]):
            step = newton_step(X, gradients[score], hessians[score], n_leaves=5, penalty=2.0, min_rows=15)
            raw[:, score] += 0.5 * step

    found = scores(model.fit(X, y, weights if is_weighted else None), X)
    found = np.log(found) if case in ("poisson", "tweedie", "gamma") else found
    assert_allclose(found.reshape(raw.shape), raw, atol=1e-5)


def fitted_pair(estimator_class, X, y, weights=None, **parameters):
    """Our estimator and scikit-learn's of the same name, fitted alike."""
    namesake = getattr(sklearn.ensemble, estimator_class.__name__)
    return [one(random_state=0, **parameters).fit(X, y, weights) for one in (estimator_class, namesake)]


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (0, {}),
        (0, {"loss": "poisson"}),
        (0, {"loss": "gamma", "max_depth": 2}),
        (0, {"monotonic_cst": [-1, 1, -1, 0, 0], "max_depth": 1}),
        (0, {"interaction_cst": [[0, 1], [2, 3]]}),
        (0, {"interaction_cst": "pairwise"}),
        (0, {"interaction_cst": "no_interactions"}),
        (2, {"class_weight": {0: 3.0, 1: 1.0}}),
        (3, {"l2_regularization": 5.0}),
    ],
    ids=str,
)
def test_histogram_boosters_equal_scikit_learns(n_classes, parameters):
    X, y = classes(n_classes=n_classes) if n_classes else numbers()
    y = np.exp(y / 2) if "loss" in parameters else y
    stopping = {"early_stopping": True, "validation_fraction": None}
    estimator_class = HistClassifier if n_classes else HistRegressor
    ours, theirs = fitted_pair(
        estimator_class, X, y, WEIGHTS, max_iter=8, max_leaf_nodes=6, **stopping, **parameters
    )
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-4)
    if "loss" not in parameters:
        assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-5)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (0, {}),
        (0, {"loss": "absolute_error"}),
        (0, {"loss": "huber", "alpha": 0.8}),
        (0, {"loss": "quantile", "alpha": 0.3}),
        (0, {"max_leaf_nodes": 5, "max_depth": None}),
        (0, {"ccp_alpha": 0.05}),
        (0, {"min_impurity_decrease": 0.05, "min_weight_fraction_leaf": 0.1}),
        (0, {"init": "zero"}),
        (0, {"init": LinearRegression()}),
        (2, {}),
        (2, {"loss": "exponential"}),
        (2, {"loss": "exponential", "init": LogisticRegression()}),
        (3, {}),
        (3, {"init": LogisticRegression()}),
    ],
    ids=str,
)
def test_exact_boosters_equal_scikit_learns(n_classes, parameters):
    X, y = classes(n_classes=n_classes) if n_classes else numbers()
    estimator_class = ExactClassifier if n_classes else ExactRegressor
    options = {"n_estimators": 8, "max_depth": 2, "min_samples_leaf": 20, **parameters}
    ours, theirs = fitted_pair(estimator_class, X, y, WEIGHTS, **options)
    # scikit-learn gives `init` float32.
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-5)
    assert ours.apply(X).shape == theirs.apply(X).shape
    assert ours.estimators_.shape == theirs.estimators_.shape
    assert_allclose(ours.estimators_[3, -1].predict(X), theirs.estimators_[3, -1].predict(X), atol=1e-4)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)
    if is_classifier(ours):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
        assert_allclose(ours.init_.predict_proba(X), theirs.init_.predict_proba(X), atol=1e-5)
        assert next(ours.staged_decision_function(X)).shape == next(theirs.staged_decision_function(X)).shape
    elif parameters.get("init") == "zero":
        assert ours.init_ == "zero"
    else:
        assert_allclose(ours.init_.predict(X), theirs.init_.predict(X), atol=1e-5)


@pytest.mark.parametrize("ours", [HistClassifier, HistRegressor, ExactClassifier, ExactRegressor])
def test_scikit_learns_parameters_and_methods_are_all_there(ours):
    theirs = getattr(sklearn.ensemble, ours.__name__)
    assert theirs().get_params().items() <= ours().get_params().items()
    X, y = classes(60)
    fitted = fitted_pair(ours, X, y)
    our_names, their_names = ({name for name in dir(model) if not name.startswith("_")} for model in fitted)
    # scikit-learn's classifier inherits the regressor's `alpha`, and never reads it.
    assert their_names - our_names <= {"alpha"}


@parametrize_with_checks(
    [
        HistClassifier(max_iter=10, min_samples_leaf=1),
        HistRegressor(max_iter=10, min_samples_leaf=1),
        ExactClassifier(n_estimators=10),
        ExactRegressor(n_estimators=10),
    ]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
