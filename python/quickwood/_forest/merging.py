"""`merge`: one forest from several, whose classes and levels may differ."""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from sklearn.base import clone

from .._core import Model
from .._table.cells import quote
from .._table.union import unite_classes, unite_schemas
from .base import Forest
from .recoding import Classes, recoded

F = TypeVar("F", bound=Forest)

# Options that promise figures measured on the training rows.
MEASURED = ("oob_score", "quantiles")


def merge(forests: Iterable[F]) -> F:
    """A new forest of all the trees of these fitted forests, in order.

    It predicts the mean of their predictions, each weighted by its number of trees. The forests need the same
    columns, and may differ in their classes and in their columns' levels: a tree gives no probability to a
    class that it never saw, and treats a level that it never saw as a gap. Forests that cannot be joined,
    or that repeat each other's trees, raise ValueError with the reason.

    The result has the class and parameters of the first forest, and no out-of-bag results or quantiles.
    """
    parts = _checked(forests)
    first, models = parts[0], [part._fitted_model() for part in parts]
    _refuse_repeats(parts)
    schema = unite_schemas([part._schema for part in parts], lambda part, column: models[part].uses(column))
    labels, classes = _unite_labels(parts)
    fingerprint = vars(first)["_fingerprint"]
    # Equal fingerprints mean equal codes. If those also mean the same, the trees share their training rows.
    if (
        fingerprint is None
        or any(
            vars(part)["_fingerprint"] != fingerprint or not part._schema.codes_like(schema) for part in parts
        )
        or any(new is not None and sum(new[0]) != len(new[1]) for new in classes)
    ):
        fingerprint = None
        models = [
            recoded(model, part._schema, schema, first.n_jobs, own).without_origins()
            for model, part, own in zip(models, parts, classes, strict=True)
        ]
    model = Model.join(models)
    merged: F = clone(first)
    merged.set_params(n_estimators=len(model), **{name: False for name in MEASURED if hasattr(first, name)})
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


def _checked(forests: Iterable[F]) -> list[F]:
    """The forests as a list, unless they plainly cannot be joined."""
    if isinstance(forests, Forest) or not isinstance(forests, Iterable):
        raise TypeError(f"merge takes a list of forests, as in merge([a, b]). Got {type(forests).__name__}.")
    parts = list(forests)
    if not parts:
        raise ValueError("merge needs at least one forest, but the list is empty.")
    for place, part in enumerate(parts):
        if not isinstance(part, Forest):
            raise TypeError(f"merge joins quickwood forests, but item {place} is {quote(type(part))}.")
        part._fitted_schema()
    expected = _traits(parts[0])
    for place, part in enumerate(parts):
        for (trait, wanted), found in zip(expected.items(), _traits(part).values(), strict=False):
            if found != wanted:
                raise ValueError(
                    f"Forests 0 and {place} differ in {trait}: {quote(wanted)} and {quote(found)}. "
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


def _unite_labels(
    parts: list[F],
) -> tuple[list[np.ndarray] | None, list[Classes | None]]:
    """The classes of each output, and for each forest their counts and the new channel of each of its own."""
    if parts[0]._labels is None:
        return None, [None] * len(parts)
    labels, channels = list[np.ndarray](), [list[int]() for _ in parts]
    for output in zip(*(part._labels or () for part in parts), strict=True):
        try:
            classes, places = unite_classes(output)
        except ValueError as error:
            raise ValueError(f"The forests' classes cannot be put together. {error}") from None
        for own, new in zip(channels, places, strict=True):
            own.extend((new + sum(map(len, labels))).tolist())
        labels.append(classes)
    return labels, [([len(classes) for classes in labels], own) for own in channels]


def _refuse_repeats(parts: list[F]) -> None:
    """Trees with the same seed and rows are the same trees, and would pass for independent ones."""
    holders: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, part in enumerate(parts):
        model = part._fitted_model()
        fingerprint = vars(part)["_fingerprint"]
        if fingerprint is None or model.seed(0) is None:
            # The rows are not known, but the same seed on other rows would not give the same first tree.
            marks: list[tuple[object, ...]] = [(vars(part)["_seed"], pickle.dumps(model[0]))]
        else:
            seeds = list(map(model.seed, range(len(model))))
            # Among thousands of trees, single seeds of 32 bits meet by chance. Two in a row do not.
            marks = [(fingerprint, *pair) for pair in itertools.pairwise(seeds)]
            marks.append((fingerprint, "first", seeds[0]))
        # Equal fingerprints are equal codes, which may still stand for other levels or classes.
        for earlier in sorted({earlier for mark in marks for earlier in holders[mark]}):
            if part._schema.codes_like(parts[earlier]._schema) and _classes_of(part) == _classes_of(
                parts[earlier]
            ):
                raise ValueError(
                    f"Forests {earlier} and {place} were grown with the same seed on the same rows, so they "
                    "repeat each other's trees. Give each its own random_state."
                )
        for mark in marks:
            holders[mark].append(place)


def _classes_of(forest: Forest) -> list[list[object]]:
    return [labels.tolist() for labels in forest._labels or ()]
