"""Gradient boosting on binned features."""

from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from .._core import Model
from .._file import saveable
from .._interop import counts_as_scikit_learn
from .._model import parameters
from .._model.checks import BOOL, DICT, LIST, NONE, NOT_NEGATIVE, Constraint, check, floats, integers, one_of
from .._model.constraints import interaction_groups, monotonic_signs
from .._model.docstrings import Attribute, documented
from .._model.parameters import parameter
from .._model.problem import Problem
from .base import SCORE_ATTRIBUTES, Boosting
from .fitted import BoostedClassifier, BoostedRegressor
from .losses import Loss
from .members import HasHistogramTrees
from .run import Curves, Run, Stopping

# With more rows than this, `early_stopping="auto"` can spare some for validation. It is scikit-learn's rule.
_MAX_ROWS_WITHOUT_STOPPING = 10_000
# `loss="huber"` treats this share of the rows as inliers by default, as `GradientBoostingRegressor` does.
_HUBER_QUANTILE = 0.9
_CALLABLE = Constraint("a callable", callable)
_FRACTION = floats(0.0, 1.0, closed="neither", or_int=False)


@dataclass(kw_only=True, eq=False, repr=False)
class HistGradientBoosting(Boosting, HasHistogramTrees):
    """A booster whose trees are grown best first, from histograms of the gradients."""

    max_iter: int = parameter(
        100, accepts=(integers(1),), type="int", doc="The maximum number of rounds of boosting."
    )
    max_leaf_nodes: int | None = parameter(
        31,
        accepts=(integers(2), NONE),
        type="int or None",
        doc="The maximum number of leaves in a tree. The best splits are made first. None sets no limit.",
    )
    max_depth: int | None = parameters.MAX_DEPTH.field(None)
    min_samples_leaf: int = parameter(
        20,
        accepts=(integers(1),),
        type="int",
        doc="The minimum number of rows in a leaf. Lower it for a table of less than a few hundred rows.",
    )
    l2_regularization: float = parameter(
        0.0,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="A penalty on the square of each leaf's value, which shrinks leaves that have few rows.",
    )
    max_features: float = parameter(
        1.0,
        accepts=(floats(0.0, 1.0, closed="right", or_int=False),),
        type="float",
        doc="The fraction of the features that each node considers, drawn at random.",
    )
    max_bins: int = parameter(
        255,
        accepts=(integers(2, 255),),
        type="int",
        doc="The maximum number of bins for a numeric feature, besides one for missing values.",
    )
    splitter: str = parameters.SPLITTER.field("best")
    monotonic_cst: Any = parameter(
        None,
        accepts=(LIST, DICT, NONE),
        type="list of {-1, 0, 1}, dict or None",
        doc="A monotonic constraint for each feature, or `{name: sign}` for some: 1 if the prediction may "
        "only rise with it, -1 if it may only fall, and 0 for none. For two classes, this applies to the "
        "probability of the second. More than two classes cannot have constraints.",
    )
    interaction_cst: Any = parameter(
        None,
        accepts=(LIST, one_of("pairwise", "no_interactions"), NONE),
        type='list of lists, "pairwise", "no_interactions" or None',
        doc="Groups of features, by name or index. A path from root to leaf splits features of one group "
        'only, and the unlisted features form one more group. "pairwise" allows any two features on a path, '
        'and "no_interactions" one.',
    )
    early_stopping: bool | str = parameter(
        "auto",
        accepts=(one_of("auto"), BOOL),
        type='"auto" or bool',
        doc='Whether to stop once `scoring` no longer improves. "auto" does so if there are more than 10,000 '
        "rows, or if `fit` is given `X_val`.",
    )
    scoring: Any = parameter(
        "loss",
        accepts=(Constraint("a str", lambda value: isinstance(value, str)), _CALLABLE, NONE),
        type="str, callable or None",
        doc='What early stopping watches: "loss", the name of one of scikit-learn\'s scorers, a function '
        "`scorer(estimator, X, y)`, or with None the `score` method.",
    )
    validation_fraction: float | None = parameter(
        0.1,
        accepts=(_FRACTION, integers(1), NONE),
        type="int, float or None",
        doc="The fraction or number of rows that early stopping holds out, unless `fit` is given `X_val`. "
        "With None, it watches the training rows.",
    )
    n_iter_no_change: int = parameter(
        10,
        accepts=(integers(1),),
        type="int",
        doc="Early stopping ends the fit when none of this many rounds improves on the round before them.",
    )
    tol: float = parameter(
        1e-7,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="The least change that counts as an improvement, as a fraction of the loss before the first "
        "round. With a scorer, it is a fraction of the score that has been furthest from 0.",
    )

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("n_iter_", "int"),
        Attribute("do_early_stopping_", "bool", "Whether early stopping was on."),
        Attribute(
            "train_score_",
            "ndarray of shape (n_iter_ + 1,)",
            "The training rows' `scoring` before the first round and after each. Higher is better, so a loss "
            "is negated. A scorer sees at most 10,000 rows. It is empty without early stopping, and NaN for "
            "the rounds that were fitted without it before a warm start.",
        ),
        Attribute(
            "validation_score_",
            "ndarray of shape (n_iter_ + 1,)",
            "The same for the validation rows. It is empty if there were none.",
        ),
    )
    _rounds_parameter: ClassVar[str] = "max_iter"
    _rounds_attribute: ClassVar[str] = "n_iter_"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Grow the trees. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, data frame, sparse matrix, list of rows or dict of columns. Text, categories, dates and
            missing values need no preprocessing.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Class labels for a classifier. Numbers for a regressor, which may have several columns.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row. A row with weight 0 is left out.
        X_val, y_val, sample_weight_val : table and array-like, optional
            Validation rows for early stopping. With these, no rows of X are held out.
        groups : array-like of shape (n_rows,), optional
            A group label for each row, such as a patient's id. Early stopping then holds out whole groups.

        Returns
        -------
        self
        """
        if X_val is None and y_val is None:
            if sample_weight_val is not None:
                raise ValueError("sample_weight_val needs X_val and y_val, whose rows it weighs.")
            return self._fit(X, y, sample_weight, groups)
        return self._fit(X, y, sample_weight, groups, validation=(X_val, y_val, sample_weight_val))

    def _choose_stopping(self, problem: Problem, has_validation: bool) -> Stopping | None:
        if isinstance(self.early_stopping, str):
            stops_early = has_validation or problem.n_counted > _MAX_ROWS_WITHOUT_STOPPING
        else:
            stops_early = bool(self.early_stopping)
        if has_validation and not stops_early:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. They "
                'serve early stopping, so set it to True or "auto".'
            )
        return (
            Stopping(self.n_iter_no_change, self.validation_fraction, self.scoring) if stops_early else None
        )

    def _tree_options(self, problem: Problem) -> dict[str, Any]:
        histogram = {
            "max_leaf_nodes": self.max_leaf_nodes,
            "max_depth": self.max_depth,
            "min_samples_leaf": self.min_samples_leaf,
            "l2_regularization": self.l2_regularization,
            "max_features": self.max_features,
            "max_bins": self.max_bins,
            "random_splits": self.splitter == "random",
            "monotonic": monotonic_signs(self.monotonic_cst, problem.schema),
            "interactions": interaction_groups(self.interaction_cst, problem.schema),
        }
        return {"histogram": histogram, "exact": None}

    def _history(self, run: Run, losses: Curves, scores: Curves | None) -> dict[str, Any]:
        if run.stopping is None:
            scores = {}
        elif scores is None:
            scores = {rows: [-loss for loss in curve] for rows, curve in losses.items()}
        earlier = self._earlier_scores(run)
        history: dict[str, Any] = {"do_early_stopping_": run.stopping is not None}
        for rows, name in SCORE_ATTRIBUTES.items():
            curve = scores.get(rows, [])
            if curve and run.earlier is not None:
                # The first score of a warm start is of the earlier fit's last round.
                known = earlier[rows] or curve[:1]
                n_unscored = self._n_rounds + 1 - len(known)
                curve = [np.nan] * n_unscored + known + curve[1:]
            history[name] = np.array(curve)
        return history

    @property
    def n_iter_(self) -> int:
        """The number of rounds, which early stopping or `max_time` may have kept below `max_iter`."""
        return self._n_rounds

    def get_metadata_routing(self) -> Any:
        """Return the metadata that the methods ask a pipeline or a search for, as in scikit-learn."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):  # From scikit-learn 1.10.
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


