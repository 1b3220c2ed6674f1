"""The names that scikit-learn keeps in `sklearn.tree`."""

from ._show import export_graphviz, export_rules, export_text, plot_tree
from ._tree import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

__all__ = [
    "BaseDecisionTree",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "export_graphviz",
    "export_rules",
    "export_text",
    "plot_tree",
]
