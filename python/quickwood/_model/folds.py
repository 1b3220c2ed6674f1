"""The folds of cross-validated pruning."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._table import read_groups
from .checks import LIST, Kind, is_int, whole
from .problem import Problem

CV = (whole(2), Kind("a splitter", lambda cv: hasattr(cv, "split") and not isinstance(cv, str)), LIST)
# How many standard errors above the lowest cross-validated error each rule accepts.
STD_ERRORS = {"cv": 1.0, "cv_min": 0.0}
# Each fold lists every row, so many folds are for small data only.
_FEW_FOLDS, _MAX_LISTED_ROWS = 100, 10**8


def make_folds(cv: Any, problem: Problem, seed: int) -> list[list[np.ndarray]]:
    """The training and held-out rows of each fold."""
    n_rows = len(problem.y)
    if hasattr(cv, "split"):
        y = problem.y[:, 0] if problem.n_outputs == 1 else problem.y
        cv = cv.split(problem.by_row, y)
    elif is_int(cv):
        if problem.n_counted < 2:
            raise ValueError("Cross-validated pruning needs at least 2 rows, but n_samples=1.")
        rows = np.arange(n_rows) if problem.weights is None else np.flatnonzero(problem.weights)
        rows = np.random.RandomState(seed).permutation(rows)
        if problem.labels is not None:
            rows = rows[np.argsort(problem.y[rows, 0], kind="stable")]
        # Dealing the rows out in turn gives each fold its share of each class.
        cv = _by_number(rows, np.arange(len(rows)) % min(cv, len(rows)))
    folds = list(cv)
    if folds and all(np.isscalar(fold) or not isinstance(fold, Iterable) for fold in folds):
        if len(folds) != n_rows:
            raise ValueError(f"cv gives the folds of {len(folds)} rows, but X has {n_rows}.")
        folds = _by_number(np.arange(n_rows), read_groups(folds, n_rows, "cv"))
    if not folds:
        raise ValueError("cv gives no folds. A generator is spent after one fit: pass the splitter itself.")
    if not all(hasattr(fold, "__len__") and len(fold) == 2 for fold in folds):
        raise ValueError("cv must give (train, test) pairs of row indices, or each row's fold number.")
    return [[_indices(part, n_rows) for part in fold] for fold in folds]


def _by_number(rows: np.ndarray, numbers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    distinct = np.unique(numbers)
    if len(distinct) > (most := max(_FEW_FOLDS, _MAX_LISTED_ROWS // len(rows))):
        raise ValueError(f"cv gives {len(distinct)} folds; the most for {len(rows)} rows is {most}.")
    return [(rows[numbers != number], rows[numbers == number]) for number in distinct]


def _indices(rows: Any, n_rows: int) -> np.ndarray:
    try:
        return np.arange(n_rows, dtype=np.uintp)[np.asarray(rows)].ravel()
    except IndexError as error:
        raise ValueError(f"cv does not index the {n_rows} rows of X: {error}") from None
