"""The tree families other than CART, on one multiway tree."""

from .families import (
    C45Classifier,
    CHAIDClassifier,
    CHAIDRegressor,
    CRUISEClassifier,
    ID3Classifier,
    M5Regressor,
    QUESTClassifier,
)

__all__ = [
    "C45Classifier",
    "CHAIDClassifier",
    "CHAIDRegressor",
    "CRUISEClassifier",
    "ID3Classifier",
    "M5Regressor",
    "QUESTClassifier",
]
