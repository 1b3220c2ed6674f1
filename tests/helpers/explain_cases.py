"""A messy table, and a forest for each way of drawing and weighing its rows."""

import itertools
import math
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

import quickwood as qw

N_ROWS = 240


@dataclass
class Case:
    forest: object
    X: object
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    cells: np.ndarray  # X as the trees read it

    def is_out(self):
        """For each tree and row, whether the tree saw nothing of the row's group."""
        return np.array([~np.isin(self.groups, self.groups[bag]) for bag in self.forest.estimators_samples_])


# Name: the estimator, its options, and what is special about the data.
RF, RR = qw.RandomForestClassifier, qw.RandomForestRegressor
CLASSIFIERS = {
    "two classes": (RF, {}, "binary"),
    "four classes": (RF, {"min_samples_leaf": 4}, ""),
    "hard votes": (RF, {"voting": "hard", "min_samples_leaf": 4}, ""),
    "under-sampled": (RF, {"class_sampling": "under"}, ""),
    "balanced bags": (RF, {"class_weight": "balanced_subsample"}, "weights"),
    "grouped classes": (RF, {}, "groups"),
    "sparse classes": (RF, {}, "sparse"),
    "several labels": (RF, {"min_samples_leaf": 4}, "outputs"),
}
QUANTILES = {
    "numbers": (RR, {}, ""),
    "weights": (RR, {"min_samples_leaf": 3}, "weights"),
    "weighted groups": (RR, {"min_samples_leaf": 3}, "weights groups"),
    "subsamples": (RR, {"replace": False, "max_depth": 2}, ""),
    "medians": (RR, {"criterion": "absolute_error", "min_samples_leaf": 3}, ""),
    "bins": (RR, {"max_bins": 8}, "weights"),
    "extra trees": (qw.ExtraTreesRegressor, {"bootstrap": True}, ""),
    "sparse numbers": (RR, {"ccp_alpha": 0.01}, "sparse"),
    "warm start": (RR, {"warm_start": True}, ""),
}
REGRESSORS = {**QUANTILES, "several numbers": (RR, {}, "outputs")}
CASES = {**CLASSIFIERS, **REGRESSORS}


def all_right(y, predicted):
    return (y == predicted).all(axis=1).mean()


def messy(n_rows=N_ROWS, seed=0):
    """Numbers with missing values, few levels and many levels; and a target that follows three of them."""
    rng = np.random.default_rng(seed)
    x, z, few, many = *rng.normal(size=(2, n_rows)), rng.integers(4, size=n_rows), np.arange(n_rows) % 70
    y = 2 * x + z * (few == 1) + (few == 2) + rng.normal(size=n_rows) / 2
    X = pd.DataFrame(
        {
            "x": x,
            "z": np.where(rng.random(n_rows) < 0.2, np.nan, z),
            "few": pd.Categorical.from_codes(np.where(rng.random(n_rows) < 0.1, -1, few), list("abcd")),
            "many": pd.Categorical.from_codes(many, [f"level {level:02}" for level in range(70)]),
            "flag": rng.integers(2, size=n_rows),
        }
    )
    return X, y.round(1)


@cache
def case(name):
    make, options, traits = CASES[name]
    (X, y), rng = messy(), np.random.default_rng(1)
    cells = X.assign(few=X.few.cat.codes.replace(-1, np.nan), many=X.many.cat.codes).to_numpy(float)
    if "sparse" in traits:
        cells = cells * (rng.random(cells.shape) < 0.6)
        X = sparse.csr_matrix(cells)
    if name in CLASSIFIERS:
        y = np.digitize(y, [0] if "binary" in traits else [-1, 0.5, 3])
    if "outputs" in traits:
        y = np.c_[y, cells[:, 0] > 0.5]
    weights = rng.uniform(0.5, 2, N_ROWS) * (rng.random(N_ROWS) > 0.1) if "weights" in traits else None
    groups = np.arange(N_ROWS) // 3 if "groups" in traits else None
    has_no_accuracy = name in CLASSIFIERS and "outputs" in traits
    forest = make(24, oob_score=all_right if has_no_accuracy else True, random_state=0, **options)
    if name in QUANTILES:
        forest.set_params(quantiles=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")
        if forest.warm_start:
            forest.set_params(n_estimators=9).fit(X, y).set_params(n_estimators=24)
        forest.fit(X, y, weights, groups)
    weights = np.ones(N_ROWS) if weights is None else weights
    return Case(forest, X, y, weights, np.arange(N_ROWS) if groups is None else groups, cells)


def flat(result):
    """A list by output as one array."""
    return np.concatenate(result, axis=-1) if isinstance(result, list) else np.asarray(result)


def goes_left(nodes, node, value):
    """One step, read from the public arrays of `tree_`."""
    if node in nodes.left_levels:
        return value in nodes.left_levels[node]
    return bool(nodes.missing_go_to_left[node]) if np.isnan(value) else value <= nodes.threshold[node]


def node_values(forest, tree):
    """Each node's say in the prediction: shape (nodes, outputs, most classes)."""
    values = tree.tree_.value
    return (
        np.eye(values.shape[2])[values.argmax(axis=2)] if getattr(forest, "voting", "") == "hard" else values
    )


def shapley(nodes, values, row):
    """The definition: every set of known features, with the unknown ones following the training weight."""
    n = len(row)
    sets = np.array(list(itertools.product([False, True], repeat=n)))
    reach, worth = {0: np.ones(len(sets))}, 0
    for node, feature in enumerate(nodes.feature):
        if feature < 0:
            worth = worth + np.multiply.outer(reach[node], values[node])
            continue
        is_left, covers = goes_left(nodes, node, row[feature]), nodes.weighted_n_node_samples
        for child, taken in (nodes.children_left[node], is_left), (nodes.children_right[node], not is_left):
            reach[child] = reach[node] * np.where(sets[:, feature], taken, covers[child] / covers[node])
    chances = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    parts = [
        np.tensordot(chances[sets[~known].sum(axis=1)], worth[known] - worth[~known], 1) for known in sets.T
    ]
    return np.array(parts), worth[0]
