"""scikit-learn's tools and shap on quickwood's estimators, `to_sklearn`, and the methods of `tree_`."""

import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, TREES
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.inspection import PartialDependenceDisplay, partial_dependence

import quickwood as qw
from quickwood._file.columns import schema_from_json, schema_to_json

STEP = np.arange(100) >= 37
CODED = {
    "category": ["a", "b", "c", "d"] * 25,
    "two levels": ["a", "b"] * 50,
    "numbered levels": pd.Categorical([10, 20, 30, 40] * 25),
    "ordered": pd.Categorical(["S", "M"] * 50, ["S", "M", "L"], ordered=True),
    "datetime": pd.to_datetime(["2024-01-01", "2024-06-01"] * 50),
    "duration": pd.to_timedelta([1, 2] * 50, "h"),
    "huge integers": [2**60, 2**60 + 1] * 50,
}


def make(kind, **params):
    return kind(random_state=0, **params, **({"n_estimators": 8} if kind in FORESTS else {}))


def with_missing_values(seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 4)).round(1).astype(dtype)
    X[:, :2][rng.random((200, 2)) < 0.2] = np.nan
    return X, np.isnan(X[:, 0]) + (X[:, 1] > 0) * 1 + (X[:, 2] > rng.normal(size=200))


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.fixture
def plt():
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.fixture
def shap():
    return pytest.importorskip("shap")


def explained(explainer, X):
    return explainer.shap_values(X).sum(axis=1) + explainer.expected_value


