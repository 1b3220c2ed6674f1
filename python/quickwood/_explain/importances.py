"""`oob_importances`: what each feature is worth on the rows that each tree did not see."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._cart import Cart
from .._checks import check, whole, words
from .._estimator import native
from .._show.numbers import fixed, places_for
from .listing import Listed, Listing, feature_names
from .native import explainer

# The most features that are printed.
_LONGEST = 30
# By kind, what is measured for numbers and for classes.
_MEASURES = {
    "permutation": ("Rise in a tree's mean squared error", "Rise in a tree's error rate"),
    "impurity": ("Fall in variance", "Fall in Gini impurity"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Listed):
    """Each feature's importance, as arrays in the order of the columns. It prints ranked."""

    names: np.ndarray
    mean: np.ndarray
    """The mean over the trees. Near zero, on either side, for a feature that does not help."""
    std_error: np.ndarray
    """How far another seed would move the mean. It does not cover the luck of the data."""
    kind: str
    measure: str
    """The unit, in words."""

    def _ranked(self, top: int) -> tuple[np.ndarray, str]:
        """The places of the most important features, and a title for them."""
        cut = f", top {top} of {len(self.names):,}" if top < len(self.names) else ""
        return np.argsort(-self.mean, kind="stable")[:top], f"Out-of-bag {self.kind} importance{cut}"

    def _listings(self) -> list[Listing]:
        places, title = self._ranked(_LONGEST)
        # One count of decimals for all, enough for four digits of the largest.
        show = partial(fixed, places=max(places_for(np.abs(self.mean).max(), 4), 0), separator=",")
        rows = [[self.names[place], show(self.mean[place]), show(self.std_error[place])] for place in places]
        return [Listing(f"{title}. {self.measure}:", [["", "mean", "std error"], *rows])]

    def plot(self, top: int = 20, ax: Any = None) -> Any:
        """Draw the `top` features as bars, with two standard errors each way, and return the axes."""
        from . import plots

        check("Importances.plot", "top", top, (whole(1),))
        places, title = self._ranked(top)
        label = f"{self.measure} (± 2 standard errors)"
        return plots.bars(
            ax, self.names[places], self.mean[places], 2 * self.std_error[places], (title, label)
        )


class MeasuresImportance(Cart):
    """Gives a forest `oob_importances`."""

    def oob_importances(self, X: Any, y: Any, kind: str = "permutation") -> Importances:
        """Each feature's importance, judged for each tree on the training rows that it did not see.

        X and y must be the training data, in the same order. Rows weigh what they did in the fit. `kind` is:

        - "permutation": Breiman's measure, the rise in a tree's error rate or mean squared error when the
          feature is shuffled among those rows;
        - "impurity": the fall in Gini impurity or variance at the feature's splits, on those rows.

        Unlike `feature_importances_`, neither favours features with many values. The result has `mean`,
        `std_error` and `names` in the order of the columns, prints ranked, and has `plot()`.
        """
        ask = explainer(self)
        check(f"{type(self).__name__}.oob_importances", "kind", kind, (words(*_MEASURES),))
        if vars(self).get("_fingerprint") is None:
            raise ValueError(
                "oob_importances needs all the trees to be grown on the same rows, and these were not, or "
                "are not known to be. Fit afresh, or use sklearn.inspection.permutation_importance."
            )
        refusal = ValueError(
            "oob_importances needs the X and y that the forest was fitted on, with the rows in the same "
            "order, and sparse only if X was. For other rows, use sklearn.inspection.permutation_importance."
        )
        try:
            problem = self._read(X, y, None, as_before=True)
        except ValueError as error:
            raise refusal from error
        problem.weights = ask.training_weights()
        if problem.weights is not None and len(problem.weights) != len(problem.y):
            raise refusal
        if self._rank(problem).fingerprint() != vars(self)["_fingerprint"]:
            raise refusal
        mean, std_error = ask.importances(native(problem.by_row), problem.outcomes, kind == "impurity")
        measure = _MEASURES[kind][self._labels is not None]
        return Importances(feature_names(self._schema), mean, std_error, kind, measure)
