"""The only classes that a model file can name."""

from typing import Any

from .. import _core, _forests, _trees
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
}
RECORDS: tuple[type[Any], ...] = (PruningTable,)
NATIVES: tuple[type[Any], ...] = (_core.Model,)
