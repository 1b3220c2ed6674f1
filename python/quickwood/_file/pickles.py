"""Pickles that name nothing private.

Left to itself, pickle stores the path of every class, and the names of its attributes. Instead, each of our
objects is stored as a call of `quickwood.unpickle`, with its parts under the names that a model file gives
them, and its trees in the file's encoding.

Unlike in a file, the parts stay Python objects. So a pickle keeps labels and levels exactly, and stores once
what many objects share, such as the schema of all the trees in `estimators_`.
"""

import copyreg
from collections.abc import Callable
from typing import Any

from .._core import FORMAT_VERSION, __version__
from .._model.estimator import Estimator
from .._model.nodes import Tree
from .._table import Schema
from .columns import describe_schema, make_schema
from .fit import Fit
from .registry import PICKLED_RECORDS, TREE_ENCODINGS, make_record, name_of, public, record_fields
from .values import Unsaved

Parts = dict[str, Any]
Reduction = tuple[Any, ...]

# For each kind of object, the function that makes one from its parts.
_MAKERS: dict[str, Callable[[Parts], Any]] = {}


@public
def unpickle(kind: str, version: int, parts: dict[str, Any]) -> Any:
    """Rebuild a pickled object. Pickles of quickwood's objects call this, and you never need to.

    It lets a pickle name only public things, so that it opens in later versions of quickwood.
    """
    if version > FORMAT_VERSION or kind not in _MAKERS:
        raise ValueError(
            f"The pickle holds a {kind!r} in format version {version}, which this quickwood ({__version__}) "
            "cannot read: upgrade quickwood."
        )
    return _MAKERS[kind](parts)


def pickle_as(
    kind: str, cls: type[Any], take_apart: Callable[[Any], Parts], make: Callable[[Parts], Any]
) -> None:
    """Have the objects of a private class pickled as their parts. `kind` is the name that is stored."""
    _MAKERS[kind] = make
    copyreg.pickle(cls, lambda value: (unpickle, (kind, FORMAT_VERSION, take_apart(value))))


def pickle_as_record(kind: str, cls: type[Any]) -> None:
    """Have the objects of a private dataclass pickled as their fields."""
    pickle_as(kind, cls, record_fields, lambda parts: make_record(cls, parts))


def trees_to_parts(trees: Any) -> Parts:
    """Native trees as the name of their encoding, and their bytes."""
    _, (data,) = trees.__reduce__()
    return {str(name_of(type(trees), TREE_ENCODINGS)): data}


def trees_from_parts(parts: Parts) -> Any:
    """The trees that `trees_to_parts` encoded."""
    [(encoding, data)] = parts.items()
    return TREE_ENCODINGS[encoding](data)


def reduce_estimator(cls: type[Estimator], state: dict[str, Any]) -> Reduction:
    """How pickle stores a fitted estimator that has this state.

    The fit is put in first. Parameters and all other attributes then go to `__setstate__` as usual, so a
    subclass may override that method and `__getstate__` without knowing of the fit.
    """
    fit, others = Fit.split_from(cls, state)
    parts = {"class": cls, **vars(fit), "trees": trees_to_parts(fit.trees)}
    return unpickle, ("estimator", FORMAT_VERSION, parts), others


def _make_estimator(parts: Parts) -> Estimator:
    fields = {**parts, "trees": trees_from_parts(parts["trees"])}
    cls = fields.pop("class")
    estimator: Estimator = cls.__new__(cls)
    Fit(**fields).put_into(estimator, {})
    return estimator


def _tree_to_parts(tree: Tree) -> Parts:
    return {"trees": trees_to_parts(tree._model), "n_features": tree.n_features, "n_classes": tree.n_classes}


def _make_tree(parts: Parts) -> Tree:
    return Tree(trees_from_parts(parts["trees"]), parts["n_features"], parts["n_classes"])


def register_reducers() -> None:
    """Tell pickle how to store the objects that are defined in this layer and below."""
    _MAKERS["estimator"] = _make_estimator
    pickle_as("schema", Schema, describe_schema, make_schema)
    pickle_as("tree", Tree, _tree_to_parts, _make_tree)
    for kind, cls in {**PICKLED_RECORDS, "unsaved": Unsaved}.items():
        pickle_as_record(kind, cls)
