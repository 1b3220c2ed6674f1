"""Single CART trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._core import Model
from .._file import saveable
from .._model.checks import Rules
from .._model.docstrings import documented
from .base import BaseDecisionTree
from .cart import CLASS_RULES, NUMBER_RULES, Classifier, Regressor


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """A classification tree with exact CART splits."""

    criterion: str = "gini"
    class_weight: Any = None

    _rules: ClassVar[Rules] = {**BaseDecisionTree._rules, **CLASS_RULES}

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The commonest class in each row's leaf: shape (rows,), or (rows, outputs)."""
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The share of each of `classes_` in each row's leaf: (rows, classes), or a list by output."""
        return super().predict_proba(X)


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """A regression tree with exact CART splits."""

    criterion: str = "squared_error"

    _rules: ClassVar[Rules] = {**BaseDecisionTree._rules, **NUMBER_RULES}

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The mean (for absolute error, the median) of each row's leaf: (rows,), or (rows, outputs)."""
        return super().predict(X)


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that takes the best of one random split for each feature drawn."""

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that takes the best of one random split for each feature drawn."""

    splitter: str = "random"
    max_features: float | str | None = 1.0
