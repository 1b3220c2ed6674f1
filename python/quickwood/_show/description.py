"""The one description of a tree, from which all text and pictures are made.

An estimator gets the four exports by having a method `_describe() -> Description`, and the picture in
notebooks by also listing `ShowsTree` before `Estimator` among its bases. Names, levels, dates and class
labels come from its `_schema` and `_labels`, so a description holds only indices and encoded values:

    def _describe(self) -> Description:
        def node(index: int) -> ShownNode:
            if index > 0:
                return ShownNode(value=shares[index], weight=weights[index])
            branches = [Branch(1, up_to=2.5), Branch(2, above=2.5, takes_missing=True)]
            return ShownNode(value=shares[0], weight=weights[0], feature=4, branches=branches, note="p =
            0.003")

        return Description(node)

`node` is called only for the nodes that are shown, and to count those that are cut unless `size` is given.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from numpy.typing import ArrayLike


class Branch(NamedTuple):
    """The values of a split's feature that lead to one child. Any number of branches may leave a split.

    - An interval, on a column of any kind: `Branch(child, above=a, up_to=b)` is `a < x <= b`.
    - Levels, on a category, ordered or boolean column: `Branch(child, levels=[0, 3])`.
    - The levels that no other branch lists: `Branch(child, others=True)`.
    - Missing values alone, on a column of any kind: `Branch(child, levels=(), takes_missing=True)`.
    """

    child: int
    above: float | None = None
    up_to: float | None = None
    levels: Collection[int] | None = None
    """Indices into the column's `categories_`."""
    others: bool = False
    takes_missing: bool = False
    """Whether missing values come here too. Several branches may share each such row, as in C4.5."""


class Term(NamedTuple):
    """`coefficient * x[feature]`, or with `levels`, the coefficient for rows that have one of them."""

    coefficient: float
    feature: int
    levels: Collection[int] | None = None


class Equation(NamedTuple):
    """A linear model on the encoded columns."""

    intercept: float
    terms: Sequence[Term] = ()


@dataclass(frozen=True, kw_only=True)
class ShownNode:
    """A leaf, or with `feature` and `branches`, a split."""

    value: ArrayLike
    """The class shares or the number that it predicts, with a row for each output if there are several.
    An empty leaf has the weight 0, and still has a value: usually its parent's."""
    weight: float
    """The weight of its training rows, which may be fractional."""
    rows: int | None = None
    """Their number, if that is not their weight."""
    impurity: float | None = None
    feature: int = -1
    branches: Sequence[Branch] = ()
    note: str = ""
    """A few words to show with it, such as a split's p-value."""
    equation: Equation | None = None
    """What a leaf predicts, in place of `value`. The value, its mean, still gives its colour."""


class Size(NamedTuple):
    """The size of a subtree. A leaf has 1 leaf and the depth 0."""

    leaves: int
    depth: int


@dataclass(frozen=True)
class Description:
    """A tree whose nodes are made when they are asked for."""

    node: Callable[[int], ShownNode]
    """The node with a given number. The root is 0."""
    criterion: str = "impurity"
    """What to call the nodes' `impurity`."""
    size: Callable[[int], Size] | None = None
    """A quicker way to the size of a node's subtree than visiting all of it."""

    def measure(self, index: int) -> Size:
        """The size of a node's subtree."""
        return self._sizes[index] if self.size is None else self.size(index)

    @cached_property
    def _sizes(self) -> dict[int, Size]:
        children = {}
        waiting = [0]
        while waiting:
            index = waiting.pop()
            children[index] = [branch.child for branch in self.node(index).branches]
            waiting += children[index]
        sizes: dict[int, Size] = {}
        for index in reversed(children):
            below = [sizes[child] for child in children[index]]
            depth = max((size.depth + 1 for size in below), default=0)
            sizes[index] = Size(sum(size.leaves for size in below) or 1, depth)
        return sizes
