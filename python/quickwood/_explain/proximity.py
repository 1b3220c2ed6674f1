"""`proximity`: how often two rows reach the same leaf."""

from typing import Any

import numpy as np

from .._model.binary_trees import BinaryTrees
from .._model.checks import NONE, check, integers
from .._model.estimator import sparse_rows
from .native import explainer

# 8 GiB of float64. A system may grant more than it has, and then kill the process that uses it.
_MAX_CELLS = 2**30


def _count_rows(encoded: Any) -> int:
    """The number of rows in what `native` gives: a dense array, or a sparse one's shape and parts."""
    shape = encoded.shape if isinstance(encoded, np.ndarray) else encoded[0]
    return int(shape[0])


class MeasuresProximity(BinaryTrees):
    """Gives a forest `proximity`."""

    def proximity(self, X: Any, Y: Any = None, top_k: int | None = None) -> Any:
        """Measure how alike rows are, as the fraction of trees in which two rows reach the same leaf.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to compare, as in `predict`.
        Y : table of shape (n_others, n_features), optional
            The rows to compare them with. By default, X itself.
        top_k : int, optional
            Keep only this many of the highest proximities for each row of X, without ever building the full
            array. If Y is X, one of them is the row's own 1. Ties are broken arbitrarily.

        Returns
        -------
        ndarray of shape (n_rows, n_others), or a sparse CSR matrix if `top_k` is given
            It may have at most 2**30 entries.
        """
        core = explainer(self)
        check(f"{type(self).__name__}.proximity", "top_k", top_k, (NONE, integers(1)))
        rows = self._encode(X)
        others = rows if Y is None else self._encode(Y)
        n_rows = _count_rows(rows)
        n_others = _count_rows(others)
        kept = n_others if top_k is None else min(int(top_k), n_others)
        if n_rows * kept > _MAX_CELLS:
            raise ValueError(
                f"{n_rows:,} x {kept:,} proximities need {n_rows * kept / 2**27:,.1f} GiB, and the most "
                f"is {_MAX_CELLS // 2**27} GiB. Pass a small top_k, such as 10, to keep each row's nearest "
                "in a sparse matrix, or take some rows at a time: proximity(X[:1000], X)."
            )
        if top_k is None:
            return core.proximity(rows, others).reshape(n_rows, n_others)
        indices, shares = core.nearest(rows, others, kept)
        starts = np.arange(0, shares.size + 1, kept)
        nearest = sparse_rows(shares.ravel(), indices.ravel(), starts, (n_rows, n_others))
        nearest.eliminate_zeros()
        nearest.sort_indices()
        return nearest
