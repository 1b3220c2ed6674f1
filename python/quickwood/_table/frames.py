"""Reads one column of pandas, polars or pyarrow, with that library's own hashing of text.

None of them is imported here: whoever holds one of their objects has already imported the library.
"""

import sys
from typing import Any

import numpy as np

from .raw import CodedColumn, RawColumn, TypedColumn, code_cells, from_cells, from_numpy
from .times import zone_name


def is_from(value: Any, library: str, *classes: str) -> bool:
    """Whether `value` is an instance of one of these classes of an optional library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def from_pandas(series: Any) -> RawColumn:
    """A pandas Series as a column."""
    pd = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.to_numpy())
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return CodedColumn(array.codes, dtype.categories.tolist(), "ordered" if dtype.ordered else "category")
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return from_arrow(array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return TypedColumn(array.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return TypedColumn(array.to_timestamp().to_numpy())
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return TypedColumn(
            array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), array.isna()
        )
    values = np.asarray(array)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values[:100]) == "string":
        try:
            codes, cells = pd.factorize(values)
        except TypeError:  # an unhashable cell, which from_numpy names
            return from_numpy(values)
        return CodedColumn(codes, cells.tolist())
    return from_numpy(values)


def from_polars(series: Any) -> RawColumn:
    """A polars Series as a column."""
    pl = sys.modules["polars"]
    dtype = series.dtype
    if dtype == pl.Enum:
        return CodedColumn(_polars_codes(series), dtype.categories.to_list(), "ordered")
    if dtype in (pl.String, pl.Categorical):
        # Physical codes index a pool that other columns share, so look up one row that holds each.
        pooled = _polars_codes(series.cast(pl.Categorical) if dtype == pl.String else series) + 1
        row_of = np.full(pooled.max(initial=0) + 1, -1)
        row_of[pooled] = np.arange(len(pooled))
        held = row_of >= 0
        cells = series.gather(row_of[held]).to_list()
        return CodedColumn((np.cumsum(held) - 1)[pooled], cells, None if dtype == pl.String else "category")
    if dtype in (pl.Datetime, pl.Date, pl.Duration):
        zone = getattr(dtype, "time_zone", None)
        return TypedColumn(series.to_numpy(), zone=zone and zone_name(zone))
    if dtype.is_float():
        return TypedColumn(series.to_numpy())
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if series.null_count():
            return TypedColumn(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
        return TypedColumn(series.to_numpy())
    return from_cells(series.to_list())


def _polars_codes(series: Any) -> np.ndarray:
    codes = series.to_physical().cast(sys.modules["polars"].Int64)
    return (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()


def from_arrow(array: Any) -> RawColumn:
    """A pyarrow Array or ChunkedArray as a column."""
    pa = sys.modules["pyarrow"]
    types = pa.types
    dtype = array.type
    if _is_arrow_text(dtype):
        return _from_arrow_text(array)
    if types.is_dictionary(dtype):
        return _from_dictionary(array)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if array.null_count:
            zero = False if types.is_boolean(dtype) else 0
            return TypedColumn(np.asarray(array.fill_null(zero)), np.asarray(array.is_null()))
        return TypedColumn(np.asarray(array))
    if types.is_timestamp(dtype):
        return TypedColumn(np.asarray(array), zone=dtype.tz and zone_name(dtype.tz))
    if types.is_date(dtype):
        return TypedColumn(np.asarray(array).astype("M8[D]"))
    if types.is_floating(dtype) or types.is_duration(dtype):
        return TypedColumn(np.asarray(array))
    return from_cells(array.to_pylist())


def _is_arrow_text(dtype: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return bool(types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype))


def _chunks(array: Any) -> list[Any]:
    return list(getattr(array, "chunks", [array])) or [array.combine_chunks()]


def _indices(chunk: Any) -> np.ndarray:
    codes = chunk.indices
    codes = codes.cast("int64").fill_null(-1) if codes.null_count else codes
    indices: np.ndarray = codes.to_numpy().astype(np.intp)
    return indices


def _from_arrow_text(array: Any) -> CodedColumn:
    # Arrow's hashing of string views turns nulls into empty text, and its other kernels refuse them.
    if sys.modules["pyarrow"].types.is_string_view(array.type):
        array = array.cast("large_string")
    chunks = _chunks(array.dictionary_encode())  # which share one dictionary
    codes = _indices(chunks[0]) if len(chunks) == 1 else np.concatenate(list(map(_indices, chunks)))
    return CodedColumn(codes, chunks[-1].dictionary.to_pylist())


def _from_dictionary(array: Any) -> CodedColumn:
    """Each chunk has a dictionary of its own. Arrow cannot unite those if their index type is too narrow."""
    chunks = _chunks(array)
    entries = sys.modules["pyarrow"].chunked_array([chunk.dictionary for chunk in chunks])
    levels = _from_arrow_text(entries) if _is_arrow_text(entries.type) else code_cells(entries.to_pylist())
    ends = np.cumsum([len(chunk.dictionary) for chunk in chunks])
    parts = [
        np.append(own_codes, -1)[_indices(chunk)]
        for own_codes, chunk in zip(np.split(levels.codes, ends[:-1]), chunks, strict=True)
    ]
    return CodedColumn(np.concatenate(parts), levels.cells, "ordered" if array.type.ordered else "category")
