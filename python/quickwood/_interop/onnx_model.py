"""Trees as an ONNX model, with the same comparisons and sums in doubles as quickwood's own prediction."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import onnx

from .._core import Model, Nodes
from .._table import Schema
from .._table.cells import object_array, quote
from .limits import name_of, votes
from .onnx_graph import Graph
from .onnx_inputs import FIRST_CODE, input_names, read_inputs

_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's BRANCH_LEQ and BRANCH_MEMBER
# How many doubles each row may have gathered at once. More means fewer operators, but more memory.
_GATHERED = 256
# ONNX Runtime recurses on depth as it loads a tree, and a depth of 20,000 overflows a stack of 8 MB.
_DEEPEST = 2000
# ONNX Runtime 1.21 to 1.23 take a root for a leaf if its children's numbers are equal, even where one numbers
# a leaf and the other a split. That split comes next after the root, and no tree has more splits than leaves,
# so with two leaves in front a leaf's number is always the higher.
_UNUSED_LEAVES = 2


class _Tree(NamedTuple):
    """A tree's splits and leaves, each numbered apart as TreeEnsemble has them."""

    features: np.ndarray
    thresholds: np.ndarray
    gaps_left: np.ndarray
    children: np.ndarray
    """Shape (splits, 2)."""
    is_leaf: np.ndarray
    """Whether each of `children` is a leaf."""
    members: np.ndarray
    """The codes that go left at each category split in turn, each set closed by NaN."""
    channels: np.ndarray
    """For each leaf, the channel that it adds to, or -1 if it adds to several."""
    amounts: np.ndarray
    """For each leaf with one channel, what it adds."""
    mixtures: np.ndarray
    """All the channels of each leaf that adds to several."""


def convert(estimator: Any) -> onnx.ModelProto:
    """The body of `to_onnx`."""
    model, schema, labels = estimator._fitted_model(), estimator._schema, estimator._labels
    _refuse_origins(schema, model)
    schema = schema.withholding(model.uses)
    widths = [1] * estimator.n_outputs_ if labels is None else [len(classes) for classes in labels]
    has_levels = np.array([column.labels is not None for column in schema.columns])
    ballots = widths if estimator._votes_hard() else None
    trees = [_read_tree(model.nodes(index), has_levels, ballots) for index in range(len(model))]

    graph = Graph(type(estimator).__name__, input_names(schema) or ["X"])
    rows = read_inputs(graph, schema)
    means = graph.add("Div", _sum(graph, rows, trees, sum(widths)), np.float64(len(trees)))
    if labels is not None:
        _add_class_outputs(graph, means, labels)
    elif len(widths) == 1:
        graph.output("prediction", graph.add("Squeeze", means, [1]), np.float64, [])
    else:
        graph.output("prediction", means, np.float64, [len(widths)])
    return graph.finish()


def _refuse_origins(schema: Schema, model: Model) -> None:
    shifted = [index for index, column in enumerate(schema.columns) if column.origin]
    for index in filter(model.uses, shifted):
        raise ValueError(
            f"ONNX cannot express this model: it splits {name_of(schema, index)}, whose values are too fine "
            "for a double input to keep apart. Use save(), or round that column or subtract an offset from "
            "it, and fit again."
        )


def _read_tree(nodes: Nodes, has_levels: np.ndarray, ballots: list[int] | None) -> _Tree:
    """`ballots` gives the number of classes of each output, if the tree votes."""
    if nodes.depth() > _DEEPEST:
        raise ValueError(
            f"A tree has depth {nodes.depth()}, and ONNX Runtime may crash as it loads one deeper than "
            f"{_DEEPEST}. Use save(), or fit again with max_depth={_DEEPEST} or less."
        )
    features = nodes.features()
    is_leaf = features < 0
    values = nodes.values()[is_leaf]
    if ballots is not None:
        values = np.hstack([votes(shares) for shares in np.split(values, np.cumsum(ballots)[:-1], axis=1)])
    splits = np.flatnonzero(~is_leaf)
    if not len(splits):  # a lone leaf is written as a split with a copy of it on each side
        values = np.repeat(values, 2, axis=0)
    is_used = values != 0
    channels, is_mixed = is_used.argmax(axis=1), is_used.sum(axis=1) > 1
    leaves = np.where(is_mixed, -1, channels), values[np.arange(len(values)), channels], values[is_mixed]
    if not len(splits):
        zero, both = np.zeros(1, np.int64), np.ones((1, 2), bool)
        return _Tree(zero, np.zeros(1), zero, np.array([[0, 1]], np.int64), both, np.zeros(0), *leaves)
    leaves_before: np.ndarray = np.cumsum(is_leaf) - is_leaf
    numbers = np.where(is_leaf, leaves_before, np.arange(len(features)) - leaves_before)
    children = np.stack([splits + 1, nodes.children(1)[splits]], axis=1)
    features, thresholds = features[splits], nodes.thresholds()[splits]
    thresholds = np.where(has_levels[features], np.floor(thresholds) + FIRST_CODE, thresholds)
    sets = sorted(nodes.left_levels().items()) if np.isnan(thresholds).any() else []
    members = np.fromiter(chain.from_iterable((*codes, np.nan) for _, codes in sets), np.float64) + FIRST_CODE
    gaps_left = nodes.missing_left()[splits]
    return _Tree(features, thresholds, gaps_left, numbers[children], is_leaf[children], members, *leaves)


