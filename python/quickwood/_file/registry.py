"""The only classes that a model file or a pickle can name, and the names by which they are stored."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from .._core import Model, Multiway
from .._explain.importances import Importances
from .._explain.pruning import PruningTable
from .._explain.report import ClassReport, NumberReport
from .._explain.shap import Explanation

ClassT = TypeVar("ClassT", bound=type)
ObjectT = TypeVar("ObjectT")

ESTIMATORS: dict[type[Any], type[Any]] = {}
"""Each estimator, with the class of its trees. `saveable` fills it as the package is imported."""

TREE_ENCODINGS: dict[str, type[Any]] = {"ensemble": Model, "multiway": Multiway}
"""The native classes of trees. Each one's `__reduce__` gives `(cls, (data,))`, and `cls(data)` raises
ValueError for bytes that are not sound."""

RECORDS: dict[str, type[Any]] = {
    "class_report": ClassReport,
    "number_report": NumberReport,
    "pruning_table": PruningTable,
}
"""The dataclasses that a fitted attribute can be. The names of their fields are part of the format. The
fields come from a file, so nothing may index unchecked memory with them."""

PICKLED_RECORDS: dict[str, type[Any]] = {**RECORDS, "explanation": Explanation, "importances": Importances}
"""The dataclasses that users can pickle."""


def saveable(trees_class: type) -> Callable[[ClassT], ClassT]:
    """A class decorator that lets a file hold an estimator. Its subclasses do not inherit the right."""

    def register(estimator_class: ClassT) -> ClassT:
        ESTIMATORS[estimator_class] = trees_class
        return public(estimator_class)

    return register


def public(exported: ObjectT) -> ObjectT:
    """Make pickles find a class or function in `quickwood`, and not in the module that defines it."""
    exported.__module__ = "quickwood"
    return exported


def estimator_named(name: str) -> type[Any] | None:
    """The registered estimator class with this name, if there is one."""
    return {cls.__name__: cls for cls in ESTIMATORS}.get(name)


def name_of(cls: type, classes: dict[str, type[Any]]) -> str | None:
    """The name that a class has in one of the tables above, if it is there."""
    return next((name for name, known in classes.items() if known is cls), None)


def record_fields(record: Any) -> dict[str, Any]:
    """A record's fields by their stored names, which have no leading underscore."""
    return {field.name.lstrip("_"): getattr(record, field.name) for field in dataclasses.fields(record)}


def make_record(cls: type[Any], stored: dict[str, Any]) -> Any:
    """The record that `record_fields` took apart."""
    own_names = {field.name.lstrip("_"): field.name for field in dataclasses.fields(cls)}
    return cls(**{own_names[name]: value for name, value in stored.items()})
