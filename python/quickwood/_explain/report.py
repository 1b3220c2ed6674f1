"""How well a model predicts: a forest's `oob_report_`, and a booster's `report_`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._show.listing import Listed, Listing, format_number
from .._show.numbers import plural
from .._table.raw import distinct_values

# With more classes than this, a confusion matrix is too wide to print, and too fine to draw.
_MAX_PRINTED_CLASSES = 12
_MAX_DRAWN_CLASSES = 40
# The most classes or outputs that get a line.
_MAX_LINES = 40
# The columns of a table of outcomes.
_TRUE, _PREDICTED, _COUNT = range(3)


def count_outcomes(truth: np.ndarray, predicted: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """A `ClassReport`'s outcomes for one output, from each row's true and predicted class.

    With `counts`, each pair stands for that many rows.
    """
    if len(truth) == 0:
        return np.zeros((0, 3), np.int64)
    width = int(predicted.max()) + 1
    pairs, places = distinct_values(truth.astype(np.int64) * width + predicted)
    totals = np.bincount(places, counts).astype(np.int64)
    return np.column_stack([pairs // width, pairs % width, totals])


class ErrorSums:
    """The errors of a regressor's outputs, added up over any number of batches of rows."""

    def __init__(self, n_outputs: int) -> None:
        self.n_rows = 0
        # `_scatter` is the sum of the targets' squared distances from `_mean`.
        self._squared, self._absolute, self._mean, self._scatter = np.zeros((4, n_outputs))

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Count more rows. Both arrays have a column for each output."""
        if len(truth) == 0:
            return
        errors = np.abs(truth - predicted)
        self._squared += np.square(errors).sum(axis=0)
        self._absolute += errors.sum(axis=0)
        mean = truth.mean(axis=0)
        self._scatter += np.square(truth - mean).sum(axis=0)
        # Chan's update, which unlike a sum of squares loses nothing to a large offset in the targets.
        share = len(truth) / (self.n_rows + len(truth))
        shift = mean - self._mean
        self._scatter += shift * self.n_rows * share * shift
        self._mean += shift * share
        self.n_rows += len(truth)

    def measures(self) -> dict[str, Any]:
        """The `rmse`, `mae` and `r2` of a `NumberReport`. Each is NaN if there are too few rows for it."""
        with np.errstate(all="ignore"):
            rmse = np.sqrt(self._squared / self.n_rows)
            mae = self._absolute / self.n_rows
            # As in scikit-learn, a constant target scores 1 if it is predicted exactly, and otherwise 0.
            r2 = np.where(self._scatter > 0, 1 - self._squared / self._scatter, self._squared == 0)
        if self.n_rows < 2:
            r2[:] = np.nan
        measures = {"rmse": rmse, "mae": mae, "r2": r2}
        return {name: values.item() if len(values) == 1 else values for name, values in measures.items()}


def _confusion_matrix(outcomes: np.ndarray, n_classes: int) -> np.ndarray:
    matrix = np.zeros((n_classes, n_classes), np.int64)
    matrix[outcomes[:, _TRUE], outcomes[:, _PREDICTED]] = outcomes[:, _COUNT]
    return matrix


def _right_and_total(outcomes: np.ndarray, n_classes: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """By true or by predicted class: the rows that were right, and all the rows."""
    right, total = np.zeros((2, n_classes), np.int64)
    hits = outcomes[outcomes[:, _TRUE] == outcomes[:, _PREDICTED]]
    right[hits[:, side]] = hits[:, _COUNT]
    np.add.at(total, outcomes[:, side], outcomes[:, _COUNT])
    return right, total


def _share_right(outcomes: np.ndarray, n_classes: int, side: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        shares: np.ndarray = np.divide(*_right_and_total(outcomes, n_classes, side))
    return shares


@dataclass(frozen=True, eq=False, repr=False)
class Report(Listed):
    """What all reports hold. Each scored row counts once, whatever its weight, except in a booster's loss."""

    score: float
    """The value of `metric`. For a forest, it is the same as `oob_score_`."""
    metric: str
    """What the score is: "accuracy", "R²", "pinball loss" or the name of the function in `oob_score`."""
    n_rows: int
    """The number of rows scored: those with any weight that, in a forest, some tree left out."""
    curve: np.ndarray
    """For a forest, the error rate or the RMSE after each tree, over the rows that have a prediction by then.
    For a booster, the loss of the scored rows after each round."""
    scored_on: str = field(default="out-of-bag", kw_only=True)
    """Which rows were scored: "out-of-bag", "validation" or "training"."""
    loss: str | None = field(default=None, kw_only=True)
    """The name of a booster's loss, such as "log loss"."""
    training_curve: np.ndarray | None = field(default=None, kw_only=True)
    """A booster's loss on its training rows after each round."""

    def _heading(self) -> Listing:
        score = (
            format_number(float(self.score)) if isinstance(self.score, float | np.floating) else self.score
        )
        steps = plural(len(self.curve), "tree" if self.loss is None else "round")
        size = f"{plural(self.n_rows, 'row')}, {steps}"
        return Listing(f"{self.scored_on.capitalize()} {self.metric}: {score} ({size})")

    def _loss_curves(self) -> dict[str, np.ndarray]:
        """A booster's curves, by the rows that they are of."""
        if self.training_curve is None:
            return {}
        return {"training": self.training_curve, self.scored_on: self.curve}

    def _notes(self) -> list[Listing]:
        """What a booster's report ends with."""
        last = [
            f"{format_number(curve[-1])} on the {rows} rows" for rows, curve in self._loss_curves().items()
        ]
        notes = [Listing(f"Final {self.loss}: {', '.join(last)}")] if last else []
        if self.scored_on == "training":
            notes.append(Listing("The model was fitted on these rows, so expect worse on new ones."))
        return notes

    def _plot_curves(self, ax: Any, forest_error: str) -> Any:
        from . import plots

        if self.loss is None:
            return plots.curves(ax, {"": self.curve}, title=f"Out-of-bag {forest_error}", step="Trees")
        return plots.curves(ax, self._loss_curves(), title=plots.sentence(self.loss), step="Rounds")


