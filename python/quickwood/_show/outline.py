"""The part of a tree that is shown: its nodes down to some depth, and what reaches each."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._model.checks import NONE, check, integers, one_of
from .description import ShownNode, Size
from .numbers import plural
from .region import Region, regions_of
from .subject import Subject


class Limit(NamedTuple):
    """How much of a tree is readable in some form."""

    ends: int
    """The max_branches leaves and cut branches."""
    depth: int


@dataclass(eq=False)
class Entry:
    """A node that is shown."""

    index: int
    node: ShownNode
    depth: int = 0
    parent: "Entry | None" = field(default=None, repr=False)
    step: Region = field(default_factory=Region)
    """What the branch from its parent lets through."""
    path: dict[int, Region] = field(default_factory=dict)
    """What reaches it, for each feature that was tested on the way."""
    children: "list[Entry]" = field(default_factory=list, repr=False)
    cut: Size | None = None
    """The size of its subtree, if that is left out."""

    @property
    def value(self) -> np.ndarray:
        """The node's value, with a row for each output."""
        return np.atleast_2d(np.asarray(self.node.value, np.float64))


class Outline:
    """The top of a fitted estimator's tree. `entries` are in depth-first order."""

    def __init__(self, subject: Subject, max_depth: Any, limit: Limit) -> None:
        """`limit` applies if `max_depth` is "auto"."""
        check(subject.caller, "max_depth", max_depth, (integers(0), NONE, one_of("auto")))
        self.subject = subject
        self.tree = subject.tree
        self.schema = subject.schema
        self.root = Entry(0, self.tree.node(0))
        self.depth = self._unfold(max_depth, limit)
        self.entries: list[Entry] = []
        waiting = [self.root]
        while waiting:
            entry = waiting.pop()
            self.entries.append(entry)
            waiting += reversed(entry.children)
            if entry.node.branches and not entry.children:
                entry.cut = self.tree.measure(entry.index)

    def _unfold(self, max_depth: Any, limit: Limit) -> int:
        """Add one level of nodes after another, and return the depth reached."""
        level = [self.root]
        n_ends = 1
        depth = 0
        while (splits := [entry for entry in level if entry.node.branches]) and depth != max_depth:
            n_ends += sum(len(entry.node.branches) - 1 for entry in splits)
            if max_depth == "auto" and depth > 0 and (n_ends > limit.ends or depth == limit.depth):
                break
            for entry in splits:
                self._add_children(entry, limit.ends if max_depth == "auto" else None)
            level = [child for entry in splits for child in entry.children]
            depth = depth + 1
        return depth

    def _add_children(self, entry: Entry, max_branches: int | None) -> None:
        feature = entry.node.feature
        branches = entry.node.branches
        before = entry.path.get(feature, Region())
        for branch, step in zip(branches, regions_of(branches, self.schema.columns[feature]), strict=True):
            path = {**entry.path, feature: before & step}
            node = self.tree.node(branch.child)
            entry.children.append(Entry(branch.child, node, entry.depth + 1, entry, step, path))
        if max_branches is not None and len(branches) > max_branches:
            heaviest = set(sorted(entry.children, key=lambda child: -child.node.weight)[:max_branches])
            entry.children = [child for child in entry.children if child in heaviest]

    def share(self, entry: Entry) -> float:
        """A node's share of the training weight."""
        return entry.node.weight / self.root.node.weight

    def what_was_cut(self) -> str:
        """A sentence on what is left out, or nothing."""
        hidden = len(self.root.node.branches) - len(self.root.children) if self.root.children else 0
        if not hidden and not any(entry.cut for entry in self.entries):
            return ""
        size = self.tree.measure(0)
        branches = f", without the {plural(hidden, 'smallest branch', 'smallest branches')}" if hidden else ""
        return f"Shown to depth {self.depth} of {size.depth}{branches}. The tree has {size.leaves:,} leaves."
