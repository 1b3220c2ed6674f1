"""Reads one column of pandas, polars or pyarrow, with that library's own hashing of text.

None of them is imported here: whoever holds one of their objects has already imported the library.
"""

import sys
from typing import Any

import numpy as np

from .raw import Coded, Raw, Typed, from_cells, from_numpy
from .times import zone_name


def is_from(value: Any, library: str, *classes: str) -> bool:
    """Whether `value` is an instance of one of these classes of an optional library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def from_pandas(series: Any) -> Raw:
    """A pandas Series as a column."""
    pd = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.to_numpy())
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return Coded(array.codes, dtype.categories.tolist(), "ordered" if dtype.ordered else "category")
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return from_arrow(array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Typed(array.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return Typed(array.to_timestamp().to_numpy())
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return Typed(array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), array.isna())
    values = np.asarray(array)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values[:100]) == "string":
        try:
            codes, cells = pd.factorize(values)
        except TypeError:  # an unhashable cell, which from_numpy names
            return from_numpy(values)
        return Coded(codes, cells.tolist())
    return from_numpy(values)


def from_polars(series: Any) -> Raw:
    """A polars Series as a column."""
    pl = sys.modules["polars"]
    dtype = series.dtype
    if dtype == pl.Enum:
        return Coded(_polars_codes(series), dtype.categories.to_list(), "ordered")
    if dtype in (pl.String, pl.Categorical):
        # Physical codes index a pool that other columns share, so look up one row that holds each.
        pooled = _polars_codes(series.cast(pl.Categorical) if dtype == pl.String else series) + 1
        row_of = np.full(pooled.max(initial=0) + 1, -1)
        row_of[pooled] = np.arange(len(pooled))
        held = row_of >= 0
        cells = series.gather(row_of[held]).to_list()
        return Coded((np.cumsum(held) - 1)[pooled], cells, None if dtype == pl.String else "category")
    if dtype in (pl.Datetime, pl.Date, pl.Duration):
        zone = getattr(dtype, "time_zone", None)
        return Typed(series.to_numpy(), zone=zone and zone_name(zone))
    if dtype.is_float():
        return Typed(series.to_numpy())
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if series.null_count():
            return Typed(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
        return Typed(series.to_numpy())
    return from_cells(series.to_list())


def _polars_codes(series: Any) -> np.ndarray:
    codes = series.to_physical().cast(sys.modules["polars"].Int64)
    return (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()


def from_arrow(array: Any) -> Raw:
    """A pyarrow Array or ChunkedArray as a column."""
    pa = sys.modules["pyarrow"]
    types, dtype = pa.types, array.type
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return _from_dictionary(array.dictionary_encode())
    if types.is_dictionary(dtype):
        return _from_dictionary(array)._replace(declared="ordered" if dtype.ordered else "category")
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if array.null_count:
            zero = False if types.is_boolean(dtype) else 0
            return Typed(np.asarray(array.fill_null(zero)), np.asarray(array.is_null()))
        return Typed(np.asarray(array))
    if types.is_timestamp(dtype):
        return Typed(np.asarray(array), zone=dtype.tz and zone_name(dtype.tz))
    if types.is_date(dtype):
        return Typed(np.asarray(array).astype("M8[D]"))
    if types.is_floating(dtype) or types.is_duration(dtype):
        return Typed(np.asarray(array))
    return from_cells(array.to_pylist())


def _from_dictionary(array: Any) -> Coded:
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else array.unify_dictionaries().combine_chunks()
    codes = array.indices
    if codes.null_count:
        codes = codes.cast("int64").fill_null(-1)
    return Coded(codes.to_numpy().astype(np.intp), array.dictionary.to_pylist())
