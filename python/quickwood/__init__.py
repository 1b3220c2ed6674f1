"""Exact decision trees and random forests, with scikit-learn's API and a Rust core."""

from . import _threads, datasets, ensemble, tree
from ._classic import (
    C45Classifier,
    CHAIDClassifier,
    CHAIDRegressor,
    CRUISEClassifier,
    ID3Classifier,
    M5Regressor,
    QUESTClassifier,
)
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

_threads.set_up()

__all__ = [
    "C45Classifier",
    "CHAIDClassifier",
    "CHAIDRegressor",
    "CRUISEClassifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "M5Regressor",
    "QUESTClassifier",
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
