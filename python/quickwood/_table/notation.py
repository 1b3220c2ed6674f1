"""How the text of one column writes its numbers or dates."""

from typing import Any, NamedTuple

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")


class Notation(NamedTuple):
    """What a fit learnt of a column's spelling, and holds later cells to."""

    readings: tuple[str, ...]
    """The decimal marks, or the orders of day and month, that fit every training cell. If two do, they agreed
    on all of those, and a later cell on which they differ is ambiguous."""
    unit: str = ""
    """The symbol or word beside the numbers."""
    may_be_labels: bool = False
    """Whether training had so few values, such as `1 bed` and `3 beds`, that later text such as `Studio` is
    an unseen level, and not a fault."""

    def to_json(self) -> dict[str, Any]:
        """The fields, by name."""
        return {"readings": list(self.readings), "unit": self.unit, "may_be_labels": self.may_be_labels}

    @staticmethod
    def from_json(obj: Any, known: tuple[str, ...]) -> "Notation | None":
        """The notation that `to_json` wrote, if it has some of the `known` readings."""
        match obj:
            case {"readings": list(listed), "unit": str(unit), "may_be_labels": bool(may_be_labels)}:
                readings = tuple(reading for reading in known if reading in listed)
                return Notation(readings, unit, may_be_labels) if readings else None
        return None
