"""The description of a binary CART tree."""

import math
from functools import cache

from .._model.nodes import Tree
from .description import Branch, Description, Node, Size


def describe_cart(tree: Tree, criterion: str) -> Description:
    """Reads nodes from the arrays of `tree_`."""
    depths = cache(tree.compute_node_depths)

    def branches(index: int) -> list[Branch]:
        left, right = int(tree.children_left[index]), int(tree.children_right[index])
        if left < 0:
            return []
        threshold, gaps_left = float(tree.threshold[index]), bool(tree.missing_go_to_left[index])
        if math.isnan(threshold):
            return [Branch(left, levels=tree.left_levels[index]), Branch(right, others=True, gaps=True)]
        if threshold == math.inf:
            return [Branch(left), Branch(right, levels=(), gaps=True)]
        return [
            Branch(left, up_to=threshold, gaps=gaps_left),
            Branch(right, above=threshold, gaps=not gaps_left),
        ]

    def node(index: int) -> Node:
        return Node(
            value=tree.value_of(index),
            weight=float(tree.weighted_n_node_samples[index]),
            rows=int(tree.n_node_samples[index]),
            impurity=float(tree.impurity[index]),
            feature=int(tree.feature[index]),
            branches=branches(index),
        )

    def size(index: int) -> Size:
        # Nodes are numbered depth first, so a subtree runs from its root to its rightmost leaf.
        last = index
        while tree.children_right[last] >= 0:
            last = int(tree.children_right[last])
        return Size((last - index) // 2 + 1, int(depths()[index : last + 1].max() - depths()[index]))

    return Description(node, criterion, size)