def test_import_loads_no_optional_library_and_may_come_before_scikit_learns():
    code = """
import sys, quickwood
model = quickwood.RandomForestRegressor(2).fit([[0], [1]], [0, 1])
assert not {"matplotlib", "onnx", "shap"} & set(sys.modules)
from sklearn.ensemble import RandomForestRegressor
assert isinstance(model, RandomForestRegressor)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_an_estimator_passes_for_its_namesake_and_no_more(kind):
    def theirs(ours):
        return getattr(tree if ours in TREES else ensemble, ours.__name__)

    for model in (kind(), type("Mine", (kind,), {})()):
        for other in TREES + FORESTS:
            assert isinstance(model, theirs(other)) == issubclass(theirs(kind), theirs(other))
        assert type(clone(model)) is type(model)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_exports_are_those_of_the_same_tree_grown_by_scikit_learn(task, plt):
    rng = np.random.default_rng(0)
    X = rng.integers(400, size=(300, 3)) / 4
    y = (X[:, 0] + rng.normal(0, 9, 300)) // 40 + (X[:, 1] > 50)
    ours, theirs = (getattr(home, f"DecisionTree{task}")(max_depth=2).fit(X, y) for home in (qw, tree))
    assert tree.export_text(ours, show_weights=True) == tree.export_text(theirs, show_weights=True)
    assert tree.export_graphviz(ours, filled=True) == tree.export_graphviz(theirs, filled=True)
    boxes = [[box.get_text() for box in tree.plot_tree(model, filled=True)] for model in (ours, theirs)]
    assert boxes[0] == boxes[1]


def test_tutorial_calls(plt):
    iris, dot = load_iris(), io.StringIO()
    names = {"feature_names": np.array(iris.feature_names), "class_names": iris.target_names}
    member = make(qw.RandomForestClassifier).fit(iris.data, iris.target).estimators_[0]
    assert "class = setosa" in str(tree.plot_tree(member, filled=True, fontsize=6, **names))
    tree.export_graphviz(member, out_file=dot, filled=True, rounded=True, special_characters=True, **names)
    assert dot.getvalue().count("->") == member.tree_.node_count - 1


@pytest.mark.parametrize("name", CODED)
def test_splits_on_codes_are_refused_but_tree_stays_readable(name, plt):
    model = qw.DecisionTreeClassifier().fit(pd.DataFrame({"c": CODED[name]}), [0, 1] * 50)
    for tool in (tree.plot_tree, tree.export_text, tree.export_graphviz):
        with pytest.raises(ValueError, match=rf"column 'c'.*quickwood\.{tool.__name__}"):
            tool(model)
    with pytest.raises(ValueError, match=r"column 'c'.*to_onnx"):
        model.to_sklearn()
    assert len(model.tree_.threshold) == len(model.tree_.split_kind) == 3
    assert len(model.tree_.left_levels) == (name in ("category", "numbered levels"))


@pytest.mark.parametrize("name", CODED)
@pytest.mark.parametrize("kind", [qw.DecisionTreeRegressor, qw.ExtraTreesClassifier])
def test_shap_refuses_splits_on_codes(name, kind, shap):
    with pytest.raises(ValueError, match=r"column 'c'.*model\.shap_values"):
        shap.TreeExplainer(make(kind).fit(pd.DataFrame({"c": CODED[name]}), [0, 1] * 50))


def test_booleans_and_unused_categories_are_no_obstacle():
    model = qw.DecisionTreeClassifier().fit(pd.DataFrame({"c": CODED["category"], "flag": STEP}), STEP)
    assert "feature_1 <= 0.50" in tree.export_text(model)


@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shap_explains_our_predictions(kind, dtype, shap):
    X, y = with_missing_values(dtype=dtype)
    model, rows = make(kind).fit(X, y), with_missing_values(1, dtype)[0][:60]
    assert_allclose(explained(shap.TreeExplainer(model), rows), output(model, rows), atol=1e-9)
    assert_allclose(explained(shap.Explainer(model, X[:20]), rows), output(model, rows), atol=1e-5)


@pytest.mark.filterwarnings("error:shap rounds")
def test_shap_follows_decimals_that_lie_on_a_threshold(shap):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = make(qw.RandomForestRegressor).fit(X, y)
    assert (model.predict(X) != model.predict(X.astype(np.float32))).any()
    explainer = shap.TreeExplainer(model)
    assert explainer.model.input_dtype == np.float32  # as shap set it
    assert_allclose(explained(explainer, X), model.predict(X))


def test_shap_on_rescaled_values_warns_and_the_advice_is_exact(shap):
    X, y = load_diabetes(return_X_y=True)
    with pytest.warns(UserWarning, match=r"shap rounds X to float32.*model\.shap_values"):
        shap.TreeExplainer(make(qw.RandomForestRegressor).fit(X, y))
    X = X.astype(np.float32)
    model = make(qw.RandomForestRegressor).fit(X, y)
    assert_allclose(explained(shap.TreeExplainer(model), X), model.predict(X))


@pytest.mark.parametrize("kind", [qw.DecisionTreeRegressor, qw.RandomForestRegressor])
def test_shap_refuses_values_that_float32_merges(kind, shap):
    X = 1.7e9 + np.arange(100.0)[:, None]
    model = make(kind).fit(X, STEP)
    for background in (None, X):
        with pytest.raises(ValueError, match=r"float32.*model\.shap_values"):
            shap.TreeExplainer(model, background)


def test_shap_warns_of_a_few_values_that_float32_merges(shap):
    X = np.r_[np.zeros(5000), 2**25 - 0.5, 2**25 + 0.5][:, None]
    model = qw.DecisionTreeRegressor().fit(X, X[:, 0] > 2**25)
    with pytest.warns(UserWarning, match="shap rounds X to float32"):
        shap.TreeExplainer(model)


def test_shap_on_votes_and_several_outputs(shap):
    X, y = load_iris(return_X_y=True)
    two = np.stack([y, y > 0], axis=1)
    for model, target in [(qw.RandomForestClassifier(voting="hard"), y), (qw.RandomForestRegressor(), two)]:
        model.set_params(n_estimators=5, random_state=0).fit(X, target)
        assert_allclose(explained(shap.TreeExplainer(model), X), output(model, X), atol=1e-9)
    with pytest.raises(ValueError, match=r"voting.*model\.shap_values"):
        shap.TreeExplainer(make(qw.RandomForestClassifier, voting="hard", max_depth=1).fit(X, y))
    with pytest.raises(ValueError, match=r"outputs.*model\.shap_values"):
        shap.TreeExplainer(make(qw.DecisionTreeClassifier).fit(X, two))


@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_to_sklearn_predicts_the_same_on_float32(kind, n_outputs):
    X, y = with_missing_values()
    model = make(kind, min_samples_leaf=2).fit(X, y if n_outputs == 1 else np.stack([y, y > 1], axis=1))
    made = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(made).__name__ == kind.__name__
    assert b"quickwood" not in pickle.dumps(made)
    rows = np.vstack([with_missing_values(1)[0], X + 0.05, np.full((1, 4), np.nan)]).astype(np.float32)
    assert_array_equal(made.predict(rows), model.predict(rows), strict=True)
    assert_array_equal(np.hstack(output(made, rows)), np.hstack(output(model, rows)))
    assert_array_equal(made.apply(rows), model.apply(rows))
    assert_allclose(made.feature_importances_, model.feature_importances_)
    assert clone(made).fit(X, y).min_samples_leaf == 2


@pytest.mark.parametrize(
    "model",
    [
        qw.RandomForestClassifier(8, voting="hard", max_depth=2),
        qw.RandomForestClassifier("auto", criterion="gain_ratio", class_sampling="under", oob_score=True),
        qw.DecisionTreeClassifier(ccp_alpha="cv", cv=3, max_bins=8, class_weight="balanced"),
        qw.DecisionTreeClassifier(monotonic_cst=[0, 1, 1, 0], random_state=np.random.default_rng(0)),
    ],
    ids=["votes", "auto", "cv", "monotonic"],
)
def test_to_sklearn_with_our_own_options(model):
    X, y = with_missing_values(dtype=np.float32)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.where(y > 1, "high", "low")
    made = model.fit(X, y).to_sklearn()
    assert_array_equal(made.predict_proba(X), model.predict_proba(X))
    assert_array_equal(made.predict(X), model.predict(X))
    assert list(made.feature_names_in_) == list("abcd")
    assert clone(made).fit(X, y).score(X, y) > 0.7


def test_to_sklearn_keeps_the_labels_of_each_output():
    X, y = [[0], [1]], pd.DataFrame({"a": [0, 1], "b": ["x", "longer"]})
    assert make(qw.ExtraTreesClassifier).fit(X, y).to_sklearn().predict(X).tolist() == y.to_numpy().tolist()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("pair", [(1.0, 1 + 1e-12), (1.7e9, 1.7e9 + 1), (0.0, 1e-60), (1e300, np.inf)])
def test_to_sklearn_refuses_only_splits_between_merged_values(container, pair):
    X = container(np.array([[0.1, -5.0], [0.1, pair[0]], [0.1, pair[1]]]))
    assert qw.DecisionTreeClassifier().fit(X, [0, 1, 1]).to_sklearn().get_n_leaves() == 2
    forest = qw.RandomForestClassifier(2, bootstrap=False).fit(X, [0, 0, 1])
    for model in (qw.DecisionTreeClassifier().fit(X, [0, 0, 1]), forest, forest[0]):
        with pytest.raises(ValueError, match=r"column 1 of X between values.*float32"):
            model.to_sklearn()
    saved = schema_from_json(json.loads(json.dumps(schema_to_json(forest._schema))))
    assert saved.precision == forest._schema.precision


@pytest.mark.parametrize("seed", range(20))
def test_merged_splits_are_those_that_a_plain_search_finds(seed):
    rng = np.random.default_rng(seed)
    X = 1 + rng.integers(60, size=(12, 3)) * 2.0**-25
    X[rng.random(X.shape) < 0.1] = np.nan
    model = qw.ExtraTreesRegressor(2, max_depth=2, random_state=seed).fit(X, rng.random(12))
    found = {
        column
        for member in model
        for column, cut in zip(member.tree_.feature, member.tree_.threshold, strict=True)
        if column >= 0
        and set(np.float32(X[X[:, column] <= cut, column])) & set(np.float32(X[X[:, column] > cut, column]))
    }
    assert {column for column, _ in model._schema.precision.merged} == found


def test_merged_splits_are_remembered_when_forests_grow_or_merge():
    fine, coarse = 1.7e9 + np.arange(100.0)[:, None], np.arange(100.0)[:, None]
    for first, second in [(fine, coarse), (coarse, fine)]:
        parts = [make(qw.RandomForestRegressor, warm_start=True).fit(X, STEP) for X in (first, second)]
        for model in (qw.merge(parts), parts[0].set_params(n_estimators=9).fit(second, STEP)):
            with pytest.raises(ValueError, match="float32"):
                pickle.loads(pickle.dumps(model)).to_sklearn()


def test_to_sklearn_needs_a_fit():
    with pytest.raises(NotFittedError):
        qw.DecisionTreeClassifier().to_sklearn()


@pytest.mark.parametrize("kind", [qw.DecisionTreeRegressor, qw.ExtraTreeRegressor, qw.RandomForestRegressor])
@pytest.mark.parametrize("features", [[1], [2, 0], [0, 1, 3]])
@pytest.mark.parametrize("method", ["recursion", "brute"])
def test_partial_dependence_is_scikit_learns(kind, features, method):
    X, y = with_missing_values(dtype=np.float32)
    model = make(kind).fit(X, y, sample_weight=1 + np.arange(200) % 3)
    grid = {feature: np.float32([-1, 0.13, 0.7]) for feature in features}
    ours, theirs = (
        partial_dependence(one, X, features, method=method, custom_values=grid)["average"]
        for one in (model, model.to_sklearn())
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("features", [["word"], ["size"], ["x"], ["x", "size"], ["word", "x"]])
def test_partial_dependence_by_recursion_knows_levels_and_outputs(features):
    # On a full factorial design the features are independent, so both methods have the same answer.
    X = pd.MultiIndex.from_product([list("abcde"), [30, 10, 20], 1.7e9 + np.arange(4.0)]).to_frame(False)
    X.columns = ["word", "size", "x"]
    X["size"] = pd.Categorical(X["size"], [30, 10, 20], ordered=True)
    model = qw.DecisionTreeRegressor(max_depth=4).fit(X, np.random.default_rng(0).random((60, 2)))
    auto, brute = (
        partial_dependence(model, X, features, categorical_features=["word", "size"], method=method)[
            "average"
        ]
        for method in ("auto", "brute")
    )
    assert_allclose(auto, brute)


@pytest.mark.parametrize("kind", FORESTS)
def test_partial_dependence_display(kind, plt):
    X, y = load_iris(return_X_y=True, as_frame=True)
    display = PartialDependenceDisplay.from_estimator(
        make(kind).fit(X, y == 2), X, [3, (2, 3)], grid_resolution=5
    )
    curve = display.pd_results[0]["average"][0]
    assert curve[-1] > curve[0]


def test_meta_estimators_still_work():
    X, y = load_iris(return_X_y=True)
    stump = qw.DecisionTreeClassifier(max_depth=2)
    assert isinstance(stump, tree.DecisionTreeClassifier)
    for model in (
        ensemble.AdaBoostClassifier(stump, n_estimators=5, random_state=0),
        ensemble.BaggingClassifier(stump, 5, random_state=0),
        RFE(make(qw.RandomForestClassifier), n_features_to_select=2),
    ):
        assert model.fit(X, y).score(X, y) > 0.9


def test_the_methods_of_tree_are_scikit_learns():
    X, y = with_missing_values(dtype=np.float32)
    model = make(qw.DecisionTreeRegressor).fit(X, y)
    ours, theirs = model.tree_, model.to_sklearn().tree_
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
    assert_array_equal(ours.predict(X.tolist()), theirs.predict(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_array_equal(ours.apply(sparse.csc_array(X[:, ::-1])), theirs.apply(X[:, ::-1]))
    sums = np.ones((2, 200))
    for one, out in zip((ours, theirs), sums, strict=True):
        one.compute_partial_dependence(np.ascontiguousarray(X[:, 2:]), np.array([3, 2]), out)
    assert_allclose(*sums)


def test_the_methods_of_tree_check_their_input():
    nodes = qw.DecisionTreeRegressor().fit(np.eye(2), [0, 1]).tree_
    for method in (nodes.apply, nodes.predict, nodes.decision_path):
        for X, message in [(np.eye(3), "3 features"), (np.zeros(2), "2D"), ([["a", "b"]], "'a'")]:
            with pytest.raises(ValueError, match=message):
                method(X)
    for features, message in [([2], "from 0 to 1"), ([0, 1], "shapes")]:
        with pytest.raises(ValueError, match=message):
            nodes.compute_partial_dependence(np.zeros((1, 1)), features, np.zeros(1))
