"""`report_` against scikit-learn's metrics, on the same rows."""

import numpy as np
import pytest
from booster_cases import CASES, COUNTS, HC, HR, NUMBERS, THREE, TWO, WEIGHTS, X, booster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from quickwood._boost import report as report_module

COUNTED = WEIGHTS > 0


@pytest.fixture(params=[1 << 16, 48], ids=["one batch", "many batches"])
def batches(request, monkeypatch):
    monkeypatch.setattr(report_module, "_BATCH_SCORES", request.param)


def validated(model, y):
    """Fitted on the first 300 rows, and judged on the others."""
    held = {"X_val": X[300:], "y_val": y[300:], "sample_weight_val": WEIGHTS[300:]}
    return model.set_params(max_iter=12, early_stopping=True).fit(X[:300], y[:300], **held)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_classes_on_the_validation_rows(y, batches):
    model = validated(HC(), y)
    report = model.report_
    rows, truth, weights = (part[300:][COUNTED[300:]] for part in (X, y, WEIGHTS))
    assert (report.scored_on, report.n_rows, report.loss) == ("validation", len(rows), "log loss")
    assert report.score == pytest.approx(model.score(rows, truth))
    assert_array_equal(report.confusion_matrix, metrics.confusion_matrix(truth, model.predict(rows)))
    losses = [
        metrics.log_loss(truth, stage, sample_weight=weights) for stage in model.staged_predict_proba(rows)
    ]
    assert_allclose(report.curve, losses, rtol=1e-5)
    losses = [metrics.log_loss(y[:300], stage) for stage in model.staged_predict_proba(X[:300])]
    assert_allclose(report.training_curve, losses, rtol=1e-5)
    assert repr(report).startswith("Validation accuracy")
    assert "expect worse" not in repr(report)


@pytest.mark.parametrize(
    ("loss", "y"),
    [("poisson", COUNTS), ("squared_error", np.c_[NUMBERS + 1e9, COUNTS])],
    ids=["link", "outputs"],
)
def test_numbers_on_the_training_rows(loss, y, batches):
    model = HR(loss, max_iter=6).fit(X, y, WEIGHTS)
    report = model.report_
    pair = y[COUNTED], model.predict(X[COUNTED])
    assert_allclose(report.rmse, metrics.root_mean_squared_error(*pair, multioutput="raw_values"))
    assert_allclose(report.mae, metrics.mean_absolute_error(*pair, multioutput="raw_values"))
    assert_allclose(report.r2, metrics.r2_score(*pair, multioutput="raw_values"), rtol=1e-6)
    assert report.score == pytest.approx(metrics.r2_score(*pair))
    assert repr(report).startswith("Training R²")
    assert repr(report).endswith("expect worse on new ones.")


@pytest.mark.parametrize("quantile", [0.8, [0.45, 0.5, 0.55]])
def test_quantiles_are_judged_by_pinball_loss_and_coverage(quantile, batches):
    model = validated(HR("quantile", quantile=quantile, learning_rate=0.4), NUMBERS)
    truth = NUMBERS[300:][COUNTED[300:]]
    predicted = model.predict(X[300:][COUNTED[300:]]).reshape(len(truth), -1)
    pairs = zip(predicted.T, np.ravel(quantile), strict=True)
    losses = [metrics.mean_pinball_loss(truth, column, alpha=level) for column, level in pairs]
    assert model.report_.score == pytest.approx(np.mean(losses))
    assert_allclose(model.report_.coverage, (truth[:, None] <= predicted).mean(axis=0))
    assert f"quantile {np.ravel(quantile)[-1]}" in repr(model.report_)


@pytest.mark.parametrize("name", CASES)
def test_every_report_has_a_point_for_each_round(name):
    model = booster(name)
    n_rounds = len(list(model.staged_predict(X[:1])))
    assert model.report_.curve.shape == model.report_.training_curve.shape == (n_rounds,)
    assert f"{n_rounds} rounds" in model.report_._repr_html_()


def test_the_plot_has_a_named_line_for_each_set_of_rows(plt):
    for model, names in (
        (validated(HC(), TWO), ["training", "validation"]),
        (booster("numbers"), ["training"]),
    ):
        ax = model.report_.plot()
        assert [text.get_text() for text in ax.get_legend().texts] == [f"{name} rows" for name in names]
        assert_array_equal(ax.lines[0].get_ydata(), model.report_.training_curve)
        assert_array_equal(ax.lines[-1].get_ydata(), model.report_.curve)


def test_a_warm_start_on_other_rows_has_no_losses_for_the_early_rounds():
    model = HR(max_iter=5, warm_start=True).fit(X[:200], NUMBERS[:200])
    curve = model.set_params(max_iter=8).fit(X[200:], NUMBERS[200:]).report_.curve
    assert np.isnan(curve).tolist() == [True] * 4 + [False] * 4
    assert curve[-1] == pytest.approx(metrics.mean_squared_error(NUMBERS[200:], model.predict(X[200:])) / 2)