@dataclass(frozen=True, eq=False, repr=False)
class ClassReport(Report):
    """A classifier's report: out of bag for a forest, and on the validation or training rows for a booster.

    It has `score`, `n_rows`, `curve`, `classes`, `confusion_matrix`, `recall` and `precision`. With several
    outputs the last four are lists by output, and a row is right only if all its outputs are.
    """

    classes: Any
    """The labels, in the order of the other attributes."""
    outcomes: Any
    """The cells of the confusion matrix that are not zero, as rows of a true class, a predicted class and a
    count. The whole matrix would take gigabytes with thousands of classes."""

    @property
    def confusion_matrix(self) -> Any:
        """Counts of rows, with a row for each true class and a column for each predicted class."""
        return self._for_each_output(_confusion_matrix)

    @property
    def recall(self) -> Any:
        """For each class, the share of its rows that were found. NaN if it has none."""
        return self._for_each_output(partial(_share_right, side=_TRUE))

    @property
    def precision(self) -> Any:
        """For each class, the share of its predictions that were right. NaN if it has none."""
        return self._for_each_output(partial(_share_right, side=_PREDICTED))

    def _by_output(self, value: Any) -> list[np.ndarray]:
        return list(value) if isinstance(self.classes, list) else [value]

    def _for_each_output(self, measure: Callable[[np.ndarray, int], np.ndarray]) -> Any:
        pairs = zip(self._by_output(self.outcomes), self._by_output(self.classes), strict=True)
        results = [measure(outcomes, len(classes)) for outcomes, classes in pairs]
        return results if isinstance(self.classes, list) else results[0]

    def _listings(self) -> list[Listing]:
        listings = [self._heading()]
        parts = map(self._by_output, (self.classes, self.outcomes, self.recall, self.precision))
        for output, (classes, outcomes, *shares) in enumerate(zip(*parts, strict=True)):
            labels = list(map(str, classes[:_MAX_LINES]))
            if len(classes) <= _MAX_PRINTED_CLASSES:
                title = "Rows by true class (down) and predicted class (across)"
                heading = labels
                counts = _confusion_matrix(outcomes, len(classes))
            else:
                title = "Rows by true class"
                if len(classes) > _MAX_LINES:
                    title += f", the first {_MAX_LINES} of {len(classes):,}"
                right, total = _right_and_total(outcomes, len(classes), _TRUE)
                heading = ["right", "wrong"]
                counts = np.c_[right, total - right]
            rows = [
                [
                    label,
                    *(f"{count:,}" for count in row),
                    *("-" if np.isnan(rate) else f"{rate:.3f}" for rate in rates),
                ]
                for label, row, *rates in zip(labels, counts, *shares, strict=False)
            ]
            title = f"Output {output}. {title}" if isinstance(self.classes, list) else title
            listings.append(Listing(title, [["", *heading, "recall", "precision"], *rows]))
        return listings + self._notes()

    def plot(self, ax: Any = None) -> Any:
        """Draw the error or loss curves on `ax`, and return it. Needs matplotlib.

        Without `ax`, a new figure also shows the confusion matrix, for one output of up to 40 classes.
        """
        from . import plots

        if ax is None and not isinstance(self.classes, list) and len(self.classes) <= _MAX_DRAWN_CLASSES:
            ax, beside = plots.two_axes(len(self.classes))
            plots.confusion(
                beside, self.confusion_matrix, self.classes, f"{self.scored_on.capitalize()} rows"
            )
        return self._plot_curves(ax, "error rate")


@dataclass(frozen=True, eq=False, repr=False)
class NumberReport(Report):
    """A regressor's report: out of bag for a forest, and on the validation or training rows for a booster.

    It has `score`, `n_rows`, `curve`, `rmse`, `mae` and `r2`. With several outputs or quantiles the last
    three are arrays, and a forest's curve is the root of the mean squared error of all its outputs.
    """

    rmse: Any
    """The root of the mean squared error."""
    mae: Any
    """The mean absolute error."""
    r2: Any
    """The share of the variance that is explained."""
    quantiles: np.ndarray | None = None
    """For a booster with the quantile loss, the quantile that each column of its predictions estimates."""
    coverage: np.ndarray | None = None
    """For each of `quantiles`, the share of the targets that were at or below the prediction."""

    def _listings(self) -> list[Listing]:
        columns = {"RMSE": self.rmse, "MAE": self.mae, "R²": self.r2}
        n_outputs = np.size(self.rmse)
        names = [f"output {output}" for output in range(n_outputs)] if n_outputs > 1 else ["y"]
        if self.quantiles is not None:
            columns["coverage"] = self.coverage
            if len(set(self.quantiles)) == n_outputs:
                names = [f"quantile {quantile:g}" for quantile in self.quantiles]
        errors = np.column_stack(list(columns.values()))
        rows = [
            [name, *map(format_number, row)] for name, row in zip(names[:_MAX_LINES], errors, strict=False)
        ]
        return [self._heading()._replace(rows=[["", *columns], *rows]), *self._notes()]

    def plot(self, ax: Any = None) -> Any:
        """Draw the error or loss curves on `ax` or a new figure, and return the axes. Needs matplotlib."""
        return self._plot_curves(ax, "RMSE")
