"""The names of features and classes, from the fit or from the caller."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._model.checks import BOOL, DICT, LIST, NONE, Constraint, check
from .._model.problem import by_class
from .._table import Schema
from .._table.warning import warn

# Control characters, line breaks, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(name: Any) -> str:
    """A name on one line, with control characters written as in Python."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(name))


def shorten(text: str, max_length: int) -> str:
    """Text of at max_length so many characters. Both ends stay, since similar names differ at either."""
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length * 2 // 3]}…{text[max_length * 2 // 3 + 1 - max_length :]}"
    )


def name_features(schema: Schema, given: Any, caller: str) -> Callable[[int], str]:
    """A function from a feature's index to its name."""
    check(caller, "feature_names", given, (LIST, NONE))
    fitted = schema.names
    names = {} if fitted is None else dict(enumerate(fitted))
    if given is not None:
        names.update(_in_order(given, schema.n_features, "feature_names", "features"))
    return lambda index: printable(names.get(index, f"feature_{index}"))


def name_classes(labels: list[np.ndarray] | None, given: Any, caller: str) -> list[list[str]]:
    """The name of each class of each output."""
    if labels is None:
        return []
    check(caller, "class_names", given, (LIST, DICT, BOOL, NONE))
    given = list(given) if LIST.accepts(given) else given
    is_nested = isinstance(given, list) and given and all(LIST.accepts(g) or DICT.accepts(g) for g in given)
    by_output = given if is_nested and len(given) == len(labels) else [given] * len(labels)
    outputs = []
    for classes, wanted in zip(labels, by_output, strict=True):
        names: dict[int, Any] = {}
        if isinstance(wanted, Mapping):
            found = by_class(wanted, classes, "class_names", Constraint("a name", lambda name: True), ...)
            names = {place: name for place, name in enumerate(found) if name is not ...}
        elif LIST.accepts(wanted):
            names = _in_order(wanted, len(classes), "class_names", "classes")
        outputs.append([printable(names.get(place, label)) for place, label in enumerate(classes)])
    return outputs


def _in_order(given: Any, count: int, parameter: str, things: str) -> dict[int, Any]:
    """scikit-learn's `plot_tree` takes lists of the wrong length, and code in the wild relies on it."""
    names = list(given)
    if len(names) != count:
        warn(
            f"{parameter} has {len(names)} names, but the tree has {count} {things}. They are matched from "
            f"the first, so check that none has shifted, or leave {parameter} out to use the fitted names."
        )
    return dict(enumerate(names[:count]))
