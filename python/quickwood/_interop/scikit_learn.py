"""Makes our estimators pass for, or turn into, scikit-learn's. No other module imports its private names."""

import copy
import inspect
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import sklearn.ensemble
import sklearn.tree

from .._core import Nodes
from .limits import coded_split, merged_split, votes

ClassT = TypeVar("ClassT", bound=type)

# The criteria that scikit-learn lacks, and the one there that has the same impurity.
_CRITERIA = {"gain_ratio": "entropy", "friedman_mse": "squared_error"}
# With `n_jobs`, scikit-learn adds up the trees in no fixed order, which can break a tie another way. The
# other three would describe a fit that the copy has not had.
_NOT_COPIED = {"n_jobs", "categorical_features", "oob_score", "warm_start"}
# What a fit on numbers leaves from version 1.10, which also added to `Tree`'s constructor and nodes.
_NO_CATEGORIES = dict.fromkeys(
    ["is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts"]
)
# For each of our classes, scikit-learn's of the same name.
_NAMESAKES: dict[type, Any] = {}


def counts_as_scikit_learn(estimator_class: ClassT) -> ClassT:
    """A class decorator that makes an estimator a virtual subclass of scikit-learn's of the same name.

    scikit-learn's exports, its partial dependence and shap decide by `isinstance` what a model is.
    """
    name = estimator_class.__name__
    namesake = getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
    namesake.register(estimator_class)
    _NAMESAKES[estimator_class] = namesake
    return estimator_class


def dependence(estimator: Any, grid: Any, target_features: Any) -> np.ndarray:
    """Partial dependence by "recursion", as (outputs, points). The grid holds values as the user has them."""
    features = np.asarray(target_features, np.intp)
    columns = estimator._fitted_schema().columns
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
    converted = Tree(tree.n_features, tree.n_classes.astype(np.intp), tree.n_outputs, *n_levels)
    state = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    converted.__setstate__({**state, "nodes": nodes, "values": np.ascontiguousarray(values)})
    return converted


def make_predictor(nodes: Nodes) -> SimpleNamespace:
    """A tree with no category splits, as the first fields of the nodes in scikit-learn's histogram boosters.

    shap reads the fields by position, and takes `count` for a node's weight.
    """
    _, weights, _ = nodes.stats()
    unused = np.zeros(len(nodes))
    fields = {
        "value": nodes.values()[:, 0],
        "count": weights,
        "feature_idx": nodes.features(),
        "num_threshold": nodes.thresholds(),
        "missing_go_to_left": nodes.missing_left(),
        "left": nodes.children(0),
        "right": nodes.children(1),
        "gain": unused,
        "depth": unused,
        "is_leaf": nodes.children(0) < 0,
    }
    return SimpleNamespace(nodes=list(zip(*(field.tolist() for field in fields.values()), strict=True)))


def convert(estimator: Any) -> Any:
    """The body of `to_sklearn`."""
    model = estimator._fitted_model()
    schema = estimator._schema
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
    if hasattr(estimator, "_fitted_tree"):
        converted = _convert_tree(estimator, votes_hard=False)
    else:
        converted = _without_trees(estimator)
        converted.estimators_ = [
            _convert_tree(tree, estimator._votes_hard()) for tree in estimator.estimators_
        ]
        converted.estimator_ = copy.copy(converted.estimator)
        converted.n_estimators = len(model)
    if schema.names is not None:
        converted.feature_names_in_ = schema.names
    return converted


def _convert_tree(estimator: Any, votes_hard: bool) -> Any:
    converted = _without_trees(estimator)
    tree = estimator._fitted_tree()
    converted.tree_ = make_tree(tree, tree.threshold, votes(tree.value) if votes_hard else tree.value)
    converted.max_features_ = estimator.max_features_
    return converted


def _without_trees(estimator: Any) -> Any:
    """The namesake, with the parameters that it shares and the fitted attributes of X and y."""
    namesake = next(_NAMESAKES[base] for base in type(estimator).__mro__ if base in _NAMESAKES)
    accepted = inspect.signature(namesake).parameters.keys() - _NOT_COPIED
    params = {key: copy.deepcopy(getattr(estimator, key)) for key in accepted}
    params["criterion"] = _CRITERIA.get(estimator.criterion, estimator.criterion)
    params["ccp_alpha"] = getattr(estimator, "ccp_alpha_", estimator.ccp_alpha)
    if isinstance(params["random_state"], np.random.Generator):
        params["random_state"] = None
    converted = namesake(**params)
    converted.n_features_in_ = estimator.n_features_in_
    converted.n_outputs_ = estimator.n_outputs_
    if hasattr(converted, "categorical_features"):
        vars(converted).update(_NO_CATEGORIES)
    if estimator._labels is not None:
        converted.classes_, converted.n_classes_ = copy.deepcopy((estimator.classes_, estimator.n_classes_))
        if converted.n_outputs_ > 1:
            # scikit-learn writes the predictions of every output in the type of the first.
            is_mixed = len({labels.dtype.kind for labels in converted.classes_}) > 1
            dtype = object if is_mixed else np.result_type(*converted.classes_)
            converted.classes_ = [labels.astype(dtype) for labels in converted.classes_]
    return converted
