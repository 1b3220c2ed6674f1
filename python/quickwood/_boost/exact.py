"""Gradient boosting with exact splits: Friedman's algorithm, on CART regression trees."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._core import Model
from .._file import saveable
from .._interop import counts_as_scikit_learn
from .._model.checks import NONE, NOT_NEGATIVE, Constraint, floats, integers, one_of
from .._model.docstrings import Attribute, documented
from .._model.parameters import parameter
from .._model.problem import Problem
from .._table.warning import warn
from .._tree.cart import GrowthOptions
from .base import Boosting
from .baseline import constant_estimator, fit_init
from .fitted import BoostedClassifier, BoostedRegressor
from .losses import Loss
from .members import HasTreeArray
from .run import Curves, Run, Stopping
from .validation import Split


def _init_parameter(method: str) -> Any:
    """The `init` parameter, for an estimator that predicts with this method."""
    has_methods = Constraint(
        f"an object implementing 'fit' and {method!r}",
        lambda init: not isinstance(init, type) and hasattr(init, "fit") and hasattr(init, method),
    )
    return parameter(
        None,
        accepts=(one_of("zero"), NONE, has_methods),
        type='estimator, "zero" or None',
        doc='What the first tree corrects. None is the best constant, and "zero" a raw score of 0. An '
        f"estimator is copied and fitted on the training rows, and needs `{method}`. A model with such an "
        "estimator can be pickled, but not saved, exported or explained.",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoosting(Boosting, HasTreeArray, GrowthOptions):
    """A booster whose trees consider every threshold, and split to reduce the variance of the gradients."""

    n_estimators: int = parameter(
        100, accepts=(integers(1),), type="int", doc="The maximum number of rounds of boosting."
    )
    learning_rate: float = parameter(
        0.1,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="The factor on each tree's values. A lower rate needs more rounds, and often predicts better.",
    )
    criterion: str = parameter(
        "deprecated",
        accepts=(one_of("deprecated", "squared_error", "friedman_mse"),),
        type="str",
        doc="Has no effect, and is deprecated, as in scikit-learn.",
    )
    max_depth: int | None = 3
    validation_fraction: float = parameter(
        0.1,
        accepts=(floats(0.0, 1.0, closed="neither"),),
        type="float",
        doc="The fraction of the rows that early stopping holds out.",
    )
    n_iter_no_change: int | None = parameter(
        None,
        accepts=(integers(1), NONE),
        type="int or None",
        doc="Stop once the validation loss is no better than in any of this many rounds before. None turns "
        "early stopping off.",
    )
    tol: float = parameter(
        1e-4,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="The least fall in the validation loss that counts as an improvement, as a fraction of that loss "
        "before the first round.",
    )
    # Each subclass declares this with the method that it needs.
    init: Any

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("n_estimators_", "int"),
        Attribute("init_", 'estimator or "zero"'),
        Attribute("max_features_", "int", "`max_features` as a number of features."),
        Attribute(
            "train_score_",
            "ndarray of shape (n_estimators_,)",
            "The loss after each round, on the rows that the round was fitted on.",
        ),
        Attribute(
            "oob_scores_",
            "ndarray of shape (n_estimators_,)",
            "The loss after each round, on the rows that the round left out. It needs `subsample` below 1.",
        ),
        Attribute("oob_score_", "float", "The last of `oob_scores_`."),
        Attribute(
            "oob_improvement_",
            "ndarray of shape (n_estimators_,)",
            "How much lower each of `oob_scores_` is than the one before.",
        ),
    )
    _rounds_parameter: ClassVar[str] = "n_estimators"
    _rounds_attribute: ClassVar[str] = "n_estimators_"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Callable[..., Any] | None = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Grow the trees. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, data frame, sparse matrix, list of rows or dict of columns. Text, categories, dates and
            missing values need no preprocessing.
        y : array-like of shape (n_rows,)
            Class labels for a classifier, and numbers for a regressor.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row. A row with weight 0 is left out.
        monitor : callable, optional
            Called after each round as `monitor(i, model, variables)`, and ends the fit by returning True.
            `i` counts the rounds from 0, `model` is a fitted copy with the rounds so far, and
            `variables["raw_predictions"]` has the raw scores of the training rows.
        groups : array-like of shape (n_rows,), optional
            A group label for each row, such as a patient's id. Early stopping then holds out whole groups.

        Returns
        -------
        self
        """
        if isinstance(self.criterion, str) and self.criterion in ("squared_error", "friedman_mse"):
            warn("The parameter `criterion` is deprecated, and has no effect. Leave it out.", FutureWarning)
        return self._fit(X, y, sample_weight, groups, monitor=monitor)

    def _choose_stopping(self, problem: Problem, has_validation: bool) -> Stopping | None:
        if self.n_iter_no_change is None:
            return None
        return Stopping(self.n_iter_no_change, self.validation_fraction)

    def _tree_options(self, problem: Problem) -> dict[str, Any]:
        # `max_time` limits the rounds, and not each tree.
        growth = {**self._growth(problem), "criterion": "squared_error", "max_time": None}
        return {"histogram": None, "exact": growth}

    def _fit_init(self, split: Split) -> Any:
        return None if self.init is None or isinstance(self.init, str) else fit_init(self.init, split)

    def _fits_bias(self) -> bool:
        return self.init is None

    def _history(self, run: Run, losses: Curves, scores: Curves | None) -> dict[str, Any]:
        problem = run.split.training
        earlier = {} if run.earlier is None else vars(self)
        n_earlier = 0 if run.earlier is None else self._n_rounds
        # scikit-learn reports these two as the mean squared error and the deviance, and not as half of them.
        is_binary_log_loss = run.loss.name == "log_loss" and problem.n_classes == 2
        factor = 2.0 if run.loss.name == "squared_error" or is_binary_log_loss else 1.0

        def extended(name: str, values: np.ndarray) -> np.ndarray:
            """An attribute with one value for each round. Rounds that did not measure it have 0."""
            return np.concatenate([earlier.get(name, np.zeros(n_earlier)), values])

        in_bag = factor * np.array(losses["in_bag"])
        history: dict[str, Any] = {
            "train_score_": extended("train_score_", in_bag),
            "max_features_": self._count_features(problem.schema.n_features, problem.identifiers),
        }
        if self.subsample < 1 or "oob_scores_" in earlier:
            # The first of these is the loss before the first round.
            out_of_bag = factor * np.array(losses.get("out_of_bag") or np.zeros(len(in_bag) + 1))
            if self.subsample < 1 and earlier.get("oob_score_"):
                out_of_bag[0] = earlier["oob_score_"]
            history["oob_scores_"] = extended("oob_scores_", out_of_bag[1:])
            history["oob_improvement_"] = extended("oob_improvement_", out_of_bag[:-1] - out_of_bag[1:])
            history["oob_score_"] = float(out_of_bag[-1])
        return history

    @property
    def n_estimators_(self) -> int:
        """The number of rounds, which early stopping or `max_time` may have kept below `n_estimators`."""
        return self._n_rounds

    @property
    def init_(self) -> Any:
        """The estimator whose predictions the first tree corrects."""
        model = self._fitted_model()
        if self._init is not None:
            return self._init
        if isinstance(self.init, str) and not any(model.bias()):
            return "zero"
        return constant_estimator(model, self._loss_name, self._quantiles)


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(BoostedClassifier, GradientBoosting):
    """Gradient boosting for classification, with exact splits.

    Each round adds a small regression tree that corrects the errors of those before it, or one tree for each
    class if there are more than two. The trees consider every threshold. Text, categories, dates and missing
    values need no preprocessing.

    See Also
    --------
    staged_predict_proba : The probabilities after each round.
    quickwood.HistGradientBoostingClassifier : Bins the features. It is faster, and has more options.

    Examples
    --------
    >>> import quickwood as qw
    >>> X, y = qw.datasets.load_churn(return_X_y=True)
    >>> model = qw.GradientBoostingClassifier(random_state=0).fit(X[:4000], y[:4000])
    >>> model.score(X[4000:], y[4000:]) > 0.94
    True
    >>> model.estimators_.shape
    (100, 1)
    """

    loss: str = parameter(
        "log_loss",
        accepts=(one_of("log_loss", "exponential"),),
        type='{"log_loss", "exponential"}',
        doc='The loss to minimise. "exponential" is the loss of AdaBoost, and is for two classes.',
    )
    init: Any = _init_parameter("predict_proba")

    def _choose_loss(self, problem: Problem) -> Loss:
        if self.loss == "exponential" and problem.n_classes > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem, but y has "
                f"{problem.n_classes} classes. Use loss='log_loss'."
            )
        return Loss(self.loss)

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function(X)` as it was after each round, as a column for two classes."""
        for decisions in super().staged_decision_function(X):
            yield decisions.reshape(len(decisions), -1)

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row of X reaches in each of `estimators_`.

        Returns
        -------
        ndarray of shape (n_rows, n_estimators_, n_trees_per_iteration_)
        """
        return np.atleast_3d(super().apply(X))


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(BoostedRegressor, GradientBoosting):
    """Gradient boosting for regression, with exact splits.

    Each round adds a small regression tree that corrects the errors of those before it. The trees consider
    every threshold. Text, categories, dates and missing values need no preprocessing.

    See Also
    --------
    staged_predict : The predictions after each round.
    quickwood.HistGradientBoostingRegressor : Bins the features. It is faster, and has more options.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(3000, noise=1.0, random_state=0)
    >>> model = qw.GradientBoostingRegressor(random_state=0).fit(X[:2000], y[:2000])
    >>> round(model.score(X[2000:], y[2000:]), 1)
    0.9
    """

    loss: str = parameter(
        "squared_error",
        accepts=(one_of("squared_error", "absolute_error", "huber", "quantile"),),
        type='{"squared_error", "absolute_error", "huber", "quantile"}',
        doc='The loss to minimise. "squared_error" predicts the mean, "absolute_error" the median and '
        '"quantile" the quantile `alpha`. "huber" is squared error that resists outliers.',
    )
    alpha: float = parameter(
        0.9,
        accepts=(floats(0.0, 1.0, closed="neither"),),
        type="float",
        doc='For `loss="quantile"`, the quantile to predict. For `loss="huber"`, the fraction of the rows '
        "whose error is squared.",
    )
    init: Any = _init_parameter("predict")

    def _choose_loss(self, problem: Problem) -> Loss:
        return Loss(self.loss, (float(self.alpha),) if self.loss in ("huber", "quantile") else ())