def _sum(graph: Graph, rows: str, trees: list[_Tree], n_channels: int) -> str:
    """The sum over the trees of each channel: (rows, channels)."""
    if not any(len(tree.mixtures) for tree in trees):
        channels, amounts = _joined(trees, "channels"), _joined(trees, "amounts")
        return _ensemble(graph, rows, trees, channels, amounts, n_channels)

    # A leaf of TreeEnsemble adds to one target only. So each tree gets a target of its own, and gives there
    # the place of its leaf in a table. The rows found are added in the trees' order, so ties fall as ours do.
    total, step = list[str](), max(4, _GATHERED // n_channels)
    for start in range(0, len(trees), step):
        group = trees[start : start + step]
        table, places = _leaf_table(group, n_channels)
        owners = np.repeat(np.arange(len(group)), [len(tree.channels) for tree in group])
        found = graph.cast(_ensemble(graph, rows, group, owners, places, len(group)), np.int64)
        terms = graph.add("Concat", *total, graph.add("Gather", table, found), axis=1)
        total = [graph.add("ReduceSum", terms, [1])]
    return graph.add("Squeeze", total[0], [1])


def _leaf_table(trees: list[_Tree], n_channels: int) -> tuple[np.ndarray, np.ndarray]:
    """A table of leaves' channels, and each leaf's row in it. Pure leaves of one class share a row."""
    channels, amounts = _joined(trees, "channels"), _joined(trees, "amounts")
    is_pure = channels >= 0
    kinds, kind_of = np.unique(channels[is_pure] + 1j * amounts[is_pure], return_inverse=True)
    pure = np.zeros((len(kinds), n_channels))
    pure[np.arange(len(kinds)), kinds.real.astype(np.intp)] = kinds.imag
    places = np.cumsum(~is_pure) + (len(kinds) - 1.0)
    places[is_pure] = kind_of
    return np.concatenate([pure, _joined(trees, "mixtures")]), places


def _joined(trees: list[_Tree], field: str) -> np.ndarray:
    return np.concatenate([getattr(tree, field) for tree in trees])


def _ensemble(
    graph: Graph, rows: str, trees: list[_Tree], targets: np.ndarray, weights: np.ndarray, n_targets: int
) -> str:
    """A TreeEnsemble whose leaves, tree after tree, add these weights to these targets."""
    sizes = np.array([(len(tree.features), len(tree.channels)) for tree in trees], np.int64)
    starts = np.cumsum(sizes, axis=0) - sizes
    starts[:, 1] += _UNUSED_LEAVES
    first_split, first_leaf = np.repeat(starts, sizes[:, 0], axis=0).T
    is_leaf, thresholds = _joined(trees, "is_leaf").T, _joined(trees, "thresholds")
    children = _joined(trees, "children").T + np.where(is_leaf, first_leaf, first_split)
    is_set = np.isnan(thresholds)
    sets: dict[str, Any] = {"membership_values": _joined(trees, "members")} if is_set.any() else {}
    return graph.add(
        "TreeEnsemble",
        rows,
        n_targets=n_targets,
        tree_roots=starts[:, 0],
        nodes_featureids=_joined(trees, "features").astype(np.int64),
        nodes_modes=np.where(is_set, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=np.where(is_set, 0.0, thresholds),
        nodes_missing_value_tracks_true=_joined(trees, "gaps_left").astype(bool),
        nodes_truenodeids=children[0],
        nodes_trueleafs=is_leaf[0],
        nodes_falsenodeids=children[1],
        nodes_falseleafs=is_leaf[1],
        leaf_targetids=np.pad(targets.astype(np.int64), (_UNUSED_LEAVES, 0)),
        leaf_weights=np.pad(weights, (_UNUSED_LEAVES, 0)),
        **sets,
    )


def _add_class_outputs(graph: Graph, means: str, labels: list[np.ndarray]) -> None:
    """The likeliest label of every output together, and then each output's probabilities."""
    tables = list(map(_label_table, labels))
    if len({table.dtype.kind for table in tables}) > 1:
        found = ", ".join(str(classes.dtype) for classes in labels)
        raise ValueError(
            f"An ONNX output has one type, but the columns of y hold {found}. "
            "Use save(), or give them one type and fit again."
        )
    dtype, is_single = np.result_type(*tables), len(tables) == 1
    bounds = np.cumsum([0, *map(len, tables)], dtype=np.int64)
    shares = [graph.add("Slice", means, bounds[[i]], bounds[[i + 1]], [1]) for i in range(len(tables))]
    likeliest = [
        graph.add(
            "Gather", table.astype(dtype), graph.add("ArgMax", part, axis=1, keepdims=int(not is_single))
        )
        for table, part in zip(tables, shares, strict=True)
    ]
    together = graph.add("Concat", *likeliest, axis=-1)
    graph.output("prediction", together, dtype, [] if is_single else [len(tables)])
    for index, (table, part) in enumerate(zip(tables, shares, strict=True)):
        graph.output(
            "probabilities" if is_single else f"probabilities{index}", part, np.float64, [len(table)]
        )


def _label_table(classes: np.ndarray) -> np.ndarray:
    """Classes in a type that ONNX has: numbers and booleans as they are, and all else as text."""
    if classes.dtype.kind in "biuf":
        return classes.astype(np.float64) if classes.dtype.itemsize > 8 else classes
    try:
        return object_array([label.decode() if isinstance(label, bytes) else str(label) for label in classes])
    except UnicodeDecodeError as error:
        raise ValueError(
            f"ONNX holds text as UTF-8, which the class {quote(error.object)} is not. Use save(), or decode "
            "the labels and fit again."
        ) from None
