"""What each loss predicts, and losses that are functions."""

import numpy as np
import pytest
from boosters import (
    ExactRegressor,
    HistClassifier,
    HistRegressor,
    assert_same_bits,
    booster,
    classes,
    numbers,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn._loss import loss as scikit_learn_losses
from sklearn.metrics import d2_pinball_score, mean_pinball_loss
from sklearn.utils.class_weight import compute_sample_weight

WEIGHTS = np.random.default_rng(1).integers(0, 4, 400)


def squared_error(y, raw):
    return raw - y, 1.0


def poisson(y, raw):
    return np.exp(raw) - y, np.exp(raw)


def log_loss(y, raw):
    if raw.ndim == 1:
        return expit(raw) - y, expit(raw) * expit(-raw)
    probabilities = softmax(raw, axis=1)
    return probabilities - np.eye(raw.shape[1])[y], probabilities * (1 - probabilities)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-8, 0), (1, 1e6)])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_function_for_squared_error_equals_the_loss_of_that_name(weights, scale, offset, n_outputs):
    X, y = numbers()
    y = scale * (y if n_outputs == 1 else np.c_[y, y**2]) + offset
    given, named = (
        booster(HistRegressor, loss=one).fit(X, y, weights) for one in (squared_error, "squared_error")
    )
    assert_allclose(given.predict(X), named.predict(X), rtol=0, atol=1e-5 * scale)


@pytest.mark.parametrize("scale", [1e-3, 1, 300, 1e6])
def test_a_function_may_work_on_the_logarithm_of_the_prediction(scale):
    X, y = numbers()
    y = scale * np.exp(y / 2)
    given, named = (booster(HistRegressor, loss=one).fit(X, y) for one in (poisson, "poisson"))
    assert_allclose(np.exp(given.predict(X)), named.predict(X), rtol=1e-4)


def test_a_function_that_flattens_far_from_the_targets_starts_among_them():
    X, y = numbers()
    model = booster(HistRegressor, 1, loss=lambda y, raw: ((raw - y) * np.exp(-((raw - y) ** 2) / 8), 1.0))
    assert_allclose(model.fit(X, y + 1e4).predict(X), 1e4, atol=1)


@pytest.mark.parametrize("case", ["squared_error", "two outputs", "poisson", "log_loss"])
def test_early_stopping_follows_the_loss_of_a_function(case):
    X, y = classes(n_classes=3) if case == "log_loss" else numbers()
    y = {"two outputs": np.c_[y, y**2], "poisson": np.exp(y / 2 + 3)}.get(case, y)
    function = {"poisson": poisson, "log_loss": log_loss}.get(case, squared_error)
    estimator_class = HistClassifier if case == "log_loss" else HistRegressor
    options = {"early_stopping": True, "n_iter_no_change": 3, "validation_fraction": 0.3}
    given, named = (
        booster(estimator_class, 200, loss=one, **options).fit(X, y, WEIGHTS * np.linspace(1, 2, 400))
        for one in (function, function.__name__)
    )
    assert 15 < given.n_iter_ == named.n_iter_ < 200
    for name in ("train_score_", "validation_score_"):
        assert_allclose(np.diff(getattr(given, name)), np.diff(getattr(named, name)), rtol=0.02, atol=1e-4)
        if function is squared_error:
            assert_allclose(getattr(given, name), getattr(named, name), rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_function_for_log_loss_equals_the_loss_of_that_name(n_classes):
    X, y = classes(n_classes=n_classes)
    labels = np.array(["x", "y", "z"])[y]
    weights = WEIGHTS * np.linspace(1, 2, 400)
    given, named = (
        booster(HistClassifier, loss=one).fit(X, labels, weights) for one in (log_loss, "log_loss")
    )
    assert_allclose(given.predict_proba(X), named.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "parameters"),
    [
        (scikit_learn_losses.PinballLoss(quantile=0.2), {"loss": "quantile", "quantile": 0.2}),
        (scikit_learn_losses.HalfTweedieLoss(power=1.2), {"loss": "tweedie", "power": 1.2}),
        (scikit_learn_losses.HalfPoissonLoss(), {"loss": "poisson"}),
    ],
)
def test_scikit_learns_loss_objects_stand_for_the_named_losses(loss, parameters):
    X, y = numbers()
    given, named = (booster(HistRegressor, **one).fit(X, y**2) for one in ({"loss": loss}, parameters))
    assert_same_bits(given, named, X)


