"""The result of `oob_importances`, which prints and plots itself."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._model.checks import check, integers
from .._show.listing import Listed, Listing
from .._show.numbers import fixed, places_for

_MAX_PRINTED_FEATURES = 30


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Listed):
    """The result of `oob_importances`: arrays in the order of the columns. It prints as a ranked table."""

    names: np.ndarray
    """The names of the features."""
    mean: np.ndarray
    """The mean over the trees. Near zero, on either side, for a feature that does not help."""
    std_error: np.ndarray
    """How far another seed would move the mean. It does not cover the sampling error of the data."""
    kind: str
    """Either "permutation" or "impurity"."""
    measure: str
    """The unit, in words."""

    def _ranked(self, top: int) -> tuple[np.ndarray, str]:
        """The indices of the most important features, and a title for them."""
        cut = f", top {top} of {len(self.names):,}" if top < len(self.names) else ""
        return np.argsort(-self.mean, kind="stable")[:top], f"Out-of-bag {self.kind} importance{cut}"

    def _listings(self) -> list[Listing]:
        indices, title = self._ranked(_MAX_PRINTED_FEATURES)
        # One count of decimals for all, enough for four digits of the largest.
        show = partial(fixed, places=max(places_for(np.abs(self.mean).max(), 4), 0), separator=",")
        rows = [[self.names[index], show(self.mean[index]), show(self.std_error[index])] for index in indices]
        return [Listing(f"{title}. {self.measure}:", [["", "mean", "std error"], *rows])]

    def plot(self, top: int = 20, ax: Any = None) -> Any:
        """Draw the `top` features as bars, with two standard errors each way, and return the axes."""
        from . import plots

        check("Importances.plot", "top", top, (integers(1),))
        indices, title = self._ranked(top)
        label = f"{self.measure} (± 2 standard errors)"
        return plots.bars(
            ax, self.names[indices], self.mean[indices], 2 * self.std_error[indices], title=title, label=label
        )
