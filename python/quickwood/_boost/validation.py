"""The validation rows of a fit: a table of their own, or rows that are held out of the training table."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._core import hold_out
from .._model.checks import is_int
from .._model.problem import Problem, known_codes
from .._table import Use, read_numbers, read_weights
from .._table.cells import quote
from .._table.warning import warn


class Table(NamedTuple):
    """Rows as the user gave them, for the user's own scorers and estimators."""

    X: Any
    rows: np.ndarray | None = None
    """The indices of the rows that are meant, or None for all."""

    def select(self, rows: np.ndarray) -> "Table":
        """Some of these rows."""
        return Table(self.X, rows if self.rows is None else self.rows[rows])

    def take(self) -> Any:
        """The rows, in a container like that of X."""
        if self.rows is None:
            return self.X
        if sparse.issparse(self.X):
            return self.X.tocsr()[self.rows]
        if isinstance(self.X, Mapping):
            return {name: _safe_indexing(column, self.rows) for name, column in self.X.items()}
        return _safe_indexing(self.X, self.rows)


class Split(NamedTuple):
    """The rows of a fit. Held-out rows stay in `training` with a weight of 0, which saves copying X."""

    training: Problem
    training_table: Table
    is_weighted: bool
    """Whether the user weighted the training rows, by row or by class."""
    validation: Problem | None = None
    validation_table: Table | None = None

    @property
    def held_out(self) -> np.ndarray | None:
        """The indices of the rows of X that are held out, or None if none are."""
        return None if self.validation_table is None else self.validation_table.rows

    @property
    def watched(self) -> str:
        """The rows that early stopping watches."""
        return "training" if self.validation is None else "validation"


def split_off(split: Split, size: float, groups: np.ndarray | None, seed: int) -> Split:
    """Hold out about `size` of the training rows, which is a count or a fraction."""
    problem = split.training
    if is_int(size) and size >= problem.n_counted:
        raise ValueError(
            f"validation_fraction={size} would leave no training rows, since there are {problem.n_counted}."
        )
    n_held = int(size) if is_int(size) else math.ceil(size * problem.n_counted)
    is_held = hold_out(problem.outcomes, problem.weights, groups, n_held, seed)
    held = np.flatnonzero(is_held)
    if len(held) == 0:
        if groups is not None:
            warn(
                "No group can be held out while every class keeps a training row, so early stopping watches "
                "the training loss. Pass more groups, or X_val."
            )
        return split
    weights = problem.weights
    validation = replace(
        problem,
        matrix=problem.by_row[held],
        y=problem.y[held],
        weights=None if weights is None else weights[held],
    )
    training = replace(problem, weights=np.where(is_held, 0.0, 1.0 if weights is None else weights))
    table = split.training_table.select(held)
    return split._replace(training=training, validation=validation, validation_table=table)


def with_given_rows(split: Split, X: Any, y: Any, sample_weight: Any, *, owner: str, unseen: str) -> Split:
    """Add validation rows that the user gave. They are read as rows to predict are."""
    if X is None or y is None:
        given, absent = ("y_val", "X_val") if X is None else ("X_val", "y_val")
        raise ValueError(f"{given} is provided, but {absent} was not provided.")
    problem = split.training
    schema = problem.schema.with_notes(rarities=problem.rarities)
    use = Use(splits=lambda index: index not in problem.identifiers, unseen=unseen)
    try:
        matrix = schema.encode(X, owner=owner, use=use)
        targets = _read_targets(y, matrix.shape[0], problem, owner)
        weights = read_weights(sample_weight, matrix.shape[0])
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from error
    validation = replace(problem, matrix=matrix, y=targets, weights=weights)
    return split._replace(validation=validation, validation_table=Table(X))


def _read_targets(y: Any, n_rows: int, training: Problem, owner: str) -> np.ndarray:
    if training.labels is None:
        numbers = read_numbers(y, n_rows, owner=owner)
        if numbers.shape[1] != training.n_outputs:
            raise ValueError(f"y_val has {numbers.shape[1]} columns, but y has {training.n_outputs}.")
        return numbers
    codes = known_codes(y, n_rows, training.labels, owner)
    if np.isnan(codes).any():
        raise ValueError(
            f"Row {np.isnan(codes).argmax()} of y_val holds a class that is not in y, whose classes are "
            f"{quote(training.labels[0].tolist())}."
        )
    return codes.astype(np.uint32)
