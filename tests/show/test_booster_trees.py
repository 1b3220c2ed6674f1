"""A booster's trees one by one, and its summary in a notebook."""

import io
import pickle

import numpy as np
import pytest
from booster_cases import GR, HC, HR, NUMBERS, NUMERIC, TWO, X, booster, fit, raw_scores
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

import quickwood as qw


@pytest.mark.parametrize("name", ["poisson", "two classes", "three classes", "two outputs"])
def test_histogram_trees_add_up_to_the_scores(name):
    model = booster(name)
    n_scores = model.n_trees_per_iteration_
    sums = [sum(model[index, score].predict(X) for index in range(8)) for score in range(n_scores)]
    baselines = raw_scores(model, X).reshape(len(X), -1) - np.transpose(sums)
    assert np.ptp(baselines, axis=0).max() < 1e-12
    assert len(list(model)) == len(model[:]) == 8 * n_scores
    assert qw.export_text(model[-1]) == qw.export_text(model[7, n_scores - 1])
    assert (model[n_scores].apply(X) == model.apply(X).reshape(len(X), -1)[:, n_scores]).all()


@pytest.mark.parametrize("name", ["exact numbers", "exact three classes", "exponential"])
def test_exact_trees_add_up_to_the_scores_once_multiplied_by_the_rate(name):
    model = booster(name)
    sums = sum(np.transpose([tree.predict(X) for tree in trees]) for trees in model)
    baselines = raw_scores(model, X).reshape(len(X), -1) - 0.3 * sums
    assert np.ptp(baselines, axis=0).max() < 1e-12
    assert len(model) == 8
    assert model[1, 0] is model.estimators_[1, 0]
    assert type(model[1, 0]) is qw.DecisionTreeRegressor


def test_an_exact_tree_has_the_nodes_of_scikit_learns():
    rows = NUMERIC.fillna(0).to_numpy(np.float32)
    options = {"n_estimators": 2, "max_depth": 2, "learning_rate": 0.3}
    ours, theirs = (
        cls(**options).fit(rows, NUMBERS)[1, 0].tree_ for cls in (GR, ensemble.GradientBoostingRegressor)
    )
    for name in "feature", "threshold", "value", "impurity", "n_node_samples":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, err_msg=name)


def test_a_new_fit_has_new_trees():
    model = fit("exact numbers")
    before = model.estimators_
    assert model.set_params(n_estimators=3).fit(X, NUMBERS).estimators_.shape == (3, 1) != before.shape


def test_a_tree_that_is_not_there():
    model = booster("three classes")
    for index, missing in (24, "tree 24"), (-25, "tree -25"), ((8, 0), "round 8"), ((0, 3), "score 3"):
        with pytest.raises(IndexError, match=missing):
            model[index]
    for unfitted in HR(), GR():
        assert unfitted
        with pytest.raises(NotFittedError):
            unfitted[0]


@pytest.mark.parametrize("name", ["numbers", "exact numbers"])
def test_the_four_exports_take_a_tree_but_not_the_booster(name, plt):
    model = booster(name)
    for export in qw.export_text, qw.export_rules, qw.export_graphviz:
        assert "town" in export(model[0])
        with pytest.raises(TypeError, match=r"such as model\[0\]"):
            export(model)
    assert any("town" in text.get_text() for text in qw.plot_tree(model[0]))


def test_a_round_of_several_trees_asks_for_one():
    with pytest.raises(TypeError, match=r"model\[0, 1\]"):
        qw.export_text(booster("exact three classes")[0])


def test_a_histogram_tree_never_shows_an_impurity():
    tree = booster("numbers")[0]
    file = io.BytesIO()
    tree.save(file)
    copies = [qw.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(tree)), tree.prune(n_leaves=3)]
    for shown in tree, *copies:
        assert "squared_error" not in qw.export_graphviz(shown)
        assert "impurity" not in qw.export_graphviz(shown)
    assert "squared_error" in qw.export_graphviz(booster("exact numbers")[0])


def test_the_notebook_card():
    model = HC(max_iter=5, early_stopping=True).fit(X.rename(columns={"town": "<b>"}), TWO)
    card = model._repr_html_()
    for words in "5 rounds of 1 tree", "Validation log loss", f"{model.report_.score:.4g}", "&lt;b&gt;":
        assert words in card
    assert "Validation" not in booster("quantiles")._repr_html_()
    assert "0.45, 0.5, 0.55" in booster("quantiles")._repr_html_()
    assert "Booster" not in HC()._repr_html_()
