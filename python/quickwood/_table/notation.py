"""How the text of one column writes its numbers or dates."""

from typing import NamedTuple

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
