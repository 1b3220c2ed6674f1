"""Dates as people write them: `3 Jan 2021`, `Jan 3rd, 2021 2:30 PM`, `23/01/2021`, `23.01.21`."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from .notation import DATE_ORDERS, Notation
from .times import Time, as_time

# In English on every machine, where strptime's %b would follow the locale.
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3], "sept" if number == 9 else name)
}
# strptime puts these two-digit years after 2000, but in a table of births they are before it.
_DOUBTFUL_YEARS = range(40, 69)

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_MONTH = rf"({'|'.join(MONTH_NUMBERS)})\.?"
_SMALL = r"([0-2]?\d|3[01])"
_DAY = rf"{_SMALL}(?:st|nd|rd|th|\.)?"
_YEAR = r"(\d{4}|\d\d)"
_REST = r"(?:(?:T|,? +(?:at )?|[:_])(\S.*))?"
# Each shape has four groups: three fields in the given order, and whatever follows the date.
_SHAPES = [
    (order, re.compile(_WEEKDAY + shape, re.IGNORECASE | re.ASCII))
    for order, shape in [
        (None, rf"{_SMALL}/{_SMALL}/{_YEAR}{_REST}"),
        (None, rf"{_SMALL}-{_SMALL}-{_YEAR}{_REST}"),
        (None, rf"{_SMALL}\. ?{_SMALL}\. ?(\d{{4}}){_REST}"),
        (None, rf"([0-3]\d)\.([0-3]\d)\.(\d\d){_REST}"),  # and not the version 1.2.10
        ("ymd", rf"(\d{{4}})[-/.年]([01]?\d)[-/.月]{_SMALL}日?{_REST}"),
        ("ymd", r"(\d{4})(\d\d)(\d\d)T(\d.*)"),
        ("ymd", rf"(\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}{_REST}"),
        ("dmy", rf"{_DAY}(?:[-/ ]| of )?{_MONTH}[-/ ,]{{0,2}}{_YEAR}{_REST}"),
        ("mdy", rf"{_MONTH}[-/ ]+{_DAY}[-/ ,]+{_YEAR}(?!:\d\d\b){_REST}"),
    ]
]
# C's form, which has the time before the year.
_CTIME = re.compile(rf"{_WEEKDAY}{_MONTH} +{_SMALL} (\d\d:\d\d.*) (\d{{4}})", re.IGNORECASE | re.ASCII)
_CLOCK = re.compile(
    r"(\d\d(?=\d\d)|\d\d?(?=:| ?[ap]))(?::?(\d\d))?(?::?(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)


class WrittenDate(NamedTuple):
    """A date taken apart. Its value may depend on the order of its day and month."""

    fields: tuple[str, str, str]
    """As digits, in the order written."""
    order: str | None
    """Such as "dmy", if the spelling shows it."""
    rest: str | None
    """What follows, which should be a time of day."""

    @property
    def has_doubtful_century(self) -> bool:
        """Whether its year has two digits, and could well be in either century."""
        year = self.fields[(self.order or "dmy").index("y")]
        return len(year) == 2 and int(year) in _DOUBTFUL_YEARS

    def read(self, order: str) -> Time | None:
        """Its time, in this order unless it shows its own. None if there is no such time."""
        day = _iso_day(self.fields, self.order or order)
        if day is None or self.has_doubtful_century:
            return None
        if self.rest is None:
            return as_time(day)
        clock = _iso_clock(self.rest)
        return None if clock is None else as_time(f"{day}T{clock}")


def split_date(cell: object) -> WrittenDate | None:
    """The parts of a clean cell, if it has the shape of a date."""
    if type(cell) is not str:
        return None
    text = " ".join(cell.split())
    if match := _CTIME.fullmatch(text):
        month, day, clock, year = match.groups()
        return WrittenDate((MONTH_NUMBERS[month.lower()], day, year), "mdy", clock)
    for order, shape in _SHAPES:
        if match := shape.fullmatch(text):
            first, second, third = (MONTH_NUMBERS.get(field.lower(), field) for field in match.groups()[:3])
            return WrittenDate((first, second, third), order, match[4])
    return None


def read_date(cell: object, notation: Notation | None) -> Time | None:
    """A clean cell of a column of dates, or None if it cannot be read for sure."""
    moment = as_time(cell)
    if moment is not None or (written := split_date(cell)) is None:
        return moment
    moments = {written.read(order) for order in (notation.readings if notation else DATE_ORDERS)} - {None}
    return moments.pop() if len(moments) == 1 else None


@lru_cache(maxsize=2**16)  # timestamps share their days, and strptime is slow
def _iso_day(fields: tuple[str, str, str], order: str) -> str | None:
    year = "%Y" if len(fields[order.index("y")]) == 4 else "%y"
    layout = " ".join(year if letter == "y" else f"%{letter}" for letter in order)
    try:
        return datetime.strptime(" ".join(fields), layout).date().isoformat()
    except ValueError:
        return None


def _iso_clock(text: str) -> str | None:
    match = _CLOCK.fullmatch(text)
    if match is None:
        return None
    hour, minute, second, half, zone = match.groups()
    if half is not None:
        if int(hour) > 12:
            return None
        hour = str(int(hour) % 12 + (12 if half in "pP" else 0))
    offset = ""
    if zone is not None:
        offset = zone if zone[0] in "+-" else "Z"
    return f"{hour}:{minute or '00'}:{second or '00'}{offset}"
