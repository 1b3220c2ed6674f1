"""Scores a forest on its own training rows, each by the trees that did not see it."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from .._core import Explainer
from .._explain.report import ClassReport, ErrorSums, NumberReport, count_outcomes
from .._model.estimator import native
from .._model.nodes import by_output
from .._model.problem import Problem
from .._table.warning import warn

Metric = Callable[..., Any]
_PROBABILITY_NAMES = frozenset(["y_score", "y_proba", "y_prob", "pred_decision"])


def check_scorable(problem: Problem) -> None:
    """Reject targets for which accuracy has no single usual meaning, as scikit-learn does."""
    if problem.n_outputs > 1 and any(len(labels) > 2 for labels in problem.labels or ()):
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates by accuracy: y has several outputs "
            "and more than two classes. Pass oob_score a function of (y, predicted) that scores them."
        )


class OutOfBagAttribute:
    """Says how to get an attribute such as `oob_score_`. A value that a fit has stored hides this."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, forest: Any, owner: type) -> Any:
        absent = f"{owner.__name__} has no attribute {self._name!r}"
        if forest is None:
            raise AttributeError(f"The class {absent}. A fit with oob_score=True sets it.")
        if not forest.__sklearn_is_fitted__():
            raise NotFittedError(f"This {absent}, because it is not fitted yet. Fit it with oob_score=True.")
        if not forest.oob_score:
            options = "oob_score=True" if forest.bootstrap else "oob_score=True, bootstrap=True"
            raise AttributeError(
                f"This {absent}, because it was not scored out of bag. Call set_params({options}) and fit it "
                "again."
            )
        raise AttributeError(
            f"This {absent}. Fit it again: oob_score was set after the last fit, or the result was dropped "
            "by an edit of estimators_ or by save(training_data=False)."
        )


def out_of_bag_state(core: Explainer, problem: Problem, metric: Metric | None) -> dict[str, Any]:
    """The fitted attributes that follow from each row's mean out-of-bag prediction (NaN if it has none)."""
    means, curve = core.assess(native(problem.by_row), problem.outcomes, problem.weights)
    is_scored = ~np.isnan(means[:, 0])
    if problem.weights is not None:
        is_scored &= problem.weights > 0
    n_unscored = problem.n_counted - int(np.count_nonzero(is_scored))
    if n_unscored > 0:
        warn(
            f"Some inputs do not have OOB scores: {n_unscored} of {problem.n_counted} rows were drawn by "
            "every tree. They are NaN, and left out of oob_score_. More trees may cover them."
        )
    is_single = problem.n_outputs == 1
    report: ClassReport | NumberReport
    if problem.labels is None:
        state = {"oob_prediction_": means[:, 0] if is_single else means}
        report = _number_report(problem.y[is_scored], means[is_scored], curve, metric)
    else:
        probabilities = by_output(means, np.array([len(labels) for labels in problem.labels]))
        state = {
            "oob_decision_function_": probabilities[:, 0] if is_single else probabilities.transpose(0, 2, 1)
        }
        truth = problem.y[is_scored].astype(np.intp)
        report = _class_report(truth, probabilities, is_scored, problem.labels, curve, metric)
    return {**state, "oob_score_": report.score, "oob_report_": report}


def _number_report(
    truth: np.ndarray, predicted: np.ndarray, curve: np.ndarray, metric: Metric | None
) -> NumberReport:
    """`truth` and `predicted` have the shape (scored rows, outputs). `curve` holds mean squared errors."""
    n_rows, n_outputs = truth.shape
    errors = ErrorSums(n_outputs)
    errors.add(truth, predicted)
    measures = errors.measures()
    if metric is None or n_rows == 0:
        score = float(np.mean(measures["r2"]))
        name = "R²"
    else:
        score, name = _apply_metric(metric, truth, predicted)
    return NumberReport(score, name, n_rows, np.sqrt(curve), **measures)


def _class_report(
    truth: np.ndarray,
    probabilities: np.ndarray,
    is_scored: np.ndarray,
    labels: list[np.ndarray],
    curve: np.ndarray,
    metric: Metric | None,
) -> ClassReport:
    """`truth` has the shape (scored rows, outputs), and `probabilities` (all rows, outputs, classes)."""
    n_rows, n_outputs = truth.shape
    n_classes = probabilities.shape[2]
    predicted = probabilities.argmax(axis=2)[is_scored]
    if metric is None or n_rows == 0:
        score = float((truth == predicted).all(axis=1).mean()) if n_rows else math.nan
        name = "accuracy"
    elif not _wants_probabilities(metric):
        score, name = _apply_metric(metric, truth, predicted)
    elif n_classes <= 2:
        # As scikit-learn's scorers do, give only the second of two classes.
        score, name = _apply_metric(metric, truth, probabilities[is_scored, :, -1])
    else:
        if metric is roc_auc_score:
            metric = partial(roc_auc_score, multi_class="ovr")
        score, name = _apply_metric(metric, truth, probabilities[is_scored])
    outcomes = list(map(count_outcomes, truth.T, predicted.T))
    if n_outputs == 1:
        return ClassReport(score, name, n_rows, curve, classes=labels[0], outcomes=outcomes[0])
    return ClassReport(score, name, n_rows, curve, classes=list(labels), outcomes=outcomes)


def _apply_metric(metric: Metric, truth: np.ndarray, predicted: np.ndarray) -> tuple[Any, str]:
    """The score that a user's function gives, and what to call it."""
    is_single = truth.shape[1] == 1
    score = metric(truth[:, 0], predicted[:, 0]) if is_single else metric(truth, predicted)
    name = getattr(_unwrapped(metric), "__name__", "score")
    return score, name.replace("<lambda>", "score")


def _unwrapped(metric: Metric) -> Callable[..., Any]:
    return metric.func if isinstance(metric, partial) else metric


def _wants_probabilities(metric: Metric) -> bool:
    """Whether a metric's second parameter has one of scikit-learn's names for scores or probabilities."""
    function = inspect.unwrap(_unwrapped(metric))
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    return not _PROBABILITY_NAMES.isdisjoint(names[1:2])
