"""The private part of a fitted estimator, under the names by which files and pickles store it.

To rename a private attribute, change it here. Stored models will not notice.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._explain.quantiles import LeafTargets
from .._model.estimator import Estimator
from .._table import Schema

# Each stored name, with the attribute or field that it stands for.
_WARM_START = {"seed": "_seed", "next_tree": "_next_tree", "data_checksum": "_fingerprint"}
_BOOSTING = {
    "seed": "_seed",
    "loss": "_loss_name",
    "quantiles": "_quantiles",
    "learning_rate": "_learning_rate",
    "losses": "_losses",
}
_QUANTILE_TABLES = {
    "targets": "values",
    "node_starts": "starts",
    "entries": "entries",
    "calibration_starts": "held_starts",
    "calibration_leaves": "held_leaves",
    "calibration_targets": "held_y",
    "calibration_weights": "held_weights",
}


def is_forest(estimator_class: type) -> bool:
    """Whether a class is a forest. Estimators are in a higher layer, so they cannot be imported here."""
    return hasattr(estimator_class, "estimators_samples_")


def is_booster(estimator_class: type) -> bool:
    """Whether a class is a booster."""
    return hasattr(estimator_class, "staged_predict")


def is_binary_tree(estimator_class: type) -> bool:
    """Whether a class is a single CART tree."""
    return hasattr(estimator_class, "_adopt_tree")


def private_attributes(estimator_class: type) -> set[str]:
    """The attributes of an estimator that its `Fit` holds, or that are made again from it."""
    names = {"_schema", "_labels", "_model"}
    if is_binary_tree(estimator_class):
        names.update(["_tree", "_is_member"])
    if is_forest(estimator_class):
        names.update(["_leaf_targets", *_WARM_START.values()])
    if is_booster(estimator_class):
        names.update(["_init", *_BOOSTING.values()])
    return names


@dataclass(kw_only=True)
class Fit:
    """What a fit leaves in an estimator, but for its public attributes.

    The fields are the keys of a file's description. `src/format/description.rs` says what each one holds.
    """

    schema: Schema
    labels: list[np.ndarray] | None
    trees: Any
    from_forest: bool = False
    warm_start: dict[str, int | None] | None = None
    quantiles: dict[str, np.ndarray] | None = None
    boosting: dict[str, Any] | None = None
    init: Any = None
    """The fitted estimator from whose predictions a booster started. Only a pickle can hold it."""

    @staticmethod
    def split_from(estimator_class: type, attributes: dict[str, Any]) -> tuple["Fit", dict[str, Any]]:
        """The fit among a fitted estimator's attributes, and all the other attributes."""
        others = dict(attributes)
        own = {name: others.pop(name) for name in private_attributes(estimator_class) if name in others}
        fit = Fit(
            schema=own["_schema"],
            labels=own["_labels"],
            trees=own["_model"],
            from_forest=own.get("_is_member", False),
        )
        if is_forest(estimator_class):
            fit.warm_start = {key: own[name] for key, name in _WARM_START.items()}
        if is_booster(estimator_class):
            fit.boosting = {key: own[name] for key, name in _BOOSTING.items()}
            fit.init = own.get("_init")
        if "_leaf_targets" in own:
            tables = own["_leaf_targets"]
            fit.quantiles = {key: getattr(tables, field) for key, field in _QUANTILE_TABLES.items()}
        return fit, others

    def put_into(self, estimator: Estimator, attributes: dict[str, Any]) -> None:
        """Make an estimator fitted, with this fit and these public attributes."""
        state = dict(attributes)
        if is_forest(type(estimator)):
            state.setdefault("n_estimators_", len(self.trees))
            warm_start = self.warm_start or self._fresh_warm_start()
            state.update({name: warm_start.get(key) for key, name in _WARM_START.items()})
        if self.boosting is not None:
            state.update({name: self.boosting[key] for key, name in _BOOSTING.items()})
        if self.init is not None:
            state["_init"] = self.init
        if self.from_forest:
            state["_is_member"] = True
        if self.quantiles is not None:
            tables = {field: self.quantiles[key] for key, field in _QUANTILE_TABLES.items()}
            state["_leaf_targets"] = LeafTargets(**tables)

        _, n_outputs, _ = self.trees.shape()
        if is_binary_tree(type(estimator)):
            tree: Any = estimator
            tree._adopt_tree(self.schema, self.labels, n_outputs, self.trees, **state)
        else:
            estimator._adopt(self.schema, self.labels, n_outputs, _model=self.trees, **state)

    def _fresh_warm_start(self) -> dict[str, int | None]:
        """How a forest that Rust saved goes on growing. Its training data has no checksum."""
        return {"seed": self.trees.seed(0) or 0, "next_tree": len(self.trees), "data_checksum": None}
