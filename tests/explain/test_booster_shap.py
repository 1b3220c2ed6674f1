"""A booster's SHAP values against their definition, and the way that they are worded."""

import pickle

import numpy as np
import pytest
from booster_cases import CASES, GC, GR, HR, NUMBERS, NUMERIC, TWO, WEIGHTS, X, booster, raw_scores
from explain_cases import shapley
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression


@pytest.mark.parametrize("name", CASES)
def test_values_sum_to_the_raw_score(name):
    model = booster(name)
    values = model.shap_values(X)
    scores = raw_scores(model, X)
    assert values.shape == (*X.shape, *scores.shape[1:])
    assert np.shape(model.expected_value_) == scores.shape[1:]
    sums = values.sum(axis=1) + model.expected_value_
    if name == "quantiles":
        assert (np.diff(sums) < 0).any(), "the case should have scores that cross"
        sums.sort(axis=1)
    assert_allclose(sums, scores, atol=1e-12)
    assert_array_equal(model.explain(X).values, values)


@pytest.mark.parametrize("name", ["poisson", "two classes", "three classes", "exponential", "exact numbers"])
def test_values_are_the_shapley_values_of_the_trees(name):
    model = booster(name)
    is_exact = hasattr(model, "estimators_")
    trees = np.ravel(model.estimators_) if is_exact else model[:]
    rate = model.learning_rate if is_exact else 1.0
    row = X[X["size"].isna()][:1]
    cells = model.explain(row).data[0]
    parts = [shapley(tree.tree_, rate * tree.tree_.value[:, 0, 0], cells)[0] for tree in trees]
    by_score = np.reshape(parts, (-1, model.n_trees_per_iteration_, 4)).sum(axis=0)
    assert_allclose(model.shap_values(row).reshape(4, -1), by_score.T, atol=1e-12)


@pytest.mark.parametrize("name", ["poisson", "three classes", "exact two classes"])
def test_the_expected_value_is_the_weighted_mean_score(name):
    model = booster(name)
    mean = np.average(raw_scores(model, X), weights=WEIGHTS, axis=0)
    assert_allclose(model.expected_value_, mean, atol=1e-6)


def test_sparse_rows_are_explained_as_dense_ones():
    rows = NUMERIC.fillna(0).clip(0).to_numpy()
    model = HR(max_iter=5).fit(sparse.csr_array(rows), NUMBERS)
    assert_allclose(model.shap_values(sparse.csr_array(rows)), model.shap_values(rows), atol=1e-14)


@pytest.mark.parametrize(
    ("name", "scale", "subject", "noun"),
    [
        ("two classes", "log-odds", "Log-odds of “yes”", "probability"),
        ("exponential", "half log-odds", "Half log-odds of “yes”", "probability"),
        ("three classes", "logit", "Logit of “{}”", "probability"),
        ("poisson", "log", "Log of the prediction", "prediction"),
    ],
)
def test_an_explanation_names_its_scale_and_shows_the_prediction(name, scale, subject, noun, plt):
    model = booster(name)
    row = X[7:8]
    explanation = pickle.loads(pickle.dumps(model.explain(row)))
    predictions = model.predict(row) if name == "poisson" else model.predict_proba(row)[0]
    shown = predictions.argmax() if name == "three classes" else -1
    prediction = f"{predictions[shown]:.4g}"
    assert explanation.scale == scale
    assert f"on the {scale} scale" in repr(explanation)
    assert repr(explanation).endswith(f"is {prediction}.")
    score = raw_scores(model, row).ravel()[shown]
    title = f"{subject.format(model.predict(row)[0])}: {score:.4g}\n{noun.capitalize()}: {prediction}"
    assert explanation.plot(0).get_title("left") == title
    assert scale in model.explain(X[:30]).plot().get_title("left")
    assert explanation.to_shap().values.shape == explanation.values.shape


def test_explanations_without_a_link_are_of_the_prediction(plt):
    assert booster("numbers").explain(X[:3]).scale is None
    explanation = booster("quantiles").explain(X[:3])
    assert explanation.targets == [0.45, 0.5, 0.55]
    assert explanation.plot(0, target=0.55).get_title("left").startswith("Prediction of quantile 0.55")


@pytest.mark.parametrize(
    ("model", "y"), [(GR(init=LinearRegression()), NUMBERS), (GC(init=LogisticRegression()), TWO)]
)
def test_a_model_with_an_init_estimator_is_not_explained(model, y):
    rows = NUMERIC.fillna(0)
    model.set_params(n_estimators=2).fit(rows, y)
    for method in model.shap_values, model.explain:
        with pytest.raises(ValueError, match="Regression, given as init"):
            method(rows)
    assert not hasattr(model, "expected_value_")


def test_an_unfitted_booster_says_so():
    for ask in HR().shap_values, HR().explain, lambda _: HR().expected_value_:
        with pytest.raises(NotFittedError):
            ask(X)
