"""`oob_report_`: how a forest does on the rows that its trees did not see."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._show.listing import Listed, Listing, format_number
from .._table.raw import distinct_values

# With more classes than this, a confusion matrix is too wide to print, and too fine to draw.
_MAX_PRINTED_CLASSES = 12
_MAX_DRAWN_CLASSES = 40
# The most classes or outputs that get a line.
_MAX_LINES = 40
# The columns of a errors of outcomes.
_TRUE, _PREDICTED, _COUNT = range(3)


def count_outcomes(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A `ClassReport`'s outcomes for one output, from each row's true and predicted class."""
    if len(truth) == 0:
        return np.zeros((0, 3), np.int64)
    width = int(predicted.max()) + 1
    pairs, places = distinct_values(truth.astype(np.int64) * width + predicted)
    outcomes: np.ndarray = np.c_[pairs // width, pairs % width, np.bincount(places)]
    return outcomes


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
class OutOfBagReport(Listed):
    """What all out-of-bag reports hold. Each scored row counts once, whatever its weight."""

    score: float
    """The same as `oob_score_`."""
    metric: str
    """What the score is: "accuracy", "R²", or the name of the function given as `oob_score`."""
    n_rows: int
    """The number of rows scored: those with any weight that some tree left out."""
    curve: np.ndarray
    """The error rate, or the RMSE, after each tree, over the rows that have a prediction by then."""

    def _heading(self) -> Listing:
        score = (
            format_number(float(self.score)) if isinstance(self.score, float | np.floating) else self.score
        )
        return Listing(f"Out-of-bag {self.metric}: {score} ({self.n_rows:,} rows, {len(self.curve):,} trees)")


@dataclass(frozen=True, eq=False, repr=False)
class ClassReport(OutOfBagReport):
    """A classifier's out-of-bag report.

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
        return listings

    def plot(self, ax: Any = None) -> Any:
        """Draw the error curve on `ax`, and return it. Needs matplotlib.

        Without `ax`, a new figure also shows the confusion matrix, for one output of up to 40 classes.
        """
        from . import plots

        if ax is None and not isinstance(self.classes, list) and len(self.classes) <= _MAX_DRAWN_CLASSES:
            ax, beside = plots.two_axes(len(self.classes))
            plots.confusion(beside, self.confusion_matrix, self.classes)
        return plots.curve(ax, self.curve, "Out-of-bag error rate")


@dataclass(frozen=True, eq=False, repr=False)
class NumberReport(OutOfBagReport):
    """A regressor's out-of-bag report.

    It has `score`, `n_rows`, `curve`, `rmse`, `mae` and `r2`. With several outputs the last three are arrays
    by output, and the curve is the root of the mean squared error of them all.
    """

    rmse: Any
    """The root of the mean squared error."""
    mae: Any
    """The mean absolute error."""
    r2: Any
    """The share of the variance that is explained."""

    def _listings(self) -> list[Listing]:
        errors = np.c_[self.rmse, self.mae, self.r2]
        rows = [
            [f"output {output}" if len(errors) > 1 else "y", *map(format_number, row)]
            for output, row in enumerate(errors[:_MAX_LINES])
        ]
        return [self._heading()._replace(rows=[["", "RMSE", "MAE", "R²"], *rows])]

    def plot(self, ax: Any = None) -> Any:
        """Draw the error curve on `ax`, or on a new figure, and return the axes. Needs matplotlib."""
        from . import plots

        return plots.curve(ax, self.curve, "Out-of-bag RMSE")
