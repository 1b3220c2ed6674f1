"""The description of a binary CART tree."""

import math

from .._model.nodes import Tree
from .description import Branch, Description, ShownNode, Size


def describe_cart(tree: Tree, criterion: str | None) -> Description:
    """Reads nodes from the arrays of `tree_`. Without a `criterion`, the nodes have no impurity to show."""

    def branches(index: int) -> list[Branch]:
        left = int(tree.children_left[index])
        right = int(tree.children_right[index])
        if left < 0:
            return []
        threshold = float(tree.threshold[index])
        missing_go_left = bool(tree.missing_go_to_left[index])
        if math.isnan(threshold):
            return [
                Branch(left, levels=tree.left_levels[index]),
                Branch(right, others=True, takes_missing=True),
            ]
        if threshold == math.inf:
            return [Branch(left), Branch(right, levels=(), takes_missing=True)]
        return [
            Branch(left, up_to=threshold, takes_missing=missing_go_left),
            Branch(right, above=threshold, takes_missing=not missing_go_left),
        ]

    def node(index: int) -> ShownNode:
        return ShownNode(
            value=tree.value_of(index),
            weight=float(tree.weighted_n_node_samples[index]),
            rows=int(tree.n_node_samples[index]),
            impurity=None if criterion is None else float(tree.impurity[index]),
            feature=int(tree.feature[index]),
            branches=branches(index),
        )

    return Description(node, criterion or "impurity", size=lambda index: Size(*tree.subtree_size(index)))
