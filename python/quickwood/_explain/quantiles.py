"""The training targets in a forest's leaves, and the calibration of prediction intervals on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from .._core import Explainer

# The pad that is added to each width before it is scaled, as a fraction of the mean absolute error. A smaller
# pad keeps narrow intervals in proportion, and a larger one makes their calibration steadier.
_PAD = 0.3
# The first interval leaves out this many times too much probability, so that calibration nearly always widens
# it. Any narrowing would drop every row whose y is at a floor or a cap.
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
    """Pairs of an index into `values` and the leaf's weight up to it, out of 2**31."""
    held_starts: np.ndarray
    """Calibration row i reaches `held_leaves[held_starts[i]:held_starts[i + 1]]` when out of bag."""
    held_leaves: np.ndarray
    held_y: np.ndarray
    """The target of each calibration row."""
    held_weights: np.ndarray

    def __post_init__(self) -> None:
        # The arrays may come from a file. The core checks the indices that it follows.
        floats = (self.values, self.held_y, self.held_weights)
        indices = (self.starts, self.held_starts, self.held_leaves)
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

    def calibration(self, core: Explainer, n_trees: int, coverage: float) -> tuple[float, float]:
        """`(pad, stretch)`: each end of an interval moves outwards by `stretch * (width + pad)`."""
        if coverage not in self._calibrations:
            self._calibrations[coverage] = self._calibrate(core, n_trees, coverage)
        return self._calibrations[coverage]

    def _calibrate(self, core: Explainer, n_trees: int, coverage: float) -> tuple[float, float]:
        y = self.held_y
        weights = self.held_weights
        n_rows = len(self.held_y)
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
        ends = [interval_ends(core.quantiles_of(self, *draw, interval_levels(coverage))) for draw in draws]
        low, high = np.transpose(ends, (2, 0, 1))
        # Without a pad, no factor could widen the interval of a row whose leaves all agree.
        pad = float(_PAD * np.abs(y - (low[0] + high[0]) / 2).mean()) or 1.0
        scores = np.maximum(low - y, y - high) / (high - low + pad)
        # These rows stay covered however far their intervals shrink.
        scores[(low == y) & (high == y)] = -0.5

        def stretch(level: float) -> float:
            return float(np.quantile(scores[0], min(level, 1), method="inverted_cdf", weights=weights))

        # A new row has all the trees, not only those that left a row out, and so is covered more often. The
        # loss goes roughly as 1 / trees, so it follows from what is lost by halving the trees once more.
        covered, covered_by_half = np.average(scores <= stretch(level), axis=1, weights=weights)
        if 0 < covered_by_half < covered < 1 and level < 1:
            share_unused = 1 - len(self.held_leaves) / (n_rows * n_trees)
            level = expit(logit(level) - _TRUST * share_unused * (logit(covered) - logit(covered_by_half)))
        return pad, stretch(level)

    def _halved(self) -> tuple[np.ndarray, np.ndarray]:
        """`held_starts` and `held_leaves`, with every other leaf of each row."""
        counts = np.diff(self.held_starts)
        positions = np.arange(len(self.held_leaves)) - np.repeat(self.held_starts[:-1], counts)
        return np.r_[0, np.cumsum((counts + 1) // 2)].astype(np.uint32), self.held_leaves[positions % 2 == 0]


def interval_levels(coverage: float) -> list[float]:
    """The quantile levels whose means are the two ends of an interval, before calibration."""
    lower = min(_INSET * (1 - coverage) / 2, 0.5) * _BAND
    return [*lower, *(1 - lower)]


def interval_ends(quantiles: np.ndarray) -> np.ndarray:
    """The two ends of each row's interval, from its quantiles at `interval_levels`. Equal ones stay exact."""
    bands = quantiles.reshape(len(quantiles), 2, -1)
    ends: np.ndarray = bands[..., 0] + (bands - bands[..., :1]).mean(axis=2)
    return ends