def test_several_quantiles_are_calibrated_and_never_cross():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 2))
    y = 3 * X[:, 0] + X[:, 1] * rng.normal(size=8000)
    levels = [0.1, 0.5, 0.51, 0.9]
    options = {"loss": "quantile", "max_leaf_nodes": 6, "min_samples_leaf": 50}
    model = booster(HistRegressor, 60, quantile=levels, **options).fit(X[:4000], y[:4000])
    predicted = model.predict(X[4000:])
    assert_allclose((y[4000:, None] <= predicted).mean(axis=0), levels, atol=0.03)

    alone = [booster(HistRegressor, 60, quantile=one, **options).fit(X[:4000], y[:4000]) for one in levels]
    unsorted = np.column_stack([one.predict(X[4000:]) for one in alone])
    assert (np.diff(unsorted) < 0).any()
    assert_allclose(predicted, np.sort(unsorted), atol=1e-9)
    assert_array_equal(list(model.staged_predict(X[4000:]))[-1], predicted)
    expected = [d2_pinball_score(y[4000:], predicted[:, k], alpha=level) for k, level in enumerate(levels)]
    assert model.score(X[4000:], y[4000:]) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_each_output_is_boosted_as_if_alone(loss):
    X, y = numbers()
    Y = np.c_[np.abs(y), 1e6 * y**2]
    model = booster(HistRegressor, loss=loss).fit(X, Y)
    assert model.apply(X).shape == (400, 10, 2)
    alone = [booster(HistRegressor, loss=loss).fit(X, column).predict(X) for column in Y.T]
    assert_allclose(model.predict(X), np.transpose(alone), rtol=1e-6)


@pytest.mark.parametrize("estimator_class", [HistRegressor, ExactRegressor])
@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_robust_losses_resist_outliers(estimator_class, loss):
    X, y = numbers(1000, noise=0.1)
    spoilt = np.where(np.arange(1000) % 40 == 0, 1e4, y)
    spoilt[1] = 1e12
    model = booster(estimator_class, 80, loss=loss, min_samples_leaf=20).fit(X, spoilt)
    assert np.median(np.abs(model.predict(X) - y)) < 0.5


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_losses_with_a_log_link_predict_the_mean(loss):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (2000, 1))
    y = rng.gamma(2.0, 1 + X[:, 0]) if loss == "gamma" else rng.poisson(0.3 + X[:, 0])
    model = booster(HistRegressor, 40, loss=loss, learning_rate=0.5).fit(X, y)
    assert_allclose(model.predict(np.c_[:4]), [y[X[:, 0] == value].mean() for value in range(4)], rtol=1e-4)


@pytest.mark.parametrize("estimator_class", [HistRegressor, ExactRegressor])
@pytest.mark.parametrize("level", [0.5, 0.1, 0.9])
def test_the_weighted_pinball_loss_never_rises(estimator_class, level):
    X, y = numbers()
    weights = np.random.default_rng(0).lognormal(0, 2, 400)
    quantile = {"quantile" if estimator_class is HistRegressor else "alpha": level}
    loss = "absolute_error" if level == 0.5 else "quantile"
    model = booster(estimator_class, 60, loss=loss, learning_rate=1.0, **quantile).fit(X, y, weights)
    losses = [
        mean_pinball_loss(y, one, sample_weight=weights, alpha=level) for one in model.staged_predict(X)
    ]
    assert np.diff(losses).max() <= 1e-9
    assert losses[-1] < losses[0] / 1.5


def test_class_weights_are_sample_weights_by_label():
    X, y = numbers()
    labels = np.where(y > 1.5, "high", "low")
    for class_weight in ("balanced", {"high": 4.0, "low": 0.5}):
        weighted = booster(HistClassifier).fit(X, labels, compute_sample_weight(class_weight, labels))
        model = booster(HistClassifier, class_weight=class_weight).fit(X, labels)
        assert_allclose(model.predict_proba(X), weighted.predict_proba(X), atol=1e-6)
