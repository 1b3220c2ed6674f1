"""Boosters in ONNX Runtime, in scikit-learn's inspection tools and in the shap package."""

import itertools

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn
from booster_cases import CASES, GC, GR, HC, HR, NUMBERS, NUMERIC, TWO, X, booster, fit, raw_scores
from numpy.testing import assert_allclose
from onnx_serving import feed, serve
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance
from sklearn.linear_model import LinearRegression

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen at fit")


def assert_onnx_agrees(model, rows):
    session = serve(model)
    prediction, *probabilities = session.run(None, feed(session, rows))
    if is_classifier(model):
        assert prediction.tolist() == model.predict(rows).tolist()
        assert_allclose(probabilities[0], model.predict_proba(rows), rtol=1e-12, strict=True)
    else:
        assert_allclose(prediction, model.predict(rows), rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_onnx_predicts_the_same(name):
    strange = X[:60].assign(town=["Ayr", None, "unseen"] * 20, rate=[np.nan, np.inf, -np.inf, 0] * 15)
    assert_onnx_agrees(booster(name), pd.concat([X, strange]))


@pytest.mark.parametrize("cls", [HR, GR])
def test_onnx_keeps_the_precision_of_the_training_data(cls):
    assert_onnx_agrees(cls().fit(NUMERIC.to_numpy(np.float32), NUMBERS), NUMERIC.to_numpy(np.float32))
    steps = np.arange(100.0)
    seconds = 1.7e9 + steps[:, None]
    assert_onnx_agrees(cls().fit(seconds, steps > 36), seconds)
    with pytest.raises(ValueError, match="too fine"):
        cls().fit({"id": 2**60 + np.arange(100)}, steps > 36).to_onnx()


def test_tools_that_would_leave_out_an_init_estimator_refuse_it():
    rows = NUMERIC.fillna(0).astype(np.float32)
    model = GR(n_estimators=2, init=LinearRegression()).fit(rows, NUMBERS)
    with pytest.raises(ValueError, match="given as init, which an ONNX"):
        model.to_onnx()
    with pytest.raises(ValueError, match="given as init"):
        partial_dependence(model, rows, ["rate"], method="recursion")
    with pytest.raises(Exception, match="Unsupported init"):
        shap.TreeExplainer(model)
    found = partial_dependence(model, rows, ["rate"], custom_values={"rate": [0.5]})["average"]
    assert_allclose(found, model.predict(rows.assign(rate=0.5)).mean())


# Every combination of values, so that the columns are independent and both methods must agree.
CROSSED = pd.DataFrame(
    itertools.product(
        [-1, -0.5, 0.5, np.nan], [-1.0, 0, 1, 2], ["Ayr", "Bath", "Cork", "Deal", "Ely"], range(5)
    ),
    columns=X.columns,
)


@pytest.mark.parametrize(
    "name", ["poisson", "two outputs", "three classes", "exact two classes", "exponential"]
)
@pytest.mark.parametrize("feature", ["rate", "town"])
def test_partial_dependence_is_the_mean_with_the_column_set(name, feature):
    model = fit(name, CROSSED, weights=None, n_rounds=4)
    options = {"features": [feature], "categorical_features": ["town"]}
    brute = partial_dependence(model, CROSSED, method="brute", **options)
    tables = [CROSSED.assign(**{feature: value}) for value in brute["grid_values"][0]]

    def means(predict):
        return np.atleast_2d(np.array([predict(table).mean(axis=0) for table in tables]).T)

    predictions = means(getattr(model, "predict_proba", model.predict))[-len(brute["average"]) :]
    assert_allclose(brute["average"], predictions, atol=1e-12)
    # From version 1.10, scikit-learn never uses the recursion for a category.
    is_brute = feature == "town" and not sklearn.__version__.startswith("1.9.")
    expected = predictions if is_brute else means(lambda table: raw_scores(model, table))
    assert_allclose(partial_dependence(model, CROSSED, **options)["average"], expected, atol=1e-12)


def test_the_recursion_is_scikit_learns_plus_the_baseline():
    rows = NUMERIC.fillna(0).to_numpy(np.float32)
    models = [
        cls(n_estimators=3, max_depth=2).fit(rows, NUMBERS)
        for cls in (GR, ensemble.GradientBoostingRegressor)
    ]
    grid = {0: [-0.333, 0.777], 1: [-0.111, 0.555]}
    ours, theirs = (
        partial_dependence(model, rows, [0, 1], custom_values=grid)["average"] for model in models
    )
    assert_allclose(ours, theirs + NUMBERS.mean(), atol=1e-6)


def test_the_display_and_permutation_importance(plt):
    model = booster("two classes")
    display = PartialDependenceDisplay.from_estimator(
        model, X, ["rate", "town"], categorical_features=["town"]
    )
    assert display.pd_results[1]["average"][0].argsort()[-2:].sum() == 1 + 3  # Bath and Deal
    means = permutation_importance(model, X, TWO, n_repeats=2, random_state=0).importances_mean
    assert min(means[0], means[2]) > 0.1 > means[3]


@pytest.mark.parametrize(
    "name",
    ["numbers", "poisson", "callable", "two classes", "three classes", "exact numbers", "exact two classes"],
)
def test_the_shap_package_gives_our_values(name):
    # shap follows the histogram classes in double precision, and the exact ones in single.
    rows = NUMERIC.astype(np.float32) if "exact" in name else NUMERIC
    model = fit(name, rows)
    explainer = shap.TreeExplainer(model)
    assert_allclose(explainer.shap_values(rows[:40]), model.shap_values(rows[:40]), atol=1e-9)
    assert_allclose(np.ravel(explainer.expected_value), model.expected_value_, atol=1e-9)


@pytest.mark.parametrize("cls", [HC, GC])
def test_the_shap_package_with_background_data(cls):
    rows = NUMERIC.fillna(0).astype(np.float32)
    model = cls(max_depth=2).fit(rows, TWO)
    explainer = shap.TreeExplainer(model, rows[:20])
    sums = explainer.shap_values(rows[20:30]).sum(axis=1) + explainer.expected_value
    assert_allclose(sums, model.decision_function(rows[20:30]), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: booster("numbers"), "holds categories"),
        (lambda: booster("exact numbers"), "holds categories"),
        (lambda: fit("quantiles", NUMERIC), "only the first"),
        (lambda: fit("exponential", NUMERIC), "exponential"),
        (lambda: fit("exact numbers", NUMERIC).set_params(learning_rate=0.2), "learning_rate was changed"),
        (lambda: fit("numbers", NUMERIC + 1e9), "float32"),
        (lambda: fit("exact numbers", NUMERIC + 1e9), "float32"),
    ],
)
def test_the_shap_package_is_refused_what_it_would_misread(make, reason):
    with pytest.raises(ValueError, match=reason):
        shap.TreeExplainer(make())
