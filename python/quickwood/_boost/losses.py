"""The loss of a fit: one that the core knows, or a user's function that gives gradients and Hessians."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._model.problem import Problem

# scikit-learn's loss classes are private, so they are recognised by name and never imported.
_SCIKIT_LEARN_LOSSES = {
    "AbsoluteError": "absolute_error",
    "ExponentialLoss": "exponential",
    "HalfBinomialLoss": "log_loss",
    "HalfGammaLoss": "gamma",
    "HalfMultinomialLoss": "log_loss",
    "HalfPoissonLoss": "poisson",
    "HalfSquaredError": "squared_error",
    "HalfTweedieLoss": "tweedie",
    "PinballLoss": "quantile",
}
# Under these, a raw score is the logarithm of the prediction.
_LOG_LINK_LOSSES = ("poisson", "gamma", "tweedie")
# The search for a starting score doubles its step this many times, which spans 18 orders of magnitude.
_MAX_STEPS = 60


class Loss(NamedTuple):
    """A loss, with its settings."""

    name: str
    """The core's name for it, which is "custom" for a function."""
    quantiles: tuple[float, ...] = ()
    """For "quantile", the levels. For "huber", the quantile of the absolute residuals that is its delta."""
    power: float = 1.5
    """For "tweedie"."""
    function: Callable[..., Any] | None = None

    @staticmethod
    def of_scikit_learn(loss: Any) -> "Loss | None":
        """The loss that one of scikit-learn's loss objects stands for, or None for any other value."""
        if not type(loss).__module__.startswith("sklearn._loss"):
            return None
        if (name := _SCIKIT_LEARN_LOSSES.get(type(loss).__name__)) is None:
            raise ValueError(
                f"loss cannot be scikit-learn's {type(loss).__name__}. Name a loss, or pass a function of "
                "(y, raw) that returns gradients and Hessians."
            )
        quantiles = (loss.closs.quantile,) if name == "quantile" else ()
        return Loss(name, quantiles, loss.closs.power) if name == "tweedie" else Loss(name, quantiles)

    @property
    def predicted_quantiles(self) -> list[float]:
        """The quantiles of y that the model predicts, if any."""
        return list(self.quantiles) if self.name == "quantile" else []

    def count_outputs(self, problem: Problem) -> int:
        """The number of columns that `predict` will give."""
        if len(self.quantiles) <= 1:
            return problem.n_outputs
        if problem.n_outputs > 1:
            raise ValueError(
                f"Several quantiles need a y of one column, but y has {problem.n_outputs}. Fit one model for "
                "each column."
            )
        return len(self.quantiles)

    def can_follow(self, earlier_name: str) -> bool:
        """Whether trees for this loss can be added to those for another: their scores must mean the same."""
        return (self.name in _LOG_LINK_LOSSES) == (earlier_name in _LOG_LINK_LOSSES)


class CustomLoss:
    """A user's loss function, bound to the rows of a problem that have any weight."""

    def __init__(self, function: Callable[..., Any], problem: Problem) -> None:
        rows = problem.counted_rows
        y = problem.y[rows].astype(np.float64 if problem.labels is None else np.intp)
        self._function = function
        self._y = y[:, 0] if problem.n_outputs == 1 else y
        self._y.flags.writeable = False
        self._weights = None if problem.weights is None else problem.weights[rows]
        self._n_outputs = problem.n_outputs
        # A round's last scores are the next round's first, so the last call is remembered.
        self._last_scores = np.empty(0)
        self._last_derivatives: list[np.ndarray] = []

    def mean(self, terms: np.ndarray) -> float:
        """The weighted mean, over rows and outputs, of a quantity that has a term for each raw score."""
        return float(np.average(terms.sum(axis=1), weights=self._weights)) / self._n_outputs

    def derivatives(self, scores: np.ndarray) -> list[np.ndarray]:
        """The checked gradients and Hessians at these scores, each of their shape."""
        if np.array_equal(scores, self._last_scores):
            return self._last_derivatives
        gradients, hessians = self._call(scores.copy())
        for name, values in (("gradients", gradients), ("Hessians", hessians)):
            if n_bad := np.count_nonzero(~np.isfinite(values)):
                raise ValueError(f"The loss function returned {name} of which {n_bad:,} are NaN or infinite.")
        if (lowest := hessians.min()) < 0:
            raise ValueError(
                f"The loss function returned a negative Hessian, {lowest:g}. For a loss that is not convex, "
                "return np.maximum(hessians, 1e-6), or a positive constant."
            )
        self._last_scores = scores
        self._last_derivatives = [gradients, hessians]
        return self._last_derivatives

    def _call(self, scores: np.ndarray) -> list[np.ndarray]:
        raw = scores[:, 0] if scores.shape[1] == 1 else scores
        result = self._function(self._y, raw)
        if not isinstance(result, tuple | list | np.ndarray) or len(result) != 2:
            raise ValueError(
                f"The loss function must return (gradients, hessians), but it returned a "
                f"{type(result).__name__} that is not a pair."
            )
        derivatives = []
        for name, returned in zip(("gradients", "Hessians"), result, strict=True):
            values = np.array(returned, np.float64, order="C")  # The function may reuse its own buffer.
            if name == "Hessians" and values.ndim == 0:
                values = np.full(raw.shape, values)
            if values.shape != raw.shape:
                raise ValueError(
                    f"The loss function returned {name} of shape {values.shape}, but the raw scores have "
                    f"the shape {raw.shape}."
                )
            derivatives.append(values.reshape(scores.shape))
        return derivatives

    def best_constants(self) -> list[float]:
        """For each output of a regression, the score at which the rows' gradients sum to zero."""
        y = self._y.reshape(len(self._y), -1)
        constants = np.median(y, axis=0)
        # The search tries scores at which the loss may overflow, or be undefined.
        with np.errstate(all="ignore"):
            for output, spread in enumerate(y.std(axis=0)):

                def slope(score: float, output: int = output) -> float:
                    scores = np.tile(constants, (len(y), 1))
                    scores[:, output] = score
                    return float(np.average(self._call(scores)[0][:, output], weights=self._weights))

                constants[output] = _find_root(slope, start=constants[output], step=spread or 1.0)
        return constants.tolist()


def check_curvature(gradients: np.ndarray, hessians: np.ndarray) -> None:
    """Raise if a function's derivatives for the first round allow no step, though the loss could fall."""
    if gradients.any() and not hessians.any():
        raise ValueError(
            "The loss function returned Hessians that are all 0, so the trees could learn nothing. For a "
            "loss with no curvature, return a positive constant, such as 1."
        )


def _find_root(slope: Callable[[float], float], start: float, step: float) -> float:
    """Walk downhill until a loss's slope changes sign, then close in on the root. 0 if it never does."""
    at_start = slope(start)
    if not np.isfinite(at_start):
        # The score is not on the scale of y. It may be a logarithm.
        start, step = 0.0, 1.0
        at_start = slope(start)
    if at_start == 0 or np.isnan(at_start):
        return start
    downhill = -np.sign(at_start)
    for _ in range(_MAX_STEPS):
        end = start + downhill * step
        at_end = slope(end)
        if not np.isfinite(at_end):
            step /= 2
        elif np.sign(at_end) == downhill:
            # Brent's method needs a tolerance above zero. It stops at the precision of the root itself.
            return float(brentq(slope, start, end, xtol=step * 1e-18, maxiter=200, disp=False))
        else:
            start = end
            step *= 2
    return 0.0
