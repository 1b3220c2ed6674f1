"""Reads and compares column names, in the words that scikit-learn's users and checks know."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .cells import CellError, named
from .warning import warn

T = TypeVar("T")

_LISTED = 10  # names in one list of a message


def read_names(labels: Sequence[Any]) -> list[str] | None:
    """A frame's column labels as feature names; None if they are not text, as with a default index."""
    types = set(map(type, labels))
    if not any(issubclass(cls, str) for cls in types):
        return None
    if not all(issubclass(cls, str) for cls in types):
        odd = next(label for label in labels if not isinstance(label, str))
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X also has a "
            f"column named {odd!r}. Convert them all with X.columns = X.columns.astype(str)."
        )
    names = list(labels) if types == {str} else [str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(
            f"Expected unique column names, but X repeats:\n{_bullets(repeated)}Rename or drop them."
        )
    return names


def check_names(fitted: list[str] | None, given: list[str] | None, owner: str) -> None:
    """Raise unless the names are those of the fit, in any order. Warn if only one side has names."""
    if fitted == given or (fitted is not None and given is not None and set(fitted) == set(given)):
        return
    if fitted is None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif given is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warn(message)
    else:
        raise ValueError(mismatch(fitted, given))


def mismatch(fitted: list[str], given: list[Any]) -> str:
    """Says how two sets of names differ."""
    message = "The feature names should match those that were passed during fit.\n"
    unseen = sorted(set(given) - set(fitted), key=str)
    missing = sorted(set(fitted) - set(given))
    if unseen:
        message += f"Feature names unseen at fit time:\n{_bullets(unseen)}"
    if missing:
        message += f"Feature names seen at fit time, yet now missing:\n{_bullets(missing)}"
    return message


def _bullets(names: list[Any]) -> str:
    more = f"- ... and {len(names) - _LISTED} more\n" if len(names) > _LISTED else ""
    return "".join(f"- {name}\n" for name in names[:_LISTED]) + more


def column_name(names: Sequence[str] | None, index: int) -> str:
    """How a message opens when it is about one column."""
    return f"Column {index} of X" if names is None else f"Column {names[index]!r}"


def each_column(n_columns: int, names: Sequence[str] | None, read: Callable[[int], T]) -> list[T]:
    """What `read` makes of each column's index. One error names every column whose cells are at fault."""
    results = []
    errors = []
    for index in range(n_columns):
        try:
            results.append(read(index))
        except CellError as error:
            errors.append(named(error, column_name(names, index)))
    if len(errors) == 1:
        raise errors[0]
    if errors:
        kind = TypeError if all(isinstance(error, TypeError) for error in errors) else ValueError
        raise kind(
            f"{len(errors):,} columns of X cannot be read:" + "".join(f"\n- {error}" for error in errors)
        )
    return results
