"""`predict_quantiles` and `predict_interval`: the spread of y for each row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from .. import _core
from .._checks import BOOL, Rules, check, real
from .._estimator import native
from .._forest import Forest
from .._problem import Problem
from .native import explainer

# The pad, as a share of the mean miss. Less keeps narrow intervals in proportion; more steadies them.
_PAD = 0.3
# Tails start this much too heavy, so that calibration seldom has to shrink an interval: the least shrinking
# would drop every row whose y is at a floor or a cap.
_INSET = 1.5
# The part of the extrapolated gain from more trees that is counted on. All of it overshoots at 80% coverage,
# where half the trees run out of tail sooner than the rest.
_TRUST = 0.5
# Each end is the mean of the quantiles at these multiples of its tail. One quantile alone would jump with
# the number of trees and land on tied targets, and neither can be calibrated away.
_BAND = np.arange(1, 12, 2) / 6


@dataclass(frozen=True, eq=False, repr=False)
class LeafTargets:
    """The training targets by leaf, with each tree's nodes numbered on from the last tree's."""

    values: np.ndarray
    """The distinct targets, rising."""
    starts: np.ndarray
    """Node i has `entries[starts[i]:starts[i + 1]]`."""
    entries: np.ndarray
    """Pairs of a place in `values` and the leaf's weight up to it, out of 2**31."""
    held_starts: np.ndarray
    """Calibration row i reaches `held_leaves[held_starts[i]:held_starts[i + 1]]` when out of bag."""
    held_leaves: np.ndarray
    held_y: np.ndarray
    held_weights: np.ndarray

    def __post_init__(self) -> None:
        # The arrays may come from a file. The core checks the indices that it follows.
        floats, indices = (
            (self.values, self.held_y, self.held_weights),
            (self.starts, self.held_starts, self.held_leaves),
        )
        if not (
            all(part.dtype == np.float64 and part.ndim == 1 for part in floats)
            and all(part.dtype == np.uint32 and part.ndim == 1 for part in indices)
            and (self.entries.dtype, self.entries.shape[1:]) == (np.uint32, (2,))
            and len(self.held_y) == len(self.held_weights) == len(self.held_starts) - 1
            and (self.held_starts[0], self.held_starts[-1]) == (0, len(self.held_leaves))
            and (self.held_starts[1:] > self.held_starts[:-1]).all()
        ):
            raise ValueError("the model is damaged: the targets in its leaves are not sound")

    @cached_property
    def _calibrations(self) -> dict[float, tuple[float, float]]:
        return {}

    def calibration(self, ask: _core.Explainer, n_trees: int, coverage: float) -> tuple[float, float]:
        """A pad on the central quantiles' width, and the share of that sum to add at each end."""
        if coverage not in self._calibrations:
            self._calibrations[coverage] = self._calibrate(ask, n_trees, coverage)
        return self._calibrations[coverage]

    def _calibrate(self, ask: _core.Explainer, n_trees: int, coverage: float) -> tuple[float, float]:
        y, weights, n_rows = self.held_y, self.held_weights, len(self.held_y)
        if n_rows == 0:
            raise ValueError(
                "predict_interval is calibrated on out-of-bag rows, but every tree saw every row. Fit with "
                "bootstrap=True or a smaller max_samples, or use predict_quantiles, which is not calibrated."
            )
        # Conformal prediction: a new row may rank anywhere among n + 1.
        level = coverage * (n_rows + 1) / n_rows
        if level > 1 + 1e-12:
            raise ValueError(
                f"coverage={coverage} cannot be calibrated on {n_rows:,} out-of-bag rows. "
                f"Ask for at most {np.floor(1e5 * n_rows / (n_rows + 1)) / 1e5}."
            )
        draws = (self.held_starts, self.held_leaves), self._halved()
        ends = [_ends(ask.quantiles_of(self, *draw, _bands(coverage))) for draw in draws]
        low, high = np.transpose(ends, (2, 0, 1))
        # Without a pad, no factor could widen the interval of a row whose leaves all agree.
        pad = float(_PAD * np.abs(y - (low[0] + high[0]) / 2).mean()) or 1.0
        scores = np.maximum(low - y, y - high) / (high - low + pad)
        # No shrinking loses these.
        scores[(low == y) & (high == y)] = -0.5

        def stretch(level: float) -> float:
            return float(np.quantile(scores[0], min(level, 1), method="inverted_cdf", weights=weights))

        # A new row has all the trees, not only those that left a row out, and so is covered more often. The
        # loss goes roughly as 1 / trees, so it follows from what is lost by halving the trees once more.
        covered, by_half = np.average(scores <= stretch(level), axis=1, weights=weights)
        if 0 < by_half < covered < 1 and level < 1:
            share_unused = 1 - len(self.held_leaves) / (n_rows * n_trees)
            level = expit(logit(level) - _TRUST * share_unused * (logit(covered) - logit(by_half)))
        return pad, stretch(level)

    def _halved(self) -> tuple[np.ndarray, np.ndarray]:
        """`held_starts` and `held_leaves`, with every other leaf of each row."""
        counts = np.diff(self.held_starts)
        places = np.arange(len(self.held_leaves)) - np.repeat(self.held_starts[:-1], counts)
        return np.r_[0, np.cumsum((counts + 1) // 2)].astype(np.uint32), self.held_leaves[places % 2 == 0]


def _bands(coverage: float) -> list[float]:
    """Levels around each end of the central interval."""
    lower = min(_INSET * (1 - coverage) / 2, 0.5) * _BAND
    return [*lower, *(1 - lower)]


def _ends(quantiles: np.ndarray) -> np.ndarray:
    """The mean over each band: exact where its quantiles are equal, and (rows, 2) in shape."""
    bands = quantiles.reshape(len(quantiles), 2, -1)
    ends: np.ndarray = bands[..., 0] + (bands - bands[..., :1]).mean(axis=2)
    return ends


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

    def _tabulate(self, ask: _core.Explainer, problem: Problem) -> dict[str, Any]:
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
        ends = _ends(ask.quantiles(targets, self._encode(X), _bands(float(coverage))))
        width = ends[:, 1] - ends[:, 0]
        margin = np.maximum(stretch * (width + pad), -width / 2)
        return np.sort(ends + np.outer(margin, [-1, 1]), axis=1)
