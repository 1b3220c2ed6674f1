"""Ensembles that are not forests, through the bindings and ONNX Runtime.

tests/ensemble.rs builds these by hand, checks them against brute force, and keeps their bytes current. They
take three numbers and then a category of 70 levels. Some have shapes that no estimator fits.
"""

import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from quickwood import DecisionTreeRegressor
from quickwood._core import Explainer, Model
from quickwood._interop.onnx_model import to_graph

N_LEVELS = 70
NAMES = ["regression", "counts", "two_classes", "three_classes", "mixed"]


@pytest.fixture(params=NAMES)
def model(request):
    return Model((Path(__file__).parents[1] / "ensembles" / f"{request.param}.bin").read_bytes())


@pytest.fixture(scope="module")
def rows():
    """Eighths, like the thresholds, so that many values lie exactly on one. Some values are missing."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(9, size=(2000, 3)) / 8, np.arange(2000) % N_LEVELS])
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows


def by_output(model, channels):
    _, _, class_counts = model.shape()
    return np.split(channels, np.cumsum(class_counts)[:-1], axis=1)


def linked(model, scores):
    _, _, link = model.head()
    if link == "softmax":
        return np.hstack([softmax(own, axis=1) for own in by_output(model, scores)])
    return np.exp(scores) if link == "exp" else scores


def test_onnx_runtime_predicts_the_same(model, rows):
    target = np.nan_to_num(rows).sum(axis=1)
    schema = DecisionTreeRegressor(max_depth=1, categorical_features=[3]).fit(rows, target)._schema
    assert list(schema.columns[3].labels) == list(range(N_LEVELS))
    _, _, class_counts = model.shape()
    labels = [10 + np.arange(count) for count in class_counts] or None
    graph = to_graph(model, schema, labels=labels, votes_hard=False, name="booster")
    onnx.checker.check_model(graph, full_check=True)

    session = onnxruntime.InferenceSession(graph.SerializeToString())
    prediction, *probabilities = session.run(None, {"X": rows})
    expected = model.predict(rows, False, None)
    if labels is None:
        assert_allclose(prediction.reshape(expected.shape), expected, rtol=1e-12)
    else:
        assert_allclose(np.hstack(probabilities), expected, rtol=1e-12)
        assert_array_equal(prediction.ravel(), 10 + model.predict_classes(rows, False, None))


def test_shap_values_add_up_to_the_scores_behind_the_prediction(model, rows):
    explainer = Explainer(model, False, None)
    values = explainer.shap_values(rows).reshape(*rows.shape, -1)
    scores = explainer.expected_values() + values.sum(axis=1)
    assert_allclose(linked(model, scores), model.predict(rows, False, None), rtol=1e-12)


def test_partial_dependence_on_every_feature_is_the_score_behind_the_prediction(model, rows):
    scores = model.partial_dependence(rows, [0, 1, 2, 3], None)
    assert_allclose(linked(model, scores), model.predict(rows, False, None), rtol=1e-12)


def test_copies_keep_the_head_and_scores_never_vote(model, rows):
    expected = model.predict(rows, False, None)
    assert_array_equal(model.predict(rows, True, None), expected)
    for copy in pickle.loads(pickle.dumps(model)), model.without_origins():
        assert copy.head() == model.head()
        assert_array_equal(copy.predict(rows, False, None), expected)


def test_what_needs_a_forest_says_so(model, rows):
    assert not model.holds_rows()
    assert model.seed(0) is None
    with pytest.raises(ValueError, match="needs a forest"):
        Model.join([model, model])
    with pytest.raises(ValueError, match="needs a forest"):
        Explainer(model, False, None).assess(rows, np.zeros((len(rows), 1)), None)
