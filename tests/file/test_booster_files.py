"""Boosters in model files and pickles. `test_model_file.py` checks that every attribute comes back."""

import copy
import io
import pickle

import numpy as np
import pytest
from booster_cases import (
    CASES,
    GR,
    NUMBERS,
    NUMERIC,
    WEIGHTS,
    X,
    booster,
    fit,
    rounds_parameter,
    squared_error,
)
from model_parts import unpack, with_change
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression

import quickwood as qw


def saved(model, **options):
    file = io.BytesIO()
    model.save(file, **options)
    return file.getvalue()


def load(data):
    return qw.load(io.BytesIO(data))


COPIES = {
    "file": lambda model: load(saved(model)),
    "file without training data": lambda model: load(saved(model, training_data=False)),
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
}


def assert_same(ours, theirs):
    for method in "predict", "decision_function", "shap_values":
        if hasattr(ours, method):
            assert_array_equal(getattr(ours, method)(X), getattr(theirs, method)(X))
    assert_array_equal(ours.report_.training_curve, theirs.report_.training_curve)
    assert_array_equal(ours.train_score_, theirs.train_score_)
    assert repr(ours.report_) == repr(theirs.report_)


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("name", CASES)
def test_a_copy_is_the_same_and_grows_into_the_longer_fit(name, way):
    half = fit(name, n_rounds=4)
    twin = COPIES[way](half)
    assert_same(twin, half)
    twin.set_params(warm_start=True, loss=half.loss, **{rounds_parameter(type(half)): 8})
    assert_same(twin.fit(X, CASES[name][2], WEIGHTS), booster(name))


def test_a_warm_start_keeps_the_seed_of_a_generator():
    half = fit("two classes", n_rounds=4, random_state=np.random.default_rng(1))
    grown = load(saved(half)).set_params(warm_start=True, max_iter=8).fit(X, CASES["two classes"][2], WEIGHTS)
    assert_same(grown, fit("two classes", random_state=np.random.default_rng(1)))


@pytest.mark.parametrize("name", ["quantiles", "exponential"])
def test_parameters_that_were_changed_after_the_fit_change_no_answer(name):
    changed = fit(name).set_params(loss="log_loss" if name == "exponential" else "poisson", learning_rate=1.0)
    assert_same(load(saved(changed)), booster(name))
    assert qw.export_text(load(saved(changed))[1, 0]) == qw.export_text(booster(name)[1, 0])


def test_a_function_must_be_given_again_and_sets_become_lists():
    loaded = load(saved(fit("callable", interaction_cst=[{0, 1}, range(2, 4)])))
    assert loaded.interaction_cst == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="squared_error, which a model file cannot hold"):
        loaded.fit(X, NUMBERS)
    assert pickle.loads(pickle.dumps(booster("callable"))).loss is squared_error


def test_an_init_estimator_is_pickled_but_never_saved(tmp_path):
    rows = NUMERIC.fillna(0)
    model = GR(n_estimators=2, init=LinearRegression()).fit(rows, NUMBERS)
    assert_array_equal(COPIES["pickle"](model).predict(rows), model.predict(rows))
    assert b"_init" not in pickle.dumps(model)
    with pytest.raises(TypeError, match="LinearRegression, given as init"):
        model.set_params(init=None).save(tmp_path / "model.qw")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["stopped early", "exact numbers"])
def test_nothing_private_and_nothing_for_each_row_is_stored(name):
    model = fit(name)
    size = len(saved(model))
    model[0]  # This fills the cache of trees.
    assert len(saved(model)) == size
    assert saved(model, training_data=False) == saved(model)
    assert b'"_' not in unpack(saved(model))[1][0]
    assert b"quickwood._" not in pickle.dumps(model)
    # The description and the trees come first.
    assert max(map(len, unpack(saved(model))[1][2:])) < len(X)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["boosting"], None, "boosting in a booster"),
        (["boosting", "loss"], "hinge", "no loss called"),
        (["boosting", "loss"], "log_loss", "does not suit the outputs"),
        (["boosting", "loss"], "poisson", "quantiles do not suit"),
        (["boosting", "quantiles"], [0.1, 0.9], "quantiles do not suit"),
        (["boosting", "learning_rate"], -1, "learning rate"),
        (["boosting", "seed"], "x", "not valid"),
        (["boosting", "losses", "training", "shape"], [1, 9], "a loss for each round"),
        (["boosting", "losses", "test"], None, "unknown field"),
        (["attributes", "_init"], 1, "expected an attribute"),
        (["attributes", "_losses"], 1, "expected an attribute"),
        (["attributes", "n_iter_"], 1, "expected an attribute"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(path, value, cause):
    with pytest.raises(ValueError, match=cause):
        load(with_change(saved(booster("quantiles")), path, value))


def test_boosters_and_forests_cannot_pass_for_each_other():
    def renamed(model, name):
        data = with_change(with_change(saved(model), ["parameters"], {}), ["attributes"], {})
        return with_change(data, ["estimator"], name)

    with pytest.raises(ValueError, match="a tree or a forest"):
        load(renamed(booster("numbers"), "RandomForestRegressor"))
    forest = renamed(qw.RandomForestRegressor(2).fit(X, NUMBERS), "GradientBoostingRegressor")
    with pytest.raises(ValueError, match="whole rounds"):
        load(with_change(forest, ["boosting"], {"seed": 0, "loss": "squared_error", "learning_rate": 0.1}))
