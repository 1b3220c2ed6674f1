"""The inputs of an ONNX model, and the operators that encode them as a schema does."""

import itertools
import unicodedata
from typing import Any

import numpy as np

from .._table import Column, Schema
from .._table.cells import MISSING_WORDS, PANDAS_MISSING_WORDS, object_array, parse_number, plain_cases
from .._table.levels import as_interval
from .onnx_graph import Graph

FIRST_CODE = 100
"""Added to the codes of levels. ONNX Runtime unrolls a set of small codes into a chain of tests, and then
folds chains together without comparing their leaves' classes. It keeps a set of larger codes whole."""


def input_names(schema: Schema) -> list[str] | None:
    """The name of each column's input, or None if one matrix holds them all."""
    if schema.names is None:
        return (
            [f"x{i}" for i in range(schema.n_features)]
            if any(column.holds_text for column in schema.columns)
            else None
        )
    if "" in schema.names:
        raise ValueError(
            "An ONNX input needs a name, but one column's name is empty. Rename it and fit again."
        )
    return list(schema.names)


def read_inputs(graph: Graph, schema: Schema) -> str:
    """Declare the inputs, and give the matrix of doubles that the trees read."""
    names = input_names(schema)
    columns = schema.columns
    if names is None:
        dtype = np.float32 if schema.precision.is_float32 else np.float64
        matrix = graph.input("X", dtype, schema.n_features)
        matrix = graph.cast(matrix, np.float64) if schema.precision.is_float32 else matrix
        if all(column.labels is None for column in columns):
            return matrix
        parts = [graph.add("Gather", matrix, [index], axis=1) for index in range(len(columns))]
    else:
        types = [object if column.holds_text else np.float64 for column in columns]
        parts = [graph.input(name, dtype, 1) for name, dtype in zip(names, types, strict=True)]
    encoded = [_encode(graph, part, column) for part, column in zip(parts, columns, strict=True)]
    return graph.add("Concat", *encoded, axis=1)


def _encode(graph: Graph, cells: str, column: Column) -> str:
    """Levels as codes, and NaN for a missing value or an unseen level."""
    if column.labels is None:
        return cells
    if not column.labels:
        return graph.add("ConstantOfShape", graph.add("Shape", cells), value=np.array([np.nan]))
    is_text = column.holds_text
    spellings = _texts if is_text else _numbers
    # The column itself says what each spelling stands for, so the graph cannot read one differently.
    codes = {key: column.encode_cell(key) for label in column.labels for key in spellings(label)}
    if is_text:
        codes.update({str(label): float(code) for code, label in enumerate(column.labels)})
    if column.missing_level is not None:
        words = {"", *PANDAS_MISSING_WORDS, *(form for word in MISSING_WORDS for form in plain_cases(word))}
        codes.update({word: column.encode_cell(word) for word in sorted(words)})
    return graph.add(
        "LabelEncoder",
        _strip(graph, cells) if is_text else cells,
        keys_tensor=object_array(codes) if is_text else np.array(list(codes), np.float64),
        values_tensor=np.array(list(codes.values())) + FIRST_CODE,
        default_tensor=np.array([np.nan]),
    )


def _numbers(label: Any) -> list[float]:
    """A number, what it becomes in float32, and the short decimal that this prints as."""
    with np.errstate(over="ignore"):
        single = np.float32(label)
    return [float(label), float(single), float(str(single))]


def _texts(label: Any) -> list[str]:
    """A label in each plain case and number format, with each form of its accents and spaces."""
    text = str(label)
    forms = [text, *plain_cases(text)]
    if not text.isascii():
        forms = [unicodedata.normalize(kind, form) for form in forms for kind in ("NFC", "NFD")]
    forms += _number_texts(parse_number(text))
    if (interval := as_interval(text)) is not None:
        low, high, opening, closing = interval
        ends = itertools.product(_number_texts(low), _number_texts(high))
        forms += [f"{opening}{start}, {end}{closing}" for start, end in ends]
    return [form.replace(*swap) for form in forms for swap in [(" ", "\u00a0"), ("\u00a0", " ")]]


def _number_texts(number: int | float | None) -> list[str]:
    """A number as Python and pandas write it from an integer or a float."""
    if number is None:
        return []
    return [str(int(number)), f"{int(number)}.0"] if number % 1 == 0 else [repr(number)]


def _strip(graph: Graph, cells: str) -> str:
    """A column of text without the spaces around each cell."""
    # Splitting at most no times trims. An extra row keeps the result one wide even if every cell is blank.
    padded = graph.add("Concat", cells, np.array([["-"]], object), axis=0)
    trimmed = graph.add("Slice", graph.add("StringSplit", padded, n_outputs=2, maxsplit=0), [0], [-1], [0])
    return graph.add("Squeeze", trimmed, [2])
