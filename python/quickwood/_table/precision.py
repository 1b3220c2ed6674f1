"""What a fit notes about float32, for the tools that round their input to it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .matrix import FLOAT32, Matrix

# Columns are sorted this many cells at a time, which bounds the memory used.
_BLOCK_CELLS = 1 << 20


class Precision(NamedTuple):
    """How a model's training data stands to float32."""

    is_float32: bool = False
    """Whether it was given in float32."""
    merged: tuple[tuple[int, float], ...] = ()
    """Each column that is split between values that float32 merges, and about what share of the rows holds
    such values in the average tree."""

    @staticmethod
    def unite(parts: Sequence["Precision"]) -> "Precision":
        """The notes that hold for the trees of all the parts together."""
        highest_shares = dict(sorted(entry for part in parts for entry in part.merged))
        return Precision(all(part.is_float32 for part in parts), tuple(highest_shares.items()))

    def to_json(self) -> dict[str, Any]:
        """`float32`, and `merged` as pairs of a column and a share."""
        return {"float32": self.is_float32, "merged": [list(entry) for entry in self.merged]}

    @staticmethod
    def from_json(obj: Any) -> "Precision":
        """The notes that `to_json` wrote. Anything else raises ValueError."""
        match obj:
            case {"float32": bool(is_float32), "merged": list(merged)} if len(obj) == 2 and all(
                type(entry) is list and list(map(type, entry)) == [int, float] for entry in merged
            ):
                return Precision(is_float32, tuple(map(tuple, merged)))
        raise ValueError("Invalid saved schema: its notes on precision are malformed.")


def merged_splits(model: _core.Model, matrix: Matrix) -> tuple[tuple[int, float], ...]:
    """`Precision.merged`, for trees that were grown on this dense or column-compressed matrix."""
    if matrix.dtype == FLOAT32:
        return ()
    trees = [model.nodes(index) for index in range(len(model))]
    # Only a lone tree is likely to leave columns unused.
    columns = np.arange(matrix.shape[1]) if len(trees) > 1 else np.unique(trees[0].features())[1:]
    with np.errstate(over="ignore"):
        found = list(_merged_pairs(matrix, columns))
    if not found:
        return ()
    # Complex numbers sort by their real part first, so one search finds a threshold among all the columns'.
    lows, highs, n_rows = map(np.concatenate, zip(*found, strict=True))
    is_merging = np.zeros(matrix.shape[1] + 2, bool)  # the last two are for the -2 of a leaf
    is_merging[lows.real.astype(np.intp)] = True
    n_cuts = np.zeros(len(lows))
    for tree in trees:
        features = tree.features()
        nodes = np.flatnonzero(is_merging[features])
        cuts = _keys(features[nodes], tree.thresholds()[nodes])
        pairs = lows.searchsorted(cuts, "right") - 1
        np.add.at(n_cuts, pairs[(pairs >= 0) & (cuts < highs[pairs])], 1)
    shares = np.bincount(lows.real.astype(np.intp), n_cuts * n_rows) / len(trees) / matrix.shape[0]
    return tuple((int(column), min(1.0, float(shares[column]))) for column in np.flatnonzero(shares))


def _keys(columns: Any, values: np.ndarray) -> np.ndarray:
    keys = np.empty(len(values), complex)
    keys.real, keys.imag = columns, values
    return keys


def _merged_pairs(matrix: Any, columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """By column, the neighbouring values that float32 merges, and how many rows round as they do."""
    is_dense = isinstance(matrix, np.ndarray)
    step = max(1, _BLOCK_CELLS // matrix.shape[0]) if is_dense else 1
    for start in range(0, len(columns), step):
        block = columns[start : start + step]
        if is_dense:
            values = matrix.T[block]
        else:
            stored = matrix.data[matrix.indptr[block[0]] : matrix.indptr[block[0] + 1]]
            values = np.append(stored, [0.0] * (len(stored) < matrix.shape[0]))[None]
        if (values.astype(FLOAT32) == values).all():
            continue
        values.sort()
        rounded = values.astype(FLOAT32)
        merges = (rounded[:, 1:] == rounded[:, :-1]) & (values[:, 1:] > values[:, :-1])
        for place in np.flatnonzero(merges.any(axis=1)):
            pairs, cells = np.flatnonzero(merges[place]), rounded[place]
            n_rows = cells.searchsorted(cells[pairs], "right") - cells.searchsorted(cells[pairs])
            yield (
                _keys(block[place], values[place, pairs]),
                _keys(block[place], values[place, pairs + 1]),
                n_rows,
            )
