"""`score`, which reads y as `fit` does. scikit-learn's metrics refuse object arrays and others."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from .._table import read_labels, read_numbers, read_weights
from .._table.cells import builtin, quote
from .problem import known_codes


class ScoresClasses(ClassifierMixin):
    """Gives a classifier its `score`."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on X and y. With several outputs, a row is right only if all its outputs are."""
        predictions, owner = self.predict(X), type(self).__name__
        n_rows = len(predictions)
        classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        truth = known_codes(y, n_rows, classes, owner)
        for output in np.flatnonzero(np.isnan(truth).all(axis=0)):
            found, known = read_labels(y, n_rows, owner=owner)[0][output][0], classes[output][0]
            if isinstance(found, str) != isinstance(known, str):
                raise ValueError(
                    f"y holds labels such as {quote(builtin(found))}, but {owner} was fitted on labels such "
                    f"as {quote(builtin(known))}. Give y the type that it had at fit."
                )
        is_right = (truth == known_codes(predictions, n_rows, classes, owner)).all(axis=1)
        return float(np.average(is_right, weights=read_weights(sample_weight, n_rows)))


class ScoresNumbers(RegressorMixin):
    """Gives a regressor its `score`."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on X and y, averaged over the outputs."""
        predictions = self.predict(X)
        truth = read_numbers(y, len(predictions), owner=type(self).__name__)
        return float(r2_score(truth, predictions, sample_weight=read_weights(sample_weight, len(truth))))
