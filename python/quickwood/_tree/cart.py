"""What CART trees and their forests share: the options of growth, and prediction."""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._core import Training
from .._file import SavesToFile
from .._interop import Interoperable
from .._model.binary_trees import BinaryTrees
from .._model.checks import (
    DICT,
    LIST,
    N_JOBS,
    NONE,
    NOT_NEGATIVE,
    RANDOM_STATE,
    UNSEEN,
    Rules,
    is_int,
    real,
    whole,
    words,
)
from .._model.problem import Problem, learn_afresh
from .._model.scores import ScoresClasses, ScoresNumbers
from .._table import Schema, learn_more

CLASS_RULES: Rules = {
    "criterion": (words("gini", "entropy", "log_loss", "gain_ratio"),),
    "class_weight": (NONE, words("balanced"), DICT, LIST),
}
NUMBER_RULES: Rules = {"criterion": (words("squared_error", "absolute_error", "poisson", "friedman_mse"),)}


@dataclass(kw_only=True, eq=False, repr=False)
class Cart(Interoperable, SavesToFile, BinaryTrees):
    """One or more binary trees."""

    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | str = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    unseen: str = "warn"
    max_bins: int | None = None
    binning: str = "quantile"
    max_time: float | None = None
    n_jobs: int | None = None
    random_state: Any = None

    _rules: ClassVar[Rules] = {
        "max_depth": (whole(1), NONE),
        "min_samples_split": (whole(2), real("(", 0.0, 1.0, "]", or_int=False)),
        "min_samples_leaf": (whole(1), real("(", 0.0, 1.0, ")", or_int=False)),
        "min_weight_fraction_leaf": (real("[", 0.0, 0.5, "]"),),
        "max_features": (whole(1), real("(", 0.0, 1.0, "]", or_int=False), words("sqrt", "log2"), NONE),
        "max_leaf_nodes": (whole(2), NONE),
        "min_impurity_decrease": (NOT_NEGATIVE,),
        "ccp_alpha": (NOT_NEGATIVE,),
        "monotonic_cst": (LIST, NONE),
        "unseen": UNSEEN,
        "max_bins": (whole(2), NONE),
        "binning": (words("quantile", "uniform", "kmeans"),),
        "max_time": (real("(", 0.0, math.inf, ")"), NONE),
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
    }

    def _splits_at_random(self) -> bool:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any, *, as_before: bool = False) -> Problem:
        """The inputs of a fit. `as_before` holds them to the fitted columns and classes, but not levels."""
        problem = Problem.read(
            X,
            y,
            sample_weight,
            owner=type(self).__name__,
            has_classes=isinstance(self, Classifier),
            learn_table=partial(
                learn_more, self._schema, self._fitted_model().uses, self.categorical_features
            )
            if as_before
            else partial(learn_afresh, self.categorical_features),
            labels=self._labels if as_before else None,
        )
        if as_before and problem.n_outputs != self.n_outputs_:
            raise ValueError(f"y has {problem.n_outputs} outputs, but the forest has {self.n_outputs_}.")
        return problem

    def _rank(self, problem: Problem) -> Training:
        self._check_directions(problem.schema)
        problem.warn_if_aggregated()
        bins = None if self.max_bins is None else (self.max_bins, self.binning)
        return problem.rank(bins, problem.identifiers, self.n_jobs)

    def _check_directions(self, schema: Schema) -> None:
        """Refuse a constraint on an unordered category here, where the column's name is known."""
        if self.monotonic_cst is None or len(signs := list(self.monotonic_cst)) != schema.n_features:
            return
        for index in filter(signs.__getitem__, schema.unordered):
            name = index if schema.names is None else schema.names[index]
            raise ValueError(
                "Categorical features cannot have monotonic constraints, but monotonic_cst is "
                f"{signs[index]} for column {name!r}, whose levels have no order. "
                "Use 0, or make it an ordered category."
            )

    def _count_features(self, n_columns: int, identifiers: list[int]) -> int:
        """`max_features` as a count. Identifiers are never drawn, so they do not raise it."""
        n_features = max(1, n_columns - len(identifiers))
        if self.max_features is None:
            return n_features
        if isinstance(self.max_features, str):
            return (
                math.isqrt(n_features) if self.max_features == "sqrt" else max(1, n_features.bit_length() - 1)
            )
        return (
            int(self.max_features)
            if is_int(self.max_features)
            else max(1, int(self.max_features * n_features))
        )

    def _growth(self, problem: Problem) -> dict[str, Any]:
        """The options of growth as the core takes them."""
        n_rows, n_features = problem.n_counted, problem.schema.n_features

        def rows(size: float) -> int:
            return int(size) if is_int(size) else math.ceil(size * n_rows)

        signs = np.asarray([] if self.monotonic_cst is None else self.monotonic_cst)
        if self.monotonic_cst is not None and (signs.ndim != 1 or len(signs) == 0):
            raise ValueError(
                f"monotonic_cst has shape {signs.shape} but the input data X has {n_features} features."
            )
        if not set(signs.tolist()) <= {-1, 0, 1}:
            found = np.unique(signs.astype(str) if signs.dtype == object else signs)
            raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {found}")
        return {
            "criterion": self.criterion,
            "random_splits": self._splits_at_random(),
            "max_depth": self.max_depth,
            "min_samples_split": max(2, rows(self.min_samples_split)),
            "min_samples_leaf": rows(self.min_samples_leaf),
            "min_weight_fraction_leaf": self.min_weight_fraction_leaf,
            "max_features": self._count_features(n_features, problem.identifiers),
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_impurity_decrease": self.min_impurity_decrease,
            "ccp_alpha": 0.0 if isinstance(self.ccp_alpha, str) else self.ccp_alpha,
            "monotonic": [int(sign) for sign in signs.tolist()],
            "max_time": self.max_time,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


class Classifier(ScoresClasses, Cart):
    """The predictions of trees of classes."""

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row: shape (rows,), or (rows, outputs)."""
        codes = self._fitted_model().predict_classes(self._encode(X), self._votes_hard(), self.n_jobs)
        if self.n_outputs_ == 1:
            labels: np.ndarray = self.classes_.take(codes)
            return labels
        columns = [
            classes.take(codes[output :: self.n_outputs_]) for output, classes in enumerate(self.classes_)
        ]
        is_mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if is_mixed else None)

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`: shape (rows, classes), or a list by output."""
        shares = self._fitted_model().predict(self._encode(X), self._votes_hard(), self.n_jobs)
        return shares if self.n_outputs_ == 1 else np.split(shares, np.cumsum(self.n_classes_)[:-1], axis=1)

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`: minus infinity for a class that cannot be."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else [np.log(output) for output in shares]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(ScoresNumbers, Cart):
    """The predictions of trees of numbers."""

    class_weight = None

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            warnings.warn(
                'criterion="friedman_mse" is deprecated. Use "squared_error", which is the same.',
                FutureWarning,
                stacklevel=3,
            )

    def predict(self, X: Any) -> np.ndarray:
        """The predicted number of each row: shape (rows,), or (rows, outputs)."""
        means = self._fitted_model().predict(self._encode(X), False, self.n_jobs)
        return means.ravel() if self.n_outputs_ == 1 else means
