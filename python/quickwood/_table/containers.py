"""Gives arrays, lists, dicts, sparse matrices and every library's frames one interface."""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .cells import quote
from .frames import from_arrow, from_pandas, from_polars, is_from
from .matrix import has_huge_integers
from .names import mismatch
from .raw import EXACT_INTEGERS, RawColumn, from_cells, from_numpy

# The cells that pandas gives as a column holds them. Others, such as a UUID's bytes, depend on the dtype.
_PLAIN_CELLS = frozenset(["str", "float", "int", "bool", "NoneType", "NAType"])
# The methods that load a lazy table, the most specific first: Spark's `collect` gives only a list.
_LOADERS = ("toPandas", "collect", "compute", "read_all", "df", "to_table", "to_pandas")


class InputTable:
    """Rows and columns in whatever container the user passed."""

    def __init__(self, source: Any, shape: tuple[int, ...], labels: Sequence[Any] = ()) -> None:
        self.source = source
        self.shape = shape
        self.labels = labels

    def column(self, index: int) -> RawColumn:
        """One column."""
        raise NotImplementedError

    def select(self, names: list[str]) -> "InputTable":
        """The same named columns in this order."""
        raise NotImplementedError

    def numbers(self) -> Any:
        """All the cells as one dense or sparse numeric array, if that is quick and exact; else None."""
        return None

    def booleans(self) -> Sequence[int]:
        """Which columns of `numbers()` are booleans."""
        return ()

    def rows(self) -> Sequence[Sequence[Any]] | None:
        """The cells as Python objects, row by row, if they are sure to be those that `column` would give."""
        return None


class _Array(InputTable):
    def column(self, index: int) -> RawColumn:
        return from_numpy(self.source[:, index])

    def numbers(self) -> Any:
        is_exact = self.source.dtype.kind in "biuf" and not has_huge_integers(self.source)
        return self.source if is_exact else None

    def booleans(self) -> Sequence[int]:
        return range(self.shape[1]) if self.source.dtype.kind == "b" else ()

    def rows(self) -> Sequence[Sequence[Any]] | None:
        return self.source.tolist() if self.source.dtype.kind in "OU" else None


class _Sparse(InputTable):
    def numbers(self) -> Any:
        return self.source


class _Pandas(InputTable):
    @cached_property
    def _series(self) -> list[Any]:
        return [series for _, series in self.source.items()]

    @cached_property
    def _dtypes(self) -> list[Any]:
        return list(self.source.dtypes.values)

    def column(self, index: int) -> RawColumn:
        return from_pandas(self._series[index])

    def select(self, names: list[str]) -> InputTable:
        return open_table(self.source[names])

    def numbers(self) -> Any:
        dtypes = set(self._dtypes)
        if all(is_from(dtype, "pandas", "SparseDtype") for dtype in dtypes):
            if all(dtype.fill_value == 0 for dtype in dtypes):
                return self.source.sparse.to_coo()
            if any(dtype.kind in "iuf" and dtype.fill_value != dtype.fill_value for dtype in dtypes):
                raise ValueError(
                    "X is a sparse frame whose fill value is NaN, so the cells that it leaves out could be "
                    "zeros (as they are after from_spmatrix in pandas 3.0) or missing. If they are zeros, "
                    "pass the SciPy matrix or X.fillna(0). If they are missing, pass "
                    "X.sparse.to_dense()."
                )
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return None
        had_integers = {dtype.kind for dtype in dtypes} != {"f"}
        return _exact(self.source.to_numpy(np.result_type(*dtypes)), had_integers)

    def booleans(self) -> Sequence[int]:
        return [i for i, dtype in enumerate(self._dtypes) if dtype.kind == "b"]

    def rows(self) -> Sequence[Sequence[Any]] | None:
        if self.shape[1] == 1:
            return None  # A lone category of integers with missing values would pass through float64.
        # The cells are judged and not the dtypes, since listing those would add half to the time of one row.
        try:
            cells = self.source.to_numpy(object)
        except NotImplementedError:  # for some Arrow types
            return None
        is_plain = all(kind.__name__ in _PLAIN_CELLS for kind in set(map(type, cells.flat)))
        return cells.tolist() if is_plain else None


