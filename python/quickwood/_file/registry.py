"""The only classes that a model file can name."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._core import Model, Multiway
from .._explain.pruning import PruningTable
from .._explain.quantiles import LeafTargets
from .._explain.report import ClassReport, NumberReport

ClassT = TypeVar("ClassT", bound=type)

ESTIMATORS: dict[type[Any], type[Any]] = {}
"""Each estimator, with the class of its `_model`. It is filled by `saveable` as the package is imported."""
RECORDS: tuple[type[Any], ...] = (PruningTable, ClassReport, NumberReport, LeafTargets)
NATIVES: tuple[type[Any], ...] = (Model, Multiway)


def saveable(model_class: type) -> Callable[[ClassT], ClassT]:
    """A class decorator that lets a file hold an estimator. Its subclasses do not inherit the right."""

    def register(estimator_class: ClassT) -> ClassT:
        ESTIMATORS[estimator_class] = model_class
        return estimator_class

    return register


def estimator_named(name: str) -> type[Any] | None:
    """The registered estimator class with this name, if there is one."""
    return {cls.__name__: cls for cls in ESTIMATORS}.get(name)
