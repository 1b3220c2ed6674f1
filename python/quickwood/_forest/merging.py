"""`merge`: one forest from several, whose classes and levels may differ."""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from sklearn.base import clone

from .._core import Model
from .._model.recoding import ClassMap, recoded
from .._table.cells import quote
from .._table.union import unite_classes, unite_schemas
from .base import Forest
from .members import classes_of

ForestT = TypeVar("ForestT", bound=Forest)

# Options that promise figures measured on the training rows.
_MEASURING_OPTIONS = ("oob_score", "quantiles")


def merge(forests: Iterable[ForestT]) -> ForestT:
    """Join fitted forests into a new forest that has all their trees, in order.

    The result predicts the mean of the forests' predictions, each weighted by its number of trees. A tree
    gives no probability to a class that it never saw, and treats a level that it never saw as a missing
    value.

    Parameters
    ----------
    forests : list of fitted forests
        They need the same columns, but may differ in their classes and in the levels of their categories.

    Returns
    -------
    forest
        It has the class and parameters of the first forest, but no out-of-bag results or quantiles.

    Raises
    ------
    ValueError
        If the forests cannot be joined, or if they repeat each other's trees because they share a seed.

    Examples
    --------
    >>> import quickwood as qw
    >>> X, y = qw.datasets.load_churn(return_X_y=True)
    >>> first = qw.RandomForestClassifier(10, random_state=0).fit(X[:2500], y[:2500])
    >>> second = qw.RandomForestClassifier(20, random_state=1).fit(X[2500:], y[2500:])
    >>> qw.merge([first, second]).n_estimators_
    30
    """
    parts = _checked(forests)
    first = parts[0]
    models = [part._fitted_model() for part in parts]
    _reject_repeats(parts)
    schema = unite_schemas([part._schema for part in parts], lambda part, column: models[part].uses(column))
    labels, class_maps = _unite_labels(parts)

    # Equal fingerprints mean equal codes. If the codes also stand for the same levels and classes, all the
    # trees grew on the same rows, and need no recoding.
    fingerprint = vars(first)["_fingerprint"]
    have_same_rows = fingerprint is not None and all(
        vars(part)["_fingerprint"] == fingerprint and part._schema.codes_like(schema) for part in parts
    )
    gain_classes = any(class_map is not None and class_map.adds_classes for class_map in class_maps)
    if gain_classes or not have_same_rows:
        fingerprint = None
        models = [
            recoded(model, part._schema, schema, first.n_jobs, class_map).without_origins()
            for model, part, class_map in zip(models, parts, class_maps, strict=True)
        ]

    model = Model.join(models)
    merged: ForestT = clone(first)
    switched_off = {name: False for name in _MEASURING_OPTIONS if hasattr(first, name)}
    merged.set_params(n_estimators=len(model), **switched_off)
    merged._adopt(
        schema,
        labels,
        first.n_outputs_,
        n_estimators_=len(model),
        _model=model,
        _fingerprint=fingerprint,
        _seed=vars(first)["_seed"],
        _next_tree=max(vars(part)["_next_tree"] for part in parts),  # so a warm start repeats no tree
    )
    return merged


def _checked(forests: Iterable[ForestT]) -> list[ForestT]:
    """The forests as a list, unless they plainly cannot be joined."""
    if isinstance(forests, Forest) or not isinstance(forests, Iterable):
        raise TypeError(f"merge takes a list of forests, as in merge([a, b]). Got {type(forests).__name__}.")
    parts = list(forests)
    if not parts:
        raise ValueError("merge needs at least one forest, but the list is empty.")
    for index, part in enumerate(parts):
        if not isinstance(part, Forest):
            raise TypeError(f"merge joins quickwood forests, but item {index} is {quote(type(part))}.")
        part._fitted_schema()
    expected = _traits(parts[0])
    for index, part in enumerate(parts):
        for (trait, wanted), found in zip(expected.items(), _traits(part).values(), strict=False):
            if found != wanted:
                raise ValueError(
                    f"Forests 0 and {index} differ in {trait}: {quote(wanted)} and {quote(found)}. "
                    "Only forests that agree on this can be merged."
                )
    return parts


def _traits(forest: Forest) -> dict[str, object]:
    """What forests must agree on, the broadest first."""
    names = forest._schema.names
    return {
        "what they predict": "numbers" if forest._labels is None else "classes",
        "their number of outputs": forest.n_outputs_,
        "voting": getattr(forest, "voting", None),
        "their number of columns": forest.n_features_in_,
        "whether their columns have names": names is not None,
        **{f"the name of column {index}": name for index, name in enumerate(() if names is None else names)},
    }


def _unite_labels(parts: list[ForestT]) -> tuple[list[np.ndarray] | None, list[ClassMap | None]]:
    """The classes of each output in the merged forest, and where each forest's own classes go."""
    if parts[0]._labels is None:
        return None, [None] * len(parts)
    labels: list[np.ndarray] = []
    channels_by_part: list[list[int]] = [[] for _ in parts]
    for classes_by_part in zip(*(part._labels or () for part in parts), strict=True):
        try:
            classes, indices_by_part = unite_classes(classes_by_part)
        except ValueError as error:
            raise ValueError(f"The forests' classes cannot be put together. {error}") from None
        first_channel = sum(map(len, labels))
        for channels, indices in zip(channels_by_part, indices_by_part, strict=True):
            channels.extend((indices + first_channel).tolist())
        labels.append(classes)
    n_classes = [len(classes) for classes in labels]
    return labels, [ClassMap(n_classes, channels) for channels in channels_by_part]


def _reject_repeats(parts: list[ForestT]) -> None:
    """Trees with the same seed and rows are the same trees, and would pass for independent ones."""
    forests_with: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, part in enumerate(parts):
        signatures = _signatures(part)
        for earlier in sorted({earlier for signature in signatures for earlier in forests_with[signature]}):
            # Equal fingerprints are equal codes, which may still stand for other levels or classes.
            other = parts[earlier]
            if part._schema.codes_like(other._schema) and classes_of(part) == classes_of(other):
                raise ValueError(
                    f"Forests {earlier} and {index} were grown with the same seed on the same rows, so they "
                    "repeat each other's trees. Give each its own random_state."
                )
        for signature in signatures:
            forests_with[signature].append(index)


def _signatures(forest: Forest) -> list[tuple[object, ...]]:
    """Values that two forests share only if they also share trees."""
    model = forest._fitted_model()
    fingerprint = vars(forest)["_fingerprint"]
    if fingerprint is None or model.seed(0) is None:
        # The rows are not known, but the same seed on other rows would not give the same first tree.
        return [(vars(forest)["_seed"], pickle.dumps(model[0]))]
    seeds = [model.seed(tree) for tree in range(len(model))]
    # Among thousands of trees, single seeds of 32 bits meet by chance. Two in a row do not.
    return [(fingerprint, "first", seeds[0]), *((fingerprint, *pair) for pair in itertools.pairwise(seeds))]
