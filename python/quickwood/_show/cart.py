"""The description of a binary CART tree."""

import math

from .._model.nodes import Tree
from .description import Branch, Description, Node, Size


def describe_cart(tree: Tree, criterion: str) -> Description:
    """Reads nodes from the arrays of `tree_`."""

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

    return Description(node, criterion, size=lambda index: Size(*tree.subtree_size(index)))
