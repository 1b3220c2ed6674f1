"""Writes class labels and levels as plain JSON, and reads them back exactly.

Text, booleans, finite floats and 64-bit integers are JSON's own values. Any other label is an object with
one key that names its type, such as `{"date": "2024-03-01"}`.
"""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from .cells import builtin, object_array, quote

_MICROSECOND = timedelta(microseconds=1)
_TAGGED: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    int: (str, int),
    float: (repr, float),
    bytes: (bytes.hex, bytes.fromhex),
    date: (date.isoformat, date.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda span: str(span // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
}
_READERS = {cls.__name__: read for cls, (_, read) in _TAGGED.items()}
LABEL_TYPES = frozenset([str, bool, *_TAGGED])

_DTYPE = re.compile(
    r"object|str|bytes|bool|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[\d{0,9}[A-Za-z]{1,2}\]"
)
_ELEMENTS = {"U": str, "S": bytes, "b": bool, "f": float}  # the rest are stored as integers
_MAX_CHARACTERS = 2**28  # of a fixed-width array, so that a damaged width cannot exhaust memory


def label_to_json(label: Any) -> Any:
    """One label as a JSON value."""
    label = builtin(label)
    cls = type(label)
    if cls not in LABEL_TYPES:
        raise TypeError(f"The label {quote(label)} is a {cls.__name__}, which cannot be saved. Use text.")
    if (
        cls in (str, bool)
        or (cls is int and -(2**63) <= label < 2**64)
        or (cls is float and math.isfinite(label))
    ):
        return label
    return {cls.__name__: _TAGGED[cls][0](label)}


def label_from_json(obj: Any) -> Any:
    """The label that `label_to_json` wrote. Anything else raises ValueError."""
    label = obj if type(obj) in (str, bool, int, float) else None
    if type(obj) is dict and len(obj) == 1:
        [(tag, text)] = obj.items()
        if tag in _READERS and type(text) is str:
            try:
                label = _READERS[tag](text)
            except (ValueError, OverflowError):
                label = None
    if label is None or label != label:
        raise ValueError(f"Invalid saved label: {quote(obj)}.")
    return label


def labels_to_json(classes: np.ndarray) -> dict[str, Any]:
    """A 1-D array of classes as `{"dtype": ..., "values": [...]}`, with a `"width"` for fixed-width text."""
    dtype = classes.dtype
    if dtype.kind in "US":
        width = dtype.itemsize // (4 if dtype.kind == "U" else 1)
        head = {"dtype": "str" if dtype.kind == "U" else "bytes", "width": width}
    elif _DTYPE.fullmatch(dtype.name):
        head = {"dtype": dtype.name}
    else:
        raise TypeError(f"Labels of dtype {dtype} cannot be saved. Use integers or text.")
    values = classes.astype(np.int64) if dtype.kind in "Mm" else classes
    return {**head, "values": [label_to_json(label) for label in values.tolist()]}


def labels_from_json(obj: Any) -> np.ndarray:
    """The array that `labels_to_json` wrote. Anything else raises ValueError."""
    invalid = ValueError(f"Invalid saved labels: {quote(obj)}.")
    if type(obj) is not dict or type(obj.get("values")) is not list:
        raise invalid
    name, width = obj.get("dtype"), obj.get("width")
    if type(name) is not str or not _DTYPE.fullmatch(name):
        raise invalid
    if obj.keys() - {"dtype", "values"} != ({"width"} if name in ("str", "bytes") else set()):
        raise invalid
    labels = [label_from_json(value) for value in obj["values"]]
    if name == "object":
        return object_array(labels)
    if "width" in obj:
        if type(width) is not int or not 0 < width * max(len(labels), 1) <= _MAX_CHARACTERS:
            raise invalid
        name = f"{'U' if name == 'str' else 'S'}{width}"
    try:
        dtype = np.dtype(name)
        if not set(map(type, labels)) <= {_ELEMENTS.get(dtype.kind, int)}:
            raise invalid
        with np.errstate(over="ignore"):
            stored = np.array(labels, dtype=np.int64 if dtype.kind in "Mm" else dtype)
    except (TypeError, OverflowError):
        raise invalid from None
    if stored.tolist() != labels:
        raise invalid
    return stored.view(dtype)
