"""The two forms in which every container hands over a column, before it is given a meaning."""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from .cells import CellError, CellTypeError, complex_error, type_error

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this size


class TypedColumn(NamedTuple):
    """Numbers, booleans, datetime64 or timedelta64. NaN, NaT and the rows in `masked` are missing."""

    values: np.ndarray
    masked: np.ndarray | None = None
    zone: str | None = None  # with a zone, the values are in UTC

    def missing_mask(self) -> np.ndarray:
        """A mask of the rows that have no value."""
        missing = self.values != self.values
        return missing if self.masked is None else missing | self.masked

    def present(self) -> np.ndarray:
        """The values that are not missing."""
        missing = self.missing_mask()
        return self.values[~missing] if missing.any() else self.values


class CodedColumn(NamedTuple):
    """Any cells, each listed once so that it is read once.

    Row i holds `cells[codes[i]]`, or a missing value if its code is -1.
    """

    codes: np.ndarray
    cells: list[Any]
    declared: Literal["category", "ordered"] | None = None

    def counts(self) -> np.ndarray:
        """How many rows hold each cell."""
        return np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.cells) + 1)[1:]

    def count_missing(self) -> int:
        """How many rows hold no cell."""
        return int(np.count_nonzero(self.codes < 0))

    def spread(self, per_cell: Any, if_missing: Any, dtype: Any) -> np.ndarray:
        """One value per row, from one value per cell."""
        return np.array([*per_cell, if_missing], dtype=dtype).take(self.codes)

    def used(self) -> "CodedColumn":
        """Without the cells that a category dtype declares and no row holds."""
        if self.declared is None:
            return self
        kept = np.flatnonzero(self.counts())
        if len(kept) == len(self.cells):
            return self
        renumbered = np.full(len(self.cells) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        return CodedColumn(renumbered[self.codes], [self.cells[i] for i in kept.tolist()], self.declared)


RawColumn = TypedColumn | CodedColumn


def from_numpy(values: np.ndarray) -> RawColumn:
    """A 1-D array, masked or not, as a column."""
    kind = values.dtype.kind
    if kind in "biufMm":
        if isinstance(values, np.ma.MaskedArray):
            return TypedColumn(np.asarray(values), np.ma.getmaskarray(values))
        return TypedColumn(values)
    if kind == "c":
        raise complex_error()
    if kind == "V":
        raise CellTypeError(f"has the nested dtype {values.dtype}. Flatten the column or drop it.")
    return from_cells(values.tolist())


def from_cells(cells: list[Any]) -> RawColumn:
    """Python objects as a column."""
    if cells and type(cells[0]) is not str:
        types = set(map(type, cells))
        if float in types and types <= {float, int, type(None)}:
            try:
                floats = np.array(cells, dtype=np.float64)
            except OverflowError:
                raise CellError("holds an integer too large for a float. Rescale it.") from None
            if int not in types or not (np.abs(floats) >= EXACT_INTEGERS).any():
                return TypedColumn(floats)
    return code_cells(cells)


def code_cells(cells: list[Any]) -> CodedColumn:
    """Python objects as the distinct ones, in the order of their first rows."""
    try:
        distinct = list(dict.fromkeys(cells))
    except TypeError:
        if any(cell is np.ma.masked for cell in cells):
            return code_cells([None if cell is np.ma.masked else cell for cell in cells])
        nested = (cell for cell in cells if isinstance(cell, tuple) or not isinstance(cell, Hashable))
        raise type_error(next(nested, cells[0])) from None
    code_of = dict(zip(distinct, range(len(distinct)), strict=True))
    return CodedColumn(np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells)), distinct)


def distinct_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values of a non-empty array, and the index of each row among them."""
    if values.dtype.kind in "biu":
        low = int(values.min())
        high = int(values.max())
        if high - low <= len(values) and high < 2**63:  # counting is several times faster than sorting
            offsets = values.astype(np.int64) - low
            seen = np.bincount(offsets) > 0
            return (np.flatnonzero(seen) + low).astype(values.dtype), (np.cumsum(seen) - 1)[offsets]
    return np.unique(values, return_inverse=True)


def as_coded(raw: RawColumn) -> CodedColumn:
    """Any column as the distinct cells that its rows hold."""
    if isinstance(raw, CodedColumn):
        return raw.used()
    codes = np.full(len(raw.values), -1)
    present = ~raw.missing_mask()
    if not present.any():
        return CodedColumn(codes, [])
    distinct, codes[present] = distinct_values(raw.values[present])
    return CodedColumn(codes, list(distinct) if distinct.dtype.kind in "Mm" else distinct.tolist())
