"""The values of one feature that can reach a node."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._table import Column
from .description import Branch


class LevelSet(NamedTuple):
    """A set of a column's levels. It may list those that it lacks, since a column can have very many."""

    listed: frozenset[int] = frozenset()
    is_inverted: bool = True

    def __and__(self, other: "LevelSet") -> "LevelSet":
        if self.is_inverted and other.is_inverted:
            return LevelSet(self.listed | other.listed)
        if self.is_inverted:
            return other & self
        listed = self.listed - other.listed if other.is_inverted else self.listed & other.listed
        return LevelSet(listed, is_inverted=False)

    def __invert__(self) -> "LevelSet":
        return LevelSet(self.listed, not self.is_inverted)

    def how_many(self, n_levels: int) -> int:
        """Its size, in a column with this many levels."""
        return n_levels - len(self.listed) if self.is_inverted else len(self.listed)

    def codes(self, n_levels: int) -> list[int]:
        """Its members, rising."""
        if self.is_inverted:
            return [code for code in range(n_levels) if code not in self.listed]
        return sorted(self.listed)


class Region(NamedTuple):
    """The values in `above < x <= up_to` and in `levels`, and perhaps missing values. By default, all."""

    above: float | None = None
    up_to: float | None = None
    levels: LevelSet = LevelSet()
    takes_missing: bool = True
    shares_missing: bool = False
    """Whether only a part of each row with a missing value comes here."""

    def __and__(self, other: "Region") -> "Region":
        return Region(
            max((end for end in (self.above, other.above) if end is not None), default=None),
            min((end for end in (self.up_to, other.up_to) if end is not None), default=None),
            self.levels & other.levels,
            self.takes_missing and other.takes_missing,
            self.shares_missing or other.shares_missing,
        )


def count_levels(column: Column) -> int:
    """How many levels a column has: 0 if it holds numbers or times."""
    return 2 if column.kind == "boolean" else len(column.labels or ())


def regions_of(branches: Sequence[Branch], column: Column) -> list[Region]:
    """What each branch of a split lets through. On a column with levels, intervals become sets."""
    n_levels = count_levels(column)
    is_shared = sum(branch.takes_missing for branch in branches) > 1
    regions = []
    for branch in branches:
        above = branch.above
        up_to = branch.up_to
        levels = LevelSet()
        if branch.others:
            levels = LevelSet(frozenset(code for other in branches for code in _listed(other)))
        elif branch.levels is not None:
            levels = LevelSet(frozenset(_listed(branch)), is_inverted=False)
        elif n_levels and (above, up_to) != (None, None):
            first = 0 if above is None else math.floor(min(max(above, -1), n_levels)) + 1
            last = n_levels if up_to is None else math.floor(min(max(up_to, -1), n_levels)) + 1
            levels = LevelSet(frozenset(range(first, min(last, n_levels))), is_inverted=False)
            above = up_to = None
        regions.append(Region(above, up_to, levels, branch.takes_missing, is_shared))
    return regions


def _listed(branch: Branch) -> list[int]:
    return [] if branch.levels is None else [int(code) for code in branch.levels]
