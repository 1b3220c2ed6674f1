"""The way from an estimator to the core's explanations."""

from .._core import Explainer, Model
from .._model.binary_trees import BinaryTrees


def explainer(estimator: BinaryTrees, model: Model | None = None) -> Explainer:
    """What answers questions on the estimator's fitted trees, or on those that it is about to adopt."""
    model = estimator._fitted_model() if model is None else model
    return Explainer(model, estimator._votes_hard(), estimator.n_jobs)
