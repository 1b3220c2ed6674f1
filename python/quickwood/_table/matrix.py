"""Builds the dense and sparse float matrices that the Rust core takes, copying no more than it must."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .cells import complex_error, named
from .raw import EXACT_INTEGERS

Matrix: TypeAlias = np.ndarray | sparse.csc_array | sparse.csr_array
"""A 2-D aligned native float32 or float64 array with any strides, or a canonical sparse array of them."""

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


def is_ready(array: np.ndarray) -> bool:
    """Whether the core can read this array where it lies."""
    return (array.dtype == FLOAT64 or array.dtype == FLOAT32) and array.flags.aligned


def has_huge_integers(array: np.ndarray) -> bool:
    """Whether an integer array holds values that float64 may round."""
    return array.dtype.kind in "iu" and array.dtype.itemsize == 8 and _magnitude(array) > EXACT_INTEGERS


def _magnitude(integers: np.ndarray) -> int:
    return max(-int(np.asarray(integers).min(initial=0)), int(np.asarray(integers).max(initial=0)))


def _fits_float32(array: np.ndarray) -> bool:
    if array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2):
        return True
    if array.dtype.kind != "f" and _magnitude(array) <= 2**24:
        return True
    with np.errstate(over="ignore"):
        return bool(((array.astype(FLOAT32) == array) | (array != array)).all())


def narrow(array: np.ndarray) -> np.ndarray:
    """A numeric array as float32 if that loses nothing, else as float64."""
    return np.require(array, FLOAT32 if _fits_float32(array) else FLOAT64, "A")


def dense(array: np.ndarray) -> np.ndarray:
    """A numeric array as the core takes it."""
    if isinstance(array, np.ma.MaskedArray):
        floats = dense(np.asarray(array))
        return np.where(array.mask, floats.dtype.type("nan"), floats) if array.mask.any() else floats
    return array if is_ready(array) else narrow(array)


def stack(columns: list[np.ndarray]) -> np.ndarray:
    """Numeric columns side by side, in Fortran order so that each is one straight copy."""
    dtype = FLOAT32 if all(map(_fits_float32, columns)) else FLOAT64
    return np.array(columns, dtype=dtype).T


def canonical(X: Any, layout: type) -> Matrix:
    """A 2-D sparse matrix as a `layout` array with sorted indices and no duplicates. X is left as it was."""
    if X.dtype.kind == "c":
        raise named(complex_error(), "X")
    if X.format not in ("csr", "csc", "coo", "bsr"):
        X = X.tocoo()
    if has_huge_integers(X.data):
        raise ValueError(
            "Sparse X holds integers beyond 2**53, which float64 cannot tell apart. "
            "Pass X.astype(float) to accept the rounding, or a dense array."
        )
    data = np.ascontiguousarray(dense(X.data))
    # A new object over the same buffers: SciPy's conversions trust the indices and its flags may be stale.
    try:
        if X.format == "coo":
            fresh = sparse.coo_array((data, X.coords), shape=X.shape)
        else:
            indices, starts = (np.require(array, None, ["C", "A"]) for array in (X.indices, X.indptr))
            fresh = getattr(sparse, f"{X.format}_array")((data, indices, starts), shape=X.shape)
            if (starts[1:] < starts[:-1]).any():
                raise ValueError("indptr must not decrease")
            fresh.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"Sparse X has an invalid structure: {error}. Build the matrix again.") from None
    matrix = layout(fresh)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
