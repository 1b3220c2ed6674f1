"""`oob_importances`: what each feature is worth on the rows that each tree did not see."""

from typing import Any

from .._explain.importances import Importances
from .._explain.native import explainer
from .._model.checks import check, one_of
from .._model.estimator import native
from .._show.listing import feature_names
from .._tree.cart import Cart

# By kind, what is measured for numbers and for classes.
_MEASURES = {
    "permutation": ("Rise in a tree's mean squared error", "Rise in a tree's error rate"),
    "impurity": ("Fall in variance", "Fall in Gini impurity"),
}


class MeasuresImportance(Cart):
    """Gives a forest `oob_importances`."""

    def oob_importances(self, X: Any, y: Any, kind: str = "permutation") -> Importances:
        """Measure each feature's importance, for each tree on the training rows that it did not see.

        Unlike `feature_importances_`, this does not favour features with many distinct values.

        Parameters
        ----------
        X, y : table and array-like
            The training data, with the rows in the same order as in `fit`. They keep their weights from
            `fit`.
        kind : {"permutation", "impurity"}, default="permutation"
            "permutation" is Breiman's measure: the rise in a tree's error rate or mean squared error when the
            feature is shuffled. "impurity" is the decrease in Gini impurity or variance at the feature's
            splits.

        Returns
        -------
        Importances
            It has `names`, `mean` and `std_error` in the order of the columns. It prints as a ranked table,
            and `plot()` draws it.
        """
        core = explainer(self)
        check(f"{type(self).__name__}.oob_importances", "kind", kind, (one_of(*_MEASURES),))
        if vars(self).get("_fingerprint") is None:
            raise ValueError(
                "oob_importances needs all the trees to be grown on the same rows, and these were not, or "
                "are not known to be. Fit afresh, or use sklearn.inspection.permutation_importance."
            )
        wrong_data = ValueError(
            "oob_importances needs the X and y that the forest was fitted on, with the rows in the same "
            "order, and sparse only if X was. For other rows, use sklearn.inspection.permutation_importance."
        )
        try:
            problem = self._read(X, y, None, as_before=True)
        except ValueError as error:
            raise wrong_data from error
        problem.weights = core.training_weights()
        if problem.weights is not None and len(problem.weights) != len(problem.y):
            raise wrong_data
        if self._rank(problem).fingerprint() != vars(self)["_fingerprint"]:
            raise wrong_data
        mean, std_error = core.importances(native(problem.by_row), problem.outcomes, kind == "impurity")
        measure = _MEASURES[kind][self._labels is not None]
        return Importances(feature_names(self._schema), mean, std_error, kind, measure)
