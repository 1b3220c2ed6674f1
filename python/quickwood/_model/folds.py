"""The parameters and the folds of cross-validated pruning."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._table import read_groups
from .checks import LIST, NOT_NEGATIVE, Constraint, integers, is_int, one_of
from .parameters import Parameter
from .problem import Problem

# How many standard errors above the lowest cross-validated error each rule accepts.
STD_ERRORS = {"cv": 1.0, "cv_min": 0.0}
# Each fold lists every row. More than `_FEW_FOLDS` are allowed only while the lists stay under about 1 GB.
_FEW_FOLDS = 100
_MAX_LISTED_ROWS = 10**8

_SPLITTER = Constraint("a splitter", lambda cv: hasattr(cv, "split") and not isinstance(cv, str))

CCP_ALPHA_OR_CV = Parameter(
    accepts=(NOT_NEGATIVE, one_of(*STD_ERRORS)),
    type='float, "cv" or "cv_min"',
    doc="The cost of a leaf in cost-complexity pruning. Larger values prune more, and 0 does not prune. "
    '"cv_min" picks the value with the lowest cross-validated error, and "cv" picks the smallest tree '
    "within one standard error of that.",
)
CV = Parameter(
    accepts=(integers(2), _SPLITTER, LIST),
    type="int, splitter or list",
    doc='The folds for `ccp_alpha="cv"` or `"cv_min"`: a number of shuffled folds (stratified for classes), '
    "a scikit-learn splitter, a list of (train, test) indices, or each row's fold number.",
)


def make_folds(cv: Any, problem: Problem, seed: int) -> list[list[np.ndarray]]:
    """The training rows and the held-out rows of each fold."""
    n_rows = len(problem.y)
    if hasattr(cv, "split"):
        y = problem.y[:, 0] if problem.n_outputs == 1 else problem.y
        cv = cv.split(problem.by_row, y)
    elif is_int(cv):
        cv = _shuffled_folds(cv, problem, seed)
    folds = list(cv)
    are_fold_numbers = all(np.isscalar(fold) or not isinstance(fold, Iterable) for fold in folds)
    if folds and are_fold_numbers:
        if len(folds) != n_rows:
            raise ValueError(f"cv gives the folds of {len(folds)} rows, but X has {n_rows}.")
        folds = _folds_by_number(np.arange(n_rows), read_groups(folds, n_rows, "cv"))
    if not folds:
        raise ValueError("cv gives no folds. A generator is spent after one fit: pass the splitter itself.")
    if not all(hasattr(fold, "__len__") and len(fold) == 2 for fold in folds):
        raise ValueError("cv must give (train, test) pairs of row indices, or each row's fold number.")
    return [[_row_indices(part, n_rows) for part in fold] for fold in folds]


def _shuffled_folds(n_folds: int, problem: Problem, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if problem.n_counted < 2:
        raise ValueError("Cross-validated pruning needs at least 2 rows, but n_samples=1.")
    rows = np.random.RandomState(seed).permutation(problem.counted_rows)
    if problem.labels is not None:
        rows = rows[np.argsort(problem.y[rows, 0], kind="stable")]
    # Dealing the rows out in turn gives each fold its share of each class.
    return _folds_by_number(rows, np.arange(len(rows)) % min(n_folds, len(rows)))


def _folds_by_number(rows: np.ndarray, numbers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    distinct = np.unique(numbers)
    max_folds = max(_FEW_FOLDS, _MAX_LISTED_ROWS // len(rows))
    if len(distinct) > max_folds:
        raise ValueError(f"cv gives {len(distinct)} folds; the most for {len(rows)} rows is {max_folds}.")
    return [(rows[numbers != number], rows[numbers == number]) for number in distinct]


def _row_indices(rows: Any, n_rows: int) -> np.ndarray:
    try:
        return np.arange(n_rows, dtype=np.uintp)[np.asarray(rows)].ravel()
    except IndexError as error:
        raise ValueError(f"cv does not index the {n_rows} rows of X: {error}") from None
