"""`proximity`: how often two rows reach the same leaf."""

from typing import Any

import numpy as np

from .._model.binary_trees import BinaryTrees
from .._model.checks import NONE, check, integers
from .._model.estimator import sparse_rows
from .native import explainer

# 8 GiB of float64. A system may grant more than it has, and then kill the process that uses it.
_MAX_CELLS = 2**30


class MeasuresProximity(BinaryTrees):
    """Gives a forest `proximity`."""

    def proximity(self, X: Any, Y: Any = None, top_k: int | None = None) -> Any:
        """The share of the trees in which each row of X reaches the same leaf as each row of Y.

        Y is X if it is not given. The result is an array of shape (rows of X, rows of Y), with at most 2**30
        cells. With `top_k` it is a sparse CSR matrix that keeps the `top_k` highest shares of each row, among
        them the row's own 1 if Y is X, and the full array is never made. Ties are broken arbitrarily.
        """
        core = explainer(self)
        check(f"{type(self).__name__}.proximity", "top_k", top_k, (NONE, integers(1)))
        rows = self._encode(X)
        others = rows if Y is None else self._encode(Y)
        n_rows, n_others = (
            len(part) if isinstance(part, np.ndarray) else part[0][0] for part in (rows, others)
        )
        kept = n_others if top_k is None else min(int(top_k), n_others)
        if n_rows * kept > _MAX_CELLS:
            raise ValueError(
                f"{n_rows:,} x {kept:,} proximities need {n_rows * kept / 2**27:,.1f} GiB, and the most "
                f"is {_MAX_CELLS // 2**27} GiB. Pass a small top_k, such as 10, to keep each row's nearest "
                "in a sparse matrix, or take some rows at a time: proximity(X[:1000], X)."
            )
        if top_k is None:
            return core.proximity(rows, others).reshape(n_rows, n_others)
        places, shares = core.nearest(rows, others, kept)
        starts = np.arange(0, shares.size + 1, kept)
        nearest = sparse_rows(shares.ravel(), places.ravel(), starts, (n_rows, n_others))
        nearest.eliminate_zeros()
        nearest.sort_indices()
        return nearest
