"""Targets, weights and features at the extremes."""

import numpy as np
import pytest
from boosters import (
    BOOSTERS,
    ExactClassifier,
    ExactRegressor,
    HistClassifier,
    HistRegressor,
    assert_same_bits,
    booster,
    classes,
    numbers,
    rounds_of,
    scores,
    stopping_early,
    table_for,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

every_booster = pytest.mark.parametrize("estimator_class", BOOSTERS)
every_regressor = pytest.mark.parametrize("estimator_class", [HistRegressor, ExactRegressor])
every_classifier = pytest.mark.parametrize("estimator_class", [HistClassifier, ExactClassifier])

RAMP = np.arange(100.0)[:, None]
STEP = (RAMP[:, 0] >= 37).astype(float)


def one_full_step(estimator_class):
    return booster(estimator_class, 1, learning_rate=1.0, min_samples_leaf=1)


@every_regressor
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize(("scale", "offset"), [(2.0**-27, 0), (2.0**200, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_y(estimator_class, loss, scale, offset):
    X, y = numbers()
    y = (y + 1e9) - 1e9  # Adding the offset then rounds nothing.
    model = stopping_early(booster(estimator_class, 15, loss=loss, min_samples_leaf=20, tol=0.05))
    moved = clone(model).fit(X, scale * y + offset)
    assert rounds_of(moved) == rounds_of(model.fit(X, y))
    assert_allclose((moved.predict(X) - offset) / scale, model.predict(X), atol=1e-5)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("scale", [1e-8, 1e12])
def test_predictions_with_a_log_link_scale_with_y(loss, scale):
    X, y = numbers()
    y = np.exp(y)
    model = booster(HistRegressor, loss=loss)
    assert_allclose(clone(model).fit(X, scale * y).predict(X) / scale, model.fit(X, y).predict(X), rtol=1e-4)


@every_regressor
def test_one_huge_target_leaves_the_other_rows_learnable(estimator_class):
    y = STEP.copy()
    y[99] = 1e12
    model = booster(estimator_class, 80, learning_rate=0.5, min_samples_leaf=1).fit(RAMP, y)
    assert_allclose(model.predict(RAMP), y, rtol=1e-9, atol=1e-3)


@every_regressor
def test_a_constant_target_is_never_split(estimator_class):
    model = booster(estimator_class, min_samples_leaf=1).fit(RAMP, np.full(100, 1234.567))
    assert_allclose(model.predict(RAMP), 1234.567, rtol=1e-15)
    assert not model.apply(RAMP).any()
    assert model.feature_importances_.tolist() == [0]


@every_regressor
@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + RAMP,
        1e-7 * STEP,
        np.where(STEP, np.nextafter(1, 2), 1),
        np.where(STEP, 1.79e308, 1.78e308),
        np.where(STEP, np.inf, 5),
        np.where(STEP, 5, -np.inf),
        np.where(STEP, np.nan, 5),
    ],
    ids=["offset", "tiny", "neighbours", "largest", "infinite", "minus infinite", "missing"],
)
def test_any_two_values_can_be_told_apart(estimator_class, x):
    X = x.reshape(100, 1)
    assert_allclose(one_full_step(estimator_class).fit(X, STEP).predict(X), STEP, atol=1e-6)


@every_regressor
def test_a_missing_value_first_seen_at_predict_follows_the_heavier_child(estimator_class):
    model = one_full_step(estimator_class)
    assert model.fit(RAMP, STEP).predict([[np.nan]]) == pytest.approx(1, abs=1e-6)
    assert model.fit(RAMP, STEP, np.where(STEP, 1, 5)).predict([[np.nan]]) == pytest.approx(0, abs=1e-6)


@every_booster
@pytest.mark.parametrize("stops_early", [False, True])
def test_one_row_one_class_and_constant_columns_give_a_constant(estimator_class, stops_early):
    model = booster(estimator_class)
    model = stopping_early(model) if stops_early else model
    assert model.fit([[1.0]], [7]).predict([[2.0]]) == [7]
    assert model.fit(RAMP, np.full(100, 7)).predict([[2.0]]) == [7]
    assert np.ptp(scores(model.fit(np.ones((100, 2)), STEP), np.c_[RAMP, RAMP])) == 0


@every_classifier
def test_a_class_with_one_row_fits_with_early_stopping(estimator_class):
    X, y = classes(100)
    y[50] = 2
    model = stopping_early(booster(estimator_class, validation_fraction=0.5)).fit(X, y)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[50, 2] > 0.02


@every_booster
def test_a_weight_of_zero_drops_the_row(estimator_class):
    model = booster(estimator_class)
    X, y = table_for(model, 900)
    X += np.random.default_rng(0).random(X.shape)  # More values than bins.
    is_kept = np.arange(900) % 3 > 0
    assert_same_bits(clone(model).fit(X, y, is_kept), model.fit(X[is_kept], y[is_kept], np.ones(600)), X)


@every_booster
def test_whole_weights_are_repeated_rows(estimator_class):
    model = booster(estimator_class, 5, min_samples_leaf=1, max_leaf_nodes=4)
    X, y = table_for(model, 900)
    X += np.random.default_rng(0).random(X.shape)
    counts = np.random.default_rng(1).integers(1, 5, 900)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(scores(model.fit(X, y, counts), X), scores(repeated, X), atol=1e-5)


@every_booster
@pytest.mark.parametrize("weights", [np.full(400, 1e-18), np.where(np.arange(400) % 2, 1, 1e-18)])
def test_tiny_weights_leave_no_leaf_empty(estimator_class, weights):
    model = booster(estimator_class, 30, min_samples_leaf=1, learning_rate=0.5)
    X, y = table_for(model)
    model.fit(X, y, weights)
    assert model.score(X, y, weights) > 0.9
    assert np.isfinite(scores(model, X)).all()
    assert (model.feature_importances_ >= 0).all()
    assert model.feature_importances_.sum() == pytest.approx(1)
    for index, leaves in enumerate(model.apply(X).reshape(400, -1).T):
        assert len(set(leaves)) == (len(model._model.nodes(index)) + 1) // 2


@every_classifier
def test_separable_classes_stay_finite_for_five_thousand_rounds(estimator_class):
    model = booster(estimator_class, 5000, learning_rate=1.0, min_samples_leaf=1).fit(RAMP, STEP)
    assert np.isfinite(model.decision_function(RAMP)).all()
    assert log_loss(STEP, model.predict_proba(RAMP)) < 1e-4


def test_twenty_positives_in_two_hundred_thousand_rows_do_not_diverge():
    rng = np.random.default_rng(0)
    X = rng.random((200_000, 3), np.float32)
    y = np.zeros(200_000, bool)
    y[rng.choice(np.flatnonzero(X[:, 0] > 0.9), 20, replace=False)] = True
    options = {"early_stopping": True, "validation_fraction": None, "n_iter_no_change": 100}
    model = booster(HistClassifier, 40, **options).fit(X, y)
    losses = -model.train_score_
    assert losses.max() < 2 * losses[0]
    assert losses[-1] < losses[0]
    assert 0.5 < model.predict_proba(X)[:, 1].sum() / 20 < 2


@every_booster
def test_the_layout_and_type_of_an_array_change_nothing(estimator_class):
    model = booster(estimator_class, 3)
    X, y = table_for(model)
    X *= 8
    expected = scores(model.fit(X, y), X)
    read_only = X.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    layouts = [np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1], read_only, unaligned]
    for other in [*layouts, *(X.astype(dtype) for dtype in (">f8", "f4", "f2", "i1", "i8"))]:
        assert_array_equal(scores(model.fit(other, y), other), expected)
