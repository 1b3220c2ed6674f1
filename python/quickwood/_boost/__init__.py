"""The estimators that add up many small trees, each fitted to the errors of those before it."""

from .exact import GradientBoostingClassifier, GradientBoostingRegressor
from .histogram import HistGradientBoostingClassifier, HistGradientBoostingRegressor

__all__ = [
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
]
