"""`report_`: how a booster does on its validation rows, or else on its training rows.

Every fit makes one, so it starts from the raw scores that the fit already has, and never predicts.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import Model
from .._explain.report import ClassReport, ErrorSums, NumberReport, count_outcomes

# The scores in one batch of rows. More would take more memory, and fewer would spend more time in Python.
_BATCH_SCORES = 1 << 16

_LOSS_NAMES = {
    "squared_error": "half squared error",
    "absolute_error": "absolute error",
    "quantile": "pinball loss",
    "huber": "Huber loss",
    "poisson": "half Poisson deviance",
    "gamma": "half gamma deviance",
    "tweedie": "half Tweedie deviance",
    "log_loss": "log loss",
    "exponential": "exponential loss",
}

Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def make_report(
    model: Model,
    labels: list[np.ndarray] | None,
    y: np.ndarray,
    weights: np.ndarray | None,
    scores: np.ndarray,
    *,
    on_validation: bool,
    losses: dict[str, list[float]],
    loss_name: str,
    quantiles: list[float],
) -> ClassReport | NumberReport:
    """The report on one set of rows. `scores` has only the rows of `y` whose weight is not zero."""
    if loss_name == "custom":  # A callable gives gradients but no loss, so the usual one was measured.
        loss_name = "squared_error" if labels is None else "log_loss"
    scored_on = "validation" if on_validation else "training"
    n_rounds = len(model) // model.n_scores()
    shared: dict[str, Any] = {
        "n_rows": len(scores),
        "scored_on": scored_on,
        "loss": _LOSS_NAMES[loss_name],
        "curve": _by_round(losses[scored_on], n_rounds),
        "training_curve": _by_round(losses["training"], n_rounds),
    }
    batches = _batches(y, weights, scores)
    if labels is not None:
        return _class_report(batches, labels[0], shared)
    # A log link can predict numbers whose squares are infinite, which is no reason for a fit to warn.
    with np.errstate(over="ignore", invalid="ignore"):
        if quantiles:
            return _quantile_report(batches, quantiles, model.n_scores(), shared)
        return _number_report(batches, model, shared)


def _by_round(losses: list[float], n_rounds: int) -> np.ndarray:
    """The loss after each round. It is NaN for early rounds that a warm start has no record of."""
    known = losses[-n_rounds:]
    curve = np.full(n_rounds, np.nan)
    curve[n_rounds - len(known) :] = known
    return curve


def _batches(y: np.ndarray, weights: np.ndarray | None, scores: np.ndarray) -> Batches:
    """The targets and scores of the rows that have any weight, a few at a time."""
    batch_rows = max(1, _BATCH_SCORES // scores.shape[1])
    n_scored = 0
    for start in range(0, len(y), batch_rows):
        truth = y[start : start + batch_rows]
        if weights is not None:
            truth = np.compress(weights[start : start + batch_rows] > 0, truth, axis=0)
        yield truth, scores[n_scored : n_scored + len(truth)]
        n_scored += len(truth)


def _class_report(batches: Batches, classes: np.ndarray, shared: dict[str, Any]) -> ClassReport:
    counted = []
    for truth, scores in batches:
        predicted = scores[:, 0] > 0 if len(classes) == 2 else scores.argmax(axis=1)
        counted.append(count_outcomes(truth[:, 0], predicted))
    outcomes = counted[0] if len(counted) == 1 else count_outcomes(*np.concatenate(counted).T)
    true_class, predicted_class, counts = outcomes.T
    accuracy = int(counts[true_class == predicted_class].sum()) / shared["n_rows"]
    return ClassReport(accuracy, "accuracy", classes=classes, outcomes=outcomes, **shared)


def _number_report(batches: Batches, model: Model, shared: dict[str, Any]) -> NumberReport:
    errors = ErrorSums(model.n_scores())
    for truth, scores in batches:
        errors.add(truth, model.link(scores))
    measures = errors.measures()
    return NumberReport(float(np.mean(measures["r2"])), "R²", **measures, **shared)


def _quantile_report(
    batches: Batches, quantiles: list[float], n_scores: int, shared: dict[str, Any]
) -> NumberReport:
    """There are several quantiles of one target, or one quantile of any number of targets."""
    levels = np.full(n_scores, quantiles)
    errors = ErrorSums(n_scores)
    n_covered = np.zeros(n_scores)
    pinball_sum = 0.0
    for truth, scores in batches:
        predicted = np.sort(scores, axis=1) if len(quantiles) > 1 else scores
        errors.add(truth, predicted)
        is_covered = truth <= predicted
        n_covered += is_covered.sum(axis=0)
        pinball_sum += float(((truth - predicted) * (levels - is_covered)).sum())
    return NumberReport(
        pinball_sum / (errors.n_rows * n_scores),
        "pinball loss",
        quantiles=levels,
        coverage=n_covered / errors.n_rows,
        **errors.measures(),
        **shared,
    )
