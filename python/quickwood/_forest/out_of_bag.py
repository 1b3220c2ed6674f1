"""Scores a forest on its own training rows, each by the trees that did not see it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score

from .._core import Explainer
from .._explain.report import ClassReport, NumberReport, count_outcomes
from .._model.estimator import native
from .._model.nodes import by_output
from .._model.problem import Problem
from .._table.warning import warn

Metric = Callable[..., Any] | None
_PROBABILITY_NAMES = frozenset(["y_score", "y_proba", "y_prob", "pred_decision"])


def check_scorable(problem: Problem) -> None:
    """Refuse the targets that have no one usual accuracy, as scikit-learn does."""
    if problem.n_outputs > 1 and any(len(labels) > 2 for labels in problem.labels or ()):
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates by accuracy: y has several outputs "
            "and more than two classes. Pass oob_score a function of (y, predicted) that scores them."
        )


def out_of_bag_state(ask: Explainer, problem: Problem, metric: Metric) -> dict[str, Any]:
    """The fitted attributes that follow from each row's mean out-of-bag prediction (NaN if it has none)."""
    means, curve = ask.assess(native(problem.by_row), problem.outcomes, problem.weights)
    is_scored = ~np.isnan(means[:, 0])
    if problem.weights is not None:
        is_scored &= problem.weights > 0
    n_rows = int(np.count_nonzero(is_scored))
    if (unseen := problem.n_counted - n_rows) > 0:
        warn(
            f"Some inputs do not have OOB scores: {unseen} of {problem.n_counted} rows were drawn by every "
            "tree. They are NaN, and left out of oob_score_. More trees may cover them."
        )
    is_single = problem.n_outputs == 1

    def scored(
        truth: np.ndarray, predicted: np.ndarray, name: str, usual: Callable[[], Any]
    ) -> tuple[Any, str]:
        if metric is None or n_rows == 0:
            return float(usual() if n_rows else "nan"), name
        score = metric(*(part[:, 0] if is_single else part for part in (truth, predicted)))
        return score, getattr(_unwrapped(metric), "__name__", "score").replace("<lambda>", "score")

    report: ClassReport | NumberReport
    if problem.labels is None:
        state = {"oob_prediction_": means[:, 0] if is_single else means}
        truth, predicted = problem.y[is_scored], means[is_scored]
        errors = _errors(truth, predicted)
        score, name = scored(truth, predicted, "R²", errors[2].mean)
        report = NumberReport(
            score, name, n_rows, np.sqrt(curve), *(errors[:, 0].tolist() if is_single else errors)
        )
    else:
        shares = by_output(means, np.array([len(labels) for labels in problem.labels]))
        state = {"oob_decision_function_": shares[:, 0] if is_single else shares.transpose(0, 2, 1)}
        truth, predicted = problem.y[is_scored].astype(np.intp), shares.argmax(axis=2)[is_scored]
        given = predicted
        if metric is not None and _wants_probabilities(metric):
            # As scikit-learn's scorers do, give only the second of two classes.
            given = shares[is_scored, :, -1] if shares.shape[2] <= 2 else shares[is_scored]
            if shares.shape[2] > 2 and metric is roc_auc_score:
                metric = partial(roc_auc_score, multi_class="ovr")
        score, name = scored(truth, given, "accuracy", (truth == predicted).all(axis=1).mean)
        outcomes = list(map(count_outcomes, truth.T, predicted.T))
        parts = (problem.labels[0], outcomes[0]) if is_single else (list(problem.labels), outcomes)
        report = ClassReport(score, name, n_rows, curve, *parts)
    return {**state, "oob_score_": score, "oob_report_": report}


def _errors(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The RMSE, the MAE and R², each for every output."""
    errors = np.full((3, truth.shape[1]), np.nan)
    if len(truth) > 0:
        misses = np.abs(truth - predicted)
        errors[:2] = np.sqrt(np.square(misses).mean(axis=0)), misses.mean(axis=0)
    if len(truth) > 1:
        errors[2] = r2_score(truth, predicted, multioutput="raw_values")
    return errors


def _unwrapped(metric: Callable[..., Any]) -> Callable[..., Any]:
    return metric.func if isinstance(metric, partial) else metric


def _wants_probabilities(metric: Callable[..., Any]) -> bool:
    """Whether a metric's second parameter has one of scikit-learn's names for scores or probabilities."""
    function = inspect.unwrap(_unwrapped(metric))
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    return not _PROBABILITY_NAMES.isdisjoint(names[1:2])
