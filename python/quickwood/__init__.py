"""Exact decision trees and random forests, with scikit-learn's API and a Rust core."""

from . import datasets, ensemble, tree
from ._core import __version__
from ._file import load
from ._forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._merge import merge
from ._show import export_graphviz, export_rules, export_text, plot_tree
from ._trees import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "__version__",
    "datasets",
    "ensemble",
    "export_graphviz",
    "export_rules",
    "export_text",
    "load",
    "merge",
    "plot_tree",
    "tree",
]
