"""Parameters and fitted attributes as JSON, with their bulk in sections of bytes.

None, labels and lists are written as `label_to_json` and JSON have them. Any other value is an object with
one key that names its type.
"""

import dataclasses
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core import Model
from .._table.cells import builtin, object_array, quote
from .._table.label_json import LABEL_TYPES, label_from_json, label_to_json
from .registry import NATIVES, RECORDS

# The types whose bytes mean the same on every platform.
_DTYPE = re.compile(r"\|(b1|[iu]1)|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8\[\d{0,9}[A-Za-z]{1,2}\]")
_RECORDS = {cls.__name__: cls for cls in RECORDS}
_NATIVES = {cls.__name__: cls for cls in NATIVES}

Section = bytes | np.ndarray | Model
"""Bytes, an array of them, or a forest, which the core encodes as the file is written."""


@dataclasses.dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a parameter that was code. No fit accepts it, so none runs with another meaning."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which a model file cannot hold: give it again with set_params>"


def require(condition: bool, what: str, found: Any) -> None:
    """Raise ValueError unless the condition holds."""
    if not condition:
        raise ValueError(f"the model is damaged: expected {what}, but found {quote(found)}")


def encode(value: Any, sections: list[Section]) -> Any:
    """A value as JSON, appending to `sections`. Raises TypeError if it is not plain data."""

    def section(data: Section) -> int:
        sections.append(data)
        return len(sections) - 1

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
    if cls is np.ndarray and _DTYPE.fullmatch(dtype := value.dtype.newbyteorder("<").str):
        data = np.ascontiguousarray(value, dtype).reshape(-1).view(np.uint8)
        return {"array": {"dtype": dtype, "shape": value.shape, "section": section(data)}}
    if cls is Model:
        return {cls.__name__: section(value)}
    if cls in NATIVES:
        return {cls.__name__: section(value.__reduce__()[1][0])}
    if cls in RECORDS:
        names = [field.name for field in dataclasses.fields(value)]
        return {cls.__name__: {name: encode(getattr(value, name), sections) for name in names}}
    if cls is Unsaved:
        return {"unsaved": value.name}
    if type(builtin(value)) not in LABEL_TYPES:
        raise TypeError(f"a {cls.__name__} is not plain data")
    return label_to_json(value)


def decode(obj: Any, sections: dict[int, bytes]) -> Any:
    """The value that `encode` wrote. Sections are taken out as they are used, so none is copied twice."""
    if obj is None:
        return None
    if type(obj) is list:
        return [decode(item, sections) for item in obj]
    if type(obj) is not dict:
        return label_from_json(obj)
    [(tag, body)] = obj.items()
    if tag in _NATIVES:
        return _NATIVES[tag](sections.pop(body))
    if tag in _RECORDS:
        fields = {name: decode(field, sections) for name, field in body.items()}
        return _RECORDS[tag](**getattr(_RECORDS[tag], "upgrade", dict)(fields))
    match tag, body:
        case "float", "nan":
            return math.nan
        case "tuple", list():
            return tuple(decode(body, sections))
        case "dict", list():
            return dict(decode(body, sections))
        case "objects", {"shape": list(shape), "items": list(items)}:
            return _shaped(object_array(decode(items, sections)), shape)
        case "array", {"dtype": str(dtype), "shape": list(shape), "section": int(index)}:
            return _shaped(_array(dtype, sections.pop(index)), shape)
        case "unsaved", str():
            return Unsaved(body)
    return label_from_json(obj)


def _array(dtype: str, data: bytes) -> np.ndarray:
    require(_DTYPE.fullmatch(dtype) is not None, "the type of an array", dtype)
    array = np.frombuffer(data, dtype)
    if array.dtype.kind == "U":
        require(np.frombuffer(data, "<u4").max(initial=0) <= sys.maxunicode, "text", data[:40])
    return array.astype(array.dtype.newbyteorder("="))


def _shaped(array: np.ndarray, shape: list[Any]) -> np.ndarray:
    # An empty array could otherwise claim any number of rows.
    require(all(0 <= side <= max(array.size, 2**16) for side in shape), "the shape of an array", shape)
    return array.reshape(shape)
