"""The estimators inside scikit-learn's checks and meta-estimators, and imbalanced-learn's pipeline."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
import sklearn.tree
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import ADASYN, SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from samples import FORESTS, TREES, assert_same_trees, forest_for, table, tree_for
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RandomizedSearchCV,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import quickwood as qw

X, Y = table(rows=400, classes=2)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(Y))
jobs = pytest.mark.parametrize("n_jobs", [None, 2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_the_estimator_checks(kind):
    model, expected = kind(**({"n_estimators": 5} if kind in FORESTS else {})), {}
    if getattr(model, "bootstrap", False):
        # scikit-learn's own random forests fail these too.
        reason = "a bag has one draw for each row, so repeating rows makes it larger"
        expected = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert len(results) > 50


@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_every_public_name_of_scikit_learns_class(kind):
    twin = getattr(sklearn.tree if kind in TREES else sklearn.ensemble, kind.__name__)
    assert getattr(qw.tree if kind in TREES else qw.ensemble, kind.__name__) is kind
    defaults = twin().get_params()
    defaults.pop("categorical_features", None)
    assert defaults.items() <= kind().get_params().items()
    options = {"n_estimators": 30, "bootstrap": True, "oob_score": True} if kind in FORESTS else {}
    frame = pd.DataFrame(X[:40], columns=list("abcde"))
    ours, theirs = (cls(random_state=0, **options).fit(frame, Y[:40]) for cls in (kind, twin))
    for name in dir(theirs):
        if name[0] != "_" and hasattr(theirs, name):
            mine, yours = getattr(ours, name), getattr(theirs, name)
            if inspect.ismethod(yours):
                wanted = list(inspect.signature(yours).parameters)
                assert list(inspect.signature(mine).parameters)[: len(wanted)] == wanted
    assert all(f"\n{name} : " in kind.__doc__ for name in kind().get_params())


def test_pipeline():
    scaled = make_pipeline(StandardScaler(), tree_for("gini")).fit(
        X, Y, decisiontreeclassifier__sample_weight=WEIGHTS
    )
    np.testing.assert_array_equal(scaled.predict(X), tree_for("gini").fit(X, Y, WEIGHTS).predict(X))


@jobs
@pytest.mark.parametrize("search", [GridSearchCV, lambda *a, **k: RandomizedSearchCV(*a, n_iter=2, **k)])
def test_searches(search, n_jobs):
    found = search(forest_for("gini"), {"min_samples_leaf": [300, 5]}, cv=3, n_jobs=n_jobs).fit(X, Y)
    assert found.best_params_ == {"min_samples_leaf": 5}
    assert found.best_score_ == pytest.approx(
        cross_val_score(found.best_estimator_, X, Y, cv=3, n_jobs=n_jobs).mean()
    )


@jobs
def test_calibration(n_jobs):
    calibrated = CalibratedClassifierCV(forest_for("gini", 20), cv=3, n_jobs=n_jobs).fit(
        X, Y, sample_weight=WEIGHTS
    )
    assert calibrated.score(*table(rows=1000, classes=2, seed=1)) > 0.75


@pytest.mark.parametrize(
    "selector",
    [
        lambda model: SelectFromModel(model, threshold=-np.inf, max_features=3),
        lambda model: RFE(model, n_features_to_select=3),
    ],
)
def test_feature_selection(selector):
    chosen = selector(forest_for("gini", 30, min_samples_leaf=3)).fit(*table(rows=1000))
    assert chosen.get_support(indices=True).tolist() == [0, 1, 2]


@jobs
def test_permutation_importance(n_jobs):
    forest = forest_for("gini", 20).fit(X, Y)
    falls = permutation_importance(
        forest, *table(rows=1000, classes=2, seed=1), n_jobs=n_jobs, random_state=0
    )
    assert falls.importances_mean[:3].min() > 0.03 > falls.importances_mean[3:].max()


def test_partial_dependence():
    x, y = table("squared_error")
    curves = [
        partial_dependence(kind(max_depth=3).fit(x, y), x, [0], method="brute", grid_resolution=9)["average"]
        for kind in (qw.DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor)
    ]
    np.testing.assert_allclose(*curves)


def test_boosting_equals_that_over_scikit_learns_tree():
    ours, theirs = (
        sklearn.ensemble.AdaBoostClassifier(kind(max_depth=2), n_estimators=15).fit(X, Y, WEIGHTS)
        for kind in (qw.DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@jobs
def test_bagging_and_stacking(n_jobs):
    members = [
        ("bag", sklearn.ensemble.BaggingClassifier(tree_for("gini"), random_state=0)),
        ("forest", forest_for("gini", 20)),
    ]
    stack = sklearn.ensemble.StackingClassifier(members, cv=3, n_jobs=n_jobs).fit(X, Y)
    assert stack.score(*table(rows=1000, classes=2, seed=1)) > 0.75


@jobs
@pytest.mark.parametrize("draws_groups", [False, True])
def test_metadata_routing(n_jobs, draws_groups):
    groups, folds = np.arange(len(Y)) // 4, GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        forest = forest_for("gini").set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        if draws_groups:
            forest.set_fit_request(groups=True)
        params = {"sample_weight": WEIGHTS, "groups": groups}
        fitted = cross_validate(
            make_pipeline(forest), X, Y, cv=folds, params=params, n_jobs=n_jobs, return_estimator=True
        )
    assert fitted["test_score"].min() > 0.6
    for pipeline, (rows, _) in zip(fitted["estimator"], folds.split(X, Y, groups), strict=True):
        direct = clone(forest).fit(X[rows], Y[rows], WEIGHTS[rows], groups[rows] if draws_groups else None)
        assert_same_trees(pipeline[-1], direct)


@pytest.mark.parametrize("sampler", [SMOTE, ADASYN, SMOTETomek])
def test_imbalanced_learns_pipeline(sampler):
    x, y = table(classes=8)
    pipeline = make_sampling_pipeline(sampler(random_state=0), forest_for("gini")).fit(x, y == 0)
    assert_same_trees(pipeline[-1], forest_for("gini").fit(*sampler(random_state=0).fit_resample(x, y == 0)))
    assert pipeline.predict(x).shape == y.shape


@pytest.mark.filterwarnings("error")
def test_a_forests_trees_take_frames_and_bare_arrays():
    frame = pd.DataFrame(X, columns=list("abcde"))
    tree = forest_for("gini").fit(frame, Y).estimators_[0]
    np.testing.assert_array_equal(tree.predict(frame), tree.predict(X))
    np.testing.assert_array_equal(tree.predict(frame.iloc[:, ::-1]), tree.predict(X))


def test_the_classes_can_be_patched_into_scikit_learn(monkeypatch):
    class Patched(qw.RandomForestClassifier):
        pass

    monkeypatch.setattr(sklearn.ensemble, "RandomForestClassifier", Patched)
    assert clone(sklearn.ensemble.RandomForestClassifier(5)).fit(X, Y).score(X, Y) > 0.9


def test_friedman_mse_is_squared_error():
    with pytest.warns(FutureWarning, match="squared_error"):
        tree = qw.DecisionTreeRegressor(criterion="friedman_mse", random_state=0)
    assert_same_trees(tree.fit(X, Y), tree_for("squared_error").fit(X, Y))