class _Polars(InputTable):
    def column(self, index: int) -> RawColumn:
        return from_polars(self.source.to_series(index))

    def select(self, names: list[str]) -> InputTable:
        return open_table(self.source[names])

    def numbers(self) -> Any:
        dtypes: set[Any] = set(map(type, self.source.dtypes))
        if not all(dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)) for dtype in dtypes):
            return None
        if len(dtypes) > 1:  # the common type that polars would choose can be too narrow, or unknown to NumPy
            return _exact(self.source.cast(sys.modules["polars"].Float64).to_numpy(), had_integers=True)
        return _exact(self.source.to_numpy(), had_integers=not dtypes.pop().is_float())

    def rows(self) -> Sequence[Sequence[Any]] | None:
        has_times = any(dtype.is_temporal() for dtype in self.source.dtypes)  # Python's drop nanoseconds
        return None if has_times else self.source.rows()


class _Arrow(InputTable):
    def column(self, index: int) -> RawColumn:
        return from_arrow(self.source.column(index))

    def select(self, names: list[str]) -> InputTable:
        return open_table(self.source.select(names))

    def numbers(self) -> Any:
        pa = sys.modules["pyarrow"]
        if not all(dtype in (pa.float32(), pa.float64()) for dtype in set(self.source.schema.types)):
            return None
        batches = self.source.to_batches() if isinstance(self.source, pa.Table) else [self.source]
        parts = [
            batch.to_tensor(null_to_nan=True, row_major=False).to_numpy() for batch in batches if len(batch)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _Columns(InputTable):
    def column(self, index: int) -> RawColumn:
        return read_column(self.source[index])


class _Records(InputTable):
    def column(self, index: int) -> RawColumn:
        label = self.labels[index]
        return from_cells([record[label] for record in self.source])

    def rows(self) -> Sequence[Sequence[Any]] | None:
        return [[record[label] for label in self.labels] for record in self.source]


def _exact(array: np.ndarray, had_integers: bool) -> np.ndarray | None:
    """The array, unless an integer that went into it is too large for a float."""
    if array.dtype.kind != "f":
        return None if has_huge_integers(array) else array
    if had_integers and array.size:
        size = max(np.fmax.reduce(array, axis=None), -np.fmin.reduce(array, axis=None))
        return None if float(size) >= EXACT_INTEGERS else array
    return array


def open_table(X: Any, name: str = "X", names: list[str] | None = None) -> InputTable:
    """Any container as a InputTable, of any shape.

    Where `names` are given, the keys of dicts must be those, and a pandas Series that has them is one row.
    """
    if isinstance(X, np.ndarray):
        if X.dtype.names and X.ndim == 1:
            return _from_columns({label: X[label] for label in X.dtype.names}, name, names)
        return _Array(X if isinstance(X, np.ma.MaskedArray) else np.asarray(X), X.shape)
    if is_from(X, "pandas", "DataFrame"):
        return _Pandas(X, X.shape, X.columns.tolist())
    if is_from(X, "polars", "DataFrame"):
        return _Polars(X, X.shape, X.columns)
    if is_from(X, "pyarrow", "Table", "RecordBatch"):
        return _Arrow(X, X.shape, X.schema.names)
    if sparse.issparse(X):
        return _Sparse(X, X.shape)
    if isinstance(X, Mapping):
        if any(map(_is_sequence, X.values())):
            return _from_columns(X, name, names)
        return _from_records([X], name, names)
    if isinstance(X, list | tuple):
        if X and isinstance(X[0], Mapping):
            return _from_records(X, name, names)
    elif names and is_from(X, "pandas", "Series") and X.index.is_unique and X.index.isin(names).any():
        return _from_records([dict(zip(X.index.tolist(), X.tolist(), strict=True))], name, names)
    elif _series_reader(X):
        return _Columns([X], (len(X),))
    else:
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.DataFrame | nw.Series):
            return open_table(_to_known_library(frame), name, names)
        _reject_lazy(X, name, is_lazy=isinstance(frame, nw.LazyFrame))
    return open_table(_to_array(X, name), name)


def _to_known_library(frame: nw.DataFrame[Any] | nw.Series[Any]) -> Any:
    """A frame or series in pandas, polars or pyarrow."""
    library = frame.implementation
    if library.is_pandas() or library.is_polars() or library.is_pyarrow():
        return frame.to_native()
    # Arrow would make a column of the row index.
    return frame.to_pandas() if library.is_pandas_like() else frame.to_arrow()


