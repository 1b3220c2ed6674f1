"""Parameters and public attributes as JSON, with the cells of their arrays in sections of bytes.

None, labels and lists are written as `label_to_json` and JSON have them. Any other value is an object with
one key that names its type, such as `{"tuple": [1, 2]}`.
"""

import dataclasses
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core import Model
from .._table.cells import LABEL_TYPES, builtin, object_array, quote
from .labels import label_from_json, label_to_json
from .registry import RECORDS, make_record, name_of, record_fields

# The dtypes whose bytes mean the same on every platform.
_DTYPE = re.compile(r"\|(b1|[iu]1)|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8\[\d{0,9}[A-Za-z]{1,2}\]")
# An empty array takes no bytes, so without a limit its other sides could claim any length.
_MAX_SIDE_OF_EMPTY_ARRAY = 2**16

Section = bytes | np.ndarray | Model
"""Bytes, an array of bytes, or trees, which the core encodes as the file is written."""


@dataclasses.dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a parameter that was code. No fit accepts it, so none runs with another meaning."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which a model file cannot hold: give it again with set_params>"


def require(condition: bool, what: str, found: Any) -> None:
    """Raise ValueError, which blames the file, unless the condition holds."""
    if not condition:
        raise ValueError(f"the model is damaged: expected {what}, but found {quote(found)}")


def add_section(data: Section, sections: list[Section]) -> int:
    """Append a section, and return its number."""
    sections.append(data)
    return len(sections) - 1


def encode(value: Any, sections: list[Section]) -> Any:
    """A value as JSON. Its arrays are appended to `sections`. Raises TypeError if it is not plain data."""
    cls = type(value)
    if value is None:
        return None
    if isinstance(value, float | np.floating) and math.isnan(value):
        return {"float": "nan"}
    if cls is list or cls is tuple:
        items = [encode(item, sections) for item in value]
        return items if cls is list else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [encode(list(pair), sections) for pair in value.items()]}
    if cls is np.ndarray and value.dtype == object:
        return {"objects": {"shape": value.shape, "items": encode(value.ravel().tolist(), sections)}}
    if cls is np.ndarray:
        return {"array": encode_array(value, sections)}
    if (tag := name_of(cls, RECORDS)) is not None:
        return {tag: {name: encode(field, sections) for name, field in record_fields(value).items()}}
    if cls is Unsaved:
        return {"unsaved": value.name}
    if type(builtin(value)) not in LABEL_TYPES:
        raise TypeError(f"a {cls.__name__} is not plain data")
    return label_to_json(value)


def decode(stored: Any, sections: dict[int, bytes]) -> Any:
    """The value that `encode` wrote.

    A section is removed from `sections` as it is used. So a damaged file cannot have one copied many times.
    """
    if stored is None:
        return None
    if type(stored) is list:
        return [decode(item, sections) for item in stored]
    if type(stored) is not dict:
        return label_from_json(stored)
    [(tag, body)] = stored.items()
    if tag in RECORDS:
        return make_record(RECORDS[tag], {name: decode(field, sections) for name, field in body.items()})
    match tag, body:
        case "float", "nan":
            return math.nan
        case "tuple", list():
            return tuple(decode(body, sections))
        case "dict", list():
            return dict(decode(body, sections))
        case "objects", {"shape": list(shape), "items": list(items)}:
            return _reshaped(object_array(decode(items, sections)), shape)
        case "array", dict():
            return decode_array(body, sections)
        case "unsaved", str():
            return Unsaved(body)
    return label_from_json(stored)


def encode_array(array: np.ndarray, sections: list[Section]) -> dict[str, Any]:
    """Append an array's cells to `sections`, and return its dtype, its shape and that section's number."""
    dtype = array.dtype.newbyteorder("<").str
    if not _DTYPE.fullmatch(dtype):
        raise TypeError(f"an array of {array.dtype} is not plain data")
    cells = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
    return {"dtype": dtype, "shape": array.shape, "section": add_section(cells, sections)}


def decode_array(stored: dict[str, Any], sections: dict[int, bytes]) -> np.ndarray:
    """The array that `encode_array` wrote."""
    dtype = stored["dtype"]
    data = sections.pop(stored["section"])
    require(_DTYPE.fullmatch(dtype) is not None, "the type of an array", dtype)
    array = np.frombuffer(data, dtype)
    if array.dtype.kind == "U":
        require(np.frombuffer(data, "<u4").max(initial=0) <= sys.maxunicode, "text", data[:40])
    return _reshaped(array.astype(array.dtype.newbyteorder("=")), stored["shape"])


def _reshaped(array: np.ndarray, shape: list[Any]) -> np.ndarray:
    longest_side = max(array.size, _MAX_SIDE_OF_EMPTY_ARRAY)
    require(all(0 <= side <= longest_side for side in shape), "the shape of an array", shape)
    return array.reshape(shape)
