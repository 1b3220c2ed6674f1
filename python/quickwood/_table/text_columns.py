"""Decides whether text is written numbers, written dates or labels, and rejects what could be misread."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from .cells import CellError, as_number, quote
from .date_text import WrittenDate, split_date
from .notation import DATE_ORDERS, DECIMAL_MARKS, Notation
from .number_text import WrittenNumber, split_number
from .times import as_time

# Text of which this share is numbers or dates is a damaged column of them. Real labels that are often
# digits stay well below: three in four of the Titanic's tickets are.
_NEARLY_ALL = 0.95
# With fewer distinct values, such as "1", "2" and "3+", levels serve as well as numbers would.
_MANY = 20
# Two values, such as "36 months" and "60 months", split alike as levels, which also take a later "1 year".
_MIN_WITH_WORD = 3
# With up to this many values, such as "1 bed" to "4 beds", the numbers may be labels that lack "Studio".
_MAX_LABELS_WITH_WORD = 8
# Days of the month range this widely in all but the smallest tables. Two-digit years seldom do.
_MIN_RANGE_OF_DAYS = 20
# With more different words after the digits, they are street names or postcodes, not units.
_MAX_UNITS = 5
# This many different decimals are measurements, even beside one word that leaves them under `_NEARLY_ALL`.
_MIN_MEASUREMENTS = 9
# Beside these, a bare number is on another scale.
_MULTIPLIER = re.compile(r"\W*(k|m|mm|mn|b|bn|t|l|cr|thousand|million|billion|lakh|crore)")
# Nobody writes these with a decimal comma and three decimals.
_POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "JPY", "₹", "INR", "Rs", "Rs.")

_LEADING_ZERO = re.compile(r"\+?0\d+[^\W\d]?", re.ASCII)
_CLOCK = re.compile(r"(?:-?\d+ days?,? \+?)?\d{1,3}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR = r"(?:19|20)\d\d"
_MONTH_OR_QUARTER = rf"(?:0?[1-9]|1[0-2]|{_MONTH}|Q[1-4])"
_PERIOD = re.compile(
    rf"{_YEAR}(?:[-/ ]{_MONTH_OR_QUARTER}|Q[1-4]|M\d\d)|{_MONTH_OR_QUARTER}[-/ ]{_YEAR}|{_MONTH}[-/ ]\d\d",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")

AS_LABELS = "If its values are labels, name it in categorical_features or give it a category dtype."


class TextReading(NamedTuple):
    """Text that turned out to be numbers or dates."""

    is_date: bool
    notation: Notation


def has_leading_zeros(cells: Collection[Any]) -> bool:
    """Whether these are codes, such as postcodes: digits with a zero in front, and no decimals among them."""
    texts = [cell for cell in cells if type(cell) is str]
    return any(map(_LEADING_ZERO.fullmatch, texts)) and not any("." in text or "," in text for text in texts)


class TextColumn:
    """The distinct cells of a column that are not missing, and are not all plain numbers or ISO dates."""

    def __init__(self, counts: Counter[Any], as_written: dict[Any, Any]) -> None:
        """Both are keyed by the clean cell: its number of rows, and the cell as the table has it."""
        self._counts = counts
        self._as_written = as_written
        self._n_rows = counts.total()

    def read(self) -> TextReading | None:
        """How the cells are read, or None if they are labels. Raises CellError if that cannot be told."""
        numbers = dict[Any, WrittenNumber]()
        dates = dict[Any, WrittenDate | None]()
        clocks_and_periods = []
        n_labels = label_rows = 0
        for cell, rows in self._counts.items():
            is_text = type(cell) is str
            has_digit = not is_text or _DIGIT.search(cell)
            if (number := split_number(cell)) is not None:
                numbers[cell] = number
            elif has_digit and ((date := split_date(cell)) is not None or as_time(cell) is not None):
                dates[cell] = date
            elif has_digit and is_text and (_CLOCK.fullmatch(cell) or _PERIOD.fullmatch(cell)):
                clocks_and_periods.append(cell)
            else:
                n_labels += 1
                label_rows += rows
                # For an identifier, this stops after a twentieth of the cells.
                if n_labels > 1 and not self._is_nearly_all(
                    len(self._counts) - n_labels, self._n_rows - label_rows
                ):
                    return None
        if numbers and (notation := self._read_numbers(numbers)):
            return TextReading(is_date=False, notation=notation)
        if len(clocks_and_periods) >= _MANY and self._are_nearly_all([*dates, *clocks_and_periods]):
            raise CellError(
                f"holds dates or times written as text, such as {self._quote(clocks_and_periods[0])}, that "
                "are not whole dates. Convert it, for example with pandas.to_datetime(..., format=...), "
                f"pandas.to_timedelta or polars' .str.to_datetime(...). {AS_LABELS}"
            )
        if dates and self._are_nearly_all(dates):
            self._reject_strays(dates, "dates")
            written = {cell: date for cell, date in dates.items() if date is not None}
            return TextReading(is_date=True, notation=self._read_dates(written))
        return None

    def _quote(self, cell: Any) -> str:
        return quote(self._as_written[cell])

    def _is_nearly_all(self, n_cells: int, n_rows: int) -> bool:
        if n_cells >= _NEARLY_ALL * len(self._counts):
            return True
        return n_cells >= _MANY and n_rows >= _NEARLY_ALL * self._n_rows

    def _are_nearly_all(self, cells: Collection[Any]) -> bool:
        return self._is_nearly_all(len(cells), sum(map(self._counts.__getitem__, cells)))

    def _reject_strays(self, known: Collection[Any], what: str) -> None:
        strays = [self._as_written[cell] for cell in self._counts if cell not in known]
        if strays:
            raise CellError(
                f"is nearly all {what}, but also holds {quote(strays[0])}. Correct such cells or make them "
                f"missing, for example with read_csv(na_values={quote(strays[:5])}) in pandas or "
                f"null_values=... in polars. {AS_LABELS}"
            )

    def _read_numbers(self, numbers: dict[Any, WrittenNumber]) -> Notation | None:
        if not _are_units([number for number in numbers.values() if number.has_word]):
            numbers = {cell: number for cell, number in numbers.items() if not number.has_word}
        n_decimals = sum(any(value % 1 for value in number.by_mark.values()) for number in numbers.values())
        are_measurements = len(numbers) == len(self._counts) - 1 and n_decimals >= _MIN_MEASUREMENTS
        if not (are_measurements or self._are_nearly_all(numbers)) or has_leading_zeros(numbers):
            return None
        self._reject_strays(numbers, "numbers")

        example_of = {number.unit: cell for cell, number in reversed(numbers.items()) if _has_scale(number)}
        unit = max(example_of, default="")
        if unit and not _takes_another_scale(unit, numbers.values()):
            example_of.pop("", None)
        if len(example_of) > 1:
            if len(numbers) < _MANY:
                return None
            first, second, *_ = map(self._quote, example_of.values())
            raise CellError(
                f"holds numbers in different units, such as {first} and {second}. Convert them to one unit, "
                f"or split the column into a number and a unit. {AS_LABELS}"
            )
        has_word = any(number.has_word for number in numbers.values())
        may_be_labels = has_word and len(numbers) <= _MAX_LABELS_WITH_WORD
        return Notation(self._decimal_marks(numbers, unit), unit, may_be_labels)

    def _decimal_marks(self, numbers: dict[Any, WrittenNumber], unit: str) -> tuple[str, ...]:
        misfits = {
            mark: [cell for cell in numbers if mark not in numbers[cell].by_mark] for mark in DECIMAL_MARKS
        }
        marks = tuple(mark for mark in DECIMAL_MARKS if not misfits[mark])
        if not marks:
            first, second = (self._quote(cells[0]) for cells in misfits.values())
            raise CellError(
                f"holds numbers with different decimal marks, such as {first} and {second}. Write them all "
                "one way, for example with .str.replace(',', '.') if none has a thousands separator. "
                f"{AS_LABELS}"
            )
        if len(marks) == 1:
            return marks
        differing = [cell for cell, number in numbers.items() if number.by_mark["."] != number.by_mark[","]]
        if unit in _POINT_CURRENCIES and not any("." in cell for cell in differing):
            return (".",)
        if differing:
            separator = "," if "," in differing[0] else "."
            values = " or ".join(map(str, sorted(numbers[differing[0]].by_mark.values(), key=abs)))
            as_decimals = ".str.replace(',', '.')"
            if any(as_number(cell.replace(",", ".")) is None for cell in differing):
                # A fourth decimal settles the mark, and leaves the units and signs as they are.
                as_decimals = r".str.replace(r'([.,]\d{3})', r'\g<1>0', regex=True)"
            raise CellError(
                f"holds numbers such as {self._quote(differing[0])}, which could be {values}. In pandas, "
                f"use .str.replace({separator!r}, '') if {separator!r} separates thousands, or "
                f"{as_decimals} if it is the decimal mark. {AS_LABELS}"
            )
        return marks

    def _read_dates(self, dates: dict[Any, WrittenDate]) -> Notation:
        for cell in (cell for cell, date in dates.items() if date.has_doubtful_century):
            raise CellError(
                f"holds dates such as {self._quote(cell)}, whose century is not clear. Write the years with "
                f"four digits. {AS_LABELS}"
            )
        moments = {order: {cell: date.read(order) for cell, date in dates.items()} for order in DATE_ORDERS}
        misfits = {order: [cell for cell in dates if moments[order][cell] is None] for order in DATE_ORDERS}
        for cell in (cell for cell in misfits["dmy"] if moments["mdy"][cell] is None):
            raise CellError(
                f"holds dates, but also {self._quote(cell)}, which cannot be read as one. Correct such "
                "cells, or convert the column with pandas.to_datetime(..., format=..., errors='coerce'). "
                f"{AS_LABELS}"
            )
        orders = tuple(order for order in DATE_ORDERS if not misfits[order])
        if not orders:
            raise CellError(
                f"mixes dates with the day first, such as {self._quote(misfits['mdy'][0])}, and with the "
                f"month first, such as {self._quote(misfits['dmy'][0])}. Write them all one way. {AS_LABELS}"
            )
        for cell in (cell for cell in dates if moments[orders[0]][cell] != moments[orders[-1]][cell]):
            raise CellError(
                f"holds dates such as {self._quote(cell)}, which could have the day or the month first. "
                "Convert it with pandas.to_datetime(..., format='mixed', dayfirst=True), or "
                f"dayfirst=False, or with polars' .str.to_datetime(format). {AS_LABELS}"
            )
        open_dates = {cell: date for cell, date in dates.items() if date.order is None}
        if _may_start_with_year(open_dates.values()):
            raise CellError(
                f"holds dates such as {self._quote(next(iter(open_dates)))}, which could have the year "
                "first or last. Convert it with pandas.to_datetime(..., format=...), where %y is the year. "
                f"{AS_LABELS}"
            )
        return Notation(orders)


def _are_units(worded: list[WrittenNumber]) -> bool:
    """Whether the words after these numbers are units, and not parts of labels."""
    n_units = len({number.unit for number in worded})
    are_codes = all(number.is_like_code for number in worded)
    if n_units <= 1:
        return len(worded) >= (_MANY if are_codes else _MIN_WITH_WORD)
    return n_units <= _MAX_UNITS and len(worded) >= _MANY and not are_codes


def _has_scale(number: WrittenNumber) -> bool:
    """Zero needs no unit."""
    return bool(number.unit) or any(number.by_mark.values())


def _takes_another_scale(unit: str, numbers: Collection[WrittenNumber]) -> bool:
    """Whether the numbers without the unit may not be in it: 950 beside `1.2k`, or 0.15 beside `15%`."""
    bare = [abs(value) for number in numbers if not number.unit for value in number.by_mark.values()]
    return max(bare, default=0) < 1 if unit == "%" else _MULTIPLIER.fullmatch(unit) is not None


def _may_start_with_year(dates: Collection[WrittenDate]) -> bool:
    """Whether dates such as `21/03/15` fit with the year first, and nothing shows that field to be a day."""
    if not dates or not all(len(date.fields[0]) == 2 and date.read("ymd") for date in dates):
        return False
    firsts, lasts = ({int(date.fields[place]) for date in dates} for place in (0, 2))
    vary_as_days = len(firsts) >= len(lasts) and max(firsts) - min(firsts) >= _MIN_RANGE_OF_DAYS
    are_monthly = lasts == {1}
    return are_monthly or not vary_as_days
