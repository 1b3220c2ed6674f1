"""`shap_values` and `explain`: each feature's part in each prediction."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from .._model.binary_trees import BinaryTrees
from .._model.checks import NONE, check, integers
from .._model.docstrings import Attribute
from .._show.listing import Listed, Listing, feature_names, format_number
from .._show.numbers import plural
from .._table import Schema
from .native import explainer

_MAX_PRINTED_FEATURES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Listed):
    """The result of `explain`: SHAP values with their names and data.

    It prints the features that move the predictions most.
    """

    values: np.ndarray
    """Shape (rows, features), with a last axis for `targets` unless the model has only one score."""
    expected_value: Any
    """The base value, to which a row's values add up to give its prediction, on the `scale`."""
    data: np.ndarray
    """The rows as the trees read them: a level is its index in `categories_`, and a time is in seconds."""
    targets: list[Any] | None
    """The classes, the outputs' indices, the quantiles or (output, class) pairs. None for a single number. A
    booster of two classes explains only the second."""
    _schema: Schema
    _has_classes: bool
    scale: str | None = None
    """None if the values add up to the prediction itself. Otherwise they add up to a booster's raw score:
    "log-odds" (or "half log-odds") for two classes, "logit" for more, and "log" for a positive number."""
    predictions: np.ndarray | None = None
    """With a `scale`, each row's probability or predicted number, with a last axis where `values` has one."""
    _target_noun: str = "output"

    @property
    def names(self) -> np.ndarray:
        """The features' names."""
        return feature_names(self._schema)

    def _sizes(self) -> np.ndarray:
        """Each feature's mean absolute value, over the rows and targets."""
        sizes: np.ndarray = np.abs(np.atleast_3d(self.values)).mean(axis=(0, 2))
        return sizes

    def _listings(self) -> list[Listing]:
        sizes = self._sizes()
        names = self.names
        n_rows, n_features = self.data.shape
        rows = [
            [names[index], format_number(sizes[index])]
            for index in np.argsort(-sizes, kind="stable")[:_MAX_PRINTED_FEATURES]
        ]
        cut = (
            f", top {_MAX_PRINTED_FEATURES} of {n_features:,} features"
            if n_features > _MAX_PRINTED_FEATURES
            else ""
        )
        scale = "" if self.scale is None else f", on the {self.scale} scale"
        listings = [
            Listing(f"SHAP values of {plural(n_rows, 'row')}{scale}{cut}", [["", "mean |value|"], *rows])
        ]
        channel = self._channel(None, 0 if n_rows == 1 else None)
        if self.predictions is not None and channel is not None:
            mean = format_number(self.predictions.reshape(n_rows, -1)[:, channel].mean())
            listings.append(
                Listing(f"{'The' if n_rows == 1 else 'The mean'} {self._outcome(channel)} is {mean}.")
            )
        return listings

    def _outcome(self, channel: int) -> str:
        """What the model predicts for one target."""
        if self.targets is None:
            return "prediction"
        name = self.targets[channel]
        return (
            f"probability of “{name}”" if self._has_classes else f"prediction of {self._target_noun} {name}"
        )

    def _subject(self, channel: int) -> str:
        """What one target's values add up to."""
        if self.scale is None:
            return self._outcome(channel)
        if self._has_classes and self.targets is not None:
            return f"{self.scale} of “{self.targets[channel]}”"
        return f"{self.scale} of the {self._outcome(channel)}"

    def _aside(self, row: int, channel: int) -> str:
        """A row's prediction in words, if its values add up to something else."""
        if self.predictions is None:
            return ""
        prediction = format_number(np.ravel(self.predictions[row])[channel])
        return f"{'Probability' if self._has_classes else 'Prediction'}: {prediction}"

    def _channel(self, target: Any, row: int | None) -> int | None:
        """The index of the target to draw, or None for them all."""
        if target is not None:
            if target not in (self.targets or ()):
                choices = (
                    "None: this model predicts one number"
                    if self.targets is None
                    else f"one of {self.targets}"
                )
                raise ValueError(f"target must be {choices}. Got {target!r} instead.")
            return (self.targets or []).index(target)
        count = len(self.targets or [None])
        if count == 1 or (count == 2 and self._has_classes):
            return count - 1
        if row is None:
            return None
        if not self._has_classes:
            return 0
        scores = self.expected_value + self.values[row].sum(axis=0)
        return int(scores.argmax())

    def _shown(self, feature: int, value: float) -> str:
        column = self._schema.columns[feature]
        if column.labels is not None and np.isnan(value):
            return "missing or unseen"
        is_fraction = column.kind == "number" and not column.origin and np.isfinite(value) and value % 1
        return format_number(value) if is_fraction else column.show(value)

    def plot(self, row: int | None = None, *, target: Any = None, top: int = 10, ax: Any = None) -> Any:
        """Draw the SHAP values of all rows, or of one. It needs matplotlib.

        Parameters
        ----------
        row : int, optional
            The position of one row. Bars then lead from the expected value to that row's prediction. By
            default each row is a dot, coloured by its value of the feature.
        target : one of `targets`, optional
            The class or output to explain. By default it is the second of two classes. With more targets it
            is the row's most probable class or first output, and a plot of all rows shows the mean over them
            all.
        top : int, default=10
            The number of features to show.
        ax : matplotlib axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        matplotlib axes
        """
        from . import plots

        check("Explanation.plot", "row", row, (NONE, integers(-len(self.data), len(self.data) - 1)))
        check("Explanation.plot", "top", top, (integers(1),))
        channel = self._channel(target, row)
        names = self.names
        if channel is None:
            sizes = self._sizes()
            indices = np.argsort(-sizes, kind="stable")[:top]
            targets = "classes" if self._has_classes else f"{self._target_noun}s"
            label = f"Mean |SHAP value| over the rows and {targets}"
            title = "What moves the predictions" + (
                "" if self.scale is None else f", on the {self.scale} scale"
            )
            return plots.bars(ax, names[indices], sizes[indices], None, title=title, label=label)
        subject = self._subject(channel)
        values = np.atleast_3d(self.values)[slice(None) if row is None else [row], :, channel]
        order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")
        indices = order[:top]
        rest = order[top:]
        if row is None:
            labels = list(names[indices])
            cells = self.data[:, indices].astype(float)
            for line in np.flatnonzero(np.isin(indices, self._schema.unordered)):
                # Levels have no order to colour by, unless there are only two.
                codes = np.unique(cells[~np.isnan(cells[:, line]), line])
                if len(codes) == 2:
                    labels[line] += f" (red: {self._shown(indices[line], codes[1])})"
                else:
                    cells[:, line] = np.nan
            return plots.swarms(ax, labels, values[:, indices], cells, subject)
        labels = [f"{names[index]} = {self._shown(index, self.data[row, index])}" for index in indices]
        steps = list(values[0, indices])
        if len(rest):
            labels.append(plural(len(rest), "other feature"))
            steps.append(values[0, rest].sum())
        expected = np.ravel(self.expected_value)[channel]
        return plots.waterfall(ax, labels, np.array(steps), expected, subject, self._aside(row, channel))

    def to_shap(self) -> Any:
        """Convert to a `shap.Explanation`, for the plots of the shap package."""
        import shap

        shown = self.data.astype(object)
        for feature, column in enumerate(self._schema.columns):
            if column.kind != "number" or column.origin:
                cells, indices = np.unique(self.data[:, feature], return_inverse=True)
                shown[:, feature] = np.array([self._shown(feature, cell) for cell in cells], object)[indices]
        return shap.Explanation(
            self.values,
            base_values=np.full((len(self.data), *self.values.shape[2:]), self.expected_value),
            data=self.data,
            display_data=shown,
            feature_names=list(self.names),
            output_names=None if self.values.ndim == 2 else list(map(str, self.targets or ())),
        )


