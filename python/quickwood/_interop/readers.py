"""Gives `tree_` to scikit-learn's exports and to shap in a form that they read correctly, or raises.

They read the same public arrays as anyone else, and take every split for `number <= threshold`. They have no
hook through which a model could decline, so the only way to tell them from other readers is to look at which
module is calling. Nothing in their frames or objects is changed.
"""

import inspect
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from .._core import Model
from .._table import Schema
from .._table.warning import warn
from . import scikit_learn
from .limits import coded_split, merged_split

_USE_OURS = "Use model.shap_values(X) or model.explain(X)."
# Any large table of random doubles has a few neighbours that are equal in float32. Up to this fraction of
# the rows, they give a warning instead of an error.
_TOLERATED_SHARE = 1e-3


def _is_called_from(package: str) -> bool:
    """Whether the nearest caller outside quickwood is in this package."""
    frame = inspect.currentframe()
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        if not module.startswith("quickwood."):
            return module.startswith(f"{package}.")
        frame = frame.f_back
    return False


def tree_for_caller(estimator: Any, tree: Any) -> Any:
    """The value of `estimator.tree_` for whoever is reading it."""
    if _is_called_from("shap"):
        return _tree_for_shap(estimator, tree)
    if _is_called_from("sklearn.tree") and (reason := coded_split(estimator._schema, tree._model)):
        raise ValueError(
            f"scikit-learn would show this tree wrongly: {reason}. Use quickwood.plot_tree, "
            "quickwood.export_text or quickwood.export_graphviz, which take the same arguments."
        )
    return tree


def check_forest_for_caller(forest: Any) -> None:
    """Raise if shap is reading `estimators_` of a forest that is not the mean of its trees."""
    if forest._votes_hard() and _is_called_from("shap") and forest._fitted_model().has_impure_leaves():
        raise ValueError(
            'shap would explain the mean of the leaves\' class shares, but with voting="hard" this '
            f"forest counts votes. {_USE_OURS}"
        )


def check_booster_for_caller(booster: Any) -> None:
    """Raise if shap is reading `estimators_` of a booster whose scores it would add up wrongly."""
    if not _is_called_from("shap"):
        return
    if booster._loss_name == "exponential":
        _refuse_shap("the exponential loss has half the log-odds as its score, and shap would start from all")
    if booster.learning_rate != booster._learning_rate:
        _refuse_shap("learning_rate was changed after the fit")


def predictors_for_shap(booster: Any) -> list[list[SimpleNamespace]]:
    """A histogram booster's trees by round, as shap reads those of scikit-learn's."""
    model = booster._fitted_model()
    if not _is_called_from("shap"):
        raise AttributeError("quickwood has no _predictors. Use model[i].tree_ for the nodes of a tree.")
    if reason := coded_split(booster._schema, model):
        _refuse_shap(reason)
    if booster.n_outputs_ > 1:
        _refuse_shap("it would see only the first of the outputs or quantiles")
    # shap keeps these trees in double precision, except when it is given background data.
    _check_float32(booster._schema, model)
    n_scores = model.n_scores()
    trees = [scikit_learn.make_predictor(model.nodes(index)) for index in range(len(model))]
    return [trees[start : start + n_scores] for start in range(0, len(trees), n_scores)]


def _refuse_shap(reason: str) -> NoReturn:
    raise ValueError(f"shap would explain this model wrongly: {reason}. {_USE_OURS}")


def _check_float32(schema: Schema, model: Model) -> None:
    if reason := merged_split(schema, model, above_share=_TOLERATED_SHARE):
        raise ValueError(
            f"shap works in float32, and would explain this model wrongly: {reason}. {_USE_OURS}"
        )


def _tree_for_shap(estimator: Any, tree: Any) -> Any:
    """scikit-learn's own `Tree`, which shap insists on, with thresholds for rows rounded to float32."""
    schema = estimator._schema
    reason = coded_split(schema, tree._model)
    if estimator._labels is not None and tree.n_outputs > 1:
        reason = "shap would scale the probabilities of all its outputs to sum to one together"
    if reason:
        _refuse_shap(reason)
    _check_float32(schema, tree._model)

    if schema.precision.is_float32:
        thresholds = _round_down(tree.threshold)
    else:
        thresholds, is_doubtful = _thresholds_for_doubles(tree.threshold)
        # A random threshold all but never lies on a value, as the midpoint of two other values often does.
        may_lie_on_value = is_doubtful.any() and not estimator._splits_at_random()
        if may_lie_on_value or merged_split(schema, tree._model):
            warn(
                "shap rounds X to float32, but this model was fitted on float64 values. A row that lies on a "
                "threshold, as rescaled integers often do, may be explained on the wrong side of it. "
                f"{_USE_OURS} They are exact. Or fit on X.astype('float32')."
            )
    return scikit_learn.make_tree(tree, thresholds, tree.value)


def _float32_neighbours(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The float32 that is nearest to each value, with the one before it and the one after it."""
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf)), nearest, np.nextafter(nearest, np.float32(np.inf))


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """The highest float32 that goes left at each threshold."""
    below, nearest, _ = _float32_neighbours(thresholds)
    return np.where(nearest <= thresholds, nearest, below)


def _thresholds_for_doubles(thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float32 thresholds for rounded float64 rows, and where they may send a row the wrong way.

    Rounding only matters for a row that lies almost exactly on a threshold. That is common: halfway between
    2.4 and 2.5 lies 2.45, which a row may well hold. If the threshold is such a short decimal, we know on
    which side that row belongs. shap rounds the rows that it explains but not its background data, so the new
    threshold steps clear of both forms. For any other threshold the row's last bits are not known, and it is
    taken to be equal, and to go left.
    """
    below, nearest, above = _float32_neighbours(thresholds)
    is_exact = nearest == thresholds
    # float32 tells apart all decimals of 6 digits. The tolerance covers the rounding errors of a midpoint.
    decimals = np.strings.mod("%.6g", thresholds).astype(np.float64)
    is_decimal = np.isclose(decimals, thresholds, rtol=1e-12, atol=0) & ~is_exact
    clear_of_decimal = np.where(decimals <= thresholds, above, below)
    return np.where(is_decimal, clear_of_decimal, nearest), ~(is_exact | is_decimal)
