"""The nodes of a multiway tree, for users to read and for the exports to draw."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .. import _show
from .._core import Multiway
from .._file.pickles import pickle_as, pickle_as_record, trees_from_parts, trees_to_parts


@dataclass(frozen=True, kw_only=True, eq=False)
class Node:
    """One node. A feature is a column's index, and a level is an index into that column's `categories_`."""

    value: np.ndarray
    """The share of each of `classes_` among its training rows, or their one mean."""
    weight: float
    """The weight of those rows."""
    impurity: float
    """Their entropy in bits, or their variance."""
    children: Sequence[int]
    """The node at the end of each branch; empty in a leaf."""
    feature: int | None = None
    """The column that it splits, or None in a leaf."""
    cuts: Sequence[float] | None = None
    """On an ordered feature, branch `i` takes `cuts[i - 1] < x <= cuts[i]`. One more branch may follow, for
    missing values alone."""
    levels: Sequence[Sequence[int]] | None = None
    """On an unordered feature, the levels of each branch."""
    gaps: Sequence[int] = ()
    """The branches that a missing value takes. If there are none, its row gets this node's `value`."""
    statistic: float | None = None
    """The chi-square or F of the test that chose the feature."""
    degrees_of_freedom: Sequence[float] = ()
    """One number for chi-square, and two for F."""
    log_p_value: float | None = None
    """The natural logarithm of `p_value`, which stays exact where that underflows."""
    intercept: float | None = None
    """The constant of an M5 leaf's equation."""
    terms: Sequence[tuple[float, int, Sequence[int] | None]] = ()
    """A leaf of M5 predicts its intercept plus these `(coefficient, feature, levels)`: the coefficient times
    the feature or, if there are levels, the coefficient for a row that has one of them."""

    @property
    def p_value(self) -> float | None:
        """The test's p-value. CHAID's includes Bonferroni's multiplier."""
        return None if self.log_p_value is None else math.exp(self.log_p_value)


class Nodes:
    """A tree's nodes, depth first from the root, each read when it is asked for."""

    def __init__(self, model: Multiway) -> None:
        self._model = model

    def __len__(self) -> int:
        return len(self._model)

    def __getitem__(self, index: int) -> Node:
        return Node(**self._model.node(range(len(self))[operator.index(index)]))

    def __iter__(self) -> Iterator[Node]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} nodes>"


pickle_as_record("multiway_node", Node)
pickle_as(
    "multiway_nodes",
    Nodes,
    take_apart=lambda nodes: trees_to_parts(nodes._model),
    make=lambda parts: Nodes(trees_from_parts(parts)),
)


def describe(model: Multiway, *, shows_p_values: bool) -> _show.Description:
    """The description that the exports draw."""

    def shown(index: int) -> _show.ShownNode:
        node = Nodes(model)[index]
        terms = [_show.Term(*term) for term in node.terms]
        return _show.ShownNode(
            value=node.value,
            weight=node.weight,
            impurity=node.impurity,
            feature=-1 if node.feature is None else node.feature,
            branches=[_branch(node, branch) for branch in range(len(node.children))],
            note=_p_value(node.log_p_value) if shows_p_values and node.log_p_value is not None else "",
            equation=None if node.intercept is None else _show.Equation(node.intercept, terms),
        )

    criterion = "entropy" if model.shape()[2] else "variance"
    return _show.Description(shown, criterion, lambda index: _show.Size(*model.size(index)))


def _branch(node: Node, branch: int) -> _show.Branch:
    child = node.children[branch]
    cuts = node.cuts or ()
    takes_missing = len(node.gaps) > 1 or branch in node.gaps
    if node.levels is not None or branch > len(cuts):
        return _show.Branch(
            child, levels=node.levels[branch] if node.levels else (), takes_missing=takes_missing
        )
    above = cuts[branch - 1] if branch else None
    up_to = cuts[branch] if branch < len(cuts) else None
    return _show.Branch(child, above, up_to, takes_missing=takes_missing)


def _p_value(logarithm: float) -> str:
    if logarithm > -700:  # Below about -708, a double underflows.
        return f"p = {math.exp(logarithm):.2g}"
    return f"p < 1e{math.floor(logarithm / math.log(10)) + 1}"
