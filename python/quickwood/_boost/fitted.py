"""A fitted booster's state, and its predictions: from all the rounds, or after each one.

A *score* is one raw output of the model. There is one for a plain regression or for two classes, and
otherwise one for each class, column of y or quantile. A round adds one tree to each score. A link function
turns the scores into *values*: probabilities, or predicted targets.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import d2_pinball_score

from .._model.binary_trees import BinaryTrees
from .._model.docstrings import Attribute
from .._model.predictions import Classifier, Regressor
from .._table import read_numbers, read_weights
from .baseline import init_scores


class Boosted(BinaryTrees):
    """A model whose scores are a bias plus a sum of trees."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (Attribute("n_trees_per_iteration_", "int"),)
    _fitted_privates: ClassVar[tuple[str, ...]] = ("_init", "_estimators")

    # A round's randomness follows from the seed and its number, so a warm start goes on from the seed.
    _seed: int
    # The next three describe the last fit, whatever `set_params` has done since.
    _loss_name: str
    _quantiles: list[float]
    _learning_rate: float
    # The "training" and "validation" losses before the first round and after each. A warm start on other
    # rows begins them again, so they end with the last round, but may not reach back to the first.
    _losses: dict[str, list[float]]
    # The fitted `init` estimator, whose scores are added to those of `_model`.
    _init: Any = None

    @property
    def _n_scores(self) -> int:
        return self._fitted_model().n_scores()

    @property
    def _n_rounds(self) -> int:
        return len(self._fitted_model()) // self._n_scores

    @property
    def _score_scale(self) -> float:
        """`decision_function` over the raw score. The exponential loss defines it as half the log-odds."""
        return 0.5 if self._loss_name == "exponential" else 1.0

    @property
    def _sorts_rows(self) -> bool:
        """Whether each row's predictions are sorted, so that its quantiles never cross."""
        return len(self._quantiles) > 1

    def _raw_scores(self, X: Any) -> np.ndarray:
        """Shape (rows, scores)."""
        scores = self._fitted_model().raw_scores(self._encode(X), self.n_jobs)
        if self._init is not None:
            scores += init_scores(self._init, X, self._labels)
        return scores

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        """The raw scores after each round. The last has the bits of `_raw_scores`."""
        model = self._fitted_model()
        rows = self._encode(X)
        bias = np.array(model.bias())
        start = 0.0 if self._init is None else init_scores(self._init, X, self._labels)
        sums: Any = 0.0
        for index in range(self._n_rounds):
            sums = sums + model.round_sums(rows, index, index + 1, self.n_jobs)
            yield sums + bias + start

    def _link(self, scores: np.ndarray) -> np.ndarray:
        return self._fitted_model().link(scores)

    def _values_of(self, scores: np.ndarray) -> np.ndarray:
        """The probabilities or targets that raw scores stand for: shape (rows, channels)."""
        values = self._link(scores)
        return np.sort(values, axis=1) if self._sorts_rows else values

    def _core_predicts(self) -> bool:
        """Whether the core's model gives the finished predictions, so that no raw scores are needed."""
        self._fitted_model()  # An unfitted model has no `_quantiles`, and must raise NotFittedError.
        return self._init is None and not self._sorts_rows

    def _predict_values(self, X: Any) -> np.ndarray:
        if self._core_predicts():
            return self._fitted_model().predict(self._encode(X), False, self.n_jobs)
        return self._values_of(self._raw_scores(X))

    def _predict_class_indices(self, X: Any) -> np.ndarray:
        if self._core_predicts():
            return self._fitted_model().predict_classes(self._encode(X), False, self.n_jobs)
        indices: np.ndarray = self._predict_values(X).argmax(axis=1)
        return indices

    def apply(self, X: Any) -> np.ndarray:
        """Return the index of the leaf that each row of X reaches in each tree.

        Returns
        -------
        ndarray of shape (n_rows, n_rounds) or (n_rows, n_rounds, n_trees_per_iteration_)
            The last axis is left out if a round has one tree.
        """
        leaves = self._fitted_model().apply(self._encode(X), self.n_jobs).astype(np.intp)
        return leaves if self._n_scores == 1 else leaves.reshape(len(leaves), -1, self._n_scores)

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a round: one for each output or quantile, and one for each class if there
        are more than two.
        """
        return self._n_scores


class BoostedClassifier(Classifier, Boosted):
    """The predictions of a booster for classes."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the raw score of each row, which is the sum of the trees before it becomes a probability.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to predict, as in `predict`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            For two classes, the log-odds of the second, or half of that with `loss="exponential"`. For more
            classes, scores whose softmax is `predict_proba(X)`.
        """
        return self._decisions_of(self._raw_scores(X))

    def _decisions_of(self, scores: np.ndarray) -> np.ndarray:
        return scores.ravel() * self._score_scale if scores.shape[1] == 1 else scores

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function(X)` as it was after each round."""
        for scores in self._staged_scores(X):
            yield self._decisions_of(scores)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba(X)` as it was after each round."""
        for scores in self._staged_scores(X):
            yield self._values_of(scores)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict(X)` as it was after each round."""
        for probabilities in self.staged_predict_proba(X):
            yield self.classes_.take(probabilities.argmax(axis=1))


class BoostedRegressor(Regressor, Boosted):
    """The predictions of a booster for numbers."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("n_outputs_", "int", "The number of columns of y, or of quantiles if there are several."),
    )

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict(X)` as it was after each round."""
        for scores in self._staged_scores(X):
            values = self._values_of(scores)
            yield values.ravel() if self.n_outputs_ == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² of `predict(X)` against the true targets y, optionally weighted by row.

        With several outputs, it is the mean of their R². With several quantiles, it is the mean of their
        `sklearn.metrics.d2_pinball_score`, which is also 1 for a perfect model and 0 for the best constant.
        """
        self._fitted_model()
        if not self._sorts_rows:
            return super().score(X, y, sample_weight)
        predictions = self.predict(X)
        truth = read_numbers(y, len(predictions), owner=type(self).__name__)
        weights = read_weights(sample_weight, len(truth))
        scores = [
            d2_pinball_score(truth, column, sample_weight=weights, alpha=quantile)
            for column, quantile in zip(predictions.T, self._quantiles, strict=True)
        ]
        return float(np.mean(scores))
