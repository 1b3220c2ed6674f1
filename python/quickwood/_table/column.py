"""What one column became at fit, and how its cells are encoded from then on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from . import times
from .cells import CellError, as_number, clean, is_gap_word, object_array, parse_number, quote
from .label_json import label_from_json, label_to_json
from .levels import LevelCodes
from .matrix import FLOAT32, FLOAT64, narrow
from .raw import EXACT_INTEGERS, Raw, Typed, as_coded

NUMBER_KINDS = ("number", "boolean")
LEVEL_KINDS = ("ordered", "category")
TIME_KINDS = ("datetime", "date", "duration")


@dataclass(frozen=True)
class Column:
    """A column's kind, and what is needed to encode it.

    Numbers stand for themselves, booleans are 0 and 1, levels are their place in `levels`, and times are
    seconds (since 1970 in UTC, unless they are durations).
    """

    kind: str
    labels: tuple[Any, ...] | None = None
    zone: str | None = None
    """The time zone that a datetime column had at fit, if any."""
    origin: int = 0
    """Subtracted from numbers or seconds. Zero unless float64 would have merged distinct training values."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.kind, self.labels, self.zone, self.origin)  # without the cached look-ups

    @cached_property
    def levels(self) -> np.ndarray | None:
        """The labels of a categorical column in the order of their codes, as a read-only object array."""
        if self.labels is None:
            return None
        levels = object_array(self.labels)
        levels.flags.writeable = False
        return levels

    @cached_property
    def _codes(self) -> LevelCodes:
        return LevelCodes(list(self.labels or ()))

    @cached_property
    def _has_small_codes(self) -> bool:
        return self.labels is not None and len(self.labels) <= 2**24

    def show(self, value: float) -> str:
        """An encoded value as the user would write it.

        A threshold between two levels, dates or huge integers shows as the lower, so `x <= shown` is true.
        """
        value = float(value)
        if math.isnan(value):
            return "missing"
        if math.isinf(value):
            return str(value)
        if self.kind in TIME_KINDS:
            return times.show(self.kind, value, self.origin, self.zone)
        if self.labels is not None and 0 <= value < len(self.labels):
            return str(self.labels[int(value)])
        if self.kind == "boolean":
            return str(value >= 1)
        return str(self.origin + math.floor(value)) if self.origin else repr(value).removesuffix(".0")

    def encode_cell(self, cell: Any) -> float:
        """One cell as the core sees it."""
        if self.labels is not None:
            return self._codes.find(cell)
        if self.kind in TIME_KINDS:
            return self._encode_time(clean(cell))
        if type(cell) is float or (type(cell) is int and abs(cell) < EXACT_INTEGERS):
            return float(cell - self.origin)
        number = as_number(clean(cell))
        if number is None:
            raise self._mismatch(cell)
        return float(number - self.origin)

    def encode(self, raw: Raw) -> np.ndarray:
        """A whole column as the core sees it, in any numeric dtype."""
        if isinstance(raw, Typed) and self.labels is None:
            return self._encode_typed(raw)
        coded = as_coded(raw)
        find = self.encode_cell if self.labels is None else self._codes.find
        values = np.array([*map(find, coded.cells), math.nan], FLOAT32 if self._has_small_codes else FLOAT64)
        return (values if self._has_small_codes else narrow(values)).take(coded.codes)

    def _encode_typed(self, raw: Typed) -> np.ndarray:
        values = raw.values
        is_time = values.dtype.kind in "Mm"
        if is_time or self.kind in TIME_KINDS:
            gaps = raw.gaps()
            if gaps.all():  # a column of gaps comes in whatever dtype its reader chose
                return np.full(len(values), np.nan, np.float32)
            example = values[gaps.argmin()]
            if not is_time:
                raise self._mismatch(example.item())
            self._check_time(times.kind_of(values.dtype), raw.zone, example)
            return np.where(gaps, np.nan, times.to_float(*times.split(values), self.origin))
        if self.origin:
            values = _subtract(values, self.origin)
        return values if raw.masked is None else np.where(raw.masked, np.nan, values.astype(np.float64))

    def _encode_time(self, cell: Any) -> float:
        moment = times.as_time(cell)
        if moment is None:
            if cell is None or is_gap_word(cell):
                return math.nan
            raise self._mismatch(cell)
        self._check_time(moment.kind, moment.zone, cell)
        return times.to_float(moment.seconds, moment.nanoseconds, self.origin)

    def _check_time(self, kind: str, zone: Any, cell: Any) -> None:
        if self.kind not in TIME_KINDS or (kind == "duration") != (self.kind == "duration"):
            raise self._mismatch(cell)
        # A time without a zone is read as UTC. Next to any other zone it is more likely to be local time.
        if (zone is None) != (self.zone is None) and (other := times.zone_name(self.zone or zone)) != "UTC":
            then, now = (f"the time zone {other}", "none") if zone is None else ("no time zone", other)
            raise CellError(
                f"had {then} at fit, but now has {now}, so its times cannot be compared. "
                "Add or remove the zone, for example with .dt.tz_localize(...)."
            )

    def _mismatch(self, cell: Any) -> CellError:
        hint = " (dates as text must be written like 2024-03-01)" if self.kind in ("date", "datetime") else ""
        return CellError(
            f"held {self.kind}s at fit, but now holds {quote(cell)}. "
            f"Convert it to {self.kind}s{hint}, with None or NaN for missing values."
        )

    def to_json(self) -> dict[str, Any]:
        """The kind, and whichever of `levels`, `zone` and `origin` apply."""
        obj: dict[str, Any] = {"kind": self.kind}
        if self.labels is not None:
            obj["levels"] = [label_to_json(label) for label in self.labels]
        if self.zone is not None:
            obj["zone"] = self.zone
        if self.origin:
            obj["origin"] = str(self.origin)  # as text, since it may not fit 64 bits
        return obj

    @staticmethod
    def from_json(obj: dict[str, Any]) -> "Column":
        """The column that `to_json` wrote. Anything else raises ValueError."""
        kind, levels, zone = str(obj.get("kind")), obj.get("levels"), obj.get("zone")
        # Whatever is left out of the column here makes it differ from `obj` below.
        if kind in LEVEL_KINDS and type(levels) is list:
            labels = tuple(map(label_from_json, levels))
            column = Column(kind, labels)
            valid = all(clean(label) == label for label in labels) and len(column._codes.by_key) == len(
                labels
            )
        else:
            number = parse_number(str(obj.get("origin")))
            origin = number if type(number) is int and kind != "boolean" else 0
            column = Column(kind, None, zone if kind == "datetime" and type(zone) is str else None, origin)
            valid = (
                float(origin) == origin
                if kind in NUMBER_KINDS
                else kind in TIME_KINDS and abs(origin) < 2**62
            )
        if not valid or column.to_json() != obj:
            raise ValueError(f"Invalid saved column: {quote(obj)}.")
        return column


NUMBER = Column("number")
BOOLEAN = Column("boolean")


def _subtract(values: np.ndarray, origin: int) -> np.ndarray:
    """`values - origin` with one rounding and no overflow. The origin is always a float64 exactly."""
    if values.dtype.kind == "f" or values.dtype.itemsize < 8:
        return values.astype(np.float64) - float(origin)
    high = (values >> 32).astype(np.float64) - float(origin >> 32)
    return high * 2.0**32 + ((values & 0xFFFFFFFF).astype(np.float64) - (origin & 0xFFFFFFFF))
