"""The words for a tree's conditions and predictions, in the user's own names, levels and units."""

import math
import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .description import Equation
from .names import printable
from .numbers import brief, exact_decimals, fixed, places_for, round_threshold
from .outline import Entry, Outline
from .region import LevelSet, Region, count_levels

# A set with more levels than this is named by those that it lacks, if they are fewer.
_MANY_LEVELS = 20
SHARED_MISSING = "or a share of missing"
_NEEDS_QUOTES = re.compile(r"[,{}]|\b(and|or|missing)\b")


class Condition(NamedTuple):
    """A test of a feature: `lower < x`, if there is such a bound, and `x relation operands`."""

    relation: str
    """One of `<=`, `>`, `=`, `in`, `not in` and `is`."""
    operands: list[str]
    lower: str = ""
    missing_words: str = ""
    """Words such as "or missing", if missing values pass the test too."""

    def about(self, name: str, *, aligned: bool = False) -> str:
        """The test in full. `aligned` pads `>` to the width of `<=`."""
        operand = braced(self.operands) if self.relation.endswith("in") else self.operands[0]
        relation = "> " if aligned and self.relation == ">" else self.relation
        lower = f"{self.lower} <" if self.lower else ""
        return " ".join(filter(None, [lower, name, relation, operand, self.missing_words]))


def braced(items: list[str]) -> str:
    """Items as a set."""
    return "{" + ", ".join(items) + "}"


