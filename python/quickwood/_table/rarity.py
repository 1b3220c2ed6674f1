"""How rare a column's levels were in training, which predicts how often new rows will bring unseen ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from .._core import MAX_FREE_LEVELS

# Unseen values are worth a warning once chance would give so many in under this share of batches...
_SIGNIFICANCE = 0.01
# ...and they exceed twice the expected share by this share of the rows, so that a few never warn.
_MARGIN = 0.02


class Rarity(NamedTuple):
    """Counts of the training rows of one column that has levels."""

    rows: int = 0
    """The rows that had a level."""
    single_rows: int = 0
    """Those whose level occurred only once."""

    @staticmethod
    def of(codes: np.ndarray, n_levels: int) -> "Rarity":
        """The rarity of an encoded column, in which NaN is missing."""
        counts = np.bincount(np.fmin(codes, n_levels).astype(np.intp))[:n_levels]
        return Rarity(int(counts.sum()), int(np.count_nonzero(counts == 1)))

    @property
    def is_identifier(self) -> bool:
        """Whether there are many levels, and none repeats. No split could then say anything of a new row."""
        return self.single_rows == self.rows > MAX_FREE_LEVELS

    @property
    def unseen_share(self) -> float:
        """The Good-Turing estimate of the chance that a new row's level is unseen, kept clear of 0 and 1."""
        return (self.single_rows + 1) / (self.rows + 2)

    def is_surprised_by(self, n_unseen: int, n_rows: int) -> bool:
        """Whether this is far more unseen values than the training counts predict."""
        expected = self.unseen_share
        tolerated = min(2 * expected, (1 + expected) / 2) + _MARGIN
        return n_unseen > tolerated * n_rows and bool(bdtrc(n_unseen - 1, n_rows, expected) < _SIGNIFICANCE)


def unite_rarities(parts: Iterable[dict[int, Rarity]]) -> dict[int, Rarity]:
    """For each column, the rarity of the part that expects the most unseen levels."""
    entries = [entry for part in parts for entry in part.items()]
    return dict(sorted(entries, key=lambda entry: (entry[0], entry[1].unseen_share)))
