"""Early stopping by one of scikit-learn's scorers, which is called after every round."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from .._core import Booster, Model, has_stalled, hold_out
from .._model.problem import Problem
from .fitted import Boosted
from .run import Curves, Run
from .validation import Split, Table

# Scorers are slow beside a round of boosting, so they get at most this many training rows, as in
# scikit-learn.
_MAX_TRAINING_ROWS = 10_000


class _Stage(Boosted):
    """A booster in training, as a scorer sees it.

    It predicts the scorer's rows from the scores that training keeps, and not by walking all the trees
    again, which would make the cost of a fit quadratic in its rounds.
    """

    _rows: Any
    _scores: np.ndarray
    # Any model with the right bias and link.
    _head: Model
    # Builds the model of this stage. It is None before the first round.
    _build_model: Callable[[], Model] | None

    def _fitted_model(self) -> Model:
        return self._head if self._build_model is None else self._build_model()

    def _raw_scores(self, X: Any) -> np.ndarray:
        if X is self._rows:
            return self._scores.copy()
        scores = super()._raw_scores(X)
        return np.full_like(scores, self._head.bias()) if self._build_model is None else scores

    def _link(self, scores: np.ndarray) -> np.ndarray:
        return self._head.link(scores)

    def _predict_values(self, X: Any) -> np.ndarray:
        return self._values_of(self._raw_scores(X))

    def _predict_class_indices(self, X: Any) -> np.ndarray:
        indices: np.ndarray = self._predict_values(X).argmax(axis=1)
        return indices


@cache
def _stage_class(estimator_class: type) -> Any:
    return type(estimator_class.__name__, (_Stage, estimator_class), {})


class _ScoredRows(NamedTuple):
    """A scorer's arguments for the training rows or the validation rows."""

    X: Any
    y: np.ndarray
    options: dict[str, np.ndarray]
    places: np.ndarray
    """Where the rows are in `Booster.scores`, which has only the rows of positive weight."""

    @staticmethod
    def of(problem: Problem, table: Table, rows: np.ndarray, needs_table: bool) -> "_ScoredRows":
        y = problem.y[rows, 0] if problem.n_outputs == 1 else problem.y[rows]
        return _ScoredRows(
            X=table.select(rows).take() if needs_table else np.zeros((len(rows), 1)),
            y=y if problem.labels is None else problem.labels[0][y],
            options={} if problem.weights is None else {"sample_weight": problem.weights[rows]},
            places=np.searchsorted(problem.counted_rows, rows),
        )


def _choose_rows(split: Split, seed: int, needs_table: bool) -> dict[str, _ScoredRows]:
    training = split.training
    rows = training.counted_rows
    if len(rows) > _MAX_TRAINING_ROWS:
        rows = np.flatnonzero(hold_out(training.outcomes, training.weights, None, _MAX_TRAINING_ROWS, seed))
    scored = _ScoredRows.of(training, split.training_table, rows, needs_table)
    # Weights that only mark the held-out rows are no concern of the scorer's.
    sets = {"training": scored if split.is_weighted else scored._replace(options={})}
    if split.validation is not None and split.validation_table is not None:
        rows = split.validation.counted_rows
        sets["validation"] = _ScoredRows.of(split.validation, split.validation_table, rows, needs_table)
    return sets


class Scoring:
    """Scores each stage of a fit, and says when the score has stopped rising."""

    def __init__(self, unfinished: Boosted, run: Run, booster: Booster, tol: float) -> None:
        """`unfinished` has all of the fitted state but the trees."""
        assert run.stopping is not None
        scoring = run.stopping.scoring
        self._scorer = _own_score if scoring is None else get_scorer(scoring)
        self._patience = run.stopping.patience
        self._tol = tol
        self._watched = run.split.watched
        self._booster = booster
        estimator_class: type = type(unfinished)
        self._stage = object.__new__(_stage_class(estimator_class))
        vars(self._stage).update(vars(unfinished))
        # Only a user's own function can look at X.
        self._sets = _choose_rows(run.split, run.seed, needs_table=callable(scoring))
        self._first_scores = self._current_scores()
        # The watched scores, negated as the core's rule takes them, and the largest in size.
        self._losses: list[float] = []
        self._scale = 0.0
        self.curves: Curves = {"training": [], "validation": []}
        """The scores before the first round of this fit, and after each round."""

    def resume(self, earlier: Model, curves: Curves) -> None:
        """Go on from an earlier fit. Its scores count only if they are of the same rows and metric."""
        self._stage._head = earlier
        self._record(self._first_scores, lambda: earlier)
        if curves[self._watched][-1:] == self.curves[self._watched]:
            self._losses.clear()
            for score in curves[self._watched]:
                self._watch(score)

    def record_round(self) -> None:
        """Score the round that has just been grown."""
        if not self.curves["training"]:
            # The stage before the first round has waited for a model, whose link it needs.
            self._stage._head = self._booster.model()
            self._record(self._first_scores, None)
        self._record(self._current_scores(), self._booster.model)

    def is_stopped(self) -> bool:
        """Whether the last rounds have all failed to raise the score."""
        if len(self._losses) <= self._patience:
            return False
        # `tol` is a fraction of the first entry. Scores such as R² start at 0, so the largest goes there.
        return has_stalled([self._scale, *self._losses[-self._patience - 1 :]], self._patience, self._tol)

    def _watch(self, score: float) -> None:
        self._losses.append(-score)
        if math.isfinite(score):
            self._scale = max(self._scale, abs(score))

    def _current_scores(self) -> dict[str, np.ndarray]:
        return {
            name: self._booster.scores(name == "validation")[rows.places] for name, rows in self._sets.items()
        }

    def _record(self, scores: dict[str, np.ndarray], build_model: Callable[[], Model] | None) -> None:
        stage = self._stage
        stage._build_model = build_model
        for name, rows in self._sets.items():
            stage._rows = rows.X
            stage._scores = scores[name]
            score = self._scorer(stage, rows.X, rows.y, **rows.options)
            if not isinstance(score, int | float | np.number) or np.isnan(score):
                raise ValueError(f"scoring must give a number, but it gave {score!r} for the {name} rows.")
            self.curves[name].append(float(score))
        self._watch(self.curves[self._watched][-1])


def _own_score(estimator: Any, X: Any, y: np.ndarray, **options: np.ndarray) -> Any:
    return estimator.score(X, y, **options)