def _named_or_given(loss: Any) -> Loss:
    """The `loss` parameter, without the settings that other parameters hold."""
    if isinstance(loss, str):
        return Loss(loss)
    return Loss.of_scikit_learn(loss) or Loss("custom", function=loss)


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(eq=False, repr=False)
class HistGradientBoostingClassifier(BoostedClassifier, HistGradientBoosting):
    """Gradient boosting for classification, on binned features.

    Each round adds a small tree that corrects the errors of those before it, or one tree for each class if
    there are more than two. It is the method of LightGBM and XGBoost, with the parameters of scikit-learn.
    Text, categories, dates and missing values need no preprocessing.

    See Also
    --------
    staged_predict_proba : The probabilities after each round.
    save : Write the model to a file, for `quickwood.load`.
    quickwood.RandomForestClassifier : Needs less tuning, and is often as good on a small table.

    Examples
    --------
    >>> import quickwood as qw
    >>> X, y = qw.datasets.load_churn(return_X_y=True)
    >>> model = qw.HistGradientBoostingClassifier(random_state=0).fit(X[:4000], y[:4000])
    >>> model.score(X[4000:], y[4000:]) > 0.95
    True
    >>> model.predict(X[:3])
    array(['no', 'no', 'no'], dtype='<U3')
    """

    loss: Any = parameter(
        "log_loss",
        accepts=(one_of("log_loss"), _CALLABLE),
        type='"log_loss" or callable',
        doc="The loss to minimise. A function `loss(y, raw)` gets each row's index in `classes_` and its "
        "`decision_function`, and returns the gradients and Hessians of its own loss.",
    )
    _: KW_ONLY
    class_weight: Any = parameter(
        None,
        accepts=(NONE, one_of("balanced"), DICT),
        type='dict, "balanced" or None',
        doc='A factor on the weight of each class\'s rows, as `{label: weight}`. "balanced" weights each '
        "class by the inverse of its frequency.",
    )

    def _choose_loss(self, problem: Problem) -> Loss:
        if self.monotonic_cst is not None and problem.n_classes > 2:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification. Drop monotonic_cst, "
                "or fit one class against the rest."
            )
        return _named_or_given(self.loss)


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(eq=False, repr=False)
class HistGradientBoostingRegressor(BoostedRegressor, HistGradientBoosting):
    """Gradient boosting for regression, on binned features.

    Each round adds a small tree that corrects the errors of those before it. It is the method of LightGBM and
    XGBoost, with the parameters of scikit-learn. It can predict means, medians, quantiles and counts. Text,
    categories, dates and missing values need no preprocessing.

    See Also
    --------
    staged_predict : The predictions after each round.
    save : Write the model to a file, for `quickwood.load`.
    quickwood.RandomForestRegressor : Needs less tuning, and is often as good on a small table.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(3000, noise=1.0, random_state=0)
    >>> model = qw.HistGradientBoostingRegressor(random_state=0).fit(X[:2000], y[:2000])
    >>> round(model.score(X[2000:], y[2000:]), 1)
    0.9
    >>> model.set_params(loss="quantile", quantile=[0.1, 0.5, 0.9]).fit(X, y).predict(X).shape
    (3000, 3)
    """

    loss: Any = parameter(
        "squared_error",
        accepts=(
            one_of("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"),
            _CALLABLE,
        ),
        type="str or callable",
        doc='The loss to minimise. "squared_error" predicts the mean, "absolute_error" the median and '
        '"quantile" any quantile. "huber" is squared error that resists outliers. "poisson" is for counts, '
        '"gamma" for positive amounts, and "tweedie" for amounts that are often zero. A function '
        "`loss(y, raw)` gets the targets and predictions, and returns the gradients and Hessians of its own "
        "loss.",
    )
    _: KW_ONLY
    quantile: Any = parameter(
        None,
        accepts=(floats(0.0, 1.0, closed="both"), LIST, NONE),
        type="float, list of float or None",
        doc='For `loss="quantile"`, the quantile to predict, or a rising list of them for a column each. For '
        '`loss="huber"`, the fraction of the rows whose error is squared, which is 0.9 if None.',
    )
    power: float = parameter(
        1.5,
        accepts=(floats(1.0, 2.0, closed="both"),),
        type="float",
        doc='For `loss="tweedie"`, the power of the mean that the variance follows. 1 is the Poisson loss, '
        "and 2 the gamma loss.",
    )

    _takes_several_outputs: ClassVar[bool] = True

    def _choose_loss(self, problem: Problem) -> Loss:
        loss = _named_or_given(self.loss)
        if not isinstance(self.loss, str):
            return loss
        if loss.name == "huber":
            quantile = _HUBER_QUANTILE if self.quantile is None else self.quantile
            check(f'{type(self).__name__} with loss="huber"', "quantile", quantile, (_FRACTION,))
            return loss._replace(quantiles=(float(quantile),))
        if loss.name == "quantile":
            return loss._replace(quantiles=self._read_quantiles())
        if np.iterable(self.quantile):
            raise ValueError(
                f'quantile={self.quantile!r} needs loss="quantile", but loss is {loss.name!r}. Change the '
                "loss, or leave quantile out."
            )
        return loss._replace(power=float(self.power))

    def _read_quantiles(self) -> tuple[float, ...]:
        quantiles = list(self.quantile) if np.iterable(self.quantile) else [self.quantile]
        for quantile in quantiles:
            check(f'{type(self).__name__} with loss="quantile"', "quantile", quantile, (_FRACTION,))
        if not quantiles or any(low >= high for low, high in pairwise(quantiles)):
            raise ValueError(
                f"quantile must list at least one level, in rising order, since each row's predictions are "
                f"sorted. Got {self.quantile!r}."
            )
        return tuple(map(float, quantiles))
