"""Scores a forest on its own training rows, each by the trees that did not see it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from ._nodes import by_output
from ._problem import Problem


def out_of_bag_state(
    means: np.ndarray, problem: Problem, metric: Callable[..., Any] | None
) -> dict[str, Any]:
    """The fitted attributes that follow from each row's mean out-of-bag prediction (NaN if it has none)."""
    is_scored = ~np.isnan(means[:, 0])
    if problem.weights is not None:
        is_scored &= problem.weights > 0
    if (unseen := problem.n_counted - np.count_nonzero(is_scored)) > 0:
        warnings.warn(
            f"Some inputs do not have OOB scores: {unseen} of {problem.n_counted} rows were drawn by every "
            "tree. They are NaN, and left out of oob_score_. More trees may cover them.",
            stacklevel=5,
        )
    state: dict[str, Any]
    if problem.labels is None:
        state = {"oob_prediction_": means[:, 0] if problem.n_outputs == 1 else means}
        truth, predicted, metric = problem.y[is_scored], means[is_scored], metric or r2_score
    else:
        shares = by_output(means, np.array([len(labels) for labels in problem.labels]))
        state = {
            "oob_decision_function_": shares[:, 0] if problem.n_outputs == 1 else shares.transpose(0, 2, 1)
        }
        truth, predicted = problem.y[is_scored].astype(np.intp), shares.argmax(axis=2)[is_scored]
    if not is_scored.any():
        state["oob_score_"] = float("nan")
    elif metric is None:
        state["oob_score_"] = float((truth == predicted).all(axis=1).mean())
    else:
        state["oob_score_"] = metric(
            *(part[:, 0] if problem.n_outputs == 1 else part for part in (truth, predicted))
        )
    return state
