"""What a fit notes about float32, for the tools that round their input to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple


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
