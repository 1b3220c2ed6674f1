"""The estimators that average many binary trees: random forests and extra trees."""

from .base import Forest
from .estimators import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .merging import merge

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "Forest",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "merge",
]
