"""Threads, CPUs, interrupts, forks and failures."""

import hashlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from boosters import (
    BOOSTERS,
    ExactClassifier,
    ExactRegressor,
    HistClassifier,
    HistRegressor,
    booster,
    classes,
    numbers,
    scores,
    stopping_early,
    table_for,
    with_rounds,
)
from cpu_paths import CPU_PATHS, call_on
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn._loss.loss import HuberLoss
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")
every_booster = pytest.mark.parametrize("estimator_class", BOOSTERS)


def digests_of_many_models(n_jobs):
    """By name, the bits of the predictions and losses of models on enough rows to use several threads."""
    rng = np.random.default_rng(0)
    X = rng.random((24_000, 6)) * (rng.random((24_000, 6)) < [1, 1, 1, 1, 0.1, 0.02])
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] + rng.random(24_000) / 4
    X[::9, 1] = np.nan
    X[:, 2] = np.floor(X[:, 2] ** 2 * 400)
    weights = rng.random(24_000)
    three = np.digitize(y, [0.7, 1.2])
    by_level = {"categorical_features": [2]}
    cases = {
        "squared": (booster(HistRegressor, 4, **by_level), X, y, None),
        "sampled": (
            booster(HistRegressor, 4, subsample=0.5, max_features=0.5, splitter="random"),
            X,
            y,
            None,
        ),
        "sparse": (booster(HistRegressor, 4, loss="tweedie"), sparse.csr_array(X), y, weights),
        "quantile": (booster(HistRegressor, 3, loss="quantile", quantile=[0.1, 0.6]), X, y, weights),
        "huber": (booster(HistRegressor, 3, loss="huber", monotonic_cst=[1, 0, 0, 0, 0, 0]), X, y, None),
        "two": (booster(HistClassifier, 4), X, y > 1, None),
        "three": (booster(HistClassifier, 3, **by_level), X, three, weights),
        "exact": (booster(ExactRegressor, 3, loss="huber", subsample=0.5, **by_level), X, y, weights),
        "exact three": (booster(ExactClassifier, 2), X, three, None),
    }
    digests = {}
    for name, (model, rows, targets, row_weights) in cases.items():
        stopping_early(model).set_params(n_jobs=n_jobs).fit(rows, targets, row_weights)
        values = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
        results = [values, model.train_score_, getattr(model, "validation_score_", np.zeros(0))]
        digests[name] = hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()
    return digests


@pytest.fixture(scope="module")
def digests_on_one_thread():
    return digests_of_many_models(1)


@pytest.mark.parametrize("n_jobs", [2, 5])
def test_the_same_bits_at_any_thread_count(n_jobs, digests_on_one_thread):
    assert digests_of_many_models(n_jobs) == digests_on_one_thread


@pytest.mark.parametrize("cpu", CPU_PATHS)
def test_the_same_bits_on_every_cpu_path(cpu, digests_on_one_thread):
    assert call_on(cpu, digests_of_many_models, 2) == digests_on_one_thread


@posix
@pytest.mark.parametrize("estimator_class", [HistClassifier, ExactRegressor])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_model(estimator_class, n_jobs):
    model = booster(estimator_class, 2, n_jobs=n_jobs, n_iter_no_change=10**6, warm_start=True)
    X, y = table_for(model, 30_000)
    before = scores(model.fit(X, y), X)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            with_rounds(model, 10**6).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert_array_equal(scores(model, X), before)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("estimator_class", [HistClassifier, ExactRegressor])
def test_a_forked_child_can_fit_and_predict(estimator_class):
    model = booster(estimator_class, 3, n_jobs=2)
    X, y = table_for(model, 30_000)
    expected = scores(model.fit(X, y), X)

    def check():
        assert_array_equal(scores(model, X), expected)
        assert_array_equal(scores(model.fit(X, y), X), expected)

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_python_threads_can_fit_at_once_and_share_a_model():
    X, y = classes(20_000)

    def fitted(_):
        return booster(HistClassifier, 3, n_jobs=2).fit(X, y)

    model = fitted(0)
    with ThreadPoolExecutor(8) as pool:
        answers = [*pool.map(model.predict_proba, [X] * 16)]
        answers += [other.predict_proba(X) for other in pool.map(fitted, range(8))]
    assert {answer.tobytes() for answer in answers} == {model.predict_proba(X).tobytes()}


X, Y = numbers(100)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(e=list("pq") * 50)


