"""Hands `tree_` to scikit-learn's exports and to shap in a form that they read rightly, or refuses them.

They read the same public arrays as anyone else, and take every split for `number <= threshold`. They have no
hook by which a model could decline, so the one way to tell them from other readers is to look at the caller.
"""

import sys
from types import FrameType
from typing import Any

import numpy as np

from . import scikit_learn
from .limits import coded_split, merged_split

_USE_OURS = "Use model.shap_values(X) or model.explain(X)."
# Any large table of random doubles has a few neighbours that float32 merges. This lets those pass.
_TOLERATED_SHARE = 1e-3


def _caller() -> FrameType:
    """The frame that is reading the property that called into this module."""
    return sys._getframe(3)


def _is_in(frame: FrameType, package: str) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")


def hand_over(estimator: Any, tree: Any) -> Any:
    """The value of `estimator.tree_` for whoever is reading it."""
    caller = _caller()
    if _is_in(caller, "shap"):
        return _for_shap(estimator, tree, caller)
    if _is_in(caller, "sklearn.tree") and (reason := coded_split(estimator._schema, tree._model)):
        raise ValueError(
            f"scikit-learn would show this tree wrongly: {reason}. Use quickwood.plot_tree, "
            "quickwood.export_text or quickwood.export_graphviz, which take the same arguments."
        )
    return tree


def check_forest(forest: Any) -> None:
    """Refuse `estimators_` to shap if the forest is not the mean of its trees."""
    if not (forest._votes_hard() and _is_in(_caller(), "shap")):
        return
    model = forest._fitted_model()
    for nodes in map(model.nodes, range(len(model))):
        if (nodes.values()[nodes.features() < 0] % 1).any():
            raise ValueError(
                'shap would explain the mean of the leaves\' class shares, but with voting="hard" this '
                f"forest counts votes. {_USE_OURS}"
            )


def _for_shap(estimator: Any, tree: Any, caller: FrameType) -> Any:
    """scikit-learn's own `Tree`, which shap insists on, with thresholds that suit shap's arithmetic."""
    schema, thresholds = estimator._schema, tree.threshold
    reason = coded_split(schema, tree._model)
    if estimator._labels is not None and tree.n_outputs > 1:
        reason = "shap would scale the probabilities of all its outputs to sum to one together"
    if reason:
        raise ValueError(f"shap would explain this model wrongly: {reason}. {_USE_OURS}")

    ensemble = _ensemble(caller)
    if ensemble is not None and ensemble.data is None:
        # shap rounds rows to float32 only because scikit-learn's trees do. Ours do not, so neither must it.
        ensemble.input_dtype = np.float64
    elif reason := merged_split(schema, tree._model, above_share=_TOLERATED_SHARE):
        raise ValueError(
            f"With background data shap works in float32, and would explain this model wrongly: {reason}. "
            f"Leave out the background data, which is exact. Or: {_USE_OURS}"
        )
    else:
        thresholds = _in_float32(thresholds, for_decimals=not schema.precision.is_float32)
    return scikit_learn.make_tree(tree, thresholds, tree.value)


def _ensemble(frame: FrameType | None) -> Any:
    """The `TreeEnsemble` that shap is filling in. A comprehension may lie between it and us."""
    while frame is not None and _is_in(frame, "shap"):
        if hasattr(owner := frame.f_locals.get("self"), "input_dtype"):
            return owner
        frame = frame.f_back
    return None


def _in_float32(thresholds: np.ndarray, *, for_decimals: bool) -> np.ndarray:
    """The highest float32 that goes left at each threshold.

    Halfway between 2.4 and 2.5 lies 2.45, which a row may well hold. shap rounds it in the rows that it
    explains, but not in the background. `for_decimals` steps clear of both forms, to the proper side.
    """
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below, above = (np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf))
    highest = np.where(nearest <= thresholds, nearest, below)
    if not for_decimals:
        return highest
    decimals = np.strings.mod("%.6g", thresholds).astype(np.float64)
    is_tie = np.isclose(decimals, thresholds, rtol=1e-12, atol=0) & (nearest != thresholds)
    return np.where(is_tie, np.where(decimals <= thresholds, above, below), highest)
