"""An estimator whose fitted model is one or more binary trees, however they were grown."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse

from .._core import Model
from .._table import learn_more
from .docstrings import Attribute
from .estimator import Estimator
from .nodes import paths
from .predictions import Classifier
from .problem import Problem, learn_afresh


class BinaryTrees(Estimator):
    """All that prediction, explanations and exports need. It knows no options of growth."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("feature_importances_", "ndarray of shape (n_features,)"),
    )

    categorical_features: Any
    n_jobs: int | None
    _model: Model

    if TYPE_CHECKING:

        def _fitted_model(self) -> Model: ...

    def _read(self, X: Any, y: Any, sample_weight: Any, *, as_before: bool = False) -> Problem:
        """The inputs of a fit.

        With `as_before`, they must have the columns and classes of the last fit, but may bring new levels.
        """
        if as_before:
            uses = self._fitted_model().uses
            learn_table = partial(learn_more, self._schema, uses, self.categorical_features)
        else:
            learn_table = partial(learn_afresh, self.categorical_features)
        return Problem.read(
            X,
            y,
            sample_weight,
            owner=type(self).__name__,
            has_classes=isinstance(self, Classifier),
            learn_table=learn_table,
            labels=self._labels if as_before else None,
        )

    def _votes_hard(self) -> bool:
        """Whether each tree casts one vote, instead of adding its class probabilities."""
        return False

    def _predict_values(self, X: Any) -> np.ndarray:
        return self._fitted_model().predict(self._encode(X), self._votes_hard(), self.n_jobs)

    def _predict_class_indices(self, X: Any) -> np.ndarray:
        return self._fitted_model().predict_classes(self._encode(X), self._votes_hard(), self.n_jobs)

    def _without_training_data(self) -> dict[str, Any]:
        state = super()._without_training_data()
        if state["_model"].holds_rows():
            state["_model"] = state["_model"].without_origins()
        return state

    def _paths(self, X: Any) -> sparse.csr_matrix:
        """Which nodes of all the trees each row passes through."""
        return paths(self._fitted_model(), self._encode(X), self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total decrease in impurity on the training rows.

        It favours features with many distinct values.
        """
        return self._fitted_model().feature_importances(self.n_jobs)
