"""Decision trees, random forests and gradient boosting, with scikit-learn's API and a Rust core."""

from . import datasets, ensemble, tree
from ._boost import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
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
from ._file import load, unpickle
from ._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    merge,
)
from ._model.threads import set_up_threads as _set_up_threads
from ._show import export_graphviz, export_rules, export_text, plot_tree
from ._tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

_set_up_threads()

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
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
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
    "unpickle",
]
