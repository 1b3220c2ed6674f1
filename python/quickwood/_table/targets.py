"""Reads what comes with each row at fit: class labels, regression targets, weights and groups."""

import math
from collections.abc import Callable
from datetime import UTC
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .cells import (
    LABEL_TYPES,
    TIME_TYPES,
    CellError,
    as_number,
    builtin,
    clean,
    is_missing,
    named,
    object_array,
    quote,
)
from .column import Column
from .containers import InputTable, open_table
from .levels import find_levels
from .raw import CodedColumn, RawColumn, TypedColumn, as_coded, distinct_values, from_numpy
from .times import as_time

T = TypeVar("T")


def read_labels(y: Any, n_rows: int, *, owner: str) -> tuple[list[np.ndarray], np.ndarray]:
    """The sorted classes of each output, and each row's index among them: uint32, (n_rows, n_outputs)."""
    outputs = _each_column(_open_y(y, n_rows, owner), "y", _classes)
    classes = [labels for labels, _ in outputs]
    # NumPy, and so scikit-learn, holds text from a list or a text array at a fixed width.
    if isinstance(y, np.ndarray) and y.dtype.kind in "US":
        classes = [labels.astype(y.dtype.newbyteorder("=")) for labels in classes]
    elif isinstance(y, list | tuple):
        classes = [
            np.array(labels.tolist()) if isinstance(labels[0], str | bytes) else labels for labels in classes
        ]
    return classes, _side_by_side([codes for _, codes in outputs], np.uint32)


