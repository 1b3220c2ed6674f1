"""The rows, targets and weights of one fit, read and checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from .._core import Booster, Model, Training
from .._table import Matrix, Schema, learn, read_labels, read_numbers, read_weights
from .._table.cells import builtin
from .._table.names import column_name
from .._table.precision import Precision
from .._table.rarity import Rarity, unite_rarities
from .._table.targets import label_key
from .._table.warning import warn
from .checks import NOT_NEGATIVE, Constraint, check
from .estimator import native


@dataclass
class Problem:
    """What a fit learns from."""

    schema: Schema
    matrix: Matrix
    """Compressed by column if it is sparse."""
    y: np.ndarray
    """Numbers or class codes, with a column for each output."""
    labels: list[np.ndarray] | None
    """The classes of each output, or None for regression."""
    weights: np.ndarray | None
    has_class_weights: bool = False
    """Whether `weights` include a factor for each class."""

    @staticmethod
    def read(
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        owner: str,
        has_classes: bool,
        learn_table: Callable[..., tuple[Schema, Matrix]],
        labels: list[np.ndarray] | None = None,
    ) -> "Problem":
        """`learn_table(X, owner=owner)` gives the schema and the matrix. `labels` fixes the classes."""
        schema, matrix = learn_table(X, owner=owner)
        if sparse.issparse(matrix):
            matrix = sparse.csc_array(matrix)
        n_rows = matrix.shape[0]
        if not has_classes:
            y = read_numbers(y, n_rows, owner=owner)
        elif labels is None:
            labels, y = read_labels(y, n_rows, owner=owner)
            _warn_of_quantities(labels, n_rows)
        else:
            codes = known_codes(y, n_rows, labels, owner)
            if np.isnan(codes).any():
                raise ValueError(
                    f"Row {np.isnan(codes).any(axis=1).argmax()} of y holds a class that the earlier trees "
                    "do not know. Fit afresh, with warm_start=False."
                )
            y = codes.astype(np.uint32)
        return Problem(schema, matrix, y, labels, read_weights(sample_weight, n_rows))

    @property
    def n_outputs(self) -> int:
        """The number of columns in y."""
        return int(self.y.shape[1])

    @property
    def n_classes(self) -> int:
        """The number of classes of the first output, or 0 for regression."""
        return 0 if self.labels is None else len(self.labels[0])

    @property
    def n_counted(self) -> int:
        """The number of rows whose weight is not zero."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def counted_rows(self) -> np.ndarray:
        """The indices of the rows whose weight is not zero."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    @property
    def categorical(self) -> list[tuple[int, int]]:
        """The index and the number of levels of each unordered category."""
        counts = self.schema.level_counts
        return [(index, counts[index]) for index in self.schema.unordered]

    @cached_property
    def by_row(self) -> Matrix:
        """The matrix as prediction takes it."""
        return sparse.csr_array(self.matrix) if sparse.issparse(self.matrix) else self.matrix

    @property
    def outcomes(self) -> Any:
        """The targets as the core takes them."""
        return self.y if self.labels is None else (self.y, [len(labels) for labels in self.labels])

    @cached_property
    def rarities(self) -> dict[int, Rarity]:
        """For each column that has levels, how rare they are among the rows that have any weight."""
        rows = slice(None) if self.weights is None else self.weights > 0
        counts = self.schema.level_counts.items()
        return {index: Rarity.of(self.matrix[rows, index], n_levels) for index, n_levels in counts}

    @cached_property
    def identifiers(self) -> list[int]:
        """The category columns in which no level repeats."""
        return self.schema.with_notes(rarities=self.rarities).identifiers if self.rarities else []

    def warn_if_aggregated(self) -> None:
        """Warn if the columns that are ignored as identifiers look like the keys of a summary table."""
        if not (identifiers := self.identifiers):
            return
        weights = None if self.has_class_weights else self.weights
        weights_are_counts = weights is not None and weights.max() > 1 and not np.any(weights % 1)
        if weights_are_counts or len(identifiers) == self.schema.n_features:
            names = None if self.schema.names is None else self.schema.names.tolist()
            warn(
                f"{column_name(names, identifiers[0])} is ignored as an identifier, since none of "
                "its levels occurs twice. If each row sums up several cases, fit on the cases, or give the "
                "column as numeric codes. Otherwise drop it."
            )

    def schema_of(self, model: Model, training: Training | Booster, n_jobs: int | None) -> Schema:
        """The schema, with notes on these rows and on the trees' splits that float32 cannot follow."""
        precision = self.schema.precision
        if self.matrix.dtype != np.float32:
            found = precision._replace(merged=tuple(training.merged_splits(model, n_jobs)))
            precision = Precision.unite([precision, found])
        rarities = unite_rarities([self.schema.rarities, self.rarities])
        return self.schema.with_notes(precision=precision, rarities=rarities)

    def rank(self, bins: tuple[int, str] | None, ignored: list[int], n_jobs: int | None) -> Training:
        """The problem as the core holds it, with values replaced by their ranks.

        `bins` is `max_bins` and `binning`, if numeric columns are binned. No tree splits the `ignored`
        columns.
        """
        x = native(self.matrix)
        return Training(x, self.outcomes, self.weights, self.categorical, ignored, bins, n_jobs)

    def weigh_classes(self, class_weight: Any, *, by_weight: bool) -> None:
        """Multiply the weights by the classes'. `by_weight` balances the classes' weights, not their rows."""
        if class_weight is None or self.labels is None:
            return
        rules = class_weight
        if isinstance(class_weight, str) or (isinstance(class_weight, Mapping) and self.n_outputs == 1):
            rules = [class_weight] * self.n_outputs
        elif isinstance(class_weight, Mapping) or not all(isinstance(rule, Mapping) for rule in rules):
            raise ValueError(
                "For multi-output, class_weight should be a list of dicts, or the string 'balanced'."
                if self.n_outputs > 1
                else f"class_weight must be a dict of {{label: weight}} or 'balanced'. Got {class_weight!r}."
            )
        if len(rules) != self.n_outputs:
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of outputs. "
                f"Got {len(rules)} element(s) while having {self.n_outputs} outputs."
            )
        given = np.ones(len(self.y)) if self.weights is None else self.weights
        weights = given.copy()
        for rule, labels, codes in zip(rules, self.labels, self.y.T, strict=True):
            if isinstance(rule, str):
                row_sizes = given / given.max() if by_weight else given > 0
                sums = np.bincount(codes, row_sizes, len(labels))
                # Every class that has rows gets the same total. One that has none gets the factor 0.
                factors = sums.sum() / np.count_nonzero(sums) / np.where(sums > 0, sums, np.inf)
            else:
                factors = np.array(
                    by_class(rule, labels, "class_weight", NOT_NEGATIVE, default=1.0), np.float64
                )
            weights *= factors[codes]
        if not (np.isfinite(weights).all() and weights.any()):
            raise ValueError(
                f"class_weight must leave the weights finite and not all zero. Got {class_weight!r}."
            )
        self.weights = weights
        self.has_class_weights = True


