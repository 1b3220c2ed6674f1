"""The only classes that a model file can name."""

from typing import Any

from .. import _classic, _core, _forests, _trees
from .._explain.quantiles import LeafTargets
from .._explain.report import ClassReport, NumberReport
from .._pruning import PruningTable

ESTIMATORS: dict[type[Any], type[Any]] = {
    _trees.DecisionTreeClassifier: _core.Model,
    _trees.DecisionTreeRegressor: _core.Model,
    _trees.ExtraTreeClassifier: _core.Model,
    _trees.ExtraTreeRegressor: _core.Model,
    _forests.RandomForestClassifier: _core.Model,
    _forests.RandomForestRegressor: _core.Model,
    _forests.ExtraTreesClassifier: _core.Model,
    _forests.ExtraTreesRegressor: _core.Model,
    _classic.ID3Classifier: _core.Multiway,
    _classic.C45Classifier: _core.Multiway,
    _classic.CHAIDClassifier: _core.Multiway,
    _classic.CHAIDRegressor: _core.Multiway,
    _classic.QUESTClassifier: _core.Multiway,
    _classic.CRUISEClassifier: _core.Multiway,
    _classic.M5Regressor: _core.Multiway,
}
RECORDS: tuple[type[Any], ...] = (PruningTable, ClassReport, NumberReport, LeafTargets)
NATIVES: tuple[type[Any], ...] = (_core.Model, _core.Multiway)