def _reject_lazy(X: Any, name: str, *, is_lazy: bool) -> None:
    """A query or a stream is not read here: X and y would be run apart, and their rows might not match."""
    loader = next((f".{method}()" for method in _LOADERS if hasattr(type(X), method)), None)
    is_stream = hasattr(type(X), "__arrow_c_stream__")
    if is_lazy or (not hasattr(X, "__array__") and (is_stream or loader)):
        raise TypeError(
            f"{name} is a lazy {type(X).__name__}. Load it first, with {loader or f'pyarrow.table({name})'}, "
            "and take X and y from the result."
        )


def _series_reader(values: Any) -> Any:
    if is_from(values, "pandas", "Series"):
        return from_pandas
    if is_from(values, "pandas", "Index") or is_from(values, "pandas.api.extensions", "ExtensionArray"):
        return lambda array: from_pandas(sys.modules["pandas"].Series(array))
    if is_from(values, "polars", "Series"):
        return from_polars
    return from_arrow if is_from(values, "pyarrow", "Array", "ChunkedArray") else None


def read_column(values: Any) -> RawColumn:
    """A 1-D array, series or list as a column."""
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return from_numpy(values)
    reader = _series_reader(values)
    return reader(values) if reader else from_cells(list(values))


def _is_sequence(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _to_array(X: Any, name: str) -> np.ndarray:
    """An array in which no cell has been coerced to suit its neighbours, as NumPy would to text or floats."""
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    if X and isinstance(X[0], np.ma.MaskedArray):
        return np.ma.array(X)
    first = X[0] if X and isinstance(X[0], list | tuple) else X[:1]
    try:
        if not any(isinstance(cell, str) for cell in first):
            array = np.asarray(X)
            if array.dtype.kind in "biu" or (
                array.dtype.kind == "f" and _exact(array, had_integers=True) is not None
            ):
                return array
            if array.dtype.kind in "Mm" and isinstance(X[0], np.ndarray | np.generic):
                return array
    except ValueError:
        pass  # rows of unequal length are named below, and a nested cell when its column is read
    if X and _is_sequence(X[0]):
        for row, cells in enumerate(X):
            if not _is_sequence(cells) or len(cells) != len(X[0]):
                raise ValueError(
                    f"Row 0 of {name} has {len(X[0])} values, but row {row} is {quote(cells)}. "
                    "Give every row the same length, with None for missing values."
                )
    return np.array(X, dtype=object)


def _from_columns(columns: Mapping[Any, Any], name: str, names: list[str] | None) -> InputTable:
    labels = list(columns) if names is None else names
    if columns.keys() != set(labels):
        raise ValueError(mismatch(labels, list(columns)))
    for label in labels:
        if not _is_sequence(columns[label]) or len(columns[label]) != len(columns[labels[0]]):
            raise ValueError(
                f"{name} must hold one value under every key, or equally long columns, "
                f"but {label!r} holds {quote(columns[label])}."
            )
    return _Columns([columns[label] for label in labels], (len(columns[labels[0]]), len(labels)), labels)


def _from_records(records: Sequence[Any], name: str, names: list[str] | None) -> InputTable:
    labels = list(records[0]) if names is None else names
    keys = set(labels)
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(
                f"{name} is a list of dicts, but row {row} is {quote(record)}. Make it a dict too."
            )
        if record.keys() != keys:
            raise ValueError(
                f"{mismatch(labels, list(record))}This is row {row}. Write a missing value as None."
            )
    return _Records(records, (len(records), len(labels)), labels)


def is_keyed(X: Any) -> bool:
    """Whether X is a dict or a list of dicts, whose columns have names but no order."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    return isinstance(X, Mapping) and not sparse.issparse(X)


def check_shape(table: InputTable, owner: str) -> None:
    """Raise for an X that is not two-dimensional, or is empty."""
    shape = tuple(table.shape)
    if len(shape) == 0:
        raise ValueError(
            f"Expected 2D array, got {quote(table.source.item())} instead. X must be a table: "
            "an array, a data frame, a sparse matrix or a list of rows."
        )
    if len(shape) == 1:
        raise ValueError(
            f"Expected 2D array, got 1D array instead: X has shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) or frame[['name']] for one feature, "
            "or with X.reshape(1, -1) or frame.iloc[[row]] for one sample."
        )
    if len(shape) > 2:
        raise ValueError(
            f"Found array with dim {len(shape)}, while dim <= 2 is required by {owner}. "
            "Flatten each sample with X.reshape(len(X), -1)."
        )
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"Found array with 0 {what}(s) (shape={shape}) while a minimum of 1 is required by {owner}."
        )
