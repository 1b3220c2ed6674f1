"""Threads, CPUs, memory, interrupts, forks and failures."""

import hashlib
import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cpu_paths import CPU_PATHS, call_on
from samples import CRITERIA, FORESTS, TREES, assert_same_trees, forest_for, output, table, tree_for
from sklearn.exceptions import NotFittedError

import quickwood as qw

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_same_bits_at_any_thread_count(criterion):
    X, y = table(criterion, 2500, missing=0.05)
    X[:, 2] = np.round(X[:, 2] * 4)
    weights = np.random.default_rng(0).random(len(y))
    options = {"categorical_features": [2], "max_features": 3}
    for model in (forest_for(criterion, 3, **options), tree_for(criterion, ccp_alpha="cv", cv=3, **options)):
        results = set()
        for n_jobs in (1, 2, 5):
            model.set_params(n_jobs=n_jobs).fit(X, y, weights)
            results.add(
                b"".join(r.tobytes() for r in (output(model, X), model.apply(X), model.feature_importances_))
            )
        assert len(results) == 1


def digest_of_many_models():
    digest = hashlib.sha256()
    for criterion in CRITERIA:
        X, y = table(criterion, 1500, 9, missing=0.05)
        X[:, 2:5] = np.round(X[:, 2:5] * 4)
        models = [forest_for(criterion, 2), tree_for(criterion), tree_for(criterion, splitter="random")]
        for weights in (None, np.linspace(1, 2, len(y))):
            for model in models:
                model.set_params(categorical_features=[2]).fit(X, y, weights)
                for result in (output(model, X * -1), model.apply(X), model.feature_importances_):
                    digest.update(result.tobytes())
    return digest.hexdigest()


@pytest.fixture(scope="module")
def digest_on_the_default_cpu():
    return digest_of_many_models()


@pytest.mark.parametrize("cpu", CPU_PATHS)
def test_the_same_bits_on_any_cpu(digest_on_the_default_cpu, cpu):
    assert call_on(cpu, digest_of_many_models) == digest_on_the_default_cpu


def test_seeds():
    X, y = table()

    def fit(random_state):
        return forest_for("gini", random_state=random_state).fit(X, y).apply(X).tobytes()

    assert len({fit(1), fit(2), fit(None), fit(None)}) == 4
    assert fit(np.random.default_rng(1)) == fit(np.random.default_rng(1))
    np.random.seed(7)
    assert fit(None) == fit(np.random.RandomState(7))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X[::2, ::-1]])
def test_float_input_is_not_copied(dtype, layout):
    X = layout(table(rows=2000, columns=200)[0].astype(dtype))
    forest = forest_for("gini", 2, max_depth=2)
    tracemalloc.start()
    try:
        forest.fit(X, X[:, 0] > 0).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 5


@posix
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("work", ["fit", "fit a chain", "predict"])
def test_another_thread_can_run_and_interrupt(work, n_jobs):
    """The timer needs the GIL to send its signal, and the work would otherwise take minutes."""
    X, y = table()
    forest = forest_for("gini", n_jobs=n_jobs).fit(X, y)
    before = forest.predict_proba(X)
    slow = forest_for("gini", 3000, n_jobs=n_jobs).fit(X[:60], y[:60]) if work == "predict" else None
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            if slow:
                slow.predict(np.broadcast_to(X[0], (20_000_000, 5)))
            elif work == "fit a chain":  # few rows, but as many levels
                forest.set_params(n_estimators=1, bootstrap=False).fit(
                    np.c_[:200_000], np.arange(200_000) % 2
                )
            else:
                forest.set_params(n_estimators=5_000_000).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    np.testing.assert_array_equal(forest.predict_proba(X), before)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit_and_predict():
    X, y = table(rows=3000)
    forest = forest_for("gini", 8, n_jobs=2)
    expected = forest.fit(X, y).predict_proba(X)

    def check():
        np.testing.assert_array_equal(forest.predict_proba(X), expected)
        np.testing.assert_array_equal(forest.fit(X, y).predict_proba(X), expected)

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_eight_threads_share_one_model():
    X, y = table(rows=2000)
    forest = forest_for("gini", 10).fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        answers = {shares.tobytes() for shares in pool.map(forest.predict_proba, [X] * 32)}
    assert answers == {forest.predict_proba(X).tobytes()}


def test_verbose_shows_a_bar(capsys):
    quiet = forest_for("gini", 7).fit(*table())
    assert capsys.readouterr() == ("", "")
    assert_same_trees(quiet, forest_for("gini", 7, verbose=1).fit(*table()))
    assert "7/7" in capsys.readouterr().err


def test_a_failed_fit_leaves_the_earlier_model():
    X, y = table("poisson")
    for model in (tree_for("poisson"), forest_for("poisson")):
        with pytest.raises(ValueError, match="negative"):
            model.fit(X, -y)
        with pytest.raises(NotFittedError):
            model.predict(X)
        before = model.fit(X, y).predict(X)
        with pytest.raises(ValueError, match="negative"):
            model.fit(X[:, :2], -y)
        np.testing.assert_array_equal(model.predict(X), before)
    with pytest.raises(ZeroDivisionError):
        model.set_params(n_estimators=40, oob_score=lambda y, predicted: 1 / 0).fit(X[:, :2], y)
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_every_parameter_is_checked_by_name(kind):
    X, y = table(rows=20)
    for name in kind().get_params():
        for value in (object(), "nonsense", -7.5, float("nan"), 2**70 + 0j):
            with pytest.raises((ValueError, TypeError), match=name):
                kind(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_samples_split", 22.0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("max_depth", 0),
        ("max_depth", True),
        ("max_depth", 2**64),
        ("max_features", "auto"),
        ("n_estimators", 10**12),
        ("n_jobs", 0),
        ("ccp_alpha", "cv"),
        ("max_time", 0),
    ],
)
def test_near_misses_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        qw.RandomForestClassifier(**{name: value}).fit(*table())


@pytest.mark.parametrize(
    "name",
    [
        "max_depth",
        "min_samples_split",
        "min_samples_leaf",
        "max_features",
        "max_leaf_nodes",
        "max_bins",
        "n_jobs",
    ],
)
def test_huge_limits_cost_nothing(name):
    X, y = table()
    assert forest_for("gini", **{name: np.int64(2**63 - 1)}).fit(X, y).predict(X).shape == y.shape
