"""Which cells are the same level of a categorical column, and the order in which levels are numbered."""

import math
import unicodedata
from collections.abc import Iterable
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from .cells import TRUTHS, CellError, builtin, clean, parse_number, quote
from .times import as_time


def key_of(cell: Any) -> Any:
    """What identifies a clean cell's level: 347082, 347082.0 and "347082" share a key, "007" and 7 do not."""
    if type(cell) is str:
        # Text that looks the same is the same: accents composed or not, spaces breaking or not.
        return cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        single = np.float32(cell)  # a float32 0.1 is the 0.1 that it prints as
        return repr(float(str(single)) if float(single) == cell else cell)
    if isinstance(cell, int):
        return str(int(cell))
    return _meaning(cell)


def _meaning(cell: Any) -> Any:
    """The number or time that a file reader would make of a clean cell, or None."""
    if isinstance(cell, int | float):
        return cell
    if type(cell) is str:
        number = parse_number(cell)
        if number is not None or cell.lower() in TRUTHS:
            return TRUTHS.get(cell.lower(), number)
    moment = as_time(cell)
    return moment and (moment.kind == "duration", moment.seconds, moment.nanoseconds)


def _place(label: Any) -> tuple[Any, ...]:
    """Numbers by size, then times, then words, so that digits sort alike as text and as numbers."""
    meaning = _meaning(label)
    if meaning is None:
        return 2, key_of(label)
    return int(isinstance(meaning, tuple)), meaning, str(key_of(label))


def find_levels(cells: Iterable[Any], *, ordered: bool) -> list[Any]:
    """One label for each level among the cells: in their given order, or else sorted."""
    labels: dict[Any, Any] = {}
    for label in map(clean, cells):
        if label is None:
            continue
        if not isinstance(label, str | int | float):
            label = builtin(label)
            if type(label).__module__ != "datetime" or not isinstance(label, date | time | timedelta):
                label = str(label)  # finer than a microsecond, which Python's own types cannot hold
        key = key_of(label)
        # Of several spellings, keep the same one whatever the order of the rows.
        if key not in labels or repr(label) < repr(labels[key]):
            labels[key] = label
    return list(labels.values()) if ordered else sorted(labels.values(), key=_place)


class LevelCodes:
    """Finds the code of a cell among a column's levels."""

    def __init__(self, levels: list[Any]) -> None:
        self._levels = levels
        self.by_key = {key_of(label): float(code) for code, label in enumerate(levels)}

    @cached_property
    def _by_meaning(self) -> dict[Any, int | None]:
        """The one level with each meaning, or None where several share it."""
        codes: dict[Any, int | None] = {}
        for code, meaning in enumerate(map(_meaning, self._levels)):
            if meaning is not None:
                codes[meaning] = None if meaning in codes else code
        return codes

    def find(self, cell: Any) -> float:
        """The code of a cell's level; NaN for a gap or an unseen level."""
        if type(cell) is str and cell in self.by_key:
            return self.by_key[cell]
        cell = clean(cell)
        if cell is None:
            return math.nan
        exact = self.by_key.get(key_of(cell))
        if exact is not None:
            return exact
        if not isinstance(cell, str | int | float) and str(builtin(cell)) in self.by_key:
            return self.by_key[str(builtin(cell))]
        # A small file's reader turns the label "02134" into 2134, which can still be traced. Two pieces of
        # text are different labels, unless one only gained ".0" on its way through a float.
        if self._levels and not self._by_meaning and isinstance(cell, int | float):
            raise CellError(
                f"held words such as {quote(self._levels[0])} at fit, but now holds {quote(cell)}. "
                "Pass the labels themselves, not codes or booleans."
            )
        code = self._by_meaning.get(_meaning(cell)) if self._by_meaning else None
        if code is None:
            return math.nan
        label = self._levels[code]
        if type(cell) is str and type(label) is str and cell.removesuffix(".0") != label.removesuffix(".0"):
            return math.nan
        return float(code)
