"""Reads `monotonic_cst` and `interaction_cst`, which name columns, as the core takes them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._table import Schema
from .._table.cells import quote
from .checks import is_int

_SIGNS = (-1, 0, 1)


def monotonic_signs(monotonic_cst: Any, schema: Schema) -> list[int]:
    """The sign for each column, from a list or a dict by name. None gives an empty list."""
    if monotonic_cst is None:
        return []
    if isinstance(monotonic_cst, Mapping):
        signs = _signs_by_name(monotonic_cst, schema)
    else:
        signs = _signs_by_position(monotonic_cst, schema.n_features)
        _check_order(monotonic_cst, schema)
    for index in schema.unordered:
        if signs[index]:
            name = index if schema.names is None else schema.names[index]
            raise ValueError(
                "Categorical features cannot have monotonic constraints, but monotonic_cst is "
                f"{signs[index]} for column {name!r}, whose levels have no order. "
                "Use 0, or make it an ordered category."
            )
    return signs


def _signs_by_position(monotonic_cst: Any, n_features: int) -> list[int]:
    signs = np.asarray(monotonic_cst)
    if signs.ndim == 1 and not all(sign in _SIGNS for sign in signs.tolist()):
        found = np.unique(signs.astype(str) if signs.dtype == object else signs)
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {found}")
    if signs.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but the input data X has {n_features} features."
        )
    return [int(sign) for sign in signs.tolist()]


def _check_order(monotonic_cst: Any, schema: Schema) -> None:
    """Reject a pandas Series that is labelled with the columns in another order than its positions imply."""
    if schema.names is None or not hasattr(monotonic_cst, "keys"):
        return
    labels = list(monotonic_cst.keys())
    names = schema.names.tolist()
    if labels != names and set(labels) == set(names):
        raise ValueError(
            "monotonic_cst is a Series, which is read by position, but its index has the columns in another "
            "order than X. Pass monotonic_cst.to_dict()."
        )


def _signs_by_name(monotonic_cst: Mapping[Any, Any], schema: Schema) -> list[int]:
    signs = [0] * schema.n_features
    indices = _indices_of(list(monotonic_cst), schema, "monotonic_cst")
    for index, (name, sign) in zip(indices, monotonic_cst.items(), strict=True):
        if not np.isscalar(sign) or sign not in _SIGNS:
            raise ValueError(f"monotonic_cst[{name!r}] must be either -1, 0 or 1. Got {sign!r}.")
        signs[index] = _SIGNS[_SIGNS.index(sign)]
    return signs


def interaction_groups(interaction_cst: Any, schema: Schema) -> str | list[list[int]] | None:
    """The groups of columns that may share a branch, by index. None and a word are left as they are."""
    if interaction_cst is None or isinstance(interaction_cst, str):
        return interaction_cst
    groups = []
    for group in interaction_cst:
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise ValueError(
                f"interaction_cst must be a list of groups of columns, such as [[0, 1], [2]], but it holds "
                f"{quote(group)}."
            )
        groups.append(sorted(set(_indices_of(list(group), schema, "interaction_cst"))))
    return groups


def _indices_of(columns: list[Any], schema: Schema, parameter: str) -> list[int]:
    """The indices of columns that are given by name or by index."""
    names = schema.names if any(isinstance(column, str) for column in columns) else None
    index_of = {} if names is None else {name: index for index, name in enumerate(names)}
    indices = []
    for column in columns:
        if not isinstance(column, str):
            if not (is_int(column) and 0 <= column < schema.n_features):
                raise ValueError(
                    f"{parameter} lists {quote(column)}, which is neither a column name nor an index in "
                    f"[0, {schema.n_features - 1}]."
                )
            indices.append(int(column))
        elif names is None:
            raise ValueError(
                f"{parameter} names {quote(column)}, but X has no column names. Pass a data frame, or give "
                "the columns by index."
            )
        elif column not in index_of:
            raise ValueError(
                f"{parameter} names {quote(column)}, but X has the columns {quote(names.tolist())}."
            )
        else:
            indices.append(index_of[column])
    return indices