def _warn_of_quantities(labels: list[np.ndarray], n_rows: int) -> None:
    """scikit-learn's warning, on its terms, for integers that were meant for a regressor."""
    if n_rows > 20 and any(len(classes) > max(2, round(n_rows / 2)) for classes in labels):
        warn(
            "The number of unique classes is greater than 50% of the number of samples. `y` could "
            "represent a regression problem, not a classification problem."
        )


def warn_if_column_vector(y: Any) -> None:
    """scikit-learn's warning, for an estimator of one output whose y has the shape (n_rows, 1)."""
    if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn(message, DataConversionWarning)


def by_class(
    values: Mapping[Any, Any], labels: np.ndarray, name: str, constraint: Constraint, default: Any = None
) -> list[Any]:
    """Each class's entry in a parameter that is keyed by label. Without a default, each must have one."""
    for key, value in values.items():
        check("a classifier", f"{name}[{key!r}]", value, (constraint,))
    keys = [label_key(label) for label in labels]
    given = {label_key(label): value for label, value in values.items()}
    absent = [builtin(label) for label, key in zip(labels, keys, strict=True) if key not in given]
    # A fold may lack a class, so a spare key is a mistake only when a class also has none.
    has_spare_key = len(keys) - len(absent) < len(values)
    if absent and (default is None or has_spare_key):
        raise ValueError(f"The classes, {absent}, are not in {name}, whose keys are {list(values)}.")
    return [given.get(key, default) for key in keys]


def known_codes(y: Any, n_rows: int, known: list[np.ndarray], owner: str) -> np.ndarray:
    """The index of each label of y among the known classes of its output, or NaN: shape (rows, outputs)."""
    labels, codes = read_labels(y, n_rows, owner=owner)
    if len(labels) != len(known):
        raise ValueError(f"y has {len(labels)} outputs, but {owner} was fitted on {len(known)}.")
    columns = []
    for found, expected, column in zip(labels, known, codes.T, strict=True):
        index_of = {label_key(label): index for index, label in enumerate(expected)}
        indices = np.array([index_of.get(label_key(label), np.nan) for label in found], np.float64)
        columns.append(indices[column])
    return np.stack(columns, axis=1)


def learn_afresh(categorical_features: Any, X: Any, *, owner: str) -> tuple[Schema, Matrix]:
    """The schema of a first fit, with a note of whether X came in float32, and the matrix."""
    schema, matrix = learn(X, categorical_features, owner=owner)
    given = X if isinstance(X, np.ndarray) or sparse.issparse(X) else matrix
    return schema.with_notes(precision=Precision(given.dtype == np.float32)), matrix