def _listed(labels: np.ndarray) -> list[Any]:
    """Labels as Python's own values, except times: `tolist` turns nanoseconds into bare integers."""
    return list(labels if labels.dtype.kind in "mM" else labels.tolist())


class ExplainsPredictions(BinaryTrees):
    """Gives any model of binary trees its SHAP values."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (Attribute("expected_value_", "float or ndarray"),)

    def _by_output(self, channels: np.ndarray) -> Any:
        """An array whose last axis is all the outputs' channels, in the form that predictions take."""
        if self._labels is None:
            return channels[..., 0][()] if self.n_outputs_ == 1 else channels
        if self.n_outputs_ == 1:
            return channels
        return np.split(channels, np.cumsum(self.n_classes_)[:-1], axis=-1)

    @property
    def expected_value_(self) -> Any:
        """The base value to which SHAP values add: the model's mean prediction over its training rows.

        It has one entry for each class or output. For a booster, it is the mean of each raw score.
        """
        return self._by_output(self._expected_channels())

    def _expected_channels(self) -> np.ndarray:
        return explainer(self).expected_values()

    def _shap_channels(self, rows: Any) -> np.ndarray:
        values = explainer(self).shap_values(rows)
        return values.reshape(-1, self.n_features_in_, values.shape[1])

    def shap_values(self, X: Any) -> Any:
        """Compute each feature's contribution to each row's prediction: exact path-dependent SHAP values.

        Summed over the features and added to `expected_value_`, they give `predict` or `predict_proba`. For a
        booster they give the raw score: `decision_function`, or `predict`, or its logarithm under the
        Poisson, gamma and Tweedie losses. Several quantiles are explained before each row is sorted.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to explain, as in `predict`. A categorical column gets one value, like any other.

        Returns
        -------
        ndarray of shape (n_rows, n_features), or (n_rows, n_features, n_classes or n_outputs)
            A classifier with several outputs gives a list of arrays, by output. A booster of two classes has
            one score, and so no last axis.
        """
        return self._by_output(self._shap_channels(self._encode(X)))

    def explain(self, X: Any) -> Explanation:
        """Compute the SHAP values of X, in an object that prints and plots them.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to explain, as in `predict`.

        Returns
        -------
        Explanation
            Its `plot()` draws all rows, `plot(row)` draws one, and `to_shap()` converts it for the shap
            package.
        """
        use = self._use()._replace(shows_cells=True)
        matrix: Any = self._schema.encode(X, owner=type(self).__name__, use=use)
        return self._explanation(matrix.toarray() if sparse.issparse(matrix) else matrix.copy())

    def _explanation(self, data: np.ndarray) -> Explanation:
        """The explanation of rows that are already encoded."""
        values = self._shap_channels(data)
        expected = self._expected_channels()
        if self.n_outputs_ == 1:
            values = self._by_output(values)
            expected = self._by_output(expected)
        return Explanation(values, expected, data, self._targets(), self._schema, self._labels is not None)

    def _targets(self) -> list[Any] | None:
        """The `targets` of an `Explanation`."""
        if self._labels is None:
            return None if self.n_outputs_ == 1 else list(range(self.n_outputs_))
        if self.n_outputs_ == 1:
            return _listed(self.classes_)
        return [(output, label) for output, labels in enumerate(self.classes_) for label in _listed(labels)]
