"""Learns a table's schema at fit, and encodes the table with it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .cells import CellError, UnsupportedError, quote
from .column import BOOLEAN, NUMBER, Column
from .containers import check_shape, open_table
from .inference import infer
from .levels import find_levels
from .matrix import Matrix, canonical, dense, is_ready, stack
from .names import each_column, read_names
from .raw import RawColumn, as_coded
from .schema import Schema


def learn(X: Any, categorical_features: Any = "from_dtype", *, owner: str) -> tuple[Schema, Matrix]:
    """What each column of X is, and X as the core takes it (CSC if sparse).

    `categorical_features` is "from_dtype", None, names, indices or a mask. `owner` names the estimator in
    messages.
    """
    by_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    unlisted = by_dtype or categorical_features is None
    if unlisted and type(X) is np.ndarray and X.ndim == 2 and X.size and is_ready(X):
        return Schema(X.shape[1], columns_with_missing=find_columns_with_missing(X)), X

    table = open_table(X)
    check_shape(table, owner)
    n_features = table.shape[1]
    names = read_names(table.labels)
    listed = set() if unlisted else _listed(categorical_features, n_features, names)
    if listed and sparse.issparse(X):
        raise UnsupportedError(
            "Categorical features not supported with sparse inputs: a cell that is left out is the number "
            "zero, not a level. Drop categorical_features, pass a dense array, or one-hot encode them."
        )
    numbers = None if listed else table.numbers()
    if numbers is not None:
        matrix = canonical(numbers, sparse.csc_array) if sparse.issparse(numbers) else dense(numbers)
        return Schema(
            n_features, names, dict.fromkeys(table.booleans(), BOOLEAN), find_columns_with_missing(matrix)
        ), matrix

    rules = categorical_rules(None if categorical_features is None else listed, n_features, names)

    def learn_column(index: int) -> tuple[Column, np.ndarray]:
        raw = table.column(index)
        column = infer(raw, rules[index])
        return column, column.encode(raw)

    return _assemble(names, each_column(n_features, names, learn_column))


def learn_more(
    schema: Schema, splits: Callable[[int], bool], categorical_features: Any, X: Any, *, owner: str
) -> tuple[Schema, Matrix]:
    """A fitted schema with any new levels of X, and X as the core takes it under that.

    `splits` says whether any tree tests a column. One that none does, and that cannot take X's cells, is read
    afresh: it may have held only missing values so far.
    """
    if sparse.issparse(X):
        return schema, schema.encode(X, owner=owner)
    table = schema.open(X, owner)
    if (numbers := schema.plain_numbers(table)) is not None:
        return schema, numbers
    names = None if schema.names is None else schema.names.tolist()

    def learn_column(index: int) -> tuple[Column, np.ndarray]:
        raw = table.column(index)
        column = schema.columns[index]
        try:
            if column.labels is not None:
                column = _with_new_levels(column, raw)
            return column, column.encode(raw)
        except CellError:
            if splits(index):
                raise
        column = infer(raw, categorical_rules(categorical_features, schema.n_features, names)[index])
        return column, column.encode(raw)

    wider, matrix = _assemble(names, each_column(schema.n_features, names, learn_column))
    columns_with_missing = [*schema.columns_with_missing, *wider.columns_with_missing]
    return wider.with_notes(
        columns_with_missing=columns_with_missing, precision=schema.precision, rarities=schema.rarities
    ), matrix


def _with_new_levels(column: Column, raw: RawColumn) -> Column:
    if column.withheld:
        return infer(raw, categorical=True)
    coded = as_coded(raw)
    new = [cell for cell in coded.cells if column.codes.find(cell) is None]
    if column.kind == "ordered":
        if not new:
            return column
        raise CellError(
            f"is ordered, and {quote(new[0])} has no place in the order that it had at fit. Declare every "
            "level from the start, or fit another forest and join the two with quickwood.merge."
        )
    added = [
        label for label in infer(coded, categorical=True).labels or () if column.codes.match(label) is None
    ]
    if not added:
        # Sorting again could change the codes of a loaded model, and with them the checksum of its rows.
        return column
    return replace(column, labels=tuple(find_levels([*(column.labels or ()), *added], ordered=False)))


def _assemble(names: list[str] | None, learnt: list[tuple[Column, np.ndarray]]) -> tuple[Schema, Matrix]:
    special = {index: column for index, (column, _) in enumerate(learnt) if column != NUMBER}
    matrix = stack([values for _, values in learnt])
    return Schema(len(learnt), names, special, find_columns_with_missing(matrix)), matrix


def find_columns_with_missing(matrix: Any) -> list[int]:
    """The columns that hold NaN. A minimum finds them with no copy, and over the whole array is quickest."""
    if sparse.issparse(matrix):
        places = np.flatnonzero(np.isnan(matrix.data))
        return (np.unique(np.searchsorted(matrix.indptr, places, "right")) - 1).tolist()
    return np.flatnonzero(np.isnan(matrix.min(axis=0))).tolist() if np.isnan(matrix.min()) else []


def categorical_rules(features: Any, n_features: int, names: list[str] | None) -> list[bool | None]:
    """For each column, whether `categorical_features` insists on levels, forbids them, or leaves it open."""
    if features is None:
        return [False] * n_features
    by_dtype = isinstance(features, str) and features == "from_dtype"
    listed = set() if by_dtype else _listed(features, n_features, names)
    return [True if index in listed else None for index in range(n_features)]


def _listed(features: Any, n_features: int, names: list[str] | None) -> set[int]:
    """The indices of the columns that `categorical_features` lists."""
    invalid = ValueError(
        "categorical_features must be an array-like of bool, int or str (a mask, indices or column names), "
        f"or else 'from_dtype' or None. Got {quote(features)} instead."
    )
    if isinstance(features, str | bytes | Mapping) or not isinstance(features, Iterable):
        raise invalid
    items = list(features)
    if all(isinstance(item, str) for item in items):
        if items and names is None:
            raise ValueError(
                f"categorical_features names {str(items[0])!r}, but X has no column names. "
                "Pass a data frame, or list indices."
            )
        index_of = {name: index for index, name in enumerate(names or ())}
        if unknown := [str(item) for item in items if item not in index_of]:
            raise ValueError(
                f"categorical_features names {quote(unknown)}, but X has the columns {quote(names)}."
            )
        return {index_of[item] for item in items}
    if all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(items)}, but X has {n_features} columns. "
                "A boolean mask must have shape (n_features,)."
            )
        return set(np.flatnonzero(items).tolist())
    if not all(isinstance(item, int | np.integer) and not isinstance(item, bool) for item in items):
        raise invalid
    if outside := [int(item) for item in items if not -n_features <= item < n_features]:
        raise ValueError(
            f"categorical_features lists index {outside[0]}, but X has {n_features} columns. "
            "Indices must be in [0, n_features - 1], or count back from -1."
        )
    return {int(item) % n_features for item in items}
