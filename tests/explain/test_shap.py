"""SHAP values against their definition and against the shap package."""

import numpy as np
import pytest
import shap
from explain_cases import CASES, case, flat, messy, node_values, shapley
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import quickwood as qw


@pytest.mark.parametrize("name", CASES)
def test_values_are_shapley_values_and_sum_to_the_prediction(name):
    c = case(name)
    values, expected = flat(c.forest.shap_values(c.X)), flat(c.forest.expected_value_)
    predicted = flat(getattr(c.forest, "predict_proba", c.forest.predict)(c.X))
    assert values.shape == (len(c.y), 5, *predicted.shape[1:])
    assert_allclose(values.sum(axis=1) + expected, predicted, atol=1e-12)
    n_classes = c.forest[0].tree_.n_classes
    is_channel = np.arange(n_classes.max()) < n_classes[:, None]
    for row in np.isnan(c.cells).sum(axis=1).argmax(), len(c.y) - 1:
        by_tree = [shapley(tree.tree_, node_values(c.forest, tree), c.cells[row]) for tree in c.forest]
        parts, base = (np.mean(part, axis=0)[..., is_channel] for part in zip(*by_tree, strict=True))
        assert_allclose(values[row].reshape(5, -1), parts, atol=1e-12)
        assert_allclose(expected, base, atol=1e-12)


def test_a_weighted_tree_and_its_pruned_copy():
    c = case("weights")
    tree = qw.DecisionTreeRegressor(random_state=0).fit(c.X, c.y, c.weights)
    for model in tree, tree.prune(n_leaves=6):
        assert model.expected_value_ == pytest.approx(np.average(c.y, weights=c.weights))
        parts = shapley(model.tree_, model.tree_.value[:, 0, 0], c.cells[3])[0]
        assert_allclose(model.shap_values(c.X[3:4])[0], parts, atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_values_equal_those_of_the_shap_package(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=400)
    make = qw.RandomForestClassifier if n_classes else qw.RandomForestRegressor
    forest = make(5, random_state=0).fit(X, (y * 2).astype(int) % n_classes if n_classes else y)
    trees = [
        {
            "children_left": nodes.children_left,
            "children_right": nodes.children_right,
            "children_default": nodes.children_right,
            "features": nodes.feature,
            "thresholds": nodes.threshold,
            "values": nodes.value[:, 0] / len(forest),
            "node_sample_weight": nodes.weighted_n_node_samples.copy(),
        }
        for nodes in (tree.tree_ for tree in forest)
    ]
    theirs = shap.TreeExplainer({"trees": trees})
    assert_allclose(forest.shap_values(X[:50]), theirs.shap_values(X[:50]), atol=1e-10)
    assert_allclose(forest.expected_value_, theirs.expected_value, atol=1e-10)


@pytest.mark.parametrize("width", [100, 600])
def test_values_stay_exact_on_paths_with_hundreds_of_features(width):
    X = np.vstack([np.eye(width), np.zeros((width, width))])
    y = np.r_[np.linspace(1, 2, width), np.zeros(width)]
    tree = qw.DecisionTreeRegressor(random_state=0).fit(X, y)
    assert tree.get_depth() == width
    rows = np.vstack([X[width - 3 : width + 1], np.random.default_rng(0).random((8, width)) < 0.05])
    assert_allclose(tree.shap_values(rows).sum(axis=1) + tree.expected_value_, tree.predict(rows), atol=1e-11)


def test_a_tree_that_is_thousands_of_splits_deep():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    tree = qw.DecisionTreeClassifier().fit(X, y)
    assert_allclose(tree.shap_values(X[::333])[:, 0, 1], y[::333] - 0.5, atol=1e-11)


def test_an_offset_in_y_costs_no_digits():
    X, y = messy()
    plain, moved = (
        qw.DecisionTreeRegressor(random_state=0).fit(X, y.round() + offset) for offset in (0, 1e9)
    )
    assert_allclose(moved.shap_values(X), plain.shap_values(X), atol=1e-10)


def test_a_lone_leaf_and_a_lone_class_owe_nothing_to_any_feature():
    X = np.arange(12.0).reshape(6, 2)
    leaf, certain = qw.DecisionTreeRegressor().fit(X, [3] * 6), qw.RandomForestClassifier(3).fit(X, ["a"] * 6)
    assert (leaf.expected_value_, certain.expected_value_.tolist()) == (3, [1])
    assert_array_equal(leaf.shap_values(X), np.zeros((6, 2)), strict=True)
    assert_array_equal(certain.shap_values(X), np.zeros((6, 2, 1)), strict=True)


def test_a_row_has_the_same_values_alone_and_in_any_batch():
    forest, X = case("four classes").forest, messy(1100, seed=5)[0]
    values = forest.shap_values(X)
    for rows in slice(7, 8), slice(3, 40), slice(1030, None):
        assert_array_equal(forest.shap_values(X[rows]), values[rows])


def test_an_unseen_level_is_explained_as_a_missing_value():
    c = case("numbers")
    assert_array_equal(*(c.forest.shap_values(c.X[:5].assign(few=level)) for level in ("new", None)))


def test_an_unfitted_model_says_so():
    assert not hasattr(qw.DecisionTreeRegressor(), "expected_value_")
    for method in qw.RandomForestClassifier().shap_values, qw.DecisionTreeRegressor().explain:
        with pytest.raises(NotFittedError):
            method([[1.0]])


@pytest.mark.parametrize("name", ["numbers", "four classes", "sparse classes", "several labels"])
def test_an_explanation_holds_the_values_with_their_data(name):
    c = case(name)
    explanation = c.forest.explain(c.X[:30])
    assert_array_equal(explanation.values, flat(c.forest.shap_values(c.X[:30])), strict=True)
    assert_array_equal(explanation.expected_value, flat(c.forest.expected_value_))
    assert_array_equal(explanation.data, c.cells[:30])
    assert repr(explanation).splitlines()[2].split()[0] == explanation.names[0]


@pytest.mark.parametrize("name", ["numbers", "four classes"])
def test_the_shap_package_draws_an_explanation(name, plt):
    c = case(name)
    theirs = c.forest.explain(c.X[:30]).to_shap()
    assert_array_equal(theirs.values, c.forest.shap_values(c.X[:30]))
    theirs = theirs if name == "numbers" else theirs[:, :, 2]
    shap.plots.beeswarm(theirs, show=False)
    plt.figure()
    shap.plots.waterfall(theirs[1], show=False)
    assert "level 01 = many" in [label.get_text() for label in plt.gcf().axes[0].get_yticklabels()]
