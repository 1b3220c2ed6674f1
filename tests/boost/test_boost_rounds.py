"""How many rounds a booster has: early stopping, warm starts, time limits, monitors and stages."""

import copy
import io
import pickle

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
    classes,
    numbers,
    rounds_of,
    scores,
    stopping_early,
    table_for,
    with_rounds,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import quickwood as qw

every_booster = pytest.mark.parametrize("estimator_class", BOOSTERS)


def through_a_file(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return qw.load(file)


def held_out_rows(model, X, y, **arguments):
    """The rows that early stopping holds out, as a scorer sees them."""
    seen = []
    clone(model).set_params(max_iter=1, scoring=lambda _, X, y, **weights: seen.append(X[:, -1]) or 0.0).fit(
        np.c_[X, : len(X)], y, **arguments
    )
    return seen[-1].astype(int)


@every_booster
def test_the_stages_are_the_shorter_models(estimator_class):
    model = booster(estimator_class, 6, subsample=0.8)
    X, y = table_for(model)
    model.fit(X, y)
    methods = ["predict", "predict_proba", "decision_function"] if is_classifier(model) else ["predict"]
    for method in methods:
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == 6
        for n_rounds in (1, 4, 6):
            shorter = with_rounds(clone(model), n_rounds).fit(X, y)
            assert_array_equal(stages[n_rounds - 1], getattr(shorter, method)(X))


@every_booster
@pytest.mark.parametrize("resume", [copy.copy, through_a_file, lambda one: pickle.loads(pickle.dumps(one))])
@pytest.mark.parametrize("patience", [None, 2, 60])
def test_fifty_rounds_and_fifty_more_are_a_hundred(estimator_class, resume, patience):
    model = booster(estimator_class, 100, subsample=0.7, max_features=0.6, random_state=None)
    model = model if patience is None else stopping_early(model, patience)
    X, y = table_for(model, 300)
    np.random.seed(1)
    whole = clone(model).fit(X, y)
    np.random.seed(1)
    half = with_rounds(model, 50).set_params(warm_start=True).fit(X, y)
    resumed = with_rounds(resume(half), 100).fit(X, y)
    assert_same_bits(resumed, whole, X)
    for name in ("train_score_", "validation_score_", "oob_scores_", "oob_improvement_"):
        assert_array_equal(getattr(resumed, name, None), getattr(whole, name, None))


@pytest.mark.parametrize(
    "model",
    [
        HistRegressor("huber", early_stopping=True, n_iter_no_change=3),
        HistRegressor("quantile", quantile=[0.2, 0.8], early_stopping=True, n_iter_no_change=3),
        HistRegressor(early_stopping=True, scoring="r2", n_iter_no_change=3),
        HistRegressor(early_stopping=True, validation_fraction=None, tol=0.01, n_iter_no_change=3),
        HistRegressor(lambda y, raw: (raw - y, 1.0), early_stopping=True, n_iter_no_change=3),
        ExactRegressor(loss="huber", n_iter_no_change=3),
        ExactRegressor(init=LinearRegression(), n_iter_no_change=3),
    ],
    ids=["huber", "quantiles", "scorer", "training loss", "callable", "exact huber", "init"],
)
def test_a_round_at_a_time_stops_where_one_fit_does(model):
    X, y = numbers(200, noise=1.5)
    model = clone(model).set_params(random_state=0, learning_rate=0.4)
    whole = clone(model).fit(X, y)
    assert 3 < rounds_of(whole) < 60
    model.set_params(warm_start=True)
    for n_rounds in range(1, rounds_of(whole) + 3):
        with_rounds(model, n_rounds).fit(X, y)
    assert rounds_of(model) == rounds_of(whole)
    assert_allclose(model.predict(X), whole.predict(X), atol=1e-9)


@pytest.mark.parametrize("estimator_class", [HistRegressor, ExactRegressor])
def test_a_warm_start_on_other_rows_learns_their_levels(estimator_class):
    effects = {"ash": 0.0, "birch": 4.0, "cedar": 8.0, "elm": -4.0, "oak": 2.0}

    def batch(*levels):
        X = pd.DataFrame({"tree": np.repeat(levels, 50)})
        return X, X["tree"].map(effects)

    model = booster(estimator_class, 5, learning_rate=1.0, warm_start=True).fit(*batch("birch", "elm", "oak"))
    X, y = batch(*effects)
    model = with_rounds(through_a_file(model), 10).fit(X, y)
    assert model.categories_[0].tolist() == list(effects)
    assert_allclose(model.predict(X), y, atol=1e-4)
    X, y = batch("birch", "elm", "oak")
    assert_allclose(list(model.staged_predict(X))[4], y, atol=1e-4)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_a_stopped_model_goes_on_with_other_rows(scoring):
    X, y = numbers()
    model = stopping_early(booster(HistRegressor, 500, warm_start=True, scoring=scoring)).fit(X, y)
    n_earlier = model.n_iter_
    model.fit(X, -y)
    assert model.n_iter_ > n_earlier + 10
    assert len(model.validation_score_) == model.n_iter_ + 1
    assert model.score(X, -y) > 0.7


@every_booster
def test_a_warm_start_warns_if_it_has_no_rounds_to_add(estimator_class):
    model = booster(estimator_class, 3, warm_start=True)
    X, y = table_for(model)
    before = copy.copy(model.fit(X, y))
    with pytest.warns(UserWarning, match="this fit changes nothing"):
        model.fit(X[::2], y[::2])
    assert_same_bits(model, before, X)


@every_booster
def test_a_warm_start_warns_if_it_may_validate_on_rows_that_it_has_learnt(estimator_class):
    model = booster(estimator_class, 3, warm_start=True)
    X, y = table_for(model)
    model.fit(X, y)
    with pytest.warns(UserWarning, match="the validation scores are too good"):
        stopping_early(with_rounds(model, 5)).fit(X, y)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_a_score_is_at_the_index_of_its_round_whichever_fits_stopped_early(scoring):
    X, y = numbers()
    validation = {"X_val": X[300:], "y_val": y[300:]}
    model = booster(HistRegressor, 3, warm_start=True, scoring=scoring).fit(X[:300], y[:300])
    for n_rounds in (5, 8):
        with_rounds(model, n_rounds).fit(X[:300], y[:300], **validation)
    whole = clone(model).fit(X[:300], y[:300], **validation)
    for name in ("train_score_", "validation_score_"):
        assert_allclose(getattr(model, name), [np.nan] * 3 + getattr(whole, name)[3:].tolist())
    with_rounds(model, 9).fit(X[:300], y[:300])
    assert len(model.train_score_) == len(model.validation_score_) == 0


@every_booster
def test_early_stopping_follows_its_tolerance_whatever_the_scale_of_the_weights(estimator_class):
    model = stopping_early(booster(estimator_class, 300, tol=0.0))
    X, y = table_for(model, 600)
    patient = rounds_of(model.fit(X, y))
    hasty = rounds_of(model.set_params(tol=0.1).fit(X, y))
    assert 3 <= hasty < patient < 300
    assert rounds_of(model.fit(X, y, np.full(600, 4.0))) == hasty


def test_validation_scores_can_be_recomputed():
    X, y = classes(600, 3)
    labels = np.array(["a", "b", "c"])[y]
    weights = np.random.default_rng(0).integers(0, 3, 200)
    model = booster(HistClassifier, 200, n_iter_no_change=4)
    model.fit(X[:400], labels[:400], X_val=X[400:], y_val=labels[400:], sample_weight_val=weights)
    assert model.do_early_stopping_
    assert model.n_iter_ < 200
    losses = [log_loss(y[400:], one, sample_weight=weights) for one in model.staged_predict_proba(X[400:])]
    assert_allclose(-model.validation_score_[1:], losses, rtol=1e-6)
    assert np.argmin(losses) == model.n_iter_ - 1 - 4
    assert_allclose(-model.train_score_[-1], log_loss(y[:400], model.predict_proba(X[:400])), rtol=1e-6)


def test_nothing_is_learnt_from_the_held_out_rows():
    X, y = numbers()
    X[:, 4] = np.arange(400) % 30
    model = stopping_early(booster(HistRegressor, 8, validation_fraction=70, categorical_features=[4]), 20)
    held = held_out_rows(model, X, y)
    assert len(held) == 70
    model.fit(X, y)
    assert_allclose(-2 * model.validation_score_[-1], mean_squared_error(y[held], model.predict(X[held])))
    y[held] += 100
    assert_same_bits(clone(model).fit(X, y), model, X)


def test_held_out_rows_are_stratified_or_whole_groups():
    X, _ = numbers()
    y = np.arange(400) < 80
    model = stopping_early(booster(HistClassifier, validation_fraction=0.25))
    assert np.bincount(y[held_out_rows(model, X, y)]).tolist() == [80, 20]
    groups = np.array([f"patient {row % 40}" for row in range(400)])
    _, sizes = np.unique(groups[held_out_rows(model, X, y, groups=groups)], return_counts=True)
    assert sizes.tolist() == [10] * 10
    with pytest.warns(UserWarning, match="No group can be held out"):
        model.fit(X, y, groups=np.zeros(400))
    assert len(model.validation_score_) == 0


@pytest.mark.parametrize("n_rows", [10_000, 10_001])
def test_early_stopping_is_automatic_above_ten_thousand_rows(n_rows):
    model = booster(HistRegressor, 2).fit(*numbers(n_rows))
    assert model.do_early_stopping_ == (n_rows > 10_000)
    assert len(model.train_score_) == len(model.validation_score_) == (3 if n_rows > 10_000 else 0)


def auc_of_a_frame(model, X, y):
    assert list(X.columns) == list("abcde")
    return roc_auc_score(y == "yes", model.predict_proba(X)[:, 1])


def auc_of_a_copy(model, X, y):
    return auc_of_a_frame(model, X.copy(), y)


@pytest.mark.parametrize("scoring", ["roc_auc", auc_of_a_frame, auc_of_a_copy, None])
def test_a_scorer_scores_each_stage(scoring):
    X, y = classes(500)
    X = pd.DataFrame(X, columns=list("abcde"))
    labels = np.array(["no", "yes"])[y]
    model = booster(HistClassifier, 100, scoring=scoring, n_iter_no_change=2, learning_rate=0.5)
    model.fit(X[:300], labels[:300], X_val=X[300:], y_val=labels[300:])
    stages = [one[:, 1] for one in model.staged_predict_proba(X[300:])]
    expected = [roc_auc_score(y[300:], one) if scoring else np.mean((one > 0.5) == y[300:]) for one in stages]
    assert_allclose(model.validation_score_[1:], expected)
    assert max(expected[-2:]) <= expected[-3]
    assert scoring is None or model.validation_score_[0] == 0.5


@pytest.mark.parametrize(
    "keep", [copy.copy, copy.deepcopy, through_a_file, lambda one: pickle.loads(pickle.dumps(one))]
)
def test_a_scorer_can_keep_each_stage(keep):
    class Keeper:
        def __call__(self, model, X, y):
            kept[model.n_iter_] = keep(model)
            return 0.0

        def __reduce__(self):
            return str, ("loss",)  # A local class cannot be pickled.

    X, y = numbers()
    kept = {}
    model = stopping_early(booster(HistRegressor, 3, scoring=Keeper()), 5).fit(X, y)
    for n_rounds, predictions in enumerate(model.staged_predict(X), start=1):
        assert type(kept[n_rounds]) is HistRegressor
        assert_array_equal(kept[n_rounds].predict(X), predictions)
    assert_same_bits(kept[2].set_params(warm_start=True, scoring="loss").fit(X, y), model, X)


def test_the_tolerance_counts_for_a_score_that_starts_at_zero():
    model = booster(HistRegressor, 200, scoring="r2", validation_fraction=None, tol=0.1)
    assert stopping_early(model).fit(*numbers()).n_iter_ < 20
    assert model.train_score_[0] == pytest.approx(0)


def test_a_scorer_gets_at_most_ten_thousand_training_rows_with_their_weights():
    X, y = numbers(12_000)
    sizes = []

    def scorer(model, X, y, sample_weight):
        assert_array_equal(sample_weight, X[:, 0] + 3)
        sizes.append(len(y))
        return model.score(X, y)

    model = booster(HistRegressor, 1, scoring=scorer, learning_rate=1.0).fit(X, y, X[:, 0] + 3)
    assert sizes == [10_000, 1200] * 2
    assert model.train_score_[-1] == pytest.approx(model.score(X, y), abs=0.01)


@every_booster
def test_a_time_limit_leaves_a_shorter_model(estimator_class):
    model = booster(estimator_class, 10**9, max_time=1e-9)
    X, y = table_for(model)
    assert_same_bits(model.fit(X, y), booster(estimator_class, 1).fit(X, y), X)
    assert rounds_of(booster(estimator_class, 7, max_time=1000).fit(X, y)) == 7


@every_booster
def test_the_progress_bar_shows_the_losses(estimator_class, capsys):
    quiet = stopping_early(booster(estimator_class, 7), 20)
    X, y = table_for(quiet)
    quiet.fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert_same_bits(clone(quiet).set_params(verbose=1).fit(X, y), quiet, X)
    shown = capsys.readouterr().err
    assert all(text in shown for text in ("7/7", "training loss=", "validation loss="))


def test_a_monitor_sees_each_round_and_can_stop_the_fit():
    X, y = classes()
    seen = []

    def monitor(index, model, variables):
        assert model.estimators_.shape == (index + 1, 1)
        assert_allclose(variables["raw_predictions"][:, 0], model.decision_function(X))
        seen.append(model.oob_improvement_[index])
        return index == 4

    model = booster(ExactClassifier, 20, subsample=0.5).fit(X, y, monitor=monitor)
    assert_same_bits(model, booster(ExactClassifier, 5, subsample=0.5).fit(X, y), X)
    assert seen == model.oob_improvement_.tolist()


def test_out_of_bag_losses_are_of_the_rows_that_a_round_left_out():
    X, y = numbers()
    model = booster(ExactRegressor, 20, subsample=0.75).fit(X, y)
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 300
    errors = [mean_squared_error(y, stage) for stage in model.staged_predict(X)]
    assert_allclose(0.75 * model.train_score_ + 0.25 * model.oob_scores_, errors, rtol=1e-6)
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_score_")


def test_init_is_copied_and_never_sees_the_held_out_rows():
    class Recorder(LinearRegression):
        def fit(self, X, y):
            self.n_rows_ = len(X)
            return super().fit(X, y)

    X, y = numbers()
    X = pd.DataFrame(X, columns=list("abcde"))
    model = stopping_early(booster(ExactRegressor, init=Recorder())).fit(X, y)
    assert model.init_.n_rows_ == 360
    assert not hasattr(model.init, "coef_")
    trees = sum(tree.predict(X) for tree in model.estimators_[:, 0])
    assert_allclose(scores(model, X), model.init_.predict(X) + 0.1 * trees)
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    with pytest.raises(ValueError, match="Recorder does not support sample weights"):
        model.fit(X, y, np.ones(400))


def test_init_keeps_a_column_for_a_class_without_weight():
    X, y = classes(n_classes=3)
    model = stopping_early(booster(ExactClassifier, init=DummyClassifier())).fit(X, y, y > 0)
    assert_allclose(model.init_.class_prior_, [0, 0.5, 0.5], atol=0.01)
    assert model.predict_proba(X)[:, 0].max() < 1e-6
