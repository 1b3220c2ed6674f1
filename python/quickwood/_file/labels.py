"""Writes class labels and levels as plain JSON, and reads them back exactly.

Text, booleans, finite floats and 64-bit integers are JSON's own values. Any other label is an object with
one key that names its type, such as `{"date": "2024-03-01"}`.
"""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import numpy as np

from .._table.cells import LABEL_TYPES, builtin, object_array, quote

_MICROSECOND = timedelta(microseconds=1)


class _Spelling(NamedTuple):
    """How the labels of one type are written as text, and read back."""

    write: Callable[[Any], str]
    read: Callable[[str], Any]


_SPELLINGS = {
    "int": _Spelling(str, int),
    "float": _Spelling(repr, float),
    "bytes": _Spelling(bytes.hex, bytes.fromhex),
    "date": _Spelling(date.isoformat, date.fromisoformat),
    "datetime": _Spelling(datetime.isoformat, datetime.fromisoformat),
    "time": _Spelling(time.isoformat, time.fromisoformat),
    "timedelta": _Spelling(lambda span: str(span // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
}
_DTYPE = re.compile(
    r"object|str|bytes|bool|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[\d{0,9}[A-Za-z]{1,2}\]"
)
# The Python type of a label, by NumPy's kind of dtype. Every other kind is stored as integers.
_LABEL_TYPE_OF_KIND = {"U": str, "S": bytes, "b": bool, "f": float}
# Labels of a fixed width take that width in memory, however short they are in the file. With this limit, a
# damaged width costs at most 256 MB.
_MAX_CHARACTERS = 2**26


def label_to_json(label: Any) -> Any:
    """One label as a JSON value."""
    label = builtin(label)
    cls = type(label)
    if cls not in LABEL_TYPES:
        raise TypeError(f"The label {quote(label)} is a {cls.__name__}, which cannot be saved. Use text.")
    is_json = (
        cls in (str, bool)
        or (cls is int and -(2**63) <= label < 2**64)
        or (cls is float and math.isfinite(label))
    )
    return label if is_json else {cls.__name__: _SPELLINGS[cls.__name__].write(label)}


def label_from_json(stored: Any) -> Any:
    """The label that `label_to_json` wrote. Anything else raises ValueError."""
    label = stored if type(stored) in (str, bool, int, float) else None
    if type(stored) is dict and len(stored) == 1:
        [(tag, text)] = stored.items()
        if tag in _SPELLINGS and type(text) is str:
            try:
                label = _SPELLINGS[tag].read(text)
            except (ValueError, OverflowError):
                label = None
    is_nan = label != label
    if label is None or is_nan:
        raise ValueError(f"Invalid saved label: {quote(stored)}.")
    return label


def check_widths(outputs: list[dict[str, Any]]) -> None:
    """Raise ValueError if the stored labels of all the outputs would take too much memory."""
    characters = sum((output.get("width") or 0) * len(output["values"]) for output in outputs)
    if characters > _MAX_CHARACTERS:
        raise ValueError(
            f"the class labels, padded to one width, take {characters:,} characters, and a model file allows "
            f"{_MAX_CHARACTERS:,}. Give y as an array of objects"
        )


def labels_to_json(classes: np.ndarray) -> dict[str, Any]:
    """A 1-D array of classes as `{"dtype": ..., "values": [...]}`, with a `"width"` for fixed-width text."""
    dtype = classes.dtype
    stored: dict[str, Any]
    if dtype.kind == "U":
        stored = {"dtype": "str", "width": dtype.itemsize // np.dtype("U1").itemsize}
    elif dtype.kind == "S":
        stored = {"dtype": "bytes", "width": dtype.itemsize}
    elif _DTYPE.fullmatch(dtype.name):
        stored = {"dtype": dtype.name}
    else:
        raise TypeError(f"Labels of dtype {dtype} cannot be saved. Use integers or text.")
    values = classes.astype(np.int64) if dtype.kind in "Mm" else classes
    return {**stored, "values": [label_to_json(label) for label in values.tolist()]}


def labels_from_json(stored: Any) -> np.ndarray:
    """The array that `labels_to_json` wrote. Anything else raises ValueError."""
    match stored:
        case {"dtype": "object", "values": list(values)}:
            return object_array(list(map(label_from_json, values)))
        case {"dtype": "str" | "bytes" as name, "width": int(width), "values": list(values)}:
            is_affordable = 0 < width * max(len(values), 1) <= _MAX_CHARACTERS
            array = _exact_array(values, f"{'U' if name == 'str' else 'S'}{width}") if is_affordable else None
        case {"dtype": str(name), "values": list(values)} if name not in ("str", "bytes"):
            array = _exact_array(values, name) if _DTYPE.fullmatch(name) else None
        case _:
            array = None
    if array is None:
        raise ValueError(f"Invalid saved labels: {quote(stored)}.")
    return array


def _exact_array(values: list[Any], dtype_name: str) -> np.ndarray | None:
    """Stored labels as an array of this dtype, or None if that would change any of them."""
    labels = list(map(label_from_json, values))
    try:
        dtype = np.dtype(dtype_name)
        if not set(map(type, labels)) <= {_LABEL_TYPE_OF_KIND.get(dtype.kind, int)}:
            return None
        with np.errstate(over="ignore"):
            array = np.array(labels, dtype=np.int64 if dtype.kind in "Mm" else dtype)
    except (TypeError, OverflowError):
        return None
    return array.view(dtype) if array.tolist() == labels else None
