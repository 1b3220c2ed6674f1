"""Early stopping on a measure that the core does not know, and that Python takes after every round."""

import math

import numpy as np

from .._core import Booster, has_stalled
from .losses import CustomLoss
from .run import Curves, Run


class Watcher:
    """Keeps a score for each stage of a fit, and says when it has stopped rising."""

    def __init__(self, run: Run, booster: Booster, tol: float) -> None:
        assert run.stopping is not None
        self._patience = run.stopping.patience
        self._tol = tol
        self._watched = run.split.watched
        self._booster = booster
        # The watched scores, negated as the core's rule takes them, and the largest in size.
        self._losses: list[float] = []
        self._scale = 0.0
        self.curves: Curves = {"training": [], "validation": []}
        """The scores before the first round of this fit, and after each round."""

    def record_round(self) -> None:
        """Score the round that has just been grown."""
        raise NotImplementedError

    def is_stopped(self) -> bool:
        """Whether the last rounds have all failed to raise the score."""
        if len(self._losses) <= self._patience:
            return False
        # `tol` is a fraction of the first entry. Scores such as R² start at 0, so the largest goes there.
        return has_stalled([self._scale, *self._losses[-self._patience - 1 :]], self._patience, self._tol)

    def _add_stage(self, scores: dict[str, float]) -> None:
        for rows, score in scores.items():
            self.curves[rows].append(score)
        self._watch(scores[self._watched])

    def _take_over(self, earlier: Curves) -> None:
        """After the first stage: count an earlier fit's scores too, if it ended where this one starts."""
        if earlier[self._watched][-1:] == self.curves[self._watched]:
            self._losses.clear()
            for score in earlier[self._watched]:
                self._watch(score)

    def _watch(self, score: float) -> None:
        self._losses.append(-score)
        if math.isfinite(score):
            self._scale = max(self._scale, abs(score))


class CustomLossWatcher(Watcher):
    """Follows a user's loss, of which only the derivatives are known.

    A round changes a row's loss by the integral of its gradient, from the old raw score to the new. The
    trapezoidal rule estimates that, and is exact for a quadratic loss. The changes alone decide when to stop,
    so the first value needs only the right size.
    """

    def __init__(self, run: Run, booster: Booster, tol: float, earlier: Curves) -> None:
        super().__init__(run, booster, tol)
        assert run.custom_loss is not None and run.loss.function is not None
        self._functions = {"training": run.custom_loss}
        if run.split.validation is not None:
            self._functions["validation"] = CustomLoss(run.loss.function, run.split.validation)
        # The raw scores and the gradients of the last stage.
        self._last: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        has_same_rows = run.continues(booster)
        first_scores = {}
        for rows, function in self._functions.items():
            raw = booster.scores(rows == "validation")
            gradients, hessians = function.derivatives(raw)
            self._last[rows] = raw, gradients
            if has_same_rows and earlier[rows]:
                first_scores[rows] = float(earlier[rows][-1])
            else:
                # What a Newton step for each row would gain. For squared error, that is the whole loss.
                gains = np.divide(gradients**2, 2 * hessians, out=np.zeros_like(raw), where=hessians > 0)
                first_scores[rows] = -function.mean(gains)
        self._add_stage(first_scores)
        self._take_over(earlier)

    def record_round(self) -> None:
        scores = {}
        for rows, function in self._functions.items():
            old_raw, old_gradients = self._last[rows]
            raw = self._booster.scores(rows == "validation")
            gradients, _ = function.derivatives(raw)
            self._last[rows] = raw, gradients
            rise = function.mean((old_gradients + gradients) * (raw - old_raw)) / 2
            scores[rows] = self.curves[rows][-1] - rise
        self._add_stage(scores)