class Wording:
    """Puts the entries of one outline into words."""

    def __init__(
        self,
        outline: Outline,
        *,
        places: int | None = 3,
        pads: bool = False,
        show_missing: bool = False,
    ) -> None:
        """Thresholds get at least `places` decimals, or all if that is None. `pads` keeps trailing zeros."""
        self.outline = outline
        self._places = places
        self._pads = pads
        self.feature = outline.subject.feature
        self.classes = outline.subject.classes
        # Every split sends missing values one way, but that is worth saying only where the data had some.
        self._mentions_missing = set(outline.schema.columns_with_missing)
        # How far each threshold may move and still keep its order with the others on its paths.
        self._max_shift: dict[tuple[int, float], float] = defaultdict(lambda: math.inf)
        for entry in outline.entries:
            feature = entry.node.feature
            for child in entry.children:
                above, up_to = child.path[feature][:2]
                if show_missing or self._is_only_missing(feature, child.path[feature]):
                    self._mentions_missing.add(feature)
                if above is not None and up_to is not None:
                    for end in (above, up_to):
                        self._max_shift[feature, end] = min(
                            self._max_shift[feature, end], (up_to - above) / 2
                        )
        if not self.classes:
            values = np.array([entry.value[:, 0] for entry in outline.entries])
            ends = zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True)
            self._scales = [high - low or high for low, high in ends]

    def step(self, entry: Entry) -> Condition:
        """The condition on the branch to an entry, for a reader who has followed the path so far."""
        assert entry.parent is not None
        feature = entry.parent.node.feature
        region = entry.step._replace(
            levels=entry.path[feature].levels, takes_missing=entry.path[feature].takes_missing
        )
        return self.condition(feature, region, entry.parent.path.get(feature, Region()).levels)

    def condition(self, feature: int, region: Region, known: LevelSet) -> Condition:
        """The condition for a region, for a reader who knows that the level is among `known`."""
        if self._is_only_missing(feature, region):
            return Condition("is", ["missing" if region.takes_missing else "never reached"])
        missing_words = ""
        if region.takes_missing and feature in self._mentions_missing:
            missing_words = SHARED_MISSING if region.shares_missing else "or missing"
        lower, upper = (None if end is None else self._threshold(feature, end) for end in region[:2])
        if upper is not None:
            return Condition("<=", [upper], lower or "", missing_words)
        if lower is not None:
            return Condition(">", [lower], "", missing_words)
        n_levels = count_levels(self.outline.schema.columns[feature])
        if region.levels.how_many(n_levels) == n_levels != 1:
            return Condition("is", ["anything" if region.takes_missing else "not missing"])
        return self._among(feature, region, known)._replace(missing_words=missing_words)

    def _is_only_missing(self, feature: int, region: Region) -> bool:
        return region.levels.how_many(count_levels(self.outline.schema.columns[feature]) or 1) == 0

    def _among(self, feature: int, region: Region, known: LevelSet) -> Condition:
        column = self.outline.schema.columns[feature]
        levels = region.levels
        n_levels = count_levels(column)

        def show(*codes: int) -> list[str]:
            texts = [printable(column.show(code)) for code in codes]
            return [f'"{text}"' if _NEEDS_QUOTES.search(text) else text for text in texts]

        size = levels.how_many(n_levels)
        lacking = known & ~levels
        if column.kind == "ordered" and size > 1:
            first, *_, last = levels.codes(n_levels)
            if last - first + 1 == size:
                lowest, *_, highest = known.codes(n_levels)
                if last == highest and first > 0:
                    return Condition(">", show(first - 1))
                return Condition("<=", show(last), show(first - 1)[0] if first > lowest else "")
        # Unseen levels go with missing values, so only there is "not in" true of them too.
        if region.takes_missing and size > _MANY_LEVELS and 0 < lacking.how_many(n_levels) < size:
            return Condition("not in", show(*lacking.codes(n_levels)))
        return Condition("in" if size > 1 else "=", show(*levels.codes(n_levels)))

    @cached_property
    def _exact(self) -> dict[int, dict[float, float]]:
        """By feature, the thresholds without the noise in their last bits, if no training row needs it."""
        precision = self.outline.schema.precision
        thresholds = defaultdict[int, set[float]](set)
        for entry in self.outline.entries:
            if entry.parent is not None:
                ends = (entry.step.above, entry.step.up_to)
                thresholds[entry.parent.node.feature].update(end for end in ends if end is not None)
        too_close = {feature for feature, _ in precision.merged}
        return {
            feature: exact_decimals(values, is_float32=precision.is_float32)
            for feature, values in thresholds.items()
            if feature not in too_close
        }

    def _threshold(self, feature: int, value: float) -> str:
        column = self.outline.schema.columns[feature]
        if column.kind != "number" or column.origin:
            return column.show(value)
        if self._places is None:
            return column.show(self._exact.get(feature, {}).get(value, value))
        text = column.show(round_threshold(float(value), self._places, self._max_shift[feature, value]) + 0.0)
        if not self._pads or not self._places or not text[-1].isdigit() or "e" in text:
            return text
        integer_part, _, fraction = text.partition(".")
        return f"{integer_part}.{fraction:0<{self._places}}"

    def shares(self, entry: Entry) -> list[np.ndarray]:
        """The class shares of each output."""
        return [row[: len(names)] for row, names in zip(entry.value, self.classes, strict=True)]

    def predictions(self, entry: Entry, places: int, digits: int, separator: str = "") -> list[str]:
        """Each output's class, or its number to at least `places` decimals and `digits` of its range."""
        if self.classes:
            return [names[row.argmax()] for row, names in zip(self.shares(entry), self.classes, strict=True)]
        return [
            fixed(value, max(places, places_for(scale, digits)), separator)
            for value, scale in zip(entry.value[:, 0], self._scales, strict=True)
        ]

    def terms(self, equation: Equation, places: int | None) -> list[str]:
        """The intercept, and then each term with its sign."""

        def number(value: float) -> str:
            return repr(float(value)) if places is None else brief(value, max(places, 4))

        terms = [number(equation.intercept)]
        for coefficient, feature, levels in equation.terms:
            factor = self.feature(feature)
            origin = self.outline.schema.columns[feature].origin
            if levels is not None:
                chosen = Region(
                    levels=LevelSet(frozenset(map(int, levels)), is_inverted=False), takes_missing=False
                )
                factor = f"[{self._among(feature, chosen, LevelSet()).about(factor)}]"
            elif origin:
                factor = f"({factor} {'-' if origin > 0 else '+'} {abs(origin)})"
            terms.append(f"{'-' if coefficient < 0 else '+'} {number(abs(coefficient))} * {factor}")
        return terms
