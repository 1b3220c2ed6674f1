"""Decides what kind of column some cells make."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from . import times
from .cells import PANDAS_MISSING_WORDS, TRUTHS, CellError, as_number, clean, is_missing_word, quote
from .column import BOOLEAN, NUMBER, Column
from .date_text import read_date
from .levels import find_levels, fold_case, key_of
from .matrix import has_huge_integers
from .number_text import read_number
from .raw import EXACT_INTEGERS, CodedColumn, RawColumn, TypedColumn, as_coded
from .text_columns import AS_LABELS, TextColumn, TextReading, has_leading_zeros


def infer(raw: RawColumn, categorical: bool | None) -> Column:
    """The column that these cells make. `categorical` insists on levels, or forbids them, or is None."""
    if isinstance(raw, CodedColumn) and raw.declared and categorical is not False:
        if raw.declared == "ordered":
            return with_missing_level(Column("ordered", tuple(find_levels(raw.cells, ordered=True))), raw)
        categorical = True
    if categorical:
        return _category(as_coded(raw))
    if isinstance(raw, TypedColumn):
        return _from_typed(raw)
    return _from_cells(raw.used(), allow_levels=categorical is None)


def _category(coded: CodedColumn) -> Column:
    labels = find_levels(coded.cells, ordered=False)
    if coded.declared is None:
        labels = fold_case(labels, partial(_rows_by_level, coded))
    return with_missing_level(Column("category", tuple(labels)), coded)


def _rows_by_level(coded: CodedColumn) -> Counter[Any]:
    """The number of rows by `key_of`, and under None those that are missing."""
    rows = Counter({None: coded.count_missing()})
    for cell, count in zip(map(clean, coded.cells), coded.counts().tolist(), strict=True):
        rows[None if cell is None else key_of(cell)] += count
    return rows


def with_missing_level(column: Column, coded: CodedColumn) -> Column:
    """The column, with the level that missing values will stand for.

    polars reads `None` and `NA` in a file as words, and pandas as missing. So if these cells have such a word
    and no missing values, a missing value in later rows is that word. Of several words it is the commonest.
    """
    words = sorted(cell for cell in coded.cells if type(cell) is str and cell in PANDAS_MISSING_WORDS)
    if not words or (rows := _rows_by_level(coded))[None]:
        return column
    word = max(words, key=rows.__getitem__)
    return replace(column, missing_level=(column.labels or ())[int(column.encode_cell(word))])


def _from_typed(raw: TypedColumn) -> Column:
    dtype = raw.values.dtype
    if dtype.kind in "Mm":
        return Column(times.kind_of(dtype), zone=raw.zone, origin=_time_origin(*times.split(raw.present())))
    if has_huge_integers(raw.values):
        integers = np.sort(raw.present())
        if np.count_nonzero(np.diff(integers.astype(np.float64))) < np.count_nonzero(np.diff(integers)):
            return _number(integers.tolist())
    return BOOLEAN if dtype.kind == "b" else NUMBER


def _from_cells(coded: CodedColumn, *, allow_levels: bool) -> Column:
    cleaned = list(map(clean, coded.cells))
    cells = [cell for cell in cleaned if cell is not None and not is_missing_word(cell)]
    if not cells:
        return _category(coded) if allow_levels and any(cleaned) else NUMBER
    if all(type(cell) is bool or (type(cell) is str and cell.lower() in TRUTHS) for cell in cells):
        return BOOLEAN
    if (numbers := _read_all(cells, as_number)) is not None:
        return _category(coded) if allow_levels and has_leading_zeros(cells) else _number(numbers)
    if (moments := _read_all(cells, times.as_time)) is not None:
        return _time(moments, cells)
    counts = Counter[Any]()
    for cell, count in zip(cleaned, coded.counts().tolist(), strict=True):
        if cell is not None and not is_missing_word(cell):
            counts[cell] += count
    match TextColumn(counts, as_written=dict(zip(cleaned, coded.cells, strict=True))).read():
        case TextReading(is_date=True, notation=notation):
            column = _time([read_date(cell, notation) for cell in cells], cells)
            return replace(column, notation=notation)
        case TextReading(is_date=False, notation=notation):
            return replace(_number([read_number(cell, notation) for cell in cells]), notation=notation)
    if not allow_levels:
        word = next((cell for cell in cells if as_number(cell) is None), cells[0])
        raise CellError(
            f"holds {quote(word)}, but categorical_features=None allows no categories. "
            'Use categorical_features="from_dtype", or convert the column to numbers.'
        )
    return _category(coded)


def _read_all(cells: list[Any], read: Callable[[Any], Any]) -> list[Any] | None:
    """Every cell as `read` gives it, or None as soon as one cannot be read."""
    values = []
    for value in map(read, cells):
        if value is None:
            return None
        values.append(value)
    return values


def _number(numbers: list[Any]) -> Column:
    """A number column, with an origin if that is what keeps huge integers apart."""
    if max(map(abs, numbers), default=0) <= EXACT_INTEGERS:
        return NUMBER
    distinct = sorted({number for number in numbers if math.isfinite(number)})
    for origin in (0, int(float(distinct[len(distinct) // 2])) if distinct else 0):
        floats = np.array([float(number - origin) for number in distinct])
        merged = np.flatnonzero(floats[1:] <= floats[:-1])
        if len(merged) == 0:
            return Column("number", origin=origin)
    raise CellError(
        f"spans too wide a range for float64 to tell {distinct[merged[0]]} from {distinct[merged[0] + 1]}. "
        f"Convert it to floats to accept the rounding. {AS_LABELS}"
    )


def _time(moments: list[Any], cells: list[Any]) -> Column:
    sorts = [(moment.kind == "duration", moment.zone is None) for moment in moments]
    if len(set(sorts)) > 1:
        other = next(cell for cell, sort in zip(cells, sorts, strict=True) if sort != sorts[0])
        raise CellError(
            f"mixes {quote(cells[0])} and {quote(other)}, which cannot be put in order. "
            "Make them all durations, all times with a zone, or all times without one."
        )
    kinds, seconds, nanoseconds, zones = zip(*moments, strict=True)
    # By identity, because not every library's zones can be hashed.
    distinct_zones = {id(zone): zone for zone in zones if zone is not None}.values()
    names = set(map(times.zone_name, distinct_zones))
    zone = "UTC" if len(names) > 1 else next(iter(names), None)
    kind = "datetime" if "datetime" in kinds else kinds[0]
    return Column(kind, zone=zone, origin=_time_origin(np.array(seconds), np.array(nanoseconds)))


def _time_origin(seconds: np.ndarray, nanoseconds: np.ndarray) -> int:
    """The middle of the times if, counted from 1970, some that differ would share a float; else zero."""
    if not nanoseconds.any():
        return 0
    # Floats are at most a microsecond apart until the year 2242.
    if not (nanoseconds % 1000).any() and np.abs(seconds).max() < 2**33:
        return 0
    order = np.lexsort((nanoseconds, seconds))
    seconds = seconds[order]
    nanoseconds = nanoseconds[order]
    differ = (np.diff(seconds) != 0) | (np.diff(nanoseconds) != 0)
    merged = differ & (np.diff(times.to_float(seconds, nanoseconds, 0)) == 0)
    return int(seconds[0] + seconds[-1]) // 2 if merged.any() else 0
