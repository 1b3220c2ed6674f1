"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._core import Model
from .._file import saveable
from .._model.checks import DICT, LIST, NONE, Rules, words
from .._model.docstrings import documented
from .._tree import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from .._tree.cart import CLASS_RULES, NUMBER_RULES, Classifier, Regressor
from .base import Forest
from .quantiles import QuantileForest


@dataclass(kw_only=True, eq=False, repr=False)
class ForestClassifier(Classifier, Forest):
    """A forest of classification trees."""

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None
    class_sampling: Any = None
    voting: str = "soft"

    _rules: ClassVar[Rules] = {
        **Forest._rules,
        **CLASS_RULES,
        "class_weight": (NONE, words("balanced", "balanced_subsample"), DICT, LIST),
        "class_sampling": (NONE, words("under", "over", "stratified"), DICT),
        "voting": (words("soft", "hard"),),
    }

    def _votes_hard(self) -> bool:
        return self.voting == "hard"


@dataclass(kw_only=True, eq=False, repr=False)
class ForestRegressor(Regressor, QuantileForest):
    """A forest of regression trees."""

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _rules: ClassVar[Rules] = {**QuantileForest._rules, **NUMBER_RULES}


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(ForestClassifier):
    """A random forest of classification trees with exact splits.

    With `oob_score`, a fit also sets `oob_score_`, `oob_report_` and `oob_decision_function_`.
    """

    _tree_class: ClassVar[type[BaseDecisionTree]] = DecisionTreeClassifier


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(ForestRegressor):
    """A random forest of regression trees with exact splits.

    With `oob_score`, a fit also sets `oob_score_`, `oob_report_` and `oob_prediction_`.
    """

    _tree_class: ClassVar[type[BaseDecisionTree]] = DecisionTreeRegressor


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(ForestClassifier):
    """A forest of classification trees that take the best of one random split for each feature drawn."""

    bootstrap: bool = False

    _tree_class: ClassVar[type[BaseDecisionTree]] = ExtraTreeClassifier


@saveable(Model)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(ForestRegressor):
    """A forest of regression trees that take the best of one random split for each feature drawn."""

    bootstrap: bool = False

    _tree_class: ClassVar[type[BaseDecisionTree]] = ExtraTreeRegressor
