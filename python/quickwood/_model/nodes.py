"""`tree_`: a fitted tree's nodes as arrays, made when they are first asked for."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._core import Model
from .._table import Schema
from .estimator import native, sparse_rows


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


class Tree:
    """A read-only view of a tree, with the arrays of scikit-learn's `Tree`.

    Nodes are numbered depth first from the root, 0. A split with a threshold sends `x <= threshold` left. A
    category split has the threshold NaN, and sends the levels in `left_levels[node]` left and all else right.
    """

    def __init__(self, model: Model, n_features: int, n_classes: np.ndarray) -> None:
        self._model = model
        self._nodes = model.nodes(0)
        self.n_features = n_features
        self.n_classes = n_classes
        self.n_outputs = len(n_classes)
        self.max_n_classes = int(n_classes.max())
        self.node_count = self.capacity = len(self._nodes)
        self.n_leaves = (self.node_count + 1) // 2
        self.max_depth = self._nodes.depth()

    @cached_property
    def children_left(self) -> np.ndarray:
        """Each node's left child, or -1."""
        return _frozen(self._nodes.children(0))

    @cached_property
    def children_right(self) -> np.ndarray:
        """Each node's right child, or -1."""
        return _frozen(self._nodes.children(1))

    @cached_property
    def feature(self) -> np.ndarray:
        """The column that each node tests, or -2."""
        return _frozen(self._nodes.features())

    @cached_property
    def threshold(self) -> np.ndarray:
        """The highest value that goes left: infinite if only missing values go right, and -2 at a leaf."""
        return _frozen(self._nodes.thresholds())

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        """1 where missing values go left."""
        return _frozen(self._nodes.missing_left())

    @cached_property
    def split_kind(self) -> np.ndarray:
        """-1 at a leaf, 0 at a threshold and 1 at a category split."""
        return _frozen(self._nodes.split_kinds())

    @cached_property
    def left_levels(self) -> dict[int, list[int]]:
        """For each category split, the places in its column's `categories_` of the levels that go left."""
        return self._nodes.left_levels()

    @cached_property
    def _stats(self) -> list[np.ndarray]:
        rows, weights, impurities = self._nodes.stats()
        return [_frozen(column) for column in (rows.astype(np.intp), weights, impurities)]

    @property
    def n_node_samples(self) -> np.ndarray:
        """The number of distinct training rows in each node."""
        return self._stats[0]

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        """The weight of the training rows in each node."""
        return self._stats[1]

    @property
    def impurity(self) -> np.ndarray:
        """The impurity of each node, by the criterion."""
        return self._stats[2]

    @cached_property
    def value(self) -> np.ndarray:
        """Each node's prediction or class shares: shape (nodes, outputs, max_n_classes)."""
        return _frozen(by_output(self._nodes.values(), self.n_classes))

    @cached_property
    def _sparse_values(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._nodes.sparse_values()

    def value_of(self, node: int) -> np.ndarray:
        """`value[node]`, without making all of `value`, which is huge if there are many classes."""
        ranges, channels, values = self._sparse_values
        held = slice(*ranges[node])
        row = np.zeros((1, self.n_classes.sum()))
        row[0, channels[held]] = values[held]
        value: np.ndarray = by_output(row, self.n_classes)[0]
        return value

    def _rows(self, X: Any) -> Any:
        return native(Schema(self.n_features).encode(X, owner="tree_"))

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row of a dense or sparse matrix of numbers, in which levels are given as codes."""
        return self._model.apply(self._rows(X), None)[:, 0].astype(np.intp)

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A sparse (rows, nodes) matrix with 1 for each node that a row passes. X is as for `apply`."""
        return paths(self._model, self._rows(X), None)

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of each row's leaf, without the axis of outputs if there is only one."""
        values: np.ndarray = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_partial_dependence(self, X: Any, target_features: Any, out: np.ndarray) -> None:
        """Add to `out` the mean prediction at each row of X, which holds values of `target_features` alone.

        At a split on any other feature both children count, by their training weight.
        """
        if self.n_outputs > 1 or self.max_n_classes > 1:
            raise ValueError("compute_partial_dependence needs a regression tree with one output.")
        features = np.asarray(target_features)
        is_list = features.ndim == 1 and features.dtype.kind in "iu" and len(features)
        if not is_list or features.min() < 0 or features.max() >= self.n_features:
            raise ValueError(
                f"target_features must list columns from 0 to {self.n_features - 1}. Got {target_features!r}."
            )
        grid = np.array(X, np.float64)
        if not isinstance(out, np.ndarray) or out.ndim != 1 or grid.shape != (len(out), len(features)):
            raise ValueError(
                f"X must have a column for each of the {len(features)} target_features, and the array out a "
                f"cell for each row of X. Got the shapes {grid.shape} and {np.shape(out)}."
            )
        out += self._model.partial_dependence(grid, features.tolist(), None)[:, 0]

    def compute_node_depths(self) -> np.ndarray:
        """Each node's depth, counting the root as 1."""
        return self._nodes.depths().astype(np.int64) + 1

    def subtree_size(self, node: int) -> tuple[int, int]:
        """The number of leaves and the depth of the subtree that has this node as its root."""
        return self._nodes.subtree_size(node)

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The fall in weighted impurity that is owed to each feature, by default as shares."""
        return self._model.feature_importances(None) if normalize else self._nodes.impurity_decreases()


def paths(model: Model, rows: Any, n_jobs: int | None) -> sparse.csr_matrix:
    """Which nodes of all the trees each row passes."""
    starts, nodes = (part.view(np.intp) for part in model.decision_paths(rows, n_jobs))
    shape = len(starts) - 1, model.n_nodes()
    return sparse_rows(np.ones(len(nodes), np.intp), nodes, starts, shape)


def by_output(channels: np.ndarray, n_classes: np.ndarray) -> np.ndarray:
    """Rows of all the outputs' channels, as (rows, outputs, most classes) padded with zeros."""
    if n_classes.min() == n_classes.max():
        return channels.reshape(len(channels), len(n_classes), -1)
    padded = np.zeros((len(channels), len(n_classes), n_classes.max()))
    padded[:, np.arange(n_classes.max()) < n_classes[:, None]] = channels
    return padded