def nan_in_the_third_round():
    rounds = iter([0.0, 0.0, np.nan])
    return lambda y, raw: (raw - y + next(rounds), np.ones(len(y)))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"loss": "poisson"}, {}, "poisson"),
        ({"loss": "poisson"}, {"y": 0 * Y}, "poisson"),
        ({"loss": "tweedie"}, {}, "tweedie"),
        ({"loss": "gamma"}, {"y": np.arange(100)}, "gamma"),
        ({"loss": "poisson"}, {"y": Y**2, "X_val": FRAME, "y_val": Y}, "poisson"),
        ({"loss": "poisson", "warm_start": True}, {"y": Y**2}, "cannot add to trees"),
        ({"loss": "hinge"}, {}, "'loss' parameter"),
        ({"loss": HuberLoss()}, {}, "scikit-learn's HuberLoss"),
        ({"loss": nan_in_the_third_round(), "warm_start": True}, {}, "gradients of which 100 are NaN"),
        ({"loss": lambda y, raw: (raw - y, -1.0)}, {}, "negative Hessian"),
        ({"loss": lambda y, raw: (np.sign(raw - y), 0.0)}, {}, "Hessians that are all 0"),
        ({"loss": lambda y, raw: raw - y}, {}, r"must return \(gradients, hessians\)"),
        ({"loss": lambda y, raw: (y[:5], 1.0)}, {}, r"gradients of shape \(5,\)"),
        ({"loss": "quantile"}, {}, "'quantile' parameter"),
        ({"loss": "quantile", "quantile": [0.5, 1.0]}, {}, "'quantile' parameter"),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, {}, "rising order"),
        ({"loss": "quantile", "quantile": [0.1, 0.9]}, {"y": np.c_[Y, Y]}, "y of one column"),
        ({"loss": "huber", "quantile": [0.1, 0.9]}, {}, "'quantile' parameter"),
        ({"quantile": [0.1, 0.9]}, {}, 'needs loss="quantile"'),
        ({"power": 2.5}, {}, "'power' parameter"),
        ({"min_samples_leaf": 22.0}, {}, "'min_samples_leaf' parameter"),
        ({"monotonic_cst": {"z": 1}}, {}, "monotonic_cst names 'z'"),
        ({"monotonic_cst": {"a": 2}}, {}, r"monotonic_cst\['a'\]"),
        ({"monotonic_cst": {"a": 1}}, {"X": X}, "no column names"),
        ({"monotonic_cst": {"e": 1}}, {}, "column 'e'"),
        ({"monotonic_cst": pd.Series([0, 0, 0, 0, 1], index=list("edcba"))}, {}, "another order than X"),
        ({"monotonic_cst": [1, 0]}, {}, "monotonic_cst has shape"),
        ({"interaction_cst": [0, 1]}, {}, "interaction_cst must be a list of groups"),
        ({"interaction_cst": [[0, 5]]}, {}, "interaction_cst lists 5"),
        ({"early_stopping": True, "validation_fraction": 100}, {}, "no training rows"),
        ({"early_stopping": True, "scoring": "nonsense"}, {}, "not a valid scoring value"),
        ({"early_stopping": True, "scoring": lambda *_: np.nan}, {}, "scoring must give a number"),
        ({"early_stopping": False}, {"X_val": FRAME, "y_val": Y}, "early_stopping is False"),
        ({}, {"X_val": FRAME}, "y_val was not provided"),
        ({}, {"X_val": FRAME[["a"]], "y_val": Y}, "In X_val"),
        ({}, {"sample_weight_val": Y**2}, "needs X_val"),
        ({}, {"sample_weight": Y}, "sample_weight"),
        ({}, {"y": np.where(Y > 0, np.nan, Y)}, "NaN"),
        ({}, {"groups": [1, 2]}, "groups"),
        ({"warm_start": True, "max_iter": 2}, {}, "max_iter=2 must be larger"),
        ({"warm_start": True}, {"y": np.c_[Y, Y]}, "2 outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_fit_names_its_cause_and_leaves_the_earlier_model(parameters, arguments, message):
    model = booster(HistRegressor, 3).fit(FRAME, Y)
    before = model.predict(FRAME)
    model.set_params(**{"max_iter": 10, **parameters})
    state = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": FRAME, "y": Y, **arguments})
    assert vars(model).keys() == state.keys()
    assert all(value is state[name] for name, value in vars(model).items())
    assert_array_equal(model.predict(FRAME), before)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (HistClassifier(monotonic_cst=[1, 0, 0, 0, 0]), {}, "multiclass"),
        (HistClassifier(), {"X_val": X, "y_val": np.arange(100)}, r"Row 3 of y_val.* \[0, 1, 2\]"),
        (HistClassifier(early_stopping=True, scoring="f1"), {"y": ["no", "yes"] * 50}, "pass make_scorer"),
        (
            HistClassifier(early_stopping=True, scoring="neg_log_loss"),
            {"y": ["rare", *"abc" * 33]},
            r"validation rows. They lack the classes \['rare'\]",
        ),
        (HistClassifier(), {"y": np.eye(100, 2)}, "2 columns"),
        (ExactRegressor(), {"y": np.eye(100, 2)}, "2 columns"),
        (ExactClassifier(loss="exponential"), {}, "binary classification"),
    ],
)
def test_a_failed_first_fit_leaves_no_model(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": np.arange(100) % 3, **arguments})
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_monitor_that_raises_leaves_the_earlier_model():
    model = booster(ExactRegressor, 3).fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, -Y, monitor=lambda index, *_: 1 / (2 - index) < 0)
    assert_array_equal(model.predict(X), before)


@every_booster
def test_parameters_set_after_a_fit_do_not_change_its_predictions(estimator_class):
    model = booster(estimator_class)
    before = scores(model.fit(X, Y > 0), X)
    model.set_params(loss="exponential" if is_classifier(model) else "quantile", learning_rate=1.0)
    assert_array_equal(scores(model, X), before)
