"""Scores a forest on its own training rows, each by the trees that did not see it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from . import _core
from ._estimator import native
from ._explain.report import ClassReport, NumberReport
from ._nodes import by_output
from ._problem import Problem

Metric = Callable[..., Any] | None


def check_scorable(problem: Problem) -> None:
    """Refuse the targets on which `score` fails too: they have no one usual accuracy."""
    if problem.n_outputs > 1 and any(len(labels) > 2 for labels in problem.labels or ()):
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates by accuracy: y has several outputs "
            "and more than two classes. Pass oob_score a function of (y, predicted) that scores them."
        )


def out_of_bag_state(ask: _core.Explainer, problem: Problem, metric: Metric) -> dict[str, Any]:
    """The fitted attributes that follow from each row's mean out-of-bag prediction (NaN if it has none)."""
    means, curve = ask.assess(native(problem.by_row), problem.outcomes, problem.weights)
    is_scored = ~np.isnan(means[:, 0])
    if problem.weights is not None:
        is_scored &= problem.weights > 0
    n_rows = int(np.count_nonzero(is_scored))
    if (unseen := problem.n_counted - n_rows) > 0:
        warnings.warn(
            f"Some inputs do not have OOB scores: {unseen} of {problem.n_counted} rows were drawn by every "
            "tree. They are NaN, and left out of oob_score_. More trees may cover them.",
            stacklevel=5,
        )
    is_single = problem.n_outputs == 1

    def scored(
        truth: np.ndarray, predicted: np.ndarray, name: str, usual: Callable[[], Any]
    ) -> tuple[Any, str]:
        if metric is None or n_rows == 0:
            return float(usual() if n_rows else "nan"), name
        score = metric(*(part[:, 0] if is_single else part for part in (truth, predicted)))
        return score, getattr(metric, "__name__", "score").replace("<lambda>", "score")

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
        score, name = scored(truth, predicted, "accuracy", (truth == predicted).all(axis=1).mean)
        counts = list(map(_confusion, truth.T, predicted.T, map(len, problem.labels)))
        parts = (problem.labels[0], counts[0]) if is_single else (list(problem.labels), counts)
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


def _confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(truth * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)
