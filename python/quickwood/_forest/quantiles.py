"""`predict_quantiles` and `predict_interval`: the spread of y for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._core import Explainer
from .._explain.native import explainer
from .._explain.quantiles import LeafTargets, interval_ends, interval_levels
from .._model.checks import BOOL, check, floats
from .._model.estimator import native
from .._model.parameters import parameter
from .._model.problem import Problem
from .base import Forest


@dataclass(kw_only=True, eq=False, repr=False)
class QuantileForest(Forest):
    """A regression forest that can keep the training targets in its leaves."""

    quantiles: bool = parameter(
        False,
        accepts=(BOOL,),
        type="bool",
        doc="Whether to keep the training targets in the leaves, for `predict_quantiles` and "
        "`predict_interval`.",
    )

    _fitted_privates: ClassVar[tuple[str, ...]] = (*Forest._fitted_privates, "_leaf_targets")
    _measured: ClassVar[tuple[str, ...]] = (*Forest._measured, "_leaf_targets")

    def _weigh_and_plan(self, problem: Problem, groups: Any) -> dict[str, Any] | None:
        if self.quantiles and problem.n_outputs > 1:
            raise ValueError(
                f"quantiles=True needs one output, but y has {problem.n_outputs}: a quantile orders single "
                "numbers. Fit a forest for each output."
            )
        if self.quantiles and self.monotonic_cst is not None and any(self.monotonic_cst):
            raise ValueError(
                "quantiles=True cannot be used with monotonic_cst: quantiles come from the training "
                "targets in each leaf, which no constraint holds in order. Fit one forest for each purpose."
            )
        return super()._weigh_and_plan(problem, groups)

    def _measuring_option(self) -> str | None:
        return super()._measuring_option() or ("quantiles" if self.quantiles else None)

    def _measure(self, core: Explainer, problem: Problem) -> dict[str, Any]:
        state = super()._measure(core, problem)
        if self.quantiles:
            tables, (rows, starts, leaves) = core.leaf_targets(native(problem.by_row), problem.y)
            weights = np.ones(len(rows))
            if problem.weights is not None:
                weights = problem.weights[rows] / problem.weights.max()
            state["_leaf_targets"] = LeafTargets(
                *tables,
                held_starts=starts,
                held_leaves=leaves,
                held_y=problem.y[rows, 0],
                held_weights=weights,
            )
        return state

    def _fitted_targets(self, method: str) -> LeafTargets:
        self._fitted_model()
        if "_leaf_targets" not in vars(self):
            raise ValueError(
                f"{method} needs the training targets in the leaves. Fit with quantiles=True; they are "
                "dropped when estimators_ is changed or forests are merged."
            )
        targets: LeafTargets = vars(self)["_leaf_targets"]
        return targets

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Predict quantiles of y for each row. The forest must be fitted with `quantiles=True`.

        This is Meinshausen's quantile regression forest. Each tree sends a row to a leaf. The training
        targets in those leaves, pooled with equal weight for each tree, are the row's predicted distribution.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to predict, as in `predict`.
        quantiles : float or list of float
            Levels from 0 to 1, such as `[0.05, 0.5, 0.95]`.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles), or (n_rows,) for a single float
            Each value is one of the training targets. Nothing is interpolated.
        """
        targets = self._fitted_targets("predict_quantiles")
        levels = np.asarray(quantiles)
        are_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size > 0
        if not (are_numbers and ((levels >= 0) & (levels <= 1)).all()):
            raise ValueError(
                f"quantiles must be numbers from 0 to 1, such as [0.05, 0.5]. Got {quantiles!r} instead."
            )
        predicted = explainer(self).quantiles(targets, self._encode(X), levels.ravel().tolist())
        return predicted if levels.ndim else predicted[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval for y in each row. The forest must be fitted with `quantiles=True`.

        The interval starts from the row's central quantiles. It is then widened or narrowed by the amount
        that gives the wanted coverage on the out-of-bag training rows.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to predict, as in `predict`.
        coverage : float, default=0.9
            The fraction of rows whose interval should contain y. It holds on average over rows that are like
            the training rows, not for each row.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end of each interval.
        """
        targets = self._fitted_targets("predict_interval")
        core = explainer(self)
        check(
            f"{type(self).__name__}.predict_interval",
            "coverage",
            coverage,
            (floats(0.0, 1.0, closed="neither"),),
        )
        pad, stretch = targets.calibration(core, len(self), float(coverage))
        ends = interval_ends(core.quantiles(targets, self._encode(X), interval_levels(float(coverage))))
        width = ends[:, 1] - ends[:, 0]
        # An interval can shrink to its midpoint, and no further.
        margin = np.maximum(stretch * (width + pad), -width / 2)
        return np.sort(ends + np.outer(margin, [-1, 1]), axis=1)
