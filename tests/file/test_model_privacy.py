"""A model that is shipped holds no more of its training data than it needs."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("error")


def customers(n_rows):
    age = np.random.default_rng(0).integers(18, 80, n_rows)
    return pd.DataFrame(
        {"email": [f"user{row // 2}@example.org" for row in range(n_rows)], "age": age}
    ), age > 60


def saved(model, **options):
    file = io.BytesIO()
    model.save(file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "model",
    [
        qw.DecisionTreeClassifier(max_depth=1),
        qw.RandomForestClassifier(3, max_depth=1, max_features=None),
        qw.C45Classifier(),
    ],
)
def test_a_file_has_no_levels_of_a_column_that_is_never_split(model):
    X, y = customers(2000)
    data = saved(model.set_params(unseen="error").fit(X, y))
    assert b"example.org" not in data
    assert len(model.categories_[0]) == 1000
    loaded = qw.load(io.BytesIO(data))
    assert len(loaded.categories_[0]) == 0
    assert_array_equal(loaded.predict(X), y)


def test_nor_has_an_onnx_graph():
    pytest.importorskip("onnx")
    graph = qw.DecisionTreeClassifier(max_depth=1).fit(*customers(2000)).to_onnx()
    assert b"example.org" not in graph.SerializeToString()


@pytest.mark.parametrize(
    "options",
    [{"class_weight": "balanced"}, {"oob_score": True}, {"class_sampling": "under"}],
)
def test_without_training_data_the_size_does_not_follow_the_rows(options):
    sizes = []
    for n_rows in (1000, 20_000):
        X, y = customers(n_rows)
        model = qw.RandomForestClassifier(40, max_features=None, random_state=0, **options).fit(X, y)
        data = saved(model, training_data=False)
        assert_array_equal(qw.load(io.BytesIO(data)).predict_proba(X), model.predict_proba(X))
        sizes.append(len(data))
    assert sizes[1] - sizes[0] < 500 < len(saved(model)) - sizes[1]


def test_a_tree_of_a_forest_can_also_leave_out_the_training_data():
    forest = qw.RandomForestClassifier(2, max_depth=1, max_features=None, class_weight="balanced")
    tree = forest.fit(*customers(20_000))[0]
    assert len(saved(tree, training_data=False)) < 2000 < len(saved(tree))


def test_quantiles_that_were_asked_for_are_kept():
    X, _ = customers(500)
    model = qw.RandomForestRegressor(5, quantiles=True, min_samples_leaf=20).fit(X, X["age"])
    loaded = qw.load(io.BytesIO(saved(model, training_data=False)))
    assert_array_equal(loaded.predict_quantiles(X, [0.1, 0.9]), model.predict_quantiles(X, [0.1, 0.9]))
