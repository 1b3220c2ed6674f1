"""What one column became at fit, and how its cells are encoded from then on."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import times
from .cells import CellError, clean, is_missing_word, object_array, quote
from .date_text import read_date
from .levels import LevelCodes
from .matrix import FLOAT64, narrow
from .notation import Notation
from .number_text import read_number
from .raw import EXACT_INTEGERS, RawColumn, TypedColumn, as_coded

NUMBER_KINDS = ("number", "boolean")
LEVEL_KINDS = ("ordered", "category")
TIME_KINDS = ("datetime", "date", "duration")
_EXAMPLES = {".": "1,234.5", ",": "1.234,5", "dmy": "23/01/2021", "mdy": "01/23/2021"}


class Unseen(NamedTuple):
    """The cells of one column whose levels training never saw."""

    n_unseen: int
    n_present: int
    """The number of rows that are not missing, seen or not."""
    example: Any


@dataclass(frozen=True)
class Column:
    """A column's kind, and what is needed to encode it.

    Numbers stand for themselves, booleans are 0 and 1, levels are their index in `levels`, and times are
    seconds (since 1970 in UTC, unless they are durations).
    """

    kind: str
    labels: tuple[Any, ...] | None = None
    zone: str | None = None
    """The time zone that a datetime column had at fit, if any."""
    origin: int = 0
    """Subtracted from numbers or seconds. Zero unless float64 would have merged distinct training values."""
    notation: Notation | None = None
    """How numbers or dates were spelt, if they came as text that Python's own readers do not take."""
    missing_level: str | None = None
    """The level that a missing value stands for, if any."""
    withheld: str | None = None
    """If a model file left the levels out, whether they were "text" or "numbers"."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, tuple(getattr(self, field.name) for field in fields(self))  # not the cached look-ups

    @property
    def is_plain_number(self) -> bool:
        """Whether its values are their own encoding."""
        return self.kind in NUMBER_KINDS and not self.origin

    @property
    def holds_text(self) -> bool:
        """Whether it has levels that doubles cannot name."""
        return self.withheld == "text" or not all(
            isinstance(label, float) or (isinstance(label, int) and abs(label) <= EXACT_INTEGERS)
            for label in self.labels or ()
        )

    @property
    def may_meet_unseen(self) -> bool:
        """Whether text that it cannot encode is an unseen level, and not a fault."""
        return self.labels is not None or (self.notation is not None and self.notation.may_be_labels)

    def without_levels(self) -> "Column":
        """What a model file keeps of a column with levels that no tree splits."""
        return Column(self.kind, (), withheld="text" if self.holds_text else "numbers")

    @cached_property
    def levels(self) -> np.ndarray | None:
        """The labels of a categorical column in the order of their codes, as a read-only object array."""
        if self.labels is None:
            return None
        levels = object_array(self.labels)
        levels.flags.writeable = False
        return levels

    @cached_property
    def codes(self) -> LevelCodes:
        """The look-up from a cell to its level."""
        return LevelCodes(self.labels or (), self.missing_level)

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
            code = self.codes.find(cell)
            return math.nan if code is None else code
        if self.kind in TIME_KINDS:
            return self._encode_time(clean(cell))
        if type(cell) is float or (type(cell) is int and abs(cell) < EXACT_INTEGERS):
            return float(cell - self.origin)
        number = read_number(clean(cell), self.notation)
        if number is None:
            raise self._mismatch(cell)
        return float(number - self.origin)

    def find_number(self, cell: Any) -> float | None:
        """One cell of a column of numbers that may be labels, or None if it is other text."""
        is_other_text = isinstance(cell, str) and read_number(clean(cell), self.notation) is None
        return None if is_other_text else self.encode_cell(cell)

    def encode(self, raw: RawColumn) -> np.ndarray:
        """A whole column as the core sees it, in any numeric dtype."""
        if self.labels is not None:
            return self.encode_levels(raw)[0]
        if isinstance(raw, TypedColumn):
            return self._encode_typed(raw)
        coded = as_coded(raw)
        return narrow(np.array([*map(self.encode_cell, coded.cells), math.nan])).take(coded.codes)

    def encode_levels(self, raw: RawColumn) -> tuple[np.ndarray, Unseen | None]:
        """A whole column that `may_meet_unseen`, and what was unseen in it and became NaN."""
        coded = as_coded(raw)
        find = self.find_number if self.labels is None else self.codes.find
        found = [*map(find, coded.cells), self.codes.missing_code]
        codes = narrow(np.array(found, FLOAT64))  # None becomes NaN
        unseen = None
        if None in found:
            counts = coded.counts()
            n_unseen = int(counts[[code is None for code in found[:-1]]].sum())
            n_seen = int(counts[~np.isnan(codes[:-1])].sum())
            unseen = Unseen(n_unseen, n_unseen + n_seen, coded.cells[found.index(None)])
        return codes.take(coded.codes), unseen

    def _encode_typed(self, raw: TypedColumn) -> np.ndarray:
        values = raw.values
        is_time = values.dtype.kind in "Mm"
        if is_time or self.kind in TIME_KINDS:
            missing = raw.missing_mask()
            if missing.all():  # a column of missing values comes in whatever dtype its reader chose
                return np.full(len(values), np.nan, np.float32)
            example = values[missing.argmin()]
            if not is_time:
                raise self._mismatch(example.item())
            self._check_time(times.kind_of(values.dtype), raw.zone, example)
            return np.where(missing, np.nan, times.to_float(*times.split(values), self.origin))
        if self.origin:
            values = _subtract(values, self.origin)
        return values if raw.masked is None else np.where(raw.masked, np.nan, values.astype(np.float64))

    def _encode_time(self, cell: Any) -> float:
        moment = read_date(cell, self.notation)
        if moment is None:
            if cell is None or is_missing_word(cell):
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
        hint = ""
        if self.notation is not None:
            unit = f" in the unit {self.notation.unit!r}" if self.notation.unit else ""
            hint = f" (or to text like {_EXAMPLES[self.notation.readings[0]]}{unit})"
        if self.kind in ("date", "datetime") and (self.notation is None or len(self.notation.readings) > 1):
            hint = " (or to text like 2024-03-01)"
        return CellError(
            f"held {self.kind}s at fit, but now holds {quote(cell)}. "
            f"Convert it to {self.kind}s{hint}, with None or NaN for missing values."
        )


NUMBER = Column("number")
BOOLEAN = Column("boolean")


def _subtract(values: np.ndarray, origin: int) -> np.ndarray:
    """`values - origin` with one rounding and no overflow. The origin is always a float64 exactly."""
    if values.dtype.kind == "f" or values.dtype.itemsize < 8:
        return values.astype(np.float64) - float(origin)
    high = (values >> 32).astype(np.float64) - float(origin >> 32)
    return high * 2.0**32 + ((values & 0xFFFFFFFF).astype(np.float64) - (origin & 0xFFFFFFFF))
