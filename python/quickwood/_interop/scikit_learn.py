"""Makes our estimators pass for, or turn into, scikit-learn's. No other module uses its private names."""

import copy
import importlib
import inspect
import sys
from abc import ABCMeta
from typing import Any

import numpy as np

from .limits import coded_split, merged_split, votes

_HOMES = {
    f"{family}{task}": home
    for home, families in {
        "sklearn.tree": ("DecisionTree", "ExtraTree"),
        "sklearn.ensemble": ("RandomForest", "ExtraTrees"),
    }.items()
    for family in families
    for task in ("Classifier", "Regressor")
}
_CRITERIA = {"gain_ratio": "entropy", "friedman_mse": "squared_error"}
# Threads would add the trees in no fixed order, which can break a tie another way.
_NOT_COPIED = {"n_jobs", "categorical_features", "oob_score", "warm_start"}
# What a fit on numbers leaves from version 1.10, which also added to `Tree`'s constructor and nodes.
_NO_CATEGORIES = dict.fromkeys(
    ["is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts"]
)
_names: dict[type, str | None] = {}
_registered: set[type] = set()


def _namesake(ours: type) -> str | None:
    """The name of the nearest class, among a class and its bases, that scikit-learn also has."""
    if ours not in _names:
        bases = (base.__name__ for base in ours.__mro__ if base.__module__.startswith("quickwood."))
        _names[ours] = next((name for name in bases if name in _HOMES), None)
    return _names[ours]


def register(ours: type) -> None:
    """Make a class a virtual subclass of its namesake, if that has been imported."""
    if ours not in _registered and (name := _namesake(ours)):
        theirs = getattr(sys.modules.get(_HOMES[name]), name, None)
        # The name may have been patched, even with our own class.
        if isinstance(theirs, ABCMeta):
            theirs.register(ours)
            _registered.add(ours)


def dependence(estimator: Any, grid: Any, target_features: Any) -> np.ndarray:
    """Partial dependence by "recursion", as (outputs, points). The grid holds values as the user has them."""
    features, columns = np.asarray(target_features, np.intp), estimator._fitted_schema().columns
    cells = np.asarray(grid).T
    codes = [list(map(columns[index].encode_cell, some)) for index, some in zip(features, cells, strict=True)]
    encoded = np.array(codes, np.float64).T
    return estimator._fitted_model().partial_dependence(encoded, features.tolist(), estimator.n_jobs).T


def make_tree(tree: Any, thresholds: np.ndarray, values: np.ndarray) -> Any:
    """scikit-learn's `Tree` with the nodes of one of ours, which has no category splits."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    fields = {"left_child": tree.children_left, "right_child": tree.children_right, "threshold": thresholds}
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    for name in set(NODE_DTYPE.names) - {"left_cat_bitset"}:
        nodes[name] = fields[name] if name in fields else getattr(tree, name)
    n_levels = [np.full(tree.n_features, -1, np.intp)] if "split_kind" in NODE_DTYPE.names else []
    made = Tree(tree.n_features, tree.n_classes.astype(np.intp), tree.n_outputs, *n_levels)
    state = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    made.__setstate__({**state, "nodes": nodes, "values": np.ascontiguousarray(values)})
    return made


def convert(estimator: Any) -> Any:
    """The body of `to_sklearn`."""
    model, schema = estimator._fitted_model(), estimator._schema
    if reason := coded_split(schema, model):
        raise ValueError(
            f"scikit-learn cannot express this model: {reason}. Use to_onnx() or save(), or turn that column "
            "into plain numbers and fit again."
        )
    if reason := merged_split(schema, model):
        raise ValueError(
            f"scikit-learn rounds X to float32, so it cannot express this model: {reason}. Use to_onnx() or "
            "save(), or fit again on X.astype('float32'), after subtracting any large offset."
        )
    if hasattr(estimator, "tree_"):
        made = _convert_tree(estimator, is_voter=False)
    else:
        made = _without_trees(estimator)
        made.estimators_ = [_convert_tree(tree, estimator._votes_hard()) for tree in estimator.estimators_]
        made.estimator_, made.n_estimators = copy.copy(made.estimator), len(model)
    if schema.names is not None:
        made.feature_names_in_ = schema.names
    return made


def _convert_tree(estimator: Any, is_voter: bool) -> Any:
    made, tree = _without_trees(estimator), estimator.tree_
    made.tree_ = make_tree(tree, tree.threshold, votes(tree.value) if is_voter else tree.value)
    made.max_features_ = estimator.max_features_
    return made


def _without_trees(estimator: Any) -> Any:
    """The namesake, with the parameters that it shares and the fitted attributes of X and y."""
    name = str(_namesake(type(estimator)))
    theirs = getattr(importlib.import_module(_HOMES[name]), name)
    accepted = inspect.signature(theirs).parameters.keys() - _NOT_COPIED
    params = {key: copy.deepcopy(getattr(estimator, key)) for key in accepted}
    params["criterion"] = _CRITERIA.get(estimator.criterion, estimator.criterion)
    params["ccp_alpha"] = getattr(estimator, "ccp_alpha_", estimator.ccp_alpha)
    if isinstance(params["random_state"], np.random.Generator):
        params["random_state"] = None
    made = theirs(**params)
    made.n_features_in_, made.n_outputs_ = estimator.n_features_in_, estimator.n_outputs_
    if hasattr(made, "categorical_features"):
        vars(made).update(_NO_CATEGORIES)
    if estimator._labels is not None:
        made.classes_, made.n_classes_ = copy.deepcopy((estimator.classes_, estimator.n_classes_))
        if made.n_outputs_ > 1:
            # scikit-learn writes the predictions of every output in the type of the first.
            is_mixed = len({labels.dtype.kind for labels in made.classes_}) > 1
            dtype = object if is_mixed else np.result_type(*made.classes_)
            made.classes_ = [labels.astype(dtype) for labels in made.classes_]
    return made
