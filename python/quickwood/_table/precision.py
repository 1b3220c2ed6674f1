"""What a fit notes about float32, for the tools that round their input to it."""

from collections.abc import Sequence
from typing import NamedTuple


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
