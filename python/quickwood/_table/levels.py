"""Which cells are the same level of a categorical column, and the order in which levels are numbered."""

import math
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from .cells import TRUTHS, CellError, builtin, clean, has_plain_case, is_missing_word, parse_number, quote
from .times import as_time

# As pandas and polars write the bins of `cut`.
_INTERVAL = re.compile(r"([(\[])([^,\s]+), ?([^,\s]+)([)\]])")
# The first letters of no `true`, `false` or `inf`. Most labels start with one, and need no parsing.
_STARTS_ONLY_WORDS = frozenset(string.ascii_letters) - set("tfiTFI")


def key_of(cell: Any) -> Any:
    """What identifies a clean cell's level: 347082, 347082.0 and "347082" share a key, "007" and 7 do not."""
    if type(cell) is str:
        # Text that looks the same is the same: accents composed or not, spaces breaking or not.
        return cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        with np.errstate(over="ignore"):
            single = np.float32(cell)  # a float32 0.1 is the 0.1 that it prints as
        return repr(float(str(single)) if float(single) == cell else cell)
    if isinstance(cell, int):
        return str(int(cell))
    return _meaning(cell)


def _meaning(cell: Any) -> Any:
    """The number, time or interval that a file reader would make of a clean cell, or None."""
    if isinstance(cell, int | float):
        return cell
    if type(cell) is str:
        if cell[:1] in _STARTS_ONLY_WORDS:
            return None
        number = parse_number(cell)
        if number is not None or cell.lower() in TRUTHS:
            return TRUTHS.get(cell.lower(), number)
        if (interval := as_interval(cell)) is not None:
            return interval
    moment = as_time(cell)
    return moment and (moment.kind == "duration", moment.seconds, moment.nanoseconds)


def as_interval(cell: Any) -> tuple[Any, ...] | None:
    """The ends and brackets of text such as "(0, 30]"."""
    match = _INTERVAL.fullmatch(cell) if type(cell) is str and cell[:1] in "([" else None
    if match is None:
        return None
    low = parse_number(match[2])
    high = parse_number(match[3])
    return None if low is None or high is None else (low, high, match[1], match[4])


def _sort_key(label: Any) -> tuple[Any, ...]:
    """Numbers by size, then times, intervals and words. Digits sort alike as text, and words in any case."""
    meaning = _meaning(label)
    key = key_of(label)
    if meaning is None:
        return math.inf, key.casefold(), key
    # The tuples of times and of intervals differ in length, which keeps the two apart.
    group = len(meaning) if isinstance(meaning, tuple) else 0
    return group, meaning, str(key)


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
        key = as_interval(label) or key_of(label)
        # Of several spellings, keep the same one whatever the order of the rows.
        if key not in labels or repr(label) < repr(labels[key]):
            labels[key] = label
    return list(labels.values()) if ordered else sorted(labels.values(), key=_sort_key)


def case_twins(labels: Sequence[Any]) -> list[list[str]]:
    """The groups of labels that are one word in lower, upper or capitalised form.

    There are none if case means something here: if nothing else tells the labels apart, as with the genotypes
    `AA`, `Aa` and `aa`, or if two labels differ in a way that no typist's would, as `AaBb` and `AABB` do.
    """
    words = [label for label in labels if type(label) is str]
    folded = [key_of(word).casefold() for word in words]
    n_others = len(labels) - len(words)
    if len(set(folded)) == len(words):
        return []
    groups = defaultdict(list)
    for key, word in zip(folded, words, strict=True):
        groups[key].append(word)
    twins = [group for group in groups.values() if len(group) > 1]
    if not twins or not all(has_plain_case(label) for group in twins for label in group):
        return []
    n_levels_when_folded = n_others + sum(not is_missing_word(word) for word in groups)
    return twins if n_levels_when_folded > 1 else []


def fold_case(labels: list[Any], count_rows: Callable[[], Counter[Any]]) -> list[Any]:
    """The labels, with only the commonest spelling of each word. `count_rows` gives the rows by `key_of`."""
    twins = case_twins(labels)
    if not twins:
        return labels
    rows = count_rows()
    dropped = {label for group in twins for label in sorted(group, key=lambda twin: -rows[key_of(twin)])[1:]}
    return [label for label in labels if label not in dropped]


def _unique_codes(keys: Iterable[Any]) -> dict[Any, float | None]:
    """The code of the one level that has each key, or None where several share it."""
    codes: dict[Any, float | None] = {}
    for code, key in enumerate(keys):
        if key is not None:
            codes[key] = None if key in codes else float(code)
    return codes


class LevelCodes:
    """Finds the code of a cell among a column's levels."""

    def __init__(self, levels: Sequence[Any], missing_level: str | None) -> None:
        self._levels = levels
        self.by_key = {key_of(label): float(code) for code, label in enumerate(levels)}
        self.missing_code = math.nan if missing_level is None else self.by_key.get(missing_level, math.nan)

    @cached_property
    def _by_meaning(self) -> dict[Any, float | None]:
        return _unique_codes(map(_meaning, self._levels))

    @cached_property
    def _by_word(self) -> dict[Any, float | None]:
        return _unique_codes(
            key_of(label).casefold() if type(label) is str else None for label in self._levels
        )

    def find(self, cell: Any) -> float | None:
        """The code of a cell's level: NaN if the cell is missing, and None if the level is unseen."""
        if type(cell) is str and cell in self.by_key:
            return self.by_key[cell]
        cell = clean(cell)
        if cell is None:
            return self.missing_code
        code = self.match(cell)
        if code is not None:
            return code
        if is_missing_word(cell):
            return self.missing_code
        if self._levels and isinstance(cell, int | float) and not self._has_numbers:
            raise CellError(
                f"held words such as {quote(self._levels[0])} at fit, but now holds {quote(cell)}. "
                "Pass the labels themselves, not codes or booleans."
            )
        return None

    def match(self, cell: Any) -> float | None:
        """The code of the level that a clean cell is, or can only be another spelling of."""
        key = key_of(cell)
        code = self.by_key.get(key)
        if code is None and type(cell) is str:
            code = self._by_word.get(key.casefold())
        if code is None and not isinstance(cell, str | int | float):
            code = self.by_key.get(str(builtin(cell)))
        # A file's reader turns the label "02134" into 2134, and its writer that into "2134.0".
        if code is None and self._by_meaning:
            code = self._by_meaning.get(_meaning(cell))
        return code

    @cached_property
    def _has_numbers(self) -> bool:
        return any(not isinstance(meaning, tuple) for meaning in self._by_meaning)
