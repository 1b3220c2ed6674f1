"""Fits and predictions on a real cluster of two worker processes, against local forests."""

import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import quickwood as qw
from quickwood import dask as qd
from quickwood._file.columns import schema_to_json


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, distributed.Client(cluster) as client:
        yield client


def messy(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "word": rng.choice(list("abcde"), n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), "D"),
        }
    )
    y = pd.Series(
        np.where(X.word == "a", "rare", np.where(X.x + rng.normal(0, 0.3, n_rows) > 0, "up", "down"))
    )
    return X, y


def in_parts(*parts):
    """A Dask frame of exactly these partitions, whatever their dtypes."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0][:0], verify_meta=False)


def assert_same_trees(found, expected):
    assert len(found) == len(expected)
    assert schema_to_json(found._schema) == schema_to_json(expected._schema)
    for ours, theirs in zip(found, expected, strict=True):
        for name in ("feature", "threshold", "value", "weighted_n_node_samples"):
            assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))
        assert ours.tree_.left_levels == theirs.tree_.left_levels


class Watched(qw.RandomForestClassifier):
    """Reports each ranking and each arrival on a worker, with the threads that it asks for."""

    def _rank(self, problem):
        distributed.get_worker().log_event("ranked", (os.getpid(), self.n_jobs, len(problem.y)))
        return super()._rank(problem)

    def __setstate__(self, state):
        super().__setstate__(state)
        if distributed.Worker._instances and self.__sklearn_is_fitted__():
            ARRIVALS.append(self.n_jobs)


ARRIVALS = []


def new_events(client, seen, count):
    """Events reach the scheduler in batches, a moment after they happen."""
    for _ in range(500):
        if len(events := client.get_events("ranked")[seen:]) >= count:
            break
        time.sleep(0.01)
    return [tuple(event) for _, event in events]


# Rows in memory


@pytest.mark.parametrize(
    ("forest", "extra"),
    [
        (qw.RandomForestClassifier(70, oob_score=True, class_weight="balanced"), {}),
        (qw.RandomForestClassifier(33, oob_score=True, max_bins=8), {"groups": np.arange(600) // 7}),
        (qw.RandomForestClassifier("auto", oob_score=True), {}),
        (qw.ExtraTreesClassifier(3), {"sample_weight": np.arange(600) % 3}),
    ],
)
def test_a_fit_equals_the_local_one_bit_for_bit(client, forest, extra):
    X, y = messy()
    local = clone(forest.set_params(random_state=3)).fit(X, y, **extra)
    assert qd.fit(forest, X, y, client, **extra) is forest
    assert pickle.dumps(forest._model) == pickle.dumps(local._model)
    assert vars(forest).keys() == vars(local).keys()
    assert forest._fingerprint == local._fingerprint
    if forest.oob_score:
        assert forest.oob_score_ == local.oob_score_
        assert_array_equal(forest.oob_decision_function_, local.oob_decision_function_)


def test_sparse_rows_and_a_warm_start(client):
    X = sparse.random_array((301, 9), density=0.3, rng=0, format="csr")
    y = np.column_stack([X.sum(axis=1), X.toarray()[:, 0]])
    forest = qd.fit(qw.RandomForestRegressor(30, warm_start=True, oob_score=True, random_state=0), X, y)
    qd.fit(forest.set_params(n_estimators=45), X, y)
    local = qw.RandomForestRegressor(45, oob_score=True, random_state=0).fit(X, y)
    assert_same_trees(forest, local)
    assert_array_equal(forest.oob_prediction_, local.oob_prediction_)


def test_each_worker_ranks_the_rows_once_on_its_own_threads(client):
    seen = len(client.get_events("ranked"))
    qd.fit(Watched(200, n_jobs=8), *messy(3000))
    events = new_events(client, seen, 2)
    assert sorted(events) == [(pid, 1, 3000) for pid in sorted(client.run(os.getpid).values())]


def test_max_time_keeps_the_first_trees(client):
    X, y = messy()
    # A lone tree may have been cut short by the limit, so a slow machine gets more time until there are two.
    for seconds in (0.5, 2, 8, 32):
        forest = qd.fit(qw.RandomForestClassifier(10**9, max_time=seconds, random_state=0), X, y)
        if len(forest) > 1:
            break
    assert len(forest) > 1
    local = qw.RandomForestClassifier(len(forest), random_state=0).fit(X, y)
    assert pickle.dumps(forest._model) == pickle.dumps(local._model)


def test_an_error_on_a_worker_leaves_the_forest_as_it_was(client):
    X, y = messy()
    forest = qw.RandomForestClassifier(5).fit(X, y)
    before = forest.predict_proba(X)
    for rows in [(X, y), (dd.from_pandas(X, 2), dd.from_pandas(y, 2))]:
        with pytest.raises(ValueError, match="Monotonicity"):
            qd.fit(forest.set_params(monotonic_cst=[1, 0, 0, 0]), *rows)
        assert_array_equal(forest.predict_proba(X), before)


# Dask collections


def test_a_collection_that_fits_gives_the_local_forest(client, tmp_path):
    X, y = messy()
    frame = X.assign(y=y, weight=np.arange(600) // 100 % 3, spare=0.5).sort_values("y", ignore_index=True)
    for place, (start, end) in enumerate([(0, 0), (0, 50), (50, 400), (400, 400), (400, 600)]):
        frame[start:end].to_parquet(tmp_path / f"{place}.parquet")
    lazy = dd.read_parquet(tmp_path)
    forest = qw.RandomForestClassifier(9, class_weight="balanced", random_state=1)
    local = clone(forest).fit(frame[X.columns], frame.y, frame.weight)
    qd.fit(forest, lazy[list(X.columns)], lazy.y, sample_weight=lazy.weight)
    assert_same_trees(forest, local)
    assert_array_equal(forest.classes_, local.classes_)


@pytest.mark.parametrize("block", [np.asarray, sparse.csr_array])
def test_arrays_are_matched_whatever_their_chunks(client, block):
    X = np.random.default_rng(0).normal(size=(200, 4)).clip(0)
    lazy = da.from_array(X, (70, 3 if block is np.asarray else 4)).map_blocks(block)
    local = qw.RandomForestRegressor(3, random_state=0).fit(block(X), X[:, :2])
    for y in (da.from_array(X[:, :2], (45, 1)), X[:, :2]):
        assert_same_trees(qd.fit(clone(local), lazy, y), local)


def test_samples_of_sorted_partitions_match_a_local_forest(client):
    X, y = messy(8000)
    frame = X.assign(y=y).sort_values(["y", "word"], ignore_index=True)
    lazy = dd.from_pandas(frame, 5).astype({"word": "category"})
    seen = len(client.get_events("ranked"))
    forest = qd.fit(Watched(12, max_samples=500, random_state=0), lazy[list(X)], lazy.y, sample_rows=1000)
    assert {event[1:] for event in new_events(client, seen, 12)} == {(1, 1000)}
    shares = y.value_counts(normalize=True).sort_index()
    for tree in forest:
        assert tree.tree_.weighted_n_node_samples[0] == 500
        assert np.abs(tree.tree_.value[0, 0] - shares).max() < 0.08
    local, test = (
        qw.RandomForestClassifier(12, max_samples=500, random_state=0).fit(X, y),
        messy(4000, seed=1),
    )
    assert forest.score(*test) > local.score(*test) - 0.015
    with pytest.raises(ValueError, match="not known"):
        _ = forest.estimators_samples_


def test_a_level_that_a_sample_lacks_goes_the_way_of_a_missing_value(client):
    words = ["a"] * 70 + ["b"] * 29 + ["c"]
    lazy = dd.from_pandas(pd.DataFrame({"word": words, "y": [0.0] * 70 + [1.0] * 29 + [9.0]}), 1)
    forest = qd.fit(qw.RandomForestRegressor(4, random_state=0), lazy[["word"]], lazy.y, sample_rows=25)
    blind = [tree for tree in forest if tree.tree_.value.max() == 1]
    assert len(blind) >= 3
    for tree in blind:
        assert tree.predict({"word": ["a", "b", "c", None]}).tolist() == [0, 1, 0, 0]


def test_digits_in_one_partition_and_words_in_another_are_all_levels(client):
    parts = [pd.DataFrame({"c": cells, "y": 0}) for cells in (range(100), [None] * 9, list("abcdefghij") * 9)]
    parts[0]["y"] = np.arange(100) % 2
    lazy, whole = in_parts(*parts), pd.concat(parts)
    local = qw.RandomForestClassifier(2, random_state=0).fit(whole[["c"]], whole.y)
    assert len(local.categories_[0]) == 110
    assert_same_trees(qd.fit(clone(local), lazy[["c"]], lazy.y), local)


def test_x_and_y_stay_together_through_a_shuffle(client):
    x = np.arange(400)
    lazy = dd.from_pandas(pd.DataFrame({"x": x, "key": x * 7 % 11, "y": x >= 150}), 4)
    lazy = lazy.shuffle("key", shuffle_method="tasks", ignore_index=True)
    forest = qd.fit(qw.RandomForestClassifier(2, bootstrap=False), lazy[["x"]], lazy.y)
    assert [tree.tree_.threshold.tolist() for tree in forest] == [[149.5, -2, -2]] * 2


@pytest.mark.parametrize(
    ("params", "extra", "reason"),
    [
        ({"oob_score": True}, {}, "oob_score cannot.*every training row"),
        ({"n_estimators": "auto"}, {}, "auto.*Give a number of trees"),
        ({"max_time": 5}, {}, "max_time cannot"),
        ({}, {"groups": np.arange(600)}, "groups cannot"),
        ({"max_samples": 0.5}, {"sample_rows": 100}, "300 rows a tree, but a sample has 100"),
        ({}, {"sample_rows": 0.5}, "'sample_rows' parameter"),
    ],
)
def test_options_that_cannot_work_on_samples_are_refused(client, params, extra, reason):
    with pytest.raises(ValueError, match=reason):
        qd.fit(qw.RandomForestClassifier(**params), *(dd.from_pandas(part, 2) for part in messy()), **extra)


def test_bad_collections_are_refused(client):
    (X, y), forest = messy(), qw.RandomForestClassifier(2)
    lazy = dd.from_pandas(X, 3)
    for rows, targets, reason in [
        (lazy, y, "y must be one too"),
        (X, lazy.word, r"y.compute\(\)"),
        (lazy, dd.from_pandas(y[:500], 2), "600 rows, but y has 500"),
        (lazy, dd.from_pandas(y[::-1], 3, sort=False), "differ in their index"),
        (lazy, dd.from_pandas(y.mask(y.index == 405), 3), "partition 2: .*missing labels.*row 5"),
        (lazy[lazy.x > 99], lazy[lazy.x > 99].word, "no rows"),
        (da.ones((6, 2)), da.ones(5), "6 rows, but y has 5"),
    ]:
        with pytest.raises((ValueError, TypeError), match=reason):
            qd.fit(forest, rows, targets)
    with pytest.raises(TypeError, match="DecisionTreeClassifier"):
        qd.fit(qw.DecisionTreeClassifier(), X, y)
    with pytest.raises(ValueError, match="warm_start cannot"):
        qd.fit(forest.set_params(warm_start=True).fit(X, y), lazy, lazy.word)


# Prediction


def test_frames_are_predicted_lazily_with_one_model_for_each_worker(client):
    X, y = messy()
    forest = Watched(5, n_jobs=8)
    forest._fit(X, y, None, None, super(Watched, forest)._rank)
    lazy = dd.from_pandas(X, 20)
    lazy, X = lazy[lazy.day > "2024-03-15"], X[X.day > "2024-03-15"]
    labels, shares = qd.predict(forest, lazy), qd.predict_proba(forest, lazy)
    expected = pd.DataFrame(forest.predict_proba(X), X.index, forest.classes_)
    client.run(lambda: __import__(__name__).ARRIVALS.clear())
    pd.testing.assert_frame_equal(shares.compute(), expected)
    arrivals = client.run(lambda: __import__(__name__).ARRIVALS).values()
    assert any(arrivals) and all(threads in ([], [1]) for threads in arrivals)
    assert labels.dtype == labels.compute().dtype == "string"
    assert labels.compute().to_dict() == dict(zip(X.index, forest.predict(X), strict=True))
    with pytest.raises(ValueError, match="missing:\n- word"):
        qd.predict(forest, lazy.drop(columns="word"))
    with pytest.raises(TypeError, match="own predict"):
        qd.predict(forest, X)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_arrays_are_predicted_by_the_model_as_it_was(client, n_outputs):
    X = np.random.default_rng(0).normal(size=(90, 3))
    y, lazy = (X[:, :n_outputs] > 0) + np.arange(n_outputs), da.from_array(X, ((40, 0, 50), (2, 1)))
    regressor, classifier = qw.RandomForestRegressor(3).fit(X, y), qw.ExtraTreesClassifier(3).fit(X, y)
    expected = regressor.predict(X), classifier.predict(X), classifier.predict_proba(X)
    found = qd.predict(regressor, lazy), qd.predict(classifier, lazy), qd.predict_proba(classifier, lazy)
    by_frame = qd.predict_proba(classifier, dd.from_pandas(pd.DataFrame(X), 2))
    regressor.fit(X, -y)
    assert found[0].shape == expected[0].shape
    for ours, theirs in zip(
        dask.compute(*found) + dask.compute(by_frame), [*expected, expected[2]], strict=True
    ):
        assert_array_equal(ours, theirs)
    assert list((by_frame if n_outputs == 1 else by_frame[1]).columns) == [n_outputs - 1, n_outputs]


@pytest.mark.parametrize("family", [qw.C45Classifier, qw.CHAIDClassifier, qw.M5Regressor])
def test_trees_of_the_other_families_predict_lazily(client, family):
    X = pd.DataFrame({"x": np.arange(60.0), "word": list("abc") * 20})
    tree, lazy = family().fit(X, (X.x > 20) + 2 * (X.word == "b")), dd.from_pandas(X, 3)
    assert_array_equal(qd.predict(tree, lazy).compute(), tree.predict(X))
    if hasattr(tree, "predict_proba"):
        assert_array_equal(qd.predict_proba(tree, lazy).compute(), tree.predict_proba(X))


# Losing a worker


@pytest.mark.parametrize("is_lazy", [False, True])
def test_killing_a_worker_changes_nothing(client, is_lazy):
    client.wait_for_workers(2)
    X, y = messy(6000)
    forest, extra = Watched(8 if is_lazy else 300, random_state=0), {}
    if is_lazy:
        X, y, extra = dd.from_pandas(X, 3), dd.from_pandas(y, 3), {"sample_rows": 2000}
    expected = qd.fit(qw.RandomForestClassifier(**forest.get_params()), X, y, **extra)
    own, seen = client.run(os.getpid).values(), len(client.get_events("ranked"))
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(qd.fit, forest, X, y, client, **extra)
        pid = new_events(client, seen, 1)[0][0]
        assert pid in own and not fitting.done()
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert pickle.dumps(fitting.result()._model) == pickle.dumps(expected._model)


def test_x_and_y_that_are_partitioned_differently_fit_alike(client, tmp_path):
    X, y = messy()
    dd.from_pandas(X.assign(y=y), 6).to_parquet(tmp_path, write_index=False)
    stored = dd.read_parquet(tmp_path)
    forest = qw.RandomForestClassifier(4, random_state=0)
    expected = clone(forest).fit(X, y).predict_proba(X)
    for rows, targets in [
        (dd.from_pandas(X, 3), dd.from_pandas(y, 2)),
        (stored[list(X)].persist(), stored.y),
    ]:
        assert_array_equal(qd.fit(clone(forest), rows, targets).predict_proba(X), expected)
    numbers = ["x", "noise"]
    fitted = qd.fit(clone(forest), stored[numbers].values, stored.y.values)
    assert fitted.score(X[numbers].to_numpy(), y) > 0.8
