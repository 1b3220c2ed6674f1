"""The tree that an export was given, and what its features and classes are called."""

from typing import Any

import numpy as np

from .._table import Schema
from .description import Description
from .names import name_classes, name_features


class Subject:
    """A fitted estimator's tree with its names. `caller` names the export in messages."""

    def __init__(
        self, estimator: Any, caller: str, feature_names: Any = None, class_names: Any = None
    ) -> None:
        if isinstance(estimator, np.ndarray) and estimator.shape == (1,):
            estimator = estimator[0]  # A round of GradientBoosting* that has one tree.
        self.caller = caller
        self.tree = _description_of(estimator, caller)
        self.schema: Schema = estimator._schema
        self.classes = name_classes(estimator._labels, class_names, caller)
        """The names of each output's classes. Empty for a regressor."""
        self.feature = name_features(self.schema, feature_names, caller)
        """Gives the name of the feature with some index."""


def _description_of(estimator: Any, caller: str) -> Description:
    kind = type(estimator).__name__
    if isinstance(estimator, type):
        raise TypeError(f"{caller} takes a fitted tree, but got the class {estimator.__name__} itself.")
    if hasattr(estimator, "_describe"):
        estimator._fitted_schema()
        description: Description = estimator._describe()
        return description
    if isinstance(estimator, np.ndarray):
        hint = "If it is a booster's round, pick the tree of one class, such as model[0, 1]."
    elif hasattr(estimator, "staged_predict") and hasattr(estimator, "_fitted_model"):
        hint = "Pick one of its trees, such as model[0]."
    elif hasattr(estimator, "n_estimators"):
        hint = "Pick one of its estimators_, such as model.estimators_[0]."
    elif hasattr(estimator, "steps"):
        hint = "Pass its last step, model[-1]."
    elif hasattr(estimator, "best_estimator_"):
        hint = "Pass its best_estimator_."
    else:
        hint = "For scikit-learn's trees, use the functions in sklearn.tree."
    raise TypeError(f"{caller} shows one quickwood tree, but got a {kind}. {hint}")
