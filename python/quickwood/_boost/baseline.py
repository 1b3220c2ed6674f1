"""The `init` estimator of `GradientBoosting*`, whose predictions the trees correct."""

import copy
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from .._core import Model
from .validation import Split

# Probabilities are kept this far from 0 and 1, so that their logarithms are finite.
_EPSILON = np.finfo(np.float64).eps


def fit_init(init: Any, split: Split) -> Any:
    """A fitted copy of `init`. It is not a clone, since a wrapper of a fitted model must keep that model."""
    estimator = copy.deepcopy(init)
    problem = split.training
    table = split.training_table
    kept = np.arange(len(problem.y))
    if split.held_out is not None:
        kept = np.delete(kept, split.held_out)
        table = table.select(kept)
    X = table.take()
    y = problem.y[kept, 0].astype(np.float64)
    if problem.weights is None or not split.is_weighted:
        estimator.fit(X, y)
        return estimator
    try:
        estimator.fit(X, y, sample_weight=problem.weights[kept])
    except (TypeError, ValueError) as error:
        # These are the words of a function, and of a pipeline, that takes no such argument.
        if "argument 'sample_weight'" in str(error) or "accept the sample_weight" in str(error):
            name = type(init).__name__
            raise ValueError(f"The initial estimator {name} does not support sample weights.") from error
        raise
    return estimator


def init_scores(estimator: Any, X: Any, labels: list[np.ndarray] | None) -> np.ndarray:
    """A fitted `init` estimator's predictions as raw scores: shape (rows, scores)."""
    n_columns = 1 if labels is None else len(labels[0])
    predictions = np.asarray(estimator.predict(X) if labels is None else estimator.predict_proba(X), float)
    predictions = predictions.reshape(len(predictions), -1)
    if predictions.shape[1] != n_columns or not np.isfinite(predictions).all():
        raise ValueError(
            f"init must predict {n_columns} finite value(s) for each row, but {type(estimator).__name__} "
            f"gave an array of shape {predictions.shape} with {np.sum(~np.isfinite(predictions))} that are "
            "NaN or infinite."
        )
    if labels is None:
        return predictions
    logs = np.log(predictions.clip(_EPSILON, 1 - _EPSILON))
    return logs[:, 1:] - logs[:, :1] if n_columns == 2 else logs - logs.mean(axis=1, keepdims=True)


def constant_estimator(model: Model, loss_name: str, quantiles: list[float]) -> Any:
    """scikit-learn's dummy estimator that predicts what a model does before its first tree."""
    values = model.link(np.array([model.bias()]))[0]
    rows = np.zeros((len(values), 1))
    if loss_name in ("log_loss", "exponential"):
        return DummyClassifier(strategy="prior").fit(rows, np.arange(len(values)), sample_weight=values)
    if loss_name == "squared_error":
        return DummyRegressor(strategy="mean").fit(rows, values)
    return DummyRegressor(strategy="quantile", quantile=quantiles[0] if quantiles else 0.5).fit(rows, values)