def read_numbers(y: Any, n_rows: int, *, owner: str) -> np.ndarray:
    """Finite regression targets: float64, (n_rows, n_outputs)."""
    return _side_by_side(_each_column(_open_y(y, n_rows, owner), "y", _finite), np.float64)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """One finite, non-negative float64 weight per row, in a new array; None if none were given."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.generic):
        sample_weight = np.full(n_rows, sample_weight)
    if isinstance(sample_weight, np.ndarray) and sample_weight.ndim != 1:
        check_array(sample_weight, ensure_2d=False, dtype=np.float64)  # which has its own error for no axes
        raise ValueError(f"sample_weight must be 1D, but has shape {sample_weight.shape}. Try .ravel().")
    weights = read_some_weights(sample_weight, n_rows)
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give at least one row a positive weight.")
    return weights


def read_some_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """The weights of part of the rows, which may all be zero."""
    return np.array(_one_column(sample_weight, "sample_weight", n_rows, _weights), np.float64)


def read_groups(groups: Any, n_rows: int, name: str = "groups") -> np.ndarray:
    """Each row's group, numbered from zero in the sorted order of the groups' labels: uint32."""
    return _one_column(groups, name, n_rows, _group_codes).astype(np.uint32)


def label_key(label: Any) -> Any:
    """What a class is matched by. One instant or duration has one key, whatever its type and unit."""
    moment = as_time(label) if isinstance(label, TIME_TYPES) else None
    if moment is None:
        return builtin(label)
    return moment.kind == "duration", moment.seconds, moment.nanoseconds


def _open_y(y: Any, n_rows: int, owner: str) -> InputTable:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    return _open(y, "y", n_rows)


def _open(values: Any, name: str, n_rows: int) -> InputTable:
    if sparse.issparse(values):
        raise TypeError(
            f"Sparse data was passed for {name}, but dense data is required. Use {name}.toarray()."
        )
    table = open_table(values, name)
    shape = tuple(table.shape)
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        found = f"an array of shape {shape}" if shape else quote(values)
        other = ", or have one column per output" if name == "y" else ""
        hint = " Pass the column itself, not its name." if isinstance(values, str) else ""
        raise ValueError(f"{name} should be a 1d array{other}, but got {found}.{hint}")
    if shape[0] != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {shape[0]}]. "
            f"{name} needs one value for each row of X."
        )
    return table


def _each_column(table: InputTable, name: str, read: Callable[[RawColumn], T]) -> list[T]:
    done: list[T] = []
    try:
        is_vector = len(table.shape) == 1 and isinstance(table.source, np.ndarray)
        for index in range(table.shape[1] if len(table.shape) == 2 else 1):
            done.append(read(from_numpy(table.source) if is_vector else table.column(index)))
    except CellError as error:
        several = len(table.shape) == 2 and table.shape[1] > 1
        raise named(error, f"Column {len(done)} of {name}" if several else f"Input {name}") from None
    return done


def _one_column(values: Any, name: str, n_rows: int, read: Callable[[RawColumn], np.ndarray]) -> np.ndarray:
    table = _open(values, name, n_rows)
    if tuple(table.shape[1:]) not in ((), (1,)):
        raise ValueError(f"{name} must be 1D, with one value for each row, but has shape {table.shape}.")
    return _each_column(table, name, read)[0]


def _side_by_side(columns: list[np.ndarray], dtype: type) -> np.ndarray:
    matrix: np.ndarray = np.empty((len(columns[0]), len(columns)), dtype)
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix


def _reject_rows(bad: np.ndarray, what: str) -> None:
    if bad.any():
        count = np.count_nonzero(bad)
        raise CellError(
            f"contains {what} in {count} row{'' if count == 1 else 's'}; the first is row {bad.argmax()}, "
            "counting from 0. Correct or drop those rows."
        )


def _finite(raw: RawColumn) -> np.ndarray:
    if isinstance(raw, TypedColumn) and raw.values.dtype.kind in "biuf":
        values = raw.values if raw.masked is None else np.where(raw.masked, np.nan, raw.values)
    else:
        coded = as_coded(raw)
        numbers = [as_number(clean(cell)) for cell in coded.cells]
        if None in numbers:
            raise CellError(
                f"must be numbers, but holds {quote(coded.cells[numbers.index(None)])}. "
                "Convert it to numbers (to predict labels, use a classifier)."
            )
        values = coded.spread(numbers, math.nan, np.float64)
    if not np.isfinite(values).all():
        _reject_rows(np.isnan(values), "NaN or missing values")
        _reject_rows(np.isinf(values), "infinity")
    return values


def _weights(raw: RawColumn) -> np.ndarray:
    weights = _finite(raw)
    _reject_rows(weights < 0, "negative values")
    return weights


def _group_codes(raw: RawColumn) -> np.ndarray:
    if isinstance(raw, CodedColumn):
        # Groups are told apart exactly: "a1" and "A1" may be two patients.
        raw = TypedColumn(Column("category", tuple(find_levels(raw.used().cells, ordered=False))).encode(raw))
    _reject_rows(raw.missing_mask(), "NaN or missing values")
    return distinct_values(raw.values)[1]


def _classes(raw: RawColumn) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(raw, CodedColumn):
        return _object_classes(raw.used())
    _reject_rows(raw.missing_mask(), "NaN or missing labels")
    values = raw.values.astype(raw.values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind == "f":
        _reject_rows(np.isinf(values), "infinity")
        fractions = values[values != np.floor(values)]
        if len(fractions):
            raise CellError(
                f"holds {fractions[0]}. Unknown label type: continuous. A classifier needs discrete classes; "
                "to predict a quantity, use a regressor."
            )
    classes, codes = distinct_values(values)
    if raw.zone is not None:
        return _object_classes(CodedColumn(codes, [builtin(moment) for moment in classes]), zone=UTC)
    return classes, codes


def _object_classes(coded: CodedColumn, zone: Any = None) -> tuple[np.ndarray, np.ndarray]:
    missing = list(map(is_missing, coded.cells))
    _reject_rows(coded.spread(missing, True, bool), "NaN, blank or missing labels")
    labels = [builtin(cell) for cell in coded.cells]
    types = set(map(type, labels))
    if types <= {bool, int, float}:
        numbers = np.array(labels)
        if numbers.dtype.kind != "O" and numbers.tolist() == labels:
            return _classes(TypedColumn(numbers[coded.codes]))
    if not types <= LABEL_TYPES or (len(types) > 1 and not types <= {bool, int, float}):
        examples = " and ".join(map(quote, {type(label): label for label in labels}.values()))
        raise CellError(
            f"holds {examples}. Unknown label type: labels must be all integers, all text or all dates. "
            "Convert them, for example with y.astype(str)."
        )
    if zone is not None:
        labels = [label.replace(tzinfo=zone) for label in labels]
    try:
        classes = sorted(set(labels))
    except TypeError as error:
        raise CellError(f"cannot be sorted ({error}). Unknown label type: convert it to text.") from None
    if types == {str}:
        _reject_padded_twins(classes)
    code_of = {label: code for code, label in enumerate(classes)}
    return object_array(classes), coded.spread(map(code_of.get, labels), 0, np.uint32)


def _reject_padded_twins(classes: list[str]) -> None:
    """Labels are never stripped, because predictions must compare equal to the user's own y."""
    seen: dict[str, str] = {}
    for label in classes:
        twin = seen.setdefault(label.strip(), label)
        if twin != label:
            raise CellError(
                f"holds both {quote(twin)} and {quote(label)}, which differ only in spaces. "
                "Strip the labels, for example with y.str.strip()."
            )
