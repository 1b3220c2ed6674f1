"""Friedman's partial dependence, from the training weights of the nodes rather than from any rows."""

from typing import NamedTuple

import numpy as np

from .._core import Model, Nodes

# Flags become doubles this many at a time, which bounds the memory used.
_BLOCK_CELLS = 1 << 21


class _Probes(NamedTuple):
    """Points that each fix some of the target features: the grid's rows, or else their two factors."""

    features: np.ndarray
    values: np.ndarray
    """Shape (features, probes)."""
    is_free: np.ndarray
    """Where a probe does not fix a feature, and so follows both children."""
    n_first: int
    """How many probes the first factor has."""


def partial_dependence(model: Model, grid: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The mean of each channel, with `features` fixed at each row of the encoded `grid`: (rows, channels).

    A grid is nearly always every value of its first feature with every combination of the others. A point
    reaches a leaf if both of those parts do, so a 100 x 100 grid takes 200 probes and a matrix product.
    """
    firsts, first_of = np.unique(grid[:, :1], axis=0, return_inverse=True)
    rests, rest_of = np.unique(grid[:, 1:], axis=0, return_inverse=True)
    if len(firsts) * len(rests) > 4 * len(grid):
        firsts, first_of, rests, rest_of = grid[:1, :0], np.zeros(len(grid), int), grid, np.arange(len(grid))
    n_first, width = firsts.shape
    values = np.zeros((len(features), n_first + len(rests)))
    values[:width, :n_first], values[width:, n_first:] = firsts.T, rests.T
    is_free = (np.arange(len(features)) < width)[:, None] != (np.arange(values.shape[1]) < n_first)
    probes = _Probes(features, values, is_free, n_first)
    total = np.asarray(sum(_walk(model.nodes(tree), probes) for tree in range(len(model))))
    means: np.ndarray = total[:, first_of.ravel(), rest_of.ravel()].T / len(model)
    return means


def _walk(tree: Nodes, probes: _Probes) -> np.ndarray:
    """One tree's means, as (channels, first factor, second factor). All nodes of a depth move together."""
    rights, columns, thresholds = tree.children(1), tree.features(), tree.thresholds()
    gaps_left, weights, values = tree.missing_left().astype(bool), tree.stats()[1], tree.values()
    is_target = columns[:, None] == probes.features
    targets = np.where(is_target.any(axis=1), is_target.argmax(axis=1), -1)
    listed = np.array([])
    if np.isnan(thresholds[targets >= 0]).any():
        listed = np.concatenate([node + 1j * np.array(codes) for node, codes in tree.left_levels().items()])

    nodes, shares, reached = np.array([0]), np.array([1.0]), np.ones((1, probes.values.shape[1]), bool)
    leaves = []
    while len(nodes):
        is_leaf = columns[nodes] < 0
        leaves.append((reached[is_leaf], values[nodes[is_leaf]] * shares[is_leaf, None]))
        nodes, shares, left = nodes[~is_leaf], shares[~is_leaf], reached[~is_leaf]
        right, is_fixed = left.copy(), targets[nodes] >= 0
        tests = nodes[is_fixed]
        x, is_free = probes.values[targets[tests]], probes.is_free[targets[tests]]
        goes_left = np.where(np.isnan(x), gaps_left[tests, None], x <= thresholds[tests, None])
        if len(listed):
            goes_left |= np.isin(tests[:, None] + 1j * np.nan_to_num(x, nan=-1), listed)
        left[is_fixed] &= goes_left | is_free
        right[is_fixed] &= ~goes_left | is_free
        children = np.stack([nodes + 1, rights[nodes]])
        shares = (shares * np.where(is_fixed, 1.0, weights[children] / weights[nodes])).ravel()
        nodes, reached = children.ravel(), np.concatenate([left, right])
    reached, amounts = map(np.concatenate, zip(*leaves, strict=True))
    return _add_up(reached, amounts, probes.n_first)


def _add_up(reached: np.ndarray, amounts: np.ndarray, n_first: int) -> np.ndarray:
    """For each pair of probes, the sum of the amounts of the leaves that both reach."""
    total = np.zeros((amounts.shape[1], n_first, reached.shape[1] - n_first))
    step = max(1, _BLOCK_CELLS // reached.shape[1])
    for start in range(0, len(reached), step):
        first, second = np.split(reached[start : start + step].astype(float), [n_first], axis=1)
        total += first.T @ (second * amounts[start : start + step].T[:, :, None])
    return total
