"""Decides what kind of column some cells make, and refuses text that would be silently misread."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from . import times
from .cells import TRUTHS, CellError, as_number, clean, is_gap_word, parse_number, quote
from .column import BOOLEAN, NUMBER, Column
from .levels import find_levels
from .matrix import has_huge_integers
from .raw import EXACT_INTEGERS, Coded, Raw, Typed, as_coded

# Text of which this share is numbers or dates is a damaged column of them. Real labels that are often
# digits stay well below: three in four of the Titanic's tickets are.
_NEARLY_ALL = 0.95
# With fewer distinct values, such as "1", "2" and "3+", levels serve as well as numbers would.
_MANY = 20

_LEADING_ZERO = re.compile(r"\+?0\d+", re.ASCII)
_GROUPED = r"(?:\d{1,3}(?:[.,'\u2019\s]\d{3})+|\d{1,2}(?:,\d\d)+,\d{3}|\d+)(?:[.,]\d+)?|[.,]\d+"
_MONEY = r"(?:[A-Z]{0,2}\$|[¢£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|INR)"
_SIGN = r"[-+\u2212\u2013]?"
_FORMATTED = re.compile(
    rf"'?\(?{_SIGN}(?:{_MONEY}\s?)?{_SIGN}\(?(?:{_GROUPED})(?:[eE][-+]?\d+)?(?:\s?(?:%|{_MONEY}))?[-)]?"
)
_WITH_UNIT = re.compile(rf"{_SIGN}(?:{_GROUPED})\s?((?:[^\W\d]|°)(?:[^\W\d]|/){{0,7}})")
_CLOCK = re.compile(r"(?:-?\d+ days?,? \+?)?\d{1,3}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?|-?\d+ days?", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"(?:[0-2]?\d|3[01])"
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}([-/]){_DAY}\1(?:\d\d|\d{{4}})|{_DAY}\. ?{_DAY}\. ?\d{{4}}"
    rf"|[0-3]\d\.[01]\d\.\d\d|\d{{4}}([-/.])[01]?\d\2{_DAY}|\d{{4}}年\d\d?月\d\d?日|\d{{8}}(?=T\d)"
    rf"|{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/ ,]{{0,2}}\d{{2,4}}|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY}"
    rf"|{_MONTH}[-/ ]+{_DAY}(?:st|nd|rd|th)?(?:[-/ ,]+\d{{2,4}}| \d\d:\d\d))(?:[T ,:_].*)?",
    re.IGNORECASE,
)
_YEAR = r"(?:19|20)\d\d"
_MONTH_OR_QUARTER = rf"(?:0?[1-9]|1[0-2]|{_MONTH}|Q[1-4])"
_PERIOD = re.compile(
    rf"{_YEAR}(?:[-/ ]{_MONTH_OR_QUARTER}|Q[1-4]|M\d\d)|{_MONTH_OR_QUARTER}[-/ ]{_YEAR}|{_MONTH}[-/ ]\d\d",
    re.IGNORECASE,
)
_AS_LABELS = "If its values are labels, name it in categorical_features or give it a category dtype."


def infer(raw: Raw, categorical: bool | None) -> Column:
    """The column that these cells make. `categorical` insists on levels, or forbids them, or is None."""
    if isinstance(raw, Coded) and raw.declared and categorical is not False:
        if raw.declared == "ordered":
            return Column("ordered", tuple(find_levels(raw.cells, ordered=True)))
        categorical = True
    if categorical:
        return _category(as_coded(raw))
    if isinstance(raw, Typed):
        return _from_typed(raw)
    return _from_cells(raw.used(), allow_levels=categorical is None)


def _category(coded: Coded) -> Column:
    return Column("category", tuple(find_levels(coded.cells, ordered=False)))


def _from_typed(raw: Typed) -> Column:
    dtype = raw.values.dtype
    if dtype.kind in "Mm":
        return Column(times.kind_of(dtype), zone=raw.zone, origin=_time_origin(*times.split(raw.present())))
    if has_huge_integers(raw.values):
        integers = np.sort(raw.present())
        if np.count_nonzero(np.diff(integers.astype(np.float64))) < np.count_nonzero(np.diff(integers)):
            return _number(integers.tolist())
    return BOOLEAN if dtype.kind == "b" else NUMBER


def _from_cells(coded: Coded, *, allow_levels: bool) -> Column:
    cleaned = list(map(clean, coded.cells))
    cells = [cell for cell in cleaned if cell is not None and not is_gap_word(cell)]
    if not cells:
        return _category(coded) if allow_levels and any(cleaned) else NUMBER
    if all(type(cell) is bool or (type(cell) is str and cell.lower() in TRUTHS) for cell in cells):
        return BOOLEAN
    if (numbers := _read_all(cells, as_number)) is not None:
        return _category(coded) if allow_levels and _has_leading_zeros(cells) else _number(numbers)
    if (moments := _read_all(cells, times.as_time)) is not None:
        return _time(moments, cells)
    counts = dict(zip(cleaned, coded.counts().tolist(), strict=True))
    _refuse_near_misses(cells, counts)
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


def _has_leading_zeros(cells: list[Any]) -> bool:
    """Whether these are codes, such as postcodes: digits with a zero in front, and no decimals among them."""
    texts = [cell for cell in cells if type(cell) is str]
    return any(map(_LEADING_ZERO.fullmatch, texts)) and not any("." in text for text in texts)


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
        f"Convert it to floats to accept the rounding. {_AS_LABELS}"
    )


def _time(moments: list[times.Time], cells: list[Any]) -> Column:
    sorts = [(moment.kind == "duration", moment.zone is None) for moment in moments]
    if len(set(sorts)) > 1:
        other = next(cell for cell, sort in zip(cells, sorts, strict=True) if sort != sorts[0])
        raise CellError(
            f"mixes {quote(cells[0])} and {quote(other)}, which cannot be put in order. "
            "Make them all durations, all times with a zone, or all times without one."
        )
    kinds, seconds, nanoseconds, zones = zip(*moments, strict=True)
    names = {
        times.zone_name(zone) for zone in {id(zone): zone for zone in zones}.values() if zone is not None
    }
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
    seconds, nanoseconds = seconds[order], nanoseconds[order]
    differ = (np.diff(seconds) != 0) | (np.diff(nanoseconds) != 0)
    merged = differ & (np.diff(times.to_float(seconds, nanoseconds, 0)) == 0)
    return int(seconds[0] + seconds[-1]) // 2 if merged.any() else 0


def _resembles_number_or_time(cell: Any) -> bool:
    if type(cell) is not str or parse_number(cell) is not None:
        return True
    return any(pattern.fullmatch(cell) for pattern in (_FORMATTED, _WITH_UNIT, _CLOCK, _DATE, _PERIOD))


def _refuse_near_misses(cells: list[Any], counts: dict[Any, int]) -> None:
    """Raises if cells that are not all numbers or all times were clearly meant to be."""
    total = sum(counts[cell] for cell in cells)
    # Stop as soon as there are too many plain labels, which for an identifier is after a twentieth of them.
    candidates, n_labels, label_rows = [], 0, 0
    for cell in cells:
        if _resembles_number_or_time(cell):
            candidates.append(cell)
            continue
        n_labels, label_rows = n_labels + 1, label_rows + counts[cell]
        if len(cells) - n_labels < _NEARLY_ALL * len(cells) and total - label_rows < _NEARLY_ALL * total:
            return

    def nearly_all(some: list[Any]) -> bool:
        if len(some) >= _NEARLY_ALL * len(cells):
            return True
        return len(some) >= _MANY and sum(counts[cell] for cell in some) >= _NEARLY_ALL * total

    def written(pattern: re.Pattern[str]) -> list[Any]:
        return [cell for cell in candidates if type(cell) is str and pattern.fullmatch(cell)]

    def stray(known: list[Any], what: str) -> CellError:
        kept = set(known)
        example = next(cell for cell in cells if cell not in kept)
        return CellError(
            f"is nearly all {what}, but also holds {quote(example)}. "
            "Correct such cells or make them missing, for example with read_csv(na_values=...) in pandas "
            f"or read_csv(null_values=...) in polars. {_AS_LABELS}"
        )

    numbers = [cell for cell in candidates if as_number(cell) is not None]
    formatted = [cell for cell in written(_FORMATTED) if parse_number(cell) is None]
    with_unit = written(_WITH_UNIT)
    if len(with_unit) >= _MANY and len({_WITH_UNIT.sub(r"\1", cell).rstrip("s") for cell in with_unit}) == 1:
        formatted = list(dict.fromkeys(formatted + with_unit))
    if nearly_all(numbers + formatted) and not _has_leading_zeros(numbers):
        if not formatted:
            raise stray(numbers, "numbers")
        raise CellError(
            f"holds numbers written as text, such as {quote(formatted[0])}. Convert them to plain numbers, "
            "for example with read_csv(decimal=',', thousands='.') in pandas or "
            f"read_csv(decimal_comma=True) in polars, or by removing the symbols. {_AS_LABELS}"
        )
    moments = [cell for cell in candidates if times.as_time(cell) is not None]
    unread = [cell for cell in written(_DATE) if times.as_time(cell) is None]
    for some in written(_CLOCK), written(_PERIOD):
        if len(some) >= _MANY:
            unread += some
    if nearly_all(moments + unread):
        if not unread:
            raise stray(moments, "dates")
        raise CellError(
            f"holds dates or times written as text, such as {quote(unread[0])}, and only valid dates like "
            "2024-03-01 are read without guessing. Convert it, for example with pandas.to_datetime(..., "
            f"format=...), pandas.to_timedelta or polars' .str.to_datetime(...). {_AS_LABELS}"
        )
