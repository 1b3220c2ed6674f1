"""`predict`, `predict_proba` and `score`, for every classifier and regressor.

`score` reads y as `fit` does, because scikit-learn's metrics reject some of it, such as object arrays.
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from .._table import read_labels, read_numbers, read_weights
from .._table.cells import builtin, quote
from .docstrings import Attribute
from .estimator import Estimator
from .problem import known_codes


class Classifier(ClassifierMixin, Estimator):
    """An estimator that predicts classes."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute(
            "classes_",
            "ndarray of shape (n_classes,)",
            "The sorted class labels, or a list of them by output.",
        ),
        Attribute("n_classes_", "int", "The number of classes, or an array of them by output."),
    )

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, data frame, sparse matrix, list of rows or dict, with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Labels from `classes_`.
        """
        indices = self._predict_class_indices(X)
        if self.n_outputs_ == 1:
            labels: np.ndarray = self.classes_.take(indices)
            return labels
        columns = [
            classes.take(indices[output :: self.n_outputs_]) for output, classes in enumerate(self.classes_)
        ]
        is_mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if is_mixed else None)

    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to predict, as in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`. Several outputs give a list of such arrays.
        """
        probabilities = self._predict_values(X)
        if self.n_outputs_ == 1:
            return probabilities
        return np.split(probabilities, np.cumsum(self.n_classes_)[:-1], axis=1)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithm of `predict_proba(X)`. A probability of 0 gives minus infinity."""
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            if self.n_outputs_ == 1:
                return np.log(probabilities)
            return [np.log(output) for output in probabilities]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)` against the true labels y, optionally weighted by row.

        With several outputs, a row counts as correct only if all its outputs are.
        """
        predictions = self.predict(X)
        owner = type(self).__name__
        n_rows = len(predictions)
        classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        truth = known_codes(y, n_rows, classes, owner)
        # An output in which no label is known has most likely changed its type, say from 1 to "1".
        for output in np.flatnonzero(np.isnan(truth).all(axis=0)):
            labels, _ = read_labels(y, n_rows, owner=owner)
            found = labels[output][0]
            known = classes[output][0]
            if isinstance(found, str) != isinstance(known, str):
                raise ValueError(
                    f"y holds labels such as {quote(builtin(found))}, but {owner} was fitted on labels such "
                    f"as {quote(builtin(known))}. Give y the type that it had at fit."
                )
        is_correct = (truth == known_codes(predictions, n_rows, classes, owner)).all(axis=1)
        return float(np.average(is_correct, weights=read_weights(sample_weight, n_rows)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags


class Regressor(RegressorMixin, Estimator):
    """An estimator that predicts numbers."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, data frame, sparse matrix, list of rows or dict, with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        values = self._predict_values(X)
        return values.ravel() if self.n_outputs_ == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² of `predict(X)` against the true targets y, optionally weighted by row.

        With several outputs, it is the mean of their R².
        """
        predictions = self.predict(X)
        truth = read_numbers(y, len(predictions), owner=type(self).__name__)
        return float(r2_score(truth, predictions, sample_weight=read_weights(sample_weight, len(truth))))
