"""Dates, datetimes and durations as seconds, whatever their unit or time zone, and back as text.

A time is held exactly as whole seconds (since 1970 in UTC, unless it is a duration) and nanoseconds.
"""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from .cells import CellError

_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_FIRST_SECOND = -62_135_510_400
_LAST_SECOND = 253_402_214_399  # Python's years, less a day for any zone
# Year first is the only order that reads one way everywhere.
_YEAR_FIRST = re.compile(r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?:[T ](\d\d?)(:\d\d.*))?", re.ASCII)
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})", re.ASCII)
_OFFSET = re.compile(r"(?:UTC)?([+-]\d\d:\d\d)", re.ASCII)


class Time(NamedTuple):
    """One cell's time."""

    kind: str
    seconds: int
    nanoseconds: int = 0
    zone: tzinfo | None = None


def as_time(cell: Any) -> Time | None:
    """A clean cell as a time, if it is one. A time of day is the duration since midnight."""
    if type(cell) is str:
        return _parse(cell)
    if isinstance(cell, datetime):
        return _from_datetime(cell, getattr(cell, "nanosecond", 0))
    if isinstance(cell, date):
        return Time("date", (cell - _EPOCH.date()).days * 86_400)
    if isinstance(cell, time):
        return Time("duration", cell.hour * 3600 + cell.minute * 60 + cell.second, cell.microsecond * 1000)
    if isinstance(cell, timedelta):
        nanoseconds = cell.microseconds * 1000 + getattr(cell, "nanoseconds", 0)
        return Time("duration", cell.days * 86_400 + cell.seconds, nanoseconds)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        seconds, fraction = split(np.array([cell]))
        return Time(kind_of(cell.dtype), int(seconds[0]), int(fraction[0]))
    return None


def _from_datetime(moment: datetime, nanoseconds: int) -> Time:
    zone = moment.tzinfo
    # The base class's subtraction, because a pandas Timestamp's own overflows beyond 292 years.
    since = datetime.__sub__(moment, _EPOCH if zone is None else _EPOCH_UTC)
    return Time(
        "datetime", since.days * 86_400 + since.seconds, since.microseconds * 1000 + nanoseconds, zone
    )


def _parse(text: str) -> Time | None:
    match = _YEAR_FIRST.fullmatch(text)
    if match is None:
        return None
    year, _, month, day, hour, rest = match.groups()
    try:
        if hour is None:
            return as_time(date(int(year), int(month), int(day)))
        rest = rest.replace(" UTC", "Z")
        moment = datetime.fromisoformat(f"{year}-{month.zfill(2)}-{day.zfill(2)}T{hour.zfill(2)}{rest}")
    except ValueError:
        return None
    finer = len(rest) > 13 and _NANOSECONDS.search(rest)
    return _from_datetime(moment, int(finer[1].ljust(3, "0")) if finer else 0)


def kind_of(dtype: np.dtype) -> str:
    """The kind of column that a datetime64 or timedelta64 dtype makes."""
    if dtype.kind == "m":
        return "duration"
    return "date" if np.datetime_data(dtype)[0] in ("Y", "M", "W", "D") else "datetime"


def split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole seconds and nanoseconds of a datetime64 or timedelta64 array. NaT gives arbitrary figures."""
    kind = values.dtype.kind
    unit = np.datetime_data(values.dtype)[0]
    if kind == "m" and unit in ("Y", "M"):
        raise CellError("holds months or years, which have no fixed length. Convert them to days or numbers.")
    if unit not in ("ms", "us", "ns"):
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    ticks = values.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
    seconds = ticks // per_second
    return seconds, (ticks - seconds * per_second) * (10**9 // per_second)


def to_float(seconds: Any, nanoseconds: Any, origin: int) -> Any:
    """Seconds after `origin`. Cells and arrays share this arithmetic, so they agree to the bit."""
    return (seconds - origin) + nanoseconds / 1e9


def zone_name(zone: Any) -> str:
    """A zone as an IANA name or an offset such as "+02:00"; "UTC" for a zone that has neither."""
    name = zone if isinstance(zone, str) else getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name is None:
        offset = _OFFSET.fullmatch(str(zone))
        name = offset[1] if offset else "UTC"
    return "UTC" if name in ("utc", "Etc/UTC", "+00:00") else name


def _zone(name: str) -> tzinfo | None:
    try:
        return datetime.strptime(name, "%z").tzinfo if _OFFSET.fullmatch(name) else ZoneInfo(name)
    except (KeyError, ValueError, OSError):  # unknown on this machine; the text still shows its offset
        return UTC


def show(kind: str, value: float, origin: int, zone: str | None) -> str:
    """An encoded time as text. A date rounds down, which keeps `date <= threshold` true."""
    floor = math.floor(value)
    # Only the digits that the float really holds.
    digits = min(9, max(0, -math.ceil(math.log10(math.ulp(value)))))
    carry, fraction = divmod(round((value - floor) * 10**digits), 10**digits)
    seconds = floor + origin + carry
    if kind == "duration":
        ticks = seconds * 10**digits + fraction
        seconds, fraction = divmod(abs(ticks), 10**digits)
        days, rest = divmod(seconds, 86_400)
        parts = [f"{days} {'day' if days == 1 else 'days'}"] if days else []
        if rest or fraction or not days:
            parts.append(
                f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}{_decimals(fraction, digits)}"
            )
        sign = "-" if ticks < 0 else ""
        return sign + " ".join(parts)
    if not _FIRST_SECOND <= seconds <= _LAST_SECOND:
        return str(np.datetime64(seconds // 86_400, "D"))
    moment = _EPOCH + timedelta(seconds=seconds)
    if kind == "date" or (zone is None and seconds % 86_400 == 0 and not fraction):
        return moment.date().isoformat()
    if zone is not None:
        moment = moment.replace(tzinfo=UTC).astimezone(_zone(zone))
    text = moment.isoformat(" ")
    return text[:19] + _decimals(fraction, digits) + text[19:]


def _decimals(fraction: int, digits: int) -> str:
    return f".{fraction:0{digits}}".rstrip("0") if fraction else ""
