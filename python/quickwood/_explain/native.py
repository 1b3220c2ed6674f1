"""The way from an estimator to the core's explanations."""

from .. import _core
from .._cart import Cart


def explainer(estimator: Cart, model: _core.Model | None = None) -> _core.Explainer:
    """What answers questions on the estimator's fitted trees, or on those that it is about to adopt."""
    model = estimator._fitted_model() if model is None else model
    return _core.Explainer(model, estimator._votes_hard(), estimator.n_jobs)
