"""The out-of-bag report against the same figures worked out tree by tree."""

import pickle

import numpy as np
import pytest
from explain_cases import CASES, CLASSIFIERS, REGRESSORS, case, messy, node_values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import make_classification

import quickwood as qw


def running_predictions(c):
    """After each tree: which rows are scored, their targets and their out-of-bag predictions."""
    sums, counts = 0, 0
    for tree, leaves, is_out in zip(c.forest, c.forest.apply(c.X).T, c.is_out(), strict=True):
        sums, counts = sums + node_values(c.forest, tree)[leaves] * is_out[:, None, None], counts + is_out
        rows = (counts > 0) & (c.weights > 0)
        predicted = sums[rows].argmax(axis=2) if sums.shape[2] > 1 else sums[rows, :, 0] / counts[rows, None]
        yield c.y.reshape(len(rows), -1)[rows], predicted


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_report_on_classes(name):
    report, steps = case(name).forest.oob_report_, list(running_predictions(case(name)))
    assert_allclose(report.curve, [(y != predicted).any(axis=1).mean() for y, predicted in steps])
    y, predicted = steps[-1]
    assert (report.n_rows, report.score) == (
        len(y),
        metrics.accuracy_score(*(part @ [1, 9][: y.shape[1]] for part in steps[-1])),
    )
    for output, pair in enumerate(zip(y.T, predicted.T, strict=True)):
        found = [report.confusion_matrix, report.recall, report.precision]
        counts, recall, precision = found if y.shape[1] == 1 else (part[output] for part in found)
        assert_array_equal(counts, metrics.confusion_matrix(*pair))
        assert_allclose(recall, metrics.recall_score(*pair, average=None))
        assert_allclose(precision, metrics.precision_score(*pair, average=None, zero_division=np.nan))


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_report_on_numbers(name):
    report, steps = case(name).forest.oob_report_, list(running_predictions(case(name)))
    assert_allclose(report.curve**2, [metrics.mean_squared_error(*step) for step in steps])
    assert (report.n_rows, report.score) == (len(steps[-1][0]), pytest.approx(metrics.r2_score(*steps[-1])))
    peers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    for found, peer in zip((report.rmse, report.mae, report.r2), peers, strict=True):
        assert_allclose(found, peer(*steps[-1], multioutput="raw_values"))


@pytest.mark.parametrize("name", CASES)
def test_a_report_shows_its_score(name):
    forest = case(name).forest
    assert forest.oob_report_.score == forest.oob_score_
    assert f": {forest.oob_score_:.4g} (" in repr(forest.oob_report_).splitlines()[0]


def test_the_curve_of_many_trees_is_the_score_of_each_smaller_forest():
    X, y = messy(600)
    small, large = (qw.RandomForestRegressor(n, oob_score=True, random_state=0).fit(X, y) for n in (131, 140))
    assert large.oob_report_.curve[130] == pytest.approx(small.oob_report_.rmse, rel=1e-12)


def test_the_printed_report():
    X, y = np.r_[0:30, 100:110][:, None], ["stay"] * 30 + ["leave"] * 10
    forest = qw.RandomForestClassifier(30, oob_score=metrics.balanced_accuracy_score, random_state=0).fit(
        X, y
    )
    assert repr(forest.oob_report_).splitlines() == [
        "Out-of-bag balanced_accuracy_score: 1 (40 rows, 30 trees)",
        "",
        "Rows by true class (down) and predicted class (across)",
        "       leave  stay  recall  precision",
        "leave     10     0   1.000      1.000",
        "stay       0    30   1.000      1.000",
    ]


def test_a_report_on_hundreds_of_classes_stays_short():
    y = np.arange(2000) // 10
    text = repr(qw.RandomForestClassifier(30, oob_score=True, random_state=0).fit(y[:, None], y).oob_report_)
    assert "the first 40 of 200" in text and len(text) < 2000


@pytest.mark.parametrize("make", [qw.RandomForestClassifier, qw.RandomForestRegressor])
def test_a_report_without_out_of_bag_rows(make, plt):
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        report = make(3, oob_score=True).fit([[1.0]], [1]).oob_report_
    assert [warning.filename for warning in caught] == [__file__]
    assert report.n_rows == 0 and np.isnan([report.score, *report.curve]).all()
    assert "nan (0 rows, 3 trees)" in repr(report)
    report.plot().figure.canvas.draw()


def test_the_report_goes_with_the_trees_that_it_describes():
    X, y = messy()
    forest = qw.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    forest.estimators_ = forest.estimators_[:5]
    assert not hasattr(forest, "oob_report_")
    assert not hasattr(forest.fit(X, y).set_params(oob_score=False).fit(X, y), "oob_report_")


@pytest.mark.parametrize("metric", [metrics.roc_auc_score, metrics.log_loss, metrics.brier_score_loss])
def test_metrics_of_probabilities_get_probabilities(metric):
    X, y = make_classification(400, flip_y=0.3, random_state=0)
    forest = qw.RandomForestClassifier(40, oob_score=metric, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(metric(y, forest.oob_decision_function_[:, 1]))


def test_prices_given_as_classes_bring_a_warning_and_a_report_of_modest_size():
    prices = np.arange(3000)
    forest = qw.RandomForestClassifier(40, max_depth=1, oob_score=True)
    with pytest.warns(UserWarning, match="regression"):
        forest.fit(prices[:, None], prices)
    assert len(pickle.dumps(forest.oob_report_)) < 200 * len(prices)
