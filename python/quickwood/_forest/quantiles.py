"""`predict_quantiles` and `predict_interval`: the spread of y for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._core import Explainer
from .._explain.native import explainer
from .._explain.quantiles import LeafTargets, interval_ends, interval_levels
from .._model.checks import BOOL, Rules, check, real
from .._model.estimator import native
from .._model.problem import Problem
from .base import Forest


@dataclass(kw_only=True, eq=False, repr=False)
class QuantileForest(Forest):
    """A forest of numbers that can keep the training targets in its leaves."""

    quantiles: bool = False

    _fitted_privates: ClassVar[tuple[str, ...]] = (*Forest._fitted_privates, "_leaf_targets")
    _measured: ClassVar[tuple[str, ...]] = (*Forest._measured, "_leaf_targets")
    _rules: ClassVar[Rules] = {**Forest._rules, "quantiles": (BOOL,)}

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

    def _tabulate(self, ask: Explainer, problem: Problem) -> dict[str, Any]:
        if not self.quantiles:
            return {}
        tables, (rows, starts, leaves) = ask.leaf_targets(native(problem.by_row), problem.y)
        given = problem.weights
        weights = np.ones(len(rows)) if given is None else given[rows] / given.max()
        return {"_leaf_targets": LeafTargets(*tables, starts, leaves, problem.y[rows, 0], weights)}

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
        """Quantiles of y for each row: shape (rows, quantiles), or (rows,) for a single number.

        This is Meinshausen's quantile regression forest. A row's distribution is the mean, over the trees,
        of that of the training targets in its leaf. Each result is one of those targets: nothing is
        interpolated. The forest must be fitted with `quantiles=True`.
        """
        targets, levels = self._fitted_targets("predict_quantiles"), np.asarray(quantiles)
        is_list = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size > 0
        if not (is_list and ((levels >= 0) & (levels <= 1)).all()):
            raise ValueError(
                f"quantiles must be numbers from 0 to 1, such as [0.05, 0.5]. Got {quantiles!r} instead."
            )
        found = explainer(self).quantiles(targets, self._encode(X), levels.ravel().tolist())
        return found if levels.ndim else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """The lower and upper end of an interval for each row's y: shape (rows, 2).

        The central quantiles are stretched or shrunk until they hold the share `coverage` of the out-of-bag
        training rows. That share holds on average over rows like those, not for each row. The forest must be
        fitted with `quantiles=True`.
        """
        targets, ask = self._fitted_targets("predict_interval"), explainer(self)
        check(f"{type(self).__name__}.predict_interval", "coverage", coverage, (real("(", 0.0, 1.0, ")"),))
        pad, stretch = targets.calibration(ask, len(self), float(coverage))
        ends = interval_ends(ask.quantiles(targets, self._encode(X), interval_levels(float(coverage))))
        width = ends[:, 1] - ends[:, 0]
        margin = np.maximum(stretch * (width + pad), -width / 2)
        return np.sort(ends + np.outer(margin, [-1, 1]), axis=1)
