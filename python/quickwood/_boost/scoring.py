"""Early stopping by one of scikit-learn's scorers, which is called after every round."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from .._core import Booster, Model, hold_out
from .._model.problem import Problem
from .._table.cells import quote
from .fitted import Boosted
from .run import Curves, Run
from .validation import Split, Table
from .watching import Watcher

# Scorers are slow beside a round of boosting, so they get at most this many training rows, as in
# scikit-learn.
_MAX_TRAINING_ROWS = 10_000


class _Stage(Boosted):
    """A booster in training, as a scorer sees it.

    It predicts the scorer's rows from the scores that training keeps, and not by walking all the trees
    again, which would make the cost of a fit quadratic in its rounds.
    """

    # The estimator with all of its fitted state but the trees.
    _unfinished_model: Boosted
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

    def _core_predicts(self) -> bool:
        return False

    # A scorer may keep the best model so far, as a copy, a pickle or a file.

    def __copy__(self) -> Any:
        """An ordinary estimator with the rounds so far. Before the first round, it has that round already."""
        snapshot: Any = object.__new__(type(self._unfinished_model))
        no_losses: Curves = {"training": [], "validation": []}
        vars(snapshot).update(vars(self._unfinished_model), _model=self._fitted_model(), _losses=no_losses)
        return snapshot

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return copy.copy, (copy.copy(self),)

    def save(self, *arguments: Any, **options: Any) -> None:
        copy.copy(self).save(*arguments, **options)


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


class ScorerWatcher(Watcher):
    """Gives each stage of a fit to a scorer."""

    def __init__(self, run: Run, booster: Booster, tol: float, earlier: Curves, unfinished: Boosted) -> None:
        """`unfinished` has all of the fitted state but the trees."""
        super().__init__(run, booster, tol)
        assert run.stopping is not None
        scoring = run.stopping.scoring
        self._scorer = _own_score if scoring is None else get_scorer(scoring)
        estimator_class: type = type(unfinished)
        self._stage = object.__new__(_stage_class(estimator_class))
        vars(self._stage).update(vars(unfinished), _unfinished_model=unfinished)
        # Only a user's own function can look at X.
        self._sets = _choose_rows(run.split, run.seed, needs_table=callable(scoring))
        self._first_scores = self._current_scores()
        if (model := run.earlier) is not None:
            self._stage._head = model
            self._record(self._first_scores, lambda: model)
            self._take_over(earlier)

    def record_round(self) -> None:
        if not self.curves["training"]:
            # The stage before the first round has waited for a model, whose link it needs.
            self._stage._head = self._booster.model()
            self._record(self._first_scores, None)
        self._record(self._current_scores(), self._booster.model)

    def _current_scores(self) -> dict[str, np.ndarray]:
        return {
            name: self._booster.scores(name == "validation")[rows.places] for name, rows in self._sets.items()
        }

    def _record(self, scores: dict[str, np.ndarray], build_model: Callable[[], Model] | None) -> None:
        stage = self._stage
        stage._build_model = build_model
        results = {}
        for name, rows in self._sets.items():
            stage._rows = rows.X
            stage._scores = scores[name]
            try:
                score = self._scorer(stage, rows.X, rows.y, **rows.options)
                if not isinstance(score, int | float | np.number) or np.isnan(score):
                    raise ValueError(f"scoring must give a number, but it gave {score!r}.")
            except Exception as error:
                error.add_note(_advice(name, rows, stage._labels))
                raise
            results[name] = float(score)
        self._add_stage(results)


def _advice(name: str, rows: _ScoredRows, labels: list[np.ndarray] | None) -> str:
    """What to add to a scorer's error, whose own words say nothing of early stopping."""
    weights = ", sample_weight=..." if rows.options else ""
    call = f"Early stopping called scoring(estimator, X, y{weights}) on the {name} rows."
    absent = [] if labels is None else labels[0][~np.isin(labels[0], rows.y)].tolist()
    if absent:
        return (
            f'{call} They lack the classes {quote(absent)}. Use scoring="loss", which does not need every '
            "class, or validate on more rows."
        )
    return f"{call} To use a metric, or to set its options such as pos_label, pass make_scorer(metric, ...)."


def _own_score(estimator: Any, X: Any, y: np.ndarray, **options: np.ndarray) -> Any:
    return estimator.score(X, y, **options)
