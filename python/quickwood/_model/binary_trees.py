"""An estimator whose fitted model is one or more binary trees, however they were grown."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core import Model
from .estimator import Estimator
from .nodes import paths


class BinaryTrees(Estimator):
    """All that prediction, explanations and exports need. It has no options of growth."""

    n_jobs: int | None

    def _fitted_model(self) -> Model:
        """The native trees."""
        self._fitted_schema()
        model: Model = vars(self)["_model"]
        return model

    def _votes_hard(self) -> bool:
        return False

    def _without_training_data(self) -> dict[str, Any]:
        state = super()._without_training_data()
        if state["_model"].holds_rows():
            state["_model"] = state["_model"].without_origins()
        return state

    def _paths(self, X: Any) -> sparse.csr_matrix:
        """Which nodes of all the trees each row passes."""
        return paths(self._fitted_model(), self._encode(X), self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in training impurity. It favours many-valued features."""
        return self._fitted_model().feature_importances(self.n_jobs)
